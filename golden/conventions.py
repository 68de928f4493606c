"""The table of conventions: ways in which other people's quantisers depart from ours.

An entry changes one or more steps of quantisation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import TypeAlias

import numpy as np

from mxkit._golden import nvfp4_arithmetic, scalings, tile_arithmetic, torchao
from mxkit._golden.cast import Casting, CodeStep, MagnitudeStep, overflow_past_largest, rounded_to
from mxkit._golden.choices import Entry, Round
from mxkit._golden.formats import BF16, NAN_SCALE, Array, Format
from mxkit._golden.nibbles import NibbleOrder, low_first
from mxkit._golden.nvfp4_arithmetic import ONE, TRANSFORMER_ENGINE, Arithmetic
from mxkit._golden.scalings import SCALINGS, Scaling


class Stage(IntEnum):
    """What quantisation settles, in the order in which `identify` looks at it."""

    SCALES = 0
    PACKING = 1
    ELEMENTS = 2


@dataclass(frozen=True, kw_only=True)
class Convention(Entry):
    """A step that is None stays as it is."""

    aspect: str
    """What it changes, such as `zero-sign`. A recipe has one convention for each aspect."""
    usual: str
    """The name of mxkit's own way in that aspect."""
    scalings: tuple[Scaling, ...] = (scalings.MX, scalings.NVFP4)
    presets: tuple[str, ...] = ()
    """The presets that have it, whatever the format."""

    skips_nan: bool = False
    """A block's maximum passes over NaN, as NVFP4's always does."""
    maxima: Callable[[Array], Array] | None = None
    """From fp32 block maxima to those that the scale is made from."""
    arithmetic: Arithmetic | None = None
    tensor_factor: Callable[[np.float32], np.float32] | None = None
    """`arithmetic` and `tensor_factor` apply only to NVFP4."""
    scales: Callable[[Array, Array, Format], Array] | None = None
    """From scale bytes, the maxima as measured and the element format, to other scale bytes."""
    scaled: Callable[[Array, Array], Array] | None = None
    """From scaled elements and their scale bytes, to the values that are rounded.

    In MX the elements come rounded to odd, with bits that decide every code and no more.
    """
    magnitudes: MagnitudeStep | None = None
    codes: CodeStep | None = None
    nan_blocks: Callable[[Array, Format], Array] | None = None
    """From the scaled elements of MX blocks whose scale is NaN, to their codes."""
    quotients: Callable[[Array, Array, Format], Array] | None = None
    """From values, their float scales and the input's type, to what is rounded."""
    ratios: Callable[[Array, np.float32], Array] | None = None
    """From tiles' maxima and the format's largest value, to their quotients."""
    float_scales: Callable[[tile_arithmetic.Tiles], Array] | None = None
    """The scales of tiles whose maxima are finite."""
    multipliers: Callable[[Array, np.float32, Format, bool], Array] | None = None
    """From tiles' maxima, the format's largest value, the input's type and whether scales are
    powers of two, to what the elements are multiplied by. The scales are their reciprocals."""
    makes_powers_of_two: bool = False
    nibbles: NibbleOrder | None = None
    under_rule: tuple[tuple[str, "Convention"], ...] = ()
    """Under these MX rules another entry's steps apply, at no stage that this one lacks."""

    @property
    def stages(self) -> set[Stage]:
        of_nvfp4 = self.arithmetic, self.tensor_factor
        of_tiles = self.ratios, self.float_scales, self.multipliers, self.makes_powers_of_two
        of_scales = self.skips_nan, self.maxima, self.scales, *of_tiles, *of_nvfp4
        of_bytes = (self.nibbles,)
        of_elements = self.scaled, self.magnitudes, self.codes, self.nan_blocks, self.quotients
        steps = {Stage.SCALES: of_scales, Stage.PACKING: of_bytes, Stage.ELEMENTS: of_elements}
        return {stage for stage, changed in steps.items() if any(changed)}


def _high_first(width: int) -> Array:
    return np.arange(width) ^ 1


