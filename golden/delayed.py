"""Per-tensor FP8 with delayed scaling."""

import numpy as np

from mxkit._golden.cast import cast
from mxkit._golden.formats import FORMATS, Array, decode
from mxkit._golden.tensor import Tensor, chunks

GENRES = {"ocp": ("e4m3", "e5m2"), "nanoo": ("e4m3fnuz", "e5m2fnuz")}
"""The forward format, then the gradient format."""


@np.errstate(all="ignore")
def cast_scaled(tensor: Tensor, scale: float, dtype: str) -> Tensor:
    source = tensor.bits.reshape(-1)
    codes = np.empty(source.size, np.uint8)
    for part in chunks(source.size):
        codes[part] = cast(decode(source[part], tensor.dtype) / np.float32(scale), FORMATS[dtype])
    return Tensor.of(codes, dtype, tensor.shape)


@np.errstate(all="ignore")
def next_scale(scale: Array, history: Array, dtype: str) -> Array:
    one, recent = np.ones(1, np.float32), history.max()
    usable = 0 < recent < np.inf
    return np.asarray(
        one / (np.float32(FORMATS[dtype].largest) / recent if usable else one / scale)
    )


@np.errstate(all="ignore")
def step(
    tensor: Tensor, scale: Tensor, history: Tensor, dtype: str
) -> tuple[Tensor, Tensor, Tensor]:
    """The codes, the new scale and the new history."""
    new_scale = next_scale(scale.values(), history.values(), dtype)
    source = tensor.bits.reshape(-1)
    maxima = [np.abs(decode(source[part], tensor.dtype)).max() for part in chunks(source.size)]
    rotated = np.roll(history.values(), -1)
    rotated[0] = np.max(maxima)
    return (
        cast_scaled(tensor, float(new_scale[0]), dtype),
        Tensor.from_values(new_scale, "fp32"),
        Tensor.from_values(rotated, "fp32"),
    )
