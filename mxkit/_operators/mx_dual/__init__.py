"""`mx-dual`. Its arithmetic is in golden/mx_dual.py."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from mxkit._errors import MxkitError
from mxkit._golden import mx_dual, scalings
from mxkit._golden.formats import FORMATS
from mxkit._golden.mx_dual import COLUMNWISE, COLUMNWISE_SCALE, Sharing
from mxkit._golden.tensor import Shape, Specs, Tensors, shape_text
from mxkit._operators.common import benchmarks
from mxkit._operators.common.operator import Operator, axis_arguments
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.request import Request
from mxkit._operators.mx import target_of
from mxkit._operators.mx.cases import golden_only_rows
from mxkit._operators.mx_dual import cases
from mxkit._operators.mx_dual.recipe import DualRecipe
from mxkit._operators.mx_dual.reference import DualReference
from mxkit._options.presets import presets_of
from mxkit._options.record import Settings


class MxDual(Operator[DualRecipe]):
    name = "mx-dual"
    description = "quantise to an MX format along the rows and down the columns at once"
    recipe = DualRecipe
    reference_type = DualReference
    presets = presets_of(scalings.MX)

    def load(self, request: Request) -> tuple[DualRecipe, Tensors]:
        recipe = DualRecipe.parse(request.given)
        tensor = request.main_input(-1, partial(target_of, recipe), "squares")
        return replace(recipe, in_dtype=FORMATS[tensor.dtype]), {"data": tensor}

    def check_shape(self, recipe: DualRecipe, shape: Shape) -> None:
        if len(shape) < 2:
            raise MxkitError(
                f"{self.name} needs rows and columns, and the input is {shape_text(shape)}"
            )

    def outputs(self, recipe: DualRecipe, inputs: Tensors) -> Tensors:
        self.check_shape(recipe, inputs["data"].shape)
        return mx_dual.outputs(inputs["data"], recipe, recipe.sharing)

    def output_specs(self, recipe: DualRecipe, inputs: Specs) -> Specs:
        self.check_shape(recipe, shape := inputs["data"].shape)
        codes, down = recipe.scheme.code_spec(shape), mx_dual.down_columns(recipe).scheme
        specs = {"data": codes, "scale": recipe.scheme.scale_spec(shape)}
        specs |= {COLUMNWISE: codes} if recipe.sharing is Sharing.BLOCKS else {}
        return specs | {COLUMNWISE_SCALE: down.scale_spec(shape)}

    def grain(self, recipe: DualRecipe, sizes: Shape, axis: int) -> int:
        """Rows within one block may still go."""
        from_end = len(sizes) - axis
        has_blocks = from_end == 1 or (from_end == 2 and sizes[axis] > recipe.block_size)
        return recipe.block_size if has_blocks else 1

    def arguments(self, recipe: DualRecipe, inputs: Specs) -> Settings:
        return axis_arguments(inputs["data"].shape, -2) | {"kernel": None, "inner": None}

    def type_keys(self, recipe: DualRecipe, shape: Shape) -> Settings:
        return recipe.settings() | {"bits": recipe.dtype.bits}

    def plan(self, row: Row) -> Plan:
        return cases.plan_of(row)

    def golden_only_types(self) -> dict[str, Row]:
        return dict(golden_only_rows({"dual": {}}))

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        return benchmarks.of_elements(plan, suite)

    def twin_shape(self, options: Options) -> Shape:
        return 32, 32


MX_DUAL = MxDual()
