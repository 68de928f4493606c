"""A dump's wrong scales, as every search for their cause needs them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mxkit._compare.symptoms.evidence import background, nearly_all
from mxkit._compare.views import BlockView
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import FORMATS, FP32, Array
from mxkit._golden.tensor import Dumps

_MOST_BLOCKS = 1 << 18
_MOST_BLOCKS_READ = 512
_MOST_ELEMENTS_READ = 1 << 20
_FP32_NOISE = 64
"""In ulps: how far a fused step or another order of operations may move a float scale."""


def are_alike(view: BlockView, first: Array, second: Array) -> Array:
    noise = _FP32_NOISE if view.scales.dtype == FP32.name else 0
    return np.asarray(abs(first.astype(np.int64) - second) <= noise)


@dataclass(frozen=True)
class WrongScales:
    """Each of its blocks is the first that stores its scale."""

    view: BlockView
    dumps: Dumps
    theirs: Array
    """Dense."""
    differing: Array
    """The blocks whose stored scale differs, or a sample of them."""

    def alike(self, first: Array, second: Array) -> Array:
        return are_alike(self.view, first, second)

    @cached_property
    def owners(self) -> Array:
        """Of a large tensor, a sample that has wrong ones however rare they are."""
        blocks = np.append(background(len(self.theirs), _MOST_BLOCKS), self.differing)
        return np.unique(self.view.scale_owners(blocks))

    @cached_property
    def wrong_count(self) -> int:
        """Of all the scales, and not only of `owners`."""
        ours, theirs = map(self.view.without_copies, (self.view.dense_scales, self.theirs))
        return sum(int((~self.alike(ours[at], theirs[at])).sum()) for at in chunks(len(ours)))

    @cached_property
    def _maxima(self) -> Array:
        return np.asarray(self.view.maxima()[self.owners])

    @cached_property
    def finite(self) -> Array:
        """A kernel may well find Inf and NaN in another way, so their blocks show nothing."""
        return np.asarray(self.owners[np.isfinite(self._maxima)])

    @property
    def finite_maxima(self) -> Array:
        return np.asarray(self._maxima[np.isfinite(self._maxima)])

    def is_wrong(self, blocks: Array) -> Array:
        return ~self.alike(self.theirs[blocks], self.view.dense_scales[blocks])

    def sample(self, blocks: Array) -> Array:
        """Few enough that their elements are quick to read."""
        size = self.view.height * self.view.blocking.block
        most = min(_MOST_BLOCKS_READ, max(1, _MOST_ELEMENTS_READ // size))
        return np.unique(blocks[background(len(blocks), most)])

    @cached_property
    def some(self) -> Array:
        """A sample of the wrong ones."""
        return self.sample(self.finite[self.is_wrong(self.finite)])

    @property
    def log_chance_of_one(self) -> float:
        """That a wrong scale is the very one that some guess gives."""
        if self.view.scaling.has_exponent_scales:
            return math.log(1 / 2)
        kept = min(
            FORMATS[each.dtype].mantissa_bits for each in (self.view.source, self.view.scales)
        )
        return kept * math.log(1 / 2)

    @cached_property
    def elements_follow(self) -> bool:
        """Whether the wrong blocks' elements were made under the scales that were written."""
        view, dump = self.view, self.dumps.get(self.view.data_name)
        if dump is None or not dump.fits(view.data.spec) or not len(self.some):
            return False
        elements = np.concatenate([view.scale_members(int(each)) for each in self.some])
        found = view.codes_in(dump.data, elements)
        changed = found != view.codes_in(view.data.bytes, elements)
        follow = found == view.encode(elements, self.theirs[view.blocking.block_of(elements)])
        mended = nearly_all(int(follow[changed].sum()), int(changed.sum()))
        return bool(changed.any()) and mended and nearly_all(int(follow.sum()), len(follow))
