"""`.safetensors` files. The library's NumPy reader has neither bf16 nor FP8, hence this one."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.limits import (
    LONGEST_SAFETENSORS_HEADER,
    checked_shape,
    choose_tensor,
    refuse_pointer,
)
from mxkit._golden.names import find_type
from mxkit._golden.tensor import Spec, Tensor

_UNTYPED = {f"{sign}{bits}": f"uint{bits}" for sign in "UI" for bits in (8, 16, 32)} | {
    "F64": "float64"
}


def _read_header(path: Path, size: int) -> tuple[dict[str, Any], int]:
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
    header.pop("__metadata__", None)
    return header, 8 + length


def _check_extents(path: Path, header: dict[str, Any], held: int) -> None:
    """The format demands that the tensors cover the data exactly, which exposes most damage."""
    extents = []
    for name, entry in header.items():
        offsets = entry.get("data_offsets") if isinstance(entry, dict) else None
        if not isinstance(offsets, list) or [type(offset) for offset in offsets] != [int, int]:
            raise MxkitError(f"{path}: the header's entry for '{name}' has no valid data_offsets")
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


def safetensors_names(path: Path) -> list[str]:
    return list(_read_header(path, path.stat().st_size)[0])


def read_safetensors(path: Path, wanted: str | None, fallback: str | None) -> Tensor:
    size = path.stat().st_size
    header, data_start = _read_header(path, size)
    _check_extents(path, header, size - data_start)
    name = choose_tensor(list(header), wanted, fallback, str(path))
    entry, what = header[name], f"{path}:{name}"
    stored = str(entry.get("dtype"))
    dtype = _UNTYPED.get(stored) or find_type(stored)
    if dtype is None or stored.startswith("F6"):
        raise MxkitError(f"{what} holds {stored[:40]}, which mxkit does not read")
    spec = Spec(dtype, checked_shape(entry.get("shape"), what))
    first, last = entry["data_offsets"]
    if last - first != spec.nbytes:
        raise MxkitError(
            f"{what}: {spec} needs {spec.nbytes} bytes, and the header gives it {last - first}"
        )
    return Tensor.of(
        np.fromfile(path, np.uint8, spec.nbytes, offset=data_start + first), dtype, spec.shape
    )


def _shards(index: Path) -> dict[str, str]:
    try:
        if index.stat().st_size > LONGEST_SAFETENSORS_HEADER:
            raise ValueError(f"it is above the limit of {LONGEST_SAFETENSORS_HEADER} bytes")
        shards = dict(json.loads(index.read_bytes())["weight_map"].items())
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
        raise MxkitError(f"{index} is not a safetensors index with a weight_map: {error}") from None
    return shards


def index_names(index: Path) -> list[str]:
    return list(_shards(index))


def read_sharded(index: Path, wanted: str | None, fallback: str | None) -> Tensor:
    shards = _shards(index)
    name = choose_tensor(list(shards), wanted, fallback, str(index))
    shard = str(shards[name])
    if Path(shard).name != shard or not (index.parent / shard).is_file():
        raise MxkitError(f"{index} puts '{name}' in {shard}, which is no file beside it")
    refuse_pointer(index.parent / shard)
    return read_safetensors(index.parent / shard, name, None)
