"""NVFP4's scale arithmetic. The order of its fp32 operations differs between libraries."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mxkit._golden.formats import E2M1, E4M3, FLT_MAX, Array

BLOCK = 16
RANGE = np.float32(E2M1.largest * E4M3.largest)
ONE = np.float32(1)


@dataclass(frozen=True)
class Arithmetic:
    name: str
    tensor_factor: Callable[[np.float32], np.float32]
    """From the tensor's amax, which is positive and finite. Otherwise the factor is 1."""
    block_scales: Callable[[Array, np.float32], Array]
    """From block maxima and that factor, to the values that are cast to e4m3."""
    multipliers: Callable[[Array, np.float32], Array]
    """From the scales' values and that factor, to what elements are multiplied by."""


TRANSFORMER_ENGINE = Arithmetic(
    "transformer-engine",
    tensor_factor=lambda amax: min(RANGE / amax, FLT_MAX),
    block_scales=lambda maxima, factor: maxima * (factor * (ONE / np.float32(E2M1.largest))),
    multipliers=lambda scales, factor: np.minimum(ONE / (scales * (ONE / factor)), FLT_MAX),
)


def scales_tensor(amax: float) -> bool:
    return 0 < amax < np.inf


@np.errstate(all="ignore")
def tensor_factor(amax: float, arithmetic: Arithmetic = TRANSFORMER_ENGINE) -> np.float32:
    return arithmetic.tensor_factor(np.float32(amax)) if scales_tensor(amax) else ONE


def tensor_scale(amax: float) -> float:
    """What a product multiplies by."""
    return float(np.float32(amax) * (ONE / RANGE)) if scales_tensor(amax) else 1.0


@np.errstate(all="ignore")
def decode_factors(amax: float) -> Array:
    """What codes are multiplied by to dequantise them, for each scale byte."""
    reach = np.float32(amax) if scales_tensor(amax) else RANGE
    if np.isinf(RANGE / reach) or np.isinf(np.float32(E4M3.largest) * reach):
        return np.asarray(E4M3.values * (ONE / tensor_factor(amax)))
    return np.asarray((E4M3.values * reach) * (ONE / RANGE))
