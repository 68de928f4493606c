"""MX quantisation."""

from dataclasses import dataclass

import numpy as np

from mxkit._golden import scalings
from mxkit._golden.blocks import block_maxima
from mxkit._golden.cast import (
    Casting,
    cast_plain,
    cast_table,
    index_bits,
    indexed_values,
    table_index,
    with_nan_code,
)
from mxkit._golden.choices import Choice, Round
from mxkit._golden.conventions import (
    Conventions,
    adjust_maxima,
    adjust_scaled,
    adjust_scales,
    casting_of,
    nibble_order_of,
)
from mxkit._golden.formats import BF16, E4M3, NAN_SCALE, Array, Format, decode
from mxkit._golden.layouts import Layout, PadByte, fill_of
from mxkit._golden.quantized import Quantized, Scheme, from_blocks
from mxkit._golden.rules import PARAMETERS, RULES, Rule
from mxkit._golden.scalings import Scaling
from mxkit._golden.tensor import Tensor

_MULTIPLIERS = np.ldexp(1.0, 127 - np.arange(256)).astype(np.float32)


class NanFill(Choice):
    NAN = "nan", "the format's NaN code"
    ZERO = "zero", "code 0"


@dataclass(frozen=True)
class Recipe:
    algo: Rule = RULES["ocp"]
    dtype: Format = E4M3
    in_dtype: Format = BF16
    axis: int = -1
    block_size: int = 32
    round: Round = Round.RINT
    scale_layout: Layout = scalings.MX.layouts[0]
    nan_fill: NanFill = NanFill.NAN
    parameters: tuple[float, ...] = tuple(each.default for each in PARAMETERS)
    conventions: Conventions = ()
    pad_byte: PadByte = 0
    nan_code: int | None = None
    scaling: Scaling = scalings.MX
    """Any scaling whose scales are exponents."""

    @property
    def parameter(self) -> float:
        """The number that tunes its rule, or 0."""
        tuning = self.algo.parameter
        return self.parameters[PARAMETERS.index(tuning)] if tuning else 0.0

    @property
    def steps(self) -> Conventions:
        """Its conventions, as they are under its rule."""
        return tuple(dict(each.under_rule).get(self.algo.name, each) for each in self.conventions)

    @property
    def skips_nan(self) -> bool:
        return any(each.skips_nan for each in self.steps)

    @property
    def casting(self) -> Casting:
        return casting_of(self.round, self.steps, self.nan_code)

    @property
    def scheme(self) -> Scheme:
        nibbles = nibble_order_of(self.conventions)
        return Scheme(
            self.scaling, self.dtype, self.scale_layout, self.axis, self.block_size, nibbles
        )


def scale_bytes(maxima: Array, recipe: Recipe) -> Array:
    finite = np.isfinite(maxima)
    seen = adjust_maxima(np.where(finite, maxima, np.float32(0)), recipe.steps)
    by_rule = np.clip(recipe.algo.scales(seen, recipe.dtype, recipe.parameter), 0, NAN_SCALE - 1)
    scales = np.where(finite, by_rule, NAN_SCALE)
    return adjust_scales(scales, maxima, recipe.dtype, recipe.steps)


def scaled_indices(
    values: Array, scales: Array, fmt: Format, from_bf16: bool, sticky: bool
) -> Array:
    """`table_index` of each value over its scale. `sticky` keeps an underflow from reading as 0."""
    with np.errstate(all="ignore"):
        scaled = values * _MULTIPLIERS[scales]
    # A bf16 times a power of two has nothing in its lower half, unless it underflows.
    bits = index_bits(fmt)
    indices = scaled.view(np.uint32) >> 32 - bits if from_bf16 else table_index(scaled, fmt)
    if sticky:
        indices |= (values != 0) & (indices & (1 << bits - 1) - 1 == 0)
    return np.asarray(indices)


def adjust_indices(indices: Array, scales: Array, fmt: Format, conventions: Conventions) -> Array:
    if not any(each.scaled for each in conventions):
        return indices
    return table_index(adjust_scaled(indexed_values(indices, fmt), scales, conventions), fmt)


def fill_nonfinite(codes: Array, indices: Array, scales: Array, recipe: Recipe) -> Array:
    """`indices` stand for the scaled elements."""
    if scales.max(initial=0) != NAN_SCALE:
        return codes
    filled: Array | int = {NanFill.NAN: recipe.dtype.nan_code, NanFill.ZERO: 0}[recipe.nan_fill]
    for each in recipe.steps:
        if each.nan_blocks:
            filled = each.nan_blocks(indexed_values(indices, recipe.dtype), recipe.dtype)
    filled = with_nan_code(np.asarray(filled, np.uint8), recipe.dtype, recipe.nan_code)
    return np.where(scales == NAN_SCALE, filled, codes)


def element_codes(values: Array, scales: Array, recipe: Recipe, from_bf16: bool = False) -> Array:
    """The codes of fp32 values under their scale bytes."""
    sticky = recipe.round is Round.FLOOR or bool(recipe.steps)
    indices = scaled_indices(values, scales, recipe.dtype, from_bf16, sticky)
    indices = adjust_indices(indices, scales, recipe.dtype, recipe.steps)
    codes = cast_table(recipe.dtype, recipe.casting).take(indices, mode="wrap")
    return fill_nonfinite(codes, indices, scales, recipe)


def element_codes_plain(values: Array, scales: Array, recipe: Recipe) -> Array:
    """The definition of `element_codes`, in exact arithmetic. It tests the tables."""
    with np.errstate(invalid="ignore"):
        exact = np.ldexp(values.astype(np.float64), 127 - scales.astype(np.int64))
    exact = adjust_scaled(exact, scales, recipe.steps)
    codes = cast_plain(exact, recipe.dtype, recipe.casting)
    return fill_nonfinite(codes, table_index(values, recipe.dtype), scales, recipe)


def codes_and_scales(
    tensor: Tensor, recipe: Recipe, maxima: Array | None = None
) -> tuple[Array, Array]:
    """Unpacked and dense. `maxima` replaces the blocks' own."""
    blocking = recipe.scheme.blocking(tensor.shape)
    source = tensor.bits.reshape(blocking.shape)
    codes = np.empty(blocking.shape, np.uint8)
    dense = np.empty(blocking.dense_shape, np.uint8)
    for piece in blocking.pieces():
        blocks = piece.take(source)
        if maxima is None:
            scales = scale_bytes(block_maxima(blocks, tensor.dtype, recipe.skips_nan), recipe)
        else:
            scales = scale_bytes(maxima[piece.scales], recipe)
        values = decode(blocks, tensor.dtype)
        piece.put(codes, element_codes(values, scales[:, :, None], recipe, tensor.dtype == "bf16"))
        dense[piece.scales] = scales
    return codes.reshape(tensor.shape), dense


def quantize(tensor: Tensor, recipe: Recipe) -> Quantized:
    return from_blocks(recipe.scheme, *codes_and_scales(tensor, recipe), fill_of(recipe.pad_byte))
