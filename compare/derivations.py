"""The references of the other operators, which say how each result is derived."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mxkit._compare.product_steps import product_steps
from mxkit._compare.reference import Rounded, Steps
from mxkit._compare.search import Options
from mxkit._compare.search_accumulators import Finder, find_accumulators, find_neighbours
from mxkit._compare.searchable import ListedReference, error_counts
from mxkit._golden import delayed, matmul, pack
from mxkit._golden import dequantize as decoding
from mxkit._golden.choices import ScaleSign, Scaling
from mxkit._golden.conventions import options_for
from mxkit._golden.dequantize import DequantizeRecipe, block_factors, dequantize
from mxkit._golden.formats import FP32, Array, Format, decode, formats_of_width
from mxkit._golden.layouts import layouts_of
from mxkit._golden.matmul import MatmulRecipe
from mxkit._golden.nvfp4 import AmaxFrom
from mxkit._golden.options import Plain
from mxkit._golden.panels import Column
from mxkit._golden.product import Product
from mxkit._golden.quantized import Quantized, dense_scales, unpacked_codes
from mxkit._golden.tensor import PANEL, Dumps, Tensor, Tensors

Delayed = TypeVar("Delayed", bound=delayed.CastRecipe)

_AMAX_STEPS = [("amax", "the largest magnitude of T before it is rounded; NaN if any is")]


def _as_wide(fmt: Format) -> list[Format]:
    return [each for each in matmul.RESULT_FORMATS if each.bits == fmt.bits]


@dataclass(frozen=True)
class DequantizeReference(ListedReference[DequantizeRecipe]):
    def _outputs(self, recipe: DequantizeRecipe) -> Tensors:
        return decoding.outputs(recipe, self.inputs)

    def _alternatives(self) -> dict[str, Iterable[Any]]:
        recipe = self.recipe
        of_nvfp4: dict[str, Iterable[Any]] = {"scale-sign": ScaleSign, "amax": [AmaxFrom.NONE]}
        return {
            "dtype": formats_of_width(recipe.dtype.bits),
            "scale-layout": layouts_of(recipe.scaling),
            "out-dtype": _as_wide(recipe.out_dtype),
            **(of_nvfp4 if recipe.scaling is Scaling.NVFP4 else {}),
        }

    def sources(self, output: str, elements: Array) -> tuple[Array, str]:
        return self.inputs["data"].codes().reshape(-1)[elements], self.recipe.dtype.name

    @np.errstate(all="ignore")
    def steps(self, output: str, index: int) -> Steps:
        operand, fmt = self.recipe.operand(self.inputs), self.recipe.dtype
        block = operand.scheme.blocking(operand.shape).block_of(np.array(index))
        code = unpacked_codes(operand).flat[index]
        scale, factor = dense_scales(operand).flat[block], block_factors(operand).flat[block]
        value, out = fmt.values[code], self.recipe.out_dtype
        return [
            ("code", f"0x{code:02x} = {value:g} in {fmt}"),
            ("scale", f"0x{scale:02x}, a factor of {factor:.9g}"),
            ("product", f"{value * factor:.9g} in fp32, rounded to nearest even in {out}"),
        ]


@dataclass(frozen=True)
class PackReference(ListedReference[pack.PackRecipe]):
    def _outputs(self, recipe: pack.PackRecipe) -> Tensors:
        return pack.outputs(recipe, self.inputs)

    def _alternatives(self) -> dict[str, Iterable[Any]]:
        return {"scale-layout": layouts_of(self.recipe.scaling)}

    def steps(self, output: str, index: int) -> Steps:
        panel, row, lane = map(int, np.unravel_index(index, self.tensors[output].shape))
        (n, k), line = self.recipe.sizes(self.inputs["data"].shape), panel * PANEL + lane
        is_scale = Column(self.recipe.scheme, k).scale_mask()
        scales_above = int(is_scale[:row].sum())
        first = (row - scales_above) * (2 if self.recipe.dtype.bits == 4 else 1)
        if is_scale[row]:
            holds = f"the scale of block {scales_above}"
        elif self.recipe.dtype.bits == 4:
            holds = f"the codes of k {first} (low nibble) and {first + 1}"
        else:
            holds = f"the code of k {first}"
        return [
            ("place", f"panel {panel}, row {row}, column {line} of B"),
            ("holds", f"{holds}; zeros pad what lies beyond N = {n} or K = {k}"),
        ]


@dataclass(frozen=True)
class MatmulReference(ListedReference[MatmulRecipe]):
    def _outputs(self, recipe: MatmulRecipe) -> Tensors:
        return matmul.outputs(recipe, self.inputs)

    def _alternatives(self) -> dict[str, Iterable[Any]]:
        """With each factor left out."""
        recipe = self.recipe
        found: dict[str, Iterable[Any]] = {"out-dtype": _as_wide(recipe.out_dtype), "beta": [0.0]}
        found |= {name: [1.0] for name in ("alpha", "scale-a", "scale-b", "scale-c", "scale-d")}
        for side in matmul.SIDES:
            scheme = recipe.scheme(side)
            found[side.dtype.name] = formats_of_width(scheme.dtype.bits)
            if scheme.has_blocks and not recipe.is_packed(side):
                found[side.layout.name] = layouts_of(scheme.scaling)
        return found | ({"scale-sign": ScaleSign} if Scaling.NVFP4 in recipe.scalings else {})

    def search_further(self, dumps: Dumps) -> list[MatmulRecipe]:
        return self._accumulators(find_accumulators, dumps)

    def search_nearby(self, dumps: Dumps) -> list[MatmulRecipe]:
        return self._accumulators(find_neighbours, dumps)

    def _accumulators(self, find: Finder, dumps: Dumps) -> list[MatmulRecipe]:
        spec = self.tensors["data"].spec
        if not dumps["data"].fits(spec) or Scaling.TILED in self.recipe.scalings:
            return []
        dump = Tensor.of(dumps["data"].data, spec.dtype, spec.shape)
        found = find(self.recipe, self.inputs, dump)
        # Those give D. A dump may have an amax too.
        return [
            each
            for each in found
            if len(dumps) == 1 or not any(error_counts(self._outputs(each), dumps).values())
        ]

    def described(self, recipe: MatmulRecipe) -> dict[str, Plain]:
        return recipe.as_options() | recipe.summing_options()

    def optional_outputs(self) -> list[str]:
        return ["amax"]

    def product(self) -> Product:
        return self.recipe.product(self.inputs)

    def steps(self, output: str, index: int) -> Steps:
        return _AMAX_STEPS if output == "amax" else product_steps(self.product(), index)


@np.errstate(all="ignore")
def _cast_steps(
    recipe: delayed.CastRecipe,
    which: delayed.Cast,
    result: Quantized,
    inputs: Tensors,
    output: str,
    index: int,
) -> Steps:
    if output == which.history:
        moved = "slot 0 is this step's amax; the others are the old history rotated left by one"
        return [("history", moved)]
    fmt, scale = result.scheme.dtype, np.float32(result.tensor_scale)
    recent = inputs[which.history].values().max()
    how = f"{fmt.largest:g} / {recent:.9g}" if delayed.sets_scale(recent) else "1 / the old scale"
    steps = [
        ("history", f"its largest entry is {recent:.9g}"),
        ("scale", f"1 / ({how}) = {scale:.9g}"),
    ]
    if output == which.scale:
        return steps
    source = inputs[which.values]
    bits = source.bits.reshape(-1)[index : index + 1]
    value = decode(bits, source.dtype)[0]
    quotient = delayed.quotients(bits, source.dtype, float(scale), recipe.conventions)[0]
    scaled = f"{quotient:.9g}, rounded by {recipe.round} in {fmt}"
    return [("input", f"{value:.9g}"), *steps, ("scaled", scaled)]


@dataclass(frozen=True)
class _DelayedReference(ListedReference[Delayed]):
    def _alternatives(self) -> dict[str, Iterable[Any]]:
        options: Options = (delayed.GENRE, delayed.ROUND, *options_for(Scaling.TENSOR))
        return {"gradient": (False, True), **{option.name: option.choices for option in options}}

    def optional_outputs(self) -> list[str]:
        return [name for name in self.tensors if name != "data"]

    @np.errstate(all="ignore")
    def rounded(self, output: str, elements: Array) -> Rounded | None:
        for each in self.recipe.casts:
            if output == each.codes:
                source = self.inputs[each.values]
                bits, scale = (
                    source.bits.reshape(-1)[elements],
                    self.tensors[each.scale].values()[0],
                )
                scaled = delayed.quotients(bits, source.dtype, scale, self.recipe.conventions)
                return Rounded(bits, source.dtype, scaled.astype(np.float64))
        return None


@dataclass(frozen=True)
class CastReference(_DelayedReference[delayed.CastRecipe]):
    def _outputs(self, recipe: delayed.CastRecipe) -> Tensors:
        return delayed.cast_outputs(recipe, self.inputs)

    def quantized(self) -> Quantized:
        return self.recipe.result(self.recipe.casts[0], self.tensors)

    def restored(self) -> tuple[Tensor, Array]:
        return self.inputs["data"], dequantize(self.quantized(), FP32).values()

    def steps(self, output: str, index: int) -> Steps:
        return _cast_steps(
            self.recipe, self.recipe.casts[0], self.quantized(), self.inputs, output, index
        )


@dataclass(frozen=True)
class DotReference(_DelayedReference[delayed.DotRecipe]):
    def _outputs(self, recipe: delayed.DotRecipe) -> Tensors:
        return delayed.dot_outputs(recipe, self.inputs)

    def product(self) -> Product:
        return self.recipe.product(self.tensors)

    def steps(self, output: str, index: int) -> Steps:
        for each in self.recipe.casts:
            if output in (each.codes, each.scale, each.history):
                result = self.recipe.result(each, self.tensors)
                return _cast_steps(self.recipe, each, result, self.inputs, output, index)
        return _AMAX_STEPS if output == "amax" else product_steps(self.product(), index)
