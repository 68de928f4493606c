"""What a tolerance needs to know of the arithmetic that a plugin puts before its roundings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from mxkit._golden.formats import Array

Extremes: TypeAlias = Mapping[str, tuple[Array, Array]]
"""By result, its lowest and its highest value at each place."""


@dataclass(frozen=True)
class FusedStep:
    results: Mapping[str, Array]
    """In fp32, by output. If there is a quantiser, `data` is its input."""
    extremes: Callable[[int], Extremes] | None
    """If the reference marks roundings: its results, had each been given a value so many ulps
    away."""
