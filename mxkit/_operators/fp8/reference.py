"""What `compare`, `identify` and `explain` know of the outputs of `fp8-cast` and `fp8-dot`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mxkit._compare.product_steps import product_steps
from mxkit._compare.reference import Rounded, Steps
from mxkit._compare.search import OptionTuple
from mxkit._compare.searchable import ListedReference
from mxkit._golden import delayed, scalings
from mxkit._golden.formats import Array, decode
from mxkit._golden.product import Product
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Tensors
from mxkit._operators.fp8.recipe import GENRE, ROUND, Cast, CastRecipe, DotRecipe
from mxkit._options.conventions import options_for

Delayed = TypeVar("Delayed", bound=CastRecipe)


@np.errstate(all="ignore")
def _cast_steps(
    recipe: CastRecipe,
    which: Cast,
    result: Quantized,
    inputs: Tensors,
    output: str,
    index: int,
) -> Steps:
    if output == which.history:
        moved = "slot 0 is this step's amax; the others are the old history rotated left by one"
        return [("history", moved)]
    fmt, scale = result.scheme.dtype, np.float32(result.tensor_scale)
    recent = inputs[which.history].values().max()
    how = f"{fmt.largest:g} / {recent:.9g}" if delayed.sets_scale(recent) else "1 / the old scale"
    steps = [
        ("history", f"its largest entry is {recent:.9g}"),
        ("scale", f"1 / ({how}) = {scale:.9g}"),
    ]
    if output == which.scale:
        return steps
    source = inputs[which.values]
    bits = source.bits.reshape(-1)[index : index + 1]
    value = decode(bits, source.dtype)[0]
    quotient = delayed.quotients(bits, source.dtype, float(scale), recipe.conventions)[0]
    scaled = f"{quotient:.9g}, rounded by {recipe.round} in {fmt}"
    return [("input", f"{value:.9g}"), *steps, ("scaled", scaled)]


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
                bits, scale = (
                    source.bits.reshape(-1)[elements],
                    self.tensors[each.scale].values()[0],
                )
                scaled = delayed.quotients(bits, source.dtype, scale, self.recipe.conventions)
                return Rounded(bits, source.dtype, scaled.astype(np.float64))
        return None


@dataclass(frozen=True)
class CastReference(_DelayedReference[CastRecipe]):
    def quantized(self) -> Quantized:
        return self.recipe.result(self.recipe.casts[0], self.tensors)

    def steps(self, output: str, index: int) -> Steps:
        return _cast_steps(
            self.recipe, self.recipe.casts[0], self.quantized(), self.inputs, output, index
        )


@dataclass(frozen=True)
class DotReference(_DelayedReference[DotRecipe]):
    def product(self) -> Product:
        return self.recipe.product(self.tensors)

    def steps(self, output: str, index: int) -> Steps:
        for each in self.recipe.casts:
            if output in (each.codes, each.scale, each.history):
                result = self.recipe.result(each, self.tensors)
                return _cast_steps(self.recipe, each, result, self.inputs, output, index)
        return product_steps(self.product(), output, index)
