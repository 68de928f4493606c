"""One way in for every tensor and dump, whatever holds it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.arrays import from_object
from mxkit._files.npy import NPY_MAGIC, ZIP_MAGIC, npz_names, read_npy, read_npz
from mxkit._files.readmemh import Memory, decode_text, read_hex
from mxkit._files.safetensors import read_safetensors, safetensors_names
from mxkit._golden.formats import ELEMENT_FORMATS, FORMATS, VALUE_FORMATS
from mxkit._golden.tensor import Spec, Tensor, shape_text

FILE_FORMATS = ("npy", "npz", "safetensors", "raw", "hex")
_BY_SUFFIX = (
    {f".{name}": name for name in FILE_FORMATS}
    | {".bin": "raw"}
    | dict.fromkeys((".mem", ".memh", ".vmem", ".txt"), "hex")
)


def map_raw(path: Path, spec: Spec) -> Tensor:
    """A raw little-endian file, read as it is needed."""
    size = path.stat().st_size
    if size != spec.nbytes:
        raise MxkitError(f"{path} holds {size} bytes, but {spec} needs {spec.nbytes}")
    return Tensor.of(np.asarray(np.memmap(path, np.uint8, "r")), spec.dtype, spec.shape)


def _tensor_names(path: Path) -> list[str]:
    return npz_names(path) if path.suffix.lower() == ".npz" else safetensors_names(path)


def _split_name(source: str) -> tuple[Path, str | None]:
    """`FILE:NAME` picks a tensor."""
    whole = Path(source)
    for colon in [] if os.path.exists(whole) else re.finditer(":", source):
        if os.path.isfile(source[: colon.start()]):
            return Path(source[: colon.start()]), source[colon.end() :]
    if not whole.is_file():
        raise MxkitError(
            f"{source} is not a regular file" if whole.exists() else f"{source}: no such file"
        )
    return whole, None


@dataclass(frozen=True)
class Reader:
    tensor: str | None = None
    word_bits: int | None = None
    file_format: str | None = None

    def format_of(self, path: Path, spec: Spec | None = None) -> str:
        if self.file_format is not None:
            return self.file_format
        with path.open("rb") as stream:
            start = stream.read(4096)
        if not start:
            raise MxkitError(f"{path} is empty")
        named = _BY_SUFFIX.get(path.suffix.lower())
        fits_raw = spec is not None and spec.nbytes == path.stat().st_size
        if named == "raw" and fits_raw:
            return "raw"
        if start.startswith((NPY_MAGIC, ZIP_MAGIC)):
            return "npy" if start.startswith(NPY_MAGIC) else "npz"
        if start[4:10] == b'\0\0\0\0{"':
            return "safetensors"
        if named is not None:
            return named
        if not re.match(r"\s*(//|/\*|([@\w?]+(\s+|$)){4})", decode_text(start), re.ASCII):
            return "raw"
        if fits_raw:
            raise MxkitError(f"{path} could be raw or hex; say which with --file-format")
        return "hex"

    def holds_several(self, source: object) -> bool:
        """Whether it is a file of named tensors, with none picked."""
        if self.tensor is not None or not isinstance(source, str | os.PathLike):
            return False
        path, name = _split_name(os.fspath(source))
        return (
            name is None
            and path.suffix.lower() in (".npz", ".safetensors")
            and len(_tensor_names(path)) > 1
        )

    def _read(
        self, source: object, spec: Spec | None, fallback: str | None, what: str
    ) -> Tensor | Memory:
        if isinstance(source, Tensor):
            return source
        if not isinstance(source, str | os.PathLike):
            return from_object(source, what)
        path, name = _split_name(os.fspath(source))
        kind = self.format_of(path, spec)
        if kind == "npy":
            return read_npy(path)
        if kind in ("npz", "safetensors"):
            return (read_npz if kind == "npz" else read_safetensors)(
                path, name or self.tensor, fallback
            )
        if spec is None:
            raise MxkitError(f"{path} is read as {kind}, which needs --shape and --in-dtype")
        return map_raw(path, spec) if kind == "raw" else read_hex(path, spec, self.word_bits)

    def stored(self, source: object, spec: Spec | None, what: str) -> Tensor:
        """The tensor with the type and shape that its file gives it; `spec` if it gives none."""
        found = self._read(source, spec, None, what)
        if isinstance(found, Tensor):
            return found
        assert spec is not None
        if found.unknown is not None:
            item = int(np.flatnonzero(found.unknown)[0]) // spec.storage.itemsize
            place = [int(index) for index in np.unravel_index(item, spec.stored_shape)]
            raise MxkitError(f"{source}: the value at {place} is unknown (x, z or never given)")
        return Tensor.of(found.data, spec.dtype, spec.shape)

    def values(
        self, source: object, shape: tuple[int, ...] | None, dtype: str | None, what: str
    ) -> Tensor:
        return as_values(
            self.stored(source, Spec(dtype, shape) if shape and dtype else None, what),
            shape,
            dtype,
            what,
        )

    def dump(self, source: object, spec: Spec, name: str) -> Memory:
        """An output's bytes. A raw file of the wrong size is returned, for the report to say so."""
        if isinstance(source, str | os.PathLike):
            path = _split_name(os.fspath(source))[0]
            size = path.stat().st_size
            if size != spec.nbytes and (size == 0 or self.format_of(path, spec) == "raw"):
                return Memory(
                    np.asarray(np.memmap(path, np.uint8, "r")) if size else np.empty(0, np.uint8),
                    None,
                )
        found = self._read(source, spec, name, name)
        return (
            found
            if isinstance(found, Memory)
            else Memory(as_bits(found, spec, name, any_size=True).bytes, None)
        )


