"""A fused accumulator over many results at once. plain_sums.py is its twin.

Every term is exact in float64, and so is each scaling of one. Aligned terms add up in int64.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mxkit._golden.accumulators.units import NO_PLACE, Fused
from mxkit._golden.choices import Round
from mxkit._golden.chunks import CHUNK, chunks
from mxkit._golden.formats import FP32, Array
from mxkit._golden.operand import Operand, exponents

_TO_WHOLE: dict[Round, Callable[..., Array]] = {
    Round.TRUNC: np.trunc,
    Round.FLOOR: np.floor,
    Round.RINT: np.rint,
}
_TOO_LONG_FOR_FLOAT64 = 1 << 53


@dataclass(frozen=True)
class Factors:
    """An operand as [terms, lines, the products of a term], and the place of each term's factor."""

    values: Array
    places: Array

    @staticmethod
    def of(operand: Operand, term: int) -> "Factors":
        values, k = operand.under_block_scales(), operand.codes.shape[1]
        by_term = np.pad(values, ((0, 0), (0, -k % term))).reshape(len(values), -1, term)
        places = np.where(by_term.any(axis=2), operand.term_places(term), NO_PLACE)
        return Factors(*map(np.ascontiguousarray, (by_term.swapaxes(0, 1), places.T)))

    def submatrix(self, terms: slice, lines: slice = slice(None)) -> "Factors":
        return Factors(self.values[terms, lines], self.places[terms, lines])


def terms_of(a: Factors, b: Factors) -> tuple[Array, Array]:
    """Their values and their places, as [terms, M, N]."""
    places = a.places[:, :, None] + b.places[:, None, :]
    if a.values.shape[2] == 1:
        return a.values * b.values.swapaxes(1, 2), places
    # A block whose products cancel keeps its place.
    has_products = abs(a.values) @ abs(b.values).swapaxes(1, 2) != 0
    return a.values @ b.values.swapaxes(1, 2), np.where(has_products, places, NO_PLACE)


def in_units(values: Array, unit: Array, mode: Round) -> Array:
    """As whole multiples of 2^unit."""
    scaled = values * np.ldexp(1.0, -unit)
    return (scaled if mode is Round.TRUNC else _TO_WHOLE[mode](scaled, out=scaled)).astype(np.int64)


def rounded(total: Array, unit: Array, bits: int | Array, mode: Round) -> Array:
    """`total` times 2^unit, in fp32's range with so many mantissa bits. A zero is +0."""
    if (is_long := np.abs(total) >= _TOO_LONG_FOR_FLOAT64).any():
        # Rounding to odd keeps each total on its side of every coarser tie.
        total = np.where(is_long, (total & -2048) | ((total & 2047 != 0) << 11), total)
    exact = np.ldexp(total.astype(np.float64), unit)
    step = exponents(exact, FP32.emin) - bits
    whole = _TO_WHOLE[mode](np.ldexp(exact, -step))
    return np.asarray(np.ldexp(whole, step) + 0.0, np.float32)


def place_of_sum(so_far: Array) -> Array:
    return np.where(so_far == 0, NO_PLACE, exponents(so_far, FP32.emin))


def _add_together(values: Array, places: Array, so_far: Array, fused: Fused) -> Array:
    unit = np.maximum(places.max(axis=0, initial=fused.lowest_place), place_of_sum(so_far))
    unit -= fused.align_bits
    total = in_units(values, unit, fused.align_round).sum(axis=0)
    total += in_units(so_far, unit, fused.align_round)
    return rounded(total, unit, fused.sum_bits, fused.sum_round)


def _add_in_halves(values: Array, places: Array, so_far: Array, fused: Fused, kept: int) -> Array:
    bits, top = fused.align_bits, places.max(axis=0)
    joined = np.zeros(so_far.shape, np.int64)
    for half in (slice(0, None, 2), slice(1, None, 2)):
        own = places[half].max(axis=0, initial=2 * NO_PLACE)
        total = in_units(values[half], own - bits, fused.align_round).sum(axis=0)
        joined += total >> np.minimum(top - own, 63)
    place = place_of_sum(so_far)
    highest = np.maximum(top, place)
    total = (joined << (kept - bits)) >> np.minimum(highest - top, 63)
    cut = in_units(np.where(place < highest - bits - 1, 0, so_far), highest - bits, Round.FLOOR)
    return rounded(total + (cut << (kept - bits)), highest - kept, fused.sum_bits, fused.sum_round)


def _add_group(values: Array, places: Array, so_far: Array, fused: Fused) -> Array:
    """The fp32 sums after one more group of finite terms. One that is not finite stays."""
    finite = np.isfinite(so_far)
    start = np.where(finite, so_far, 0).astype(np.float64)
    if fused.joined_bits is None:
        return np.where(finite, _add_together(values, places, start, fused), so_far)
    return np.where(finite, _add_in_halves(values, places, start, fused, fused.joined_bits), so_far)


def _sum(a: Factors, b: Factors, so_far: Array, fused: Fused) -> Array:
    all_finite = np.isfinite(a.values).all() and np.isfinite(b.values).all()
    for group in chunks(len(a.values), fused.group // fused.term):
        values, places = terms_of(a.submatrix(group), b.submatrix(group))
        if not all_finite:
            finite = np.isfinite(values)
            special = np.where(finite, 0, values).sum(axis=0, dtype=np.float32)
            so_far = np.where(special == 0, so_far, so_far + special)
            values = np.where(finite, values, 0)
        so_far = _add_group(values, places, so_far, fused)
    return so_far


def fused_sums(
    a: Operand, b: Operand, start: Array, interval: int, fused: Fused
) -> Iterator[Array]:
    """The fp32 sums of each `interval` products. Only the first starts from `start`."""
    of_a, of_b = Factors.of(a, fused.term), Factors.of(b, fused.term)
    tiles = list(chunks(len(start), max(1, CHUNK * fused.term // (fused.group * start.shape[1]))))
    for terms in chunks(len(of_a.values), -(-interval // fused.term)):
        b_terms = of_b.submatrix(terms)
        sums = [_sum(of_a.submatrix(terms, rows), b_terms, start[rows], fused) for rows in tiles]
        yield np.concatenate(sums)
        start = np.zeros_like(start)
