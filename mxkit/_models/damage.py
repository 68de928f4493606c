"""What is wrong with a quantised tensor in itself, whatever it was made from."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mxkit._golden.formats import Array, decode
from mxkit._golden.quantized import (
    Quantized,
    dense_scales,
    scale_tensor,
    unpacked_codes,
    with_blocks,
)


def _holds_something(quantized: Quantized, codes: Array) -> Array:
    """For each block, whether a code is not zero."""
    starts = np.arange(0, codes.shape[1], quantized.scheme.blocking(quantized.shape).block)
    is_zero = quantized.scheme.dtype.values == 0
    return np.asarray(~np.logical_and.reduceat(is_zero[codes], starts, axis=1))


def _checks(stripe: Quantized, only_nan: bool) -> Iterator[tuple[str, str, Array]]:
    """What may be wrong, what the columns count, and where it is so."""
    scheme, bits = stripe.scheme, dense_scales(stripe)[:, :, 0]
    scales = decode(bits, scale_tensor(stripe).dtype)
    yield "scales are NaN", "block", np.isnan(scales)
    yield "scales are infinite", "block", np.isinf(scales)
    yield "scales are negative", "block", scales < 0
    # E8M0 has no zero, but what a zeroed byte leaves, 2^-127, is as good as one.
    lost = (bits if scheme.scaling.has_exponent_scales else scales) == 0
    lost &= not only_nan
    if lost.any():
        lost &= _holds_something(stripe, unpacked_codes(stripe))
    yield "scales of zero stand over codes that are not", "block", lost
    if scheme.dtype.has_nan:
        yield "codes are NaN or infinite", "column", ~np.isfinite(scheme.dtype.values)[stripe.codes]


class Damage:
    """That of one matrix, gathered from its stripes."""

    def __init__(self) -> None:
        self._of_tensor: list[str] = []
        self._first: dict[str, str] = {}
        self._wrong: Counter[str] = Counter()
        self._checked: Counter[str] = Counter()

    def add(self, stripe: Quantized, first_row: int, only_nan: bool = False) -> None:
        """`only_nan` is for one that mxkit has just made, whose scales of zero are meant."""
        stripe = with_blocks(stripe)
        stored = stripe.tensor_scale if stripe.tensor_divisor is None else stripe.tensor_divisor
        self._of_tensor = [f"its tensor scale is {stored:g}"] * (not 0 < stored < np.inf)
        for what, place, wrong in _checks(stripe, only_nan):
            self._checked[what] += wrong.size
            if count := np.count_nonzero(wrong):
                self._wrong[what] += int(count)
                row, column = divmod(int(wrong.argmax()), wrong.shape[1])
                self._first.setdefault(what, f"row {first_row + row}, {place} {column}")

    @property
    def notes(self) -> list[str]:
        return self._of_tensor + [
            f"{what}: {self._wrong[what]} of {self._checked[what]}, the first at {first}"
            for what, first in self._first.items()
        ]
