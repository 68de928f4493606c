"""The options of `dequantize`, and those among them that `pack` and `unpack` have too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from mxkit._errors import MxkitError
from mxkit._golden import scalings
from mxkit._golden.choices import ScaleSign
from mxkit._golden.formats import Format
from mxkit._golden.layouts import Layout
from mxkit._golden.nvfp4 import Amax, AmaxFrom, given_amax
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    as_read,
    from_stored,
    with_scale_max,
    with_tensor_scale,
)
from mxkit._golden.scalings import SCALINGS, Scaling
from mxkit._golden.tensor import Specs, Tensors
from mxkit._golden.tiles import Tile
from mxkit._operators.nvfp4.recipe import amax_option
from mxkit._options import common
from mxkit._options.nan_code import NAN_CODE, check_nan_code
from mxkit._options.option import Given, Option, choice
from mxkit._options.record import Record, Settings, setting
from mxkit._options.tiles import SCALE_DTYPE, TILE, tile_options, with_tiles
from mxkit._wording import spell

_TILE, _SCALE_DTYPE = tile_options("", "the")
TENSOR_SCALES = ("amax", common.TENSOR_MULTIPLIER.name, common.TENSOR_DIVISOR.name)


def scaling_option(takes: Callable[[Scaling], bool]) -> Option[Scaling]:
    """Its default is MX."""
    legal = dict.fromkeys((scalings.MX, *filter(takes, SCALINGS.values())))
    return choice("scaling", legal, "which elements share a scale")


_SCALING = scaling_option(lambda each: each.has_blocks)


@dataclass(frozen=True)
class SchemeRecipe(Record):
    """How one quantised input is stored."""

    scaling: Scaling = setting(_SCALING)
    dtype: Format = setting(common.DTYPE)
    axis: int = setting(common.AXIS)
    block_size: int = setting(common.BLOCK_SIZE)
    scale_layout: Layout = setting(common.any_layout_option("scale-layout", "the"))
    tile: Tile | None = setting(_TILE)
    scale_dtype: Format | None = setting(_SCALE_DTYPE)

    @classmethod
    def parse(cls, given: Given) -> Self:
        """A tile implies its scaling, and the scaling sets the other defaults."""
        usual = scalings.TILED if _TILE.name in given else scalings.MX
        scaling = cls.options()[0].said(given) or usual
        implied: dict[str, object] = {"scaling": scaling, "dtype": scaling.formats[0]}
        implied["scale-layout"] = scaling.layouts[0]
        if scaling.has_tiles:
            implied |= {each.name: each.default for each in (TILE, SCALE_DTYPE)}
        return super().parse({**implied, **given})

    def check(self) -> None:
        common.check_scaling(self.scaling, self.dtype, self.scale_layout)
        if self.axis != common.AXIS.default and not self.scaling.any_axis:
            raise MxkitError(
                f"{spell('axis')} does not apply: {self.scaling.name.upper()} blocks run along rows"
            )
        if self.block_size != common.BLOCK_SIZE.default and not self.scaling.takes_block_size:
            raise common.only_with("block-size", lambda each: each.takes_block_size)
        if (self.tile or self.scale_dtype) and not self.scaling.has_tiles:
            name = _TILE.name if self.tile else _SCALE_DTYPE.name
            raise common.only_with(name, lambda each: each.has_tiles)

    def golden_only_settings(self) -> Settings:
        """The kernels' tiles hold 8-bit codes."""
        lacking = super().golden_only_settings()
        if self.scaling.has_tiles and self.dtype.bits != 8:
            return lacking | {_SCALING.name: self.scaling, common.DTYPE.name: self.dtype}
        return lacking

    @property
    def scheme(self) -> Scheme:
        scheme = Scheme(self.scaling, self.dtype, self.scale_layout, self.axis, self.block_size)
        return with_tiles(scheme, self.tile, self.scale_dtype)

    def stored(self, inputs: Tensors, amax: float = 0.0) -> Quantized:
        return from_stored(self.scheme, inputs["data"], inputs.get("scale"), amax)

    def check_scales(self, inputs: Specs) -> None:
        scheme = self.scheme
        if scheme.has_blocks and inputs["scale"] != scheme.scale_spec(inputs["data"].shape):
            raise MxkitError("the scales do not fit the codes")


@dataclass(frozen=True)
class DequantizeRecipe(SchemeRecipe):
    out_dtype: Format = setting(common.OUT_DTYPE)
    amax: Amax = setting(amax_option(AmaxFrom.NONE))
    scale_sign: ScaleSign = setting(common.SCALE_SIGN)
    tensor_multiplier: float | None = setting(common.TENSOR_MULTIPLIER)
    tensor_divisor: float | None = setting(common.TENSOR_DIVISOR)
    nan_code: int | None = setting(NAN_CODE)
    scale_max: int = setting(common.SCALE_MAX)

    @classmethod
    def parse(cls, given: Given) -> Self:
        """Unless a scaling is given, a tensor scale implies NVFP4."""
        has_tensor_scale = any(name in given for name in TENSOR_SCALES)
        return super().parse({"scaling": scalings.NVFP4, **given} if has_tensor_scale else given)

    def check(self) -> None:
        super().check()
        check_nan_code(self.nan_code, self.out_dtype)
        has_amax = self.amax is not AmaxFrom.NONE
        common.check_one_tensor_scale(self.tensor_multiplier, self.tensor_divisor, has_amax)
        if has_amax and not self.scaling.has_amax:
            raise common.only_with("amax", lambda each: each.has_amax)
        if self.scale_max != common.SCALE_MAX.default and not has_amax:
            raise MxkitError(
                f"{spell(common.SCALE_MAX.name)} goes with a number for {spell('amax')}"
            )

    def operand(self, inputs: Tensors) -> Quantized:
        """With its tensor scale, and its block scales as they are read."""
        stored = with_scale_max(self.stored(inputs, given_amax(self.amax)), self.scale_max)
        scaled = with_tensor_scale(stored, self.tensor_multiplier, self.tensor_divisor)
        return as_read(scaled, self.scale_sign)
