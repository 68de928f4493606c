"""The pattern `discriminate` for `matmul`: operands whose results settle an accumulator."""

from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from mxkit._golden.formats import E4M3, VALUE_FORMATS, Array, Format
from mxkit._golden.quantized import Quantized, Scheme, from_blocks, per_tensor
from mxkit._golden.tensor import Shape, Tensor

SHAPE = (40, 32, 768)
"""Every usual group divides this K. Promotion shows if it comes before the end."""
_MX_BINADES = 26
_BLOCK = 32
_USUAL_GROUPS = sorted(
    factor << power for factor, count in ((1, 9), (3, 7)) for power in range(count)
)


class _Line(NamedTuple):
    """A height runs from 0, the least that its format has, to 1."""

    signs: Array
    heights: Array
    scale_heights: Array


def _pairs(k: int) -> Array:
    """Each k whose factor in B is repeated at the next, so that A can make the two cancel."""
    return np.arange(2, k - 1, 4)


def _spread(random: RandomState, k: int, low: float, high: float, end: int | None = None) -> _Line:
    signs = np.where(np.arange(k) < (end or k), random.choice([-1, 1], k), 0)
    return _Line(signs, random.uniform(low, high, k), random.uniform(low, high, k))


def _paired(random: RandomState, k: int, high: float) -> _Line:
    line, firsts = _spread(random, k, max(high - random.uniform(0.1, 0.8), 0), high), _pairs(k)
    line.heights[firsts] = line.heights[firsts + 1] = 1
    line.signs[firsts + 1] = line.signs[firsts]
    line.scale_heights[_BLOCK :: 2 * _BLOCK] = 1
    return line


def _cancelling(random: RandomState, k: int, high: float, end: int, alone: bool) -> _Line:
    """Small terms, and a large pair that leaves nothing but what it did to their alignment.

    Under block scales a pair is large only if it is `alone` in its block.
    """
    line, firsts = _spread(random, k, max(high - 0.2, 0), high, end), _pairs(min(end, k))
    line.signs[firsts] = line.signs[firsts + 1] = 0
    for first in firsts[-1:]:
        if alone and first >= _BLOCK:
            block = slice(first // _BLOCK * _BLOCK, None)
            line.signs[block], line.scale_heights[block] = 0, 1
        line.signs[first : first + 2], line.heights[first : first + 2] = (1, -1), 1
    return line


def _ending_high(random: RandomState, k: int, length: int, sign: int) -> _Line:
    """The last group's sum then has the most bits, and no later group cuts them."""
    line = _spread(random, k, 0, random.uniform(0.3, 0.65))
    line.signs[-length:], line.heights[-length:] = sign, 1
    line.scale_heights[-length - _BLOCK :] = 1
    return line


def _lines_of_a(random: RandomState, k: int) -> list[_Line]:
    """Lines that end early show the precisions whatever the group is."""
    ends = (8, 40, k)
    return [
        *(_spread(random, k, low, 1, end) for low in (0, 0.4, 0.8) for end in ends),
        *(
            _cancelling(random, k, high, end, alone=turn % 2 == 0)
            for turn, high in enumerate(np.linspace(0.05, 0.9, 7))
            for end in ends
        ),
        *(_ending_high(random, k, _USUAL_GROUPS[-1], sign) for sign in (1, -1) * 5),
    ]


def _lines_of_b(random: RandomState, k: int) -> list[_Line]:
    return [
        *(_paired(random, k, high) for high in np.linspace(1, 0.05, 16)),
        *(_ending_high(random, k, group, 1) for group in _USUAL_GROUPS),
    ]


def _codes(fmt: Format, signs: Array, heights: Array) -> Array:
    """The highest is the largest code that has every bit of its mantissa set."""
    top = ((fmt.largest_code + 1) >> fmt.mantissa_bits << fmt.mantissa_bits) - 1
    unsigned = np.where(signs == 0, 0, np.maximum(np.rint(heights * top), 1)).astype(np.uint8)
    return fmt.signed(unsigned, signs < 0).astype(np.uint8)


def probing_operand(scheme: Scheme, shape: Shape, is_a: bool, random: RandomState) -> Quantized:
    lines, k = shape[::-1] if scheme.axis == 0 else shape
    drawn: list[_Line] = []
    while len(drawn) < lines:
        drawn += (_lines_of_a if is_a else _lines_of_b)(random, k)
    signs, heights, scales = map(np.array, zip(*drawn[:lines], strict=True))
    is_plain = scheme.dtype.name in VALUE_FORMATS
    codes = _codes(E4M3 if is_plain else scheme.dtype, signs, heights)
    if is_plain:
        return per_tensor(Tensor.from_values(E4M3.values[codes], scheme.dtype.name), scheme, 1.0)
    codes = np.ascontiguousarray(codes.T) if scheme.axis == 0 else codes
    scales = scales[:, :: scheme.block_size]
    if scheme.scaling.has_exponent_scales:
        dense = np.rint(127 + _MX_BINADES * (scales - 0.5)).astype(np.uint8)
    else:
        dense = _codes(E4M3, np.ones_like(scales), scales)
    return from_blocks(scheme, codes, dense.T[None] if scheme.axis == 0 else dense[:, :, None])


def probing_addends(shape: Shape, random: RandomState) -> Array:
    """Mostly zeros, since a C that enters at the end would round away a sum's lowest bits."""
    values = np.ldexp(random.standard_normal(shape), random.randint(-12, 15, shape))
    return np.where(random.random_sample(shape) < 0.2, values, 0)
