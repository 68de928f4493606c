"""The table of scale layouts: where each block's scale byte is stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mxkit._golden.blocks import Blocking, round_up
from mxkit._golden.choices import Choice, Entry, by_name
from mxkit._golden.formats import Array
from mxkit._golden.tensor import Shape


class AnyByte(Choice):
    ANY = "any", "golden writes 00, and a dump may have anything; this is a tolerance"


PadByte: TypeAlias = int | AnyByte


def fill_of(pad_byte: PadByte) -> int:
    return 0 if isinstance(pad_byte, AnyByte) else pad_byte


@dataclass(frozen=True, kw_only=True)
class Layout(Entry):
    """A layout pads the scales [lines, blocks, post], splits their axes, and reorders those."""

    as_matrix: bool = False
    """Each of the `pre * post` positions is a line, which leaves `post` at 1."""
    pad_lines: int = 1
    pad_blocks: int = 1
    split_lines: Shape = ()
    """Sizes of axes that are split off the inner end of the lines."""
    split_blocks: Shape = ()
    order: Shape = (0, 1, 2)
    """The axes after splitting, outermost first as they are stored."""

    def _padded(self, blocking: Blocking) -> tuple[int, int, int]:
        pre, blocks, post = blocking.dense_shape
        lines, post = (pre * post, 1) if self.as_matrix else (pre, post)
        return round_up(lines, self.pad_lines), round_up(blocks, self.pad_blocks), post

    def _split(self, blocking: Blocking) -> Shape:
        lines, blocks, post = self._padded(blocking)
        outer_lines = lines // math.prod(self.split_lines)
        outer_blocks = blocks // math.prod(self.split_blocks)
        return outer_lines, *self.split_lines, outer_blocks, *self.split_blocks, post

    def _reordered(self, blocking: Blocking) -> Shape:
        return tuple(self._split(blocking)[axis] for axis in self.order)

    def shape(self, blocking: Blocking) -> Shape:
        lines, blocks, post = self._padded(blocking)
        return (lines, blocks) if post == 1 else self._reordered(blocking)

    def store(self, dense: Array, blocking: Blocking, pad: int = 0) -> Array:
        """Scales of `blocking.dense_shape` as they are stored."""
        if self.as_matrix:
            dense = dense.swapaxes(1, 2).reshape(-1, blocking.blocks, 1)
        padded = np.full(self._padded(blocking), pad, dense.dtype)
        padded[: len(dense), : blocking.blocks] = dense
        reordered = padded.reshape(self._split(blocking)).transpose(self.order)
        return np.ascontiguousarray(reordered).reshape(self.shape(blocking))

    def gather(self, stored: Array, blocking: Blocking) -> Array:
        """The inverse of `store`."""
        pre, blocks, post = blocking.dense_shape
        split = stored.reshape(self._reordered(blocking)).transpose(np.argsort(self.order))
        padded = split.reshape(self._padded(blocking))
        if self.as_matrix:
            return padded[: pre * post, :blocks].reshape(pre, post, blocks).swapaxes(1, 2)
        return padded[:pre, :blocks]

    def blocks_at(self, offsets: Array, blocking: Blocking) -> Array:
        """The flat dense index of each stored scale byte, or -1 for padding."""
        pre, blocks, post = blocking.dense_shape
        place = np.unravel_index(offsets, self._reordered(blocking))
        flat = np.ravel_multi_index(
            tuple(place[axis] for axis in np.argsort(self.order)), self._split(blocking)
        )
        line, block, column = np.unravel_index(flat, self._padded(blocking))
        if self.as_matrix:
            line, column = divmod(line, post)
        real = (line < pre) & (block < blocks)
        return np.where(real, (line * blocks + block) * post + column, -1)

    def offset_of(self, block: int, blocking: Blocking) -> int:
        marked = np.zeros(blocking.dense_shape, bool)
        marked.flat[block] = True
        return int(self.store(marked, blocking).argmax())

    def offsets_with_stride(self, blocking: Blocking, stride: int) -> Iterator[Array]:
        """Where the dense scales land if a kernel takes a padded line to have so many blocks.

        It may step so from one band of lines to the next, or before it reorders the scales.
        """
        _, blocks, post = padded = self._padded(blocking)
        places = np.arange(math.prod(padded))
        offsets, height = self.gather(places, blocking).reshape(-1), math.prod(self.split_lines)
        band, within = divmod(offsets, height * blocks * post)
        yield band * height * stride * post + within
        if height > 1:
            sources = places.reshape(self._split(blocking)).transpose(self.order).reshape(-1)
            line, block = divmod(sources[offsets], blocks)
            yield np.append(np.argsort(sources), len(places))[
                np.minimum(line * stride + block, len(places))
            ]

    def padding(self, blocking: Blocking) -> Array:
        """Which stored scale bytes are padding."""
        return self.store(np.zeros(blocking.dense_shape, bool), blocking, True).reshape(-1)


LAYOUTS = by_name(
    Layout("compact", "row-major, padded to an even number of blocks", pad_blocks=2),
    Layout(
        "interleaved",
        "as compact, but the scales of each two neighbouring blocks lie side by side",
        pad_blocks=2,
        split_blocks=(2,),
        order=(0, 1, 3, 2),
    ),
    Layout("dense", "row-major, without padding"),
    Layout(
        "swizzled",
        "cuBLAS's tiles of 128 lines by 4 blocks",
        as_matrix=True,
        pad_lines=128,
        pad_blocks=4,
        split_lines=(4, 32),
        split_blocks=(4,),
        order=(0, 3, 2, 1, 4, 5),
    ),
    Layout(
        "padded",
        "row-major, padded to multiples of 128 lines and 4 blocks",
        as_matrix=True,
        pad_lines=128,
        pad_blocks=4,
    ),
    Layout(
        "shuffled",
        "AMD's tiles of 32 lines by 8 blocks, with lines padded to a multiple of 256",
        as_matrix=True,
        pad_lines=256,
        pad_blocks=8,
        split_lines=(2, 16),
        split_blocks=(2, 4),
        order=(0, 3, 5, 2, 4, 1, 6),
        golden_only=True,
    ),
)
