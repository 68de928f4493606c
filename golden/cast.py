"""Rounding values to codes: a plain routine, and a table made from it for speed."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mxkit._golden.formats import FORMATS, VALUE_FORMATS, Array, Format, decode

ROUNDINGS = ("rint", "away", "floor", "ties-zero", "trunc")


@dataclass(frozen=True)
class Casting:
    round: str = "rint"
    overflow: str = "saturate"
    subnormals: str = "keep"
    zero_sign: str = "keep"


NEAREST = Casting()


def code_position(magnitudes: Array, fmt: Format) -> Array:
    """Where finite float64 magnitudes lie among the codes: 2.5 is halfway from code 2 to code 3."""
    exponents = np.frexp(np.maximum(magnitudes, 2.0**fmt.emin))[1].astype(np.int64) - 1
    steps = np.ldexp(magnitudes, fmt.mantissa_bits - exponents)
    return np.asarray(steps + ((exponents - fmt.emin) << fmt.mantissa_bits))


def _round_position(position: Array, negative: Array, rounding: str) -> Array:
    below = np.floor(position)
    fraction = position - below
    if rounding == "rint":
        up = (fraction > 0.5) | ((fraction == 0.5) & (below % 2 == 1))
    elif rounding == "floor":
        up = (fraction > 0) & negative
    else:
        up = {"away": fraction >= 0.5, "ties-zero": fraction > 0.5, "trunc": fraction >= 1}[
            rounding
        ]
    return np.asarray(below + up).astype(np.int64)


def cast_plain(values: Array, fmt: Format, casting: Casting = NEAREST) -> Array:
    """The definition of the cast, on exact values in float64."""
    with np.errstate(invalid="ignore"):
        exact = np.asarray(values, dtype=np.float64)
    negative = np.signbit(exact)
    magnitudes = np.fmin(np.abs(exact), 4 * fmt.largest)
    codes = _round_position(code_position(magnitudes, fmt), negative, casting.round)
    beyond = fmt.largest_code + 1 if casting.overflow == "nan" and fmt.has_nan else fmt.largest_code
    codes = np.minimum(codes, beyond)
    if casting.subnormals == "flush":
        codes = np.where(codes < 1 << fmt.mantissa_bits, 0, codes)
    if casting.zero_sign == "drop" or not fmt.has_negative_zero:
        negative &= codes != 0
    codes = np.where(negative, codes | fmt.sign_bit, codes)
    return np.where(np.isnan(exact), fmt.nan_code, codes).astype(fmt.storage)


def table_index(values: Array) -> Array:
    """The upper 16 bits of fp32 values, the lowest set if any bit below it is.

    No element format has a rounding boundary strictly between two such indices.
    """
    words = values.view(np.uint32)
    return np.asarray((words | ((words & 0xFFFF) + 0xFFFF)) >> 16).astype(np.uint16)


@lru_cache(maxsize=512)
def cast_table(fmt: Format, casting: Casting = NEAREST) -> Array:
    return cast_plain(decode(np.arange(1 << 16, dtype=np.uint16), "bf16"), fmt, casting)


def cast(values: Array, fmt: Format, casting: Casting = NEAREST) -> Array:
    """The codes of fp32 values."""
    return np.asarray(cast_table(fmt, casting).take(table_index(values)))


def encode(values: Array, dtype: str) -> Array:
    """Floats rounded once, to nearest even. Only element formats saturate."""
    fmt = FORMATS[dtype]
    if values.dtype != np.float32:
        return cast_plain(
            values, fmt, Casting(overflow="nan") if dtype in VALUE_FORMATS else NEAREST
        )
    if dtype not in VALUE_FORMATS:
        return cast(values, fmt)
    bits: Array = values.view(np.uint32)
    with np.errstate(all="ignore"):
        if dtype == "bf16":
            bits = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) >> 16
        elif dtype == "fp16":
            bits = values.astype(np.float16).view(np.uint16)
    return np.where(np.isnan(values), fmt.nan_code, bits).astype(fmt.storage)
