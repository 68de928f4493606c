"""The three quantisers that weights are made by, for a matrix that comes in stripes."""

from typing import Any, TypeAlias

import numpy as np

from mxkit._golden import mx, nvfp4, scalings, tiled
from mxkit._golden.formats import Array
from mxkit._golden.quantized import Quantized, Scheme
from mxkit._golden.scalings import Scaling
from mxkit._golden.tensor import Shape, Tensor
from mxkit._golden.tiles import WHOLE, Tile
from mxkit._models.matrices import Matrix
from mxkit._operators.common.operator import Operator
from mxkit._operators.fp8_tiled import FP8_TILED
from mxkit._operators.fp8_tiled.recipe import TiledRecipe
from mxkit._operators.mx import MX_QUANT
from mxkit._operators.mx.recipe import MxRecipe
from mxkit._operators.nvfp4 import NVFP4_QUANT
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe

WeightRecipe: TypeAlias = MxRecipe | Nvfp4Recipe | TiledRecipe
QUANTIZERS: dict[Scaling, Operator[Any]] = {
    scalings.MX: MX_QUANT,
    scalings.NVFP4: NVFP4_QUANT,
    scalings.TILED: FP8_TILED,
}
PLAIN_STORAGE = {"scale-layout": "dense", "nibble-order": "low-first", "outputs": "rowwise"}
"""The options that say where bytes go, and not what they are."""


class Quantizer:
    """It gives each stripe the bytes that quantising the whole matrix would."""

    def __init__(self, matrix: Matrix, shared_amax: float | None = None) -> None:
        """`shared_amax` is that of all the matrices that have one float scale with it."""
        self.matrix, self._shared_amax = matrix, shared_amax
        self._tall_maxima: dict[Tile, Array] = {}

    @property
    def shared_amax(self) -> float:
        return self.matrix.amax if self._shared_amax is None else self._shared_amax

    def amax(self, recipe: Nvfp4Recipe) -> float:
        is_measured = recipe.amax is nvfp4.AmaxFrom.AUTO
        return self.matrix.amax if is_measured else nvfp4.given_amax(recipe.amax)

    def _tile_maxima(self, rows: slice, recipe: TiledRecipe) -> Array:
        matrix, tile = self.matrix, recipe.tile
        if tile == WHOLE and self._shared_amax is not None:
            return np.array([[self._shared_amax]], np.float32)
        if tile.within(matrix.shape).rows < matrix.shape[0]:
            return tiled.tile_maxima(matrix.rows(rows), recipe.scheme)
        if tile not in self._tall_maxima:
            found = [
                tiled.tile_maxima(matrix.rows(each), recipe.scheme) for each in matrix.stripes()
            ]
            self._tall_maxima[tile] = np.max(found, axis=0)
        return self._tall_maxima[tile]

    def _amax_beyond(self, rows: slice) -> float | None:
        return None if rows == slice(0, self.matrix.shape[0]) else self.matrix.amax

    def tile_scales(self, rows: slice, recipe: TiledRecipe) -> Tensor:
        return tiled.scales_of(self._tile_maxima(rows, recipe), recipe, self._amax_beyond(rows))

    def __call__(self, rows: slice, recipe: WeightRecipe) -> Quantized:
        """The rows start on a multiple of the recipe's `grain`."""
        if isinstance(recipe, MxRecipe):
            return mx.quantize(self.matrix.rows(rows), recipe)
        if isinstance(recipe, Nvfp4Recipe):
            amax = self.amax(recipe)
            return nvfp4.quantize(self.matrix.rows(rows), amax, recipe, nvfp4.ROWWISE, rows.start)
        maxima = self._tile_maxima(rows, recipe)
        return tiled.quantize(self.matrix.rows(rows), recipe, maxima, self._amax_beyond(rows))


def grain(scheme: Scheme, shape: Shape) -> int:
    """The rows that stripes start on a multiple of. NVFP4 may have a scale for each 16 rows."""
    return scheme.block_size if scheme.scaling.has_amax else scheme.row_grain(shape)
