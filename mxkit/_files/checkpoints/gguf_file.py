"""GGUF files. The `gguf` package reads their headers."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mxkit._errors import MxkitError, needing
from mxkit._files.limits import checked_shape
from mxkit._files.stored import Stored
from mxkit._wording import printable

MAGIC = b"GGUF"
_TYPES = {"F32": "fp32", "F16": "fp16", "BF16": "bf16", "F64": "float64"}


class Gguf(NamedTuple):
    tensors: list[Stored]
    metadata: dict[str, Any]
    """Without its arrays."""


@cache
def _reader() -> Callable[[Path], Any]:
    """The package's, but it stops at the file's end, and does not keep a vocabulary's strings."""
    with needing("gguf", "a GGUF file"):
        from gguf import GGUFReader, GGUFValueType

    class Reader(GGUFReader):
        def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
            self._reach(int(offset) + int(count) * np.dtype(dtype).itemsize)
            return super()._get(offset, dtype, count, override_order)

        def _reach(self, end: int) -> None:
            if end > len(self.data):
                raise EOFError(f"it needs {end} bytes or more, and has {len(self.data)}")

        def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
            if raw_type != GGUFValueType.ARRAY or self.byte_order == "S":
                return super()._get_field_parts(orig_offs, raw_type)
            kind = GGUFValueType(self._get(orig_offs, np.uint32)[0])
            count, end = int(self._get(orig_offs + 4, np.uint64)[0]), orig_offs + 12
            self._reach(end + count)
            if scalar := self.gguf_scalar_to_np.get(kind):
                end += count * np.dtype(scalar).itemsize
            elif kind == GGUFValueType.STRING:
                text = self.data.data
                for _ in range(count):
                    end += 8 + int.from_bytes(text[end : end + 8], "little")
                    self._reach(end)
            else:
                for _ in range(count):
                    end += self._get_field_parts(end, kind)[0]
            return end - orig_offs, [], [], [GGUFValueType.ARRAY]

    return Reader


def _read(path: Path) -> Gguf:
    try:
        with np.errstate(over="raise"):
            reader = _reader()(path)
        metadata = {name: each.contents() for name, each in reader.fields.items() if each.data}
    except EOFError as error:
        raise MxkitError(f"{path} is truncated: {error}") from None
    except (ValueError, LookupError, ArithmeticError, RecursionError) as error:
        raise MxkitError(f"{path} is not a valid GGUF file: {printable(str(error))}") from None
    if reader.byte_order == "S":
        raise MxkitError(f"{path} is big-endian, which mxkit does not read")
    tensors, end = [], 0
    for each in sorted(reader.tensors, key=lambda each: each.data_offset):
        what, kind = f"{path}:{printable(each.name)}", each.tensor_type.name
        if each.data_offset < end:
            raise MxkitError(f"{what} overlaps the tensor before it")
        shape = checked_shape(each.shape.tolist()[::-1], what, may_be_empty=True)
        dtype, end = _TYPES.get(kind, kind), each.data_offset + each.n_bytes
        tensors.append(Stored(path, each.name, dtype, shape, each.data_offset, each.n_bytes))
    return Gguf(tensors, metadata)


def split_files(path: Path) -> list[Path]:
    """All the parts of a model that was split, given any one."""
    if not (split := re.fullmatch(r"(.*)-[0-9]{5}-of-([0-9]{5})\.gguf", path.name)):
        return [path]
    numbers = range(1, max(int(split[2]), 1) + 1)
    return [path.with_name(f"{split[1]}-{each:05}-of-{split[2]}.gguf") for each in numbers]


def read_gguf(path: Path) -> Gguf:
    for each in (files := split_files(path)):
        if not each.is_file():
            raise MxkitError(f"{path} is one of {len(files)} parts, and {each.name} is missing")
    parts = list(map(_read, files))
    return Gguf([each for part in parts for each in part.tensors], parts[0].metadata)
