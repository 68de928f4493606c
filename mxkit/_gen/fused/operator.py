"""A declaration as an operator."""

from collections.abc import Iterable

from mxkit._compare.reference import Reference
from mxkit._gen.fused import inputs as its_inputs
from mxkit._gen.fused import model
from mxkit._gen.fused.declaration import Declaration, FusedRecipe
from mxkit._golden.tensor import Shape, Specs, Tensors
from mxkit._operators.common import benchmarks
from mxkit._operators.common.operator import INPUT, Operator, Source
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.request import Request
from mxkit._options.common import IN_DTYPE
from mxkit._options.record import Settings


class FusedOperator(Operator[FusedRecipe]):
    is_fused = True
    in_tree = False

    def __init__(self, declared: Declaration) -> None:
        self._declared, self._quantizer = declared, declared.quantizer
        self.name, self.description, self.recipe = declared.name, declared.help, declared
        self.presets = declared.quantizer.presets if declared.quantizer else ()
        further = (Source(each.name.replace("_", "-"), each.help) for each in declared.inputs)
        self.sources, self.driver_source = (INPUT, *further), declared.driver

    def load(self, request: Request) -> tuple[FusedRecipe, Tensors]:
        recipe, tensors = its_inputs.load(self._declared, request)
        model.refuse_hidden_results(self._declared, recipe, tensors)
        return recipe, tensors

    def outputs(self, recipe: FusedRecipe, inputs: Tensors) -> Tensors:
        return model.golden(self._declared, recipe, inputs)

    def reference(self, golden: Tensors, recipe: FusedRecipe, inputs: Tensors) -> Reference:
        return model.reference(self._declared, golden, recipe, inputs)

    def grain(self, recipe: FusedRecipe, sizes: Shape, axis: int) -> int:
        return self._quantizer.grain(recipe.quantizer, sizes, axis) if self._quantizer else 1

    def cut(self, recipe: FusedRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
        return its_inputs.cut(self._declared, inputs, axis, window)

    def arguments(self, recipe: FusedRecipe, inputs: Specs) -> Settings:
        if self._quantizer:
            return self._quantizer.arguments(recipe.quantizer, inputs)
        return super().arguments(recipe, inputs)

    def plan(self, row: Row) -> Plan:
        return Plan([{}], self._declared.cases, axis_follows_shape=False)

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        kernel = {IN_DTYPE.name: IN_DTYPE.within(self._declared.defaults).name}
        return benchmarks.of_elements(Plan([kernel], plan.scenarios), suite)
