"""From a quantised tensor back to values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden import common_options as common
from mxkit._golden import tiled
from mxkit._golden.cast import encode
from mxkit._golden.choices import ScaleSign, Scaling
from mxkit._golden.formats import E2M1, Array, Format, decode
from mxkit._golden.layouts import Layout, default_layout
from mxkit._golden.nvfp4 import Amax, AmaxFrom, amax_option, given_amax
from mxkit._golden.nvfp4_arithmetic import decode_factors
from mxkit._golden.options import Given, choice
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    as_read,
    dense_scales,
    from_stored,
    scale_tensor,
    unpacked_codes,
    with_tensor_scale,
)
from mxkit._golden.records import Record, setting
from mxkit._golden.tensor import Spec, Specs, Tensor, Tensors
from mxkit._golden.tiles import Tile
from mxkit._wording import spell

_SCALING = replace(
    choice("scaling", (Scaling.MX, Scaling.NVFP4, Scaling.TILED), "what shares a scale"),
    foreign_values=(Scaling.TILED,),
)
_TILE, _SCALE_DTYPE = tiled.operand_options("", "the")
_IMPLYING = {
    "amax": Scaling.NVFP4,
    common.TENSOR_MULTIPLIER.name: Scaling.NVFP4,
    common.TENSOR_DIVISOR.name: Scaling.NVFP4,
    _TILE.name: Scaling.TILED,
}


@dataclass(frozen=True)
class DequantizeRecipe(Record):
    scaling: Scaling = setting(_SCALING)
    dtype: Format = setting(common.DTYPE)
    out_dtype: Format = setting(common.OUT_DTYPE)
    axis: int = setting(common.AXIS)
    block_size: int = setting(common.BLOCK_SIZE)
    scale_layout: Layout = setting(common.any_layout_option("scale-layout", "the"))
    amax: Amax = setting(amax_option(AmaxFrom.NONE))
    scale_sign: ScaleSign = setting(common.SCALE_SIGN)
    tensor_multiplier: float | None = setting(common.TENSOR_MULTIPLIER)
    tensor_divisor: float | None = setting(common.TENSOR_DIVISOR)
    tile: Tile | None = setting(_TILE)
    scale_dtype: Format | None = setting(_SCALE_DTYPE)

    @classmethod
    def parse(cls, given: Given) -> Self:
        """A tensor scale implies NVFP4 and a tile its scaling; a scaling, its other options."""
        usual = next((each for name, each in _IMPLYING.items() if name in given), Scaling.MX)
        scaling = _SCALING.said(given) or usual
        implied: dict[str, object] = {"scaling": scaling, "scale-layout": default_layout(scaling)}
        if scaling is Scaling.NVFP4:
            implied["dtype"] = E2M1
        if scaling is Scaling.TILED:
            implied |= {each.name: each.default for each in (tiled.TILE, tiled.SCALE_DTYPE)}
        return super().parse(implied | dict(given))

    def check(self) -> None:
        geometry = (self.scheme.axis, self.block_size)
        has_amax, usual = self.amax is not AmaxFrom.NONE, common.BLOCK_SIZE.default
        common.check_one_tensor_scale(self.tensor_multiplier, self.tensor_divisor, has_amax)
        if has_amax and self.scaling is not Scaling.NVFP4:
            raise MxkitError(f"{spell('amax')} goes with {spell('scaling', Scaling.NVFP4)} only")
        if self.scaling is not Scaling.TILED and (self.tile or self.scale_dtype):
            raise tiled.not_tiled(_TILE if self.tile else _SCALE_DTYPE)
        if self.scaling is not Scaling.MX and geometry != (common.AXIS.default, usual):
            raise MxkitError(
                f"{spell('axis')} and {spell('block-size')} go with "
                f"{spell('scaling', Scaling.MX)} only"
            )

    @property
    def scheme(self) -> Scheme:
        scheme = Scheme(self.scaling, self.dtype, self.scale_layout, self.axis, self.block_size)
        return tiled.with_tiles(scheme, self.tile, self.scale_dtype)

    def operand(self, inputs: Tensors) -> Quantized:
        stored = from_stored(self.scheme, inputs["data"], inputs["scale"], given_amax(self.amax))
        scaled = with_tensor_scale(stored, self.tensor_multiplier, self.tensor_divisor)
        return as_read(scaled, self.scale_sign)


@np.errstate(all="ignore")
def block_factors(quantized: Quantized) -> Array:
    """What each block's codes are multiplied by, in fp32, as [pre, blocks, post]."""
    scheme = quantized.scheme
    if not scheme.has_blocks:
        shape = scheme.blocking(quantized.shape).dense_shape
        return np.broadcast_to(np.float32(quantized.tensor_scale), shape)
    bits, divisor = dense_scales(quantized), quantized.tensor_divisor
    scales = decode(bits, scale_tensor(quantized).dtype)
    if divisor is not None:
        return scales / np.float32(divisor)
    if scheme.scaling is Scaling.NVFP4 and (quantized.amax or quantized.tensor_scale == 1):
        return np.asarray(decode_factors(quantized.amax)[bits])
    return scales * np.float32(quantized.tensor_scale)


@np.errstate(all="ignore")
def dequantize(quantized: Quantized, out: Format) -> Tensor:
    """In MX the fp32 product is exact unless it overflows, so the result is rounded once."""
    blocking, factors = quantized.scheme.blocking(quantized.shape), block_factors(quantized)
    codes = unpacked_codes(quantized).reshape(blocking.shape)
    result = np.empty(blocking.shape, out.storage)
    for piece in blocking.pieces():
        values = decode(piece.take(codes), quantized.scheme.dtype.name)
        piece.put(result, encode(values * factors[piece.scales][:, :, None], out.name))
    return Tensor.of(result, out.name, quantized.shape)


def output_specs(recipe: DequantizeRecipe, inputs: Specs) -> Specs:
    shape = inputs["data"].shape
    if inputs["scale"] != recipe.scheme.scale_spec(shape):
        raise MxkitError("the scales do not fit the codes")
    return {"data": Spec(recipe.out_dtype.name, shape)}


def outputs(recipe: DequantizeRecipe, inputs: Tensors) -> Tensors:
    return {"data": dequantize(recipe.operand(inputs), recipe.out_dtype)}
