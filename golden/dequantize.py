"""From a quantised tensor back to values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden import common_options as common
from mxkit._golden.cast import encode
from mxkit._golden.choices import ScaleSign, Scaling
from mxkit._golden.formats import E2M1, E4M3, E8M0_VALUES, Array, Format, decode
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
    unpacked_codes,
)
from mxkit._golden.records import Record, setting
from mxkit._golden.tensor import Spec, Specs, Tensor, Tensors
from mxkit._wording import spell

_SCALING = choice("scaling", (Scaling.MX, Scaling.NVFP4), "what shares a scale")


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

    @classmethod
    def parse(cls, given: Given) -> Self:
        """An amax implies NVFP4, and NVFP4 its format and its layout."""
        scaling = _SCALING.said(given) or (Scaling.NVFP4 if "amax" in given else Scaling.MX)
        implied: dict[str, object] = {"scaling": scaling, "scale-layout": default_layout(scaling)}
        if scaling is Scaling.NVFP4:
            implied["dtype"] = E2M1
        return super().parse(implied | dict(given))

    def check(self) -> None:
        geometry = (self.scheme.axis, self.block_size)
        if self.scaling is Scaling.MX:
            if self.amax is not AmaxFrom.NONE:
                nvfp4 = spell("scaling", Scaling.NVFP4)
                raise MxkitError(f"{spell('amax')} goes with {nvfp4} only")
        elif geometry != (common.AXIS.default, common.BLOCK_SIZE.default):
            raise MxkitError(
                f"{spell('axis')} and {spell('block-size')} go with "
                f"{spell('scaling', Scaling.MX)} only"
            )

    @property
    def scheme(self) -> Scheme:
        return Scheme(self.scaling, self.dtype, self.scale_layout, self.axis, self.block_size)

    def operand(self, inputs: Tensors) -> Quantized:
        stored = from_stored(self.scheme, inputs["data"], inputs["scale"], given_amax(self.amax))
        return as_read(stored, self.scale_sign)


@np.errstate(all="ignore")
def block_factors(quantized: Quantized) -> Array:
    """What each block's codes are multiplied by, in fp32, as [pre, blocks, post]."""
    scheme = quantized.scheme
    if not scheme.has_blocks:
        shape = scheme.blocking(quantized.shape).dense_shape
        return np.broadcast_to(np.float32(quantized.tensor_scale), shape)
    if scheme.scaling is Scaling.MX:
        table = E8M0_VALUES * np.float32(quantized.tensor_scale)
    elif quantized.amax or quantized.tensor_scale == 1:
        table = decode_factors(quantized.amax)
    else:
        table = E4M3.values * np.float32(quantized.tensor_scale)
    return np.asarray(table[dense_scales(quantized)])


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
