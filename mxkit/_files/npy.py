"""`.npy` and `.npz` files. NumPy parses the header, sizes are checked here, nothing unpickles."""

import io
import math
import re
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from mxkit._errors import MxkitError
from mxkit._files.arrays import from_numpy
from mxkit._files.limits import LONGEST_NPY_HEADER, MOST_DEFLATE_RATIO, checked_shape, choose_tensor
from mxkit._golden.chunks import chunks
from mxkit._golden.tensor import Tensor

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK\x03\x04"


def _read_stream(stream: IO[bytes], size: int, what: str) -> Tensor:
    start = stream.read(12)
    if start[:6] != NPY_MAGIC or start[6:8] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise MxkitError(f"{what} is not a .npy file of version 1, 2 or 3")
    first_version = start[6] == 1
    header_bytes = int.from_bytes(start[8:10] if first_version else start[8:], "little")
    if header_bytes > min(size, LONGEST_NPY_HEADER):
        raise MxkitError(
            f"{what}: the header claims {header_bytes} bytes; the file has {size} and the "
            f"limit is {LONGEST_NPY_HEADER}"
        )
    stream.seek(8)
    header = stream.read((2 if first_version else 4) + header_bytes)
    # ml_dtypes calls e5m2 a float of one byte, which NumPy cannot read back.
    readable = re.sub(rb"'[<|]f1'", b"'|u1'", header)
    read_header = (
        npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            shape, fortran, dtype = read_header(
                io.BytesIO(readable), max_header_size=LONGEST_NPY_HEADER
            )
    except (
        ValueError,
        TypeError,
        IndexError,
        SyntaxError,
        RecursionError,
        tokenize.TokenError,
    ) as error:
        raise MxkitError(
            f"{what}: the .npy header is damaged or names an unknown type ({str(error)[:120]})"
        ) from None
    if dtype.hasobject:
        raise MxkitError(f"{what} holds pickled Python objects, which mxkit never loads")
    if dtype.shape or not dtype.itemsize:
        raise MxkitError(f"{what} holds {dtype}, which is not a number")
    shape = checked_shape(shape, what)
    needed, held = math.prod(shape) * dtype.itemsize, size - stream.tell()
    if needed != held:
        raise MxkitError(
            f"{what} is {'truncated' if held < needed else 'too long'}: its header promises "
            f"{needed} bytes of data and it holds {held}"
        )
    data = np.empty(needed, np.uint8)
    for part in chunks(needed, 1 << 22):
        piece = stream.read(part.stop - part.start)
        if len(piece) != part.stop - part.start:
            raise MxkitError(f"{what} is truncated: it ends before the {needed} bytes of its data")
        data[part] = np.frombuffer(piece, np.uint8)
    array = data.view(dtype).reshape(shape, order="F" if fortran else "C")
    if not dtype.isnative and dtype.names is None:
        array = array.byteswap(inplace=True).view(dtype.newbyteorder("="))
    tensor = from_numpy(array, what)
    return tensor if readable == header else Tensor.of(tensor.bits, "e5m2")


def read_npy(path: Path) -> Tensor:
    with path.open("rb") as stream:
        return _read_stream(stream, path.stat().st_size, str(path))


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise MxkitError(f"{path} is a damaged or truncated .npz file: {error}") from None


def npz_names(path: Path) -> list[str]:
    with _archive(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def read_npz(path: Path, wanted: str | None, fallback: str | None) -> Tensor:
    with _archive(path) as archive:
        members = {
            info.filename.removesuffix(".npy"): info
            for info in archive.infolist()
            if info.filename.endswith(".npy")
        }
        if not members and any(name.endswith(".pkl") for name in archive.namelist()):
            raise MxkitError(
                f"{path} is a pickle, which mxkit never loads; save it as .safetensors"
            )
        name = choose_tensor(list(members), wanted, fallback, str(path))
        member = members[name]
        ratio = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: MOST_DEFLATE_RATIO}.get(
            member.compress_type
        )
        if ratio is None:
            raise MxkitError(f"{path}: '{name}' is compressed in a way that NumPy does not write")
        if member.file_size > ratio * min(member.compress_size, path.stat().st_size):
            raise MxkitError(
                f"{path}: '{name}' claims {member.file_size} bytes, more than the file can hold"
            )
        with archive.open(member) as stream:
            return _read_stream(stream, member.file_size, f"{path}:{name}")
