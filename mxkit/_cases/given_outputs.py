"""What the caller gives as actual outputs: a weight or an archive may stand for several."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from mxkit._compare import stored
from mxkit._compare.decoded.given import VALUES, needed_beside_values, takes_values
from mxkit._compare.reference import Reference
from mxkit._errors import MxkitError
from mxkit._files.arrays import holds_wide_floats
from mxkit._files.placement import locate
from mxkit._files.reader import Reader
from mxkit._golden.formats import VALUE_FORMATS
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Tensors
from mxkit._wording import printable

Sources: TypeAlias = dict[str, object]
"""By output: a file, an array or bytes."""

_MOST_NAMED = 5


def _as_bytes(tensors: Tensors) -> Sources:
    return {name: each.bytes.tobytes() for name, each in tensors.items()}


def _with_stored_scales(
    reference: Reference, given: Sources, reader: Reader, any_format: bool
) -> tuple[Reference, Sources]:
    """Codes from a checkpoint never come without the tensor scale that it has for them."""
    source = given.get("data")
    if "scale" not in given and stored.takes_quantized(reference):
        found = source if isinstance(source, Quantized) else reader.quantized(source)
        if found is not None:
            reference, tensors = stored.as_outputs(reference, found, any_format)
            return reference, given | _as_bytes(tensors)
    if isinstance(source, Quantized):
        raise MxkitError(
            "a Quantized can be compared only with a block quantiser's case, and no scale beside it"
        )
    multiplier, divisor = reader.tensor_scale(source)
    scale = reference.tensors.get("scale")
    if multiplier is not None and scale and scale.spec.size == 1 and scale.dtype in VALUE_FORMATS:
        return reference, {"scale": [multiplier]} | given
    reference, tensors = stored.as_tensor_scale(reference, multiplier, divisor)
    return reference, _as_bytes(tensors) | given


def _is_one_number(path: Path, name: str, reader: Reader) -> bool:
    try:
        return reader.stored(f"{path}:{name}", None, name).spec.size == 1
    except MxkitError:
        return False


def _refuse_unused(path: Path, unused: list[str], lacking: list[str], reader: Reader) -> None:
    """A wrong output must not pass because its name is not mxkit's."""
    if lacking == [stored.TENSOR_SCALE]:
        unused = [name for name in unused if _is_one_number(path, name, reader)]
    if unused and lacking:
        more = ["..."] if len(unused) > _MOST_NAMED else []
        shown = ", ".join([*map(printable, unused[:_MOST_NAMED]), *more])
        raise MxkitError(
            f"{path} lacks {', '.join(lacking)}, and its other tensors ({shown}) would go "
            f"unchecked. Give each output its tensor, as {path}:NAME, or rename or remove the rest"
        )


def _with_archives(names: list[str], given: Sources, reader: Reader) -> Sources:
    """An archive that has one output under its own name gives all the others that it has."""
    found, picked = dict(given), set()
    whole: dict[Path, list[str]] = {}
    for output, source in given.items():
        if isinstance(source, str | os.PathLike):
            path, pick, placement = locate(source)
            pick = pick or reader.tensor
            picked.add((path, pick))
            if pick in (None, output) and not placement.is_window:
                held = reader.names_in(path)
                found = {name: f"{path}:{name}" for name in names if name in held} | found
                whole |= {path: held} if pick is None else {}
    for path, held in whole.items():
        unused = [name for name in held if name not in names and (path, name) not in picked]
        _refuse_unused(path, unused, [name for name in names if name not in found], reader)
    return found


def by_name(reference: Reference, result: object) -> Mapping[str, object]:
    """From a dict, a tuple in the case's order, or the main output alone.

    Floats in the place of a quantiser's codes are its decoded values.
    """
    if isinstance(result, Mapping):
        return result
    names = list(reference.tensors)
    parts = list(result) if isinstance(result, tuple) else [result]
    if isinstance(result, list) and any(getattr(each, "ndim", 0) for each in result[:1]):
        parts = result
    if parts and takes_values(reference) and holds_wide_floats(parts[0]):
        names = [VALUES, *(needed_beside_values(reference) or names[1:])]
    if len(parts) > len(names):
        raise MxkitError(f"there are {len(parts)} outputs, but the case has {', '.join(names)}")
    return (
        {"data": result} if isinstance(result, Quantized) else dict(zip(names, parts, strict=False))
    )


def by_output(
    reference: Reference, actual: Mapping[str, object], reader: Reader, any_format: bool
) -> tuple[Reference, Sources]:
    """What to compare with, which may have gained a tensor scale, and each output's own source."""
    reference, given = _with_stored_scales(reference, dict(actual), reader, any_format)
    names = list(reference.tensors)
    if "data" not in names:
        if {"data", names[0]} <= given.keys():
            raise MxkitError(f"'{names[0]}' is given twice: `data` stands for it here")
        given = {(names[0] if name == "data" else name): source for name, source in given.items()}
    values = {VALUES: given.pop(VALUES)} if VALUES in given and takes_values(reference) else {}
    may_gain = reference.makes_tensor_scale and stored.TENSOR_SCALE not in names
    names += [stored.TENSOR_SCALE] * may_gain
    for name in sorted(given.keys() - names):
        raise MxkitError(f"this case has no output '{name}'; it has {', '.join(reference.tensors)}")
    given = _with_archives(names, given, reader)
    if may_gain and stored.TENSOR_SCALE in given:
        reference = reference.with_tensor_scale()
    return reference, given | values
