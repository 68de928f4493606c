"""The Hadamard rotation that NVFP4's columnwise output may have."""

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.cast import encode
from mxkit._golden.chunks import CHUNK, chunks
from mxkit._golden.formats import BF16, Array, decode
from mxkit._golden.tensor import Tensor

SIZE = 16
SIGNS = np.array([1 if each == "+" else -1 for each in "+++-+------+-+--"], np.float32)


@np.errstate(all="ignore")
def _transformed(runs: Array) -> Array:
    """Of fp32 values, as [runs, SIZE, columns]."""
    count, _, columns = runs.shape
    items = runs * SIGNS[:, None]
    for half in (1, 2, 4, 8):
        low, high = np.moveaxis(items.reshape(count, -1, 2, half, columns), 2, 0)
        items = np.stack([low + high, low - high], axis=2)
    return np.asarray(items.reshape(runs.shape) * np.float32(0.25))


def check_rows(rows: int) -> None:
    if rows % SIZE:
        raise MxkitError(f"the rotation takes a multiple of {SIZE} rows, and the input has {rows}")


def rotated(tensor: Tensor) -> Tensor:
    """Each 16 rows of each column, transformed and rounded to bf16."""
    check_rows(tensor.spec.size // tensor.shape[-1])
    runs = tensor.bits.reshape(-1, SIZE, tensor.shape[-1])
    result = np.empty(runs.shape, BF16.storage)
    for part in chunks(len(runs), max(1, CHUNK // runs[0].size)):
        result[part] = encode(_transformed(decode(runs[part], tensor.dtype)), BF16.name)
    return Tensor.of(result, BF16.name, tensor.shape)
