"""Which accumulators reproduce the dump of a matrix multiply.

Named units are simply tried. Fused ones are millions, so each meets one result after another until
it gets one wrong. Of those that are left, enough are checked on the whole dump to show every value
that stays open.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.accumulators.units import (
    BLOCK_TERM,
    FUSED,
    LARGEST_GROUP,
    MOST_ALIGN_BITS,
    ROUNDINGS,
    UNITS,
)
from mxkit._golden.formats import FP32, Array
from mxkit._golden.product import result_bits, unrounded_result
from mxkit._golden.tensor import Tensor, Tensors
from mxkit._operators.matmul import summing
from mxkit._operators.matmul.recipe import MatmulRecipe
from mxkit._operators.matmul.screening import NEVER, Column, Screen
from mxkit._operators.matmul.summing import CEnters, Summing

Structure: TypeAlias = tuple[int, int]
"""A group and an interval, in terms."""
Finder: TypeAlias = Callable[[MatmulRecipe, Tensors, Tensor], list[MatmulRecipe]]

_SIDE = 64
"""Results are screened from so many rows and columns."""
_MOST_TERMS = 1 << 16
_MOST_STEPS = 12 * 10**7
"""For one table on one result. It takes a few seconds."""
_MOST_CHECKS, _MOST_CHECKED_WORK = 96, 1 << 27
_SHORT = (8, 40)
"""Results with no term beyond these meet few structures, and settle the precisions cheaply."""
_FEW_PRECISIONS = 400


def _with(recipe: MatmulRecipe, **changes: object) -> MatmulRecipe | None:
    with suppress(MxkitError):
        return replace(recipe, **(vars(Summing()) | changes))
    return None


def _is_power_of_two(count: int) -> bool:
    return count & (count - 1) == 0


def _tier(structure: Structure) -> int:
    """The usual ones are in tier 0, then come other intervals, and then other groups."""
    group, interval = structure
    if not _is_power_of_two(group // math.gcd(group, 3)):
        return 2
    return 0 if interval == NEVER or _is_power_of_two(interval // group) else 1


def _structures(terms: int, largest: int) -> list[Structure]:
    """All that differ on so many terms: those without promotion first, and large groups first."""
    groups = range(min(terms, largest), 0, -1)
    promoting = [(group, interval) for group in groups for interval in range(group, terms, group)]
    return [(group, NEVER) for group in groups] + promoting


def _precisions(may_start_at_c: bool) -> Array:
    """A table with every value of the columns that are no part of a structure."""
    modes = range(len(ROUNDINGS))
    bits = range(MOST_ALIGN_BITS + 1), range(1, FP32.mantissa_bits + 1)
    return np.array(
        list(itertools.product(range(1 + may_start_at_c), modes, modes, [0], [0], *bits)), np.int32
    )


def _crossed(precisions: Array, structures: Sequence[Structure]) -> Array:
    """In the order that lets rows run together."""
    shared, which = np.unique(precisions[:, : Column.GROUP], axis=0, return_inverse=True)
    tables = [precisions[:0]]
    for own in (precisions[which.ravel() == each] for each in range(len(shared))):
        tables.append(np.tile(own, (len(structures), 1)))
        tables[-1][:, Column.GROUP : Column.INTERVAL + 1] = np.repeat(
            sorted(structures), len(own), axis=0
        )
    return np.concatenate(tables)


class _Search:
    def __init__(self, recipe: MatmulRecipe, inputs: Tensors, dump: Tensor) -> None:
        self.recipe, self.inputs = recipe, inputs
        self.product = recipe.product(inputs)
        self.actual = dump.bits.reshape(-1, len(self.product.b.codes))
        self.term = BLOCK_TERM if recipe.scaling.has_fp8_scales else 1
        self.terms = -(-self.product.a.codes.shape[1] // self.term)
        self.order, self.lengths = self._telling_results(dump.values().reshape(self.actual.shape))

    def _telling_results(self, actual: Array) -> tuple[Array, Array]:
        """Their indices and their lengths in terms. Inexact, long and cancelling ones lead."""
        corner = np.s_[:_SIDE, :_SIDE]
        product = replace(self.product, accumulator=None).submatrix(*corner)
        a, b = (each.under_block_scales() for each in (product.a, product.b))
        exact, size = a @ b.T, abs(a) @ abs(b).T
        as_exact = result_bits(product, unrounded_result(product, exact.astype(np.float32)))
        ends = (((each != 0) * np.arange(1, each.shape[1] + 1)).max(axis=1) for each in (a, b))
        lengths = -(-np.minimum.outer(*ends) // self.term)
        keys = abs(exact) / size, -lengths, as_exact == self.actual[corner]
        order = np.lexsort([each.ravel() for each in keys])
        order = order[(np.isfinite(actual[corner]) & (size < 2.0**120)).ravel()[order]]
        rows, columns = np.unravel_index(order, exact.shape)
        return rows * self.actual.shape[1] + columns, lengths.ravel()[order]

    def _screen(self, index: int) -> Screen:
        return Screen(self.product.one_result(index), self.term, int(self.actual.flat[index]))

    def _screened(self, table: Array, indices: Array, patience: int = 8) -> Array:
        """It stops once so many results in a row have ruled nothing out."""
        left, idle = 2 * _MOST_STEPS, 0
        for index in indices.tolist():
            if len(table) <= 1 or left < 0 or idle == patience:
                break
            screen, before = self._screen(index), len(table)
            left -= screen.cost(table)
            table = screen.survivors(table)
            idle = idle + 1 if len(table) == before else 0
        return table

    def _errors(self, recipe: MatmulRecipe) -> Array:
        """The results that it gets wrong."""
        product = recipe.product(self.inputs)
        return np.flatnonzero(result_bits(product, unrounded_result(product)) != self.actual)

    def fits(self, recipe: MatmulRecipe) -> bool:
        index = int(self.order[0]) if len(self.order) else 0
        one = recipe.product(self.inputs).one_result(index)
        fits_one = result_bits(one, unrounded_result(one)) == self.actual.flat[index]
        return bool(fits_one) and not len(self._errors(recipe))

    def named(self) -> Iterator[MatmulRecipe]:
        k = self.product.a.codes.shape[1]
        intervals = [None, *(1 << each for each in range(4, (k - 1).bit_length()))]
        units = (each for each in UNITS.values() if each is not FUSED)
        for unit, enters, interval in itertools.product(units, CEnters, intervals):
            recipe = _with(self.recipe, unit=unit, c_enters=enters, promote_every=interval)
            if recipe and self.fits(recipe):
                yield recipe

    def _recipe_of(self, row: Iterable[int]) -> MatmulRecipe | None:
        starts_at_c, align_round, sum_round, group, interval, align_bits, sum_bits = map(int, row)
        return _with(
            self.recipe,
            unit=FUSED,
            group=group * self.term,
            align_bits=align_bits,
            align_round=ROUNDINGS[align_round],
            sum_bits=sum_bits,
            sum_round=ROUNDINGS[sum_round],
            c_enters=tuple(CEnters)[starts_at_c],
            promote_every=None if interval == NEVER else interval * self.term,
        )

    def _may_be_fused(self, enters: CEnters) -> bool:
        return bool(_with(self.recipe, unit=FUSED, group=self.term, align_bits=0, c_enters=enters))

    def _likely_precisions(self) -> Array:
        table = _precisions(self._may_be_fused(CEnters.START))
        for length in _SHORT:
            short = self.order[self.lengths <= length]
            if len(table) > _FEW_PRECISIONS and 2 * length < self.terms and len(short):
                # On those, any structure behaves as one of these.
                table = self._screened(_crossed(table, _structures(2 * length, NEVER)), short, 32)
                table[:, Column.GROUP : Column.INTERVAL + 1] = 0
                table = np.unique(table, axis=0)
        return table

    def _affordable(self, structures: Sequence[Structure], count: int) -> Sequence[Structure]:
        """Those that come first, for so many precisions."""
        # A row's memory counts as a few steps.
        steps = np.cumsum([self.terms // group + 16 for group, _ in structures])
        return structures[: np.searchsorted(steps * count, _MOST_STEPS)]

    def _checked(self, table: Array) -> list[MatmulRecipe]:
        found: list[Array] = []
        work = self.actual.size * self.terms
        for _ in range(max(4, min(_MOST_CHECKS, _MOST_CHECKED_WORK // work))):
            if (at := _next_to_check(table, found)) is None:
                break
            recipe = self._recipe_of(table[at])
            assert recipe is not None
            if len(errors := self._errors(recipe)):
                telling = np.intersect1d(errors, self.order)[:1]
                table = self._screened(np.delete(table, at, axis=0), telling)
            else:
                found.append(table[at])
        return [recipe for row in found if (recipe := self._recipe_of(row))]

    def fused(self, already_found: bool) -> list[MatmulRecipe]:
        """A later tier is searched only while nothing at all has been found."""
        if not (self._may_be_fused(CEnters.END) and len(self.order)) or self.terms > _MOST_TERMS:
            return []
        if not len(precisions := self._likely_precisions()):
            return []
        every = _structures(self.terms, LARGEST_GROUP // self.term)
        tiers = [[each for each in every if _tier(each) == tier] for tier in range(3)]
        if len(self._affordable(every, 4 * len(precisions))) == len(every):
            tiers = [every]
        for tier in tiers:
            if not (structures := self._affordable(tier, len(precisions))):
                continue
            table = _crossed(precisions, structures)
            if (found := self._checked(self._screened(table, self.order))) or already_found:
                return found
        return []


def _next_to_check(table: Array, found: Sequence[Array]) -> int | None:
    """The simplest row, and after that the one with the most values that none of `found` has."""
    if not len(table):
        return None
    if found:
        new = sum(~np.isin(table[:, each], np.array(found)[:, each]) for each in Column)
        return int(np.argmax(new)) if np.any(new) else None
    # The fewest options that must be given, and then the fewest bits.
    defaults = np.array([0, 0, 0, -1, NEVER, -1, FP32.mantissa_bits])
    given = (table != defaults).sum(axis=1)
    return int(np.argmin(given * (MOST_ALIGN_BITS + 1) + table[:, Column.ALIGN_BITS]))


@np.errstate(all="ignore")
def find_accumulators(recipe: MatmulRecipe, inputs: Tensors, dump: Tensor) -> list[MatmulRecipe]:
    """Each of these gives D's every byte. A fused one that is only a named unit is left out."""
    search = _Search(recipe, inputs, dump)
    named = list(search.named())
    parameters = [each.summing_options() for each in named]
    return named + [
        each for each in search.fused(bool(named)) if each.summing_options() not in parameters
    ]


