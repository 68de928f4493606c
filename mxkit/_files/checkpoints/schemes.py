"""The scheme that a weight's codes and scales must have, from their types and shapes."""

import math
from typing import NamedTuple

from mxkit._files.checkpoints.config import Config
from mxkit._files.stored import Stored
from mxkit._golden.blocks import ceil_div
from mxkit._golden.choices import Scaling
from mxkit._golden.formats import (
    E2M1,
    ELEMENT_FORMATS,
    FP8_FORMATS,
    FP32,
    VALUE_FORMATS,
    Format,
)
from mxkit._golden.quantized import Scheme
from mxkit._golden.tensor import Shape, shape_text
from mxkit._golden.tiles import USUAL_TILES, WHOLE, Tile
from mxkit._wording import listed

FP8_TYPES = tuple(each.name for each in FP8_FORMATS)
_SCALE_BYTES = ("uint8", "e8m0")
_PACKED_BY_BITS = {4: E2M1, 6: ELEMENT_FORMATS["e2m3"]}
_POWERS = (16, 32, 64, 256, 512)
_GUESSED_TILES = (
    *USUAL_TILES,
    *(Tile(rows, size) for size in _POWERS for rows in (1, size)),
    Tile(0, 1),
)


class Reading(NamedTuple):
    scheme: Scheme
    shape: Shape
    """In elements."""

    @property
    def scale_shape(self) -> Shape:
        if self.scheme.scaling is Scaling.TILED:
            return *self.shape[:-2], *self.scheme.tile.counts(self.shape[-2:])
        return *self.shape[:-1], ceil_div(self.shape[-1], self.scheme.block_size)

    def fits(self, scales: Shape) -> bool:
        """Some producers flatten the scales, or drop their axes of length 1."""
        if self.scheme.scaling is Scaling.TILED and len(scales) == len(self.scale_shape):
            return scales == self.scale_shape
        own, found = ([n for n in each if n != 1] for each in (self.scale_shape, scales))
        is_flat = found == [math.prod(own)] and self.scheme.scaling is not Scaling.TILED
        return found == own or is_flat


class Mismatch(Exception):
    """The scales do not fit the codes."""


def _block_readings(
    codes: Stored, shape: Shape, scales: Stored, has_tensor_scale: bool, config: Config
) -> list[Reading]:
    typed = ELEMENT_FORMATS.get(codes.dtype)
    formats: list[Format] = [typed] if typed else list(_PACKED_BY_BITS.values())
    found = []
    for fmt in formats:
        count, left = (shape[-1], 0) if typed else divmod(8 * shape[-1], fmt.bits)
        may_be_nvfp4 = scales.dtype == "e4m3" or (scales.dtype == "uint8" and has_tensor_scale)
        schemes = [Scheme(Scaling.NVFP4, fmt)] if may_be_nvfp4 and fmt is E2M1 else []
        if scales.dtype in _SCALE_BYTES:
            sizes = [size for bits, size in config.blocks if bits == fmt.bits and size % 32 == 0]
            schemes += [Scheme(Scaling.MX, fmt, block_size=size) for size in sizes or [32]]
        found += [Reading(each, (*shape[:-1], count)) for each in schemes if not left]
    return found


def _tiled_readings(codes: Stored, scales: Stored, config: Config) -> list[Reading]:
    # Power-of-two scales are widened.
    dtype = VALUE_FORMATS.get(scales.dtype, FP32)
    tiles = config.tiles or (_GUESSED_TILES if scales.dtype != "uint8" else ())
    if len(codes.shape) > 3:
        tiles = [WHOLE] * (scales.size == 1)
    return [
        Reading(
            Scheme(Scaling.TILED, ELEMENT_FORMATS[codes.dtype], tile=tile, scale_dtype=dtype),
            codes.shape,
        )
        for tile in tiles
    ]


def _is_configured(scheme: Scheme, config: Config) -> bool:
    if scheme.scaling is Scaling.TILED or not config.blocks:
        return True
    sizes = [size for bits, size in config.blocks if bits == scheme.dtype.bits]
    # A model may have layers of a width that its configuration does not list.
    return scheme.block_size in sizes or (not sizes and scheme.dtype.bits == 8)


def reading_of(
    codes: Stored, shape: Shape, scales: Stored, has_tensor_scale: bool, config: Config
) -> Reading | None:
    """None for types that mxkit lacks. `shape` is the codes', with one axis for a row."""
    readings = []
    if codes.dtype in ("uint8", *ELEMENT_FORMATS) and scales.dtype in (*_SCALE_BYTES, "e4m3"):
        readings += _block_readings(codes, shape, scales, has_tensor_scale, config)
    if codes.dtype in FP8_TYPES and scales.dtype in (*_SCALE_BYTES, *VALUE_FORMATS):
        readings += _tiled_readings(codes, scales, config)
        if scales.size == 1 and scales.dtype in VALUE_FORMATS and not config.tiles:
            return Reading(readings[0].scheme, shape)
    if not readings:
        return None
    fitting = [each for each in readings if each.fits(scales.shape)]
    if found := next((each for each in fitting if _is_configured(each.scheme, config)), None):
        return found
    if fitting:
        said = listed(f"{bits} bits in blocks of {size}" for bits, size in set(config.blocks))
        raise Mismatch(f"its shapes mean {fitting[0].scheme}, but the configuration has {said}")
    needed = dict.fromkeys(shape_text(each.scale_shape) for each in readings[: len(USUAL_TILES)])
    raise Mismatch(f"the shape of {scales} does not fit {codes}, which needs {listed(needed)}")


def is_per_tensor(scheme: Scheme, scales: Stored) -> bool:
    return (
        scheme.scaling is Scaling.TILED and scheme.tile == WHOLE and scales.dtype in VALUE_FORMATS
    )
