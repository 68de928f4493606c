"""What a quantiser's wrong scales have in common."""

from collections.abc import Iterator

import numpy as np

from mxkit._compare.elements import code_text
from mxkit._compare.symptoms import values
from mxkit._compare.symptoms.blocks import block_kinds
from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import (
    Kind,
    Symptom,
    commonest,
    is_unlikely,
    log_choices,
    nearly_all,
    observed,
)
from mxkit._compare.symptoms.maxima import partial_maxima
from mxkit._compare.symptoms.wrong_scales import WrongScales
from mxkit._compare.views import BlockView
from mxkit._golden.formats import E4M3, NAN_SCALE, Array


def _byte_offset(errors: Errors, scales: WrongScales, blocks: Array) -> Iterator[Symptom]:
    view = scales.view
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
    telling = nearly_all(errors.count, len(view.dense_scales)) or scales.elements_follow
    chance = 1 / 40 if telling else 1 / 3
    yield from observed(Kind.SCALE_OFFSET, text, plain | clamped, chance, owners)


def _float_offset(errors: Errors, scales: WrongScales) -> Iterator[Symptom]:
    fmt, expected = scales.view.quantized.scheme.scale_dtype, errors.expected.astype(np.int64)
    steps = errors.actual - expected
    if offset := round(commonest(steps) / (1 << fmt.mantissa_bits)):
        hits = scales.alike(errors.actual, expected + (offset << fmt.mantissa_bits))
        text = f"the exponent of every wrong scale is off by {offset:+d}"
        yield from observed(Kind.SCALE_OFFSET, text, hits, 1 / 64, errors.expected)
    text = "every wrong scale is off by one ulp, as if it were rounded or divided in another way"
    chance = 1 / 40 if scales.elements_follow or fmt.bits == 32 else 1 / 3
    yield from observed(Kind.SCALE_OFFSET, text, abs(steps) == 1, chance, errors.expected)
    ours, theirs = (scales.view.scale_values(each) for each in (errors.expected, errors.actual))
    hits = abs(ours * theirs - 1) <= max(2.0 ** (1 - fmt.mantissa_bits), 1e-5)
    text = "the scales are the reciprocals of golden's, which are what the values are divided by"
    yield from observed(Kind.RECIPROCAL, text, hits, 1 / 64, errors.expected)


def _clipped(scales: WrongScales) -> Iterator[Symptom]:
    view, blocks = scales.view, scales.some
    peaks = np.array([view.block_amax(int(block))[1] for block in blocks])
    ours, now = (
        abs(view.scaled(peaks, each[blocks])) for each in (view.dense_scales, scales.theirs)
    )
    # A float scale that was rounded down leaves the maximum just above the largest code.
    limit = view.element.largest * (1 if view.scaling.scale_byte else 1 + 2.0**-7)
    hits = (now > limit) & (now > ours)
    fresh = hits & (ours <= limit)
    count = round(scales.wrong_count * float(fresh.mean()))
    text = (
        f"scales are too small: the maxima of {count} of {len(view.own_scales())} blocks are "
        "clipped, where golden's are not"
    )
    if count:
        yield from observed(Kind.CLIPPED, text, hits, 1 / 40)


def _limit_text(view: BlockView, scale: Array, is_floor: bool) -> str:
    name, side = ("floor", "below") if is_floor else ("ceiling", "above")
    limit = code_text(scale, view.scales.dtype)
    text = f"the scales are right but for a {name}: none is {side} {limit}"
    if view.scaling.scale_byte:
        return text
    amax = float(view.scale_values(scale.reshape(1))[0]) * view.element.largest
    return f"{text}, which is the scale of an amax of {amax:.6g}"


def _limit(scales: WrongScales, is_floor: bool) -> tuple[str, int] | None:
    """Its words, and how many wrong scales it gives: those of the blocks at one end."""
    view, blocks, sign = scales.view, scales.finite, 1 if is_floor else -1
    theirs, maxima = scales.theirs[blocks], scales.finite_maxima
    is_wrong, limit = scales.is_wrong(blocks), theirs[(sign * maxima).argmin()]
    at_limit = scales.alike(theirs, limit)
    # A block of zeros may have a scale of 1, which is out of order.
    ours = np.where(maxima == 0, 0, view.dense_scales[blocks].astype(np.int64))
    beyond = (sign * (ours - int(limit)) < 0) & ~scales.alike(ours, limit)
    count, within = int((beyond & at_limit & is_wrong).sum()), ~beyond & ~at_limit
    if not count or not nearly_all(int(at_limit[beyond].sum()), int(beyond.sum())):
        return None
    right = int((within & ~is_wrong).sum())
    # Another limit may hold the blocks at the other end.
    is_one_more = len(np.unique(theirs[within & is_wrong])) <= 1
    if not right or not (nearly_all(right, int(within.sum())) or is_one_more):
        return None
    chance = (count - 1) * scales.log_chance_of_one - log_choices(len(blocks), count)
    if count > 1 and is_unlikely(chance):
        return _limit_text(view, np.asarray(limit), is_floor), count
    return None


def _limits(scales: WrongScales) -> Iterator[Symptom]:
    found = list(filter(None, (_limit(scales, is_floor) for is_floor in (True, False))))
    wrong = int(scales.is_wrong(scales.finite).sum())
    if nearly_all(sum(count for _, count in found), wrong):
        total = int(scales.is_wrong(scales.owners).sum())
        yield from (Symptom(Kind.SCALE_LIMIT, text, count / total) for text, count in found)


def _causes(errors: Errors, scales: WrongScales, blocks: Array) -> Iterator[Symptom]:
    view = scales.view
    if view.measures_scales and len(scales.some):
        if limits := list(_limits(scales)):
            yield from limits
            return
        if scales.elements_follow and (parts := list(partial_maxima(scales))):
            yield from parts
            return
        if scales.elements_follow:
            yield from _clipped(scales)
    if view.scaling.scale_byte:
        yield from _byte_offset(errors, scales, blocks)
    else:
        yield from list(_float_offset(errors, scales)) or values.ratio(errors)


def wrong_scales(errors: Errors, view: BlockView) -> Iterator[Symptom]:
    blocks, theirs = view.blocks_at(errors.slots), view.actual_scales(errors.dumps)
    real, padding = blocks >= 0, 1 - len(view.dense_scales) / view.scales.spec.size
    yield from observed(Kind.PADDING, "only padding bytes are wrong", ~real, max(padding, 1e-9))
    if theirs is None or not real.any():
        return
    yield from _causes(errors, WrongScales(view, errors.dumps, theirs, blocks[real]), blocks)
    if nearly_all(int(real.sum()), len(real)):
        yield from block_kinds(view, blocks[real])
