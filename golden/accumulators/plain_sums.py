"""The accumulators in exact arithmetic, one result at a time. `explain` shows their steps, and the
tests hold fused_sums.py and exact_sums.py to them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mxkit._golden.accumulators.units import Accumulator, Fused
from mxkit._golden.choices import Round
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import FP32
from mxkit._golden.operand import Operand

_TO_WHOLE: dict[Round, Callable[[Fraction], int]] = {
    Round.TRUNC: math.trunc,
    Round.FLOOR: math.floor,
    Round.RINT: round,
}


@dataclass(frozen=True)
class Term:
    k: int | None
    """Of its first product. None is the running sum."""
    value: float
    place: int
    lost: Fraction = Fraction(0)
    """To alignment."""


@dataclass(frozen=True)
class Group:
    ks: slice
    terms: Sequence[Term]
    """Without zeros, but for blocks whose products cancel."""
    highest: int | None
    """The highest place, if the terms were aligned."""
    so_far: float
    promoted: float | None = None
    """The fp32 total, if the running sum then joined it."""


def _cut(value: Fraction, place: int, mode: Round) -> Fraction:
    return _TO_WHOLE[mode](value / Fraction(2) ** place) * Fraction(2) ** place


def _place_of_sum(value: Fraction) -> int:
    """Every denominator here is a power of two."""
    return max(abs(value.numerator).bit_length() - value.denominator.bit_length(), FP32.emin)


def _rounded(value: Fraction, bits: int, mode: Round) -> float:
    kept = _cut(value, _place_of_sum(value) - bits, mode)
    return math.copysign(math.inf if abs(kept) >= 2**128 else kept, value)


def _terms(a: Operand, b: Operand, size: int) -> dict[int, Term]:
    """By their first k."""
    starts = np.arange(0, a.codes.size, size)
    products = (a.under_block_scales() * b.under_block_scales())[0]
    places = a.term_places(size) + b.term_places(size)
    # A block's products share their scales, so float64 holds their sum.
    return {
        k: Term(k, float(products[k : k + size].sum()), place)
        for k, place in zip(starts.tolist(), places[0].tolist(), strict=True)
        if products[k : k + size].any()
    }


def _highest(terms: Sequence[Term], fused: Fused) -> int:
    return max([fused.lowest_place, *(each.place for each in terms)])


def _aligned(terms: Sequence[Term], fused: Fused) -> list[Term]:
    unit, mode = _highest(terms, fused) - fused.align_bits, fused.align_round
    return [
        replace(each, lost=Fraction(each.value) - _cut(Fraction(each.value), unit, mode))
        for each in terms
    ]


def _total(terms: Sequence[Term]) -> Fraction:
    return sum((Fraction(each.value) - each.lost for each in terms), Fraction(0))


def _in_halves(terms: Sequence[Term], fused: Fused, kept: int) -> tuple[list[Term], Fraction]:
    bits, highest = fused.align_bits, _highest(terms, fused)
    products = [each for each in terms if each.k is not None]
    top = _highest(products, fused)
    halves = [
        _aligned([each for each in products if (each.k or 0) % 2 == odd], fused) for odd in (0, 1)
    ]
    joined = sum((_cut(_total(half), top - bits, Round.FLOOR) for half in halves), Fraction(0))
    running = []
    for each in (each for each in terms if each.k is None):
        mode = Round.TRUNC if each.place < highest - bits - 1 else Round.FLOOR
        value = Fraction(each.value)
        running.append(replace(each, lost=value - _cut(value, highest - bits, mode)))
    total = _cut(joined, highest - kept, Round.FLOOR) + _total(running)
    return [*running, *sorted(halves[0] + halves[1], key=lambda each: each.k or 0)], total


def _group(ks: slice, products: Sequence[Term], so_far: float, fused: Fused | None) -> Group:
    place = _place_of_sum(Fraction(so_far)) if math.isfinite(so_far) else 0
    terms = [Term(None, so_far, place), *products] if so_far != 0 else products
    if not terms or not all(math.isfinite(each.value) for each in terms):
        return Group(ks, terms, None, sum((each.value for each in terms), 0.0))
    if fused is None:
        return Group(ks, terms, None, _rounded(_total(terms), FP32.mantissa_bits, Round.RINT))
    if fused.joined_bits is None:
        terms = _aligned(terms, fused)
        total = _total(terms)
    else:
        terms, total = _in_halves(terms, fused, fused.joined_bits)
    rounded = _rounded(total, fused.sum_bits, fused.sum_round) + 0.0
    return Group(ks, terms, _highest(terms, fused), rounded)


def groups(a: Operand, b: Operand, start: float, accumulator: Accumulator) -> Iterator[Group]:
    """For operands of one line each."""
    k, fused, every = a.codes.size, accumulator.fused, accumulator.promote_every
    terms, so_far, total = _terms(a, b, fused.term if fused else 1), start, np.float32(0)
    for ks in chunks(k, fused.group if fused else every or k):
        own = [terms[each] for each in range(ks.start, ks.stop) if each in terms]
        group = _group(ks, own, so_far, fused)
        so_far = group.so_far
        if every and (ks.stop % every == 0 or ks.stop == k):
            total, so_far = total + np.float32(so_far), 0.0
            group = replace(group, promoted=float(total))
        yield group
