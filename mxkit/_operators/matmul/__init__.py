"""`matmul`. Its arithmetic is in golden/product.py and golden/accumulators."""

from collections.abc import Iterable
from dataclasses import replace

from mxkit._errors import MxkitError
from mxkit._golden.choices import Kernel
from mxkit._golden.formats import FP8_FORMATS
from mxkit._golden.product import multiply
from mxkit._golden.quantized import slice_of
from mxkit._golden.tensor import Shape, Specs, Tensor, Tensors, specs_of
from mxkit._operators.common.multiplying import MultiplyingOperator
from mxkit._operators.common.operator import cut_tensor
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.request import C_PATTERN, Request
from mxkit._operators.matmul import cases, table
from mxkit._operators.matmul.inputs import (
    INPUT_OPTIONS,
    SOURCES,
    is_probing,
    load_inputs,
    named_inputs,
    refuse_second_scale,
    settled_by_sources,
)
from mxkit._operators.matmul.operands import as_matrix, operand_axis
from mxkit._operators.matmul.recipe import SIDES, MatmulRecipe, Side
from mxkit._operators.matmul.reference import MatmulReference
from mxkit._options.option import Given
from mxkit._options.record import Settings
from mxkit._wording import spell


def _kind_of_operands(recipe: MatmulRecipe) -> str:
    """The key `operands` of drivers/types.mk."""
    if recipe.b_kernel is Kernel.PACKED:
        return "packed"
    if recipe.has_plain_a or recipe.a_scaling:
        return "mixed"
    return "int8" if recipe.a_dtype.is_integer or recipe.b_dtype.is_integer else "alike"


class Matmul(MultiplyingOperator[MatmulRecipe]):
    name = "matmul"
    description = "multiply quantised matrices: D = alpha * A * B^T + beta * C + bias"
    recipe = MatmulRecipe
    reference_type = MatmulReference
    sources = SOURCES
    input_options = INPUT_OPTIONS

    def load(self, request: Request) -> tuple[MatmulRecipe, Tensors]:
        return load_inputs(request)

    def settles(self, request: Request) -> Settings:
        return settled_by_sources(request)

    def check(self, given: Given) -> None:
        recipe = MatmulRecipe.parse(given)
        if recipe.scale_d != 1 and recipe.out_dtype not in FP8_FORMATS:
            raise MxkitError(
                f"{spell('scale-d')} scales only an FP8 result, and this one is "
                f"{recipe.out_dtype}; use {spell('alpha')}, or give an FP8 {spell('out-dtype')}"
            )
        if is_probing(request := Request(given)):
            return
        for side in SIDES:
            if side.name not in given:
                refuse_second_scale(request, side, recipe.scaling_of(side))
        if recipe.beta == 0 and "beta" not in given:
            for name in ("c", C_PATTERN.name, "scale-c"):
                if name in given:
                    raise MxkitError(
                        f"{spell(name)} needs {spell('beta')}, which multiplies C and is 0 by "
                        f"default; give {spell('beta', 1)} to add C"
                    )

    def outputs(self, recipe: MatmulRecipe, inputs: Tensors) -> Tensors:
        return multiply(recipe.product(inputs), recipe.sizes(specs_of(inputs)).result)

    def output_specs(self, recipe: MatmulRecipe, inputs: Specs) -> Specs:
        return recipe.sizes(inputs).output_specs(recipe.out_dtype)

    def grain(self, recipe: MatmulRecipe, sizes: Shape, axis: int) -> int:
        def of(side: Side) -> int:
            scheme, lines = replace(recipe.scheme(side), axis=-1), sizes[SIDES.index(side)]
            own = operand_axis(side, scheme, axis)
            return 1 if own is None else scheme.grain((lines, sizes[2]), own)

        return max(map(of, SIDES))

    def cut(self, recipe: MatmulRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
        """A batch becomes a matrix."""
        smaller = dict(inputs)
        for side in SIDES:
            operand = recipe.operand(side, inputs)
            own = operand_axis(side, operand.scheme, axis)
            kept = slice(None) if own is None else window
            cut = slice_of(operand, own or 0, kept, as_matrix(operand.shape))
            smaller |= named_inputs(recipe, side, cut)
        if c := inputs.get("c"):
            c = Tensor.of(c.bits, c.dtype, as_matrix(c.shape))
            smaller["c"] = c if axis == 2 else cut_tensor(c, axis, window)
        if "bias" in inputs and axis == 1:
            smaller["bias"] = cut_tensor(inputs["bias"], 0, window)
        return smaller

    def arguments(self, recipe: MatmulRecipe, inputs: Specs) -> Settings:
        return super().arguments(recipe, inputs) | {"bias": "bias" in inputs}

    def golden_only_settings(self, recipe: MatmulRecipe, shape: Shape) -> Settings:
        is_turned = len(shape) == 2 and recipe.a_kernel is Kernel.NONTAIL
        k = shape[0] if is_turned else shape[-1]
        return recipe.golden_only_settings() | recipe.golden_only_tiles(k)

    def type_keys(self, recipe: MatmulRecipe, shape: Shape) -> Settings:
        return recipe.settings() | {"operands": _kind_of_operands(recipe)}

    def plan(self, row: Row) -> Plan:
        return cases.plan_of(row)

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        return table.cases() if suite is BenchSuite.PRODUCTS else super().benchmarks(plan, suite)


MATMUL = Matmul()