def split_nibbles(width: int) -> Array:
    second_half, byte = divmod(np.arange(width), (width + 1) // 2)
    return np.asarray(2 * byte + second_half)


_ALL_BUT_NVFP4 = (scalings.MX, scalings.TENSOR, scalings.TILED)
_AN_EIGHTH, _ONE = 0x20, 0x38
"""In e4m3."""


def _zero_under_zero(values: Array, scales: Array) -> Array:
    return np.where(scales == 0, 0, values)


def _quotient_in_input_type(values: Array, scales: Array, fmt: Format) -> Array:
    return rounded_to(values / tile_arithmetic.or_epsilon(scales), fmt)


def _all_in_input_type(values: Array, scales: Array, fmt: Format) -> Array:
    return rounded_to(values / rounded_to(scales, fmt), fmt)


def _times_reciprocal(values: Array, scales: Array, _: Format) -> Array:
    return values * (ONE / scales)


_of_nvfp4 = partial(
    Convention, aspect="arithmetic", usual="transformer-engine", scalings=(scalings.NVFP4,)
)
_of_mx = partial(Convention, aspect="arithmetic", usual="exact", scalings=(scalings.MX,))
_of_tiles = partial(Convention, aspect="arithmetic", usual="fp32", scalings=(scalings.TILED,))
_of_zero_sign = partial(Convention, aspect="zero-sign", usual="keep")
_of_nibbles = partial(Convention, aspect="nibble-order", usual="low-first")

CONVENTIONS = (
    _of_nvfp4(
        "torchao",
        "torchao's order of operations, with block scales of at least 2^-6",
        presets=("torchao",),
        arithmetic=nvfp4_arithmetic.TORCHAO,
    ),
    _of_nvfp4(
        "compressed-tensors",
        "that library's operations, partly in the input's type; a scale of 0 is stored as 0.125",
        presets=("compressed-tensors",),
        arithmetic=nvfp4_arithmetic.COMPRESSED_TENSORS,
        scales=lambda scales, _, __: np.where(scales == 0, _AN_EIGHTH, scales),
    ),
    _of_nvfp4(
        "modelopt",
        "ModelOpt's order of operations; scales are at least 2^-9, and a block of zeros gets 1",
        presets=("modelopt",),
        arithmetic=nvfp4_arithmetic.MODELOPT,
    ),
    _of_nvfp4(
        "quark",
        "Quark's order of operations for a loaded model; a scale of 0 is stored as 1",
        presets=("quark",),
        arithmetic=nvfp4_arithmetic.QUARK,
        scales=lambda scales, _, __: np.where(scales == 0, _ONE, scales),
    ),
    _of_nvfp4(
        "quark-f2f",
        "Quark's order of operations from file to file; 2^-23 stands in for a scale of 0",
        presets=("quark-f2f",),
        arithmetic=nvfp4_arithmetic.QUARK_BY_FILE,
    ),
    _of_nvfp4(
        "mlx",
        "MLX's order of operations, partly in the input's type; a scale of 0 gives codes of 0",
        presets=("mlx",),
        arithmetic=nvfp4_arithmetic.MLX,
        scaled=_zero_under_zero,
    ),
    _of_nvfp4(
        "comfy-quants",
        "the order of operations of ComfyUI's writer; a scale of 0 gives codes of 0",
        presets=("comfyui-quants",),
        arithmetic=nvfp4_arithmetic.COMFY_QUANTS,
        scaled=_zero_under_zero,
    ),
    _of_nvfp4(
        "comfy-kitchen",
        "as comfy-quants, with the tensor scale rounded to the input's type",
        presets=("comfyui",),
        arithmetic=nvfp4_arithmetic.COMFY_KITCHEN,
        scaled=_zero_under_zero,
    ),
    _of_nvfp4(
        "flashinfer",
        "FlashInfer's order of operations for the block scales",
        presets=("flashinfer",),
        arithmetic=nvfp4_arithmetic.FLASHINFER,
    ),
    Convention(
        "inverted",
        "the tensor scale is replaced by its reciprocal",
        aspect="tensor-scale",
        usual="normal",
        scalings=(scalings.NVFP4,),
        tensor_factor=lambda factor: ONE / factor,
    ),
    Convention(
        "flush",
        "a block whose scale byte is 0 becomes signed zeros",
        aspect="tiny",
        usual="keep",
        scalings=(scalings.MX,),
        presets=("ascend-device",),
        scaled=lambda values, scales: np.where(scales == 0, np.copysign(0, values), values),
    ),
    _of_zero_sign(
        "drop",
        "-0 is written as +0",
        scalings=tuple(SCALINGS.values()),
        presets=("ggml",),
        codes=lambda codes, fmt: np.where(
            fmt.has_negative_zero & (codes == fmt.sign_bit), 0, codes
        ),
    ),
    _of_zero_sign(
        "below-zero",
        "the sign is x < 0: an exact -0 becomes +0, and a negative that rounds to zero stays -0",
        scalings=(scalings.MX, scalings.NVFP4, scalings.TILED),
        scaled=lambda values, _: values + 0,
    ),
    _of_zero_sign(
        "up-to-zero",
        "the sign is x <= 0: an exact +0 becomes -0",
        scalings=(scalings.MX,),
        scaled=lambda values, _: np.where(values == 0, -0.0, values),
    ),
    _of_nibbles(
        "high-first",
        "element 2k is the high nibble",
        nibbles=_high_first,
    ),
    _of_nibbles(
        "split",
        "a block's first half is in the low nibbles, its second in the high ones",
        presets=("ggml",),
        nibbles=split_nibbles,
    ),
    Convention(
        "nan",
        "an element out of range becomes NaN, or Inf in e5m2",
        aspect="overflow",
        usual="saturate",
        scalings=_ALL_BUT_NVFP4,
        magnitudes=overflow_past_largest,
    ),
    Convention(
        "flush",
        "subnormal codes become signed zeros, after rounding",
        aspect="subnormals",
        usual="keep",
        scalings=_ALL_BUT_NVFP4,
        magnitudes=lambda codes, _, fmt: np.where(codes < fmt.lowest_normal_code, 0, codes),
    ),
    Convention(
        "skip-nan",
        "a block's maximum ignores NaN, and Inf gives the largest scale",
        aspect="nonfinite",
        usual="propagate",
        scalings=(scalings.MX,),
        presets=("transformer-engine",),
        skips_nan=True,
        scales=lambda scales, maxima, _: np.where(np.isinf(maxima), NAN_SCALE - 1, scales),
    ),
    Convention(
        "bf16",
        "a block's maximum is rounded to bf16 before the rule",
        aspect="amax-round",
        usual="none",
        scalings=(scalings.MX,),
        maxima=lambda maxima: rounded_to(maxima, BF16),
    ),
    _of_mx(
        "torchao-0.18",
        "torchao 0.18's handling of a scale byte of 0, Inf and NaN, and its rceil by a float log2",
        presets=("torchao-0.18", "torchao-rceil"),
        scales=torchao.exponent_scales,
        scaled=lambda values, scales: np.where(scales == 0, values / 2, values),
        nan_blocks=torchao.divided_by_infinity,
        under_rule=(
            (
                "rceil",
                Convention(
                    "torchao-0.18",
                    "rceil is a floating log2",
                    aspect="arithmetic",
                    usual="exact",
                    scales=torchao.logarithm_scales,
                    scaled=lambda values, scales: np.where(scales == 0, 0 * values, values),
                    nan_blocks=torchao.multiplied_by_nan,
                ),
            ),
        ),
    ),
    _of_mx(
        "quark",
        "a scale byte is at least 1",
        presets=("quark", "quark-f2f"),
        scales=lambda scales, _, __: np.maximum(scales, 1),
    ),
    _of_mx(
        "comfy-kitchen",
        "in a block whose scale byte is 0, -0 becomes +0",
        presets=("comfyui",),
        scaled=lambda values, scales: np.where(scales == 0, values + 0, values),
    ),
    Convention(
        "flax",
        "the scale is rounded to the input's type, and so is each quotient",
        aspect="arithmetic",
        usual="fp32",
        scalings=(scalings.TENSOR,),
        presets=("flax",),
        quotients=_all_in_input_type,
    ),
    _of_tiles(
        "compressed-tensors",
        "each quotient is rounded to the input's type, and a scale of 0 is stored as epsilon",
        presets=("compressed-tensors",),
        quotients=lambda values, scale, fmt: rounded_to(values / scale, fmt),
        float_scales=lambda tiles: tile_arithmetic.never_zero(
            tiles, 2.0**-tiles.stored.mantissa_bits
        ),
    ),
    _of_tiles(
        "quark",
        "each quotient is rounded to the input's type, and a scale of 0 is stored as 2^-23",
        presets=("quark", "quark-float32"),
        quotients=_quotient_in_input_type,
        float_scales=tile_arithmetic.at_least_epsilon,
    ),
    _of_tiles(
        "quark-f2f",
        "as quark, but the divisor is rounded to the input's type too",
        presets=("quark-f2f",),
        quotients=_all_in_input_type,
        float_scales=tile_arithmetic.at_least_epsilon,
    ),
    _of_tiles(
        "quark-fp32",
        "a scale of 0 is stored as 2^-23",
        float_scales=tile_arithmetic.at_least_epsilon,
    ),
    _of_tiles(
        "amdfp4",
        "scales are rounded to E5M3, and quotients to the input's type",
        presets=("quark-amdfp4",),
        quotients=_quotient_in_input_type,
        float_scales=tile_arithmetic.e5m3_scales,
    ),
    _of_tiles(
        "amdfp4-global",
        "a scale is an E5M3 number times a tensor scale",
        presets=("quark-amdfp4-global",),
        quotients=lambda values, scale, _: values / tile_arithmetic.or_epsilon(scale),
        float_scales=tile_arithmetic.two_level_scales,
    ),
    _of_tiles(
        "torchao",
        "scales are rounded to the input's type; a tile of zeros has the scale 0 and NaN codes",
        presets=("torchao",),
        float_scales=tile_arithmetic.in_input_type,
        codes=lambda codes, fmt: np.where(
            fmt.has_nan & (codes == fmt.nan_code), codes | fmt.sign_bit, codes
        ),
    ),
    _of_tiles(
        "comfy-kitchen",
        "the scale, its reciprocal and each product with that are rounded to the input's type",
        presets=("comfyui",),
        float_scales=tile_arithmetic.in_input_type,
        quotients=lambda values, scale, fmt: rounded_to(values * rounded_to(ONE / scale, fmt), fmt),
    ),
    _of_tiles(
        "transformer-engine",
        "values are multiplied by largest / amax, and the scale is the reciprocal of that",
        presets=("transformer-engine",),
        multipliers=tile_arithmetic.engine_multipliers,
        quotients=_times_reciprocal,
    ),
    _of_tiles(
        "deepgemm",
        "the amax is at least 1e-4, and values are multiplied by the scale's reciprocal",
        presets=("deepgemm",),
        maxima=lambda maxima: np.maximum(maxima, np.float32(1e-4)),
        quotients=_times_reciprocal,
    ),
    Convention(
        "reciprocal",
        "values are multiplied by the scale's reciprocal",
        aspect="arithmetic",
        usual="fp32",
        scalings=(scalings.TENSOR, scalings.TILED),
        quotients=_times_reciprocal,
    ),
    Convention(
        "reciprocal",
        "the amax is multiplied by the reciprocal of the format's largest value",
        aspect="scale-division",
        usual="exact",
        scalings=(scalings.TILED,),
        ratios=lambda maxima, largest: maxima * (ONE / largest),
    ),
    Convention(
        "pow2",
        "the scale is rounded up to a power of two",
        aspect="scale-round",
        usual="none",
        scalings=(scalings.TILED,),
        presets=("transformer-engine",),
        makes_powers_of_two=True,
    ),
)

Conventions: TypeAlias = tuple[Convention, ...]
"""Those that a recipe has, in the table's order."""


def casting_of(rounding: Round, conventions: Conventions, nan_code: int | None = None) -> Casting:
    return Casting(
        rounding,
        tuple(each.magnitudes for each in conventions if each.magnitudes),
        tuple(each.codes for each in conventions if each.codes),
        nan_code,
    )


def nibble_order_of(conventions: Conventions) -> NibbleOrder:
    return next((each.nibbles for each in conventions if each.nibbles), low_first)


def arithmetic_of(conventions: Conventions) -> Arithmetic:
    return next((each.arithmetic for each in conventions if each.arithmetic), TRANSFORMER_ENGINE)


@np.errstate(all="ignore")
def adjust_maxima(maxima: Array, conventions: Conventions) -> Array:
    for each in conventions:
        maxima = each.maxima(maxima) if each.maxima else maxima
    return maxima


@np.errstate(all="ignore")
def adjust_scales(scales: Array, maxima: Array, fmt: Format, conventions: Conventions) -> Array:
    for each in conventions:
        scales = each.scales(scales, maxima, fmt) if each.scales else scales
    return np.asarray(scales, np.uint8)


@np.errstate(all="ignore")
def adjust_scaled(values: Array, scales: Array, conventions: Conventions) -> Array:
    for each in conventions:
        values = np.asarray(each.scaled(values, scales), values.dtype) if each.scaled else values
    return values