def _neighbours(recipe: MatmulRecipe) -> Iterator[MatmulRecipe]:
    """With one parameter a little off. A named unit's are fused ones."""
    now = {summing.ACCUMULATOR.name: FUSED.name} | recipe.summing_options()
    changes: list[tuple[str, object]] = [(summing.PROMOTE_EVERY.name, None)]
    changes += [(summing.C_ENTERS.name, each) for each in CEnters]
    changes += itertools.product((summing.ALIGN_ROUND.name, summing.SUM_ROUND.name), ROUNDINGS)
    for name, value in now.items():
        if isinstance(value, int):
            is_bits = name in (summing.ALIGN_BITS.name, summing.SUM_BITS.name)
            near = range(value - 2, value + 3) if is_bits else (value // 2, value * 2)
            changes += [(name, each) for each in near]
    for name, changed in changes:
        with suppress(MxkitError):
            yield replace(recipe, **vars(Summing.parse(now | {name: changed})))


@np.errstate(all="ignore")
def find_neighbours(recipe: MatmulRecipe, inputs: Tensors, dump: Tensor) -> list[MatmulRecipe]:
    """As `find_accumulators`, among those next to the recipe's own, if that sums in groups."""
    if not (candidates := list(dict.fromkeys(_neighbours(recipe)))):
        return []
    return list(filter(_Search(recipe, inputs, dump).fits, candidates))
