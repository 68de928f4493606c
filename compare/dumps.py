"""Finding a case's actual outputs: in its directory, or wherever `--actual` says."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from mxkit._cases.directory import file_name
from mxkit._errors import MxkitError
from mxkit._files.reader import Reader
from mxkit._files.readmemh import Memory
from mxkit._golden.tensor import Spec
from mxkit._operators import OPERATORS
from mxkit._operators.case import Case, specs_of

Dumps: TypeAlias = dict[str, Memory]


def parse_actual(words: Iterable[str]) -> dict[str, str]:
    """`[NAME=]FILE` words by output name. No name means the data."""
    sources: dict[str, str] = {}
    for word in words:
        named = re.fullmatch(r"([A-Za-z_-]+)=(.+)", word)
        name, path = (
            (named[1].lower().replace("-", "_"), named[2])
            if named and not Path(word).exists()
            else ("data", word)
        )
        if name in sources:
            raise MxkitError(
                f"--actual gives the output '{name}' twice; write NAME=FILE for the others"
            )
        sources[name] = path
    return sources


def _layout_specs(case: Case, name: str) -> dict[str, Spec]:
    """The output's spec under each other scale layout that gives it another size."""
    operator = OPERATORS[case.operator]
    layouts = [
        layout
        for option in operator.options
        if option.name == "scale-layout"
        for layout in option.choices
    ]
    if not operator.views(case):
        return {}
    specs = {
        layout: operator.outputs(case.recipe | {"scale-layout": layout}, specs_of(case.inputs))[
            name
        ]
        for layout in layouts
    }
    return {
        layout: spec
        for layout, spec in specs.items()
        if spec.nbytes != case.golden[name].spec.nbytes
    }


def _read_foreign(
    case: Case, name: str, source: object, reader: Reader, any_layout: bool
) -> Memory:
    spec, others = case.golden[name].spec, _layout_specs(case, name)
    try:
        memory = reader.dump(source, spec, name)
    except MxkitError as error:
        for other in others.values() if any_layout else ():
            try:
                return reader.dump(source, other, name)
            except MxkitError:
                continue
        raise error from None
    size = len(memory.data)
    if (
        size == spec.nbytes
        or not isinstance(source, str | Path)
        or (any_layout and name.endswith("scale") and size)
    ):
        return memory
    fitting = [layout for layout, other in others.items() if other.nbytes == size]
    hint = (
        f"; that is the size of --scale-layout {fitting[0]}, which `identify` can confirm"
        if fitting
        else ""
    )
    raise MxkitError(f"{source} holds {size} bytes, but {name} ({spec}) needs {spec.nbytes}{hint}")


def read_dumps(
    case: Case,
    directory: Path | None,
    given: Mapping[str, object],
    reader: Reader,
    required: Iterable[str] | None = None,
    any_layout: bool = False,
) -> Dumps:
    """Every output that is there. Those in `required`, by default all, must be."""
    if "data" in given and "data" not in case.golden:
        given = {
            (next(iter(case.golden)) if name == "data" else name): source
            for name, source in given.items()
        }
    for name in set(given) - set(case.golden):
        raise MxkitError(f"this case has no output '{name}'; it has {', '.join(case.golden)}")
    if len(given) == 1 and reader.holds_several(archive := next(iter(given.values()))):
        given = dict.fromkeys(required or case.golden, archive) | dict(given)
    dumps = {}
    for name, golden in case.golden.items():
        path = directory and directory / file_name(name, "output")
        if name in given:
            dumps[name] = _read_foreign(case, name, given[name], reader, any_layout)
        elif path and path.is_file():
            dumps[name] = Reader(file_format="raw").dump(path, golden.spec, name)
        elif required is None or name in required:
            raise MxkitError(
                f"{path} is missing: run `exec`, or give --actual {name}=FILE"
                if path
                else (
                    f"the actual '{name}' is missing; on the command line, give --actual "
                    f"{name}=FILE"
                )
            )
    return dumps
