"""`mx-quant`. Its arithmetic is in golden/mx.py."""

from collections.abc import Iterable
from dataclasses import replace

from mxkit._golden import mx, scalings
from mxkit._golden.choices import Kernel
from mxkit._golden.formats import FORMATS, Format
from mxkit._golden.patterns.families import Target
from mxkit._golden.quantized import named_tensors
from mxkit._golden.tensor import Shape, Specs, Tensors
from mxkit._operators.common import benchmarks
from mxkit._operators.common.operator import Operator, axis_arguments
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.request import Request
from mxkit._operators.mx import cases
from mxkit._operators.mx.recipe import MxRecipe
from mxkit._operators.mx.reference import MxReference
from mxkit._options.common import check_axis
from mxkit._options.presets import presets_of
from mxkit._options.record import Settings


class MxQuant(Operator[MxRecipe]):
    name = "mx-quant"
    description = "quantise to MXFP8, MXFP6, MXFP4 or MXINT8"
    recipe = MxRecipe
    reference_type = MxReference
    presets = presets_of(scalings.MX)

    def load(self, request: Request) -> tuple[MxRecipe, Tensors]:
        recipe = MxRecipe.parse(request.given)
        thresholds = (recipe.parameter,) if recipe.parameter else ()

        def target(source: Format) -> Target:
            return Target(source, recipe.dtype, recipe.block_size, thresholds)

        tensor = request.main_input(recipe.axis, target, "corners")
        return replace(recipe, in_dtype=FORMATS[tensor.dtype]), {"data": tensor}

    def outputs(self, recipe: MxRecipe, inputs: Tensors) -> Tensors:
        return named_tensors(mx.quantize(inputs["data"], recipe), "data", "scale")

    def output_specs(self, recipe: MxRecipe, inputs: Specs) -> Specs:
        scheme, shape = recipe.scheme, inputs["data"].shape
        return {"data": scheme.code_spec(shape), "scale": scheme.scale_spec(shape)}

    def grain(self, recipe: MxRecipe, sizes: Shape, axis: int) -> int:
        return recipe.scheme.grain(sizes, axis)

    def arguments(self, recipe: MxRecipe, inputs: Specs) -> Settings:
        return axis_arguments(inputs["data"].shape, recipe.axis)

    def type_keys(self, recipe: MxRecipe, shape: Shape) -> Settings:
        check_axis(recipe.axis, shape)
        kernel = Kernel.along(recipe.axis, len(shape))
        return recipe.settings() | {"kernel": kernel, "bits": recipe.dtype.bits}

    def plan(self, row: Row) -> Plan:
        return cases.plan_of(row)

    def golden_only_types(self) -> dict[str, Row]:
        return dict(cases.golden_only_rows())

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        return benchmarks.of_elements(
            plan, suite, scaling=({"block-size": 32}, {"block-size": 128})
        )

    def twin_shape(self, options: Options) -> Shape:
        return (8, 64) if options.get("axis", -1) in (-1, 1) else (32, 16)


MX_QUANT = MxQuant()
