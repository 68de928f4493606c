"""What `compare`, `identify` and `explain` know of the outputs of `fp8-tiled`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mxkit._compare.reference import Steps
from mxkit._compare.search import Findings, OptionTuple
from mxkit._compare.searchable import ListedReference
from mxkit._compare.views import BlockView
from mxkit._golden import scalings
from mxkit._golden.quantized import Quantized, from_stored
from mxkit._golden.tensor import Dumps
from mxkit._golden.tiles import USUAL_TILES, Tile
from mxkit._operators.common.float_scales import FloatScaleView
from mxkit._operators.fp8.recipe import ROUND
from mxkit._operators.fp8_tiled.recipe import DTYPE, TiledRecipe
from mxkit._options.conventions import options_for
from mxkit._options.tiles import SCALE_DTYPE, TILE


@dataclass(frozen=True)
class TiledReference(ListedReference[TiledRecipe]):
    def alternatives(self) -> dict[str, Iterable[Any]]:
        options: OptionTuple = (DTYPE, SCALE_DTYPE, ROUND)
        found = {each.name: each.choices for each in (*options, *options_for(scalings.TILED))}
        return {**found, TILE.name: (*USUAL_TILES, Tile(1, 32))}

    def optional_outputs(self) -> list[str]:
        return ["scale"] if "scale" in self.inputs else []

    def quantized(self) -> Quantized:
        return from_stored(self.recipe.scheme, self.tensors["data"], self.tensors["scale"])

    @cached_property
    def views(self) -> list[BlockView]:
        origin = "as given" if "scale" in self.inputs else None
        source = self.inputs["data"]
        return [FloatScaleView("data", "scale", source, self.quantized(), self.recipe, origin)]

    def _floor_in(self, dumps: Dumps) -> float | None:
        """The amax behind the dump's least scale, if that scale is above golden's."""
        view = self.views[0]
        if not view.measures_scales or (theirs := view.actual_scales(dumps)) is None:
            return None
        least, maxima = theirs.min(), view.maxima()
        floor = float(view.scale_values(least.reshape(1))[0]) * view.element.largest
        if not np.fmin.reduce(maxima) < floor < np.finfo(np.float32).max:
            return None
        shortest = (float(f"{floor:.{digits}g}") for digits in range(1, 10))
        return next(
            (f for f in shortest if view.scales_of(np.full(1, f, np.float32)) == least), None
        )

    def search(self, dumps: Dumps) -> Findings[TiledRecipe]:
        found = super().search(dumps)
        if found.matches or (floor := self._floor_in(dumps)) is None:
            return found
        floored = replace(self, recipe=replace(self.recipe, amax_floor=floor))
        again = ListedReference.search(floored, dumps)
        return again if again.matches else found

    def steps(self, output: str, index: int) -> Steps:
        view = self.views[0]
        block = int(view.blocks_at(np.array(index)))
        how = view.scale_derivation(view.block_amax(block)[0], int(view.dense_scales[block]))
        return [("scale", f"{view.scales.values().flat[index]:.9g} for tile {index}, {how}")]
