"""The values that a tensor was made from, arranged as it is."""

import math
import re
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mxkit._compare.sqnr import energy_of
from mxkit._files.checkpoints.blob import PackedWeight
from mxkit._files.checkpoints.checkpoint import Checkpoint
from mxkit._files.checkpoints.weights import PlainWeight, QuantizedWeight, UnusableWeight, Weight
from mxkit._golden.tensor import shape_text
from mxkit._models import experts
from mxkit._models.axes import Axes, has_either_order
from mxkit._models.batches import WeightRef
from mxkit._models.conversions import Source, as_converted
from mxkit._models.experts import Experts, Place, place_of
from mxkit._models.float_matrices import is_stack
from mxkit._models.labels import format_name
from mxkit._models.matrices import Matrix
from mxkit._models.names import counterparts

HEAD = re.compile(r"(^|\.)lm_head\.weight$|^(output|head)\.weight$")
_EMBEDDING = re.compile(r"(^|\.)(embed_tokens|wte|token_embd|embed|word_embeddings)\.weight$")
_SAMPLE = 1 << 16
"""Elements that choose between arrangements."""


class NoOriginal(Exception):
    """Its argument says why."""


class Misarranged(Exception):
    """It has another shape or order than its original allows. Its argument says which."""


class Pair(NamedTuple):
    weight: Weight
    """The model's, turned or reshaped to suit the original."""
    source: Matrix
    slack: float
    origin: Weight
    """What the original holds it in."""

    @property
    def is_copy(self) -> bool:
        """The original has its format already."""
        return _is_alike(self.weight, self.origin)


def _is_alike(one: Weight, other: Weight) -> bool:
    if not (isinstance(one, QuantizedWeight) and isinstance(other, QuantizedWeight)):
        return False
    return format_name(one.scheme) == format_name(other.scheme)


def _is_always_k_last(weight: Weight) -> bool:
    has_block_axis = isinstance(weight, QuantizedWeight) and weight.producer.has_block_axis
    return has_block_axis or isinstance(weight, PackedWeight)


def as_matrices(weight: Weight) -> Weight:
    """Floats as a matrix or a stack of them, without axes of length 1. A vector is a column."""
    if not isinstance(weight, PlainWeight) or is_stack(weight) or weight.is_turned:
        return weight
    if len(weight.shape) == 2 and (found := place_of(weight)) and found[1] is None:
        return replace(weight, shape=(*weight.shape, 1))
    *others, last = [n for n in weight.shape if n != 1] or [1]
    return replace(weight, shape=(math.prod(others), last) if others else (last, 1))


def _closest(own: Matrix, sources: list[Source]) -> Source:
    """The first, unless another has less than half its error."""
    if len(sources) == 1:
        return sources[0]
    rows = own.first_rows(_SAMPLE)
    noise = [energy_of(each.matrix.rows(rows), own.rows(rows).values()).noise for each in sources]
    return sources[int(np.argmin([noise[0] / 2, *noise[1:]]))]


