"""Options that have a number for each expert of a mixture."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic

from mxkit._options.option import Value, fp32, optional, scalar, whole


@dataclass(frozen=True)
class PerExpert(Generic[Value]):
    values: tuple[Value, ...]

    def __str__(self) -> str:
        return ",".join(map(str, self.values))


def _parts(value: object) -> list[object]:
    """A command that reproduces a case joins a sequence with x, as it does a shape."""
    if isinstance(value, PerExpert):
        return list(value.values)
    if isinstance(value, str):
        return list(re.split(r"\s*[,x]\s*", value.strip()))
    return list(map(scalar, value)) if isinstance(value, Iterable) else [value]


def _each(value: object, convert: Callable[[Any], Value], what: str) -> tuple[Value, ...]:
    try:
        if parts := _parts(value):
            return tuple(map(convert, parts))
    except ValueError:
        pass
    raise ValueError(what)


def _ends(value: object) -> PerExpert[int]:
    what = "row numbers that never fall and do not end at 0, such as 3,3,8"
    ends = _each(value, whole(0, 2**32 - 1), what)
    if not ends[-1] or any(later < earlier for earlier, later in pairwise(ends)):
        raise ValueError(what)
    return PerExpert(ends)


def one_or_each(value: object) -> float | PerExpert[float]:
    """One factor for all experts, or one for each."""
    factors = _each(value, fp32(), "a finite fp32 number, or one for each expert")
    return factors[0] if len(factors) == 1 else PerExpert(factors)


def ends_within(ends: tuple[int, ...], window: slice) -> dict[int, int]:
    """By expert. One that loses all its rows goes, and an empty one stays if it is among them."""
    first, end, _ = window.indices(ends[-1])
    return {
        expert: min(stop, end) - first
        for expert, (start, stop) in enumerate(pairwise([0, *ends]))
        if (first <= stop <= end if start == stop else first < stop and start < end)
    }


GROUP_ENDS = optional(
    "group-ends",
    "for a mixture of experts: the row of A at which each expert's group ends, the last being M; "
    "B, its scales and the bias then have the expert as their first axis",
    _ends,
    "N,N",
)
