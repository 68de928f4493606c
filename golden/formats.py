"""Number formats as data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Format:
    name: str
    exponent_bits: int
    mantissa_bits: int
    bias: int
    largest_code: int
    nan_code: int
    """What a NaN is written as, also where the format has none."""
    has_infinity: bool = False

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def sign_bit(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def emax(self) -> int:
        return (self.largest_code >> self.mantissa_bits) - self.bias

    @property
    def emin(self) -> int:
        return 1 - self.bias

    @property
    def has_nan(self) -> bool:
        return self.nan_code > self.largest_code

    @property
    def has_negative_zero(self) -> bool:
        return self.nan_code != self.sign_bit

    @property
    def largest(self) -> float:
        return float(self.magnitudes(np.array(self.largest_code)))

    @property
    def storage(self) -> np.dtype[Any]:
        return np.dtype(f"<u{(self.bits + 7) // 8}")

    def magnitudes(self, codes: Array) -> Array:
        """The float64 values of unsigned codes, as if every one were finite."""
        binades = np.maximum((codes >> self.mantissa_bits) - 1, 0)
        steps = (codes - (binades << self.mantissa_bits)).astype(np.float64)
        return np.asarray(np.ldexp(steps, binades + self.emin - self.mantissa_bits))

    @cached_property
    def values(self) -> Array:
        """The fp32 value of every byte, or of every 16 bits. Unused upper bits are ignored."""
        codes = np.arange(1 << max(self.bits, 8))
        unsigned = codes & (self.sign_bit - 1)
        values = np.where(unsigned > self.largest_code, np.nan, self.magnitudes(unsigned))
        if self.has_infinity:
            values[unsigned == self.largest_code + 1] = np.inf
        values = np.where(codes & self.sign_bit, -values, values)
        if not self.has_negative_zero:
            values[self.nan_code] = np.nan
        return values.astype(np.float32)


def _by_name(*formats: Format) -> dict[str, Format]:
    return {fmt.name: fmt for fmt in formats}


ELEMENT_FORMATS = _by_name(
    Format("e4m3", 4, 3, 7, 0x7E, 0x7F),
    Format("e5m2", 5, 2, 15, 0x7B, 0x7F, has_infinity=True),
    Format("e4m3fnuz", 4, 3, 8, 0x7F, 0x80),
    Format("e5m2fnuz", 5, 2, 16, 0x7F, 0x80),
    Format("e3m2", 3, 2, 3, 0x1F, 0x1F),
    Format("e2m3", 2, 3, 1, 0x1F, 0x1F),
    Format("e2m1", 2, 1, 1, 0x7, 0x7),
    Format("e1m2", 1, 2, 1, 0x7, 0x7),
)
VALUE_FORMATS = _by_name(
    Format("bf16", 8, 7, 127, 0x7F7F, 0x7FC0, has_infinity=True),
    Format("fp16", 5, 10, 15, 0x7BFF, 0x7E00, has_infinity=True),
    Format("fp32", 8, 23, 127, 0x7F7FFFFF, 0x7FC00000, has_infinity=True),
)
FORMATS = ELEMENT_FORMATS | VALUE_FORMATS
E2M1, E4M3 = FORMATS["e2m1"], FORMATS["e4m3"]

NAN_SCALE = 0xFF
E8M0_VALUES = np.append(np.ldexp(1.0, np.arange(255) - 127), np.nan).astype(np.float32)
FLT_MAX = np.finfo(np.float32).max


def formats_of_width(bits: int) -> tuple[str, ...]:
    return tuple(name for name, fmt in ELEMENT_FORMATS.items() if fmt.bits == bits)


def decode(bits: Array, dtype: str) -> Array:
    """The fp32 values of unpacked codes, scale bytes, or the bits of a value type."""
    if dtype == "fp32":
        return bits.view(np.float32)
    if dtype == "bf16":
        return np.asarray(np.left_shift(bits, 16, dtype=np.uint32)).view(np.float32)
    return np.asarray((E8M0_VALUES if dtype == "e8m0" else FORMATS[dtype].values).take(bits))
