"""The table of patterns: generated inputs, made a block at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import RandomState  # Unlike Generator, its streams never change.

from mxkit._golden.blocks import Blocking
from mxkit._golden.choices import Entry, by_name
from mxkit._golden.formats import Array
from mxkit._golden.nvfp4_arithmetic import RANGE
from mxkit._golden.patterns import families, training
from mxkit._golden.patterns import scaled_families as scaled
from mxkit._golden.patterns.families import Family, Target
from mxkit._golden.tensor import Tensor


@dataclass(frozen=True, kw_only=True)
class Pattern(Entry):
    sections: tuple[tuple[Family, ...], ...]
    """Equal parts of the tensor, and the families that share each."""
    own_shape: Callable[[Target, bool], tuple[int, ...]] | None = None
    """The shape that it needs, for a tail kernel or another, if none is given."""
    by_line: bool = False
    """The families take whole lines in turn, instead of blocks at random."""
    peak: Callable[[Target], float] | None = None
    """One value has this magnitude and all others less. The seed picks its place and its sign."""
    binades: int | None = None
    """How far apart its blocks' sizes lie, in place of the operator's choice."""
    rearranged: Callable[[Array, RandomState, Target], Array] | None = None
    """The last step, on the whole tensor's bits."""


def _only(name: str, text: str, family: Family) -> Pattern:
    return Pattern(name, text, sections=((family,),))


_ORDINARY = (families.ties, families.thresholds, families.subnormals, families.zeros)
_RARE = (families.tiny, families.huge, families.random_bits, families.nonfinite, families.ties)
# Kernels have a slow path for rare blocks. Keeping those in a section of their own lets the other
# corners reach the fast one.
_CORNERS = (_ORDINARY, _ORDINARY, _RARE)
_TWO_LEVEL = (scaled.element_ties, scaled.scale_ties, scaled.element_ties, scaled.subnormal_scales)
_PER_TENSOR = (scaled.tensor_ties, scaled.tensor_subnormals, scaled.tensor_ties)
_RARE_SCALES = (scaled.edge_scales, scaled.far_scales, scaled.float_scale_ties, scaled.only_zeros)
_OPERAND_LINES = (
    scaled.ordinary_operand,
    scaled.subnormal_operand,
    scaled.exact_operand,
    scaled.ordinary_operand,
    scaled.faint_operand,
)

PATTERNS = by_name(
    Pattern(
        "corners",
        "a mix of finite, tiny, huge, nonfinite and random-bits",
        sections=_CORNERS,
    ),
    Pattern("finite", "ties, thresholds, subnormals and zeros", sections=(_ORDINARY,)),
    _only("ties", "codes and midpoints between them, and one ulp either side", families.ties),
    _only("thresholds", "block maxima at which some rule's scale changes", families.thresholds),
    _only("subnormals", "values that become subnormal codes", families.subnormals),
    _only("zeros", "blocks that are mostly or wholly zeros of either sign", families.zeros),
    _only("tiny", "blocks at the bottom of the input's range", families.tiny),
    _only("huge", "blocks at the top of the input's range", families.huge),
    _only("nonfinite", "Inf and NaN at every position of a block", families.nonfinite),
    _only("random-bits", "any finite bits", families.random_bits),
    _only("normal", "a normal distribution", families.distribution(RandomState.standard_normal)),
    _only(
        "half-zero", "a normal distribution after a ReLU", families.distribution(families.half_zero)
    ),
    _only(
        "heavy-tailed",
        "magnitudes spread over 20 binades",
        families.distribution(families.heavy_tailed),
    ),
    Pattern(
        "faint-rows",
        "normal rows, and rows that are up to 2^30 times smaller",
        sections=(tuple(families.faint(thirds / 3) for thirds in range(4)),),
        by_line=True,
    ),
    _only(
        "outliers",
        "normal, but one value in 100 is 10 to 100 times larger",
        families.distribution(families.outliers),
    ),
    Pattern(
        "two-level",
        "NVFP4's ties of scales and of elements, subnormal scales, and the amax at an edge",
        # A tile or a column has a subnormal scale only in a section of such blocks.
        sections=(_TWO_LEVEL, _TWO_LEVEL, (scaled.subnormal_scales, scaled.input_subnormals)),
        peak=lambda target: float(RANGE) * target.unit,
    ),
    Pattern(
        "per-tensor",
        "ties, subnormals and overflow under the tensor's scale, and the amax at an edge",
        sections=((*_PER_TENSOR, scaled.input_subnormals, families.zeros),),
        peak=lambda target: 1.5 * target.element.largest * target.unit,
    ),
    Pattern(
        "float-scales",
        "ties under a float scale for each block, and scales at the ends of their types' ranges",
        sections=((scaled.float_scale_ties,), _RARE_SCALES),
    ),
    Pattern(
        "squares",
        "as corners, along the rows and down the columns of alternate squares of 32 x 32",
        sections=_CORNERS,
        binades=2,
        rearranged=training.in_squares,
    ),
    Pattern(
        "rotation",
        "runs whose sums cancel, depend on their order, or are ties of bf16",
        sections=(
            (
                *(training.two_values, scaled.ordinary_operand) * 2,
                *(training.equal_magnitudes, training.swamped, scaled.only_zeros),
            ),
        ),
    ),
    Pattern(
        "operands",
        "rows that are ordinary, all subnormal, exactly summable, or very small",
        sections=(_OPERAND_LINES,),
        by_line=True,
    ),
    Pattern(
        "discriminate",
        "a small input that tells conventions or accumulators apart; it needs no shape",
        sections=((families.discriminating,),),
        own_shape=families.discriminating_shape,
    ),
)

