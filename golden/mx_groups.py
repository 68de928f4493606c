"""MX quantisation in which each group of rows is a tensor of its own."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from mxkit._golden import mx
from mxkit._golden.blocks import Blocking, ceil_div, round_up
from mxkit._golden.formats import Array
from mxkit._golden.layouts import LAYOUTS, Layout, fill_of
from mxkit._golden.tensor import Shape, Spec, Tensor, Tensors

BLOCK = 32


def layout_of(runs_down: bool) -> Layout:
    return LAYOUTS["interleaved" if runs_down else "swizzled"]


@dataclass(frozen=True)
class Grouping:
    """A matrix in groups of rows. Dense scales are those of its groups, one after another."""

    shape: Shape
    ends: tuple[int, ...]
    runs_down: bool
    """Blocks run down the columns, and not along the rows."""

    @property
    def scale_spec(self) -> Spec:
        rows, columns, count = math.prod(self.shape[:-1]), self.shape[-1], len(self.ends)
        if self.runs_down:
            return Spec("e8m0", (rows // (2 * BLOCK) + count, columns, 2))
        return Spec("e8m0", (rows + 128 * count, round_up(ceil_div(columns, BLOCK), 4)))

    def groups(self) -> Iterator[tuple[int, slice, Blocking]]:
        """The number, the rows and the blocks of each that is not empty."""
        for number, (first, end) in enumerate(pairwise((0, *self.ends))):
            if first < end:
                shape = end - first, self.shape[-1]
                yield (
                    number,
                    slice(first, end),
                    Blocking.of(shape, 0 if self.runs_down else 1, BLOCK),
                )

    def parts(self, tensor: Tensor) -> Iterator[Tensor]:
        matrix = tensor.bits.reshape(-1, self.shape[-1])
        return (Tensor.of(matrix[rows], tensor.dtype) for _, rows, _ in self.groups())

    @cached_property
    def offsets(self) -> Array:
        """Where each dense scale is stored."""
        layout, found, start = layout_of(self.runs_down), [], 0
        for number, rows, blocking in self.groups():
            if self.runs_down:
                start = (rows.start // (2 * BLOCK) + number) * 2 * self.shape[-1]
            size = math.prod(layout.shape(blocking))
            found.append(layout.gather(start + np.arange(size), blocking).reshape(-1))
            start += size
        return np.concatenate(found)

    def store(self, dense: Array, pad: int) -> Tensor:
        stored = np.full(self.scale_spec.size, pad, np.uint8)
        stored[self.offsets] = dense
        return Tensor.of(stored, "e8m0", self.scale_spec.shape)

    @cached_property
    def block_starts(self) -> Array:
        """For blocks that run down: the first row of each, and then the number of rows."""
        starts = (np.arange(rows.start, rows.stop, BLOCK) for _, rows, _ in self.groups())
        return np.concatenate([*starts, [self.ends[-1]]])

    @property
    def blocking(self) -> Blocking:
        if not self.runs_down:
            return Blocking.of(self.shape, -1, BLOCK)
        rows, columns = self.shape
        return UnevenBlocking(1, rows, columns, BLOCK, starts=tuple(self.block_starts.tolist()))


@dataclass(frozen=True, kw_only=True)
class UnevenBlocking(Blocking):
    """Blocks down the columns of a matrix, any of which may be short. It has no `pieces`."""

    starts: tuple[int, ...]
    """The first row of each block, and then the number of rows."""

    @property
    def blocks(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def _block_of_row(self) -> Array:
        return np.arange(self.blocks).repeat(self.lengths)

    def block_of(self, elements: Array) -> Array:
        rows, columns = divmod(elements, self.post)
        return np.asarray(self._block_of_row[rows] * self.post + columns)

    def lane_of(self, elements: Array) -> Array:
        rows = elements // self.post
        return np.asarray(rows - np.array(self.starts)[self._block_of_row[rows]])

    def elements_of(self, block: int) -> Array:
        band, column = divmod(block, self.post)
        return np.arange(*self.starts[band : band + 2]) * self.post + column

    def for_elements(self, of_blocks: Array) -> Array:
        return of_blocks.reshape(self.blocks, self.post).repeat(self.lengths, axis=0).reshape(-1)


def outputs(tensor: Tensor, recipe: mx.Recipe, grouping: Grouping) -> Tensors:
    plain = replace(recipe, axis=0 if grouping.runs_down else 1)
    made = [mx.codes_and_scales(each, plain) for each in grouping.parts(tensor)]
    codes = np.concatenate([each for each, _ in made]).reshape(tensor.shape)
    dense = np.concatenate([each.reshape(-1) for _, each in made])
    return {
        "data": Tensor.from_codes(codes, recipe.dtype.name, recipe.scheme.packing),
        "scale": grouping.store(dense, fill_of(recipe.pad_byte)),
    }
