"""From options to a case."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mxkit._cases.directory import load_case
from mxkit._errors import MxkitError
from mxkit._operators import OP, OPERATORS
from mxkit._operators.base import Operator
from mxkit._operators.case import Case, Recipe, Tensors
from mxkit._operators.options import choice
from mxkit._operators.request import CASE_SOURCES, SOURCE_OPTIONS, Request


def accepted_names(operator: Operator) -> set[str]:
    names = {option.name for option in (*operator.options, *operator.stimuli, *SOURCE_OPTIONS)} | {
        "op",
        *operator.sources,
    }
    return names | ({"preset"} if operator.presets else set())


def expand(given: Mapping[str, Any]) -> tuple[Operator, dict[str, Any]]:
    """The operator, and the options with a preset's filled in under them."""
    operator = OPERATORS[OP.parse(given.get("op", OP.default))]
    for name in sorted(set(given) - accepted_names(operator)):
        others = [other.name for other in OPERATORS.values() if name in accepted_names(other)]
        hint = f"it goes with --op {' or '.join(others)}" if others else "there is no such option"
        raise MxkitError(f"--{name} does not apply to --op {operator.name}; {hint}")
    preset = (
        operator.presets[choice("preset", operator.presets, "").parse(given["preset"])]
        if "preset" in given
        else {}
    )
    return operator, preset | dict(given)


def case_of(
    operator: Operator,
    recipe: Recipe,
    inputs: Tensors,
    seed: int = 0,
    origin: dict[str, str] | None = None,
) -> Case:
    return Case(operator.name, recipe, inputs, operator.golden(recipe, inputs), seed, origin or {})


def generate(given: Mapping[str, Any]) -> Case:
    """`given` is `gen`'s options by name. A file may be an array, and a directory a case."""
    operator, options = expand(given)
    named = (*operator.sources, "tensor", "pattern")
    origin = {
        name: os.fspath(options[name])
        for name in named
        if isinstance(options.get(name), str | os.PathLike)
    }
    for name in CASE_SOURCES:
        if isinstance(options.get(name), str | os.PathLike):
            options[name] = load_case(Path(options[name]))
        elif name in options and not isinstance(options[name], Case):
            raise MxkitError(f"--{name} takes a case, not {type(options[name]).__name__}")
    request = Request(options)
    return case_of(operator, *operator.prepare(request), request.seed, origin)
