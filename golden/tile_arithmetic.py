"""How a tile's largest magnitude becomes its float scale, here and in other libraries."""

from typing import NamedTuple

import numpy as np

from mxkit._golden.cast import cast_plain, rounded_to
from mxkit._golden.formats import E5M3, FP32, FP32_EPSILON, Array, Format


class Tiles(NamedTuple):
    """What the scales are made from."""

    ratios: Array
    """Each tile's maximum over the element format's largest value."""
    amax: Array
    """The whole tensor's."""
    largest: np.float32
    """The element format's largest value."""
    source: Format
    stored: Format
    """The types of the input, and of the scales."""


def up_to_power_of_two(ratios: Array) -> Array:
    """With an exponent field from 1 to 254."""
    fields = (
        ratios.view(np.uint32) + np.uint32((1 << FP32.mantissa_bits) - 1)
    ) >> FP32.mantissa_bits
    return np.asarray(fields.clip(1, 2 * FP32.bias) << FP32.mantissa_bits).view(np.float32)


def engine_multipliers(maxima: Array, largest: np.float32, source: Format, pow2: bool) -> Array:
    """TransformerEngine forms what the elements are multiplied by, and stores its reciprocal."""
    found = np.asarray(largest / maxima)
    found = np.where(np.isinf(found), np.float32(source.largest), found)
    if pow2:
        found = (found.view(np.uint32) >> FP32.mantissa_bits << FP32.mantissa_bits).view(np.float32)
    return np.where(maxima == 0, np.float32(1), found)


def never_zero(tiles: Tiles, instead: float = 1.0) -> Array:
    scales = rounded_to(tiles.ratios, tiles.stored)
    return np.where(scales == 0, np.float32(instead), scales)


def at_least_epsilon(tiles: Tiles) -> Array:
    return never_zero(tiles, FP32_EPSILON)


def in_input_type(tiles: Tiles) -> Array:
    return rounded_to(tiles.ratios, tiles.source)


def or_epsilon(values: Array) -> Array:
    return np.where(values == 0, np.float32(FP32_EPSILON), values)


def _nearest_e5m3(values: Array) -> Array:
    return np.asarray(E5M3.values[cast_plain(values, E5M3)])


def e5m3_scales(tiles: Tiles) -> Array:
    return _nearest_e5m3(in_input_type(tiles))


def two_level_scales(tiles: Tiles) -> Array:
    """Each is the product of its E5M3 scale and the tensor's."""
    of_tensor = tiles.amax / (tiles.largest * np.float32(E5M3.largest))
    return np.asarray(_nearest_e5m3(or_epsilon(tiles.ratios) / of_tensor) * of_tensor)
