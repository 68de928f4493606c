"""Searches NVFP4 conventions: scales first, then elements, on the first rows before all of them."""

from collections.abc import Iterator

import numpy as np

from mxkit._compare.dumps import Dumps
from mxkit._compare.search import Findings, best, choices_of, combinations, read_codes, read_scales
from mxkit._golden import nvfp4
from mxkit._golden.blocks import NVFP4_LAYOUTS
from mxkit._golden.formats import Array
from mxkit._golden.tensor import CHUNK, NIBBLE_ORDERS
from mxkit._operators.case import Case, Recipe
from mxkit._operators.nvfp4 import Nvfp4, golden_recipe


class _Search:
    def __init__(self, case: Case, dumps: Dumps) -> None:
        self.case, self.dumps, self.source = case, dumps, case.inputs["data"]
        self.directions = golden_recipe(case.recipe).directions
        self.matrices = [nvfp4.oriented(self.source, direction) for direction in self.directions]
        self.amaxes = {
            amax: nvfp4.tensor_amax(self.source, amax)
            for amax in (case.recipe["amax"], "auto", "none")
        }
        self.maxima = {
            scaling: [
                nvfp4.block_maxima(matrix, self.source.dtype, scaling) for matrix in self.matrices
            ]
            for scaling in ("1d", "2d")
        }
        self.known: dict[tuple[object, ...], dict[str, int]] = {}
        self.actual = {
            order: [
                read_codes(dumps[name].data, case.golden[name].spec, order, nvfp4.BLOCK)
                for name in self.names(0)
            ]
            for order in NIBBLE_ORDERS
        }

    def names(self, which: int) -> list[str]:
        return [nvfp4.OUTPUT_NAMES[direction][which] for direction in self.directions]

    def scales(self, recipe: Recipe) -> list[Array]:
        return [
            nvfp4.scale_bytes(maxima, self.amaxes[recipe["amax"]], golden_recipe(recipe))
            for maxima in self.maxima[recipe["scaling"]]
        ]

    def score_scales(self) -> Iterator[tuple[int, Recipe]]:
        stored = [
            (nvfp4.blocking_of(matrix.shape), self.dumps[name].data)
            for matrix, name in zip(self.matrices, self.names(1), strict=True)
        ]
        readings = list(read_scales(stored, NVFP4_LAYOUTS))
        for options in combinations(
            choices_of(Nvfp4(), "scaling", "arithmetic", "tensor-scale") | {"amax": self.amaxes}
        ):
            expected = self.scales(self.case.recipe | options)
            yield from (
                (reading.errors(expected), self.case.recipe | options | reading.options)
                for reading in readings
            )

    def _element_errors(self, recipe: Recipe, factors: list[Array], whole: bool) -> dict[str, int]:
        """For each nibble order."""
        key = (
            whole,
            recipe["round"],
            recipe["zero-sign"],
            *(hash(each.tobytes()) for each in factors),
        )
        if key not in self.known:
            errors = dict.fromkeys(NIBBLE_ORDERS, 0)
            for at, (direction, matrix) in enumerate(
                zip(self.directions, self.matrices, strict=True)
            ):
                rows = slice(None) if whole else slice(max(1, CHUNK // matrix.shape[1]))
                expected = nvfp4.quantize_elements(
                    matrix[rows],
                    self.source.dtype,
                    factors[at][rows],
                    golden_recipe(recipe),
                    direction,
                )
                for order in NIBBLE_ORDERS:
                    codes, filler_errors = self.actual[order][at]
                    errors[order] += filler_errors + int(
                        np.count_nonzero(codes.reshape(matrix.shape)[rows] != expected)
                    )
            self.known[key] = errors
        return self.known[key]

    def score_elements(self, base: Recipe) -> Iterator[tuple[int, Recipe]]:
        """A score of 0 is always from the whole tensor."""
        table = nvfp4.multipliers(self.amaxes[base["amax"]], golden_recipe(base))
        factors = [table[scales] for scales in self.scales(base)]
        for options in combinations(choices_of(Nvfp4(), "round", "zero-sign")):
            for order, errors in self._element_errors(base | options, factors, whole=False).items():
                yield (
                    errors or self._element_errors(base | options, factors, whole=True)[order],
                    base | options | {"nibble-order": order},
                )


def search_nvfp4(case: Case, dumps: Dumps) -> Findings:
    search = _Search(case, dumps)
    scored = list(search.score_scales())
    if not scored:
        return Findings()
    amax_agrees = "amax" not in dumps or np.array_equal(
        dumps["amax"].data, case.golden["amax"].bytes
    )
    exact = [recipe for errors, recipe in scored if not errors and amax_agrees]
    matches = [
        whole for recipe in exact for errors, whole in search.score_elements(recipe) if not errors
    ]
    return Findings(
        matches,
        None if matches else best(search.score_elements(best(scored, case.recipe)), case.recipe),
    )
