"""Finding a case's actual outputs: in its directory, or wherever the caller says."""

import itertools
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mxkit._cases.decoded_values import read_values
from mxkit._cases.directory import file_name
from mxkit._compare.decoded.given import VALUES, needed_beside_values, takes_values
from mxkit._compare.reference import Reference
from mxkit._errors import MxkitError
from mxkit._files.formats import map_bytes
from mxkit._files.placement import locate
from mxkit._files.reader import Reader
from mxkit._golden.tensor import Dump, Dumps
from mxkit._wording import either, spell


def _read_given(
    reference: Reference, name: str, source: object, reader: Reader, any_layout: bool
) -> Dump:
    """A file of the wrong size is refused, unless it holds scales and `any_layout` is true."""
    spec, others = reference.tensors[name].spec, reference.other_layouts(name)
    try:
        dump = reader.dump(source, spec, name)
    except MxkitError as error:
        for other in others.values() if any_layout else ():
            with suppress(MxkitError):
                return reader.dump(source, other, name)
        raise error from None
    view, size = reference.view_of(name), len(dump.data)
    any_size = any_layout and view and name == view.scale_name and view.scaling.scale_byte and size
    if dump.fits(spec) or any_size or not isinstance(source, str | os.PathLike):
        return dump
    problem = f"{source} holds {size} bytes, but {name} ({spec}) needs {spec.nbytes}"
    for layout, other in others.items():
        if dump.fits(other):
            problem += f"; that is the size of {spell('scale-layout', layout)}, "
            raise MxkitError(f"{problem}which `identify` can confirm")
    if spec.packed and size == spec.size:
        problem += "; pack two codes to a byte, low nibble first, or save them as .npy"
    raise MxkitError(problem)


def refuse_golden_itself(directory: Path, sources: Iterable[object]) -> None:
    """Under whatever name or link, and whatever follows the name."""
    goldens = [path for path in directory.glob("*golden.*") if path.suffix in (".bin", ".hex")]
    paths = (locate(each).path for each in sources if isinstance(each, str | os.PathLike))
    for path, golden in itertools.product(paths, goldens):
        if path.is_file() and golden.is_file() and path.samefile(golden):
            raise MxkitError(
                f"{path} is the case's own {golden.name}, so a match would prove nothing; give the "
                "file that your kernel wrote"
            )


def refuse_other_types(reference: Reference, dumps: Dumps) -> None:
    """Equal bytes would stand for different values in another type."""
    for name, dump in dumps.items():
        own = reference.tensors[name].dtype if name in reference.tensors else dump.dtype
        if dump.dtype not in (None, own):
            raise MxkitError(
                f"the actual {name} is {dump.dtype}, but the case makes {own}; make a case of that "
                "format, or let `identify` find one"
            )


def _missing(name: str, path: Path | None) -> MxkitError:
    remedy = either(shell=f"give --actual {name}=FILE", python="give it with the others")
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
    """Every output that is there. Those in `required`, by default all, must be.

    Decoded values stand for all of a quantiser's outputs.
    """
    dumps = {}
    if VALUES in given and takes_values(reference):
        dumps[VALUES] = read_values(given[VALUES], reference.views[0].data.shape, reader)
        directory, required = None, needed_beside_values(reference)
    for name in reference.tensors:
        path = directory and directory / file_name(name, "output")
        if name in given:
            dumps[name] = _read_given(reference, name, given[name], reader, any_layout)
        elif path and path.is_file():
            dumps[name] = map_bytes(path)
        elif required is None or name in required:
            raise _missing(name, path)
    return dumps
