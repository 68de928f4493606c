"""What a user's function serves, and the nearest shape that it does."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mxkit._gen.registry import users_code
from mxkit._golden.blocks import round_up
from mxkit._golden.tensor import Shape
from mxkit._operators.common.case import Case
from mxkit._operators.common.operator import Operator, Recipe, Unit
from mxkit._options.option import Option
from mxkit._options.record import setting
from mxkit._run.device import Limits, Unserved, whole_block

_MULTIPLES = tuple(1 << power for power in range(14))
_MOST_GROWTH = {Unit.ELEMENT: 1 << 22, Unit.MULTIPLY_ADD: 1 << 26}
"""No shape is enlarged beyond so much work."""


def _predicate(value: Any) -> Callable[[Shape], object]:
    if not callable(value):
        raise ValueError("a function of the shape")
    return value  # type: ignore[no-any-return]


_SERVES = Option("serves", None, "whether the function takes a shape", convert=_predicate)
_FINITE = Option("finite", False, "the function does not handle Inf and NaN")


def _larger_shapes(shape: Shape, unit: Unit) -> Iterator[Shape]:
    """Smallest first, with their sizes rounded up to multiples of powers of two."""
    starts = [shape] if unit is Unit.MULTIPLY_ADD else [shape, (math.prod(shape[:-1]), shape[-1])]
    for start in starts:
        sizes = ({round_up(size, each) for each in _MULTIPLES} for size in start)
        small = (e for e in itertools.product(*sizes) if math.prod(e) <= _MOST_GROWTH[unit])
        yield from sorted(small, key=lambda each: (math.prod(each), each))


@dataclass(frozen=True)
class Served(Limits):
    serves: Callable[[Shape], object] | None = setting(_SERVES)
    finite: bool = setting(_FINITE)
    even_rows: bool = False
    """The last axis holds whole bytes of 4-bit codes."""

    def has_shape(self, operator: Operator[Any], recipe: Recipe, shape: Shape) -> bool:
        if self.serves:
            with users_code("`serves`"):
                if not self.serves(shape):
                    return False
        with suppress(Unserved):
            return self.fitted(operator, recipe, shape) == shape
        return False

    def has(self, case: Case[Any]) -> bool:
        is_odd = any(each.spec.packed and each.shape[-1] % 2 for each in case.inputs.values())
        sizes = case.operator.sizes(case.recipe, case.inputs)
        return self.has_shape(case.operator, case.recipe, sizes) and not (self.even_rows and is_odd)

    def nearest(self, operator: Operator[Any], recipe: Recipe, shape: Shape) -> Shape | None:
        try:
            start = self.fitted(operator, recipe, shape)
        except Unserved:
            return None
        tried = itertools.chain([start], _larger_shapes(start, operator.unit))
        return next((each for each in tried if self.has_shape(operator, recipe, each)), None)

    def grain(self, operator: Operator[Any], recipe: Recipe, sizes: Shape, axis: int) -> int:
        """The least size that it serves on this axis, of those that split no block."""
        least = operator.grain(recipe, sizes, axis)
        if self.whole_blocks:
            least = whole_block(operator, recipe, sizes, axis)
        for size in (least * each for each in _MULTIPLES if least * each < sizes[axis]):
            if self.has_shape(operator, recipe, (*sizes[:axis], size, *sizes[axis + 1 :])):
                return size
        return least
