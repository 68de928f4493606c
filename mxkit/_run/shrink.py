"""Cutting a failing case down to the smallest shape and the simplest values that still fail."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mxkit._cases.directory import save_case
from mxkit._cases.generate import case_of
from mxkit._errors import MxkitError
from mxkit._files.writing import Notify
from mxkit._golden.formats import FORMATS, VALUE_FORMATS, Array
from mxkit._golden.tensor import Tensor, shape_text
from mxkit._operators import OPERATORS
from mxkit._operators.case import Case
from mxkit._run.check import Verdict, check
from mxkit._run.execute import Machine, find_elf


class _Shrinker:
    def __init__(self, case: Case, machine: Machine, scratch: Path, budget: int) -> None:
        self.case, self.machine, self.scratch, self.runs_left = case, machine, scratch, budget
        self.elf = find_elf(case, machine)
        self.verdict = self._run(case)
        self.source = FORMATS[case.inputs["data"].dtype]

    @property
    def bits(self) -> Array:
        return self.case.inputs["data"].bits

    def _run(self, case: Case) -> Verdict:
        self.runs_left -= 1
        save_case(case, self.scratch, lambda _: None)
        return check(case, self.scratch, self.machine, self.elf)

    def keep_if_failing(self, bits: Array) -> bool:
        """It must fail in the same way: a kernel that refuses a smaller shape has not failed."""
        if self.runs_left <= 0 or np.array_equal(bits, self.bits):
            return False
        inputs = self.case.inputs | {"data": Tensor.of(bits, self.source.name)}
        candidate = case_of(
            OPERATORS[self.case.operator],
            self.case.recipe,
            inputs,
            self.case.seed,
            {"pattern": "shrunk"},
        )
        verdict = self._run(candidate)
        if _kind(verdict) != _kind(self.verdict):
            return False
        self.case, self.verdict = candidate, verdict
        return True

    def _windows(self, axis: int) -> Iterator[slice]:
        """Parts of an axis, larger cuts first. Blocks stay aligned, and whole if they were."""
        views = OPERATORS[self.case.operator].views(self.case)
        blocked = (
            "axis" not in self.case.recipe or axis == self.case.recipe["axis"] % self.bits.ndim
        )
        unit = views[0].blocking.block if views and blocked else 1
        units = -(-self.bits.shape[axis] // unit)
        if units == 1 and "axis" not in self.case.recipe and axis < self.bits.ndim - 1:
            unit, units = 1, self.bits.shape[axis]
        cut = units // 2
        while cut:
            yield slice((units - cut) * unit)
            yield slice(cut * unit, None)
            cut //= 2

    def shrink_shape(self) -> None:
        while any(
            self.keep_if_failing(self.bits[(slice(None),) * axis + (window,)])
            for axis in range(self.bits.ndim)
            for window in self._windows(axis)
        ):
            pass

    def _with(self, places: Array, values: Array | int) -> Array:
        bits = self.bits.copy()
        bits.reshape(-1)[places] = values
        return bits

    def zero_values(self) -> None:
        pending = [np.flatnonzero(self.bits)]
        while pending and self.runs_left > 0:
            places = pending.pop()
            if not self.keep_if_failing(self._with(places, 0)) and len(places) > 1:
                pending += np.array_split(places, 2)

    def simplify_values(self) -> None:
        """Towards positive values near 1 with short mantissas."""
        places, fmt = np.flatnonzero(self.bits), self.source
        if not len(places):
            return
        fields = (
            self.bits.reshape(-1)[places].astype(np.int64) & (fmt.sign_bit - 1)
        ) >> fmt.mantissa_bits
        moved = fields + fmt.bias - fields.max()
        if fields.min() > 0 and fields.max() <= 2 * fmt.bias and moved.min() > 0:
            self.keep_if_failing(
                self._with(
                    places, self.bits.reshape(-1)[places] + ((moved - fields) << fmt.mantissa_bits)
                )
            )
        for place in places[:16]:
            self.keep_if_failing(self._with(place, int(self.bits.flat[place]) & (fmt.sign_bit - 1)))
            for kept in (0, 2, 4):
                cleared = fmt.mantissa_bits - kept
                if self.keep_if_failing(
                    self._with(place, int(self.bits.flat[place]) >> cleared << cleared)
                ):
                    break


def _kind(verdict: Verdict) -> tuple[str, str | None, bool]:
    return verdict.status, verdict.crash, " on PE " in verdict.detail and verdict.crash is not None


def shrink(case: Case, machine: Machine, budget: int, notify: Notify) -> Case:
    if case.inputs["data"].dtype not in VALUE_FORMATS or "b" in case.inputs:
        raise MxkitError(
            f"shrink cuts down operators with one tensor of values, which {case.operator} is not"
        )
    with tempfile.TemporaryDirectory(prefix="mxkit-") as scratch:
        shrinker = _Shrinker(case, machine, Path(scratch), budget)
        if shrinker.verdict.status == "pass":
            raise MxkitError(
                "the case passes, so there is nothing to shrink; give the --elf, --pe and "
                "--vlen that fail"
            )
        if shrinker.verdict.status == "error" and shrinker.verdict.crash is None:
            raise MxkitError(shrinker.verdict.detail)
        shrinker.shrink_shape()
        shrinker.zero_values()
        shrinker.shrink_shape()
        shrinker.simplify_values()
    shapes = (shape_text(each.inputs["data"].shape) for each in (case, shrinker.case))
    stopped = "; --max-runs stopped it early" if shrinker.runs_left <= 0 else ""
    notify(
        f"{' -> '.join(shapes)} with {np.count_nonzero(shrinker.bits)} non-zero value(s), in "
        f"{budget - shrinker.runs_left} runs{stopped}"
    )
    return shrinker.case
