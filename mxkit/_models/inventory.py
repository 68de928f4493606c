"""The tensors that only the model or only its original has, and what may excuse that."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mxkit._files.checkpoints.weights import PlainWeight, Weight
from mxkit._models.experts import place_of
from mxkit._models.faults import Fault, Kind
from mxkit._models.matrices import Matrix
from mxkit._models.names import LAYER
from mxkit._models.originals import HEAD, Originals

_BUFFER = re.compile(
    r"(inv_freq|position_ids|num_batches_tracked|masked_bias|causal_mask|(cos|sin)_cached"
    r"|(^|\.)(attn|attention)\.bias|^rope_(freqs|factors_\w+)\.weight)$"
)
_OPTIONAL_PART = re.compile(
    r"(?:^|\.)(visual|(?:vision|audio)_(?:tower|model|encoder)|(?:multi_modal|mm)_projector"
    r"|embed_(?:vision|audio)|talker|token2wav|code2wav|mtp(?:_layers)?|nextn|pooler"
    r"|vae|first_stage_model|text_encoders|cond_stage_model|conditioner)\."
)
_MAY_BE_TIED = re.compile(HEAD.pattern + r"|embed|embd|wte|shared\.weight|decoder\.weight")


@dataclass(frozen=True)
class Inventory:
    absent: dict[str, str] = field(default_factory=dict)
    """The original's tensors that the model lacks, each with what excuses that, or nothing."""
    extra: list[str] = field(default_factory=list)

    @property
    def faults(self) -> Iterator[Fault]:
        unexcused = (name for name, excuse in self.absent.items() if not excuse)
        return (Fault(Kind.MISSING, name, "only the original has it") for name in unexcused)


def _holds_the_same(one: Weight, other: Weight) -> bool:
    if not all(
        isinstance(e, PlainWeight) and e.holds_floats and len(e.shape) == 2 and e.nbytes
        for e in (one, other)
    ):
        return False
    first, second = Matrix.of(one, None), Matrix.of(other, None)
    return one.shape == other.shape and all(
        np.array_equal(first.rows(rows).values(), second.rows(rows).values())
        for rows in first.stripes()
    )


class _Stocktaking:
    def __init__(self, originals: Originals) -> None:
        self._originals, model = originals, originals.model
        self._names = {originals.name_of(each) for each in model.weights.values()}
        self._layers = originals.original.description.count("num_hidden_layers")
        weights = originals.original.weights.values()
        self.absent = [each for each in weights if not self._is_held(each)]
        names = {each.name for each in self.absent}
        held = [each for each in weights if each.name not in names]
        self._parts_begun = set(map(self._optional_part, held))
        self._tied_to = [each for each in held if _MAY_BE_TIED.search(each.name)]

    def _is_held(self, weight: Weight) -> bool:
        if weight.name in self._originals.model.weights:
            return True
        if found := place_of(weight):
            place, number = found
            numbers = range(weight.shape[0]) if number is None else [number]
            return all(self._originals.own_experts.holders(place, each) for each in numbers)
        # An export has a stack as `NAME[0]` on.
        parts = map(weight.expert_name, weight.experts)
        return weight.name in self._names or all(each in self._names for each in parts)

    def _optional_part(self, weight: Weight) -> str:
        if found := _OPTIONAL_PART.search(weight.name):
            return found[1]
        # Layers beyond the configured number predict further tokens.
        layer = LAYER.search(weight.name)
        return f"layer {layer[1]}" if layer and int(layer[1]) >= self._layers > 0 else ""

    def _is_tied(self, weight: Weight) -> bool:
        sides = self._originals.model, self._originals.original
        own, theirs = (each.description.config.get("tie_word_embeddings") for each in sides)
        if own is False or not self._tied_to or not _MAY_BE_TIED.search(weight.name):
            return False
        is_configured = bool(HEAD.search(weight.name)) and (own if theirs is None else theirs)
        return bool(is_configured) or any(_holds_the_same(weight, each) for each in self._tied_to)

    def excuse(self, weight: Weight) -> str:
        if self._originals.model.is_one_shard:
            return "in another shard"
        if _BUFFER.search(weight.name):
            return "a buffer"
        if (part := self._optional_part(weight)) and part not in self._parts_begun:
            return f"the whole of {part} is left out"
        return "tied" if self._is_tied(weight) else ""


def _untied_without_head(originals: Originals) -> dict[str, str]:
    """Neither file has a head, but only the original's configuration does without one."""
    sides = originals.model, originals.original
    ties = [each.description.config.get("tie_word_embeddings") for each in sides]
    has_head = any(HEAD.search(name) for each in sides for name in each.weights)
    is_missing = ties == [False, True] and not (has_head or originals.model.is_one_shard)
    return {"lm_head.weight": ""} if is_missing else {}


def inventory(originals: Originals) -> Inventory:
    taking, weights = _Stocktaking(originals), originals.model.weights.values()
    called_for = {name for each in originals.model.quantized for name in each.activation_scale}
    extra = [
        each.name for each in weights if each.name not in called_for and not originals.has(each)
    ]
    absent = {each.name: taking.excuse(each) for each in taking.absent}
    return Inventory(absent | _untied_without_head(originals), extra)
