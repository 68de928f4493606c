"""Naming single elements in reports."""

import numpy as np

from mxkit._golden.formats import NAN_SCALE, Array, decode
from mxkit._golden.tensor import Shape, Spec

SHOWN = 6
"""Errors of one output that a report lists."""


def code_text(code: Array, dtype: str) -> str:
    """A code, and its value if it has one."""
    if dtype == "uint8":
        return f"0x{int(code):02x}"
    digits = 1 if Spec(dtype, ()).packed else 2 * code.dtype.itemsize
    value = (
        f"2^{int(code) - 127}"
        if dtype == "e8m0" and code != NAN_SCALE
        else f"{decode(code.reshape(1), dtype)[0]:.9g}"
    )
    return f"0x{int(code):0{digits}x} ({value})"


def coordinates(flat: int, shape: Shape) -> list[int]:
    return [int(index) for index in np.unravel_index(flat, shape)]
