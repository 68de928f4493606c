"""Quantising to a given scheme, in mxkit's default way."""

from mxkit._golden import delayed, mx, nvfp4, tiled
from mxkit._golden.nvfp4 import Amax, AmaxFrom
from mxkit._golden.quantized import Quantized, Scheme
from mxkit._golden.tensor import Tensor


def quantize_as(
    values: Tensor, scheme: Scheme, amax: Amax = AmaxFrom.AUTO, scale: float = 1.0
) -> Quantized:
    """`amax` is for a scaling that has one, and `scale` for one without blocks."""
    scaling, layout = scheme.scaling, scheme.scale_layout
    if scaling.has_tiles:
        of_tiles = tiled.Recipe(scheme.dtype, tile=scheme.tile, scale_dtype=scheme.scale_dtype)
        return tiled.quantize(values, of_tiles)
    if scaling.has_fp8_scales:
        found = nvfp4.tensor_amax(values, amax) if scaling.has_amax else 0.0
        two_level = nvfp4.Recipe(scale_layout=layout, scaling=scaling)
        return nvfp4.quantize(values, found, two_level, nvfp4.ROWWISE)
    if scaling.has_exponent_scales:
        recipe = mx.Recipe(
            dtype=scheme.dtype,
            axis=scheme.axis,
            block_size=scheme.block_size,
            scale_layout=layout,
            scaling=scaling,
        )
        return mx.quantize(values, recipe)
    return delayed.quantize(values, scheme, scale)