class Originals:
    def __init__(self, model: Checkpoint, original: Checkpoint, k_axis: str | None) -> None:
        self.model, self.original = model, original
        self._own_axes, self._axes = Axes(model, k_axis), Axes(original, k_axis)
        self.own_experts, self._experts = Experts(model), Experts(original)
        self._names = counterparts(model, original)
        self._is_converted = (model.gguf_metadata is None) != (original.gguf_metadata is None)

    def name_of(self, weight: Weight) -> str:
        return self._names.get(weight.name, weight.name)

    @cached_property
    def _embedding(self) -> Weight | None:
        found = [each for each in self.original.weights.values() if _EMBEDDING.search(each.name)]
        return found[0] if len(found) == 1 else None

    def _named(self, weight: Weight) -> WeightRef | None:
        """What the original has under its name. A head may be the tied embedding."""
        if found := self.original.find(self.name_of(weight)):
            return WeightRef(*found)
        tied = self._embedding if HEAD.search(weight.name) else None
        return WeightRef(tied, None) if tied and tied.shape == weight.shape else None

    def has(self, weight: Weight) -> bool:
        place, expert = place_of(weight) or (None, None)
        return bool(self._named(weight) or (place and self._experts.holders(place, expert or 0)))

    @cached_property
    def _is_the_model_itself(self) -> bool:
        if self._is_converted or self.model.is_export != self.original.is_export:
            return False
        return all(
            (found := self._named(each)) and _is_alike(each, found.weight)
            for each in self.model.quantized
        )

    def _check_usable(self, weight: Weight, found: Weight) -> None:
        if isinstance(found, UnusableWeight):
            raise NoOriginal(f"in the original, {found.problem}")
        if isinstance(found, PlainWeight) and not found.holds_floats:
            raise NoOriginal(f"the original holds {found.dtype}, not floats")
        if not (isinstance(found, QuantizedWeight) and isinstance(weight, QuantizedWeight)):
            return
        if found.scheme.dtype.bits < weight.scheme.dtype.bits or self._is_the_model_itself:
            raise NoOriginal(f"the original is quantised already, as {format_name(found.scheme)}")

    def _k_last(self, found: Weight, weight: Weight) -> Weight:
        """Where the original does not settle K, the weight that was made from it may."""
        fits, fits_turned = (found.expert_shape[::step] == weight.expert_shape for step in (1, -1))
        hint = fits_turned if fits_turned != fits else None
        is_gpt_oss = isinstance(weight, QuantizedWeight) and weight.producer.has_block_axis
        return self._axes.k_last(found, True if is_gpt_oss and hint is None else hint)

    def _by_name(
        self, weight: Weight, expert: int | None, ref: WeightRef
    ) -> tuple[Weight, list[Source]]:
        found, picked = ref
        shapes = f"it is {shape_text(weight.shape)}, and the original is {shape_text(found.shape)}"
        ways = [found]
        if self._is_converted or _is_always_k_last(weight) or _is_always_k_last(found):
            weight = self._own_axes.k_last(weight)
            ways = [self._k_last(found, weight)]
        elif isinstance(weight, QuantizedWeight) and isinstance(found, PlainWeight):
            # Some producers turn such a matrix before they quantise it.
            ways += [found.turned()] if has_either_order(found) else []
        if isinstance(weight, PlainWeight) and isinstance(found, PlainWeight):
            weight, ways = as_matrices(weight), list(map(as_matrices, ways))
        ways = [e for e in ways if (e.shape if picked is None else e.expert_shape) == weight.shape]
        if not ways:
            raise Misarranged(shapes)
        matrices = (Matrix.of(each, expert if picked is None else picked) for each in ways)
        sides = self.model, weight.name, self.original, found.name
        return weight, [source for each in matrices for source in as_converted(each, *sides)]

    def _by_place(self, weight: Weight, place: Place, holders: dict[str, WeightRef]) -> Matrix:
        first, *others = (
            Matrix.of(as_matrices(self._k_last(found, weight)), at)
            for found, at in holders.values()
        )
        if others and others[0].shape == first.shape:
            first = first.joined(others[0], self.own_experts.takes_turns)
        elif place.role not in holders and not others:
            rows, side = np.arange(first.shape[0] // 2 * 2), int(place.role == experts.UP)
            half = rows[side::2] if self._experts.takes_turns else rows.reshape(2, -1)[side]
            first = first.picked(half)
        if first.shape != weight.matrix_shape:
            sizes = shape_text(weight.matrix_shape), shape_text(first.shape)
            raise Misarranged("an expert is {}, and in the original it is {}".format(*sizes))
        return first

    def pair(self, weight: Weight, expert: int | None) -> Pair:
        """For floats, `expert` is one of `as_matrices(weight).experts`."""
        place, number = place_of(weight) or (None, None)
        named = self._named(weight)
        holders = self._experts.holders(place, number or expert or 0) if place else {}
        if named and not (holders and named.weight.name != weight.name.partition("[")[0]):
            self._check_usable(weight, found := named.weight)
            arranged, sources = self._by_name(weight, expert, named)
        elif place and holders:
            for found, _ in holders.values():
                self._check_usable(weight, found)
            arranged = as_matrices(self._own_axes.k_last(weight))
            sources = [Source(self._by_place(arranged, place, holders))]
        else:
            raise NoOriginal("the original has no tensor of this name")
        source = _closest(Matrix.of(arranged, expert), sources)
        if source.complaint:
            raise Misarranged(source.complaint)
        return Pair(arranged, source.matrix, source.slack, found)
