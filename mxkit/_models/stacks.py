"""Several matrices of one shape, quantised in one call.

A call to golden costs a third of a millisecond however small its tensor is, and `audit` and
`survey` make dozens for each matrix.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mxkit._golden import mx, nvfp4, tiled
from mxkit._golden.formats import Array
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Tensor
from mxkit._golden.tiles import WHOLE, Tile
from mxkit._models.quantizing import WeightRecipe
from mxkit._operators.fp8_tiled.recipe import TiledRecipe
from mxkit._operators.mx.recipe import MxRecipe
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe

Item = TypeVar("Item")


def alike(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for each in items:
        groups.setdefault(key(each), []).append(each)
    return list(groups.values())


class Stack:
    def __init__(self, stripes: Sequence[Tensor], amaxes: Sequence[float], height: int) -> None:
        """The same rows of each matrix, finite, and the amax of each whole matrix.

        Rows of zeros bring each to `height`, which must not cut a block or a tile.
        """
        self.count, self.height = len(stripes), height
        bits = np.zeros((self.count, height, stripes[0].shape[1]), stripes[0].spec.storage)
        bits[:, : stripes[0].shape[0]] = [each.bits for each in stripes]
        self.values = Tensor.of(bits.reshape(self.count * height, -1), stripes[0].dtype)
        self.amaxes = np.array(amaxes, np.float32)

    def _in_tiles(self, recipe: TiledRecipe) -> Quantized:
        rows = min(recipe.tile.rows or self.height, self.height)
        own = replace(recipe, tile=Tile(rows, recipe.tile.columns))
        amaxes = self.amaxes.repeat(self.height // rows)[:, None]
        maxima = amaxes if recipe.tile == WHOLE else tiled.tile_maxima(self.values, own.scheme)
        return tiled.quantize(self.values, own, maxima, amaxes)

    def quantized(self, recipes: Sequence[WeightRecipe]) -> Quantized:
        """By a recipe for each, which differ only in NVFP4's tensor scale. The result has none."""
        if isinstance(first := recipes[0], MxRecipe):
            return mx.quantize(self.values, first)
        if isinstance(first, TiledRecipe):
            return self._in_tiles(first)
        own = [each for each in recipes if isinstance(each, Nvfp4Recipe)]
        amaxes = self.amaxes * np.array([each.amax is nvfp4.AmaxFrom.AUTO for each in own])
        factors = np.repeat(list(map(nvfp4.applied_factor, amaxes.tolist(), own)), self.height)
        return nvfp4.quantize_rows(self.values, amaxes.repeat(self.height), factors, first)

    def by_matrix(self, array: Array) -> Array:
        """As [matrices, anything]."""
        return array.reshape(self.count, -1)
