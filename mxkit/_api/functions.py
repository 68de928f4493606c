"""The suite's cases, and a function held to them. Neither needs a compiler or an emulator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Unpack, overload

from mxkit._api.calls import file_errors, take
from mxkit._api.check_report import CheckReport
from mxkit._api.generating import as_given
from mxkit._api.golden_case import Golden
from mxkit._api.keywords import CasesOptions, CheckOptions
from mxkit._api.plugins import Plugin
from mxkit._compare.criterion import Criterion
from mxkit._errors import MxkitError
from mxkit._functions.calling import ARRAYS, Arrays, Caller, Library
from mxkit._functions.checking import failure_of
from mxkit._functions.selection import SUITE, Selection, select
from mxkit._functions.served import Served
from mxkit._operators.mx import MX_QUANT
from mxkit._run.shrinker import MAX_RUNS


def _select(
    op: object, suite: str, given: dict[str, object], even_rows: bool = False
) -> tuple[Selection, Served]:
    served = replace(Served.parse(take(given, Served.options())), even_rows=even_rows)
    with file_errors():
        return select(given | {"op": op}, SUITE.parse(suite), served), served


@overload
def cases(op: str = ..., *, suite: str = ..., **options: Unpack[CasesOptions]) -> list[Golden]: ...
@overload
def cases(op: Plugin, *, suite: str = ..., **options: object) -> list[Golden]: ...
def cases(
    op: str | Plugin = MX_QUANT.name, *, suite: str = str(SUITE.default), **options: object
) -> list[Golden]:
    """The suite's shapes, patterns and seeds under one recipe. `str` of a case is its name."""
    selection, _ = _select(op, suite, as_given(options))
    if not selection.cases:
        reasons = (f"{n} case(s) {each.description}" for each, n in selection.omissions.items())
        raise MxkitError(f"there is no case to give: {'; '.join(reasons)}")
    return [Golden._of(case, name) for name, case in selection.cases.items()]


@overload
def check(
    function: Callable[..., object],
    op: str = ...,
    *,
    arrays: str = ...,
    device: object = ...,
    suite: str = ...,
    max_runs: int = ...,
    **options: Unpack[CheckOptions],
) -> CheckReport: ...
@overload
def check(function: Callable[..., object], op: Plugin, **options: object) -> CheckReport: ...
def check(
    function: Callable[..., object], op: str | Plugin = MX_QUANT.name, **options: object
) -> CheckReport:
    """Calls the function on each of `cases`. On a failure it shrinks the case and identifies it.

    The function gets the main input, then further ones by keyword, as NumPy arrays or, with
    `arrays="torch"`, as tensors on `device`. It returns what `compare` takes as `actual`.
    """
    if not callable(function):
        raise MxkitError(f"`check` needs your function first, not {type(function).__name__}")
    given = as_given(options)
    own = take(given, (ARRAYS, SUITE, MAX_RUNS))
    arrays = Arrays(ARRAYS.within(own), given.pop("device", None))
    call = Caller(function, arrays, Criterion.parse(take(given, Criterion.options())))
    is_packed = arrays.library is Library.TORCH
    selection, served = _select(op, str(SUITE.within(own)), given, even_rows=is_packed)
    outcomes = {name: call(case) for name, case in selection.cases.items()}
    return CheckReport(
        selection, outcomes, failure_of(outcomes, call, served, MAX_RUNS.within(own))
    )
