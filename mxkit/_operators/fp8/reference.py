"""What `compare`, `identify` and `explain` know of the outputs of `fp8-cast` and `fp8-dot`."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from mxkit._compare.reference import Steps
from mxkit._compare.search import OptionTuple
from mxkit._compare.searchable import ListedReference
from mxkit._compare.views import BlockView
from mxkit._golden import delayed, scalings, tiled
from mxkit._golden.product import Product
from mxkit._golden.quantized import Quantized, with_blocks
from mxkit._golden.tiles import WHOLE
from mxkit._operators.common.float_scales import FloatScaleView
from mxkit._operators.fp8.recipe import GENRE, ROUND, Cast, CastRecipe, DotRecipe
from mxkit._options.conventions import options_for

Delayed = TypeVar("Delayed", bound=CastRecipe)


@dataclass(frozen=True)
class _DelayedReference(ListedReference[Delayed]):
    def alternatives(self) -> dict[str, Iterable[Any]]:
        options: OptionTuple = (GENRE, ROUND, *options_for(scalings.TENSOR))
        return {"gradient": (False, True), **{option.name: option.choices for option in options}}

    def optional_outputs(self) -> list[str]:
        return [name for name in self.tensors if name != "data"]

    @cached_property
    def views(self) -> list[BlockView]:
        return list(map(self._view, self.recipe.casts))

    def _view(self, which: Cast) -> BlockView:
        own, source = self.recipe, self.inputs[which.values]
        result = with_blocks(own.result(which, self.tensors))
        recipe = tiled.Recipe(
            result.scheme.dtype,
            tile=WHOLE,
            round=own.round,
            conventions=own.conventions,
            nan_code=own.nan_code_of(which),
        )
        origin = "; ".join(f"{label}: {text}" for label, text in self._scale_steps(which))
        return FloatScaleView(which.codes, which.scale, source, result, recipe, origin)

    def steps(self, output: str, index: int) -> Steps:
        for each in self.recipe.casts:
            if output == each.history:
                moved = "the others are the old history rotated left by one"
                return [("history", f"slot 0 is this step's amax; {moved}")]
            if output == each.scale:
                return self._scale_steps(each)
        return super().steps(output, index)

    @np.errstate(all="ignore")
    def _scale_steps(self, which: Cast) -> Steps:
        fmt, recent = self.recipe.scheme(which).dtype, self.inputs[which.history].values().max()
        is_used = delayed.sets_scale(recent)
        how = f"{fmt.largest:g} / {recent:.9g}" if is_used else "1 / the old scale"
        return [
            ("history", f"its largest entry is {recent:.9g}"),
            ("scale", f"1 / ({how}) = {self.tensors[which.scale].values()[0]:.9g}"),
        ]


@dataclass(frozen=True)
class CastReference(_DelayedReference[CastRecipe]):
    amax_output = "history"

    def quantized(self) -> Quantized:
        return self.recipe.result(self.recipe.casts[0], self.tensors)


@dataclass(frozen=True)
class DotReference(_DelayedReference[DotRecipe]):
    def product(self) -> Product:
        return self.recipe.product(self.tensors)
