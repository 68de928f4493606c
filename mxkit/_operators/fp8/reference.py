"""What `compare`, `identify` and `explain` know of the outputs of `fp8-cast` and `fp8-dot`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mxkit._compare.reference import Rounded, Steps
from mxkit._compare.search import OptionTuple
from mxkit._compare.searchable import ListedReference
from mxkit._golden import delayed, scalings
from mxkit._golden.formats import Array
from mxkit._golden.product import Product
from mxkit._golden.quantized import Quantized
from mxkit._operators.fp8.recipe import GENRE, ROUND, Cast, CastRecipe, DotRecipe
from mxkit._options.conventions import options_for

Delayed = TypeVar("Delayed", bound=CastRecipe)


@dataclass(frozen=True)
class _DelayedReference(ListedReference[Delayed]):
    def _alternatives(self) -> dict[str, Iterable[Any]]:
        options: OptionTuple = (GENRE, ROUND, *options_for(scalings.TENSOR))
        return {"gradient": (False, True), **{option.name: option.choices for option in options}}

    def optional_outputs(self) -> list[str]:
        return [name for name in self.tensors if name != "data"]

    @np.errstate(all="ignore")
    def rounded(self, output: str, elements: Array) -> Rounded | None:
        for each in self.recipe.casts:
            if output == each.codes:
                source = self.inputs[each.values]
                bits, scale = source.bits.reshape(-1)[elements], self.tensors[each.scale].values()
                scaled = delayed.quotients(bits, source.dtype, scale[0], self.recipe.conventions)
                return Rounded(bits, source.dtype, scaled.astype(np.float64))
        return None

    def steps(self, output: str, index: int) -> Steps:
        for each in self.recipe.casts:
            if output == each.history:
                moved = "the others are the old history rotated left by one"
                return [("history", f"slot 0 is this step's amax; {moved}")]
            if output in (each.codes, each.scale):
                return self._cast_steps(each, self.rounded(output, np.array([index])))
        return super().steps(output, index)

    @np.errstate(all="ignore")
    def _cast_steps(self, which: Cast, element: Rounded | None) -> Steps:
        """How the scale came about, and with it the element, if there is one."""
        fmt, recent = self.recipe.scheme(which).dtype, self.inputs[which.history].values().max()
        is_used = delayed.sets_scale(recent)
        how = f"{fmt.largest:g} / {recent:.9g}" if is_used else "1 / the old scale"
        steps = [
            ("history", f"its largest entry is {recent:.9g}"),
            ("scale", f"1 / ({how}) = {self.tensors[which.scale].values()[0]:.9g}"),
        ]
        return element.steps_around(steps, self.recipe.round, fmt) if element else steps


@dataclass(frozen=True)
class CastReference(_DelayedReference[CastRecipe]):
    def quantized(self) -> Quantized:
        return self.recipe.result(self.recipe.casts[0], self.tensors)


@dataclass(frozen=True)
class DotReference(_DelayedReference[DotRecipe]):
    def product(self) -> Product:
        return self.recipe.product(self.tensors)
