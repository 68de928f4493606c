"""What is wrong with a tensor in itself, whatever it was made from."""

from collections.abc import Iterator

import numpy as np

from mxkit._golden.choices import Scaling
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import Array, decode
from mxkit._golden.quantized import (
    Quantized,
    as_one_tile,
    dense_scales,
    scale_tensor,
    unpacked_codes,
)
from mxkit._golden.tensor import Tensor


def _found(wrong: Array, what: str, place: str) -> list[str]:
    """`wrong` is [rows, anything]."""
    if not wrong.any():
        return []
    row, column = divmod(int(wrong.argmax()), wrong.shape[1])
    count = np.count_nonzero(wrong)
    return [f"{what}: {count} of {wrong.size}, the first at row {row}, {place} {column}"]


def _holds_something(quantized: Quantized, codes: Array) -> Array:
    """For each block, whether a code is not zero."""
    starts = np.arange(0, codes.shape[1], quantized.scheme.blocking(quantized.shape).block)
    is_zero = quantized.scheme.dtype.values == 0
    return np.asarray(~np.logical_and.reduceat(is_zero[codes], starts, axis=1))


def damage_in_floats(values: Tensor) -> str | None:
    bits = values.bits.reshape(-1)
    finite = sum(
        np.count_nonzero(np.isfinite(decode(bits[part], values.dtype)))
        for part in chunks(len(bits))
    )
    return f"{len(bits) - finite} value(s) are NaN or infinite" if finite < len(bits) else None


def damage_in(quantized: Quantized) -> Iterator[str]:
    """Its blocks, if it has any, run along the last axis."""
    quantized = quantized if quantized.scheme.has_blocks else as_one_tile(quantized)
    scheme, divisor = quantized.scheme, quantized.tensor_divisor
    if not 0 < (stored := quantized.tensor_scale if divisor is None else divisor) < np.inf:
        yield f"its tensor scale is {stored:g}"
    bits = dense_scales(quantized)[:, :, 0]
    scales = decode(bits, scale_tensor(quantized).dtype)
    yield from _found(np.isnan(scales), "scales are NaN", "block")
    yield from _found(np.isinf(scales), "scales are infinite", "block")
    yield from _found(scales < 0, "scales are negative", "block")
    # E8M0 has no zero, but what a zeroed byte leaves, 2^-127, is as good as one.
    is_zero = (bits if scheme.scaling is Scaling.MX else scales) == 0
    if not (is_zero.any() or scheme.dtype.has_nan):
        return
    codes = unpacked_codes(quantized).reshape(len(bits), -1)
    if is_zero.any():
        lost = is_zero & _holds_something(quantized, codes)
        yield from _found(lost, "scales of zero stand over codes that are not", "block")
    if scheme.dtype.has_nan:
        is_special = ~np.isfinite(scheme.dtype.values)
        yield from _found(is_special[codes], "codes are NaN or infinite", "column")
