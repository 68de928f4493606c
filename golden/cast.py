"""Rounding values to codes: a plain routine, and a table made from it for speed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from mxkit._golden.choices import Round
from mxkit._golden.formats import BF16, FORMATS, FP32, VALUE_FORMATS, Array, Format, decode

MagnitudeStep: TypeAlias = Callable[[Array, Array, Format], Array]
"""From unsigned codes, and what they were before saturating, to other unsigned codes."""
CodeStep: TypeAlias = Callable[[Array, Format], Array]
"""From signed codes to other signed codes."""

_ROUNDS_UP: dict[Round, Callable[[Array, Array, Array], Array]] = {
    Round.RINT: lambda fraction, odd, negative: (fraction > 0.5) | ((fraction == 0.5) & odd),
    Round.AWAY: lambda fraction, odd, negative: fraction >= 0.5,
    Round.FLOOR: lambda fraction, odd, negative: (fraction > 0) & negative,
    Round.TIES_ZERO: lambda fraction, odd, negative: fraction > 0.5,
    Round.TRUNC: lambda fraction, odd, negative: np.zeros_like(negative),
}
"""Whether a magnitude takes the code above it, given whether the one below is odd."""


@dataclass(frozen=True)
class Casting:
    """A rounding, and the steps that conventions add after it."""

    round: Round = Round.RINT
    magnitude_steps: tuple[MagnitudeStep, ...] = ()
    code_steps: tuple[CodeStep, ...] = ()
    nan_code: int | None = None


def with_nan_code(codes: Array, fmt: Format, nan_code: int | None) -> Array:
    """With this code for every NaN, if there is one."""
    if nan_code is None:
        return codes
    return np.where(np.isnan(decode(codes, fmt.name)), fmt.storage.type(nan_code), codes)


def overflow_past_largest(codes: Array, unsaturated: Array, fmt: Format) -> Array:
    """The code after the largest is Inf or NaN, in a format that has either."""
    return np.where(fmt.has_nan & (unsaturated > fmt.largest_code), fmt.largest_code + 1, codes)


NEAREST = Casting()
OVERFLOWING = Casting(magnitude_steps=(overflow_past_largest,))


def code_position(magnitudes: Array, fmt: Format) -> Array:
    """Where finite float64 magnitudes lie among the codes: 2.5 is halfway from code 2 to code 3."""
    exponents = np.frexp(np.maximum(magnitudes, 2.0**fmt.emin))[1].astype(np.int64) - 1
    steps = np.ldexp(magnitudes, fmt.mantissa_bits - exponents)
    return np.asarray(steps + ((exponents - fmt.emin) << fmt.mantissa_bits))


def finish_codes(rounded: Array, values: Array, fmt: Format, casting: Casting) -> Array:
    """Saturates the rounded magnitudes of `values`, and gives them their signs."""
    codes = np.minimum(rounded, fmt.largest_code)
    for on_magnitudes in casting.magnitude_steps:
        codes = on_magnitudes(codes, rounded, fmt)
    codes = np.where(np.isnan(values), fmt.nan_code, fmt.signed(codes, np.signbit(values)))
    for on_codes in casting.code_steps:
        codes = on_codes(codes, fmt)
    return with_nan_code(np.asarray(codes, fmt.storage), fmt, casting.nan_code)


def cast_plain(values: Array, fmt: Format, casting: Casting = NEAREST) -> Array:
    """The definition of the cast, on exact values in float64."""
    with np.errstate(invalid="ignore"):
        exact = np.asarray(values, dtype=np.float64)
    position = code_position(np.fmin(np.abs(exact), 4 * fmt.largest), fmt)
    below = np.floor(position)
    up = _ROUNDS_UP[casting.round](position - below, below % 2 == 1, np.signbit(exact))
    return finish_codes(np.asarray(below + up, np.int64), exact, fmt, casting)


def index_bits(fmt: Format) -> int:
    """bf16's 16, or more, so that two are left below the format's last: a half and a sticky bit."""
    return max(BF16.bits, 1 + FP32.exponent_bits + fmt.mantissa_bits + 2)


def table_index(values: Array, fmt: Format) -> Array:
    """The upper `index_bits` of fp32 values, the lowest set if any bit below it is.

    The format has no rounding boundary strictly between two such indices.
    """
    words, dropped = values.view(np.uint32), 32 - index_bits(fmt)
    low = (1 << dropped) - 1
    return np.asarray((words | ((words & low) + low)) >> dropped)


def indexed_values(indices: Array, fmt: Format) -> Array:
    """The fp32 values that have these indices and nothing below them."""
    return np.asarray(indices.astype(np.uint32) << 32 - index_bits(fmt)).view(np.float32)


@lru_cache(maxsize=512)
def cast_table(fmt: Format, casting: Casting = NEAREST) -> Array:
    return cast_plain(indexed_values(np.arange(1 << index_bits(fmt)), fmt), fmt, casting)


def cast(values: Array, fmt: Format, casting: Casting = NEAREST) -> Array:
    """The codes of fp32 values."""
    return np.asarray(cast_table(fmt, casting).take(table_index(values, fmt)))


def encode(values: Array, dtype: str) -> Array:
    """Floats rounded once, to nearest even. Only element formats saturate."""
    fmt = FORMATS[dtype]
    if values.dtype != np.float32:
        return cast_plain(values, fmt, OVERFLOWING if dtype in VALUE_FORMATS else NEAREST)
    if dtype not in VALUE_FORMATS:
        return cast(values, fmt)
    bits: Array = values.view(np.uint32)
    with np.errstate(all="ignore"):
        if dtype == "bf16":
            bits = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) >> 16
        elif dtype == "fp16":
            bits = values.astype(np.float16).view(np.uint16)
    return np.where(np.isnan(values), fmt.nan_code, bits).astype(fmt.storage)


def rounded_to(values: Array | np.float32, fmt: Format) -> Array:
    """The nearest values that a type holds, as fp32."""
    return decode(encode(np.atleast_1d(values), fmt.name), fmt.name)
