"""FP8 or int8 with a float scale for each tile."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mxkit._golden import scalings
from mxkit._golden.blocks import all_maxima
from mxkit._golden.cast import Casting, cast
from mxkit._golden.choices import Round
from mxkit._golden.conventions import Conventions, adjust_maxima, adjust_scaled, casting_of
from mxkit._golden.delayed import quotients
from mxkit._golden.formats import BF16, E4M3, FORMATS, FP32, Array, Format, decode
from mxkit._golden.quantized import Quantized, Scheme, by_row, from_stored
from mxkit._golden.tensor import Tensor
from mxkit._golden.tile_arithmetic import Tiles, never_zero, up_to_power_of_two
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
    def has_powers_of_two(self) -> bool:
        return any(each.makes_powers_of_two for each in self.conventions)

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


def _floored(maxima: Array, recipe: Recipe) -> Array:
    return adjust_maxima(np.maximum(maxima, np.float32(recipe.amax_floor or 0)), recipe.conventions)


@np.errstate(all="ignore")
def multipliers_of(maxima: Array, recipe: Recipe) -> Array | None:
    """If the arithmetic multiplies elements by something that their scale does not give back."""
    if not (
        rule := next((each.multipliers for each in recipe.conventions if each.multipliers), None)
    ):
        return None
    largest = np.float32(recipe.dtype.largest)
    found = rule(_floored(maxima, recipe), largest, recipe.in_dtype, recipe.has_powers_of_two)
    return np.where(np.isfinite(maxima), found, np.float32("nan"))


@np.errstate(all="ignore")
def scales_of(maxima: Array, recipe: Recipe, amax: float | Array | None = None) -> Tensor:
    """`amax` is the whole tensor's, if these are only some of its tiles."""
    whole = np.asarray(maxima.max() if amax is None else amax, np.float32)
    largest, fmt = np.float32(recipe.dtype.largest), recipe.scale_dtype
    rule = next((each.float_scales for each in recipe.conventions if each.float_scales), never_zero)
    divide = next((each.ratios for each in recipe.conventions if each.ratios), np.divide)
    ratios = divide(_floored(maxima, recipe), largest)
    if (multipliers := multipliers_of(maxima, recipe)) is not None:
        ratios = 1 / multipliers
    elif recipe.has_powers_of_two:
        ratios = up_to_power_of_two(ratios)
    scales = rule(Tiles(ratios, whole, largest, recipe.in_dtype, fmt))
    return Tensor.from_values(np.where(np.isfinite(maxima), scales, np.float32("nan")), fmt.name)


@np.errstate(all="ignore")
def scaled(
    values: Array, source: Format, scales: Array, multipliers: Array | None, recipe: Recipe
) -> Array:
    """What is cast to codes."""
    if multipliers is None:
        return quotients(values, source, scales, recipe.conventions)
    return adjust_scaled(values * multipliers, scales, recipe.conventions)


def cast_under(
    tensor: Tensor, recipe: Recipe, scales: Tensor, multipliers: Array | None = None
) -> Quantized:
    scheme, casting, source = recipe.scheme, recipe.casting, FORMATS[tensor.dtype]
    blocking = scheme.blocking(tensor.shape)
    divisors = decode(by_row(scales.bits, scheme, tensor.shape), scales.dtype)[:, :, None]
    factors = None if multipliers is None else by_row(multipliers, scheme, tensor.shape)[:, :, None]
    codes = np.empty(blocking.shape, np.uint8)
    for piece in blocking.pieces():
        values, own = (
            decode(piece.take(tensor.bits.reshape(blocking.shape)), source.name),
            piece.scales[:2],
        )
        found = scaled(
            values, source, divisors[own], None if factors is None else factors[own], recipe
        )
        piece.put(codes, cast(found, recipe.dtype, casting))
    packed = Tensor.from_codes(codes.reshape(tensor.shape), recipe.dtype.name)
    return from_stored(scheme, packed, scales)


def quantize(
    tensor: Tensor, recipe: Recipe, maxima: Array | None = None, amax: float | Array | None = None
) -> Quantized:
    """Where it is a part of a larger tensor, `maxima` is its tiles', and `amax` that tensor's."""
    maxima = tile_maxima(tensor, recipe.scheme) if maxima is None else maxima
    return cast_under(
        tensor, recipe, scales_of(maxima, recipe, amax), multipliers_of(maxima, recipe)
    )
