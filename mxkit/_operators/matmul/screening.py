"""Trying a great many fused accumulators on one result of a matrix multiply."""

from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from itertools import pairwise

import numpy as np

from mxkit._golden.accumulators.fused_sums import Factors, in_units, place_of_sum, rounded, terms_of
from mxkit._golden.accumulators.units import LOWEST_PLACE, MOST_ALIGN_BITS, ROUNDINGS, Accumulator
from mxkit._golden.choices import Round
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import Array
from mxkit._golden.product import Product, result_bits, unrounded_result


class Column(IntEnum):
    """Of a table with a row for each accumulator. Rows that agree up to the group run together."""

    STARTS_AT_C = 0
    ALIGN_ROUND = 1
    SUM_ROUND = 2
    GROUP = 3
    """In terms, as the interval is."""
    INTERVAL = 4
    ALIGN_BITS = 5
    SUM_BITS = 6


NEVER = (1 << 31) - 1
"""The interval without promotion."""
_TERM_BITS = 13
"""No term is larger than 2^13 times its place."""
_ROWS_AT_ONCE = 1 << 14


def _batches(table: Array) -> Iterator[Array]:
    shared = table[:, : Column.GROUP + 1]
    ends = np.flatnonzero((shared[1:] != shared[:-1]).any(axis=1)) + 1
    for first, end in pairwise([0, *ends.tolist(), len(table)]):
        yield from (table[first:end][some] for some in chunks(end - first, _ROWS_AT_ONCE))


class Screen:
    """One result, whose terms are finite.

    A group's aligned sum depends only on the unit and the rounding. So with running sums of the
    terms at every unit, an accumulator costs one step a group.
    """

    def __init__(self, one: Product, term: int, actual: int) -> None:
        self._one, self._actual = one, actual
        both = terms_of(Factors.of(one.a, term), Factors.of(one.b, term))
        self._values, self._places = (each.ravel() for each in both)
        used = np.flatnonzero(self._places >= LOWEST_PLACE)
        self._used = int(used.max(initial=-1)) + 1
        places = self._places[used] if len(used) else np.zeros(1, int)
        self._units = np.arange(places.min() - MOST_ALIGN_BITS, places.max() + _TERM_BITS + 2)
        self._running: dict[Round, Array] = {}

    def _running_sums(self, mode: Round) -> Array:
        """[terms + 1, units]. They overflow only at units that no group with that term has."""
        if mode not in self._running:
            aligned = in_units(self._values[:, None], self._units, mode)
            self._running[mode] = np.pad(aligned.cumsum(axis=0), ((1, 0), (0, 0)))
        return self._running[mode]

    def _steps(self, group: int) -> int:
        """One group of zeros still aligns the sum. Further ones change nothing."""
        return min(-(-self._used // group) + 1, -(-len(self._values) // group))

    def cost(self, table: Array) -> int:
        """In steps of one row. The calls into NumPy cost about as much as a thousand rows."""
        return sum(
            self._steps(int(rows[0, Column.GROUP])) * (len(rows) + 1000) for rows in _batches(table)
        )

    def _keeps(self, rows: Array) -> Array:
        starts_at_c, of_terms, of_sum, group = rows[0, : Column.GROUP + 1].tolist()
        interval, align_bits, sum_bits = np.ascontiguousarray(rows[:, Column.INTERVAL :].T)
        one = replace(self._one, accumulator=Accumulator(None, bool(starts_at_c)))
        mode, total = ROUNDINGS[of_terms], np.zeros(len(rows), np.float32)
        running = self._running_sums(mode)
        so_far = total + (0 if one.start is None else one.start[0])
        for ks in chunks(min(self._steps(group) * group, len(self._values)), group):
            unit = np.maximum(place_of_sum(so_far), self._places[ks].max()) - align_bits
            sums = running[ks.stop] - running[ks.start]
            aligned = sums.take(unit - self._units[0], mode="clip") + in_units(so_far, unit, mode)
            so_far = rounded(aligned, unit, sum_bits, ROUNDINGS[of_sum])
            if (due := ks.stop % interval == 0).any():
                total, so_far = total + so_far * due, so_far * ~due
        found = result_bits(one, unrounded_result(one, (total + so_far)[None]))
        return np.asarray(found[0] == self._actual)

    @np.errstate(all="ignore")
    def survivors(self, table: Array) -> Array:
        """The rows that give the actual result."""
        return np.concatenate([table[:0], *(rows[self._keeps(rows)] for rows in _batches(table))])
