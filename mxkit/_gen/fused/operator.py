"""A declaration as an operator."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from mxkit._compare.reference import Reference
from mxkit._gen.fused import inputs as its_inputs
from mxkit._gen.fused import model
from mxkit._gen.fused.declaration import Declaration, FusedRecipe
from mxkit._gen.fused.quantized_inputs import scales_option
from mxkit._golden.formats import FP32
from mxkit._golden.tensor import Shape, Specs, Tensors
from mxkit._operators.common import benchmarks
from mxkit._operators.common.case import Case
from mxkit._operators.common.operator import INPUT, Operator, Source
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.request import Request
from mxkit._operators.fp8.state import GENERATE_STATE
from mxkit._options.common import IN_DTYPE
from mxkit._options.record import Settings

_OF_THE_MAIN_INPUT = ("shape", "pattern", "tensor")


def _sources(declared: Declaration) -> Iterator[Source]:
    for each in declared.all_inputs:
        yield INPUT if each is declared.main else Source(each.option, each.help)
        if each.scheme:
            yield Source(scales_option(each), f"the scales, if {each.option} is a file of codes")


class FusedOperator(Operator[FusedRecipe]):
    is_fused = True
    in_tree = False

    def __init__(self, declared: Declaration) -> None:
        self._declared, self._quantizer = declared, declared.quantizer
        self.name, self.description, self.recipe = declared.name, declared.help, declared
        self.presets = declared.quantizer.presets if declared.quantizer else ()
        own = list(_sources(declared))
        taken_on = declared.quantizer.sources[1:] if declared.quantizer else ()
        self.sources, self.driver_source = (*own, *taken_on), declared.driver
        self.input_options = declared.quantizer.input_options if declared.quantizer else ()

    def _beside_values(
        self, request: Request, recipe: FusedRecipe, inputs: Tensors
    ) -> tuple[FusedRecipe, Tensors]:
        """With what the quantiser takes apart from the function's result, such as a history."""
        assert self._quantizer is not None
        given = self._declared.defaults | request.given | {IN_DTYPE.name: FP32}
        given = {name: each for name, each in given.items() if name not in _OF_THE_MAIN_INPUT}
        for name, each in given.items():
            if isinstance(each, Case) and isinstance(each.recipe, FusedRecipe):
                given[name] = replace(each, recipe=each.recipe.quantizer)
        given["input"] = model.to_quantize(self._declared, recipe, inputs)
        own, loaded = self._quantizer.load(Request(given))
        return replace(recipe, quantizer=own), inputs | loaded | {"data": inputs["data"]}

    def load(self, request: Request) -> tuple[FusedRecipe, Tensors]:
        recipe, tensors = its_inputs.load(self._declared, request)
        if self._declared.quantizer_inputs:
            recipe, tensors = self._beside_values(request, recipe, tensors)
        model.refuse_hidden_results(self._declared, recipe, tensors)
        return recipe, tensors | self._declared.inputs_of(recipe)

    def outputs(self, recipe: FusedRecipe, inputs: Tensors) -> Tensors:
        return model.golden(self._declared, recipe, inputs)

    def reference(self, golden: Tensors, recipe: FusedRecipe, inputs: Tensors) -> Reference:
        return model.reference(self._declared, golden, recipe, inputs)

    def grain(self, recipe: FusedRecipe, sizes: Shape, axis: int) -> int:
        of_result = self._quantizer.grain(recipe.quantizer, sizes, axis) if self._quantizer else 1
        return math.lcm(of_result, its_inputs.grain(self._declared, sizes, axis))

    def cut(self, recipe: FusedRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
        smaller = its_inputs.cut(self._declared, inputs, axis, window)
        return smaller | self._declared.inputs_of(self.cut_recipe(recipe, axis, window))

    def cut_recipe(self, recipe: FusedRecipe, axis: int, window: slice) -> FusedRecipe:
        if self._quantizer is None:
            return recipe
        return replace(recipe, quantizer=self._quantizer.cut_recipe(recipe.quantizer, axis, window))

    def arguments(self, recipe: FusedRecipe, inputs: Specs) -> Settings:
        if self._quantizer:
            return self._quantizer.arguments(recipe.quantizer, inputs)
        return super().arguments(recipe, inputs)

    def plan(self, row: Row) -> Plan:
        # Under a fresh state's scale of 1, a kernel that ignores its scale would pass.
        state = {GENERATE_STATE.name: True} if GENERATE_STATE in self.input_options else {}
        return Plan([{}], [state | each for each in self._declared.cases], axis_follows_shape=False)

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        kernel = {IN_DTYPE.name: IN_DTYPE.within(self._declared.defaults).name}
        return benchmarks.of_elements(Plan([kernel], plan.scenarios), suite)
