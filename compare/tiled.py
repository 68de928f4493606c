"""The reference of FP8 with a float scale for each tile."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mxkit._compare.reference import Rounded, Steps
from mxkit._compare.search import Options
from mxkit._compare.searchable import ListedReference
from mxkit._golden import delayed, tiled
from mxkit._golden.choices import Scaling
from mxkit._golden.conventions import options_for
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import FP32, Array, decode
from mxkit._golden.quantized import Quantized, from_stored
from mxkit._golden.tensor import Tensor, Tensors
from mxkit._golden.tiles import USUAL_TILES


@dataclass(frozen=True)
class TiledReference(ListedReference[tiled.TiledRecipe]):
    def _outputs(self, recipe: tiled.TiledRecipe) -> Tensors:
        tiled.output_specs(recipe, {name: each.spec for name, each in self.inputs.items()})
        return tiled.outputs(recipe, self.inputs)

    def _alternatives(self) -> dict[str, Iterable[Any]]:
        options: Options = (tiled.DTYPE, tiled.SCALE_DTYPE, delayed.ROUND)
        found = {each.name: each.choices for each in (*options, *options_for(Scaling.TILED))}
        return {**found, tiled.TILE.name: USUAL_TILES}

    def optional_outputs(self) -> list[str]:
        return ["scale"] if "scale" in self.inputs else []

    def quantized(self) -> Quantized:
        return from_stored(self.recipe.scheme, self.tensors["data"], self.tensors["scale"])

    def restored(self) -> tuple[Tensor, Array]:
        return self.inputs["data"], dequantize(self.quantized(), FP32).values()

    def _tiles_of(self, elements: Array) -> Array:
        shape = self.inputs["data"].shape
        size, (row, column) = self.recipe.tile.within(shape), divmod(elements, shape[-1])
        across = self.recipe.tile.counts(shape)[1]
        return np.asarray(row // size.rows * across + column // size.columns)

    @np.errstate(all="ignore")
    def rounded(self, output: str, elements: Array) -> Rounded | None:
        if output != "data":
            return None
        source, scales = self.inputs["data"], self.tensors["scale"].values().reshape(-1)
        bits, own = source.bits.reshape(-1)[elements], scales[self._tiles_of(elements)]
        scaled = delayed.quotients(bits, source.dtype, own, self.recipe.conventions)
        return Rounded(bits, source.dtype, scaled.astype(np.float64))

    def steps(self, output: str, index: int) -> Steps:
        recipe, rounded = self.recipe, self.rounded(output, np.array([index]))
        tile = int(self._tiles_of(np.array(index))) if rounded else index
        how = "as given"
        if "scale" not in self.inputs:
            amax = tiled.tile_maxima(self.inputs["data"], recipe.scheme).flat[tile]
            how = f"from its amax {amax:.9g} / {recipe.dtype.largest:g}, in {recipe.scale_dtype}"
        scale = self.tensors["scale"].values().flat[tile]
        steps = [("scale", f"{scale:.9g} for tile {tile}, {how}")]
        if rounded is None:
            return steps
        return [
            ("input", f"{decode(rounded.bits, rounded.source)[0]:.9g}"),
            *steps,
            ("scaled", f"{rounded.scaled[0]:.9g}, rounded by {recipe.round} in {recipe.dtype}"),
        ]
