"""Searches MX conventions. Scales are settled first; the elements under each surviving set of
scales then shrink to their distinct (scaled value, code) pairs, on which every rounding is tried.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mxkit._compare.search import (
    Findings,
    OptionTuple,
    ScaleReading,
    best,
    distinct_maxima,
    read_codes,
    read_scales,
)
from mxkit._golden import mx, scalings
from mxkit._golden.blocks import Blocking, Piece, all_maxima
from mxkit._golden.cast import cast_table, index_bits
from mxkit._golden.conventions import Conventions, Stage
from mxkit._golden.formats import E8M0_VALUES, NAN_SCALE, Array, Format, decode, formats_of_width
from mxkit._golden.rules import PARAMETERS, RULES, Rule
from mxkit._golden.tensor import Dumps, Tensor
from mxkit._operators.mx.recipe import NAN_FILL, ROUND, MxRecipe
from mxkit._options.conventions import options_for
from mxkit._options.record import Settings

USUAL_BLOCK_SIZES = (8, 16, 32, 64, 128, 256)
_ELEMENT_OPTIONS: OptionTuple = (ROUND, NAN_FILL, *options_for(scalings.MX, Stage.ELEMENTS))


@dataclass(frozen=True)
class _Tally:
    """The distinct (scale byte, table index of the scaled value, actual code), and their counts."""

    fmt: Format
    scales: Array
    indices: Array
    codes: Array
    counts: Array

    @staticmethod
    def key(fmt: Format, scales: Array, indices: Array, codes: Array | int) -> Array:
        word: np.dtype[Any] = np.min_scalar_type((1 << index_bits(fmt) + 16) - 1)
        return np.asarray(indices.astype(word) << 16 | scales.astype(word) << 8 | codes)

    @staticmethod
    def of(fmt: Format, keys: Array, counts: Array) -> "_Tally":
        keys, places = np.unique(keys, return_inverse=True)
        parts = (keys >> 8).astype(np.uint8), (keys >> 16).astype(np.uint32), keys.astype(np.uint8)
        return _Tally(fmt, *parts, np.bincount(places, counts))

    def adjusted(self, conventions: Conventions) -> "_Tally":
        """After the steps that see the scale byte, all that matters of it is whether it is NaN."""
        indices = mx.adjust_indices(self.indices, self.scales, self.fmt, conventions)
        scales = np.where(self.scales == NAN_SCALE, self.scales, 0)
        return _Tally.of(self.fmt, _Tally.key(self.fmt, scales, indices, self.codes), self.counts)

    def errors(self, recipe: MxRecipe) -> int:
        cast = cast_table(recipe.dtype, recipe.casting)[self.indices]
        expected = mx.fill_nonfinite(cast, self.indices, self.scales, recipe)
        return int(self.counts[expected != self.codes].sum())


def _tally(fmt: Format, source: Tensor, blocking: Blocking, scales: Array, codes: Array) -> _Tally:
    def keys_of(piece: Piece) -> Array:
        values = decode(piece.take(source.bits.reshape(blocking.shape)), source.dtype)
        of_blocks = scales[piece.scales][:, :, None]
        indices = mx.scaled_indices(values, of_blocks, fmt, source.dtype == "bf16", sticky=True)
        keys = _Tally.key(fmt, of_blocks, indices, 0).reshape(len(values), -1, values.shape[-1])
        actual = codes.reshape(blocking.shape)[piece.elements]
        return np.asarray(keys[:, : actual.shape[1]] | actual).reshape(-1)

    found: list[tuple[Array, Array]] = []
    pieces = blocking.pieces()
    while batch := list(itertools.islice(pieces, 64)):
        found.append(np.unique(np.concatenate(list(map(keys_of, batch))), return_counts=True))
    return _Tally.of(fmt, *map(np.concatenate, zip(*found, strict=True)))


def _with_rule(base: MxRecipe, rule: Rule, parameter: float | None = None) -> MxRecipe:
    settings: Settings = {each.name: each.default for each in PARAMETERS}
    if rule.parameter and parameter is not None:
        settings[rule.parameter.name] = parameter
    return base.changed(settings | {"algo": rule})


def listed_rules(base: MxRecipe) -> Iterable[MxRecipe]:
    """Every rule, then each with the parameters that it lists, then the case's own."""
    rules = [rule for rule in RULES.values() if rule.takes(base.dtype)]
    tuned = (
        _with_rule(base, rule, value)
        for rule in rules
        if rule.parameter
        for value in rule.parameter.tried
    )
    return dict.fromkeys([*(_with_rule(base, rule) for rule in rules), *tuned, base])


def _fitted_rules(base: MxRecipe, maxima: Array, reading: ScaleReading) -> Iterator[MxRecipe]:
    """Each rule that has a parameter, with the values that the dump's scales point to."""
    (scales,) = reading.dense
    usable = (maxima != 0) & np.isfinite(maxima) & (scales != NAN_SCALE)
    factors = E8M0_VALUES[scales[usable]].astype(np.float64)
    for rule in RULES.values():
        if rule.parameter and rule.takes(base.dtype) and len(factors):
            for value in rule.parameter.fit(maxima[usable], factors, base.dtype):
                yield _with_rule(base, rule, value)


