"""`.safetensors` files. The library's NumPy reader has neither bf16 nor FP8, hence this one."""

import json
import math
import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

from mxkit._errors import MxkitError
from mxkit._files.conversion import Unnamed
from mxkit._files.limits import (
    LONGEST_SAFETENSORS_HEADER,
    checked_shape,
    choose_tensor,
    read_json,
    refuse_pointer,
)
from mxkit._files.stored import Stored
from mxkit._golden.tensor import Spec, Tensor, shape_text
from mxkit._options.type_names import find_type
from mxkit._wording import printable

Filter: TypeAlias = Callable[[str], bool]
"""Which names are wanted."""

_UNTYPED = {f"U{bits}": f"uint{bits}" for bits in (8, 16, 32)} | {"F64": "float64"}
_SIGNED = {"int8": "uint8", "I16": "uint16", "I32": "uint32"}


def _read_header(path: Path, size: int) -> tuple[dict[str, Any], dict[str, Any], int]:
    """The tensors' entries, the metadata, and where the data starts."""
    with path.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if length > min(size - 8, LONGEST_SAFETENSORS_HEADER):
            raise MxkitError(
                f"{path} is truncated or not a safetensors file: the header claims {length} bytes; "
                f"the file has {size} and the limit is {LONGEST_SAFETENSORS_HEADER}"
            )
        try:
            header = json.loads(stream.read(length).decode())
        except (ValueError, RecursionError) as error:
            raise MxkitError(f"{path}: the safetensors header is not JSON ({error})") from None
    if not isinstance(header, dict):
        raise MxkitError(f"{path}: the safetensors header is not a JSON object")
    metadata = header.pop("__metadata__", None)
    return header, metadata if isinstance(metadata, dict) else {}, 8 + length


def _check_extents(path: Path, header: dict[str, Any], held: int) -> None:
    """The format demands that the tensors cover the data exactly, which exposes most damage."""
    extents = []
    for name, entry in header.items():
        offsets = entry.get("data_offsets") if isinstance(entry, dict) else None
        if not isinstance(offsets, list) or [type(offset) for offset in offsets] != [int, int]:
            raise MxkitError(
                f"{path}: the header's entry for '{printable(name)}' has no valid data_offsets"
            )
        extents.append(offsets)
    end = 0
    for first, last in sorted(extents):
        if first != end or last < first:
            raise MxkitError(f"{path}: the header's tensors overlap or leave a gap at byte {end}")
        end = last
    if end != held:
        raise MxkitError(
            f"{path} is {'truncated' if held < end else 'too long'}: its header promises "
            f"{end} bytes of data and it holds {held}"
        )


@lru_cache(maxsize=64)
def _type_of(word: str) -> str | None:
    return None if word.startswith("F6_") else _UNTYPED.get(word) or find_type(word)


def _stored(
    path: Path, name: str, entry: dict[str, Any], data_start: int, metadata: dict[str, Any]
) -> Stored:
    what, word = f"{path}:{printable(name)}", str(entry.get("dtype"))
    known = _type_of(word)
    width = re.fullmatch(r"BOOL|[A-Z]{1,2}([0-9]{1,3})(_\w{1,20})?", word, re.ASCII)
    if not (known or width):
        raise MxkitError(f"{what} holds {printable(word[:40])}, which mxkit does not read")
    checked = checked_shape(entry.get("shape"), what, may_be_empty=True)
    shape = checked if entry["shape"] else ()
    needed = (math.prod(shape) * int(width[1] or 8) + 7) // 8 if width else 0
    if known:
        needed = Spec(known, checked).nbytes
    first, last = entry["data_offsets"]
    if last - first != needed:
        raise MxkitError(
            f"{what}: {shape_text(checked)} {known or word} needs {needed} bytes, and the header "
            f"gives it {last - first}"
        )
    return Stored(path, name, known or word, shape, data_start + first, needed, metadata)


def list_safetensors(path: Path, wanted: Filter) -> list[Stored]:
    refuse_pointer(path)
    size = path.stat().st_size
    header, metadata, data_start = _read_header(path, size)
    _check_extents(path, header, size - data_start)
    return [
        _stored(path, name, header[name], data_start, metadata) for name in header if wanted(name)
    ]


def safetensors_names(path: Path) -> list[str]:
    return list(_read_header(path, path.stat().st_size)[0])


def as_it_is(stored: Stored) -> Tensor:
    """Integers keep only their width."""
    what = f"{stored.path}:{printable(stored.name)}"
    dtype = (_SIGNED | {"I64": "int64"}).get(stored.dtype, stored.dtype)
    if dtype.isupper():
        raise MxkitError(f"{what} holds {dtype}, which mxkit does not read")
    found = replace(stored, dtype=dtype, shape=checked_shape(stored.shape, what)).tensor()
    return Unnamed(found.spec, found.bits, is_signed=True) if stored.dtype in _SIGNED else found


def read_safetensors(path: Path, wanted: str | None, fallback: str | None) -> Tensor:
    name = choose_tensor(safetensors_names(path), wanted, fallback, str(path))
    return as_it_is(*list_safetensors(path, name.__eq__))


def shards_of(index: Path) -> dict[str, str]:
    """The file of each tensor."""
    try:
        shards = read_json(index)["weight_map"].items()
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
        raise MxkitError(f"{index} is not a safetensors index with a weight_map: {error}") from None
    return {name: str(shard) for name, shard in shards}


def list_sharded(index: Path, wanted: Filter) -> list[Stored]:
    """Only the shards that have a wanted tensor need be there."""
    promised: dict[str, list[str]] = {}
    for name, shard in shards_of(index).items():
        if wanted(name):
            promised.setdefault(shard, []).append(name)
    found: list[Stored] = []
    for shard, names in promised.items():
        if Path(shard).name != shard or not os.path.isfile(index.parent / shard):
            raise MxkitError(_misplaced(index, names[0], shard, "is no file beside it"))
        held = list_safetensors(index.parent / shard, wanted)
        for name in sorted(set(names) - {each.name for each in held}):
            raise MxkitError(_misplaced(index, name, shard, "does not have it"))
        found += held
    return found


def _misplaced(index: Path, name: str, shard: str, problem: str) -> str:
    return f"{index} puts '{printable(name)}' in {printable(shard)}, which {problem}"


def read_sharded(index: Path, wanted: str | None, fallback: str | None) -> Tensor:
    name = choose_tensor(list(shards_of(index)), wanted, fallback, str(index))
    return as_it_is(*list_sharded(index, name.__eq__))
