"""MX quantisation and dequantisation."""

from dataclasses import dataclass

import numpy as np

from mxkit._golden.blocks import Blocking
from mxkit._golden.cast import Casting, cast_plain, cast_table, encode, table_index
from mxkit._golden.formats import E8M0_VALUES, FORMATS, NAN_SCALE, Array, Format, decode
from mxkit._golden.tensor import Tensor

RULES = ("ocp", "rceil", "ceil", "even", "cublas", "dynamic-range")
RULE_FORMATS = {"cublas": ("e4m3", "e5m2"), "dynamic-range": ("e2m1",)}
"""The rules that take only some formats."""

_INFINITY = 0x7F800000
_MULTIPLIERS = np.ldexp(1.0, 127 - np.arange(256)).astype(np.float32)


@dataclass(frozen=True)
class MxRecipe:
    algo: str = "ocp"
    dtype: str = "e4m3"
    axis: int = -1
    block_size: int = 32
    round: str = "rint"
    scale_layout: str = "compact"
    nan_fill: str = "nan"
    amax_floor: float = 0.0
    dst_type_max: float = 6.0
    tiny: str = "keep"
    zero_sign: str = "keep"
    nibble_order: str = "low-first"
    overflow: str = "saturate"
    subnormals: str = "keep"
    nonfinite: str = "propagate"
    amax_round: str = "none"
    pad_byte: int = 0

    @property
    def format(self) -> Format:
        return FORMATS[self.dtype]

    @property
    def casting(self) -> Casting:
        return Casting(self.round, self.overflow, self.subnormals, self.zero_sign)

    @property
    def divisor(self) -> float | None:
        """What the rule divides amax by, if it divides."""
        if self.algo == "dynamic-range":
            return self.dst_type_max
        return self.format.largest if self.algo in ("rceil", "cublas") else None

    def blocking(self, shape: tuple[int, ...]) -> Blocking:
        return Blocking.of(shape, self.axis, self.block_size)


def block_amax(blocks: Array, dtype: str, skip_nan: bool) -> Array:
    """The fp32 bits of the largest magnitude along axis 2."""
    source = FORMATS[dtype]
    magnitudes = blocks & (source.sign_bit - 1)
    if skip_nan:
        magnitudes[magnitudes > source.largest_code + 1] = 0
    return decode(magnitudes.max(axis=2), dtype).view(np.uint32)


def scale_bytes(amax: Array, recipe: MxRecipe) -> Array:
    """The scale rule, on the fp32 bits of block maxima."""
    special = amax >= _INFINITY
    amax = np.where(special, np.uint32(0), amax)
    if recipe.amax_round == "bf16":
        amax = decode(encode(amax.view(np.float32), "bf16"), "bf16").view(np.uint32)
    if recipe.divisor is not None:
        values = amax.view(np.float32)
        values = np.where(values == 0, values, np.maximum(values, np.float32(recipe.amax_floor)))
        ratio = (values * (np.float32(1) / np.float32(recipe.divisor))).view(np.int32)
        field, mantissa = ratio >> 23, ratio & 0x7FFFFF
        scales = field + (mantissa > np.where(field == 0, 0x400000, 0))
    else:
        bits = amax.view(np.int32)
        if recipe.algo == "even":
            bits = bits + (1 << (22 - recipe.format.mantissa_bits))
        scales = (bits >> 23) - recipe.format.emax
        if recipe.algo == "ceil":
            scales = scales + ((bits & 0x7FFFFF) != 0)
    for_special = 0xFE if recipe.nonfinite == "skip-nan" else NAN_SCALE
    return np.where(special, for_special, np.clip(scales, 0, 254)).astype(np.uint8)


def scaled_indices(blocks: Array, dtype: str, scales: Array, sticky: bool) -> Array:
    """`table_index` of each value over its scale. `sticky` keeps an underflow from reading as 0."""
    values = decode(blocks, dtype)
    with np.errstate(all="ignore"):
        scaled = values * _MULTIPLIERS[scales][:, :, None]
    # A bf16 times a power of two has nothing in its lower half, unless it underflows.
    indices = scaled.view(np.uint32) >> 16 if dtype == "bf16" else table_index(scaled)
    if sticky:
        indices |= (values != 0) & (indices & 0x7FFF == 0)
    return np.asarray(indices)


def override_codes(codes: Array, negative: Array, scales: Array, recipe: MxRecipe) -> Array:
    """Replaces the codes of the blocks whose scale decides them."""
    fmt = recipe.format
    if recipe.tiny == "flush":
        zeros = cast_plain(np.array([0.0, -0.0]), fmt, recipe.casting)
        codes = np.where(scales == 0, np.where(negative, zeros[1], zeros[0]), codes)
    return np.where(scales == NAN_SCALE, 0 if recipe.nan_fill == "zero" else fmt.nan_code, codes)


def element_codes_plain(values: Array, scales: Array, recipe: MxRecipe) -> Array:
    """The definition of an element's code, given its scale byte. It tests the tables."""
    with np.errstate(invalid="ignore"):
        exact = np.ldexp(values.astype(np.float64), 127 - scales.astype(np.int64))
    codes = cast_plain(exact, recipe.format, recipe.casting)
    return override_codes(codes, np.signbit(values), scales, recipe)


def quantize(tensor: Tensor, recipe: MxRecipe) -> tuple[Tensor, Tensor]:
    """The codes and the scales."""
    blocking = recipe.blocking(tensor.shape)
    source = tensor.bits.reshape(blocking.shape)
    codes = np.empty(blocking.shape, np.uint8)
    dense = np.empty(blocking.dense_shape, np.uint8)
    table = cast_table(recipe.format, recipe.casting)
    for piece in blocking.pieces():
        blocks = piece.take(source)
        scales = scale_bytes(
            block_amax(blocks, tensor.dtype, recipe.nonfinite == "skip-nan"), recipe
        )
        indices = scaled_indices(blocks, tensor.dtype, scales, sticky=recipe.round == "floor")
        found = table.take(indices, mode="wrap")
        if recipe.tiny == "flush" or scales.max() == NAN_SCALE:
            negative = blocks >= FORMATS[tensor.dtype].sign_bit
            found = override_codes(found, negative, scales[:, :, None], recipe)
        piece.put(codes, found)
        dense[piece.scales] = scales
    return (
        Tensor.from_codes(
            codes.reshape(tensor.shape), recipe.dtype, recipe.nibble_order, recipe.block_size
        ),
        Tensor.of(blocking.lay_out(dense, recipe.scale_layout, recipe.pad_byte), "e8m0"),
    )


def scale_codes(codes: Tensor, factors: Array, blocking: Blocking, out_dtype: str) -> Tensor:
    """Each code times its block's fp32 factor, rounded to `out_dtype`."""
    source = codes.codes().reshape(blocking.shape)
    result = np.empty(blocking.shape, FORMATS[out_dtype].storage)
    for piece in blocking.pieces():
        with np.errstate(all="ignore"):
            values = decode(piece.take(source), codes.dtype) * factors[piece.scales][:, :, None]
        piece.put(result, encode(values, out_dtype))
    return Tensor.of(result, out_dtype, codes.shape)


def dequantize(codes: Tensor, scales: Tensor, recipe: MxRecipe, out_dtype: str) -> Tensor:
    """The fp32 product is exact unless it overflows, so the result is rounded once."""
    blocking = recipe.blocking(codes.shape)
    factors = E8M0_VALUES[blocking.gather(scales.bits, recipe.scale_layout)]
    return scale_codes(codes, factors, blocking, out_dtype)
