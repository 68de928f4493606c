"""Inputs of a plugin's operator that consist of codes and scales."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.conversion import as_codes, as_values, holds_codes
from mxkit._gen.fused.declaration import CheckedInput
from mxkit._golden.formats import FP32, Array, decode
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    code_tensor,
    dense_scales,
    from_stored,
    in_standard_order,
    scale_tensor,
    slice_of,
    unpacked_codes,
    with_blocks,
)
from mxkit._golden.quantizers import quantize_as
from mxkit._golden.tensor import Shape, Tensor, Tensors, shape_text
from mxkit._operators.common.case import Case
from mxkit._operators.common.quantized import from_checkpoint, from_source, with_scales
from mxkit._operators.common.request import Request
from mxkit._wording import spell


def scales_option(own: CheckedInput) -> str:
    return f"{own.option}-scales"


def _given(request: Request, own: CheckedInput, scheme: Scheme, shape: Shape | None) -> Quantized:
    option, scales = own.option, scales_option(own)
    if isinstance(request.given[option], Case | Quantized):
        request.forbid((scales,), f"{spell(option)} has its own")
        return from_source(request, option)
    if weight := from_checkpoint(request, option, scales):
        return weight
    stored = request.read(option, scheme.code_spec(shape) if shape else None)
    if not holds_codes(stored):
        request.forbid((scales,), f"{spell(option)} holds floats, which are quantised first")
        fmt = request.in_dtype or (FP32 if stored.dtype == "float64" else None)
        return quantize_as(
            as_values(request.stored(option, None), None, fmt, spell(option)), scheme
        )
    if scheme.scaling.has_amax:
        raise MxkitError(
            f"NVFP4 codes need their tensor scale: give {spell(option)} a checkpoint's weight, "
            "floats, or in Python a Quantized"
        )
    return with_scales(
        request, as_codes(stored, scheme.dtype, shape, spell(option)), scales, scheme
    )


def _tensors(own: CheckedInput, quantized: Quantized) -> Tensors:
    tensor_scale = Tensor.of(np.array([quantized.tensor_scale], np.float32), FP32.name)
    parts = code_tensor(quantized), scale_tensor(quantized), tensor_scale
    return dict(zip(own.tensor_names, parts, strict=False))


def load(
    request: Request, own: CheckedInput, shape: Shape | None, generate: Callable[[], Tensor]
) -> Tensors:
    """`generate` makes the values to quantise if none are given."""
    assert own.scheme is not None
    if own.option not in request:
        request.forbid((scales_option(own),), f"there is no {spell(own.option)}")
        return _tensors(own, quantize_as(generate(), own.scheme))
    found = in_standard_order(with_blocks(_given(request, own, own.scheme, shape)))
    shape = shape or found.shape
    if (found.shape, found.scheme) != (shape, own.scheme):
        raise MxkitError(
            f"{spell(own.option)} is {shape_text(found.shape)} {found.scheme}, but the operator "
            f"takes {shape_text(shape)} {own.scheme}"
        )
    if found.tensor_scale != 1 and not own.scheme.scaling.has_amax:
        raise MxkitError(f"{spell(own.option)} has a tensor scale, but the operator takes none")
    return _tensors(own, found)


def _stored(own: CheckedInput, inputs: Tensors) -> Quantized:
    assert own.scheme is not None
    codes, scales, *tensor_scale = (inputs[name] for name in own.tensor_names)
    stored = from_stored(own.scheme, codes, scales)
    return (
        replace(stored, tensor_scale=float(tensor_scale[0].values()[0])) if tensor_scale else stored
    )


def values_of(own: CheckedInput, inputs: Tensors) -> Array:
    """In float64, which holds each product exactly."""
    stored = _stored(own, inputs)
    scales = decode(dense_scales(stored), scale_tensor(stored).dtype).astype(np.float64)
    factors = stored.scheme.blocking(stored.shape).for_elements(scales).reshape(stored.shape)
    codes = decode(unpacked_codes(stored), stored.scheme.dtype.name)
    return np.asarray(codes * factors * stored.tensor_scale)


def cut(own: CheckedInput, inputs: Tensors, axis: int, window: slice) -> Tensors:
    stored = _stored(own, inputs)
    first, end, _ = window.indices(stored.shape[axis])
    if first % stored.scheme.grain(stored.shape, axis):
        window = slice(end - first)
    return _tensors(own, slice_of(stored, axis, window))
