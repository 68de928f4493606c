"""`nvfp4`. Its arithmetic is in golden/nvfp4.py."""

import math
from collections.abc import Iterable
from dataclasses import replace

from mxkit._golden import hadamard, nvfp4, scalings
from mxkit._golden.blocks import round_up
from mxkit._golden.formats import E2M1, FORMATS
from mxkit._golden.nvfp4 import AmaxFrom, given_amax
from mxkit._golden.nvfp4_arithmetic import BLOCK, tensor_scale
from mxkit._golden.patterns.families import Target
from mxkit._golden.patterns.table import DISCRIMINATE, DISCRIMINATE_NVFP4, PATTERNS
from mxkit._golden.tensor import SCALAR, Shape, Specs, Tensors
from mxkit._operators.common import benchmarks
from mxkit._operators.common.operator import Operator
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.request import SHAPE, Request
from mxkit._operators.nvfp4.cases import PLAN, ROTATED_PLAN
from mxkit._operators.nvfp4.recipe import ROTATE, Nvfp4Recipe
from mxkit._operators.nvfp4.reference import Nvfp4Reference
from mxkit._options.option import Given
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
        pattern = request.pattern or PATTERNS["rotation" if recipe.rotate else "two-level"]
        has_columns = pattern is PATTERNS["rotation"] and len(request.shape or ()) > 1
        tensor = request.main_input(
            -2 if has_columns else -1,
            lambda source: Target(source, E2M1, BLOCK, binades=5, unit=unit),
            pattern.name,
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
        specs |= {"amax": SCALAR} if recipe.amax is AmaxFrom.AUTO else {}
        return specs | ({nvfp4.ROTATED_AMAX: SCALAR} if recipe.rotate else {})

    def grain(self, recipe: Nvfp4Recipe, sizes: Shape, axis: int) -> int:
        """Blocks run both ways, but rows within one block may still go."""
        return BLOCK if sizes[axis] > BLOCK or axis == len(sizes) - 1 else 1

    def reconciled(self, options: Options, given: Given) -> Options:
        """A planned shape gets rows that can be rotated."""
        if ROTATE.name not in options or SHAPE.name in given or not (shape := SHAPE.said(options)):
            return options
        rows = math.prod(shape[:-1])
        return options | ({SHAPE.name: (round_up(rows, BLOCK), shape[-1])} if rows % BLOCK else {})

    def check_shape(self, recipe: Nvfp4Recipe, shape: Shape) -> None:
        if recipe.rotate:
            hadamard.check_rows(math.prod(shape[:-1]))

    def plan(self, row: Row) -> Plan:
        return ROTATED_PLAN if ROTATE.name in row else PLAN

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        if plan is ROTATED_PLAN:
            return benchmarks.of_elements(plan, suite) if suite is BenchSuite.STANDARD else ()
        return benchmarks.of_elements(plan, suite, fixed={"outputs": "rowwise", "amax": 4.5})


NVFP4_QUANT = Nvfp4Quant()
