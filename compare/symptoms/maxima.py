"""Scales that come from the maximum of only some of their elements."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import (
    Kind,
    Symptom,
    commonest,
    is_unlikely,
    nearly_all,
    rate,
)
from mxkit._compare.symptoms.wrong_scales import WrongScales
from mxkit._compare.views import BlockView
from mxkit._golden.chunks import CHUNK
from mxkit._golden.formats import FP32, Array
from mxkit._golden.tensor import Tensor


@dataclass(frozen=True)
class _Part:
    """Some of each block's elements."""

    text: str
    maxima: Array
    kind: Kind = Kind.PARTIAL_MAX


def _roundest(first: int, last: int) -> int:
    """Of these numbers, the multiple of the highest power of two."""
    return last >> (shift := max((first - 1 ^ last).bit_length() - 1, 0)) << shift


def _ends(magnitudes: Array, fits: Callable[[Array], Array], unit: str) -> Iterator[_Part]:
    """`magnitudes` is [blocks, length]. `fits` says which maxima would give the dump's scales."""
    for end, ordered in (("first", magnitudes), ("last", magnitudes[:, ::-1])):
        running = np.maximum.accumulate(ordered, axis=1)[:, :-1]
        if not running.size:
            return
        scores = fits(running).sum(axis=0)
        first = int(scores.argmax())
        last = first + int(np.append(scores[first:] == scores[first], False).argmin()) - 1
        count = _roundest(first + 1, last + 1)
        doubt = f"; any count from {first + 1} to {last + 1} fits" * (first != last)
        text = f"covers only the {end} {count} of {magnitudes.shape[1]} {unit}{doubt}"
        yield _Part(text, running[:, count - 1])


def _parts(values: Array, fits: Callable[[Array], Array]) -> Iterator[_Part]:
    """`values` is [blocks, rows, columns], with zeros where a block is short."""
    flat = values.reshape(len(values), -1)
    magnitudes = abs(flat)
    by_sign = "ignores negative values: it is the largest signed value, not the largest magnitude"
    yield _Part(by_sign, np.maximum(flat.max(axis=1), 0))
    yield _Part("ignores positive values", np.maximum(-flat.min(axis=1), 0))
    if min(values.shape[1:]) > 1:
        yield from _ends(abs(values).max(axis=2), fits, "rows")
        yield from _ends(abs(values).max(axis=1), fits, "columns")
    yield from _ends(magnitudes, fits, "elements")
    for first, name in enumerate(("even", "odd")[: 2 * (flat.shape[1] > 2)]):
        yield _Part(f"covers only the {name} elements", magnitudes[:, first::2].max(axis=1))


def _without_nan(values: Array) -> Array:
    return np.where(np.isnan(values), np.float32(0), values)


@dataclass(frozen=True)
class _Blocks:
    """Some wrong blocks, and some of any kind, on which guesses are tried."""

    scales: WrongScales

    @cached_property
    def blocks(self) -> Array:
        return np.union1d(self.scales.some, self.scales.sample(self.scales.finite))

    @cached_property
    def values(self) -> Array:
        view = self.scales.view
        found = np.zeros((len(self.blocks), view.height, view.blocking.block), np.float32)
        for own, block in zip(found, map(int, self.blocks), strict=True):
            width = len(view.blocking.elements_of(block))
            members = view.input_values(view.scale_members(block)).reshape(-1, width)
            own[: len(members), :width] = _without_nan(members)
        return found

    def fits(self, maxima: Array) -> Array:
        """The first axis is that of the blocks."""
        theirs = self.scales.theirs[self.blocks].reshape(-1, *(1,) * (maxima.ndim - 1))
        return self.scales.alike(self.scales.view.scales_of(np.ascontiguousarray(maxima)), theirs)

    def without_a_lane(self) -> _Part:
        by_lane = abs(self.values).max(axis=1)
        lane = commonest(by_lane[self.scales.is_wrong(self.blocks)].argmax(axis=1))
        rest = np.delete(by_lane, lane, axis=1).max(axis=1, initial=0)
        text = f"ignores lane {lane}: each wrong scale is that of the other elements"
        return _Part(text, rest, Kind.LANE)

    def share_of(self, part: _Part) -> float:
        """Of the wrong scales, those that it gives; or 0 if that may be chance."""
        scales, view = self.scales, self.scales.view
        hits, is_wrong = self.fits(part.maxima), scales.is_wrong(self.blocks)
        decided = ~scales.alike(view.scales_of(part.maxima), view.dense_scales[self.blocks])
        count = int(hits[is_wrong].sum())
        if not all(
            nearly_all(int(hits[each].sum()), int(each.sum())) for each in (is_wrong, decided)
        ):
            return 0
        # No other fault gives the very float of some element, or singles out one lane twice.
        is_plain = count >= 2 if part.kind is Kind.LANE else not view.scaling.scale_byte
        each = scales.log_chance_of_one + math.log(rate(scales.is_wrong(scales.finite)))
        is_evident = is_plain or is_unlikely(math.log(self.values[0].size) + count * each)
        return count / int(is_wrong.sum()) if is_evident else 0


def partial_maxima(scales: WrongScales) -> Iterator[Symptom]:
    """For scales that the elements follow. Of guesses that fit equally, it names the first two."""
    blocks = _Blocks(scales)
    parts = [blocks.without_a_lane(), *_parts(blocks.values, blocks.fits)]
    shares = [blocks.share_of(each) for each in parts]
    best = [each for each, share in zip(parts, shares, strict=True) if share == max(shares) > 0]
    if best:
        best = best[: 2 if len(scales.some) == 1 else 1]
        text = "the block maximum " + ", or it ".join(each.text for each in best)
        yield Symptom(best[0].kind, text, max(shares))


def _blocks_follow(errors: Errors, view: BlockView) -> bool:
    """Whether the block scales were made under the dump's amax."""
    theirs, golden = view.actual_scales(errors.dumps), errors.golden
    if theirs is None or not view.scaling.has_amax or np.array_equal(theirs, view.dense_scales):
        return False
    amax = Tensor.of(errors.data, golden.dtype, golden.shape)
    under = errors.reference.with_outputs({errors.name: amax}).views[0]
    changed = theirs != view.dense_scales
    mended = int((under.scales_of(under.maxima()) == theirs)[changed].sum())
    return mended >= 8 and nearly_all(mended, int(changed.sum()))


def partial_amax(errors: Errors, view: BlockView) -> Iterator[Symptom]:
    """For the output that starts with the tensor's amax. A 16-bit value may fit by chance."""
    source, theirs = view.source, errors.data.view(np.float32)[0]
    if errors.count > 1 or errors.slots[0] or source.spec.size > 256 * CHUNK:
        return
    if source.dtype != FP32.name and not _blocks_follow(errors, view):
        return
    values = _without_nan(source.values()).reshape(1, -1, source.shape[-1])
    fitting = [
        each for each in _parts(values, lambda found: found == theirs) if each.maxima == theirs
    ]
    if fitting and theirs > 0:
        text = "the tensor's maximum " + ", or it ".join(each.text for each in fitting[:2])
        yield Symptom(Kind.PARTIAL_MAX, text, 1)
