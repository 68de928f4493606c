"""What a block-quantised output's errors say about its scales and its blocks."""

import math
from collections.abc import Iterator

import numpy as np

from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import (
    Kind,
    Symptom,
    background,
    commonest,
    is_unlikely,
    nearly_all,
    observed,
    rate,
)
from mxkit._compare.views import BlockView
from mxkit._golden.cast import cast
from mxkit._golden.formats import E4M3, NAN_SCALE, Array
from mxkit._golden.layouts import Layout
from mxkit._wording import spell

_MOST_BLOCKS_READ = 512
_FEWEST_TILES = 12


def block_kinds(view: BlockView, blocks: Array) -> Iterator[Symptom]:
    blocking, scales = view.blocking, view.dense_scales
    usual = scales[background(len(scales))]
    last = np.unravel_index(blocks, blocking.dense_shape)[1] == blocking.blocks - 1
    are_short = blocking.length % blocking.block != 0
    text = "only last blocks are wrong" + ", which are short" * are_short
    yield from observed(Kind.LAST_BLOCK, text, last, 1 / blocking.blocks, blocks)
    if view.scaling.has_exponent_scales:
        text, hits = "only blocks with an Inf or a NaN are wrong", scales[blocks] == NAN_SCALE
        yield from observed(Kind.NONFINITE_BLOCK, text, hits, rate(usual == NAN_SCALE), blocks)
    text = "only tiny blocks are wrong: those whose scale byte is 00"
    yield from observed(Kind.TINY_BLOCK, text, scales[blocks] == 0, rate(usual == 0), blocks)


def _agreement(view: BlockView) -> float:
    """The share of scales that a random order of them leaves right."""
    return float(np.square(np.bincount(view.dense_scales) / len(view.dense_scales)).sum())


def _log_chance_of_same_counts(view: BlockView) -> float:
    """That another tensor of this kind has each scale exactly as often as golden has."""
    scales = view.own_scales()
    counts = np.unique(scales, return_counts=True)[1].tolist()
    terms = (each * math.log(each / len(scales)) - math.lgamma(each + 1) for each in counts)
    return math.lgamma(len(scales) + 1) + math.fsum(terms)


def _is_telling(view: BlockView, layout: Layout) -> bool:
    """Whether it moves so many scales that they would not all agree by chance."""
    places = np.arange(view.scales.spec.nbytes)
    moved = view.gather_scales(places) != layout.gather(places, view.blocking).reshape(-1)
    return is_unlikely(int(moved.sum()) * math.log(_agreement(view)))


def in_another_layout(view: BlockView, stored: Array) -> Iterator[Symptom]:
    """`stored` may have any size."""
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


def reordered(errors: Errors, view: BlockView, has_known_order: bool) -> Iterator[Symptom]:
    """Equal counts of each scale prove little, unless the order is known or the scales vary."""
    if found := list(in_another_layout(view, errors.data)):
        yield from found
        return
    ours, theirs = (np.bincount(each, minlength=256) for each in (view.scales.bytes, errors.data))
    # Few errors can cancel by chance; a new order moves most of what can be moved.
    movable = len(view.dense_scales) * (1 - _agreement(view))
    is_moved = errors.count >= max(12, movable / 4) and np.array_equal(ours, theirs)
    if is_moved and (has_known_order or is_unlikely(_log_chance_of_same_counts(view))):
        yield Symptom(Kind.SCALE_ORDER, "the scales are the right ones, in other places", 1)


def _offset(errors: Errors, view: BlockView, blocks: Array, followed: bool) -> Iterator[Symptom]:
    real, owners = blocks >= 0, view.scale_owners(blocks % len(view.dense_scales))
    expected, actual = errors.expected.astype(int), errors.actual.astype(int)
    highest = NAN_SCALE - 1 if view.scaling.has_exponent_scales else E4M3.largest_code
    inside = real & (actual > 0) & (actual < highest)
    offset = commonest((actual - expected)[inside if inside.any() else real])
    # Scales that are all at a limit would fit any offset that is large enough.
    clamped = (actual == np.clip(expected + offset, 0, highest)) & inside.any()
    plain = actual == expected + offset
    some_are_clamped = bool((clamped & ~plain).any())
    text = f"every wrong scale is off by {offset:+d}" + ", or clamped" * some_are_clamped
    # Random errors seldom reach every block, or leave its elements right for the new scale.
    telling = nearly_all(errors.count, len(view.dense_scales)) or followed
    chance = 1 / 40 if telling else 1 / 3
    yield from observed(Kind.SCALE_OFFSET, text, plain | clamped, chance, owners)


