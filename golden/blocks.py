"""How a tensor is cut into blocks, and where each block's scale is stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mxkit._golden.formats import Array
from mxkit._golden.tensor import CHUNK, chunks

MX_LAYOUTS = ("compact", "interleaved", "dense", "swizzled")
NVFP4_LAYOUTS = ("padded", "dense", "swizzled")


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
    pre: int
    length: int
    post: int
    block: int

    @staticmethod
    def of(shape: tuple[int, ...], axis: int, block: int) -> "Blocking":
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

    def elements_of(self, block: int) -> Array:
        p, j, c = map(int, np.unravel_index(block, self.dense_shape))
        along = np.arange(j * self.block, min((j + 1) * self.block, self.length))
        return np.asarray((p * self.length + along) * self.post + c)

    def scale_shape(self, layout: str) -> tuple[int, ...]:
        if layout in ("swizzled", "padded"):
            return round_up(self.pre * self.post, 128), round_up(self.blocks, 4)
        blocks = self.blocks if layout == "dense" else round_up(self.blocks, 2)
        if self.post == 1:
            return self.pre, blocks
        if layout == "interleaved":
            return self.pre, blocks // 2, self.post, 2
        return self.pre, blocks, self.post

    def lay_out(self, dense: Array, layout: str, pad: int = 0) -> Array:
        """Scales of `dense_shape` as they are stored."""
        shape = self.scale_shape(layout)
        if layout in ("swizzled", "padded"):
            stored = np.full(shape, pad, dense.dtype)
            stored[: self.pre * self.post, : self.blocks] = dense.swapaxes(1, 2).reshape(
                -1, self.blocks
            )
            if layout == "swizzled":
                stored = stored.reshape(-1, 4, 32, shape[1] // 4, 4).swapaxes(1, 3)
            return stored.reshape(shape)
        if layout != "dense" and self.blocks % 2:
            dense = np.pad(dense, ((0, 0), (0, 1), (0, 0)), constant_values=pad)
        if layout == "interleaved":
            dense = dense.reshape(self.pre, -1, 2, self.post).swapaxes(2, 3)
        return dense.reshape(shape)

    def gather(self, stored: Array, layout: str) -> Array:
        """Stored scales as `dense_shape`: the inverse of `lay_out`."""
        shape = self.scale_shape(layout)
        if layout == "swizzled":
            stored = stored.reshape(-1, shape[1] // 4, 32, 4, 4).swapaxes(1, 3)
        if layout in ("swizzled", "padded"):
            lines = stored.reshape(shape)[: self.pre * self.post, : self.blocks]
            return lines.reshape(self.pre, self.post, self.blocks).swapaxes(1, 2)
        if layout == "interleaved":
            stored = stored.reshape(self.pre, -1, self.post, 2).swapaxes(2, 3)
        return stored.reshape(self.pre, -1, self.post)[:, : self.blocks]

    def blocks_at(self, offsets: Array, layout: str) -> Array:
        """The flat dense index of each stored scale byte, or -1 for padding."""
        if layout in ("swizzled", "padded"):
            lines, columns = self.scale_shape(layout)
            line, j = divmod(offsets, columns)
            if layout == "swizzled":
                band, tile, row, quarter, j = np.unravel_index(
                    offsets, (lines // 128, columns // 4, 32, 4, 4)
                )
                line, j = band * 128 + quarter * 32 + row, tile * 4 + j
            p, c = divmod(line, self.post)
        else:
            together = 2 if layout == "interleaved" else 1
            blocks = self.blocks if layout == "dense" else round_up(self.blocks, 2)
            p, j, c, within = np.unravel_index(
                offsets, (self.pre, blocks // together, self.post, together)
            )
            j = j * together + within
        return np.where(
            (p < self.pre) & (j < self.blocks), (p * self.blocks + j) * self.post + c, -1
        )

    def offset_of(self, block: int, layout: str) -> int:
        marked = np.zeros(self.dense_shape, bool)
        marked.flat[block] = True
        return int(self.lay_out(marked, layout).argmax())

    def padding(self, layout: str) -> Array:
        """Which stored scale bytes are padding."""
        return self.lay_out(np.zeros(self.dense_shape, bool), layout, True).reshape(-1)
