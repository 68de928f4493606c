"""The table of number formats."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mxkit._golden.choices import Entry, by_name

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class Format(Entry):
    """A sign, an exponent and a mantissa, with subnormals."""

    exponent_bits: int
    mantissa_bits: int
    bias: int
    largest_code: int
    nan_code: int
    """What a NaN is written as, also where the format has none."""
    has_infinity: bool = False
    is_integer: bool = False
    """A two's complement byte, whose magnitudes are those of a float with one exponent bit."""
    spellings: str = "- - - - - -"
    """Its names in torch, CUTLASS, ml_dtypes, CUDA, ONNX and safetensors; `-` for none."""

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
    def lowest_normal_code(self) -> int:
        """An integer has no subnormals."""
        return 0 if self.is_integer else 1 << self.mantissa_bits

    @property
    def has_nan(self) -> bool:
        return self.nan_code > self.largest_code

    @property
    def has_negative_zero(self) -> bool:
        return not self.is_integer and self.nan_code != self.sign_bit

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

    def unsigned(self, codes: Array) -> Array:
        """The codes of the magnitudes of these codes."""
        low = codes & (self.sign_bit - 1)
        return np.where(codes & self.sign_bit, self.sign_bit - low, low) if self.is_integer else low

    def signed(self, unsigned: Array, negative: Array) -> Array:
        """The codes with these magnitudes and signs. Zero has no sign where there is no -0."""
        negated = np.negative(unsigned) & 0xFF if self.is_integer else unsigned | self.sign_bit
        return np.where(negative & (self.has_negative_zero | (unsigned != 0)), negated, unsigned)

    @cached_property
    def values(self) -> Array:
        """The fp32 value of every byte, or of every 16 bits. Unused upper bits are ignored."""
        codes = np.arange(1 << max(self.bits, 8))
        unsigned = self.unsigned(codes)
        values = self.magnitudes(unsigned)
        if self.has_nan:
            values[unsigned > self.largest_code] = np.nan
        if self.has_infinity:
            values[unsigned == self.largest_code + 1] = np.inf
        values = np.where(codes & self.sign_bit, -values, values)
        if self.nan_code == self.sign_bit:
            values[self.nan_code] = np.nan
        return values.astype(np.float32)


ELEMENT_FORMATS = by_name(
    Format(
        "e4m3", exponent_bits=4, mantissa_bits=3, bias=7, largest_code=0x7E, nan_code=0x7F,
        spellings="float8_e4m3fn Float8E4M3FN float8_e4m3fn CUDA_R_8F_E4M3 FLOAT8E4M3FN F8_E4M3",
    ),
    Format(
        "e5m2", exponent_bits=5, mantissa_bits=2, bias=15, largest_code=0x7B, nan_code=0x7F,
        has_infinity=True,
        spellings="float8_e5m2 Float8E5M2 float8_e5m2 CUDA_R_8F_E5M2 FLOAT8E5M2 F8_E5M2",
    ),
    Format(
        "e4m3fnuz", exponent_bits=4, mantissa_bits=3, bias=8, largest_code=0x7F, nan_code=0x80,
        spellings="float8_e4m3fnuz - float8_e4m3fnuz - FLOAT8E4M3FNUZ F8_E4M3FNUZ",
    ),
    Format(
        "e5m2fnuz", exponent_bits=5, mantissa_bits=2, bias=16, largest_code=0x7F, nan_code=0x80,
        spellings="float8_e5m2fnuz - float8_e5m2fnuz - FLOAT8E5M2FNUZ F8_E5M2FNUZ",
    ),
    Format(
        "e3m2", exponent_bits=3, mantissa_bits=2, bias=3, largest_code=0x1F, nan_code=0x1F,
        spellings="- Float6E3M2FN float6_e3m2fn CUDA_R_6F_E3M2 - F6_E3M2",
    ),
    Format(
        "e2m3", exponent_bits=2, mantissa_bits=3, bias=1, largest_code=0x1F, nan_code=0x1F,
        spellings="- Float6E2M3FN float6_e2m3fn CUDA_R_6F_E2M3 - F6_E2M3",
    ),
    Format(
        "e2m1", exponent_bits=2, mantissa_bits=1, bias=1, largest_code=0x7, nan_code=0x7,
        spellings="float4_e2m1fn_x2 Float4E2M1FN float4_e2m1fn CUDA_R_4F_E2M1 FLOAT4E2M1 F4",
    ),
    Format(
        "e1m2", exponent_bits=1, mantissa_bits=2, bias=1, largest_code=0x7, nan_code=0x7,
    ),
    Format(
        "int8", exponent_bits=1, mantissa_bits=6, bias=1, largest_code=0x7F, nan_code=0x7F,
        is_integer=True, spellings="int8 Int8 - CUDA_R_8I INT8 I8",
    ),
)  # fmt: skip
VALUE_FORMATS = by_name(
    Format(
        "bf16", exponent_bits=8, mantissa_bits=7, bias=127, largest_code=0x7F7F, nan_code=0x7FC0,
        has_infinity=True,
        spellings="bfloat16 BFloat16 bfloat16 CUDA_R_16BF BFLOAT16 BF16",
    ),
    Format(
        "fp16", exponent_bits=5, mantissa_bits=10, bias=15, largest_code=0x7BFF, nan_code=0x7E00,
        has_infinity=True,
        spellings="float16 Float16 float16 CUDA_R_16F FLOAT16 F16",
    ),
    Format(
        "fp32", exponent_bits=8, mantissa_bits=23, bias=127, largest_code=0x7F7FFFFF,
        nan_code=0x7FC00000, has_infinity=True,
        spellings="float32 Float32 float32 CUDA_R_32F FLOAT F32",
    ),
)  # fmt: skip
FORMATS = ELEMENT_FORMATS | VALUE_FORMATS
E2M1, E4M3, BF16, FP32 = (FORMATS[name] for name in ("e2m1", "e4m3", "bf16", "fp32"))

E5M3 = Format("e5m3", exponent_bits=5, mantissa_bits=3, bias=15, largest_code=0xFE, nan_code=0xFF)
"""AMD's scale byte. It is stored without its sign."""

NAN_SCALE = 0xFF
E8M0_VALUES = np.append(np.ldexp(1.0, np.arange(255) - 127), np.nan).astype(np.float32)
FLT_MAX = np.finfo(np.float32).max
FP32_EPSILON = 2.0**-23


def formats_of_width(bits: int) -> tuple[Format, ...]:
    return tuple(fmt for fmt in ELEMENT_FORMATS.values() if fmt.bits == bits)


FP8_FORMATS = tuple(fmt for fmt in formats_of_width(8) if not fmt.is_integer)
"""Those that can be scaled per tensor."""
TILE_FORMATS = (*FP8_FORMATS, *formats_of_width(6), E2M1, FORMATS["int8"])
"""Those that can have a float scale for each tile."""


def decode(bits: Array, dtype: str) -> Array:
    """The fp32 values of unpacked codes, scale bytes, or the bits of a value type."""
    if dtype == "fp32":
        return bits.view(np.float32)
    if dtype == "bf16":
        return np.asarray(np.left_shift(bits, 16, dtype=np.uint32)).view(np.float32)
    return np.asarray((E8M0_VALUES if dtype == "e8m0" else FORMATS[dtype].values).take(bits))
