"""Operators from outside."""

import functools
import inspect
import keyword
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mxkit._api.calls import by_option_name, file_errors
from mxkit._bench.bench import BenchSettings
from mxkit._compare.criterion import Criterion
from mxkit._errors import MxkitError
from mxkit._gen import registry
from mxkit._gen.fused.declaration import Declaration, Input
from mxkit._gen.fused.operator import FusedOperator
from mxkit._gen.generate import own_options
from mxkit._golden.formats import FORMATS
from mxkit._operators.common.operator import Operator
from mxkit._operators.common.plans import Options
from mxkit._operators.common.request import COMMON_OPTIONS, Request
from mxkit._operators.mx import MX_QUANT
from mxkit._operators.nvfp4 import NVFP4_QUANT
from mxkit._options.common import IN_DTYPE, type_option
from mxkit._options.option import Option, normalized
from mxkit._run.machine import Machine
from mxkit._run.suite import RunSettings
from mxkit._wording import listed

_QUANTIZERS = {each.name: each for each in (MX_QUANT, NVFP4_QUANT)}
_OUTPUT_TYPE = type_option("outputs", (fmt for fmt in FORMATS.values() if not fmt.is_integer), "")
_TAKEN = {
    *("op", "input", "data", "preset", "values"),
    *("plugin", "type", "junit", "output", "hex", "help"),
    *("rows", "columns", "outer", "length", "inner", "kernel", "checks"),
    *(option.name for option in COMMON_OPTIONS),
    *(
        each.name
        for kind in (Machine, RunSettings, BenchSettings, Criterion)
        for each in kind.options()
    ),
}
"""Names that mean something to a verb or to an ELF."""
_USUAL_CASES: list[dict[str, object]] = [
    {"shape": (48, 288), "pattern": "normal"},
    {"shape": (9, 1001), "pattern": "heavy-tailed"},
    {"shape": (131, 71), "pattern": "half-zero"},
    {"shape": (2, 5, 256), "pattern": "normal"},
    {"shape": (1, 33), "pattern": "normal"},
]


class Plugin:
    """An operator of your own. It serves as `op`, and calling it calls its reference function."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.name, self.function = name, function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __str__(self) -> str:
        return self.name


def _checked_name(name: str, what: str) -> str:
    """With `-` between its words."""
    word = name.replace("_", "-")
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", word) or keyword.iskeyword(word):
        raise MxkitError(f"'{name}' cannot name {what}: use lower-case words joined by - or _")
    return word


def _checked_option(option: Option[Any]) -> Option[Any]:
    default, words = option.default, option.choices
    if not isinstance(default, bool | int | float) and default not in words:
        raise MxkitError(
            f"the option '{option.name}' needs a number, a bool or one of its choices as default"
        )
    for word in words:
        if not re.fullmatch(r"[\w.+-]+", str(word)):
            raise MxkitError(
                f"'{word}' cannot be a choice of '{option.name}': an ELF gets one word"
            )
    named = replace(option, name=_checked_name(option.name, "an option"), choices=tuple(words))
    return replace(named, default=named.parse(default))


def _checked_input(each: Input) -> Input:
    if not callable(each.shape):
        raise MxkitError(f"the shape of '{each.name}' must be a function of the main input's shape")
    name = _checked_name(each.name, "an input").replace("-", "_")
    return replace(each, name=name, dtype=each.dtype and IN_DTYPE.parse(each.dtype).name)


def _check_names(declaration: Declaration) -> None:
    own = [normalized(each.name) for each in declaration.inputs]
    own += [option.name for option in declaration.own_options]
    inherited = [option.name for option in declaration.options()[len(declaration.own_options) :]]
    for name in own:
        if name in (*_TAKEN, *inherited) or own.count(name) > 1:
            raise MxkitError(
                f"the name '{name}' is taken; call that input or option something else"
            )
    for name in declaration.defaults.keys() - inherited:
        raise MxkitError(f"`defaults` has '{name}', which is not one of {', '.join(inherited)}")
    declaration.parse({})


def _check_case(declared: Operator[Any], case: Options) -> None:
    """`run` would leave out a case that it cannot make, and pass without it."""
    known = {option.name: option for option in (*COMMON_OPTIONS, *own_options(declared))}
    for name in case.keys() - known.keys():
        raise MxkitError(f"there is no option '{name}'")
    given = Request(case).given
    preset = known["preset"].said(case) if "preset" in case else None
    declared.recipe.parse(preset.under(given) if preset else given)


def _check_list(what: str, items: object, kind: type, name: str) -> None:
    if not isinstance(items, list | tuple) or not all(isinstance(each, kind) for each in items):
        raise MxkitError(f"`{what}` must be a list of {name}")


def operator(
    name: str,
    *,
    inputs: Sequence[Input] = (),
    options: Sequence[Option[Any]] = (),
    quantizer: str | None = None,
    outputs: Mapping[str, str] | None = None,
    defaults: Mapping[str, object] | None = None,
    cases: Sequence[Mapping[str, object]] = (),
    driver: str | os.PathLike[str] | None = None,
) -> Callable[[Callable[..., Any]], Plugin]:
    """Declares an operator, whose reference is the decorated function. See docs/your-operator.md.

    The function gets the main input as float64, then further `inputs` and `options` by keyword.
    `quantizer`, `mx-quant` or `nvfp4`, takes its result; `outputs` gives the types of results that
    are only rounded. `defaults` replaces those of the quantiser's options and of `in_dtype`.
    `cases` are the options of each case of `run`. `driver` is a C++ file for mxkit to build,
    relative to the file that declares the function.
    """
    if not isinstance(name, str):
        raise MxkitError('`operator` needs a name first: @mxkit.operator("my-name", ...)')
    if quantizer is not None and quantizer not in _QUANTIZERS:
        raise MxkitError(f"`quantizer` must be {listed(_QUANTIZERS)}, not '{quantizer}'")
    _check_list("inputs", inputs, Input, "mxkit.Input")
    _check_list("options", options, Option, "mxkit.Option")
    _check_list("cases", cases, Mapping, "dicts")
    for what, mapping in (("outputs", outputs), ("defaults", defaults)):
        if not isinstance(mapping, Mapping | None):
            raise MxkitError(f"`{what}` must be a dict")
    if not (quantizer or outputs):
        raise MxkitError("give a `quantizer`, or the types of the `outputs`, or both")

    def declare(function: Callable[..., Any]) -> Plugin:
        home = Path(inspect.getfile(inspect.unwrap(function))).parent if driver else Path()
        declaration = Declaration(
            _checked_name(name, "an operator"),
            (inspect.getdoc(function) or "from a plugin").splitlines()[0].rstrip("."),
            function,
            tuple(map(_checked_input, inputs)),
            tuple(map(_checked_option, options)),
            _QUANTIZERS[quantizer] if quantizer else None,
            {
                _checked_name(output, "an output").replace("-", "_"): _OUTPUT_TYPE.parse(dtype)
                for output, dtype in (outputs or {}).items()
            },
            by_option_name(defaults or {}),
            [by_option_name(case) for case in cases or _USUAL_CASES],
            (home / driver).resolve() if driver else None,
        )
        _check_names(declaration)
        declared = FusedOperator(declaration)
        for number, case in enumerate(declaration.cases, 1):
            with registry.users_code(f"case {number} of `cases`"):
                _check_case(declared, case)
        registry.register(declared)
        return Plugin(declaration.name, function)

    return declare


def load_plugin(path: str | os.PathLike[str]) -> list[str]:
    """Runs a Python file, and gives the names of the operators that it declared."""
    with file_errors():
        return [each.name for each in registry.load_file(Path(path))]
