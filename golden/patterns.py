"""Generated inputs. Most are made a block at a time, aimed at the corners of one format."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState  # Unlike Generator, its streams never change.

from mxkit._golden.blocks import Blocking
from mxkit._golden.cast import encode
from mxkit._golden.choices import Entry, by_name
from mxkit._golden.formats import Array, Format
from mxkit._golden.rules import RULES
from mxkit._golden.tensor import Tensor


@dataclass(frozen=True)
class Target:
    """What the input is for."""

    source: Format
    element: Format
    block: int
    thresholds: tuple[float, ...] = ()
    """Block maxima at which the recipe's own options change the scale."""
    binades: int = 40
    """Ordinary block maxima lie within this many binades of 1."""

    def finish(self, magnitudes: Array, nudges: Array | int = 0) -> Array:
        """Magnitudes rounded to the input type, then moved by some ulps, staying finite."""
        bits = encode(magnitudes.astype(np.float64), self.source.name).astype(np.int64)
        return np.asarray(np.clip(bits + nudges, 0, self.source.largest_code))

    def grid(self) -> Array:
        """Every magnitude of the element format, and every midpoint between two."""
        values = self.element.magnitudes(np.arange(self.element.largest_code + 1))
        return np.sort(np.concatenate([values, (values[1:] + values[:-1]) / 2]))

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


def _signed(random: RandomState, magnitudes: Array, target: Target) -> Array:
    return np.asarray(
        magnitudes | random.randint(2, size=magnitudes.shape) * target.source.sign_bit
    )


def _anchored(random: RandomState, body: Array, anchors: Array, target: Target) -> Array:
    """Blocks whose largest magnitude is the anchor, at a random place."""
    body = np.minimum(body, anchors[:, None])
    body[np.arange(len(body)), random.randint(target.block, size=len(body))] = anchors
    return _signed(random, body, target)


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
    return _anchored(random, body, target.finish(anchors * scales), target)


def _at_thresholds(random: RandomState, exponents: Array, target: Target) -> Array:
    count = len(exponents)
    maxima = np.ldexp(random.choice(target.turning_points(), count), exponents)
    body = target.finish(maxima[:, None] * random.random_sample((count, target.block)) ** 2)
    return _anchored(random, body, target.finish(maxima, random.randint(-1, 2, count)), target)


def _ties(random: RandomState, count: int, target: Target) -> Array:
    return _on_grid(random, _ordinary_exponents(random, count, target), target.grid(), target)


def _thresholds(random: RandomState, count: int, target: Target) -> Array:
    exponents = _ordinary_exponents(random, count, target)
    for index, threshold in enumerate(target.thresholds):
        exponents[index::5] = math.frexp(threshold)[1] - 1
    return _at_thresholds(random, exponents, target)


def _subnormals(random: RandomState, count: int, target: Target) -> Array:
    low = target.grid()[: (2 << target.element.mantissa_bits) + 2]
    grid = np.concatenate([low, low, low[1] * np.ldexp(1.5, -np.arange(1, 12)), [2.0**-140]])
    return _on_grid(random, _ordinary_exponents(random, count, target), grid, target)


def _zeros(random: RandomState, count: int, target: Target) -> Array:
    kept = random.random_sample((count, target.block)) < random.choice(
        [0, 0, 0.05, 0.5], (count, 1)
    )
    signs = random.random_sample((count, target.block)) < random.choice([0, 0.5, 1], (count, 1))
    return np.where(kept, _ties(random, count, target), signs * target.source.sign_bit)


def _tiny(random: RandomState, count: int, target: Target) -> Array:
    source, element = target.source, target.element
    highest = source.emin + element.emax + element.bias + element.mantissa_bits + 3
    exponents = random.randint(source.emin - source.mantissa_bits, min(highest, source.emax), count)
    # Where the scale byte leaves 0.
    exponents[::3] = source.emin + element.emax + random.randint(-2, 1, len(exponents[::3]))
    on_grid = _on_grid(random, exponents, target.grid(), target)
    return np.where(
        random.randint(2, size=(count, 1)), on_grid, _at_thresholds(random, exponents, target)
    )


def _huge(random: RandomState, count: int, target: Target) -> Array:
    blocks = _at_thresholds(random, target.source.emax - random.randint(2, size=count), target)
    blocks[::4, 0] = target.source.largest_code
    blocks[:, 1] = target.source.sign_bit + 1
    return blocks


def _random_bits(random: RandomState, count: int, target: Target) -> Array:
    return _signed(
        random, random.randint(target.source.largest_code + 1, size=(count, target.block)), target
    )


def _nonfinite(random: RandomState, count: int, target: Target) -> Array:
    source, numbers = target.source, np.arange(count)
    infinity = source.largest_code + 1
    kinds = np.array([source.nan_code, infinity, infinity + 1, source.sign_bit - 1, infinity])
    blocks = _ties(random, count, target)
    # An odd number of kinds brings each of them to every position in turn.
    blocks[numbers, numbers % target.block] = _signed(random, kinds[numbers % len(kinds)], target)
    return blocks


