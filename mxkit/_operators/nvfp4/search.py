"""Searches NVFP4 conventions: scales first, then elements, on the first rows before all of them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mxkit._compare.search import (
    Findings,
    OptionTuple,
    best,
    distinct_maxima,
    read_codes,
    read_scales,
)
from mxkit._errors import MxkitError
from mxkit._golden import nvfp4, scalings
from mxkit._golden.chunks import CHUNK
from mxkit._golden.conventions import Stage
from mxkit._golden.formats import Array
from mxkit._golden.nibbles import Packing
from mxkit._golden.nvfp4_arithmetic import BLOCK
from mxkit._golden.tensor import Dumps, Tensor
from mxkit._operators.nvfp4.recipe import (
    BLOCK_SHAPE,
    ROTATE,
    ROUND,
    SCALE_SEARCH,
    SEARCH_ERROR,
    Nvfp4Recipe,
)
from mxkit._options.common import SCALE_MAX
from mxkit._options.conventions import options_for
from mxkit._options.record import Settings

_SCALE_OPTIONS: OptionTuple = (BLOCK_SHAPE, *options_for(scalings.NVFP4, Stage.SCALES))
_ELEMENT_OPTIONS: OptionTuple = (ROUND, *options_for(scalings.NVFP4, Stage.ELEMENTS))
_SEARCH_OPTIONS: OptionTuple = (SCALE_SEARCH, SEARCH_ERROR, SCALE_MAX)
_PACKING_OPTIONS = options_for(scalings.NVFP4, Stage.PACKING)
_ONLY_PACKING = [
    each for option in _PACKING_OPTIONS for each in option.choices if each.stages == {Stage.PACKING}
]
"""One pass over the elements scores all of these."""


class _Search:
    def __init__(self, source: Tensor, base: Nvfp4Recipe, dumps: Dumps) -> None:
        self.base, self.dumps = base, dumps
        self.sources = nvfp4.sources(source, base)
        self.matrices = {way: way.matrix(each.tensor) for way, each in self.sources.items()}
        self.choices = list(dict.fromkeys((base.amax, *nvfp4.AmaxFrom)))
        self._amaxes = {
            (way, amax): nvfp4.tensor_amax(
                each.tensor, amax if each.tensor is source else each.amax
            )
            for way, each in self.sources.items()
            for amax in self.choices
        }
        self._maxima: dict[tuple[nvfp4.Direction, nvfp4.BlockShape], tuple[Array, Array]] = {}
        self._searched: dict[tuple[nvfp4.Direction, float, float], Array] = {}
        self._actual: dict[tuple[nvfp4.Direction, Packing], tuple[Array, int]] = {}
        self._errors: dict[tuple[object, ...], dict[Packing, int]] = {}

    def _scales_of(self, way: nvfp4.Direction, recipe: Nvfp4Recipe) -> Array:
        matrix, dtype = self.matrices[way], self.sources[way].tensor.dtype
        amax = self._amaxes[way, recipe.amax]
        if recipe.search:
            factor = nvfp4.applied_factor(amax, recipe)
            if (searched := (way, amax, float(factor))) not in self._searched:
                self._searched[searched] = nvfp4.block_scales(matrix, dtype, amax, factor, recipe)
            return self._searched[searched]
        if (key := (way, recipe.block_shape)) not in self._maxima:
            self._maxima[key] = distinct_maxima(nvfp4.scale_maxima(matrix, dtype, recipe))
        maxima, places = self._maxima[key]
        return np.asarray(nvfp4.scale_bytes(maxima, amax, recipe)[places])

    def scales(self, recipe: Nvfp4Recipe) -> list[Array]:
        return [self._scales_of(way, recipe) for way in self.matrices]

    def score_scales(self) -> Iterator[tuple[int, Nvfp4Recipe]]:
        stored = [
            (self.base.scheme.blocking(matrix.shape), self.dumps[way.scales].data)
            for way, matrix in self.matrices.items()
        ]
        readings = list(read_scales(stored, scalings.NVFP4.layouts, self.base.pad_byte))
        for _, variant in self.base.variants(_SCALE_OPTIONS):
            for recipe in (replace(variant, amax=amax) for amax in self.choices):
                expected = self.scales(recipe)
                for reading in readings:
                    yield reading.errors(expected), recipe.changed(reading.settings)

    def _actual_codes(self, way: nvfp4.Direction, packing: Packing) -> tuple[Array, int]:
        if (way, packing) not in self._actual:
            spec = self.base.scheme.code_spec(self.matrices[way].shape)
            self._actual[way, packing] = read_codes(self.dumps[way.codes].data, spec, packing)
        return self._actual[way, packing]

    def _count_errors(
        self, recipe: Nvfp4Recipe, scales: list[Array], whole: bool
    ) -> dict[Packing, int]:
        errors = {each.scheme.packing: 0 for _, each in recipe.variants(_PACKING_OPTIONS)}
        for (way, matrix), of_blocks in zip(self.matrices.items(), scales, strict=True):
            factor = nvfp4.applied_factor(self._amaxes[way, recipe.amax], recipe)
            dtype = self.sources[way].tensor.dtype
            rows = slice(None) if whole else slice(max(1, CHUNK // matrix.shape[1]))
            expected = nvfp4.all_codes(matrix[rows], dtype, of_blocks[rows], factor, recipe, way)
            for packing in errors:
                codes, filler_errors = self._actual_codes(way, packing)
                errors[packing] += filler_errors + int(np.count_nonzero(codes[rows] != expected))
        return errors

    def score_elements(self, base: Nvfp4Recipe) -> Iterator[tuple[int, Nvfp4Recipe]]:
        """A score of 0 is always from the whole tensor."""
        scales = self.scales(base)
        tables = (
            nvfp4.element_factors(self._amaxes[way, base.amax], base) for way in self.matrices
        )
        # Recipes with the same scales and factors share the work.
        factors = hash(
            tuple(
                each.tobytes() + table[each].tobytes()
                for each, table in zip(scales, tables, strict=True)
            )
        )
        own_way = base.arithmetic.quotients and (base.arithmetic, base.amax, base.conventions)
        scaling = factors, base.arithmetic.as_stored, own_way

        def errors(recipe: Nvfp4Recipe, whole: bool) -> int:
            later = tuple(
                each
                for each in recipe.conventions
                if each.stages != {Stage.SCALES} and each not in _ONLY_PACKING
            )
            if (key := (scaling, recipe.round, later, whole)) not in self._errors:
                self._errors[key] = self._count_errors(recipe, scales, whole)
            return self._errors[key][recipe.scheme.packing]

        for _, recipe in base.variants((*_ELEMENT_OPTIONS, *_PACKING_OPTIONS)):
            yield errors(recipe, whole=False) or errors(recipe, whole=True), recipe


def _matches(search: _Search, scored: list[tuple[int, Nvfp4Recipe]]) -> list[Nvfp4Recipe]:
    return [
        whole
        for scale_errors, recipe in scored
        if not scale_errors
        for errors, whole in search.score_elements(recipe)
        if not errors
    ]


def _other_problems(base: Nvfp4Recipe, rows: int) -> Iterator[Nvfp4Recipe]:
    """The case with or without the rotation, or with another scale search."""
    changes: list[Settings] = [
        {ROTATE.name: each} for each in (None, *ROTATE.choices) if not rows % BLOCK
    ]
    changes += [found for found, _ in Nvfp4Recipe().variants(_SEARCH_OPTIONS)]
    for change in changes:
        with suppress(MxkitError):
            if (other := base.changed(change)) != base:
                yield other


def search_nvfp4(source: Tensor, base: Nvfp4Recipe, dumps: Dumps) -> Findings[Nvfp4Recipe]:
    search = _Search(source, base, dumps)
    scored = list(search.score_scales())
    if (matches := _matches(search, scored)) or not scored:
        return Findings(matches)
    for problem in _other_problems(base, source.spec.size // source.shape[-1]):
        other = _Search(source, problem, dumps)
        matches += _matches(other, list(other.score_scales()))
    if matches:
        return Findings(matches)
    return Findings(nearest=best(search.score_elements(best(scored, base)), base))
