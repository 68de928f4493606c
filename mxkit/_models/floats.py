"""Checking the tensors that were not quantised."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from mxkit._files.checkpoints.weights import PlainWeight, Weight
from mxkit._golden.cast import rounded_to
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import FORMATS, FP32, VALUE_FORMATS, Format
from mxkit._models.faults import Fault, Kind
from mxkit._models.matrices import STRIPE, Matrix
from mxkit._models.originals import Misarranged, NoOriginal, Originals, Pair, as_matrices


def nan_in(weight: PlainWeight) -> Fault | None:
    """An Inf may be meant, as in a mask."""
    if not weight.holds_floats or not weight.nbytes:
        return None
    column = Matrix.of(weight.as_column(), None)
    count = sum(np.count_nonzero(np.isnan(column.rows(each).values())) for each in column.stripes())
    return Fault(Kind.NOT_FINITE, weight.name, f"{count} value(s) are NaN") if count else None


@np.errstate(all="ignore")
def _differences(
    pair: Pair, expert: int | None, casts: tuple[Format, ...]
) -> Iterator[tuple[int, str]]:
    """For each stripe that has any: how many, and the first."""
    own = Matrix.of(pair.weight, expert)
    for rows in own.stripes():
        found, source = own.rows(rows), pair.source.rows(rows)
        if found.dtype == source.dtype and np.array_equal(found.bits, source.bits):
            continue
        now, before = found.values().reshape(-1), source.values().reshape(-1)
        is_same = np.isclose(now, reduce(rounded_to, casts, before), pair.slack, 0, equal_nan=True)
        if len(wrong := np.flatnonzero(~is_same | (np.isinf(now) & np.isfinite(before)))):
            at = rows.start * own.shape[1] + wrong[0]
            yield len(wrong), f"element {at} is {now[wrong[0]]:.9g}, and was {before[wrong[0]]:.9g}"


def changes_in(pair: Pair, expert: int | None, dtype: str = FP32.name) -> str | None:
    """What to say, unless its values are the original's in the type that it has."""
    tried = []
    # A producer may have loaded the model in another type than either file has.
    for between in reversed(VALUE_FORMATS.values()):
        if not (found := list(_differences(pair, expert, (between, FORMATS.get(dtype, FP32))))):
            return None
        tried.append((sum(count for count, _ in found), found[0][1]))
    return "{} value(s) are not the original's; {}".format(*min(tried))


def _integers_differ(weight: PlainWeight, found: Weight | None) -> bool:
    """Integers of two types are not compared."""
    if not isinstance(found, PlainWeight) or found.dtype != weight.dtype:
        return found is not None and not (isinstance(found, PlainWeight) and not found.holds_floats)
    ours, theirs = weight.members[0], found.members[0]
    pieces = ((each.start, each.stop - each.start) for each in chunks(ours.nbytes, STRIPE))
    return ours.nbytes != theirs.nbytes or any(
        not np.array_equal(ours.bytes(*each), theirs.bytes(*each)) for each in pieces
    )


def fault_in(weight: Weight, originals: Originals | None) -> Fault | None:
    assert isinstance(weight, PlainWeight)
    if (fault := nan_in(weight)) or not originals:
        return fault
    if not weight.holds_floats or not weight.nbytes:
        original = originals.original.weights.get(originals.name_of(weight))
        differs = _integers_differ(weight, original)
        return Fault(Kind.CHANGED, weight.name, "it is not the original's") if differs else None
    for expert in as_matrices(weight).experts:
        try:
            problem = changes_in(originals.pair(weight, expert), expert, weight.dtype)
        except NoOriginal:
            continue
        except Misarranged as reason:
            problem = str(reason)
        if problem:
            return Fault(Kind.CHANGED, weight.expert_name(expert), problem)
    return None