DISCRIMINATE = PATTERNS["discriminate"]
DISCRIMINATE_NVFP4 = replace(
    PATTERNS["two-level"],
    sections=(*PATTERNS["two-level"].sections, (scaled.vanishing_operand,), (scaled.only_zeros,)),
    own_shape=lambda *_: (64, 61),
)
"""An Inf would hide the tensor's scale. It has padding, half a byte, and faint and empty tiles."""


def seeded(seed: int, stream: int = 0) -> RandomState:
    return RandomState([seed & 0xFFFFFFFF, seed >> 32, stream])


def _blocks(
    pattern: Pattern, sections: Array, lines: Array, target: Target, random: RandomState
) -> Array:
    """`sections` and `lines` say where each block lies."""
    made = np.empty((len(lines), target.block), target.source.storage)
    for index, members in enumerate(pattern.sections):
        inside = np.flatnonzero(sections == index)
        if len(members) > 1 and not pattern.by_line:
            inside = random.permutation(inside)
        turns = (lines[inside] if pattern.by_line else np.arange(len(inside))) % len(members)
        for turn, family in enumerate(members):
            if len(chosen := inside[turns == turn]):
                made[chosen] = family(random, len(chosen), target)
    return made


def generate_pattern(
    pattern: Pattern, shape: tuple[int, ...], axis: int, target: Target, seed: int, stream: int = 0
) -> Tensor:
    target = replace(target, binades=pattern.binades or target.binades)
    blocking, random = Blocking.of(shape, axis, target.block), seeded(seed, stream)
    total, sign = math.prod(blocking.dense_shape), target.source.sign_bit
    peak = max(1, int(target.finish(np.array(pattern.peak(target))))) if pattern.peak else None
    bits = np.empty(blocking.shape, target.source.storage)
    done = 0
    for piece in blocking.pieces():
        pre, blocks, _, post = piece.shape
        numbers = np.arange(done, done + pre * blocks * post)
        outer, _, inner = np.mgrid[piece.scales].reshape(3, -1)
        sections = numbers * len(pattern.sections) // total
        made = _blocks(pattern, sections, outer * blocking.post + inner, target, random)
        if peak:
            made = np.minimum(made & (sign - 1), peak - 1) | (made & sign)
        piece.put(bits, made.reshape(pre, blocks, post, target.block).swapaxes(2, 3))
        done += len(numbers)
    if peak:
        place, negative = scaled.peak_place(shape, seed)
        bits.flat[place] = peak | sign * negative
    if pattern.rearranged:
        bits = pattern.rearranged(bits.reshape(shape), random, target)
    return Tensor.of(bits, target.source.name, shape)
