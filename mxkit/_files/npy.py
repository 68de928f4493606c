"""`.npy` and `.npz` files. NumPy parses the header, sizes are checked here, nothing unpickles."""

import io
import math
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from mxkit._errors import MxkitError
from mxkit._files.arrays import from_numpy
from mxkit._files.limits import LONGEST_NPY_HEADER, MOST_DEFLATE_RATIO, checked_shape, choose_tensor
from mxkit._golden.chunks import chunks
from mxkit._golden.tensor import Tensor

_HEADER_READERS = {
    (1, 0): npy_format.read_array_header_1_0,
    (2, 0): npy_format.read_array_header_2_0,
    (3, 0): npy_format.read_array_header_2_0,
}


def _read_stream(stream: io.BufferedIOBase, size: int, what: str) -> Tensor:
    start = stream.read(LONGEST_NPY_HEADER)
    # ml_dtypes calls e5m2 a float of one byte, which NumPy cannot read back.
    header = io.BytesIO(re.sub(rb"'[<|]f1'", b"'|u1'", start))
    try:
        with warnings.catch_warnings(action="ignore"):
            if not (read_header := _HEADER_READERS.get(npy_format.read_magic(header))):
                raise ValueError("unknown version")
            shape, fortran, dtype = read_header(header, max_header_size=LONGEST_NPY_HEADER)
    except Exception as error:  # It parses Python, and passes on whatever that raises.
        raise MxkitError(
            f"{what} is not a .npy file, or its header is damaged: {str(error)[:120]}"
        ) from None
    if dtype.hasobject:
        raise MxkitError(f"{what} holds pickled Python objects, which mxkit never loads")
    if dtype.shape or not dtype.itemsize:
        raise MxkitError(f"{what} holds {dtype}, which is not a number")
    shape, first = checked_shape(shape, what), stream.seek(header.tell())
    needed = math.prod(shape) * dtype.itemsize
    if needed != size - first:
        raise MxkitError(
            f"{what} is {'too long' if needed < size - first else 'truncated'}: its header "
            f"promises {needed} bytes of data and it holds {size - first}"
        )
    data = np.empty(needed, np.uint8)
    # Read at once, a member of a zip file would be in memory twice.
    for part in chunks(needed, 1 << 20):
        if stream.readinto(data[part].data) != part.stop - part.start:
            raise MxkitError(f"{what} is truncated: it ends before the {needed} bytes of its data")
    array = data.view(dtype).reshape(shape, order="F" if fortran else "C")
    if not dtype.isnative:
        array = array.byteswap(inplace=True).view(dtype.newbyteorder("="))
    tensor = from_numpy(array, what)
    return tensor if start.startswith(header.getvalue()[:first]) else Tensor.of(tensor.bits, "e5m2")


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
        arrays = (each for each in archive.infolist() if each.filename.endswith(".npy"))
        members = {each.filename.removesuffix(".npy"): each for each in arrays}
        if not members and any(name.endswith(".pkl") for name in archive.namelist()):
            raise MxkitError(
                f"{path} is a pickle, which mxkit never loads; save it as .safetensors"
            )
        name = choose_tensor(list(members), wanted, fallback, str(path))
        member = members[name]
        ratios = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: MOST_DEFLATE_RATIO}
        if (ratio := ratios.get(member.compress_type)) is None:
            raise MxkitError(f"{path}: '{name}' is compressed in a way that NumPy does not write")
        if member.file_size > ratio * min(member.compress_size, path.stat().st_size):
            raise MxkitError(
                f"{path}: '{name}' claims {member.file_size} bytes, more than the file can hold"
            )
        with archive.open(member) as stream:
            assert isinstance(stream, io.BufferedIOBase)
            return _read_stream(stream, member.file_size, f"{path}:{name}")
