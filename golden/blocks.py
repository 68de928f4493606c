"""How a tensor is cut into blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.chunks import CHUNK, chunks
from mxkit._golden.formats import FORMATS, Array, decode


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return ceil_div(count, unit) * unit


@dataclass(frozen=True)
class Piece:
    """Some whole blocks: their place in [pre, length, post], and in [pre, blocks, post]."""

    elements: tuple[slice, slice, slice]
    scales: tuple[slice, slice, slice]
    block: int

    @property
    def shape(self) -> tuple[int, int, int, int]:
        pre, blocks, post = (part.stop - part.start for part in self.scales)
        return pre, blocks, self.block, post

    def take(self, array: Array) -> Array:
        """The blocks as [pre, blocks, block, post], a short one filled with zeros."""
        part = array[self.elements]
        if missing := -part.shape[1] % self.block:
            part = np.pad(part, ((0, 0), (0, missing), (0, 0)))
        return part.reshape(self.shape)

    def put(self, array: Array, blocks: Array) -> None:
        target = array[self.elements]
        target[...] = blocks.reshape(len(blocks), -1, blocks.shape[-1])[:, : target.shape[1]]


@dataclass(frozen=True)
class Blocking:
    """A row-major tensor seen as [pre, length, post], with blocks along `length`."""

    pre: int
    length: int
    post: int
    block: int

    @staticmethod
    def of(shape: tuple[int, ...], axis: int, block: int) -> "Blocking":
        if not -len(shape) <= axis < len(shape):
            raise MxkitError(f"axis {axis} is out of range for {len(shape)} dimension(s)")
        axis %= len(shape)
        return Blocking(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]), block)

    @property
    def blocks(self) -> int:
        return ceil_div(self.length, self.block)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.pre, self.length, self.post

    @property
    def dense_shape(self) -> tuple[int, int, int]:
        return self.pre, self.blocks, self.post

    def pieces(self, together: int = 1) -> Iterator[Piece]:
        """Covers the tensor in chunks, each starting on a multiple of `together` in `pre`."""
        room = max(1, CHUNK // (self.block * together))
        post = min(self.post, room)
        blocks = min(self.blocks, room // post)
        for p in chunks(self.pre, together * (room // (post * blocks))):
            for j in chunks(self.blocks, blocks):
                along = slice(j.start * self.block, min(j.stop * self.block, self.length))
                for c in chunks(self.post, post):
                    yield Piece((p, along, c), (p, j, c), self.block)

    def block_of(self, elements: Array) -> Array:
        """The flat index into the dense scales of flat element indices."""
        p, along, c = np.unravel_index(elements, self.shape)
        return np.asarray(np.ravel_multi_index((p, along // self.block, c), self.dense_shape))

    def lane_of(self, elements: Array) -> Array:
        """Each element's position within its block."""
        return np.asarray(elements // self.post % self.length % self.block)

    def for_elements(self, of_blocks: Array) -> Array:
        """Each block's entry, once for each of its elements. Both are flat."""
        repeated = of_blocks.reshape(self.dense_shape).repeat(self.block, axis=1)
        return repeated[:, : self.length].reshape(-1)

    def elements_of(self, block: int) -> Array:
        p, j, c = map(int, np.unravel_index(block, self.dense_shape))
        along = np.arange(j * self.block, min((j + 1) * self.block, self.length))
        return np.asarray((p * self.length + along) * self.post + c)


def block_maxima(blocks: Array, dtype: str, skip_nan: bool) -> Array:
    """The largest magnitude along axis 2, as fp32. Bits are compared, so that NaN wins."""
    source = FORMATS[dtype]
    magnitudes = blocks & (source.sign_bit - 1)
    if skip_nan:
        magnitudes[magnitudes > source.largest_code + 1] = 0
    return decode(magnitudes.max(axis=2), dtype)


def all_maxima(bits: Array, dtype: str, blocking: Blocking, skip_nan: bool) -> Array:
    """Each block's largest magnitude, in `blocking.dense_shape`."""
    maxima, source = np.empty(blocking.dense_shape, np.float32), bits.reshape(blocking.shape)
    # Taking several lines together keeps a transposed source in cache.
    for piece in blocking.pieces(together=1 if source.flags.c_contiguous else blocking.block):
        maxima[piece.scales] = block_maxima(piece.take(source), dtype, skip_nan)
    return maxima
