"""Per-tensor FP8, and delayed scaling: a scale that is made from the maxima of earlier steps."""

import numpy as np

from mxkit._golden.cast import cast
from mxkit._golden.choices import Round
from mxkit._golden.chunks import chunks
from mxkit._golden.conventions import Conventions, adjust_scaled, casting_of
from mxkit._golden.formats import FORMATS, Array, Format, decode
from mxkit._golden.quantized import Quantized, Scheme, per_tensor
from mxkit._golden.tensor import Tensor


@np.errstate(all="ignore")
def quotients(
    values: Array, source: Format, scale: float | Array, conventions: Conventions = ()
) -> Array:
    """The fp32 values that are rounded to codes. `source` is the input's type."""
    divisor = np.asarray(scale, np.float32)
    divide = next((each.quotients for each in conventions if each.quotients), None)
    scaled = divide(values, divisor, source) if divide else values / divisor
    return adjust_scaled(scaled, divisor, conventions)


def quantize(
    tensor: Tensor,
    scheme: Scheme,
    scale: float,
    rounding: Round = Round.RINT,
    conventions: Conventions = (),
    nan_code: int | None = None,
) -> Quantized:
    source, casting = tensor.bits.reshape(-1), casting_of(rounding, conventions, nan_code)
    codes = np.empty(source.size, np.uint8)
    for part in chunks(source.size):
        values = decode(source[part], tensor.dtype)
        scaled = quotients(values, FORMATS[tensor.dtype], scale, conventions)
        codes[part] = cast(scaled, scheme.dtype, casting)
    return per_tensor(Tensor.of(codes, scheme.dtype.name, tensor.shape), scheme, scale)


def sets_scale(recent: float) -> bool:
    """Whether a history with this largest entry is used, or the old scale is kept."""
    return 0 < recent < np.inf


@np.errstate(all="ignore")
def next_scale(scale: Array, history: Array, fmt: Format) -> Array:
    one, recent = np.ones(1, np.float32), history.max()
    return np.asarray(
        one / (np.float32(fmt.largest) / recent if sets_scale(recent) else one / scale)
    )


@np.errstate(all="ignore")
def next_history(history: Array, tensor: Tensor) -> Array:
    source, rotated = tensor.bits.reshape(-1), np.roll(history, -1)
    rotated[0] = np.max([abs(decode(source[at], tensor.dtype)).max() for at in chunks(source.size)])
    return rotated
