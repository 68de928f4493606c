"""Packed weights: the operand B in panels of 32 columns, as docs/numerics.md lays them out."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.blocks import ceil_div, round_up
from mxkit._golden.formats import Array
from mxkit._golden.layouts import LAYOUTS
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    codes_by_line,
    from_blocks,
    from_stored,
    scales_by_line,
)
from mxkit._golden.tensor import PANEL, PANELS, Spec, Tensor
from mxkit._golden.tiles import Tile


@dataclass(frozen=True)
class Column:
    """The bytes of one column of B, top to bottom of its panel. Tiles' scales are not in it."""

    scheme: Scheme
    k: int

    @property
    def has_scales(self) -> bool:
        return self.scheme.scaling.scale_byte is not None

    @property
    def padded_k(self) -> int:
        return round_up(self.k, self.unit)

    @property
    def blocks(self) -> int:
        return ceil_div(self.k, self.scheme.block_size) if self.has_scales else 0

    @property
    def unit(self) -> int:
        """K is padded to a multiple of this."""
        return min(self.scheme.block_size, 32) if self.has_scales else 32

    def _code_bytes(self, count: int) -> int:
        return self.scheme.code_spec((count,)).nbytes

    @property
    def length(self) -> int:
        return self.blocks + self._code_bytes(self.padded_k)

    def scale_mask(self) -> Array:
        """Which bytes are scales. The others are the codes, in order."""
        mask = np.zeros(self.length, bool)
        mask[np.arange(self.blocks) * (1 + self._code_bytes(self.scheme.block_size))] = True
        return mask

    @staticmethod
    def of_length(scheme: Scheme, length: int, padding: int) -> "Column":
        """The one with so many bytes, whose codes end in so many zeros."""
        unit = Column(scheme, 1).unit
        units = range(1, length + 1)
        count = bisect_left(units, length, key=lambda each: Column(scheme, each * unit).length) + 1
        found = Column(scheme, count * unit - padding)
        if padding >= unit or found.length != length:
            raise MxkitError(f"no K gives {length} bytes of {scheme} with a padding of {padding}")
        return found

    def check(self, packed: Spec) -> None:
        if packed.dtype != PANELS or packed.shape[1:] != (self.length,):
            raise MxkitError(f"B is {packed}, which is not {self.scheme} packed for K = {self.k}")


def pack(matrix: Quantized) -> Tensor:
    """`matrix` is [N, K], or [K, N] with blocks along its first axis."""
    scheme, codes = matrix.scheme, codes_by_line(matrix)
    n, k = codes.shape
    column = Column(scheme, k)
    columns, is_scale = np.zeros((round_up(n, PANEL), column.length), np.uint8), column.scale_mask()
    padded = np.pad(codes, ((0, 0), (0, column.padded_k - k)))
    columns[:n, ~is_scale] = Tensor.from_codes(padded, scheme.dtype.name).bits
    if column.has_scales:
        columns[:n, is_scale] = scales_by_line(matrix)
    panels = columns.reshape(-1, PANEL, column.length).swapaxes(1, 2)
    return Tensor.of(panels, PANELS, (n, column.length))


def split(packed: Tensor, scheme: Scheme, k: int) -> tuple[Tensor, Array]:
    """The codes as [N, K], and the scale bytes as [N, blocks]."""
    column, n, name = Column(scheme, k), packed.shape[0], scheme.dtype.name
    column.check(packed.spec)
    columns = packed.bits.swapaxes(1, 2).reshape(-1, column.length)[:n]
    is_scale = column.scale_mask()
    codes = Tensor.of(columns[:, ~is_scale], name, (n, column.padded_k)).codes()[:, :k]
    return Tensor.from_codes(codes, name), columns[:, is_scale]


def unpack(packed: Tensor, scheme: Scheme, k: int, tile_scales: Tensor | None = None) -> Quantized:
    """The [N, K] matrix, with dense scales. Only a tiled one reads `tile_scales`."""
    scheme = replace(scheme, axis=-1, scale_layout=LAYOUTS["dense"])
    codes, scale_bytes = split(packed, scheme, k)
    if scheme.scaling.has_tiles:
        return from_stored(scheme, codes, tile_scales)
    return from_blocks(scheme, codes.codes(), scale_bytes[:, :, None])


def look_up(matrix: Quantized, rows: Array) -> Quantized:
    """Some rows of what `unpack` gives. Each takes its own copy of its tiles' scales."""
    scheme, shape = matrix.scheme, (len(rows), matrix.shape[1])
    codes = Tensor.of(matrix.codes[rows], scheme.dtype.name, shape)
    if not scheme.has_blocks:
        return from_stored(scheme, codes, None)
    if scheme.scaling.has_tiles:
        scheme = replace(scheme, tile=Tile(1, scheme.tile.columns))
    spec = scheme.scale_spec(shape)
    return from_stored(
        scheme, codes, Tensor.of(scales_by_line(matrix)[rows], spec.dtype, spec.shape)
    )
