"""`--random-stream any`: is stochastic rounding fair, whatever its random bytes were?

Elements are sorted into bins by f, their distance from the code nearer to zero. Of n independent
elements whose mean chance to round up is p, a share as far from p as q has a probability of at most
exp(-n * KL(q, p)), by Hoeffding's inequality.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mxkit._compare.reference import Reference
from mxkit._compare.symptoms.evidence import Kind, Symptom
from mxkit._compare.views import BlockView
from mxkit._errors import MxkitError
from mxkit._golden.cast import code_position
from mxkit._golden.choices import Round
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import Array
from mxkit._wording import spell

_BINS = 16
_LEVELS = 256
"""Hardware has few random bits, so a chance may be off by one of so many levels."""
_FALSE_ALARMS = 1e-9
"""For one output, so that a suite of hundreds of cases stays under one in a million."""


def require_stochastic(reference: Reference) -> None:
    if not reference.views or reference.views[0].recipe.round is not Round.STOCHASTIC:
        raise MxkitError(
            f"{spell('random-stream', 'any')} is for a case that was made with "
            f"{spell('round', Round.STOCHASTIC)}"
        )


@dataclass(frozen=True)
class _Tally:
    """Sums over the elements that lie between two codes, as [lane of a block, level of f]."""

    counts: Array
    distances: Array
    ups: Array
    ups_to_nearest: Array

    @staticmethod
    @np.errstate(all="ignore")
    def of(view: BlockView) -> "_Tally":
        fmt, lanes = view.element, view.blocking.block
        sums = np.zeros((4, lanes * _LEVELS))
        for part in chunks(view.data.spec.size):
            elements = np.arange(part.start, part.stop)
            scaled = view.scaled(elements, view.dense_scales[view.blocking.block_of(elements)])
            position = code_position(np.fmin(abs(scaled), fmt.largest), fmt)
            elements, position = elements[position % 1 != 0], position[position % 1 != 0]
            codes, distances = fmt.unsigned(view.codes_in(view.data.bytes, elements)), position % 1
            cells = view.blocking.lane_of(elements) * _LEVELS + (distances * _LEVELS).astype(int)
            weights = None, distances, codes > position, np.rint(position) > position
            sums += [np.bincount(cells, each, lanes * _LEVELS) for each in weights]
        return _Tally(*sums.reshape(4, lanes, _LEVELS))

    def binned(self, sums: Array) -> Array:
        """As [1 + lane, bin]. The first row has all lanes together."""
        by_lane = sums.reshape(len(sums), _BINS, -1).sum(axis=2)
        return np.vstack([by_lane.sum(axis=0), by_lane])

    @np.errstate(all="ignore")
    def implausible(self, ups: Array) -> Array:
        """For each bin, how many times over its limit of surprise these counts are."""
        counts = self.binned(self.counts)
        mean, share = (self.binned(each) / counts for each in (self.distances, ups))
        chance = np.clip(share, mean - 1 / _LEVELS, mean + 1 / _LEVELS)
        terms = (
            each * np.log(each / of) for each, of in ((share, chance), (1 - share, 1 - chance))
        )
        surprise = counts * sum(np.where(np.isnan(each), 0, each) for each in terms)
        return np.asarray(surprise / math.log(2 * counts.size / _FALSE_ALARMS))

    def is_telling(self) -> bool:
        """Whether rounding to nearest would fail, and a stream that is stuck at any value."""
        stuck = (self.counts * (np.arange(_LEVELS) >= level) for level in range(_LEVELS + 1))
        return all(self.implausible(each).max() > 1 for each in (self.ups_to_nearest, *stuck))


def _unfair(view: BlockView, tally: _Tally, excess: Array) -> Symptom:
    row = 0 if excess[0].max() > 1 else int(excess.max(axis=1).argmax())
    worst = row, int(excess[row].argmax())
    count, distance, ups = (
        tally.binned(each)[worst] for each in (tally.counts, tally.distances, tally.ups)
    )
    where = f" in lane {row - 1} of their blocks" * (row > 0)
    how = "; it rounds to nearest" * np.array_equal(tally.ups, tally.ups_to_nearest)
    text = (
        f"{view.data_name}: the rounding is not fair. Of {count:.0f} elements{where} that lie "
        f"about {distance / count:.2f} of the way to the next code, {ups:.0f} rounded up, "
        f"where about {distance:.0f} should{how if tally.ups.any() else '; it truncates'}"
    )
    return Symptom(Kind.UNFAIR, text, 1)


def objections(views: list[BlockView]) -> Iterator[Symptom]:
    """The views hold the dump's own codes, each of which is a neighbour of its value."""
    for view in views:
        tally = _Tally.of(view)
        if (excess := tally.implausible(tally.ups)).max() > 1:
            yield _unfair(view, tally, excess)
        elif not tally.is_telling():
            text = (
                f"{view.data_name}: the case is too small to tell whether the rounding is fair, "
                f"with {tally.counts.sum():.0f} elements between two codes; give it some thousands"
            )
            yield Symptom(Kind.TOO_SMALL, text, 1)
