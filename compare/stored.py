"""A stored quantised tensor, seen as a quantiser's outputs."""

import numpy as np

from mxkit._compare.reference import Reference
from mxkit._errors import MxkitError
from mxkit._golden.formats import FP32
from mxkit._golden.quantized import (
    Quantized,
    dense_scales,
    pad_byte_of,
    scale_tensor,
    unpacked_codes,
    with_blocks,
)
from mxkit._golden.tensor import Tensor, Tensors, shape_text

TENSOR_SCALE = "tensor_scale"


def scalar_tensor(value: float) -> Tensor:
    return Tensor.of(np.array([value], np.float32), FP32.name)


def takes_quantized(reference: Reference) -> bool:
    """Whether the outputs `data` and `scale` make a quantised tensor."""
    own = reference.quantized() if {"data", "scale"} <= reference.tensors.keys() else None
    if own is None or not own.scheme.has_blocks:
        return False
    return scale_tensor(own).spec == reference.tensors["scale"].spec


def _scales_like(own: Quantized, stored: Quantized) -> Tensor:
    """In the layout or the type of `own`'s, where that changes none of them."""
    scheme, scales = own.scheme, scale_tensor(stored)
    if scheme.scaling.has_tiles:
        narrowed = scales.converted(scheme.scale_dtype.name)
        is_exact = np.array_equal(narrowed.values(), scales.values())
        return narrowed if is_exact and scales.dtype == FP32.name else scales
    if (blocking := scheme.blocking(own.shape)) != stored.scheme.blocking(own.shape):
        return scales
    laid_out = scheme.scale_layout.store(dense_scales(stored), blocking, pad_byte_of(own))
    return Tensor.of(laid_out, scales.dtype)


def as_tensor_scale(
    reference: Reference, multiplier: float | None, divisor: float | None, is_weight: bool = False
) -> tuple[Reference, Tensors]:
    """What to compare a stored tensor scale with, and the output that it is."""
    stored = multiplier if divisor is None else divisor
    if stored is not None and reference.makes_tensor_scale:
        wider = reference.with_tensor_scale(divisor is not None, is_weight)
        return wider, {TENSOR_SCALE: scalar_tensor(stored)}
    if stored not in (None, 1):
        raise MxkitError(
            f"your tensor has a tensor scale of {stored:.9g}, but the case's operator makes none"
        )
    return reference, {}


def _format_of(quantized: Quantized) -> tuple[object, ...]:
    scheme, shape = quantized.scheme, quantized.shape
    return scheme.dtype, scheme.blocking(shape), scheme.tile.within(shape)


def as_outputs(
    reference: Reference, stored: Quantized, any_format: bool = False
) -> tuple[Reference, Tensors]:
    """What to compare it with, and its parts by output.

    Its nibble order and scale layout are converted to the case's, as they change no value.
    `any_format` lets a search take codes of another format, block or tile.
    """
    own = reference.quantized()
    assert own is not None
    stored = with_blocks(stored)
    contrast = (
        f"the actual tensor is {shape_text(stored.shape)} {stored.scheme}, but the case makes "
        f"{shape_text(own.shape)} {own.scheme}"
    )
    if (stored.shape, stored.scheme.scaling) != (own.shape, own.scheme.scaling):
        raise MxkitError(contrast)
    if _format_of(stored) != _format_of(own) and not any_format:
        raise MxkitError(f"{contrast}; make a case of that format, or let `identify` find one")
    codes = Tensor.from_codes(unpacked_codes(stored), stored.scheme.dtype.name, own.scheme.packing)
    outputs = {"data": codes, "scale": _scales_like(own, stored)}
    scales = stored.tensor_scale, stored.tensor_divisor
    reference, of_tensor = as_tensor_scale(reference, *scales, is_weight=True)
    return reference, outputs | of_tensor