class _Search:
    """For one format, axis and block size."""

    def __init__(self, source: Tensor, base: MxRecipe, dumps: Dumps) -> None:
        self.source, self.base, self.data = source, base, dumps["data"].data
        self.blocking = base.scheme.blocking(source.shape)
        stored = [(self.blocking, dumps["scale"].data)]
        self.readings = list(read_scales(stored, scalings.MX.layouts, base.pad_byte))
        self._maxima: dict[bool, tuple[Array, Array]] = {}
        self._element_scores: dict[tuple[bytes, Conventions], list[tuple[int, Settings]]] = {}

    def _distinct_maxima(self, skip_nan: bool) -> tuple[Array, Array]:
        if skip_nan not in self._maxima:
            maxima = all_maxima(self.source.bits, self.source.dtype, self.blocking, skip_nan)
            self._maxima[skip_nan] = distinct_maxima(maxima)
        return self._maxima[skip_nan]

    def _scales(self, recipe: MxRecipe) -> Array:
        maxima, places = self._distinct_maxima(recipe.skips_nan)
        return np.asarray(mx.scale_bytes(maxima, recipe)[places])

    def _score_rules(self, rules: Iterable[MxRecipe]) -> Iterator[tuple[int, MxRecipe]]:
        for with_rule in rules:
            for _, recipe in with_rule.variants(options_for(scalings.MX, Stage.SCALES)):
                expected = [self._scales(recipe)]
                for reading in self.readings:
                    yield reading.errors(expected), recipe.changed(reading.settings)

    def score_scales(self) -> list[tuple[int, MxRecipe]]:
        if not self.readings:
            return []
        scored = list(self._score_rules(listed_rules(self.base)))
        if all(errors for errors, _ in scored):
            maxima, places = self._distinct_maxima(skip_nan=False)
            for reading in self.readings:
                fitted = self._score_rules(_fitted_rules(self.base, maxima[places], reading))
                scored += [each for each in fitted if not each[0]]
        return scored

    def _score_elements(self, base: MxRecipe, scales: Array) -> Iterator[tuple[int, Settings]]:
        spec = base.scheme.code_spec(self.source.shape)
        for of_packing, packed in base.variants(options_for(scalings.MX, Stage.PACKING)):
            codes, filler_errors = read_codes(self.data, spec, packed.scheme.packing)
            tally = _tally(base.dtype, self.source, self.blocking, scales, codes)
            adjusted: dict[Conventions, _Tally] = {}
            for settings, recipe in packed.variants(_ELEMENT_OPTIONS):
                steps = tuple(each for each in recipe.steps if each.scaled)
                if steps not in adjusted:
                    adjusted[steps] = tally.adjusted(steps)
                yield filler_errors + adjusted[steps].errors(recipe), of_packing | settings

    def score_elements(self, recipe: MxRecipe) -> list[tuple[int, Settings]]:
        """Recipes that give the same scales share the work, unless they also change elements."""
        scales = self._scales(recipe)
        reaching = tuple(each for each in recipe.steps if each.stages - {Stage.SCALES})
        if (key := (scales.tobytes(), reaching)) not in self._element_scores:
            self._element_scores[key] = list(self._score_elements(recipe, scales))
        return self._element_scores[key]

    def matches(self, scored: list[tuple[int, MxRecipe]]) -> list[MxRecipe]:
        return [
            recipe.changed(settings)
            for scale_errors, recipe in scored
            if not scale_errors
            for errors, settings in self.score_elements(recipe)
            if not errors
        ]


def _other_problems(base: MxRecipe, rank: int) -> Iterator[MxRecipe]:
    """The case with another format of the same width, another axis or another block size."""
    for_any_format = _with_rule(base, next(iter(RULES.values())))
    for dtype in formats_of_width(base.dtype.bits):
        if dtype != base.dtype:
            yield replace(for_any_format, dtype=dtype, nan_code=None)
    yield from (replace(base, axis=axis) for axis in range(rank) if axis != base.axis % rank)
    for size in USUAL_BLOCK_SIZES:
        if size != base.block_size:
            yield replace(base, block_size=size)


def search_mx(source: Tensor, base: MxRecipe, dumps: Dumps) -> Findings[MxRecipe]:
    search = _Search(source, base, dumps)
    scored = search.score_scales()
    if matches := search.matches(scored):
        return Findings(matches)
    for problem in _other_problems(base, len(source.shape)):
        other = _Search(source, problem, dumps)
        matches += other.matches(other.score_scales())
    if matches or not scored:
        return Findings(matches)
    closest = best(scored, base)
    scores = search.score_elements(closest)
    return Findings(nearest=best(((n, closest.changed(each)) for n, each in scores), base))
