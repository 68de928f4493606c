"""The table of file formats that hold tensors and dumps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.checkpoints.checkpoint import open_checkpoint, read_stored
from mxkit._files.conversion import one_code_a_byte
from mxkit._files.npy import npz_names, read_npy, read_npz
from mxkit._files.placement import Placement
from mxkit._files.readmemh import read_hex
from mxkit._files.safetensors import read_safetensors, read_sharded, safetensors_names, shards_of
from mxkit._golden.choices import Entry, by_name
from mxkit._golden.tensor import Dump, Spec, Tensor
from mxkit._wording import spell

_Names = Callable[[Path], Iterable[str]]


@dataclass(frozen=True)
class Wanted:
    """What is to be read from a file."""

    path: Path
    name: str | None
    """The tensor that was picked."""
    fallback: str | None
    """For an output, its own name: the tensor to take from several if none was picked."""
    expected: Spec | None
    word_bits: int | None
    placement: Placement

    @property
    def spec(self) -> Spec:
        """For a format that stores neither type nor shape."""
        return needed_spec(self.expected, self.path)


def needed_spec(spec: Spec | None, what: object) -> Spec:
    if spec is None:
        needs = f"{spell('shape')} and {spell('in-dtype')}"
        raise MxkitError(f"{what} has neither type nor shape of its own, so it needs {needs}")
    return spec


@dataclass(frozen=True, kw_only=True)
class FileFormat(Entry):
    suffixes: tuple[str, ...]
    read: Callable[[Wanted], Tensor | Dump]
    names: _Names = lambda path: ()
    """Lists a file's tensors, if they have names."""
    placed: tuple[str, ...] = ("dtype",)
    """What a `Placement` may say of such a file."""


def map_bytes(path: Path) -> Dump:
    """A file's bytes, read as they are needed."""
    empty = path.stat().st_size == 0
    return Dump(np.empty(0, np.uint8) if empty else np.asarray(np.memmap(path, np.uint8, "r")))


def _read_raw(wanted: Wanted) -> Dump:
    whole, said = map_bytes(wanted.path), wanted.placement
    if not said.is_window:
        return whole
    start = said.offset or 0
    end = start + (said.length or wanted.spec.nbytes)
    if end > len(whole.data):
        raise MxkitError(
            f"{wanted.path} holds {len(whole.data)} bytes, but the tensor would end at byte {end}"
        )
    return Dump(whole.data[start:end])


def _read_hex(wanted: Wanted) -> Dump:
    """A testbench prints a lone result, such as an amax, as a number."""
    is_lone_output = wanted.fallback is not None and wanted.spec.size == 1
    return read_hex(wanted.path, wanted.spec, wanted.word_bits, wanted.placement, is_lone_output)


def as_tensor(dump: Dump, spec: Spec, what: object) -> Tensor:
    if not (dump := one_code_a_byte(dump, spec)).fits(spec):
        raise MxkitError(f"{what} holds {len(dump.data)} bytes, but {spec} needs {spec.nbytes}")
    if dump.unknown is not None:
        item = int(np.flatnonzero(dump.unknown)[0]) // spec.storage.itemsize
        place = [int(index) for index in np.unravel_index(item, spec.stored_shape)]
        raise MxkitError(f"{what}: the value at {place} is unknown (x, z or never given)")
    return Tensor.of(dump.data, spec.dtype, spec.shape)


def _of_several(
    name: str, suffix: str, read: Callable[[Path, str | None, str | None], Tensor], names: _Names
) -> FileFormat:
    """A format that holds several tensors, of which `read` picks one."""
    return FileFormat(
        name, suffixes=(suffix,), read=lambda w: read(w.path, w.name, w.fallback), names=names
    )


FILE_FORMATS = by_name(
    FileFormat("npy", suffixes=(".npy",), read=lambda wanted: read_npy(wanted.path)),
    _of_several("npz", ".npz", read_npz, npz_names),
    _of_several("safetensors", ".safetensors", read_safetensors, safetensors_names),
    _of_several("index", ".index.json", read_sharded, shards_of),
    _of_several("model", ".gguf", read_stored, lambda path: open_checkpoint(path).stored),
    FileFormat("raw", suffixes=(".raw", ".bin"), read=_read_raw, placed=("offset", "length")),
    FileFormat(
        "hex",
        suffixes=(".hex", ".mem", ".memh", ".vmem", ".txt"),
        read=_read_hex,
        placed=("word-bits", "byte-order", "base", "offset", "length"),
    ),
)
RAW, HEX, MODEL = (FILE_FORMATS[name] for name in ("raw", "hex", "model"))
