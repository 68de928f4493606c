"""Families of blocks for the operators whose scales are no powers of two."""

import math
from functools import partial

import numpy as np
from numpy.random import RandomState

from mxkit._golden.formats import E4M3, Array, decode
from mxkit._golden.patterns.families import Target, anchored, codes_and_ties, signed

_NUDGES = (-2, -1, 0, 0, 1, 2)
"""In ulps. A tie under such a scale is itself rounded, and another order of steps moves it."""


def _near(random: RandomState, magnitudes: Array, target: Target) -> Array:
    return target.finish(magnitudes, random.choice(_NUDGES, magnitudes.shape))


def _drawn(random: RandomState, count: int, target: Target, grid: Array) -> Array:
    body = random.choice(grid, (count, target.block)) * target.unit
    return signed(random, _near(random, body, target), target)


def tensor_ties(random: RandomState, count: int, target: Target) -> Array:
    """With the ties past the largest code, where a cast must saturate."""
    return _drawn(
        random, count, target, codes_and_ties(target.element, target.element.largest_code + 2)
    )


def tensor_subnormals(random: RandomState, count: int, target: Target) -> Array:
    low = codes_and_ties(target.element, 1 << target.element.mantissa_bits)
    return _drawn(random, count, target, np.append(low, low[1] * np.ldexp(1.0, -np.arange(2, 9))))


def input_subnormals(random: RandomState, count: int, target: Target) -> Array:
    limit = 1 << target.source.mantissa_bits
    bits = random.randint(limit + 2, size=(count, target.block))
    return signed(
        random, bits >> random.randint(target.source.mantissa_bits, size=bits.shape), target
    )


def only_zeros(random: RandomState, count: int, target: Target) -> Array:
    return signed(random, np.zeros((count, target.block), target.source.storage), target)


def _under_scales(random: RandomState, scales: Array, target: Target) -> Array:
    """Ties of the elements, in blocks whose maxima ask for these e4m3 scales."""
    factors = scales[:, None] * target.unit
    body = random.choice(target.grid(), (len(scales), target.block)) * factors
    anchors = _near(random, factors[:, 0] * target.element.largest, target)
    return anchored(random, _near(random, body, target), anchors, target)


def element_ties(random: RandomState, count: int, target: Target) -> Array:
    codes = random.randint(1 << E4M3.mantissa_bits, E4M3.largest_code + 1, count)
    return _under_scales(random, E4M3.magnitudes(codes), target)


def scale_ties(random: RandomState, count: int, target: Target) -> Array:
    codes = random.randint(E4M3.largest_code, size=count)
    return _under_scales(random, (E4M3.magnitudes(codes) + E4M3.magnitudes(codes + 1)) / 2, target)


def subnormal_scales(random: RandomState, count: int, target: Target) -> Array:
    low = codes_and_ties(E4M3, 1 << E4M3.mantissa_bits)
    return _under_scales(random, random.choice(np.append(low, low[1] / 4), count), target)


def _under_float_scales(random: RandomState, scales: Array, target: Target) -> Array:
    """Ties of the elements, in blocks whose maxima ask for about these scales."""
    largest = target.element.largest
    anchors = target.finish(scales * largest, random.choice((-1, 0, 0, 1), len(scales)))
    maxima = decode(anchors.astype(target.source.storage), target.source.name)
    factors = maxima.astype(np.float64)[:, None] / largest
    body = random.choice(target.grid(), (len(scales), target.block)) * factors
    return anchored(random, _near(random, body, target), anchors, target)


def float_scale_ties(random: RandomState, count: int, target: Target) -> Array:
    """Half of the scales are so short that every type holds them."""
    bits = random.choice((8, 24), count)
    mantissas = np.floor(np.ldexp(1 + random.random_sample(count), bits - 1))
    scales = np.ldexp(mantissas, random.randint(-10, 0, count) - bits)
    return _under_float_scales(random, scales, target)


_VANISHING_SCALES = (2.0**-150, 2.0**-134, 2.0**-25)
"""The largest that fp32, bf16 and fp16 hold as 0."""
_EDGE_SCALES = (*_VANISHING_SCALES, *(1.4 * 2.0**each for each in (-149, -133, -24)), 65520.0)


def edge_scales(random: RandomState, count: int, target: Target) -> Array:
    """They vanish in some type, or round so far down that elements saturate, or overflow it."""
    return _under_float_scales(random, np.resize(_EDGE_SCALES, count), target)


def far_scales(random: RandomState, count: int, target: Target) -> Array:
    """Near the ends of fp32's range, a reciprocal or a remainder loses bits."""
    exponents = np.resize((-126, -120, -114, -108, -65, -64, 63, 64, 110, 126), count)
    scales = np.ldexp(1 + random.random_sample(count), exponents)
    return _under_float_scales(random, scales, target)


def ordinary_operand(random: RandomState, count: int, target: Target, factor: float = 1) -> Array:
    values = np.abs(random.standard_normal((count, target.block))) * factor
    return signed(random, target.finish(values), target)


faint_operand = partial(ordinary_operand, factor=2e-5)
"""So far under a tensor's amax, an NVFP4 block has a subnormal scale."""
vanishing_operand = partial(ordinary_operand, factor=5e-7)
"""So far under a tensor's amax, an NVFP4 block's scale rounds to 0."""


def exact_operand(random: RandomState, count: int, target: Target) -> Array:
    """Short mantissas and many zeros, so that sums are exact and their rounding meets ties."""
    values = random.choice([0, 0, 0, 0.125, 0.5, 1, 1.5, 2, 3], (count, target.block))
    return signed(
        random, target.finish(np.ldexp(values, random.randint(-2, 1, (count, 1)))), target
    )


def subnormal_operand(random: RandomState, count: int, target: Target) -> Array:
    """Two such lines multiply nothing but subnormal codes, so no larger term hides their loss."""
    element, shape = target.element, (count, target.block)
    values = element.magnitudes(random.randint(1, 1 << element.mantissa_bits, shape))
    if target.side is None:
        return signed(random, target.finish(values * target.unit), target)
    # A block needs one large value to set its scale. The other operand has a zero there.
    values[:, target.side :: 16], values[:, 1 - target.side :: 16] = element.largest, 0
    return signed(random, target.finish(np.ldexp(values, -element.emax)), target)


def peak_place(shape: tuple[int, ...], seed: int) -> tuple[int, bool]:
    """A flat index at the edge of the tensor, of a PE's share or of a row; and whether negative."""
    size, quarter = math.prod(shape), -(-math.prod(shape) // 4)
    places = (size - 1, 0, quarter - 1, quarter % size, shape[-1] - 1, size - shape[-1])
    turn, which = divmod(seed, len(places))
    return places[which], (turn + which) % 2 == 0
