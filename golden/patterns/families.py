"""Families of blocks, each aimed at one kind of corner of a format under MX scales."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState  # Unlike Generator, its streams never change.

from mxkit._golden.cast import encode
from mxkit._golden.formats import Array, Format
from mxkit._golden.rules import RULES


def codes_and_ties(fmt: Format, last_code: int) -> Array:
    """The magnitudes of the codes up to this one, then the midpoints between them."""
    values = fmt.magnitudes(np.arange(last_code + 1))
    return np.concatenate([values, (values[1:] + values[:-1]) / 2])


@dataclass(frozen=True)
class Target:
    """What the input is for."""

    source: Format
    element: Format
    block: int
    thresholds: tuple[float, ...] = ()
    """Block maxima at which the rule's own parameter changes the scale."""
    binades: int = 40
    """Ordinary block maxima lie within this many binades of 1."""
    unit: float = 1.0
    """The tensor's own scale: what a code of 1 stands for, under a block scale of 1."""
    side: int | None = None
    """For an operand that has block scales, 0 for A or 1 for B."""

    def finish(self, magnitudes: Array, nudges: Array | int = 0) -> Array:
        """Magnitudes rounded to the input type, then moved by some ulps, staying finite."""
        bits = encode(magnitudes.astype(np.float64), self.source.name).astype(np.int64)
        return np.asarray(np.clip(bits + nudges, 0, self.source.largest_code))

    def grid(self) -> Array:
        """Every magnitude of the element format, and every midpoint between two."""
        return np.sort(codes_and_ties(self.element, self.element.largest_code))

    def turning_points(self) -> Array:
        """The mantissas, from 1 to 2, at which some rule or some saturation turns."""
        half_step = 2.0 ** -(self.element.mantissa_bits + 1)
        points = [math.frexp(value)[0] * 2 for value in (self.element.largest, *self.thresholds)]
        points += [1.0, 2 - half_step, points[0] + half_step]
        # Just inside the reach of a maximum that is wrongly rounded to bf16 first.
        return np.array(
            points
            + [point + side for point in points[:1] + points[-3:-1] for side in (-(2**-9), 2**-9)]
        )


Family = Callable[[RandomState, int, Target], Array]
"""Makes so many blocks, as the input type's bits."""


def signed(random: RandomState, magnitudes: Array, target: Target) -> Array:
    return np.asarray(
        magnitudes | random.randint(2, size=magnitudes.shape) * target.source.sign_bit
    )


def anchored(random: RandomState, body: Array, anchors: Array, target: Target) -> Array:
    """Blocks whose largest magnitude is the anchor, at a random place."""
    body = np.minimum(body, anchors[:, None])
    body[np.arange(len(body)), random.randint(target.block, size=len(body))] = anchors
    return signed(random, body, target)


def _ordinary_exponents(random: RandomState, count: int, target: Target) -> Array:
    reach = min(target.binades, target.source.emax - 1)
    return random.randint(-reach, reach + 1, count)


def _on_grid(random: RandomState, exponents: Array, grid: Array, target: Target) -> Array:
    shape = (len(exponents), target.block)
    scales = np.ldexp(1.0, exponents - target.element.emax)
    body = target.finish(
        random.choice(grid, shape) * scales[:, None], random.choice([-1, 0, 0, 1], shape)
    )
    # Every rule leaves the lower anchor's scale alone; the higher one brings in the top binade.
    anchors = random.choice([target.element.largest, 2.0**target.element.emax], len(exponents))
    return anchored(random, body, target.finish(anchors * scales), target)


def _at_thresholds(random: RandomState, exponents: Array, target: Target) -> Array:
    count = len(exponents)
    maxima = np.ldexp(random.choice(target.turning_points(), count), exponents)
    body = target.finish(maxima[:, None] * random.random_sample((count, target.block)) ** 2)
    return anchored(random, body, target.finish(maxima, random.randint(-1, 2, count)), target)


def ties(random: RandomState, count: int, target: Target) -> Array:
    return _on_grid(random, _ordinary_exponents(random, count, target), target.grid(), target)


def thresholds(random: RandomState, count: int, target: Target) -> Array:
    exponents = _ordinary_exponents(random, count, target)
    for index, threshold in enumerate(target.thresholds):
        exponents[index::5] = math.frexp(threshold)[1] - 1
    return _at_thresholds(random, exponents, target)


def subnormals(random: RandomState, count: int, target: Target) -> Array:
    low = target.grid()[: (2 << target.element.mantissa_bits) + 2]
    grid = np.concatenate([low, low, low[1] * np.ldexp(1.5, -np.arange(1, 12)), [2.0**-140]])
    return _on_grid(random, _ordinary_exponents(random, count, target), grid, target)


def zeros(random: RandomState, count: int, target: Target) -> Array:
    kept = random.random_sample((count, target.block)) < random.choice(
        [0, 0, 0.05, 0.5], (count, 1)
    )
    signs = random.random_sample((count, target.block)) < random.choice([0, 0.5, 1], (count, 1))
    return np.where(kept, ties(random, count, target), signs * target.source.sign_bit)


def tiny(random: RandomState, count: int, target: Target) -> Array:
    source, element = target.source, target.element
    highest = source.emin + element.emax + element.bias + element.mantissa_bits + 3
    exponents = random.randint(source.emin - source.mantissa_bits, min(highest, source.emax), count)
    # Where the scale byte leaves 0.
    exponents[::3] = source.emin + element.emax + random.randint(-2, 1, len(exponents[::3]))
    on_grid = _on_grid(random, exponents, target.grid(), target)
    return np.where(
        random.randint(2, size=(count, 1)), on_grid, _at_thresholds(random, exponents, target)
    )


