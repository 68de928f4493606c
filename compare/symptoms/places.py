"""Errors that keep to some places: a PE's share, a lane, a nibble or a bit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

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
_LIKELY_PES = (*range(2, 9), 12, 16, 24, 32, 48, 64)
_FEW_ROWS = 4

Test: TypeAlias = Callable[[Array], Array]
"""Says which of some elements, or of their positions, lie in a share."""


def _within(index: int, each: float, positions: Array) -> Array:
    return np.asarray(abs(positions - (index + 0.5) * each) <= 0.7 * each)


def _in_turn(turn: int, step: int, positions: Array) -> Array:
    return np.asarray(positions % step == turn)


def _contiguous_shares(positions: Array, total: int) -> Iterator[tuple[int, int, Test]]:
    """(k, n, the test) where the errors span the k-th of n equal shares, outliers aside."""
    low, high = np.quantile(positions, [0.1, 0.9], method="nearest")
    margin = (high - low) // 8
    for first, end in ((positions.min(), positions.max() + 1), (low - margin, high + margin + 1)):
        if (count := round(total / (end - first))) not in _LIKELY_PES:
            continue
        index, each = round(first * count / total), total / count
        if max(abs(first - index * each), abs(end - (index + 1) * each)) <= each / 5:
            yield index, count, partial(_within, index, each)


def _shares_in_turn(positions: Array, total: int) -> Iterator[tuple[int, int, Test]]:
    some = positions[background(len(positions), 512)]
    for step in (each for each in reversed(_LIKELY_PES) if each <= total // 3):
        turn = commonest(some % step)
        if nearly_all(int((some % step == turn).sum()), len(some)):
            taken = np.unique(positions[positions % step == turn])
            if len(taken) >= min(total // step, len(positions) // 4):
                yield turn, step, partial(_in_turn, turn, step)


def _shares(errors: Errors) -> Iterator[tuple[str, int, Test, Test]]:
    """Each way that PEs might divide the work: its words, their number, the positions of elements
    in that way, and which positions lie in the share."""
    size, columns = errors.golden.spec.size, errors.golden.shape[-1]
    orders: dict[str, tuple[Test, int]] = {
        "elements": (lambda elements: elements, size),
        "rows": (lambda elements: elements // columns, size // columns),
        "columns": (lambda elements: elements % columns, columns),
    }
    if view := errors.view:
        block_of, blocks = view.blocking.block_of, len(view.dense_scales)
        orders["blocks"] = (lambda elements: block_of(np.maximum(elements, 0)), blocks)
    for unit, (position, total) in orders.items():
        for index, count, test in _contiguous_shares(position(errors.elements), total):
            yield f"PE {index}, if {count} PEs divide the {unit}", count, position, test
    # Elements and columns in turn are a lane.
    del orders["elements"], orders["columns"]
    for unit, (position, total) in orders.items():
        for turn, count, test in _shares_in_turn(position(errors.elements), total):
            yield f"PE {turn}, if {count} PEs take {unit} in turn", count, position, test


def _are_enough_rows(errors: Errors, count: int) -> bool:
    """Among many rows, one bad row has likelier causes than a PE, and so do a few for many PEs."""
    columns = errors.golden.shape[-1]
    wrong = len(np.unique(errors.elements // columns))
    needed = 2 if count <= 8 else _FEW_ROWS
    return errors.golden.spec.size // columns <= _FEW_ROWS or wrong >= needed


def one_share(errors: Errors) -> Iterator[Symptom]:
    """They fill a share if they span it and at least half of it is wrong."""
    for whose, count, position, test in _shares(errors) if errors.count >= 16 else ():
        if 2 * errors.count * count >= errors.golden.spec.size and _are_enough_rows(errors, count):
            text = f"the errors fill one PE's share: that of {whose}"
            in_share = test(position(errors.elements_at(errors.varied)))
            chance = errors.chance_of(in_share, min(0.5, 1.4 / count))
            for symptom in observed(Kind.SHARE, text, test(position(errors.elements)), chance):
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
    ours, theirs = (slot_codes(data, spec, scope) for data in (errors.golden.bytes, errors.data))
    obeyed = theirs[ours & bit != level] & bit == level
    # One value that became another is one fact, however often it is stored.
    is_constant = not where and len(np.unique(ours)) == len(np.unique(theirs)) == 1
    if len(obeyed) and not is_constant and nearly_all(int(obeyed.sum()), len(obeyed)):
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
        in_lane = lane.of(errors, errors.varied) == which
        usual = errors.chance_of(in_lane, (len(scope) + 1) / len(everywhere))
        chance = min(1, usual * lane.period ** (1 / len(found)))
        text = f"only one lane is wrong: position {which} of each {lane.unit}"
        for symptom in observed(Kind.LANE, text, found == which, chance):
            yield symptom
            yield from _stuck_bit(errors, scope, f" in lane {which}")
            return
    if errors.golden.spec.packed:
        high = commonest(errors.slots % 2)
        text = f"only one nibble is wrong: the {'high' if high else 'low'} one"
        chance = errors.chance_of(errors.varied % 2 == high, 0.55)
        for symptom in observed(Kind.NIBBLE, text, errors.slots % 2 == high, chance):
            yield symptom
            yield from _stuck_bit(errors, everywhere[everywhere % 2 == high], " in that nibble")
            return
    yield from _stuck_bit(errors, everywhere, "")
