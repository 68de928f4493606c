"""FP8 with a float scale for each tile."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden import common_options as common
from mxkit._golden.blocks import block_maxima
from mxkit._golden.cast import cast
from mxkit._golden.choices import Round, Scaling
from mxkit._golden.conventions import Conventions, casting_of, options_for
from mxkit._golden.delayed import ROUND, quotients
from mxkit._golden.formats import FP32, TILE_FORMATS, VALUE_FORMATS, Array, Format, decode
from mxkit._golden.options import Given, Option, normalized
from mxkit._golden.quantized import Quantized, Scheme, by_row, from_stored, named_tensors
from mxkit._golden.records import Record, departures, setting
from mxkit._golden.tensor import Specs, Tensor, Tensors
from mxkit._golden.tile_arithmetic import Tiles, never_zero
from mxkit._golden.tiles import SQUARE, Tile
from mxkit._wording import spell

AS_INPUT = "input"
TILE = Option(
    "tile", SQUARE, "what shares a scale; 0 is the whole axis", metavar="RxC", convert=Tile.parse
)
SCALE_DTYPE = common.type_option(
    "scale-dtype",
    dict.fromkeys((FP32, *VALUE_FORMATS.values())),
    f"the scales' type, or `{AS_INPUT}` for the input's",
)
DTYPE = common.type_option("dtype", TILE_FORMATS, "the element format")


def operand_options(prefix: str, whose: str) -> tuple[Option[Tile | None], Option[Format | None]]:
    """For a recipe whose scaling is an option too. They are None unless that is tiled."""
    tile: Option[Tile | None] = Option(
        prefix + TILE.name, None, f"{whose} tiles, by default {TILE.default}", silent=True
    )
    text = f"the type of {whose} tiles' scales, by default {SCALE_DTYPE.default}"
    dtype: Option[Format | None] = Option(prefix + SCALE_DTYPE.name, None, text, silent=True)
    return (
        replace(tile, metavar=TILE.metavar, convert=TILE.convert),
        replace(dtype, choices=SCALE_DTYPE.choices, convert=SCALE_DTYPE.convert),
    )


def not_tiled(option: Option[Any]) -> MxkitError:
    return MxkitError(f"{spell(option.name)} goes with {spell('scaling', Scaling.TILED)} only")


def with_tiles(scheme: Scheme, tile: Tile | None, scale_dtype: Format | None) -> Scheme:
    if scheme.scaling is not Scaling.TILED:
        return scheme
    return replace(
        scheme, tile=tile or TILE.default, scale_dtype=scale_dtype or SCALE_DTYPE.default
    )


@dataclass(frozen=True)
class TiledRecipe(Record):
    dtype: Format = setting(DTYPE)
    in_dtype: Format = setting(common.IN_DTYPE)
    tile: Tile = setting(TILE)
    scale_dtype: Format = setting(SCALE_DTYPE)
    round: Round = setting(ROUND)
    conventions: Conventions = departures(options_for(Scaling.TILED))

    @classmethod
    def parse(cls, given: Given) -> Self:
        if normalized(given.get(SCALE_DTYPE.name)) == AS_INPUT:
            given = {**given, SCALE_DTYPE.name: common.IN_DTYPE.within(given)}
        return super().parse(given)

    @property
    def scheme(self) -> Scheme:
        return Scheme(Scaling.TILED, self.dtype, tile=self.tile, scale_dtype=self.scale_dtype)


def tile_maxima(tensor: Tensor, scheme: Scheme) -> Array:
    """Each tile's largest magnitude, or NaN."""
    blocking = scheme.blocking(tensor.shape)
    maxima = np.empty(blocking.dense_shape, np.float32)
    for piece in blocking.pieces():
        blocks = piece.take(tensor.bits.reshape(blocking.shape))
        maxima[piece.scales] = block_maxima(blocks, tensor.dtype, skip_nan=False)
    starts = np.arange(0, blocking.pre, scheme.tile.within(tensor.shape).rows)
    return np.maximum.reduceat(maxima[:, :, 0].view(np.uint32), starts).view(np.float32)


@np.errstate(all="ignore")
def scales_of(maxima: Array, recipe: TiledRecipe, amax: float | Array | None = None) -> Tensor:
    """`amax` is the whole tensor's, if these are only some of its tiles."""
    whole = np.asarray(maxima.max() if amax is None else amax, np.float32)
    largest, fmt = np.float32(recipe.dtype.largest), recipe.scale_dtype
    rule = next((each.float_scales for each in recipe.conventions if each.float_scales), never_zero)
    scales = rule(Tiles(maxima, whole, largest, recipe.in_dtype, fmt))
    return Tensor.from_values(np.where(np.isfinite(maxima), scales, np.float32("nan")), fmt.name)


def quantize(tensor: Tensor, recipe: TiledRecipe, scales: Tensor | None = None) -> Quantized:
    scheme, casting = recipe.scheme, casting_of(recipe.round, recipe.conventions)
    scales = scales or scales_of(tile_maxima(tensor, scheme), recipe)
    blocking = scheme.blocking(tensor.shape)
    divisors = decode(by_row(scales.bits, scheme, tensor.shape), scales.dtype)
    codes = np.empty(blocking.shape, np.uint8)
    for piece in blocking.pieces():
        blocks, own = piece.take(tensor.bits.reshape(blocking.shape)), divisors[piece.scales]
        scaled = quotients(blocks, tensor.dtype, own[:, :, None], recipe.conventions)
        piece.put(codes, cast(scaled, recipe.dtype, casting))
    packed = Tensor.from_codes(codes.reshape(tensor.shape), recipe.dtype.name)
    return from_stored(scheme, packed, scales)


def output_specs(recipe: TiledRecipe, inputs: Specs) -> Specs:
    scheme, shape = recipe.scheme, inputs["data"].shape
    if inputs.get("scale") not in (None, scheme.scale_spec(shape)):
        raise MxkitError("the scales do not fit the input")
    return {"data": scheme.code_spec(shape), "scale": scheme.scale_spec(shape)}


def outputs(recipe: TiledRecipe, inputs: Tensors) -> Tensors:
    return named_tensors(quantize(inputs["data"], recipe, inputs.get("scale")), "data", "scale")
