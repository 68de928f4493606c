"""When a pattern is worth stating: it covers nearly all errors, and chance is an unlikely cause."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from mxkit._golden.formats import Array

_FEWEST = 4
_ODDS = 1e-6
"""Low enough that the few dozen patterns, tried on thousands of dumps, are rarely all luck."""
_BACKGROUND = 4096


class Kind(StrEnum):
    UNWRITTEN = "unwritten"
    NIBBLE = "nibble"
    SHIFTED = "shifted"
    TRANSPOSED = "transposed"
    BYTE_ORDER = "byte-order"
    SHARE = "share"
    LANE = "lane"
    STUCK_BIT = "stuck-bit"
    PADDING = "padding"
    LAST_BLOCK = "last-block"
    NONFINITE_BLOCK = "nonfinite-block"
    TINY_BLOCK = "tiny-block"
    SCALE_OFFSET = "scale-offset"
    SCALE_ORDER = "scale-order"
    CLIPPED = "clipped"
    WRONG_SCALE = "wrong-scale"
    UNROUNDED_SCALE = "unrounded-scale"
    NEGATIVE_ZERO = "negative-zero"
    SIGN = "sign"
    OVERFLOW = "overflow"
    TIES = "ties"
    STICKY_BIT = "sticky-bit"
    DOUBLE_ROUNDING = "double-rounding"
    SUBNORMAL_INPUT = "subnormal-input"
    SUBNORMAL_RESULT = "subnormal-result"
    ONE_CODE = "one-code"
    RATIO = "ratio"
    MISSING_K = "missing-k"
    PARTIAL_MAX = "partial-max"
    SCALE_LIMIT = "scale-limit"
    SCALE_INDEX = "scale-index"
    SCALE_DECODE = "scale-decode"
    RECIPROCAL = "reciprocal"
    NAN_CODE = "nan-code"
    OFF_GRID = "off-grid"
    UNFAIR = "unfair"
    TOO_SMALL = "too-small"


@dataclass(frozen=True)
class Symptom:
    kind: Kind
    text: str
    share: float
    """Of the errors, those that it accounts for."""

    @property
    def from_places_alone(self) -> bool:
        """It holds whatever the wrong values are, so also where a simulator left them unknown."""
        return self.kind in (Kind.SHARE, Kind.LANE, Kind.PADDING, Kind.LAST_BLOCK)


def nearly_all(count: int, total: int) -> bool:
    return total - count <= total // 10


def is_unlikely(log_chance: float) -> bool:
    return log_chance < math.log(_ODDS)


def log_choices(total: int, count: int) -> float:
    """Of the number of ways to pick so many."""
    return math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)


def observed(
    kind: Kind, text: str, hits: Array, chance: float, groups: Array | None = None
) -> Iterator[Symptom]:
    """`hits` says which errors fit, and `chance` how often a random error would.

    Errors of one group, such as a block, may have one cause, and so count as one piece of evidence.
    """
    if not nearly_all(int(hits.sum()), len(hits)):
        return
    fitting, total = int(hits.sum()), len(hits)
    if groups is not None:
        fitting = len(np.unique(groups[hits]))
        total = fitting + len(np.unique(groups[~hits]))
    if fitting >= _FEWEST and is_unlikely(log_choices(total, fitting) + fitting * math.log(chance)):
        yield Symptom(kind, text, float(hits.mean()))


def background(size: int, count: int = _BACKGROUND) -> Array:
    """Flat indices that stand for a whole output."""
    return np.arange(size) if size <= count else np.random.RandomState(0).randint(size, size=count)


def rate(hits: Array) -> float:
    """Never 0 or 1, which a sample cannot show."""
    return (int(hits.sum()) + 1) / (hits.size + 2)


def commonest(values: Array) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
