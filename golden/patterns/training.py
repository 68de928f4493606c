"""Patterns' parts for the quantisers that work in two directions, or rotate first."""

import numpy as np
from numpy.random import RandomState

from mxkit._golden.cast import encode
from mxkit._golden.formats import Array, decode
from mxkit._golden.patterns.families import Target, signed

_SIDE = 32


@np.errstate(all="ignore")
def in_squares(bits: Array, random: RandomState, target: Target) -> Array:
    """Turns every other square of 32 x 32, and gives each square a power of two of its own."""
    matrices = bits.reshape(-1, *np.atleast_2d(bits).shape[-2:])
    count, rows, columns = matrices.shape
    down, across = rows // _SIDE, columns // _SIDE
    whole = matrices[:, : down * _SIDE, : across * _SIDE]
    squares = whole.reshape(count, down, _SIDE, across, _SIDE)
    is_turned = np.add.outer(range(down), range(across))[:, None, :, None] % 2 == 1
    whole[...] = np.where(is_turned, squares.swapaxes(2, 4), squares).reshape(whole.shape)
    exponents = random.randint(-4, 5, (count, down + 1, across + 1))
    exponents = exponents.repeat(_SIDE, 1).repeat(_SIDE, 2)[:, :rows, :columns]
    moved = np.ldexp(decode(matrices, target.source.name), exponents).astype(np.float32)
    is_kept = ~(abs(moved) <= target.source.largest)
    return np.where(is_kept, matrices, encode(moved, target.source.name)).reshape(bits.shape)


def equal_magnitudes(random: RandomState, count: int, target: Target) -> Array:
    """Many sums of them are zeros, whose signs depend on how they came about."""
    magnitudes = random.uniform(0.25, 4, (count, 1)).repeat(target.block, axis=1)
    return signed(random, target.finish(magnitudes), target)


def swamped(random: RandomState, count: int, target: Target) -> Array:
    """Where a few large values cancel, the order of the sums decides what is left of the rest."""
    shape = count, target.block
    small = np.ldexp(random.uniform(1, 2, shape), random.randint(-26, -19, shape))
    is_large = random.random_sample(shape) < 0.2
    return signed(random, target.finish(np.where(is_large, 4.0, small)), target)


def two_values(random: RandomState, count: int, target: Target) -> Array:
    """Their sum and their difference are often ties of bf16. Only a sum that rounds to nearest
    loses the rest of the run."""
    magnitudes = np.full((count, target.block), 2.0**-30)
    for _ in range(2):
        places = random.randint(target.block, size=count)
        magnitudes[np.arange(count), places] = random.randint(128, 512, count) / 128
    return signed(random, target.finish(magnitudes), target)
