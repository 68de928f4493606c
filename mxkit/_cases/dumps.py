"""Finding a case's actual outputs: in its directory, or wherever the caller says."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from mxkit._cases.directory import file_name
from mxkit._compare.reference import Reference
from mxkit._compare.stored import as_outputs, takes_quantized
from mxkit._errors import MxkitError
from mxkit._files.formats import map_bytes
from mxkit._files.reader import Reader
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Dump, Dumps
from mxkit._wording import either, spell, warn


def _read_given(
    reference: Reference, name: str, source: object, reader: Reader, any_layout: bool
) -> Dump:
    """A file of the wrong size is refused, unless it holds scales and `any_layout` is true."""
    spec, others = reference.tensors[name].spec, reference.other_layouts(name)
    try:
        dump = reader.dump(source, spec, name)
    except MxkitError as error:
        for other in others.values() if any_layout else ():
            try:
                return reader.dump(source, other, name)
            except MxkitError:
                continue
        raise error from None
    view, size = reference.view_of(name), len(dump.data)
    any_size = any_layout and view and name == view.scale_name and size
    if dump.fits(spec) or any_size or not isinstance(source, str | os.PathLike):
        return dump
    problem = f"{source} holds {size} bytes, but {name} ({spec}) needs {spec.nbytes}"
    for layout, other in others.items():
        if dump.fits(other):
            problem += f"; that is the size of {spell('scale-layout', layout)}, "
            raise MxkitError(f"{problem}which `identify` can confirm")
    raise MxkitError(problem)


def with_weight_apart(
    reference: Reference, given: Mapping[str, object], reader: Reader
) -> tuple[Reference, Mapping[str, object]]:
    """A quantised tensor that is given as the data stands for its codes and all its scales."""
    source = given.get("data")
    if "scale" not in given and takes_quantized(reference):
        found = source if isinstance(source, Quantized) else reader.quantized(source)
        if found is not None:
            reference, tensors = as_outputs(reference, found)
            parts = {name: each.bytes.tobytes() for name, each in tensors.items()}
            return reference, {**given, **parts}
    if isinstance(source, Quantized):
        raise MxkitError("a quantised tensor stands alone for a block quantiser's data and scale")
    if reader.tensor_scale(source) != (None, None):
        warn(f"{source} has a tensor scale, which is not checked when outputs are given one by one")
    return reference, given


def golden_itself(directory: Path, sources: Iterable[object]) -> list[str]:
    """Those that are one of the case's golden files, under whatever name."""
    goldens = [path for path in directory.glob("*golden.*") if path.suffix in (".bin", ".hex")]
    paths = (Path(source) for source in sources if isinstance(source, str | os.PathLike))
    return [
        f"{path} is the case's own {golden.name}"
        for path in paths
        for golden in goldens
        if path.is_file() and golden.is_file() and path.samefile(golden)
    ]


def _missing(name: str, path: Path | None) -> MxkitError:
    remedy = either(shell=f"give --actual {name}=FILE", python="give it in `actual`")
    if path is None:
        return MxkitError(f"the actual '{name}' is missing; {remedy}")
    return MxkitError(
        f"{path} is missing: run `{either(shell='exec', python='execute')}`, or {remedy}"
    )


def read_dumps(
    reference: Reference,
    directory: Path | None,
    given: Mapping[str, object],
    reader: Reader,
    required: Collection[str] | None = None,
    any_layout: bool = False,
) -> Dumps:
    """Every output that is there. Those in `required`, by default all, must be."""
    names = list(reference.tensors)
    if "data" not in names:
        if {"data", names[0]} <= given.keys():
            raise MxkitError(f"'{names[0]}' is given twice: `data` stands for it here")
        given = {(names[0] if name == "data" else name): source for name, source in given.items()}
    for name in sorted(given.keys() - names):
        raise MxkitError(f"this case has no output '{name}'; it has {', '.join(names)}")
    if len(given) == 1 and (held := reader.names_in(archive := next(iter(given.values())))):
        wanted = (name for name in names if name in held or name in (required or names))
        given = dict.fromkeys(wanted, archive) | dict(given)
    dumps = {}
    for name in names:
        path = directory and directory / file_name(name, "output")
        if name in given:
            dumps[name] = _read_given(reference, name, given[name], reader, any_layout)
        elif path and path.is_file():
            dumps[name] = map_bytes(path)
        elif required is None or name in required:
            raise _missing(name, path)
    return dumps