def _elements_follow(errors: Errors, view: BlockView, blocks: Array) -> bool:
    """Whether the wrong blocks' elements were made under the scales that were written."""
    dump = errors.dumps.get(view.data_name)
    if dump is None or not dump.fits(view.data.spec):
        return False
    elements = np.concatenate([view.blocking.elements_of(each) for each in blocks])
    theirs = view.gather_scales(errors.data)[view.blocking.block_of(elements)]
    found = view.codes_in(dump.data, elements)
    changed = found != view.codes_in(view.data.bytes, elements)
    follow = found == view.encode(elements, theirs)
    return bool(changed.any()) and nearly_all(int(follow.sum()), len(follow))


def _clipped(errors: Errors, view: BlockView, blocks: Array) -> Iterator[Symptom]:
    theirs = view.gather_scales(errors.data)
    peaks = np.array([view.block_amax(int(block))[1] for block in blocks])
    ours, now = (abs(view.scaled(peaks, each[blocks])) for each in (view.dense_scales, theirs))
    hits = (now > view.element.largest) & (now > ours)
    fresh = hits & (ours <= view.element.largest)
    count = round(int((theirs != view.dense_scales).sum()) * float(fresh.mean()))
    text = (
        f"scales are too small: the maxima of {count} of {len(theirs)} blocks are clipped, where "
        "golden's are not"
    )
    if count:
        yield from observed(Kind.CLIPPED, text, hits, 1 / 40)


def _ignored_lane(errors: Errors, view: BlockView, blocks: Array) -> Iterator[Symptom]:
    """Two blocks can show it, as no random error is the very scale of the other elements."""
    lanes, theirs = view.blocking.lane_of, view.gather_scales(errors.data)

    def without(lane: int, blocks: Array) -> Array:
        members = (view.scale_members(int(block)) for block in blocks)
        rest = (abs(view.input_values(each[lanes(each) != lane])) for each in members)
        largest = np.fmax.reduce if view.recipe.skips_nan else np.maximum.reduce
        return view.scales_of(np.array([largest(each, initial=0) for each in rest], np.float32))

    lane = commonest(lanes(np.array([view.block_amax(int(block))[1] for block in blocks])))
    hits = without(lane, blocks) == theirs[blocks]
    if hits.sum() < 2 or not nearly_all(int(hits.sum()), len(hits)):
        return
    others = background(len(theirs), _MOST_BLOCKS_READ)
    predicted = without(lane, others)
    ours = view.dense_scales[others]
    # A kernel may well find Inf and NaN in another way.
    decided = (predicted != ours) & (ours != NAN_SCALE)
    if nearly_all(int((predicted == theirs[others])[decided].sum()), int(decided.sum())):
        text = (
            f"the block maximum ignores lane {lane}: each wrong scale is that of the other elements"
        )
        yield Symptom(Kind.LANE, text, float(hits.mean()))


def are_a_few_repeated(errors: Errors, view: BlockView) -> bool:
    """Each row of a tile stores the tile's scale, so many errors may be only a few facts."""
    blocks = view.layout.blocks_at(errors.slots, view.blocking)
    real = blocks[blocks >= 0]
    return len(np.unique(view.scale_owners(real))) < min(len(real), _FEWEST_TILES)


def wrong_scales(errors: Errors, view: BlockView) -> Iterator[Symptom]:
    blocks = view.layout.blocks_at(errors.slots, view.blocking)
    real, padding = blocks >= 0, 1 - len(view.dense_scales) / view.scales.spec.size
    yield from observed(Kind.PADDING, "only padding bytes are wrong", ~real, max(padding, 1e-9))
    if not real.any():
        return
    some = blocks[real][background(int(real.sum()), _MOST_BLOCKS_READ)]
    if followed := _elements_follow(errors, view, some):
        if found := list(_ignored_lane(errors, view, some)):
            yield from found
            return
        yield from _clipped(errors, view, some)
    yield from _offset(errors, view, blocks, followed)
    if nearly_all(int(real.sum()), len(real)):
        yield from block_kinds(view, blocks[real])


def other_scales(errors: Errors, view: BlockView) -> Iterator[Symptom]:
    """Elements that are right for a scale other than golden's."""
    elements = np.maximum(errors.elements, 0)
    blocks = view.blocking.block_of(elements)
    if (scales := view.actual_scales(errors.dumps)) is not None:
        theirs = scales[blocks]
        is_other = theirs != view.dense_scales[blocks]
        hits = is_other & (view.encode(elements, theirs) == errors.actual)
        text = (
            "wrong scales explain the wrong elements: each is right for the scale that was written"
        )
        yield from observed(Kind.WRONG_SCALE, text, hits, 1 / 64)
    if view.scaling.has_fp8_scales and errors.count >= 12:
        exact = view.input_values(elements) * (view.element.largest / view.maxima()[blocks])
        hits = cast(exact.astype(np.float32), view.element) == errors.actual
        text = "the elements were divided by their block's scale before it was rounded to e4m3"
        yield from observed(Kind.UNROUNDED_SCALE, text, hits, 1 / 4)
