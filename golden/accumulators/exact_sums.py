"""Exact sums of products, rounded once to fp32. plain_sums.py is its twin.

Each operand is cut into digits on one grid. Those multiply and add exactly in float64, so BLAS does
the work, and the results meet as the digits of long integers.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mxkit._golden.chunks import chunks
from mxkit._golden.formats import Array
from mxkit._golden.operand import Operand

_DIGIT = 17
"""Bits. Three digits fit float64, and the lower two hold more than fp32 does."""
_MOST_K = 1 << (53 - 2 * _DIGIT)


def _digits(values: Array) -> dict[int, Array]:
    """The finite values are the sum of `digits[i]` times 2^(`_DIGIT` i). None is all zeros."""
    left, found = np.where(np.isfinite(values), values, 0), {}
    while largest := abs(left).max():
        index = (int(np.frexp(largest)[1]) - 1) // _DIGIT
        found[index] = np.trunc(np.ldexp(left, -_DIGIT * index))
        left = left - np.ldexp(found[index], _DIGIT * index)
    return found


def _carried(digits: Array) -> Array:
    """The same integers, lowest digit first, where only the last digit may be negative."""
    for low, high in pairwise(digits):
        high += low >> _DIGIT
        low &= (1 << _DIGIT) - 1
    return digits


def _nearest_fp32(digits: Array, lowest: int) -> Array:
    """The first three digits must be 0, and there must be room for every carry."""
    negative = _carried(digits)[-1] < 0
    digits = _carried(np.where(negative, -digits, digits))
    used = digits != 0
    top = len(digits) - 1 - used[::-1].argmax(axis=0)
    high, middle, low = (np.take_along_axis(digits, top[None] - back, 0)[0] for back in range(3))
    # The lowest bit stands for everything under these three, which keeps a tie from being false.
    sticky = used.any(axis=0) & (used.argmax(axis=0) < top - 2)
    leading = (high << 2 * _DIGIT) | (middle << _DIGIT) | low | sticky
    magnitude = np.ldexp(leading.astype(np.float64), _DIGIT * (lowest + top - 2))
    return np.asarray(np.where(negative, -magnitude, magnitude), np.float32)


def _non_finite(a: Array, b: Array, start: Array) -> Array:
    """Inf or NaN where the sum is, and 0 elsewhere."""
    total = np.where(np.isfinite(start), 0, start)
    for k in np.flatnonzero(~(np.isfinite(a).all(axis=0) & np.isfinite(b).all(axis=0))):
        products = a[:, k, None] * b[:, k]
        total = total + np.where(np.isfinite(products), 0, products)
    return total.astype(np.float32)


def _sum(a: Array, b: Array, start: Array) -> Array:
    sums = {
        index: each.astype(np.int64) for index, each in _digits(start.astype(np.float64)).items()
    }
    for ks in chunks(a.shape[1], _MOST_K):
        of_b = _digits(b[:, ks])
        for i, left in _digits(a[:, ks]).items():
            for j, right in of_b.items():
                sums[i + j] = sums.get(i + j, 0) + (left @ right.T).astype(np.int64)
    lowest = min(sums, default=0) - 3
    digits = np.zeros((max(sums, default=0) + 5 - lowest, *start.shape), np.int64)
    for index, each in sums.items():
        digits[index - lowest] = each
    special = _non_finite(a, b, start)
    return np.where(special == 0, _nearest_fp32(digits, lowest), special)


def exact_sums(a: Operand, b: Operand, start: Array, interval: int) -> Iterator[Array]:
    """The fp32 sums of each `interval` products. Only the first starts from `start`."""
    of_a, of_b = a.under_block_scales(), b.under_block_scales()
    for ks in chunks(of_a.shape[1], interval):
        yield _sum(of_a[:, ks], of_b[:, ks], start)
        start = np.zeros_like(start)
