"""From options to a case."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mxkit._cases.directory import MANIFEST
from mxkit._errors import MxkitError
from mxkit._files.placement import locate
from mxkit._files.reader import Reader
from mxkit._gen.registry import all_operators, find_operator
from mxkit._gen.storage import load_case, load_quantized
from mxkit._golden.tensor import same_tensors
from mxkit._operators.common.case import Case, case_of
from mxkit._operators.common.operator import Operator
from mxkit._operators.common.plans import Options
from mxkit._operators.common.request import COMMON_OPTIONS, Request
from mxkit._options.option import Given, Option, plain
from mxkit._options.presets import Preset
from mxkit._wording import listed, spell


class OtherOperatorsOption(MxkitError):
    """An option that this operator does not have."""


def _preset_option(operator: Operator[Any]) -> Option[Preset | None]:
    text = "another library's options as a set; any option given beside it wins"
    return Option("preset", None, text, operator.presets)


def own_options(operator: Operator[Any]) -> list[Option[Any]]:
    """All that it takes beyond the common ones."""
    sources = [
        Option(source.name, None, source.help, metavar="DIR" if source.is_case else "FILE")
        for source in operator.sources
    ]
    preset = [_preset_option(operator)] if operator.presets else []
    return [*sources, *operator.input_options, *preset, *operator.recipe.options()]


def _accepted_names(operator: Operator[Any]) -> set[str]:
    return {"op", *(option.name for option in (*COMMON_OPTIONS, *own_options(operator)))}


def expand(given: Given) -> tuple[Operator[Any], Options]:
    """The operator, and the options with a preset's filled in under them."""
    operator = find_operator(given["op"]) if "op" in given else find_operator()
    for name in sorted(given.keys() - _accepted_names(operator)):
        others = [each.name for each in all_operators().values() if name in _accepted_names(each)]
        hint = (
            f"it goes with {spell('op')} {listed(others)}" if others else "there is no such option"
        )
        if name == "plugin":
            hint = "`mxkit.load_plugin` brings in an operator of your own"
        raise OtherOperatorsOption(
            f"{spell(name)} does not apply to {spell('op', operator.name)}; {hint}"
        )
    preset = _preset_option(operator).said(given)
    return operator, preset.under(given) if preset else dict(given)


def _request(given: Given) -> tuple[Operator[Any], Request, dict[str, str]]:
    """The operator, what is asked of it, and the names of the files and the pattern."""
    operator, options = expand(given)
    sources = operator.sources
    named = (*(source.name for source in sources), "tensor", "pattern")
    origin = {
        name: os.fspath(options[name])
        for name in named
        if isinstance(options.get(name), str | os.PathLike)
    }
    for source in sources:
        if source.is_case and (path := origin.get(source.name)) is not None:
            options[source.name] = (
                load_quantized(path, Reader.parse(options))
                if source.replaces_pattern
                else load_case(Path(path))
            )
    return operator, Request(options), origin


def _files_read(operator: Operator[Any], request: Request) -> Iterator[Path]:
    """A case's manifest stands for all its files."""
    for source in (request.given.get(each.name) for each in operator.sources):
        if isinstance(source, Case) and source.directory:
            yield source.directory / MANIFEST
        elif isinstance(source, str | os.PathLike):
            yield locate(source).path.resolve()


def generate(given: Given) -> Case[Any]:
    """`given` is `gen`'s options by name. A file may be an array, and a directory a case."""
    operator, request, origin = _request(given)
    operator.check(request.given)
    case = case_of(operator, *operator.load(request), request.seed, origin)
    return replace(case, read_from=frozenset(_files_read(operator, request)))


def settled_options(given: Given) -> Options:
    """Those that follow from the quantised tensors among `gen`'s sources."""
    operator, request, _ = _request(given)
    return {name: plain(value) for name, value in operator.settles(request).items()}


def check_sources(case: Case[Any], given: Given) -> None:
    """Refuses a case that was made from these options, if their files have changed since."""
    files = [str(given[each.name]) for each in case.operator.sources if each.name in given]
    if not files:
        return
    operator, request, _ = _request(given)
    recipe, inputs = operator.load(request)
    if recipe.as_options() != case.recipe.as_options() or not same_tensors(inputs, case.inputs):
        raise MxkitError(
            f"{listed(files)} has changed since this case was made; run without {spell('skip-gen')}"
        )
