"""How 4-bit codes share bytes. A nibble's place is twice its byte, plus one for the high half."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mxkit._golden.chunks import CHUNK, chunks
from mxkit._golden.formats import Array

NibbleOrder: TypeAlias = Callable[[int], Array]
"""The place of each element of a block that has this many."""


def low_first(width: int) -> Array:
    return np.arange(width)


@dataclass(frozen=True)
class Packing:
    """An order, applied to each `block` elements of a row. An odd row ends in a zero nibble."""

    order: NibbleOrder = low_first
    block: int = 32

    def places(self, columns: Array, length: int) -> Array:
        """Where these columns of a row of `length` land."""
        return self._through(columns, length, lambda places: np.resize(places, self.block))

    def columns(self, places: Array, length: int) -> Array:
        """The inverse of `places`. It is negative for the nibble that fills an odd row."""

        def inverse(forward: Array) -> Array:
            columns = np.full(self.block, -length - 1)
            columns[forward] = np.arange(len(forward))
            return columns

        return self._through(places, length, inverse)

    def _through(self, indices: Array, length: int, table: Callable[[Array], Array]) -> Array:
        within = indices % self.block
        start = indices - within
        whole, short = (
            table(self.order(width))[within]
            for width in (self.block, length % self.block or self.block)
        )
        return np.asarray(start + np.where(start + self.block > length, short, whole))

    def _tiles(self, rows: int, length: int) -> Iterator[tuple[slice, slice, slice, Array | slice]]:
        """Some rows, some whole blocks of them, those blocks' bytes, and each column's place."""
        for columns in chunks(length, CHUNK // self.block * self.block):
            width = columns.stop - columns.start
            places = (
                slice(width) if self.order is low_first else self.places(np.arange(width), width)
            )
            for some in chunks(rows, max(1, CHUNK // length)):
                yield some, columns, slice(columns.start // 2, (columns.stop + 1) // 2), places

    def pack(self, codes: Array) -> Array:
        length = codes.shape[-1]
        rows = codes.reshape(-1, length)
        packed = np.empty((len(rows), (length + 1) // 2), np.uint8)
        for some, columns, held, places in self._tiles(len(rows), length):
            pairs = np.zeros(packed[some, held].shape, np.uint16)
            pairs.view(np.uint8)[:, places] = rows[some, columns]
            packed[some, held] = pairs | (pairs >> 4)
        return packed.reshape(*codes.shape[:-1], -1)

    def unpack(self, packed: Array, length: int) -> Array:
        rows = packed.reshape(-1, packed.shape[-1])
        codes = np.empty((len(rows), length), np.uint8)
        for some, columns, held, places in self._tiles(len(rows), length):
            pairs = rows[some, held].astype(np.uint16)
            codes[some, columns] = ((pairs | (pairs << 4)) & 0x0F0F).view(np.uint8)[:, places]
        return codes.reshape(*packed.shape[:-1], length)


STANDARD = Packing()
