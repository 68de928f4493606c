"""MX quantisation."""

from dataclasses import dataclass

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden import common_options as common
from mxkit._golden.blocks import Blocking, block_maxima
from mxkit._golden.cast import (
    Casting,
    cast_plain,
    cast_table,
    index_bits,
    indexed_values,
    table_index,
)
from mxkit._golden.choices import Choice, Round, Scaling
from mxkit._golden.conventions import (
    Conventions,
    adjust_maxima,
    adjust_scaled,
    adjust_scales,
    casting_of,
    nibble_order_of,
    options_for,
)
from mxkit._golden.formats import NAN_SCALE, Array, Format, decode, formats_of_width
from mxkit._golden.layouts import Layout
from mxkit._golden.options import choice
from mxkit._golden.quantized import Quantized, Scheme, from_blocks, named_tensors
from mxkit._golden.records import Record, departures, each_of, setting
from mxkit._golden.rules import PARAMETERS, RULES, Rule
from mxkit._golden.tensor import Specs, Tensor, Tensors
from mxkit._wording import listed, spell

_MULTIPLIERS = np.ldexp(1.0, 127 - np.arange(256)).astype(np.float32)


class NanFill(Choice):
    NAN = "nan", "the format's NaN code"
    ZERO = "zero", "code 0"


ROUND = common.round_option(Round.RINT, Round.AWAY, Round.FLOOR, Round.TIES_ZERO, Round.TRUNC)
NAN_FILL = choice("nan-fill", NanFill, "what the elements of a block with an Inf or a NaN become")


@dataclass(frozen=True)
class MxRecipe(Record):
    algo: Rule = setting(choice("algo", RULES.values(), "the rule for a block's scale"))
    dtype: Format = setting(common.DTYPE)
    in_dtype: Format = setting(common.IN_DTYPE)
    axis: int = setting(common.AXIS)
    block_size: int = setting(common.BLOCK_SIZE)
    round: Round = setting(ROUND)
    scale_layout: Layout = setting(common.layout_option(Scaling.MX))
    nan_fill: NanFill = setting(NAN_FILL)
    parameters: tuple[float, ...] = each_of([each.option for each in PARAMETERS])
    conventions: Conventions = departures(options_for(Scaling.MX))
    pad_byte: int = setting(common.PAD_BYTE)

    def check(self) -> None:
        if self.algo.formats and not self.algo.takes(self.dtype):
            others = listed(rule for rule in RULES.values() if rule.takes(self.dtype))
            raise MxkitError(
                f"{spell('algo', self.algo)} takes {spell('dtype')} {listed(self.algo.formats)}; "
                f"{self.dtype} goes with {spell('algo')} {others}"
            )
        for rule in RULES.values():
            if rule.parameter and rule.parameter != self.algo.parameter:
                option = rule.parameter.option
                if self.value_of(option) != option.default:
                    raise MxkitError(f"{spell(option.name)} goes with {spell('algo', rule)} only")
        packed = listed(formats_of_width(4))
        if self.dtype.bits != 4 and self.round is Round.FLOOR:
            raise MxkitError(
                f"{spell('round', self.round)} goes with {packed}; {self.dtype} takes rint, or "
                "away, ties-zero or trunc in golden alone"
            )
        for each in self.conventions:
            if self.dtype.bits != 4 and each.nibbles:
                raise MxkitError(f"{spell(each.option)} goes with {packed} only")

    @property
    def parameter(self) -> float:
        """The number that tunes its rule, or 0."""
        return self.value_of(self.algo.parameter.option) if self.algo.parameter else 0.0

    @property
    def steps(self) -> Conventions:
        """Its conventions, as they are under its rule."""
        return tuple(dict(each.under_rule).get(self.algo.name, each) for each in self.conventions)

    @property
    def skips_nan(self) -> bool:
        return any(each.skips_nan for each in self.steps)

    @property
    def casting(self) -> Casting:
        return casting_of(self.round, self.steps)

    @property
    def scheme(self) -> Scheme:
        nibbles = nibble_order_of(self.conventions)
        return Scheme(
            Scaling.MX, self.dtype, self.scale_layout, self.axis, self.block_size, nibbles
        )


def all_maxima(tensor: Tensor, blocking: Blocking, skip_nan: bool) -> Array:
    """Each block's largest magnitude, in `blocking.dense_shape`."""
    maxima = np.empty(blocking.dense_shape, np.float32)
    for piece in blocking.pieces():
        blocks = piece.take(tensor.bits.reshape(blocking.shape))
        maxima[piece.scales] = block_maxima(blocks, tensor.dtype, skip_nan)
    return maxima


def scale_bytes(maxima: Array, recipe: MxRecipe) -> Array:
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


def fill_nonfinite(codes: Array, indices: Array, scales: Array, recipe: MxRecipe) -> Array:
    """`indices` stand for the scaled elements."""
    if scales.max(initial=0) != NAN_SCALE:
        return codes
    filled: Array | int = {NanFill.NAN: recipe.dtype.nan_code, NanFill.ZERO: 0}[recipe.nan_fill]
    for each in recipe.steps:
        if each.nan_blocks:
            filled = each.nan_blocks(indexed_values(indices, recipe.dtype), recipe.dtype)
    return np.where(scales == NAN_SCALE, np.asarray(filled, np.uint8), codes)


def element_codes(values: Array, scales: Array, recipe: MxRecipe, from_bf16: bool = False) -> Array:
    """The codes of fp32 values under their scale bytes."""
    sticky = recipe.round is Round.FLOOR or bool(recipe.steps)
    indices = scaled_indices(values, scales, recipe.dtype, from_bf16, sticky)
    indices = adjust_indices(indices, scales, recipe.dtype, recipe.steps)
    codes = cast_table(recipe.dtype, recipe.casting).take(indices, mode="wrap")
    return fill_nonfinite(codes, indices, scales, recipe)


def element_codes_plain(values: Array, scales: Array, recipe: MxRecipe) -> Array:
    """The definition of `element_codes`, in exact arithmetic. It tests the tables."""
    with np.errstate(invalid="ignore"):
        exact = np.ldexp(values.astype(np.float64), 127 - scales.astype(np.int64))
    exact = adjust_scaled(exact, scales, recipe.steps)
    codes = cast_plain(exact, recipe.dtype, recipe.casting)
    return fill_nonfinite(codes, table_index(values, recipe.dtype), scales, recipe)


def quantize(tensor: Tensor, recipe: MxRecipe) -> Quantized:
    blocking = recipe.scheme.blocking(tensor.shape)
    source = tensor.bits.reshape(blocking.shape)
    codes = np.empty(blocking.shape, np.uint8)
    dense = np.empty(blocking.dense_shape, np.uint8)
    for piece in blocking.pieces():
        blocks = piece.take(source)
        scales = scale_bytes(block_maxima(blocks, tensor.dtype, recipe.skips_nan), recipe)
        values = decode(blocks, tensor.dtype)
        piece.put(codes, element_codes(values, scales[:, :, None], recipe, tensor.dtype == "bf16"))
        dense[piece.scales] = scales
    return from_blocks(recipe.scheme, codes.reshape(tensor.shape), dense, recipe.pad_byte)


def output_specs(recipe: MxRecipe, inputs: Specs) -> Specs:
    scheme, shape = recipe.scheme, inputs["data"].shape
    return {"data": scheme.code_spec(shape), "scale": scheme.scale_spec(shape)}


def outputs(recipe: MxRecipe, inputs: Tensors) -> Tensors:
    return named_tensors(quantize(inputs["data"], recipe), "data", "scale")
