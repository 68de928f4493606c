"""Errors that keep to some places: a PE's share, a lane, a nibble or a bit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mxkit._compare.differences import slot_codes
from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import (
    Kind,
    Symptom,
    background,
    commonest,
    nearly_all,
    observed,
)
from mxkit._golden.formats import Array

_WORD_SLOTS = (128, 64, 32, 16, 8, 4)
_MOST_PES = 64


def _contiguous_share(positions: Array, total: int) -> Iterator[tuple[int, int, Array]]:
    """(k, n, which errors) where they span the k-th of n equal shares, outliers aside."""
    low, high = np.quantile(positions, [0.1, 0.9], method="nearest")
    margin = (high - low) // 8
    for first, end in ((positions.min(), positions.max() + 1), (low - margin, high + margin + 1)):
        count = round(total / (end - first))
        if not 2 <= count <= _MOST_PES:
            continue
        index, each = round(first * count / total), total / count
        if max(abs(first - index * each), abs(end - (index + 1) * each)) <= each / 5:
            yield index, count, abs(positions - (index + 0.5) * each) <= 0.7 * each


def _shares(errors: Errors) -> Iterator[tuple[str, int, Array]]:
    """Each way that PEs might divide the work, their number, and which errors lie in the share."""
    real, size, columns = errors.elements, errors.golden.spec.size, errors.golden.shape[-1]
    orders = {"rows": (real // columns, size // columns), "columns": (real % columns, columns)}
    if view := errors.view:
        orders["blocks"] = view.blocking.block_of(np.maximum(real, 0)), len(view.dense_scales)
    for unit, (positions, total) in ({"elements": (real, size)} | orders).items():
        for index, count, hits in _contiguous_share(positions, total):
            yield f"PE {index}, if {count} PEs divide the {unit}", count, hits
    # Columns in turn are a lane.
    del orders["columns"]
    for unit, (positions, total) in orders.items():
        some = positions[background(len(positions), 512)]
        for step in range(min(_MOST_PES, total // 3), 1, -1):
            turn = commonest(some % step)
            if nearly_all(int((some % step == turn).sum()), len(some)):
                hits = positions % step == turn
                if len(np.unique(positions[hits])) >= min(total // step, len(positions) // 4):
                    yield f"PE {turn}, if {step} PEs take {unit} in turn", step, hits


def one_share(errors: Errors) -> Iterator[Symptom]:
    """They fill a share if they span it and at least half of it is wrong."""
    for whose, count, hits in _shares(errors) if errors.count >= 16 else ():
        if 2 * errors.count * count >= errors.golden.spec.size:
            text = f"the errors fill one PE's share: that of {whose}"
            for symptom in observed(Kind.SHARE, text, hits, min(0.5, 1.4 / count)):
                yield symptom
                return


class _Lane(NamedTuple):
    unit: str
    period: int
    in_block: bool

    def of(self, errors: Errors, slots: Array) -> Array:
        if not self.in_block:
            return slots % self.period
        assert errors.view is not None
        return errors.view.blocking.lane_of(errors.elements_at(slots))


def _lanes(errors: Errors) -> Iterator[_Lane]:
    """The narrowest claim first."""
    view = errors.view
    block = view.blocking.block if view and errors.name == view.data_name else 0
    for period in sorted({block, *_WORD_SLOTS} - {0}, reverse=True):
        if period == block:
            yield _Lane("block", period, True)
        yield _Lane(f"word of {period}", period, False)


def _stuck_bit(errors: Errors, scope: Array, where: str) -> Iterator[Symptom]:
    """`scope` samples the slots in which the bit would have to be stuck."""
    flipped = errors.expected ^ errors.actual
    bit = commonest(flipped)
    level = commonest(errors.actual & bit)
    if bit.bit_count() != 1 or not len(scope):
        return
    spec = errors.golden.spec
    ours, theirs = (
        slot_codes(data, spec, scope) & bit for data in (errors.golden.bytes, errors.data)
    )
    obeyed = theirs[ours != level] == level
    if len(obeyed) and nearly_all(int(obeyed.sum()), len(obeyed)):
        text = f"bit {bit.bit_length() - 1} is stuck at {int(level != 0)}{where}"
        hits = (flipped == bit) & (errors.actual & bit == level)
        yield from observed(Kind.STUCK_BIT, text, hits, 1 / 8)


def lane_or_bit(errors: Errors) -> Iterator[Symptom]:
    everywhere = background(errors.slot_count, 1 << 15)
    for lane in _lanes(errors):
        found = lane.of(errors, errors.slots)
        which = commonest(found)
        scope = everywhere[lane.of(errors, everywhere) == which]
        # Some lane had to be the commonest, so the first error is no evidence.
        chance = min(1, (len(scope) + 1) / len(everywhere) * lane.period ** (1 / len(found)))
        text = f"only one lane is wrong: position {which} of each {lane.unit}"
        for symptom in observed(Kind.LANE, text, found == which, chance):
            yield symptom
            yield from _stuck_bit(errors, scope, f" in lane {which}")
            return
    if errors.golden.spec.packed:
        high = commonest(errors.slots % 2)
        text = f"only one nibble is wrong: the {'high' if high else 'low'} one"
        for symptom in observed(Kind.NIBBLE, text, errors.slots % 2 == high, 0.55):
            yield symptom
            yield from _stuck_bit(errors, everywhere[everywhere % 2 == high], " in that nibble")
            return
    yield from _stuck_bit(errors, everywhere, "")
