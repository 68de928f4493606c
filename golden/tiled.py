"""FP8 or int8 with a float scale for each tile."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mxkit._golden import scalings
from mxkit._golden.blocks import all_maxima
from mxkit._golden.cast import Casting, cast
from mxkit._golden.choices import Round
from mxkit._golden.conventions import Conventions, casting_of
from mxkit._golden.delayed import quotients
from mxkit._golden.formats import BF16, E4M3, FORMATS, FP32, Array, Format, decode
from mxkit._golden.quantized import Quantized, Scheme, by_row, from_stored
from mxkit._golden.tensor import Tensor
from mxkit._golden.tile_arithmetic import Tiles, never_zero
from mxkit._golden.tiles import SQUARE, Tile


@dataclass(frozen=True)
class Recipe:
    dtype: Format = E4M3
    in_dtype: Format = BF16
    tile: Tile = SQUARE
    scale_dtype: Format = FP32
    round: Round = Round.RINT
    conventions: Conventions = ()
    amax_floor: float | None = None
    nan_code: int | None = None
    skips_nan: ClassVar[bool] = False

    @property
    def casting(self) -> Casting:
        return casting_of(self.round, self.conventions, self.nan_code)

    @property
    def scheme(self) -> Scheme:
        return Scheme(scalings.TILED, self.dtype, tile=self.tile, scale_dtype=self.scale_dtype)


def tile_maxima(tensor: Tensor, scheme: Scheme) -> Array:
    """Each tile's largest magnitude, or NaN."""
    blocking = scheme.blocking(tensor.shape)
    maxima = all_maxima(tensor.bits, tensor.dtype, blocking, skip_nan=False)
    starts = np.arange(0, blocking.pre, scheme.tile.within(tensor.shape).rows)
    return np.maximum.reduceat(maxima[:, :, 0].view(np.uint32), starts).view(np.float32)


@np.errstate(all="ignore")
def scales_of(maxima: Array, recipe: Recipe, amax: float | Array | None = None) -> Tensor:
    """`amax` is the whole tensor's, if these are only some of its tiles."""
    whole = np.asarray(maxima.max() if amax is None else amax, np.float32)
    largest, fmt = np.float32(recipe.dtype.largest), recipe.scale_dtype
    rule = next((each.float_scales for each in recipe.conventions if each.float_scales), never_zero)
    divide = next((each.ratios for each in recipe.conventions if each.ratios), np.divide)
    ratios = divide(np.maximum(maxima, np.float32(recipe.amax_floor or 0)), largest)
    scales = rule(Tiles(ratios, whole, largest, recipe.in_dtype, fmt))
    return Tensor.from_values(np.where(np.isfinite(maxima), scales, np.float32("nan")), fmt.name)


def quantize(tensor: Tensor, recipe: Recipe, scales: Tensor | None = None) -> Quantized:
    scheme, casting = recipe.scheme, recipe.casting
    scales = scales or scales_of(tile_maxima(tensor, scheme), recipe)
    blocking = scheme.blocking(tensor.shape)
    divisors = decode(by_row(scales.bits, scheme, tensor.shape), scales.dtype)
    codes = np.empty(blocking.shape, np.uint8)
    for piece in blocking.pieces():
        blocks, own = piece.take(tensor.bits.reshape(blocking.shape)), divisors[piece.scales]
        values = decode(blocks, tensor.dtype)
        scaled = quotients(values, FORMATS[tensor.dtype], own[:, :, None], recipe.conventions)
        piece.put(codes, cast(scaled, recipe.dtype, casting))
    packed = Tensor.from_codes(codes.reshape(tensor.shape), recipe.dtype.name)
    return from_stored(scheme, packed, scales)
