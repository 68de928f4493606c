"""`nvfp4`. Its arithmetic is in golden/nvfp4.py."""

from collections.abc import Iterable
from dataclasses import replace

from mxkit._golden import nvfp4, scalings
from mxkit._golden.formats import E2M1, FORMATS
from mxkit._golden.nvfp4 import AmaxFrom, given_amax
from mxkit._golden.nvfp4_arithmetic import BLOCK, tensor_scale
from mxkit._golden.patterns.families import Target
from mxkit._golden.patterns.table import DISCRIMINATE, DISCRIMINATE_NVFP4
from mxkit._golden.tensor import SCALAR, Shape, Specs, Tensors
from mxkit._operators.common import benchmarks
from mxkit._operators.common.operator import Operator
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.request import Request
from mxkit._operators.nvfp4.cases import PLAN
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe
from mxkit._operators.nvfp4.reference import Nvfp4Reference
from mxkit._options.presets import presets_of

_GENERATED_AMAX = 106.5
"""Every input type holds it, and no scale that follows from it is a power of two."""
_AMAX_OF_EXACT_TIES = 84.0
"""Its tensor scale is a power of two, so a tie stays a tie under every convention."""


class Nvfp4Quant(Operator[Nvfp4Recipe]):
    name = "nvfp4"
    description = "quantise a tensor and its transpose to NVFP4"
    recipe = Nvfp4Recipe
    reference_type = Nvfp4Reference
    presets = presets_of(scalings.NVFP4)

    def load(self, request: Request) -> tuple[Nvfp4Recipe, Tensors]:
        recipe, amax = Nvfp4Recipe.parse(request.given), _GENERATED_AMAX
        if request.pattern is DISCRIMINATE:
            request.pattern, amax = DISCRIMINATE_NVFP4, _AMAX_OF_EXACT_TIES
        unit = tensor_scale(amax if recipe.amax is AmaxFrom.AUTO else given_amax(recipe.amax))
        tensor = request.main_input(
            -1, lambda source: Target(source, E2M1, BLOCK, binades=5, unit=unit), "two-level"
        )
        return replace(recipe, in_dtype=FORMATS[tensor.dtype]), {"data": tensor}

    def outputs(self, recipe: Nvfp4Recipe, inputs: Tensors) -> Tensors:
        return nvfp4.outputs(inputs["data"], recipe)

    def output_specs(self, recipe: Nvfp4Recipe, inputs: Specs) -> Specs:
        specs = {}
        for direction in recipe.directions:
            shape = direction.shape(inputs["data"].shape)
            specs[direction.codes] = recipe.scheme.code_spec(shape)
            specs[direction.scales] = recipe.scheme.scale_spec(shape)
        return specs | ({"amax": SCALAR} if recipe.amax is AmaxFrom.AUTO else {})

    def grain(self, recipe: Nvfp4Recipe, sizes: Shape, axis: int) -> int:
        """Blocks run both ways, but rows within one block may still go."""
        return BLOCK if sizes[axis] > BLOCK or axis == len(sizes) - 1 else 1

    def plan(self, row: Row) -> Plan:
        return PLAN

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        return benchmarks.of_elements(plan, suite, fixed={"outputs": "rowwise", "amax": 4.5})


NVFP4_QUANT = Nvfp4Quant()
