"""The suite's cases for one recipe: its shapes, patterns and seeds, under the user's options."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mxkit._errors import MxkitError
from mxkit._functions.served import Served
from mxkit._gen.generate import expand, generate
from mxkit._golden.blocks import round_up
from mxkit._golden.choices import Choice
from mxkit._golden.formats import FORMATS
from mxkit._golden.tensor import Shape, Tensor, same_tensors, shape_text
from mxkit._operators.common.case import Case, case_of
from mxkit._operators.common.operator import Operator, Recipe
from mxkit._operators.common.plans import Options, Plan
from mxkit._operators.common.request import SHAPE
from mxkit._options.common import SEED
from mxkit._options.option import Given, choice
from mxkit._run.kernel_types import types_of
from mxkit._run.machine import PE
from mxkit._wording import spell

_VARIED = (
    *("shape", "pattern", "b-pattern", "c-pattern", "a-plant", "b-plant", "seed"),
    *("generate-state", "history-peak", "old-scale"),
)
"""These decide only the inputs' values."""
_MORE_SEEDS = (101, 102, 103)


class Suite(Choice):
    SMOKE = "smoke", "corner values, and small and ragged shapes"
    FULL = "full", "those under more seeds, and sizes past 16 and 20 bits"


SUITE = choice("suite", Suite, "which cases")


class Omission(Choice):
    RESHAPED = "reshaped", "took the nearest shape that is served"
    MADE_FINITE = "made_finite", "had their Inf and NaN replaced by 1"
    NO_SHAPE = "no_shape", "were left out, as no shape near theirs is served"
    GIVES_NAN = "gives_nan", "were left out, as their results have NaN"


@dataclass
class Selection:
    cases: dict[str, Case[Any]] = field(default_factory=dict)
    """By name."""
    omissions: Counter[Omission] = field(default_factory=Counter)


def _scenarios(plan: Plan, given: Given, suite: Suite) -> Iterator[Options]:
    called_for = (each for name in given for each in plan.with_option.get(name, ()))
    small = [*called_for, *plan.scenarios, *plan.shared]
    small += [each for each in plan.extra if PE.name not in each]
    yield from small
    if suite is Suite.FULL:
        yield from (*plan.further, *plan.extra)
        yield from (each | {SEED.name: seed} for seed in _MORE_SEEDS for each in small)


def _name(options: Options) -> str:
    def word(name: str) -> str:
        value = options[name]
        if name in ("shape", "pattern"):
            return shape_text(SHAPE.parse(value) or ()) if name == "shape" else str(value)
        return name if value is True else f"{name}={value}"

    return "-".join(word(name) for name in _VARIED if name in options)


def _has_nan(tensor: Tensor) -> bool:
    return tensor.dtype in (*FORMATS, "e8m0") and bool(np.isnan(tensor.values()).any())


class _Selector:
    def __init__(self, given: Given, served: Served) -> None:
        self.given, self.served, self.found = given, served, Selection()
        self.operator: Operator[Any]
        self.operator, expanded = expand(given)
        self.recipe: Recipe = self.operator.recipe.parse(expanded)
        self.has_files = any(source.name in given for source in self.operator.sources)
        self.refusals: list[MxkitError] = []

    def planned(self, suite: Suite) -> Iterator[Options]:
        """Those of the TYPEs that serve the recipe, each once."""
        seen = set()
        for kind in types_of(self.operator):
            if not kind.plan.needs.items() <= self.recipe.as_options().items():
                continue
            for scenario in _scenarios(kind.plan, self.given, suite):
                varied = {name: scenario[name] for name in _VARIED if name in scenario}
                options = self.operator.reconciled(varied | dict(self.given), self.given)
                try:
                    is_its_own = kind.serves(self.recipe, SHAPE.said(options) or (1, 1))
                except MxkitError as error:
                    self.refusals.append(error)
                    continue
                if is_its_own and _name(options) not in seen:
                    seen.add(_name(options))
                    yield options

    def _case(self, options: Options) -> Case[Any]:
        """Under the user's recipe, whatever tensor scale or seed the inputs were made with."""
        case = generate(options)
        if self.has_files or case.recipe == self.recipe:
            return case
        return case_of(self.operator, self.recipe, case.inputs, case.seed, case.origin)

    def _with_shape(self, options: Options, shape: Shape) -> Options:
        return self.operator.reconciled(options | {SHAPE.name: shape}, self.given)

    def _fitted(self, options: Options) -> tuple[Options, Case[Any]] | None:
        shape = SHAPE.said(options)
        if shape is None or SHAPE.name in self.given:
            return (options, case) if self.served.has(case := self._case(options)) else None
        for start in (shape, tuple(round_up(size, 2) for size in shape)):
            if nearest := self.served.nearest(self.operator, self.recipe, start):
                fitted = options if nearest == shape else self._with_shape(options, nearest)
                if self.served.has(case := self._case(fitted)):
                    return fitted, case
        return None

    def add(self, planned: Options) -> None:
        try:
            fitted = self._fitted(planned)
        except MxkitError as error:
            if not self.operator.in_tree:
                raise
            self.refusals.append(error)
            return
        if fitted is None:
            self.found.omissions[Omission.NO_SHAPE] += 1
            return
        (options, case), omitted = fitted, []
        omitted += [Omission.RESHAPED] * (options is not planned)
        if self.served.finite:
            inputs = {name: each.made_finite() for name, each in case.inputs.items()}
            if not same_tensors(inputs, case.inputs):
                golden = self.operator.outputs(case.recipe, inputs)
                case = replace(case, inputs=inputs, golden=golden)
                omitted.append(Omission.MADE_FINITE)
            if any(map(_has_nan, case.golden.values())):
                self.found.omissions[Omission.GIVES_NAN] += 1
                return
        self.found.omissions.update(omitted)
        self.found.cases.setdefault(_name(options) or "given", case)


def select(given: Given, suite: Suite, served: Served) -> Selection:
    """It has no cases only if `served` rules them all out."""
    selector = _Selector(given, served)
    own_data = any(
        each.replaces_pattern and each.name in given for each in selector.operator.sources
    )
    for options in [dict(given)] if own_data else selector.planned(suite):
        selector.add(options)
    if not (selector.found.cases or selector.found.omissions):
        unknown = MxkitError(f"{spell('op', selector.operator)} has no cases for these options")
        raise next(iter(selector.refusals), unknown)
    return selector.found
