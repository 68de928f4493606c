"""A tensor as it is stored, and how 4-bit codes share bytes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mxkit._golden.cast import encode
from mxkit._golden.formats import FORMATS, Array, decode

CHUNK = 1 << 16
"""Elements worked on at once: few enough that the temporaries stay in cache."""

NIBBLE_ORDERS = ("low-first", "high-first", "split")


def chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


@dataclass(frozen=True)
class Spec:
    """A type and a shape in elements. The type is a format, `e8m0`, or NumPy's name for it."""

    dtype: str
    shape: tuple[int, ...]

    @property
    def packed(self) -> bool:
        return self.dtype in FORMATS and FORMATS[self.dtype].bits == 4

    @property
    def storage(self) -> np.dtype[Any]:
        if self.dtype in FORMATS:
            return FORMATS[self.dtype].storage
        return np.dtype(np.uint8 if self.dtype == "e8m0" else self.dtype)

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (*self.shape[:-1], (self.shape[-1] + 1) // 2) if self.packed else self.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.stored_shape) * self.storage.itemsize

    def __str__(self) -> str:
        return f"{shape_text(self.shape)} {self.dtype}"


@dataclass(frozen=True)
class Tensor:
    spec: Spec
    bits: Array
    """C-ordered, of `spec.stored_shape` and `spec.storage`."""

    @staticmethod
    def of(bits: Array, dtype: str, shape: tuple[int, ...] | None = None) -> "Tensor":
        spec = Spec(dtype, bits.shape if shape is None else shape)
        flat = np.ascontiguousarray(bits).reshape(-1)
        return Tensor(spec, flat.view(spec.storage).reshape(spec.stored_shape))

    @staticmethod
    def from_values(values: Array, dtype: str) -> "Tensor":
        return Tensor.from_codes(encode(values, dtype), dtype)

    @staticmethod
    def from_codes(codes: Array, dtype: str, order: str = "low-first", block: int = 32) -> "Tensor":
        packed = Spec(dtype, codes.shape).packed
        return Tensor.of(pack(codes, order, block) if packed else codes, dtype, codes.shape)

    @property
    def dtype(self) -> str:
        return self.spec.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape

    @property
    def bytes(self) -> Array:
        return self.bits.reshape(-1).view(np.uint8)

    def codes(self, order: str = "low-first", block: int = 32) -> Array:
        return unpack(self.bits, self.shape[-1], order, block) if self.spec.packed else self.bits

    def values(self) -> Array:
        return decode(self.codes(), self.dtype)

    def converted(self, dtype: str) -> "Tensor":
        """The values rounded to a value type."""
        if dtype == self.dtype:
            return self
        source = self.codes().reshape(-1)
        result = np.empty(source.size, FORMATS[dtype].storage)
        for part in chunks(source.size):
            values = source[part] if self.dtype == "float64" else decode(source[part], self.dtype)
            result[part] = encode(values, dtype)
        return Tensor.of(result, dtype, self.shape)


def nibble_places(columns: Array, length: int, order: str, block: int) -> Array:
    """Where columns of a row of `length` land: twice the byte, plus one for the high nibble."""
    if order != "split":
        return columns ^ 1 if order == "high-first" else columns
    start = columns // block * block
    half = (np.minimum(block, length - start) + 1) // 2
    return np.asarray(start + 2 * ((columns - start) % half) + (columns - start) // half)


def _tiles(rows: int, length: int, block: int) -> Iterator[tuple[slice, slice, slice]]:
    """Rows, columns and those columns' bytes, a chunk of whole blocks at a time."""
    for columns in chunks(length, CHUNK // block * block):
        for some in chunks(rows, max(1, CHUNK // length)):
            yield some, columns, slice(columns.start // 2, (columns.stop + 1) // 2)


def pack(codes: Array, order: str = "low-first", block: int = 32) -> Array:
    length = codes.shape[-1]
    rows = codes.reshape(-1, length)
    packed = np.empty((len(rows), (length + 1) // 2), np.uint8)
    for some, columns, places in _tiles(len(rows), length, block):
        nibbles = tile = np.ascontiguousarray(rows[some, columns])
        width = tile.shape[1]
        if order != "low-first" or width % 2:
            nibbles = np.zeros((len(tile), width + width % 2), np.uint8)
            nibbles[:, nibble_places(np.arange(width), width, order, block)] = tile
        pairs = nibbles.view(np.uint16)
        packed[some, places] = pairs | (pairs >> 4)
    return packed.reshape(*codes.shape[:-1], -1)


def unpack(packed: Array, length: int, order: str = "low-first", block: int = 32) -> Array:
    rows = packed.reshape(-1, packed.shape[-1])
    codes = np.empty((len(rows), length), np.uint8)
    for some, columns, places in _tiles(len(rows), length, block):
        pairs = rows[some, places].astype(np.uint16)
        nibbles = ((pairs | (pairs << 4)) & 0x0F0F).view(np.uint8)
        width = columns.stop - columns.start
        in_order = order == "low-first"
        codes[some, columns] = nibbles[
            :, slice(width) if in_order else nibble_places(np.arange(width), width, order, block)
        ]
    return codes.reshape(*packed.shape[:-1], length)
