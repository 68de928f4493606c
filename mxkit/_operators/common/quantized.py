"""Getting a quantised tensor: from a case, a checkpoint, files of codes and scales, or values."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.conversion import as_scales
from mxkit._golden import nvfp4
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    from_stored,
    in_standard_order,
    with_padding_set,
)
from mxkit._golden.tensor import Tensor
from mxkit._operators.common.case import Case
from mxkit._operators.common.request import Request
from mxkit._options.conventions import NIBBLE_ORDER
from mxkit._options.option import Option
from mxkit._options.record import Settings
from mxkit._wording import listed, spell, warn

POISON_PADDING = Option(
    "poison-padding",
    False,
    "fill the padding of the inputs with ones, so that a kernel that reads it gets NaN",
)
GIVEN_NIBBLES = replace(
    NIBBLE_ORDER, help="how two of the 4-bit codes that you give share a byte", golden_only=False
)


def as_stored(request: Request, operand: Quantized) -> Quantized:
    return with_padding_set(operand) if POISON_PADDING.within(request.given) else operand


def quantized_result(source: object, what: str) -> Quantized:
    """`source` is one already, or a quantiser's case."""
    found = source.reference.quantized() if isinstance(source, Case) else source
    if isinstance(found, Quantized):
        return found
    given = f"a case of {source.operator}" if isinstance(source, Case) else type(source).__name__
    raise MxkitError(f"{what} needs a quantiser's result, not {given}")


def from_source(request: Request, name: str) -> Quantized:
    found = quantized_result(request.given[name], spell(name))
    if found.scheme.has_blocks and found.scheme.block_size == 1:
        raise MxkitError(f"{spell(name)} takes no groups whose blocks run down the columns")
    return in_standard_order(found)


def from_checkpoint(request: Request, codes: str, scales: str) -> Quantized | None:
    """The weight that the option `codes` names, unless the option `scales` is given too."""
    found = None if scales in request else request.reader.quantized(request.given.get(codes))
    return found and in_standard_order(found)


def with_files_scheme(
    request: Request, codes: str, settings_of: Callable[[Quantized], Settings]
) -> Request:
    """For codes whose scales are given apart: unsaid options are as their checkpoint has them."""
    try:
        found = request.reader.quantized(request.given.get(codes))
    except MxkitError:
        return request
    if found is None or "scaling" in request:
        return request
    return Request(settings_of(found) | request.given)


def stored_tensor_scale(
    request: Request, codes: str, overriding: tuple[str, ...]
) -> tuple[float | None, float | None]:
    """The multiplier or the divisor beside those codes, unless one of these options replaces it."""
    stored = request.reader.tensor_scale(request.given.get(codes))
    for name in overriding:
        if name in request and stored != (None, None):
            warn(f"{spell(name)} replaces the tensor scale in the file of {spell(codes)}")
            return None, None
    return stored


def require_tensor_scale(request: Request, codes: str, options: tuple[str, ...], none: str) -> None:
    """For NVFP4 codes that come apart from their scales. `none` says that there is none."""
    if any(name in request for name in options) or request.reader.quantized(request.given[codes]):
        return
    raise MxkitError(
        f"NVFP4 codes need their tensor scale: give {listed(map(spell, options))}, or {none} if "
        "they have none"
    )


def check_range(values: Tensor, scheme: Scheme, what: str, scale_option: str | None = None) -> None:
    """For a user's floats that come with no scale. Per-tensor scaling casts them as they are."""
    fmt, amax = scheme.dtype, nvfp4.tensor_amax(values, nvfp4.AmaxFrom.AUTO)
    if scheme.has_blocks or amax == 0 or 2.0**fmt.emin <= amax <= fmt.largest:
        return
    harm = "saturate" if amax > fmt.largest else "be subnormal or zero"
    scale = float(f"{np.float32(amax / fmt.largest):.9g}") if amax < np.inf else 1.0
    remedy = f"give {spell(scale_option, scale)}" if scale_option else f"divide it by {scale} first"
    raise MxkitError(
        f"{what} has a largest magnitude of {amax:g}, so under a tensor scale of 1 it would {harm} "
        f"in {fmt}; {remedy}" + " to allow that" * (amax == np.inf)
    )


def check_nibble_order(request: Request, *scales: str) -> None:
    if not any(name in request for name in scales):
        reason = f"it is for 4-bit codes whose scales are given apart, with {spell(scales[-1])}"
        request.forbid((GIVEN_NIBBLES.name,), reason)


def with_scales(
    request: Request, codes: Tensor, name: str, scheme: Scheme, amax: float = 0.0
) -> Quantized:
    """`name` is the option that gives the block scales."""
    if name not in request:
        raise MxkitError(f"codes need their block scales: give {spell(name)}")
    spec = scheme.scale_spec(codes.shape)
    stored = request.read(name, spec)
    if scheme.dtype.bits == 4 and (order := GIVEN_NIBBLES.within(request.given).nibbles):
        scheme = replace(scheme, nibbles=order)
    return in_standard_order(from_stored(scheme, codes, as_scales(stored, spec, spell(name)), amax))
