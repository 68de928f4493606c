"""The roundings that a reference marks with `round_to`, and how far a tolerance can move them."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from mxkit._compare.fused_step import Extremes
from mxkit._compare.reach import floats_at, moved
from mxkit._golden.cast import rounded_to
from mxkit._golden.formats import Array, Format

_MOST_INDEPENDENT = 4
"""Later marks move with earlier ones, since each one doubles the runs of the reference."""


@dataclass
class Nudges:
    """How one run of a reference moves the values that it rounds."""

    ulps: Sequence[int] = (0,)
    """For each mark in turn."""
    outward: bool = False
    """They move magnitudes, which bounds a sum of squares, and not values, which bounds a sum."""
    marks: int = 0

    def applied(self, values: Array) -> Array:
        ulps = self.ulps[self.marks % len(self.ulps)]
        self.marks += 1
        if not ulps:
            return values
        if not self.outward:
            return floats_at(moved(values, ulps))
        return np.copysign(floats_at(np.maximum(moved(abs(values), ulps), 0)), values)


_current: ContextVar[Nudges | None] = ContextVar("nudges", default=None)


@contextmanager
def nudged(nudges: Nudges) -> Iterator[Nudges]:
    token = _current.set(nudges)
    try:
        yield nudges
    finally:
        _current.reset(token)


def marked_rounding(values: Array, fmt: Format) -> Array:
    """Of fp32 values. Outside a reference it only rounds."""
    nudges = _current.get()
    return rounded_to(nudges.applied(values) if nudges else values, fmt)


def extremes(
    run: Callable[[], Mapping[str, Array]], results: Mapping[str, Array], marks: int, ulps: int
) -> Extremes:
    """`run` gives `results` when nothing is nudged. An Inf or a NaN among those stays."""
    found = {name: (each, each) for name, each in results.items()}
    directions = itertools.product((-ulps, ulps), repeat=min(marks, _MOST_INDEPENDENT))
    for steps, outward in itertools.product(directions, (False, True)):
        with nudged(Nudges(steps, outward)):
            others = run()
        for name, (low, high) in found.items():
            own, other = results[name], others[name]
            if other.shape == own.shape:
                other = np.where(np.isfinite(own) & np.isfinite(other), other, own)
                found[name] = np.where(other < low, other, low), np.where(other > high, other, high)
    return found
