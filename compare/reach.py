"""The values that a right kernel may have had where the reference has its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from mxkit._compare.allowance import ordinals
from mxkit._compare.reference import Reference
from mxkit._errors import MxkitError
from mxkit._golden.cast import rounded_to
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import BF16, FORMATS, FP32, Array, Format
from mxkit._golden.tensor import Tensor
from mxkit._wording import spell

Range: TypeAlias = tuple[Array, Array]
"""The lowest and the highest value at each place, as `ordinals` of fp32."""

_NARROW_TYPES = BF16, FORMATS["fp16"]
_FEWEST_TELLING = 8
"""Fewer distinct values than this may all fit a narrow type by chance."""


def floats_at(places: Array) -> Array:
    """The inverse of `ordinals`."""
    return np.where(places < 0, ~places | FP32.sign_bit, places).astype(np.uint32).view(np.float32)


def moved(values: Array, ulps: Array | int, ceiling: Array | int = FP32.largest_code) -> Array:
    """As ordinals. Finite values stay finite, with magnitudes up to `ceiling`. Inf and NaN stay."""
    exact, top = ordinals(values.view(np.uint32), FP32), np.minimum(ceiling, FP32.largest_code)
    return np.where(np.isfinite(values), np.clip(exact + ulps, ~top, top), exact)


@dataclass(frozen=True)
class Reach:
    """At each place: from `ulps` below `low` to `ulps` above `high`, if `grid` holds the value."""

    low: Tensor
    high: Tensor
    ulps: int
    grid: Format = FP32

    def range_of(
        self, pick: Callable[[Tensor], Array], ceiling: Array | int = FP32.largest_code
    ) -> Range:
        """`pick` takes some values from a tensor."""
        low = pick(self.low)
        high = low if self.high is self.low else pick(self.high)
        return moved(low, -self.ulps, ceiling), moved(high, self.ulps, ceiling)

    def values_at(self, places: Array) -> Array:
        """They never fall as the ordinals rise."""
        values = floats_at(places)
        return values if self.grid is FP32 else rounded_to(values, self.grid)

    def of_magnitudes(self) -> "Reach":
        """One whose ends have the least and the greatest magnitude."""
        if self.high is self.low:
            return self
        low, high = self.low.values(), self.high.values()
        least = np.maximum(np.maximum(low, -high), np.float32(0))
        ends = (Tensor.of(each, FP32.name) for each in (least, np.maximum(-low, high)))
        return replace(self, low=next(ends), high=next(ends))


def _holds(fmt: Format, values: Array) -> bool:
    parts = (values.reshape(-1)[part] for part in chunks(values.size))
    return all(np.array_equal(rounded_to(each, fmt), each, equal_nan=True) for each in parts)


def _grid_of(*arrays: Array) -> Format | None:
    return next((fmt for fmt in _NARROW_TYPES if all(_holds(fmt, each) for each in arrays)), None)


def _evident_grid(values: Array) -> Format | None:
    grid = _grid_of(values)
    if grid is None or len(np.unique(abs(values[np.isfinite(values)]))) < _FEWEST_TELLING:
        return None
    return grid


def _refusal(what: str, grid: Format, remedy: str) -> MxkitError:
    return MxkitError(
        f"every {what} fits {grid}, so {spell('input-ulps')} would let each one that is on a tie "
        f"go either way, and would not allow for the rounding to {grid}. {remedy} with "
        f'mxkit.round_to(x, "{grid}"). If the kernel\'s values are exact, give no tolerance'
    )


def of_input(source: Tensor, ulps: int, scales_exactly: bool) -> Reach:
    """For a built-in quantiser. A 16-bit input leaves room only in an inexact scaling."""
    if source.dtype != FP32.name:
        return Reach(source, source, 0 if scales_exactly else ulps)
    if ulps and (grid := _evident_grid(source.values())):
        raise _refusal("input", grid, "Declare an operator, and mark its roundings")
    return Reach(source, source, ulps)


def of_results(reference: Reference, ulps: int) -> dict[str, Reach]:
    """For a plugin's operator. A result that has been rounded gets no ulps after that."""
    assert reference.fused is not None
    results, extremes = reference.fused.results, reference.fused.extremes
    found = {}
    if extremes and ulps:
        for name, ends in extremes(ulps).items():
            grid, (low, high) = _grid_of(*ends), (Tensor.of(each, FP32.name) for each in ends)
            found[name] = Reach(low, high, 0, grid) if grid else Reach(low, high, ulps)
        return found
    for name, values in results.items():
        grid, own = _evident_grid(values) if ulps else None, Tensor.of(values, FP32.name)
        if grid and not found:
            raise _refusal("result of the reference", grid, "Mark each rounding in the reference")
        found[name] = Reach(own, own, 0 if grid else ulps)
    return found
