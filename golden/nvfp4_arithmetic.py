"""NVFP4's scale arithmetic. The order of its fp32 operations differs between libraries."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from mxkit._golden.cast import rounded_to
from mxkit._golden.formats import E2M1, E4M3, FLT_MAX, Array, Format
from mxkit._golden.tile_arithmetic import or_epsilon

BLOCK = 16
SCALE_MAX = int(E4M3.largest)
"""The block scale that the tensor's amax gets, unless a scale search leaves room above it."""
RANGE = np.float32(E2M1.largest * SCALE_MAX)
ONE = np.float32(1)
_SIX = np.float32(E2M1.largest)
Factor: TypeAlias = np.float32 | Array
"""A tensor's, or several that broadcast."""


@dataclass(frozen=True)
class Arithmetic:
    """Its first two steps are also given the input's type."""

    name: str
    formula: str
    """For `explain`. It names the tensor's {factor}."""
    tensor_factor: Callable[[np.float32, Format], np.float32]
    """From the tensor's amax, which is positive and finite. Otherwise the factor is 1."""
    block_scales: Callable[[Array, Factor, Format], Array]
    """From block maxima and that factor, to the values that are cast to e4m3."""
    element_factors: Callable[[Array, Factor], Array]
    """From the scales' values and that factor, to what elements are multiplied by."""
    factor_divides: bool = True
    """Decoding divides by the tensor's factor, G. Otherwise it multiplies by it, as by P."""
    as_stored: bool = False
    """Elements are instead divided by their factors, which decoding then multiplies by."""
    quotients: Callable[[Array, Array, Factor, Format], Array] | None = None
    """From elements, their factors, the tensor's factor and the input's type, to what is cast."""
    multiplier: Callable[[np.float32], np.float32] | None = None
    """From the amax to what decoding multiplies by, if that does not follow from the factor."""


TRANSFORMER_ENGINE = Arithmetic(
    "transformer-engine",
    "G = {factor}; amax * G / 6",
    tensor_factor=lambda amax, _: min(RANGE / amax, FLT_MAX),
    block_scales=lambda maxima, factor, _: maxima * (factor * (ONE / _SIX)),
    element_factors=lambda scales, factor: np.minimum(ONE / (scales * (ONE / factor)), FLT_MAX),
)
FLASHINFER = replace(
    TRANSFORMER_ENGINE,
    name="flashinfer",
    formula="G = {factor}; G * (amax / 6)",
    block_scales=lambda maxima, factor, _: factor * (maxima * (ONE / _SIX)),
)
TORCHAO = Arithmetic(
    "torchao",
    "P = {factor}; amax / 6 / P, at least 2^-6,",
    tensor_factor=lambda amax, _: amax / RANGE,
    block_scales=lambda maxima, factor, _: np.clip(
        maxima / _SIX / factor, 2.0**E4M3.emin, E4M3.largest
    ),
    element_factors=lambda scales, factor: (ONE / factor) / scales,
    factor_divides=False,
)


def _factor_in_own_type(amax: np.float32, fmt: Format) -> np.float32:
    reciprocal = rounded_to(ONE / max(amax, np.float32(2.0**fmt.emin)), fmt)
    factor = np.float32(rounded_to(reciprocal * RANGE, fmt)[0])
    return factor if np.isfinite(factor) else ONE


COMPRESSED_TENSORS = Arithmetic(
    "compressed-tensors",
    "G = {factor}; G times amax / 6 in the input's type",
    tensor_factor=_factor_in_own_type,
    block_scales=lambda maxima, factor, fmt: factor * rounded_to(maxima / _SIX, fmt),
    element_factors=lambda scales, factor: scales / factor,
    as_stored=True,
)


def _scales_never_zero(maxima: Array, factor: Factor, _: Format) -> Array:
    ratios = maxima / (_SIX * factor)
    return np.asarray(np.clip(np.where(ratios == 0, ONE, ratios), E4M3.values[1], E4M3.largest))


MODELOPT = Arithmetic(
    "modelopt",
    "P = {factor}; amax / (6 * P), at least 2^-9, or 1 for 0,",
    tensor_factor=lambda amax, _: amax / RANGE,
    block_scales=_scales_never_zero,
    element_factors=lambda scales, factor: scales * factor,
    factor_divides=False,
    as_stored=True,
)
QUARK = replace(
    MODELOPT,
    name="quark",
    formula="P = {factor}; amax / (6 * P)",
    block_scales=lambda maxima, factor, _: maxima / (_SIX * factor),
)


QUARK_BY_FILE = replace(
    MODELOPT,
    name="quark-f2f",
    formula="P = {factor}; amax / 6, or 2^-23 for 0, over P",
    block_scales=lambda maxima, factor, _: or_epsilon(maxima / _SIX) / factor,
    element_factors=lambda scales, factor: or_epsilon(scales * factor),
)
COMFY_QUANTS = replace(
    MODELOPT,
    name="comfy-quants",
    formula="P = {factor}; amax / 6 / P",
    block_scales=lambda maxima, factor, _: maxima / _SIX / factor,
)
COMFY_KITCHEN = replace(
    COMFY_QUANTS,
    name="comfy-kitchen",
    tensor_factor=lambda amax, fmt: np.float32(rounded_to(amax / RANGE, fmt)[0]),
)
MLX = replace(
    COMPRESSED_TENSORS,
    name="mlx",
    tensor_factor=lambda amax, _: RANGE / amax,
    element_factors=lambda scales, _: scales,
    quotients=lambda values, scales, factor, fmt: rounded_to(values / scales, fmt) * factor,
    multiplier=lambda amax: amax / RANGE,
)


def scales_tensor(amax: float) -> bool:
    return 0 < amax < np.inf


def range_of(scale_max: int) -> np.float32:
    """What a tensor's amax is mapped to."""
    return np.float32(E2M1.largest * scale_max)


def tensor_scale(amax: float, scale_max: int = SCALE_MAX) -> float:
    """The tensor scale that a matrix multiply takes for this amax."""
    return float(np.float32(amax) * (ONE / range_of(scale_max))) if scales_tensor(amax) else 1.0


@np.errstate(all="ignore")
def reciprocal(factor: float) -> float:
    return float(ONE / np.float32(factor))


@np.errstate(all="ignore")
def decode_factors(amax: float, scale_max: int = SCALE_MAX) -> Array:
    """What codes are multiplied by to dequantise them, for each scale byte."""
    top = range_of(scale_max)
    reach = np.float32(amax) if scales_tensor(amax) else top
    if np.isinf(top / reach) or np.isinf(np.float32(E4M3.largest) * reach):
        return np.asarray(E4M3.values * (ONE / min(top / reach, FLT_MAX)))
    return np.asarray((E4M3.values * reach) * (ONE / top))
