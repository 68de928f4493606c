"""Searches NVFP4 conventions: scales first, then elements, on the first rows before all of them."""

from collections.abc import Iterator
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
from mxkit._golden import nvfp4, scalings
from mxkit._golden.chunks import CHUNK
from mxkit._golden.conventions import Stage
from mxkit._golden.formats import Array
from mxkit._golden.nibbles import Packing
from mxkit._golden.tensor import Dumps, Tensor
from mxkit._operators.nvfp4.recipe import BLOCK_SHAPE, ROUND, Nvfp4Recipe
from mxkit._options.conventions import options_for

_SCALE_OPTIONS: OptionTuple = (BLOCK_SHAPE, *options_for(scalings.NVFP4, Stage.SCALES))
_ELEMENT_OPTIONS: OptionTuple = (ROUND, *options_for(scalings.NVFP4, Stage.ELEMENTS))
_PACKING_OPTIONS = options_for(scalings.NVFP4, Stage.PACKING)
_ONLY_PACKING = [
    each for option in _PACKING_OPTIONS for each in option.choices if each.stages == {Stage.PACKING}
]
"""One pass over the elements scores all of these."""


class _Search:
    def __init__(self, source: Tensor, base: Nvfp4Recipe, dumps: Dumps) -> None:
        self.source, self.base, self.dumps = source, base, dumps
        self.matrices = {way: way.matrix(source) for way in base.directions}
        self.amaxes = {
            amax: nvfp4.tensor_amax(source, amax) for amax in (base.amax, *nvfp4.AmaxFrom)
        }
        self.maxima = {
            shape: [
                distinct_maxima(
                    nvfp4.scale_maxima(each, source.dtype, replace(base, block_shape=shape))
                )
                for each in self.matrices.values()
            ]
            for shape in nvfp4.BlockShape
        }
        self._actual: dict[tuple[nvfp4.Direction, Packing], tuple[Array, int]] = {}
        self._errors: dict[tuple[object, ...], dict[Packing, int]] = {}

    def scales(self, recipe: Nvfp4Recipe) -> list[Array]:
        amax = self.amaxes[recipe.amax]
        return [
            nvfp4.scale_bytes(maxima, amax, recipe)[places]
            for maxima, places in self.maxima[recipe.block_shape]
        ]

    def score_scales(self) -> Iterator[tuple[int, Nvfp4Recipe]]:
        stored = [
            (self.base.scheme.blocking(matrix.shape), self.dumps[way.scales].data)
            for way, matrix in self.matrices.items()
        ]
        readings = list(read_scales(stored, scalings.NVFP4.layouts))
        for _, variant in self.base.variants(_SCALE_OPTIONS):
            for recipe in (replace(variant, amax=amax) for amax in self.amaxes):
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
        factor, dtype = nvfp4.applied_factor(self.amaxes[recipe.amax], recipe), self.source.dtype
        for (way, matrix), of_blocks in zip(self.matrices.items(), scales, strict=True):
            rows = slice(None) if whole else slice(max(1, CHUNK // matrix.shape[1]))
            expected = nvfp4.all_codes(matrix[rows], dtype, of_blocks[rows], factor, recipe, way)
            for packing in errors:
                codes, filler_errors = self._actual_codes(way, packing)
                errors[packing] += filler_errors + int(np.count_nonzero(codes[rows] != expected))
        return errors

    def score_elements(self, base: Nvfp4Recipe) -> Iterator[tuple[int, Nvfp4Recipe]]:
        """A score of 0 is always from the whole tensor."""
        scales, table = self.scales(base), nvfp4.element_factors(self.amaxes[base.amax], base)
        # Recipes with the same scales and factors share the work.
        factors = hash(tuple(each.tobytes() + table[each].tobytes() for each in scales))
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


def search_nvfp4(source: Tensor, base: Nvfp4Recipe, dumps: Dumps) -> Findings[Nvfp4Recipe]:
    search = _Search(source, base, dumps)
    scored = list(search.score_scales())
    matches = [
        whole
        for scale_errors, recipe in scored
        if not scale_errors
        for errors, whole in search.score_elements(recipe)
        if not errors
    ]
    if matches or not scored:
        return Findings(matches)
    return Findings(nearest=best(search.score_elements(best(scored, base)), base))
