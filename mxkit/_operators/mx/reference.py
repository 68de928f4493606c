"""What `compare`, `identify` and `explain` know of MX outputs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mxkit._compare.quantizers import BlockReference
from mxkit._compare.search import Findings
from mxkit._compare.views import BlockView
from mxkit._golden import mx
from mxkit._golden.blocks import all_maxima
from mxkit._golden.formats import NAN_SCALE, Array
from mxkit._golden.quantized import from_stored
from mxkit._golden.tensor import Dumps
from mxkit._operators.mx.recipe import NAN_FILL, MxRecipe
from mxkit._operators.mx.search import USUAL_BLOCK_SIZES, search_mx
from mxkit._wording import spell

OTHER_PADDING: dict[str, Iterable[Any]] = {"pad-byte": (0x7F, 0xFF)}
"""For a search that does not read it off the dump."""


@dataclass(frozen=True)
class MxView(BlockView):
    recipe: mx.Recipe

    def maxima(self) -> Array:
        source, skips_nan = self.source, self.recipe.skips_nan
        return all_maxima(source.bits, source.dtype, self.blocking, skips_nan).reshape(-1)

    def scales_of(self, maxima: Array) -> Array:
        return mx.scale_bytes(maxima, self.recipe)

    @np.errstate(all="ignore")
    def scaled(self, elements: Array, scales: Array) -> Array:
        exact = np.ldexp(self.input_values(elements).astype(np.float64), 127 - scales.astype(int))
        return np.where(scales == NAN_SCALE, np.nan, exact)

    def codes_of(self, values: Array, elements: Array, scales: Array) -> Array:
        return mx.element_codes(values, scales, self.recipe)

    def scale_derivation(self, amax: float, scale: int) -> str:
        recipe = self.recipe
        if scale == NAN_SCALE:
            fill = spell(NAN_FILL.name, recipe.nan_fill)
            return f"the block is not finite, so every element takes {fill}"
        formula = recipe.algo.formula.format(
            field=int(np.float32(amax).view(np.uint32)) >> 23,
            emax=self.element.emax,
            largest=self.element.largest,
            parameter=recipe.parameter,
        )
        maxima = np.array([amax], np.float32)
        others = "".join(
            f"; under {spell(each.aspect, each)}, {each.description}"
            for each in recipe.conventions
            if mx.scale_bytes(maxima, replace(recipe, conventions=(each,)))
            != mx.scale_bytes(maxima, replace(recipe, conventions=()))
        )
        return f"{recipe.algo}: {formula}, clamped to 0..254, gives 2^{scale - 127}{others}"


@dataclass(frozen=True)
class MxReference(BlockReference[MxRecipe]):
    @cached_property
    def views(self) -> list[BlockView]:
        quantized = from_stored(self.recipe.scheme, self.tensors["data"], self.tensors["scale"])
        return [MxView("data", "scale", self.source, quantized, self.recipe)]

    def alternatives(self) -> dict[str, Iterable[Any]]:
        rank, own = len(self.source.shape), self.recipe.axis
        axes = [own, *(axis for axis in range(rank) if axis != own % rank)]
        return {"block-size": USUAL_BLOCK_SIZES, "axis": axes}

    def _search_blocks(self, dumps: Dumps) -> Findings[MxRecipe]:
        return search_mx(self.source, self.recipe, dumps)
