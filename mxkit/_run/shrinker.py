"""Cutting a failing case down to the smallest shape and the simplest values that still fail."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.formats import VALUE_FORMATS, Array
from mxkit._golden.tensor import Shape, Tensor, Tensors, same_tensors
from mxkit._operators.common.case import Case, case_of
from mxkit._operators.common.operator import Recipe
from mxkit._options.option import number, whole
from mxkit._run.failure import Signs

MAX_RUNS = number("max-runs", 400, whole(1, 10**6), "the most times that the kernel is run")
Result = TypeVar("Result")


class Shrinker(Generic[Result]):
    """`case` and `result` are those of the smallest failure so far."""

    def __init__(
        self,
        case: Case[Any],
        run: Callable[[Case[Any]], tuple[Result, Signs]],
        grain: Callable[[Recipe, Shape, int], int],
        budget: int,
        serves: Callable[[Case[Any]], bool] = lambda case: True,
    ) -> None:
        """An axis is cut only at multiples of its `grain`."""
        self.case, self.operator, self.grain, self.serves = case, case.operator, grain, serves
        self.run, self.runs_left = run, budget - 1
        self.result, self.signs = run(case)
        self.name = self.operator.simplified[0]
        """The input whose values are being simplified."""

    @property
    def bits(self) -> Array:
        return self.case.inputs[self.name].bits

    @property
    def sizes(self) -> Shape:
        return self.operator.sizes(self.case.recipe, self.case.inputs)

    def _failing_alike(self, recipe: Recipe, inputs: Tensors) -> tuple[Case[Any], Result] | None:
        """Like the first run: a kernel that refuses a smaller shape has not failed."""
        case = self.case
        try:
            origin = {"pattern": "shrunk"}
            candidate = case_of(case.operator, recipe, inputs, case.seed, origin)
        except MxkitError:
            # A plugin's reference may refuse a shape too.
            return None
        if not self.serves(candidate):
            return None
        self.runs_left -= 1
        result, signs = self.run(candidate)
        return (candidate, result) if signs & self.signs else None

    def _keep(self, recipe: Recipe, inputs: Tensors) -> bool:
        if self.runs_left <= 0 or same_tensors(inputs, self.case.inputs):
            return False
        if found := self._failing_alike(recipe, inputs):
            self.case, self.result = found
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

    def _shrink_shape(self) -> None:
        while any(
            self._keep(*self._cut(self.case.recipe, self.case.inputs, axis, window))
            for axis in range(len(self.sizes))
            for window in self._windows(axis)
        ):
            pass

    def _for_each_input(self, step: Callable[[], None]) -> None:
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

    def _zero_values(self) -> None:
        pending = [np.flatnonzero(self.bits)]
        while pending and self.runs_left > 0:
            places = pending.pop()
            if not self._keep_values(places, 0) and len(places) > 1:
                pending += np.array_split(places, 2)

    def _simplify_values(self) -> None:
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

    def shrink(self) -> None:
        self._shrink_shape()
        self._for_each_input(self._zero_values)
        self._shrink_shape()
        self._for_each_input(self._simplify_values)

    def values_left(self) -> int:
        """Those that are not zero."""
        inputs = self.case.inputs
        return sum(int(np.count_nonzero(inputs[name].codes())) for name in self.operator.simplified)
