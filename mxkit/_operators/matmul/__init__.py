"""`matmul`. Its arithmetic is in golden/product.py and golden/accumulators."""

from collections.abc import Iterable
from dataclasses import replace

from mxkit._errors import MxkitError
from mxkit._golden.choices import Kernel
from mxkit._golden.formats import FP8_FORMATS
from mxkit._golden.grouped import multiply_groups
from mxkit._golden.product import multiply
from mxkit._golden.tensor import Shape, Specs, Tensors, specs_of
from mxkit._operators.common.multiplying import MultiplyingOperator
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.request import C_PATTERN, Request
from mxkit._operators.matmul import cases, table
from mxkit._operators.matmul.cutting import cut_inputs, cut_recipe
from mxkit._operators.matmul.fitting import fitted
from mxkit._operators.matmul.inputs import (
    INPUT_OPTIONS,
    SOURCES,
    is_probing,
    load_inputs,
    refuse_second_scale,
    settled_by_sources,
)
from mxkit._operators.matmul.operands import operand_axis
from mxkit._operators.matmul.recipe import SCALE_B, SIDES, MatmulRecipe, Side
from mxkit._operators.matmul.reference import MatmulReference
from mxkit._options.groups import GROUP_ENDS
from mxkit._options.nan_code import with_result_nan
from mxkit._options.option import Given
from mxkit._options.record import Settings
from mxkit._wording import spell


def _kind_of_operands(recipe: MatmulRecipe) -> str:
    """The key `operands` of drivers/types.mk."""
    if recipe.ends:
        return "grouped"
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
        if request.shape and not any(source.name in given for source in SOURCES):
            recipe.check_blocks(request.shape[-1])
            recipe.check_rows(request.shape[0])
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
        shape = recipe.sizes(specs_of(inputs)).result
        if recipe.ends:
            return with_result_nan(multiply_groups(recipe.groups(inputs), shape), recipe.nan_code)
        return with_result_nan(multiply(recipe.product(inputs), shape), recipe.nan_code)

    def output_specs(self, recipe: MatmulRecipe, inputs: Specs) -> Specs:
        return recipe.sizes(inputs).output_specs(recipe.out_dtype)

    def grain(self, recipe: MatmulRecipe, sizes: Shape, axis: int) -> int:
        def of(side: Side) -> int:
            scheme, lines = replace(recipe.scheme(side), axis=-1), sizes[SIDES.index(side)]
            own = operand_axis(side, scheme, axis)
            return 1 if own is None else scheme.grain((lines, sizes[2]), own)

        return max(map(of, SIDES))

    def cut(self, recipe: MatmulRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
        return cut_inputs(recipe, inputs, axis, window)

    def cut_recipe(self, recipe: MatmulRecipe, axis: int, window: slice) -> MatmulRecipe:
        return cut_recipe(recipe, axis, window)

    def arguments(self, recipe: MatmulRecipe, inputs: Specs) -> Settings:
        found = super().arguments(recipe, inputs) | {"bias": "bias" in inputs}
        in_files = {"experts": len(recipe.ends), GROUP_ENDS.name: None, SCALE_B.name: None}
        return found | (in_files if recipe.ends else {})

    def golden_only_settings(self, recipe: MatmulRecipe, shape: Shape) -> Settings:
        is_turned = len(shape) == 2 and recipe.a_kernel is Kernel.NONTAIL
        k = shape[0] if is_turned else shape[-1]
        return recipe.golden_only_settings() | recipe.golden_only_tiles(k)

    def type_keys(self, recipe: MatmulRecipe, shape: Shape) -> Settings:
        return recipe.settings() | {"operands": _kind_of_operands(recipe)}

    def plan(self, row: Row) -> Plan:
        return cases.plan_of(row)

    def reconciled(self, options: Options, given: Given) -> Options:
        return fitted(options, given)

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        return table.cases() if suite is BenchSuite.PRODUCTS else super().benchmarks(plan, suite)


MATMUL = Matmul()