def huge(random: RandomState, count: int, target: Target) -> Array:
    blocks = _at_thresholds(random, target.source.emax - random.randint(2, size=count), target)
    blocks[::4, 0] = target.source.largest_code
    blocks[:, 1] = target.source.sign_bit + 1
    return blocks


def random_bits(random: RandomState, count: int, target: Target) -> Array:
    return signed(
        random, random.randint(target.source.largest_code + 1, size=(count, target.block)), target
    )


def nonfinite(random: RandomState, count: int, target: Target) -> Array:
    source, numbers = target.source, np.arange(count)
    infinity = source.largest_code + 1
    kinds = np.array([source.nan_code, infinity, infinity + 1, source.sign_bit - 1, infinity])
    blocks = ties(random, count, target)
    # An odd number of kinds brings each of them to every position in turn.
    blocks[numbers, numbers % target.block] = signed(random, kinds[numbers % len(kinds)], target)
    return blocks


def distribution(draw: Callable[[RandomState, tuple[int, int]], Array]) -> Family:
    return lambda random, count, target: encode(
        draw(random, (count, target.block)).astype(np.float32), target.source.name
    )


def faint(depth: float) -> Family:
    """Normal values, scaled down. At a `depth` of 1 even fp16 holds most of them as normal ones."""

    def family(random: RandomState, count: int, target: Target) -> Array:
        binades = round(depth * min(30, target.source.bias * 2 // 3))
        values = random.standard_normal((count, target.block)) * 2.0**-binades
        return encode(values.astype(np.float32), target.source.name)

    return family


def half_zero(random: RandomState, shape: tuple[int, int]) -> Array:
    return np.maximum(random.standard_normal(shape), 0)


def heavy_tailed(random: RandomState, shape: tuple[int, int]) -> Array:
    return np.asarray(random.standard_normal(shape) * np.exp2(random.uniform(-16, 4, shape)))


def outliers(random: RandomState, shape: tuple[int, int]) -> Array:
    factors = np.where(random.random_sample(shape) < 0.01, 10 ** random.uniform(1, 2, shape), 1)
    return np.asarray(random.standard_normal(shape) * factors)


def _discriminating_blocks(target: Target) -> Array:
    """One block for each thing that some convention does its own way."""
    source, element, block = target.source, target.element, target.block
    sign = source.sign_bit
    top = 2.0**element.emax
    falling = np.linspace(1, 0.03, block)

    def led_by(anchor: int, rest: Array) -> Array:
        return np.append(anchor, np.resize(rest, block - 1))

    steps = 2 << element.mantissa_bits
    grid = target.grid()[target.grid() <= top]
    some = np.concatenate([grid[:6], grid[steps - 1 : steps + 4], grid[-4:]])
    blocks = [led_by(int(target.finish(np.array(top))), target.finish(some, nudge) | negative)
              for nudge, negative in ((0, 0), (0, sign), (1, 0), (-1, sign))]  # fmt: skip
    top_binade = target.finish(target.grid()[: -steps - 1 : -1])
    blocks += [np.resize(top_binade | negative, block) for negative in (0, sign)]
    # The first value past the largest code overflows under every rounding.
    points = np.append(
        target.turning_points(), element.magnitudes(np.array(element.largest_code + 1))
    )
    # One bf16 step on, a maximum is past the turn even if it is rounded to bf16 first.
    points = np.append(points, points[:2] + 2.0**-7)
    for rule in RULES.values():
        if rule.parameter and rule.takes(element):
            points = np.append(points, rule.parameter.tried)
    for point in np.unique(points):
        blocks += [
            led_by(int(target.finish(point, nudge)), target.finish(point * falling[1:]) | sign)
            for nudge in (-1, 0, 1)
        ]
    ordinary = blocks[-1]
    if source.bits == 32:
        # This far from 1, a logarithm in fp32 does not see the last bit.
        blocks += [
            led_by(int(target.finish(point, nudge)), target.finish(point * falling[1:]))
            for point, nudge in zip(np.ldexp([top, element.largest], 20), (-1, 2), strict=True)
        ]
    least = target.finish(2.0 ** (element.emax - 127) * falling) | np.arange(block) % 2 * sign
    blocks.append(target.finish(1.97 * 2.0 ** (element.emax - 127) * falling))
    # The most that a rule which rounds up gives the scale byte 0. For an integer format, no other
    # bf16 maximum parts `rceil` from `even`.
    blocks.append(target.finish(element.largest * 2.0**-127 * falling))
    # A scale that is clamped at 254 brings in ties that a rule which rounds up has nowhere else.
    most = target.finish(np.ldexp(target.grid()[: -steps - 1 : -1], source.emax - element.emax))
    nothing = np.arange(block) % 2 * sign
    almost_nothing = nothing + 1
    blocks += [least, nothing, almost_nothing, led_by(source.largest_code, most)]
    for special in (source.nan_code, source.largest_code + 1):
        blocks += [led_by(special, nothing), np.roll(led_by(special, ordinary), 3)]
    blocks.append(np.roll(led_by(sign + source.largest_code + 1, ordinary), 5))
    return np.stack(blocks)


def discriminating_shape(target: Target, tail: bool) -> tuple[int, ...]:
    """Room for `discriminate`, with an odd number of blocks to a line so that padding shows."""
    lines = max(5, -(-len(_discriminating_blocks(target)) // 5)) | 1
    return (lines, 5 * target.block) if tail else (5 * target.block, lines)


def discriminating(_: RandomState, count: int, target: Target) -> Array:
    return np.resize(_discriminating_blocks(target), (count, target.block))
