"""Scales that are right, but in other places."""

import math
from collections.abc import Iterator

import numpy as np

from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import Kind, Symptom, is_unlikely, nearly_all, observed
from mxkit._compare.symptoms.wrong_scales import are_alike
from mxkit._compare.views import BlockView
from mxkit._golden.blocks import round_up
from mxkit._golden.formats import Array
from mxkit._golden.layouts import Layout
from mxkit._wording import spell

_MOST_SCALES_TRACED = 1 << 21
"""An offset for each scale takes many times the scales' own memory."""


def _counts(view: BlockView) -> Array:
    return np.unique(view.own_scales(), return_counts=True)[1]


def _agreement(view: BlockView) -> float:
    """The share of scales that a random order of them leaves right."""
    return float(np.square(_counts(view) / len(view.own_scales())).sum())


def _log_chance_of_same_counts(view: BlockView) -> float:
    """That another tensor of this kind has each scale exactly as often as golden has."""
    total = len(view.own_scales())
    terms = (
        each * math.log(each / total) - math.lgamma(each + 1) for each in _counts(view).tolist()
    )
    return math.lgamma(total + 1) + math.fsum(terms)


def _is_telling(view: BlockView, layout: Layout) -> bool:
    """Whether it moves so many scales that they would not all agree by chance."""
    places = np.arange(view.scales.spec.nbytes)
    moved = view.gather_scales(places) != layout.gather(places, view.blocking).reshape(-1)
    return is_unlikely(int(moved.sum()) * math.log(_agreement(view)))


def in_another_layout(view: BlockView, stored: Array) -> Iterator[Symptom]:
    """`stored` is bytes, of any size."""
    if not view.scaling.scale_byte:
        return
    ours = view.dense_scales
    fits = len(stored) == view.scales.spec.nbytes
    before = int((view.gather_scales(stored) != ours).sum()) if fits else len(ours)
    for layout in view.scaling.layouts:
        if layout is not view.layout and np.prod(layout.shape(view.blocking)) == len(stored):
            after = int((layout.gather(stored, view.blocking).reshape(-1) != ours).sum())
            mended = before >= 4 and nearly_all(before - after, before)
            if mended and (not fits or _is_telling(view, layout)):
                text = f"the scales are right, in the order of {spell('scale-layout', layout)}"
                yield Symptom(Kind.SCALE_ORDER, text, 1 - after / before)
                return


def _with_another_stride(view: BlockView, stored: Array) -> Iterator[Symptom]:
    """Two scales may then land on one byte, and either may win."""
    layout, blocking, ours = view.layout, view.blocking, view.dense_scales
    if len(stored) > _MOST_SCALES_TRACED:
        return
    own = round_up(blocking.blocks, layout.pad_blocks)
    usual = view.gather_scales(np.arange(len(stored)))
    before = int((stored[usual] != ours).sum())
    strides = {round_up(blocking.blocks, 1 << power) for power in range(5)} - {own}
    for stride in sorted(strides) if before >= 4 else ():
        for offsets in layout.offsets_with_stride(blocking, stride):
            inside = offsets < len(stored)
            moved = np.unique(offsets[inside & (offsets != usual)])
            is_right = np.zeros(len(stored), bool)
            is_right[offsets[inside][stored[offsets[inside]] == ours[inside]]] = True
            after = int((~is_right[np.unique(offsets[inside])]).sum())
            chance = min(1, _agreement(view) * inside.sum() / len(np.unique(offsets[inside])))
            landed = int(is_right[moved].sum())
            fits = nearly_all(before - after, before) and nearly_all(landed, len(moved))
            if fits and is_unlikely(landed * math.log(chance)):
                cause = ": the padding was left out" * (stride == blocking.blocks)
                text = (
                    f"the scales are right, but written with a stride of {stride} blocks where "
                    f"{spell('scale-layout', layout)} pads a line to {own}{cause}"
                )
                yield Symptom(Kind.SCALE_ORDER, text, 1 - after / before)
                return


def _column_major(errors: Errors, view: BlockView) -> Iterator[Symptom]:
    """Of float scales, which behind a fused step are right only to some ulps."""
    ours = view.scales.bits
    theirs = errors.data.view(ours.dtype).reshape(ours.shape[::-1]).T
    was_wrong = ~are_alike(view, errors.data.view(ours.dtype).reshape(ours.shape), ours)
    text = "the scales are right, but transposed: they were written column by column"
    if was_wrong.any():
        hits = are_alike(view, theirs, ours)[was_wrong]
        yield from observed(Kind.SCALE_ORDER, text, hits, max(_agreement(view), 1 / 64))


def reordered(errors: Errors, view: BlockView, has_known_order: bool) -> Iterator[Symptom]:
    """Equal counts of each scale prove little, unless the order is known or the scales vary."""
    known = in_another_layout, _with_another_stride
    for search in known if view.scaling.scale_byte else ():
        if found := list(search(view, errors.data)):
            yield from found
            return
    if not view.scaling.scale_byte and (found := list(_column_major(errors, view))):
        yield from found
        return
    ours = view.scales.bits.reshape(-1)
    # Few errors can cancel by chance; a new order moves most of what can be moved.
    movable = min(len(view.dense_scales), len(ours)) * (1 - _agreement(view))
    are_the_same = np.array_equal(np.sort(ours), np.sort(errors.data.view(ours.dtype)))
    is_moved = errors.count >= max(12, movable / 4) and are_the_same
    if is_moved and (has_known_order or is_unlikely(_log_chance_of_same_counts(view))):
        yield Symptom(Kind.SCALE_ORDER, "the scales are the right ones, in other places", 1)
