"""Cutting a failing case down to the smallest shape and the simplest values that still fail."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mxkit._cases.companions import Companions
from mxkit._compare.criterion import Criterion
from mxkit._errors import MxkitError
from mxkit._gen.storage import scratch_directory
from mxkit._golden.formats import VALUE_FORMATS, Array
from mxkit._golden.tensor import Shape, Tensor, Tensors, same_tensors, shape_text
from mxkit._operators.common.case import Case, case_of
from mxkit._operators.common.operator import Recipe
from mxkit._run.check import Status, Trial, Verdict
from mxkit._run.device import whole_block
from mxkit._run.execute import Crash, find_elf
from mxkit._run.failure import Signs, signs_of
from mxkit._run.machine import Machine
from mxkit._wording import progress, silently, spell


class _Shrinker:
    def __init__(
        self,
        trial: Trial,
        whole_blocks: bool,
        companions: Companions,
        machine: Machine,
        budget: int,
    ) -> None:
        self.trial, self.operator, self.companions = trial, trial.case.operator, companions
        self.grain = partial(whole_block, self.operator) if whole_blocks else self.operator.grain
        self.machine, self.runs_left, self.case = machine, budget, trial.case
        self.verdict, self.signs = self._run(trial.case)
        self.name = self.operator.simplified[0]
        """The input whose values are being simplified."""

    @property
    def bits(self) -> Array:
        return self.case.inputs[self.name].bits

    @property
    def sizes(self) -> Shape:
        return self.operator.sizes(self.case.recipe, self.case.inputs)

    def _run(self, case: Case[Any]) -> tuple[Verdict, Signs]:
        self.runs_left -= 1
        self.companions.save(case.contents, self.trial.directory, silently)
        trial = replace(self.trial, case=case)
        verdict = trial.run(self.machine)
        return verdict, signs_of(trial, verdict)

    def _failing_alike(self, recipe: Recipe, inputs: Tensors) -> tuple[Case[Any], Verdict] | None:
        """Like the first run: a kernel that refuses a smaller shape has not failed."""
        case = self.case
        try:
            origin = {"pattern": "shrunk"}
            candidate = case_of(case.operator, recipe, inputs, case.seed, origin)
        except MxkitError:
            # A plugin's reference may refuse a shape too.
            return None
        verdict, signs = self._run(candidate)
        return (candidate, verdict) if signs & self.signs else None

    def _keep(self, recipe: Recipe, inputs: Tensors) -> bool:
        if self.runs_left <= 0 or same_tensors(inputs, self.case.inputs):
            return False
        if found := self._failing_alike(recipe, inputs):
            self.case, self.verdict = found
        return found is not None

    def _cut(
        self, recipe: Recipe, inputs: Tensors, axis: int, window: slice
    ) -> tuple[Recipe, Tensors]:
        smaller = self.operator.cut(recipe, inputs, axis, window)
        return self.operator.cut_recipe(recipe, axis, window), smaller

    def fails_on_anything(self) -> bool:
        """Whether the least input of all, one block of zeros, fails alike."""
        recipe, inputs = self.case.recipe, self.case.inputs
        for axis in range(len(self.sizes)):
            grain = self.grain(recipe, self.operator.sizes(recipe, inputs), axis)
            recipe, inputs = self._cut(recipe, inputs, axis, slice(grain))
        zeros = {
            name: Tensor(inputs[name].spec, np.zeros_like(inputs[name].bits))
            for name in self.operator.simplified
        }
        return self._failing_alike(recipe, inputs | zeros) is not None

    def _windows(self, axis: int) -> Iterator[slice]:
        """Parts of an axis, larger cuts first. Blocks stay aligned, and whole if they were."""
        unit = self.grain(self.case.recipe, self.sizes, axis)
        units = -(-self.sizes[axis] // unit)
        cut = units // 2
        while cut:
            yield slice((units - cut) * unit)
            yield slice(cut * unit, None)
            cut //= 2

    def shrink_shape(self) -> None:
        while any(
            self._keep(*self._cut(self.case.recipe, self.case.inputs, axis, window))
            for axis in range(len(self.sizes))
            for window in self._windows(axis)
        ):
            pass

    def for_each_input(self, step: Callable[[], None]) -> None:
        for name in self.operator.simplified:
            self.name = name
            step()

    def _keep_values(self, places: Array, values: Array | int) -> bool:
        """Puts these values into the input, if it then still fails alike."""
        inputs, bits = self.case.inputs, self.bits.copy()
        bits.reshape(-1)[places] = values
        return self._keep(
            self.case.recipe, inputs | {self.name: Tensor(inputs[self.name].spec, bits)}
        )

    def zero_values(self) -> None:
        pending = [np.flatnonzero(self.bits)]
        while pending and self.runs_left > 0:
            places = pending.pop()
            if not self._keep_values(places, 0) and len(places) > 1:
                pending += np.array_split(places, 2)

    def simplify_values(self) -> None:
        """Towards positive values near 1 with short mantissas."""
        fmt = VALUE_FORMATS.get(self.case.inputs[self.name].dtype)
        if fmt is None or not len(places := np.flatnonzero(self.bits)):
            return
        bits = self.bits.reshape(-1)[places].astype(np.int64)
        fields = fmt.unsigned(bits) >> fmt.mantissa_bits
        shift = fmt.bias - fields.max()
        if fields.min() > 0 and fields.max() <= 2 * fmt.bias and fields.min() + shift > 0:
            self._keep_values(places, bits + (shift << fmt.mantissa_bits))
        for place in places[:16]:
            self._keep_values(place, int(self.bits.flat[place]) & (fmt.sign_bit - 1))
            for cleared in (fmt.mantissa_bits - kept for kept in (0, 2, 4)):
                if self._keep_values(place, int(self.bits.flat[place]) >> cleared << cleared):
                    break


def shrink(
    case: Case[Any],
    companions: Companions,
    machine: Machine,
    criterion: Criterion,
    budget: int,
    whole_blocks: bool,
) -> tuple[Case[Any], Verdict]:
    with scratch_directory() as scratch:
        trial = Trial(case, scratch, find_elf(case, machine), criterion)
        shrinker = _Shrinker(trial, whole_blocks, companions, machine, budget)
        if shrinker.verdict.status is Status.PASS:
            raise MxkitError(
                f"the case passes, so there is nothing to shrink; give the {spell('elf')}, "
                f"{spell('pe')} and {spell('vlen')} that fail"
            )
        if shrinker.verdict.status is not Status.MISMATCH and shrinker.verdict.crash is None:
            raise MxkitError(shrinker.verdict.detail)
        if shrinker.verdict.crash is Crash.EXIT and shrinker.fails_on_anything():
            raise MxkitError(
                "the run fails in this way whatever its input, so the kernel may never have "
                f"started: {shrinker.verdict.detail}"
            )
        shrinker.shrink_shape()
        shrinker.for_each_input(shrinker.zero_values)
        shrinker.shrink_shape()
        shrinker.for_each_input(shrinker.simplify_values)
    before, inputs = case.operator.sizes(case.recipe, case.inputs), shrinker.case.inputs
    left = sum(np.count_nonzero(inputs[name].codes()) for name in case.operator.simplified)
    stopped = f"; {spell('max-runs')} stopped it early" if shrinker.runs_left <= 0 else ""
    progress(
        f"{shape_text(before)} -> {shape_text(shrinker.sizes)} with {left} non-zero value(s), "
        f"in {budget - shrinker.runs_left} runs{stopped}"
    )
    return shrinker.case, shrinker.verdict