def _distribution(draw: Callable[[RandomState, tuple[int, int]], Array]) -> Family:
    return lambda random, count, target: encode(
        draw(random, (count, target.block)).astype(np.float32), target.source.name
    )


def _half_zero(random: RandomState, shape: tuple[int, int]) -> Array:
    return np.maximum(random.standard_normal(shape), 0)


def _heavy_tailed(random: RandomState, shape: tuple[int, int]) -> Array:
    return np.asarray(random.standard_normal(shape) * np.exp2(random.uniform(-16, 4, shape)))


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
    tiny = target.finish(2.0 ** (element.emax - 127) * falling) | np.arange(block) % 2 * sign
    # A scale that is clamped at 254 brings in ties that a rule which rounds up has nowhere else.
    huge = target.finish(np.ldexp(target.grid()[: -steps - 1 : -1], source.emax - element.emax))
    zeros = np.arange(block) % 2 * sign
    blocks += [tiny, zeros, led_by(source.nan_code, zeros), led_by(source.largest_code, huge)]
    blocks += [
        np.roll(led_by(special, ordinary), 3)
        for special in (source.nan_code, source.largest_code + 1)
    ]
    blocks.append(np.roll(led_by(sign + source.largest_code + 1, ordinary), 5))
    return np.stack(blocks)


def _discriminating_shape(target: Target, tail: bool) -> tuple[int, ...]:
    """Room for `discriminate`, with an odd number of blocks to a line so that padding shows."""
    lines = max(5, -(-len(_discriminating_blocks(target)) // 5)) | 1
    return (lines, 5 * target.block) if tail else (5 * target.block, lines)


def _discriminating(_: RandomState, count: int, target: Target) -> Array:
    return np.resize(_discriminating_blocks(target), (count, target.block))


@dataclass(frozen=True, kw_only=True)
class Pattern(Entry):
    sections: tuple[tuple[Family, ...], ...]
    """Equal parts of the tensor, and the families that share each."""
    own_shape: Callable[[Target, bool], tuple[int, ...]] | None = None
    """The shape that it needs, for a tail kernel or another, if none is given."""


def _only(name: str, text: str, family: Family) -> Pattern:
    return Pattern(name, text, sections=((family,),))


_ORDINARY = (_ties, _thresholds, _subnormals, _zeros)
_RARE = (_tiny, _huge, _random_bits, _nonfinite, _ties)

PATTERNS = by_name(
    # Kernels have a slow path for rare blocks. Keeping those in a section of their own lets the
    # other corners reach the fast one.
    Pattern("corners", "every kind of corner below", sections=(_ORDINARY, _ORDINARY, _RARE)),
    Pattern("finite", "ties, thresholds, subnormals and zeros", sections=(_ORDINARY,)),
    _only("ties", "codes and midpoints between them, and one ulp either side", _ties),
    _only("thresholds", "block maxima at which some rule turns", _thresholds),
    _only("subnormals", "values that become subnormal codes", _subnormals),
    _only("zeros", "blocks that are mostly or wholly zeros of either sign", _zeros),
    _only("tiny", "blocks at the bottom of the input's range", _tiny),
    _only("huge", "blocks at the top of it", _huge),
    _only("nonfinite", "Inf and NaN at every position of a block", _nonfinite),
    _only("random-bits", "any finite bits", _random_bits),
    _only("normal", "a normal distribution", _distribution(RandomState.standard_normal)),
    _only("half-zero", "the same after a ReLU", _distribution(_half_zero)),
    _only("heavy-tailed", "magnitudes spread over 20 binades", _distribution(_heavy_tailed)),
    Pattern(
        "discriminate",
        "a small input that separates the MX conventions; needs no shape",
        sections=((_discriminating,),),
        own_shape=_discriminating_shape,
    ),
)


def seeded(seed: int, stream: int = 0) -> RandomState:
    return RandomState([seed & 0xFFFFFFFF, seed >> 32, stream])


def generate(
    pattern: Pattern, shape: tuple[int, ...], axis: int, target: Target, random: RandomState
) -> Tensor:
    blocking = Blocking.of(shape, axis, target.block)
    sections = pattern.sections
    total = math.prod(blocking.dense_shape)
    bits = np.empty(blocking.shape, target.source.storage)
    done = 0
    for piece in blocking.pieces():
        pre, blocks, _, post = piece.shape
        numbers = np.arange(done, done + pre * blocks * post)
        made = np.empty((len(numbers), target.block), bits.dtype)
        for index, families in enumerate(sections):
            inside = np.flatnonzero(numbers * len(sections) // total == index)
            if len(families) > 1:
                inside = random.permutation(inside)
            for offset, family in enumerate(families):
                if len(chosen := inside[offset :: len(families)]):
                    made[chosen] = family(random, len(chosen), target)
        piece.put(bits, made.reshape(pre, blocks, post, target.block).swapaxes(2, 3))
        done += len(numbers)
    return Tensor.of(bits, target.source.name, shape)
