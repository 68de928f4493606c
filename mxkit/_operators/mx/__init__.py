"""`mx-quant`. Its arithmetic is in golden/mx.py and golden/mx_groups.py."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from mxkit._compare.reference import Reference
from mxkit._golden import mx, mx_groups, scalings
from mxkit._golden.choices import Kernel
from mxkit._golden.formats import FORMATS, Format
from mxkit._golden.patterns.families import Target
from mxkit._golden.quantized import named_tensors
from mxkit._golden.tensor import Shape, Specs, Tensors
from mxkit._operators.common import benchmarks
from mxkit._operators.common.groups import with_rows_agreed
from mxkit._operators.common.operator import Operator, axis_arguments
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.request import Request
from mxkit._operators.mx import cases, grouped_cases, groups
from mxkit._operators.mx.recipe import ROW_GROUPS, BlockRecipe, MxRecipe
from mxkit._operators.mx.reference import MxReference
from mxkit._options.common import IN_DTYPE, check_axis
from mxkit._options.groups import PerExpert, ends_within
from mxkit._options.option import Given
from mxkit._options.presets import presets_of
from mxkit._options.record import Settings

_PATTERN = "corners"


def target_of(recipe: BlockRecipe, source: Format) -> Target:
    return Target(
        source, recipe.dtype, recipe.block_size, (recipe.parameter,) if recipe.parameter else ()
    )


def _kernel_of(recipe: MxRecipe, shape: Shape) -> str:
    return "grouped-" * bool(recipe.group_ends) + str(Kernel.along(recipe.axis, len(shape)))


class MxQuant(Operator[MxRecipe]):
    name = "mx-quant"
    description = "quantise to MXFP8, MXFP6, MXFP4 or MXINT8"
    recipe = MxRecipe
    presets = presets_of(scalings.MX)

    def load(self, request: Request) -> tuple[MxRecipe, Tensors]:
        recipe = MxRecipe.parse(request.given)
        tensor = request.main_input(recipe.axis, partial(target_of, recipe), _PATTERN)
        grouping = recipe.grouping(tensor.shape)
        if grouping and grouping.runs_down and "input" not in request:
            target = target_of(recipe, IN_DTYPE.within(request.given))
            tensor = groups.generated_down(request, grouping, target, _PATTERN)
        inputs = {"data": tensor} | self.inputs_of(recipe)
        return replace(recipe, in_dtype=FORMATS[tensor.dtype]), inputs

    def inputs_of(self, recipe: MxRecipe) -> Tensors:
        return groups.ends_input(recipe)

    def check_shape(self, recipe: MxRecipe, shape: Shape) -> None:
        recipe.grouping(shape)

    def outputs(self, recipe: MxRecipe, inputs: Tensors) -> Tensors:
        if grouping := recipe.grouping(inputs["data"].shape):
            return mx_groups.outputs(inputs["data"], recipe, grouping)
        return named_tensors(mx.quantize(inputs["data"], recipe), "data", "scale")

    def output_specs(self, recipe: MxRecipe, inputs: Specs) -> Specs:
        scheme, shape = recipe.scheme, inputs["data"].shape
        grouping = recipe.grouping(shape)
        scales = grouping.scale_spec if grouping else scheme.scale_spec(shape)
        return {"data": scheme.code_spec(shape), "scale": scales}

    def reference(self, golden: Tensors, recipe: MxRecipe, inputs: Tensors) -> Reference:
        kind = groups.GroupedReference if recipe.group_ends else MxReference
        return kind(golden, recipe, inputs, self.outputs)

    def grain(self, recipe: MxRecipe, sizes: Shape, axis: int) -> int:
        return 1 if recipe.group_ends and axis == 0 else recipe.scheme.grain(sizes, axis)

    def cut_recipe(self, recipe: MxRecipe, axis: int, window: slice) -> MxRecipe:
        if not recipe.group_ends or axis != 0:
            return recipe
        ends = ends_within(recipe.group_ends.values, window)
        return replace(recipe, group_ends=PerExpert(tuple(ends.values())))

    def arguments(self, recipe: MxRecipe, inputs: Specs) -> Settings:
        shape = inputs["data"].shape
        found = axis_arguments(shape, recipe.axis) | {"kernel": _kernel_of(recipe, shape)}
        if recipe.group_ends:
            found |= {"experts": len(recipe.group_ends.values), ROW_GROUPS.name: None}
        return found

    def type_keys(self, recipe: MxRecipe, shape: Shape) -> Settings:
        check_axis(recipe.axis, shape)
        return recipe.settings() | {"kernel": _kernel_of(recipe, shape), "bits": recipe.dtype.bits}

    def plan(self, row: Row) -> Plan:
        return grouped_cases.plan_of(row) if "grouped" in row["kernel"] else cases.plan_of(row)

    def reconciled(self, options: Options, given: Given) -> Options:
        if "input" in given and ROW_GROUPS.name not in given:
            return {name: value for name, value in options.items() if name != ROW_GROUPS.name}
        return with_rows_agreed(options, given)

    def golden_only_types(self) -> dict[str, Row]:
        kernels = "tail", "nontail", "grouped-tail", "grouped-nontail"
        return dict(cases.golden_only_rows({each: {"kernel": each} for each in kernels}))

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        if ROW_GROUPS.name in plan.scenarios[0]:
            return grouped_cases.benchmarks(plan) if suite is BenchSuite.STANDARD else ()
        return benchmarks.of_elements(
            plan, suite, scaling=({"block-size": 32}, {"block-size": 128})
        )

    def twin_shape(self, options: Options) -> Shape:
        return (8, 64) if options.get("axis", -1) in (-1, 1) else (32, 16)


MX_QUANT = MxQuant()
