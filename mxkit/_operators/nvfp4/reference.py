"""What `compare`, `identify` and `explain` know of NVFP4 outputs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mxkit._compare.quantizers import BlockReference
from mxkit._compare.reference import Reference, Steps
from mxkit._compare.search import Findings, best
from mxkit._compare.searchable import error_counts
from mxkit._compare.stored import TENSOR_SCALE, scalar_tensor
from mxkit._compare.views import BlockView
from mxkit._golden import nvfp4
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import E4M3, FP32, Array
from mxkit._golden.nvfp4_arithmetic import BLOCK
from mxkit._golden.quantized import from_stored
from mxkit._golden.tensor import Dumps, Tensor, Tensors
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe
from mxkit._operators.nvfp4.search import search_nvfp4

_OF_COLUMNS = nvfp4.COLUMNWISE.codes, nvfp4.COLUMNWISE.scales, nvfp4.ROTATED_AMAX


@dataclass(frozen=True)
class Nvfp4View(BlockView):
    recipe: Nvfp4Recipe
    direction: nvfp4.Direction
    amax: float

    @property
    def measures_scales(self) -> bool:
        return self.recipe.search is None

    @property
    def has_input_as_source(self) -> bool:
        return not (self.recipe.rotate and self.direction.transposed)

    @property
    def height(self) -> int:
        return BLOCK if self.recipe.block_shape is nvfp4.BlockShape.TILE else 1

    @cached_property
    def _factor(self) -> np.float32:
        return nvfp4.applied_factor(self.amax, self.recipe)

    def input_bits(self, elements: Array) -> Array:
        matrix = self.direction.matrix(self.source)
        return np.asarray(matrix[divmod(elements, self.blocking.length)])

    def maxima(self) -> Array:
        matrix = self.direction.matrix(self.source)
        return nvfp4.scale_maxima(matrix, self.source.dtype, self.recipe).reshape(-1)

    def scales_of(self, maxima: Array) -> Array:
        return nvfp4.scale_bytes(maxima, self.amax, self.recipe)

    @np.errstate(all="ignore")
    def scaled(self, elements: Array, scales: Array) -> Array:
        values = self.input_values(elements)
        return nvfp4.scaled_by(values, scales, self._factor, self.recipe).astype(np.float64)

    def codes_of(self, values: Array, elements: Array, scales: Array) -> Array:
        scaled = nvfp4.scaled_by(values, scales, self._factor, self.recipe)
        return nvfp4.element_codes(scaled, scales, elements, self.recipe, self.direction)

    def neighbours_of(self, values: Array, scales: Array) -> tuple[Array, Array]:
        scaled = nvfp4.scaled_by(values, scales, self._factor, self.recipe)
        return nvfp4.neighbours(scaled, scales, self.recipe)

    def scale_derivation(self, amax: float, scale: int) -> str:
        recipe, arithmetic = self.recipe, self.recipe.arithmetic
        formula = arithmetic.formula.format(factor=f"{self._factor:.9g}")
        stored = recipe.tensor_multiplier or recipe.tensor_divisor
        source = "the stored tensor scale" if stored else f"tensor amax {self.amax:.9g}"
        verb = "divided" if arithmetic.as_stored else "multiplied"
        return (
            f"{arithmetic.name}: {source} gives {formula} rounds to e4m3 {E4M3.values[scale]:g}; "
            f"elements are {verb} by {nvfp4.element_factors(self.amax, recipe)[scale]:.9g}"
        )


@dataclass(frozen=True)
class Nvfp4Reference(BlockReference[Nvfp4Recipe]):
    makes_tensor_scale = True
    amax_output = "amax"

    @cached_property
    def views(self) -> list[BlockView]:
        recipe, tensors = self.recipe, self.tensors
        views: list[BlockView] = []
        for way, source in nvfp4.sources(self.source, recipe).items():
            amax = nvfp4.given_amax(source.amax)
            if source.amax is nvfp4.AmaxFrom.AUTO:
                amax = float(tensors[source.amax_output].values()[0])
            stored = from_stored(recipe.scheme, tensors[way.codes], tensors[way.scales], amax)
            result = nvfp4.as_decoded(stored, recipe)
            views.append(Nvfp4View(way.codes, way.scales, source.tensor, result, recipe, way, amax))
        return views

    def restored(self) -> tuple[Tensor, Array]:
        source, values = self.views[0].source, dequantize(self.quantized(), FP32).values()
        transposed = self.recipe.directions[0].transposed
        return source, values.T.reshape(source.shape) if transposed else values

    def alternatives(self) -> dict[str, Iterable[Any]]:
        return {"amax": (self.recipe.amax, *nvfp4.AmaxFrom), "rotate": (None, *nvfp4.Rotation)}

    def steps(self, output: str, index: int) -> Steps:
        if output == nvfp4.ROTATED_AMAX:
            return [("value", "the largest magnitude of the rotated input")]
        return super().steps(output, index)

    def _search_blocks(self, dumps: Dumps) -> Findings[Nvfp4Recipe]:
        return search_nvfp4(self.source, self.recipe, dumps)

    def with_tensor_scale(self, divides: bool = False, is_weight: bool = False) -> Reference:
        recipe = self.recipe
        recipe = (
            replace(recipe, outputs=nvfp4.Outputs.ROWWISE, rotate=None) if is_weight else recipe
        )
        found = _StoredNvfp4Reference(
            self.tensors, recipe, self.inputs, self.compute, divides, is_weight
        )
        tensors = self.tensors | found.tensor_scale(recipe)
        return replace(found, tensors=tensors, fused=self.fused)


@dataclass(frozen=True)
class _StoredNvfp4Reference(Nvfp4Reference):
    """It has the tensor scale as one more output."""

    divides: bool
    is_weight: bool
    """A stored weight has only the rowwise output beside that."""

    def tensor_scale(self, recipe: Nvfp4Recipe) -> Tensors:
        amax = nvfp4.tensor_amax(self.source, recipe.amax)
        return {TENSOR_SCALE: scalar_tensor(nvfp4.stored_factor(amax, recipe, self.divides))}

    def optional_outputs(self) -> list[str]:
        return ["amax", *_OF_COLUMNS * self.is_weight]

    def _outputs(self, recipe: Nvfp4Recipe) -> Tensors:
        return super()._outputs(recipe) | self.tensor_scale(recipe)

    def search(self, dumps: Dumps) -> Findings[Nvfp4Recipe]:
        blocks = {name: each for name, each in dumps.items() if name != TENSOR_SCALE}
        found, stored = super().search(blocks), {TENSOR_SCALE: dumps[TENSOR_SCALE]}
        matches = [
            each
            for each in found.matches
            if not error_counts(self.tensor_scale(each), stored)[TENSOR_SCALE]
        ]
        if found.matches and not matches:
            return Findings(nearest=best(((0, each) for each in found.matches), self.recipe))
        return Findings(matches, found.nearest)

    def search_further(self, dumps: Dumps) -> list[Nvfp4Recipe]:
        """Layers that are fused share a tensor scale, so it may not be this tensor's own."""
        stored = float(dumps[TENSOR_SCALE].data.view(np.float32)[0])
        if not 0 < stored < np.inf or not isinstance(self.recipe.amax, nvfp4.AmaxFrom):
            return []
        multiplier, divisor = (None, stored) if self.divides else (stored, None)
        recipe = replace(self.recipe, tensor_multiplier=multiplier, tensor_divisor=divisor)
        return replace(self, recipe=recipe).search(dumps).matches

    def steps(self, output: str, index: int) -> Steps:
        if output != TENSOR_SCALE:
            return super().steps(output, index)
        return [("use", f"it {'divides' if self.divides else 'multiplies'} the block scales")]
