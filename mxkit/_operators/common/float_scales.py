"""Codes under float scales, as `compare` and `explain` see them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mxkit._compare.views import BlockView
from mxkit._golden import delayed, tiled
from mxkit._golden.cast import cast
from mxkit._golden.formats import FORMATS, Array
from mxkit._golden.quantized import by_row
from mxkit._golden.tensor import Tensor


@dataclass(frozen=True)
class FloatScaleView(BlockView):
    """A tensor with one scale is one tile."""

    recipe: tiled.Recipe
    origin: str | None = None
    """Where its scales come from, unless from its own maxima."""

    @property
    def height(self) -> int:
        return self.recipe.tile.within(self.quantized.shape).rows

    @property
    def measures_scales(self) -> bool:
        return self.origin is None

    def gather_scales(self, stored: Array) -> Array:
        of_tiles = stored.reshape(self.scales.shape)
        return by_row(of_tiles, self.recipe.scheme, self.quantized.shape).reshape(-1)

    def store_scales(self, dense: Array) -> Tensor:
        return Tensor.of(dense.reshape(self.blocking.pre, -1)[:: self.height], self.scales.dtype)

    def blocks_at(self, slots: Array) -> Array:
        band, column = divmod(slots, self.blocking.blocks)
        return np.asarray(band * self.height * self.blocking.blocks + column)

    def slot_of(self, block: int) -> int:
        row, column = divmod(block, self.blocking.blocks)
        return row // self.height * self.blocking.blocks + column

    @cached_property
    def _tile_maxima(self) -> Array:
        return tiled.tile_maxima(self.source, self.recipe.scheme)

    def maxima(self) -> Array:
        return self.gather_scales(self._tile_maxima)

    def scales_of(self, maxima: Array) -> Array:
        return tiled.scales_of(maxima, self.recipe, self._tile_maxima.max()).bits

    def _quotients(self, values: Array, scales: Array) -> Array:
        source, conventions = FORMATS[self.source.dtype], self.recipe.conventions
        return delayed.quotients(values, source, self.scale_values(scales), conventions)

    @np.errstate(all="ignore")
    def scaled(self, elements: Array, scales: Array) -> Array:
        return self._quotients(self.input_values(elements), scales).astype(np.float64)

    def codes_of(self, values: Array, elements: Array, scales: Array) -> Array:
        return cast(self._quotients(values, scales), self.element, self.recipe.casting)

    def scale_derivation(self, amax: float, scale: int) -> str:
        own = f"its amax {amax:.9g} / {self.element.largest:.9g}, in {self.scales.dtype}"
        return self.origin or own
