"""From a quantised tensor back to values."""

import numpy as np

from mxkit._golden.cast import encode
from mxkit._golden.formats import Array, Format, decode
from mxkit._golden.nvfp4_arithmetic import decode_factors
from mxkit._golden.quantized import Quantized, dense_scales, scale_tensor, unpacked_codes
from mxkit._golden.tensor import Tensor


@np.errstate(all="ignore")
def factors_of(quantized: Quantized, bits: Array) -> Array:
    """What codes are multiplied by under these block scales, in fp32."""
    scales = decode(bits, scale_tensor(quantized).dtype)
    if quantized.tensor_divisor is not None:
        return scales / np.float32(quantized.tensor_divisor)
    if quantized.scheme.scaling.has_amax and (quantized.amax or quantized.tensor_scale == 1):
        return np.asarray(decode_factors(quantized.amax, quantized.scale_max)[bits])
    return scales * np.float32(quantized.tensor_scale)


def block_factors(quantized: Quantized) -> Array:
    """Each block's, as [pre, blocks, post]."""
    scheme = quantized.scheme
    if not scheme.has_blocks:
        shape = scheme.blocking(quantized.shape).dense_shape
        return np.broadcast_to(np.float32(quantized.tensor_scale), shape)
    return factors_of(quantized, dense_scales(quantized))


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
