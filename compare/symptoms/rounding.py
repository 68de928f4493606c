"""Errors of the step that rounds a scaled value to a code."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mxkit._compare.differences import slot_codes
from mxkit._compare.reference import Rounded
from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import Kind, Symptom, background, observed, rate
from mxkit._golden.cast import code_position
from mxkit._golden.formats import FORMATS, Array, Format


class _Cause(NamedTuple):
    kind: Kind
    text: str
    exposed: Array
    """The elements that it can affect."""


def _causes(rounded: Rounded, fmt: Format) -> list[_Cause]:
    """The narrowest first."""
    finite, source = np.isfinite(rounded.scaled), FORMATS[rounded.source]
    magnitudes = np.where(finite, abs(rounded.scaled), fmt.largest)
    position = code_position(magnitudes, fmt)
    fraction, to_zero = position % 1, finite & (position <= 0.5)
    fields = rounded.bits & (source.sign_bit - 1)
    # How far a first rounding to bf16 may move a position.
    beside_a_tie = position * 2.0**-8 if fmt.is_integer else 2.0 ** (fmt.mantissa_bits - 7)
    return [
        _Cause(
            Kind.NEGATIVE_ZERO,
            f"-0 became {'-2' if fmt.is_integer else 'NaN'}: {fmt} has no negative zero, so a "
            "negative that rounds to 0 must be 00",
            to_zero & np.signbit(rounded.scaled) & (not fmt.has_negative_zero),
        ),
        _Cause(Kind.NEGATIVE_ZERO, "only the sign of zero is wrong", to_zero),
        _Cause(Kind.SIGN, "only signs are wrong", finite),
        _Cause(
            Kind.SUBNORMAL_INPUT,
            "subnormal inputs were read as zero",
            (fields != 0) & (fields < 1 << source.mantissa_bits),
        ),
        _Cause(
            Kind.OVERFLOW,
            "only values beyond the largest code are wrong: they must saturate",
            (position > fmt.largest_code) | np.isinf(rounded.scaled),
        ),
        _Cause(
            Kind.TIES,
            "only ties are wrong: values exactly halfway between two codes",
            fraction == 0.5,
        ),
        _Cause(
            Kind.STICKY_BIT,
            "values above a tie were rounded as that tie, as if the sticky bit were lost",
            (fraction > 0.5) & (position % 2 < 1),
        ),
        _Cause(
            Kind.SUBNORMAL_RESULT,
            "only subnormal results are wrong",
            position < fmt.lowest_normal_code,
        ),
        _Cause(
            Kind.DOUBLE_ROUNDING,
            "only values next to a tie are wrong, as if they were rounded twice",
            abs(fraction - 0.5) < beside_a_tie,
        ),
    ]


def _effects(ours: Array, theirs: Array, fmt: Format) -> dict[Kind, tuple[Array, float]]:
    """For the causes that have only one: which errors show it, and how often a random one would."""
    expected, actual, flipped = fmt.unsigned(ours), fmt.unsigned(theirs), ours ^ theirs
    same_sign = (flipped & fmt.sign_bit == 0) | (theirs == 0)
    return {
        Kind.NEGATIVE_ZERO: (flipped == fmt.sign_bit, 1 / 4),
        Kind.SIGN: (actual == expected, 1 / 4),
        Kind.SUBNORMAL_INPUT: (actual == 0, 1 / 4),
        Kind.STICKY_BIT: (same_sign & (actual + 1 == expected), 1 / 2),
    }


def _sign_and_magnitude(errors: Errors, fmt: Format) -> Iterator[Symptom]:
    text = f"negative codes have a sign bit and a magnitude: {fmt} is in two's complement"
    with_sign_bit = fmt.unsigned(errors.expected) | fmt.sign_bit
    hits = (errors.expected >= fmt.sign_bit) & (errors.actual == with_sign_bit)
    # Such a kernel may have a -0 too, which alone is another fault.
    zeros = (errors.expected == 0) & (errors.actual == fmt.sign_bit)
    if hits.any():
        yield from observed(Kind.SIGN, text, hits | zeros, 1 / 64)


def wrong_rounding(errors: Errors) -> Iterator[Symptom]:
    """The first cause that fits."""
    wrong, usual = (
        errors.reference.rounded(errors.name, elements)
        for elements in (np.maximum(errors.elements, 0), background(errors.golden.spec.size))
    )
    if wrong is None or usual is None:
        return
    fmt = FORMATS[errors.golden.dtype]
    if fmt.is_integer and (found := list(_sign_and_magnitude(errors, fmt))):
        yield from found
        return
    effects = _effects(errors.expected, errors.actual, fmt)
    # Golden against itself in another order stands for an unrelated tensor.
    codes = slot_codes(errors.golden.bytes, errors.golden.spec, background(errors.slot_count))
    ours = codes[errors.elements_at(background(errors.slot_count)) >= 0]
    others = np.random.RandomState(0).permutation(ours)
    unrelated = _effects(ours[ours != others], others[ours != others], fmt)
    # Two unrelated tensors agree wherever both have a block of NaN.
    numbers = ~np.isnan(usual.scaled)
    for cause, anywhere in zip(_causes(wrong, fmt), _causes(usual, fmt), strict=True):
        shown, chance = effects.get(cause.kind, (True, 1))
        if cause.kind in unrelated:
            chance = errors.chance_of(unrelated[cause.kind][0], chance)
        hits = cause.exposed & shown & (errors.elements >= 0)
        chance *= rate(anywhere.exposed[numbers])
        for symptom in observed(cause.kind, cause.text, hits, chance):
            yield symptom
            return
