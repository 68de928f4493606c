"""Putting its parts together."""

from collections.abc import Iterator
from functools import partial

from mxkit._golden.common_options import IN_DTYPE
from mxkit._golden.records import Settings
from mxkit._golden.tensor import Specs, Tensors
from mxkit._operators import drivers
from mxkit._operators.fused import inputs, model
from mxkit._operators.fused.declaration import Declaration, FusedRecipe
from mxkit._operators.inputs.quantizers import INPUT
from mxkit._operators.parts import (
    BenchSuite,
    Cutting,
    Driver,
    Inputs,
    Model,
    Operator,
    Options,
    Plan,
    Plans,
    Source,
    Unit,
)
from mxkit._operators.plans import benchmarks
from mxkit._operators.request import Request


def _load(declared: Declaration, request: Request) -> tuple[FusedRecipe, Tensors]:
    recipe, tensors = inputs.load(declared, request)
    model.refuse_hidden_results(declared, recipe, tensors)
    return recipe, tensors


def _sizes(declared: Declaration, recipe: FusedRecipe, specs: Specs) -> Settings:
    sizes = declared.quantizer.driver.sizes if declared.quantizer else drivers.matrix_sizes
    return sizes(recipe.quantizer, specs)


def _benchmarks(declared: Declaration, plan: Plan, suite: BenchSuite) -> Iterator[Options]:
    kernel = {IN_DTYPE.name: IN_DTYPE.within(declared.defaults).name}
    return benchmarks.of_elements(Plan([kernel], plan.scenarios), suite)


def operator_of(declared: Declaration) -> Operator[FusedRecipe]:
    sources = (Source(each.name.replace("_", "-"), each.help) for each in declared.inputs)
    cutting = Cutting(partial(inputs.grain, declared), partial(inputs.cut, declared))
    plan = Plan([{}], declared.cases, axis_follows_shape=False)
    return Operator[FusedRecipe](
        declared.name,
        declared.help,
        declared,
        Inputs(partial(_load, declared), (INPUT, *sources), cutting=cutting),
        Model(
            partial(model.golden, declared), None, partial(model.reference, declared), fused=True
        ),
        Driver(
            partial(_sizes, declared),
            drivers.elements,
            Unit.ELEMENT,
            lacking=lambda _: {},
            type_keys=lambda *_: {},
            in_tree=False,
            source=declared.driver,
        ),
        Plans(lambda _: plan, partial(_benchmarks, declared), None),
        declared.quantizer.presets if declared.quantizer else (),
    )