def as_values(
    tensor: Tensor, shape: tuple[int, ...] | None, dtype: str | None, what: str
) -> Tensor:
    """As bf16, fp16 or fp32. Bits take `dtype` as their type, and floats are rounded to it."""
    if shape is not None and Spec(tensor.dtype, shape).size != tensor.spec.size:
        raise MxkitError(
            f"{what} is {shape_text(tensor.shape)}, which cannot be read as {shape_text(shape)}"
        )
    if tensor.dtype.startswith("uint"):
        dtype = dtype or "bf16"
        if tensor.dtype != f"uint{FORMATS[dtype].bits}":
            raise MxkitError(
                f"{what} holds {tensor.dtype[4:]}-bit integers, which are not {dtype} bits; "
                "see --in-dtype"
            )
        tensor = Tensor.of(tensor.bits, dtype)
    elif tensor.dtype == "float64" and dtype is None:
        raise MxkitError(
            f"{what} holds float64; say what to round it to with --in-dtype fp32, bf16 or fp16"
        )
    # bf16 holds every element format exactly.
    tensor = tensor.converted(dtype or (tensor.dtype if tensor.dtype in VALUE_FORMATS else "bf16"))
    return Tensor.of(tensor.bits, tensor.dtype, shape or tensor.shape)


def as_bits(tensor: Tensor, spec: Spec, what: str, any_size: bool = False) -> Tensor:
    """The tensor's bytes as `spec`. Nothing is converted."""
    other_genre = tensor.dtype in ELEMENT_FORMATS and tensor.spec.storage == spec.storage
    if not (
        tensor.dtype == spec.dtype or tensor.dtype.startswith("uint") or (any_size and other_genre)
    ):
        raise MxkitError(
            f"{what} holds {tensor.dtype}, but {spec.dtype} or its bits as integers were expected"
        )
    if (
        spec.packed
        and tensor.dtype == "uint8"
        and tensor.spec.size == spec.size != spec.nbytes
        and tensor.bits.max() < 16
    ):
        return Tensor.from_codes(tensor.bits.reshape(spec.shape), spec.dtype)
    if tensor.spec.nbytes == spec.nbytes:
        return Tensor.of(tensor.bits, spec.dtype, spec.shape)
    if not any_size:
        raise MxkitError(f"{what} holds {tensor.spec.nbytes} bytes, but {spec} needs {spec.nbytes}")
    return tensor
