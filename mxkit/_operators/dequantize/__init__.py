"""`dequantize`. Its arithmetic is in golden/dequantize.py."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mxkit._compare.reference import Steps
from mxkit._compare.scaled_sums import ScaledSums, of_elements
from mxkit._compare.searchable import ListedReference
from mxkit._golden.choices import ScaleSign
from mxkit._golden.dequantize import block_factors, dequantize
from mxkit._golden.formats import VALUE_FORMATS, Array, formats_of_width
from mxkit._golden.nvfp4 import AmaxFrom
from mxkit._golden.operand import Operand
from mxkit._golden.quantized import (
    Quantized,
    dense_scales,
    named_tensors,
    unpacked_codes,
    with_blocks,
)
from mxkit._golden.scalings import SCALINGS
from mxkit._golden.tensor import Shape, Spec, Specs, Tensors
from mxkit._operators.common import benchmarks
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.quantized import as_stored
from mxkit._operators.common.request import Request
from mxkit._operators.dequantize import cases
from mxkit._operators.dequantize.inputs import QuantizedInputOperator, read_operand, scheme_settings
from mxkit._operators.dequantize.recipe import DequantizeRecipe
from mxkit._options.common import SCALE_MAX, TENSOR_DIVISOR, TENSOR_MULTIPLIER, check_axis
from mxkit._options.nan_code import with_result_nan
from mxkit._options.record import Settings
from mxkit._options.tiles import TILE


def _tile_step(operand: Quantized, index: int) -> Steps:
    scheme, shape = operand.scheme, operand.shape
    if not scheme.scaling.has_tiles:
        return []
    tile, (row, column) = scheme.tile.within(shape), divmod(index, shape[-1])
    place = f"[{row // tile.rows}, {column // tile.columns}]"
    return [("tile", f"{place}, of {tile} elements under one {scheme.scale_dtype} scale")]


@dataclass(frozen=True)
class DequantizeReference(ListedReference[DequantizeRecipe]):
    def alternatives(self) -> dict[str, Iterable[Any]]:
        recipe = self.recipe
        return {
            "dtype": formats_of_width(recipe.dtype.bits),
            "scale-layout": recipe.scaling.layouts,
            "out-dtype": [
                each for each in VALUE_FORMATS.values() if each.bits == recipe.out_dtype.bits
            ],
            "scale-sign": ScaleSign if recipe.scaling.has_fp8_scales else (),
            "amax": [AmaxFrom.NONE],
        }

    def sources(self, output: str, elements: Array) -> tuple[Array, str]:
        return self.inputs["data"].codes().reshape(-1)[elements], self.recipe.dtype.name

    def scaled_sums(self, elements: Array) -> ScaledSums:
        operand = self.recipe.operand(self.inputs)
        blocking = operand.scheme.blocking(operand.shape)
        pre, ks, post = np.unravel_index(elements, blocking.shape)
        return of_elements(
            Operand.of(operand), pre * blocking.post + post, ks, self.recipe.out_dtype
        )

    @np.errstate(all="ignore")
    def steps(self, output: str, index: int) -> Steps:
        operand, fmt = self.recipe.operand(self.inputs), self.recipe.dtype
        block = operand.scheme.blocking(operand.shape).block_of(np.array(index))
        code = unpacked_codes(operand).flat[index]
        scale, factor = dense_scales(operand).flat[block], block_factors(operand).flat[block]
        value, out = fmt.values[code], self.recipe.out_dtype
        return [
            ("code", f"0x{code:02x} = {value:g} in {fmt}"),
            *_tile_step(operand, index),
            ("scale", f"0x{scale:0{2 * scale.itemsize}x}, a factor of {factor:.9g}"),
            ("product", f"{value * factor:.9g} in fp32, rounded to nearest even in {out}"),
        ]


def _tensor_scale(operand: Quantized) -> Settings:
    if operand.amax:
        return {"amax": operand.amax, SCALE_MAX.name: operand.scale_max}
    if operand.tensor_divisor is not None:
        return {TENSOR_DIVISOR.name: operand.tensor_divisor}
    return {TENSOR_MULTIPLIER.name: operand.tensor_scale} if operand.tensor_scale != 1 else {}


class Dequantize(QuantizedInputOperator[DequantizeRecipe]):
    name = "dequantize"
    description = "turn codes and block scales back into bf16, fp16 or fp32"
    recipe = DequantizeRecipe
    reference_type = DequantizeReference

    def load(self, request: Request) -> tuple[DequantizeRecipe, Tensors]:
        operand = with_blocks(read_operand(request))
        found = scheme_settings(operand.scheme)
        given = request.settled(DequantizeRecipe.options(), found, "the source").given
        recipe = DequantizeRecipe.parse(given | _tensor_scale(operand))
        return recipe, named_tensors(as_stored(request, operand), "data", "scale")

    def outputs(self, recipe: DequantizeRecipe, inputs: Tensors) -> Tensors:
        values = dequantize(recipe.operand(inputs), recipe.out_dtype)
        return with_result_nan({"data": values}, recipe.nan_code)

    def output_specs(self, recipe: DequantizeRecipe, inputs: Specs) -> Specs:
        recipe.check_scales(inputs)
        return {"data": Spec(recipe.out_dtype.name, inputs["data"].shape)}

    def type_keys(self, recipe: DequantizeRecipe, shape: Shape) -> Settings:
        check_axis(recipe.axis, shape)
        return recipe.settings()

    def plan(self, row: Row) -> Plan:
        return cases.plan_of(row)

    def golden_only_types(self) -> dict[str, Row]:
        lacking = (each.name for each in SCALINGS.values() if each.golden_only)
        return {f"DEQUANTIZE_{name.upper()}": {"scaling": name} for name in lacking}

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        yield from benchmarks.of_elements(plan, suite, value_type="out-dtype")
        if suite is BenchSuite.CLIFFS and SCALINGS[plan.kernels[0]["scaling"]].has_tiles:
            usual = next(benchmarks.of_elements(plan, BenchSuite.STANDARD, value_type="out-dtype"))
            yield from (usual | {TILE.name: tile} for tile in ("1x32", "1x0", "0x1", "1x48"))


DEQUANTIZE = Dequantize()
