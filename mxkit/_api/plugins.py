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

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mxkit._api.calls import by_option_name, file_errors, only
from mxkit._bench.bench import BenchSettings
from mxkit._compare.criterion import Criterion
from mxkit._errors import MxkitError
from mxkit._gen import registry
from mxkit._gen.fused.declaration import CheckedInput, Declaration, Input
from mxkit._gen.fused.marks import marked_rounding
from mxkit._gen.fused.operator import FusedOperator
from mxkit._gen.fused.quantized_inputs import scales_option
from mxkit._gen.generate import own_options
from mxkit._golden.formats import FORMATS
from mxkit._golden.quantized import Scheme
from mxkit._golden.tensor import INTEGER_TYPES
from mxkit._operators.common.operator import Operator
from mxkit._operators.common.plans import Options
from mxkit._operators.common.request import COMMON_OPTIONS, Request
from mxkit._operators.dequantize.recipe import SchemeRecipe
from mxkit._operators.fp8 import FP8_CAST
from mxkit._operators.fp8_tiled import FP8_TILED
from mxkit._operators.mx import MX_QUANT
from mxkit._operators.mx_dual import MX_DUAL
from mxkit._operators.nvfp4 import NVFP4_QUANT
from mxkit._options.common import IN_DTYPE, type_option
from mxkit._options.option import Option, normalized
from mxkit._options.type_names import written_name
from mxkit._run.machine import Machine
from mxkit._run.suite import RunSettings
from mxkit._wording import listed

_QUANTIZERS = {each.name: each for each in (MX_QUANT, MX_DUAL, NVFP4_QUANT, FP8_TILED, FP8_CAST)}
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
    {"shape": (16, 256), "pattern": "faint-rows"},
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


def _input_type(dtype: object) -> str:
    word = written_name(dtype).rpartition(".")[2]
    if word in INTEGER_TYPES:
        return word
    try:
        return IN_DTYPE.parse(dtype).name
    except MxkitError:
        raise MxkitError(
            f"an input's `dtype` must be bf16, fp16 or fp32, or an integer type, not '{dtype}'; "
            "declare codes with `quantized`"
        ) from None


def _input_scheme(options: Mapping[str, object]) -> Scheme:
    return SchemeRecipe.parse(only(options, SchemeRecipe.options())).scheme


def _checked_input(each: Input) -> CheckedInput:
    if not callable(each.shape):
        raise MxkitError(f"the shape of '{each.name}' must be a function of the main input's shape")
    name = _checked_name(each.name, "an input").replace("-", "_")
    dtype, between = None if each.dtype is None else _input_type(each.dtype), each.between
    if between is not None and dtype not in INTEGER_TYPES:
        raise MxkitError(f"`between` is for integers, so give '{name}' an integer `dtype`")
    if each.quantized is not None and dtype:
        raise MxkitError(f"'{name}' is quantised, so its format belongs in `quantized`")
    is_of_floats = each.quantized is None and dtype not in INTEGER_TYPES
    if name == "data" and (is_of_floats or each.shape is not tuple):
        raise MxkitError(
            "'data' is the main input, and is declared only as integers or as quantised, with no "
            "shape; `defaults` can set its `in_dtype`"
        )
    limits = between if between is None or callable(between) else lambda _: between
    scheme = None if each.quantized is None else _input_scheme(each.quantized)
    return CheckedInput(name, each.help, each.shape, dtype, limits, scheme)


def _split_main(inputs: Sequence[Input]) -> tuple[CheckedInput, tuple[CheckedInput, ...]]:
    checked = list(map(_checked_input, inputs))
    main = next((each for each in checked if each.name == "data"), CheckedInput("data", ""))
    return main, tuple(each for each in checked if each is not main)


def _check_names(declaration: Declaration) -> None:
    quantized = [each for each in declaration.all_inputs if each.scheme]
    own = [normalized(name) for each in declaration.all_inputs for name in each.tensor_names][1:]
    own += [*map(scales_option, quantized), *(option.name for option in declaration.own_options)]
    inherited = [option.name for option in declaration.options()[len(declaration.own_options) :]]
    taken = {*_TAKEN, *inherited, *declaration.quantizer_inputs}
    if declaration.quantizer:
        taken |= {option.name for option in own_options(declaration.quantizer)}
    for name in own:
        if name in taken or own.count(name) > 1:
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
    `quantizer` names the one that takes its result; `outputs` gives the types of results that are
    only rounded. `defaults` replaces those of the quantiser's options and of `in_dtype`.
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
            *_split_main(inputs),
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


def round_to(values: ArrayLike, dtype: object) -> NDArray[Any]:
    """Rounds to fp32 and then to `dtype`, as a kernel does. The result is float64 if `values` is.

    Inside an operator's reference, `input_ulps` then applies before this rounding.
    """
    array, fmt = np.asarray(values), replace(_OUTPUT_TYPE, name="dtype").parse(dtype)
    with np.errstate(over="ignore"):
        rounded = marked_rounding(array.astype(np.float32).reshape(-1), fmt).reshape(array.shape)
    return rounded.astype(np.float64) if array.dtype == np.float64 else rounded


def load_plugin(path: str | os.PathLike[str]) -> list[str]:
    """Runs a Python file, and gives the names of the operators that it declared."""
    with file_errors():
        return [each.name for each in registry.load_file(Path(path))]
