"""Codes under float scales, as `compare` and `explain` see them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mxkit._compare.views import BlockView
from mxkit._golden import tiled
from mxkit._golden.cast import cast
from mxkit._golden.conventions import Stage
from mxkit._golden.formats import FORMATS, Array
from mxkit._golden.quantized import by_row
from mxkit._golden.tensor import Tensor
from mxkit._wording import spell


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

    @cached_property
    def _multipliers(self) -> Array | None:
        return tiled.multipliers_of(self.maxima(), self.recipe) if self.measures_scales else None

    @np.errstate(all="ignore")
    def _quotients(self, values: Array, elements: Array, scales: Array) -> Array:
        divisors, multipliers = self.scale_values(scales), None
        if self._multipliers is not None:
            blocks = self.blocking.block_of(elements)
            is_own = scales == self.dense_scales[blocks]
            multipliers = np.where(is_own, self._multipliers[blocks], 1 / divisors)
        return tiled.scaled(values, FORMATS[self.source.dtype], divisors, multipliers, self.recipe)

    @np.errstate(all="ignore")
    def scaled(self, elements: Array, scales: Array) -> Array:
        return self._quotients(self.input_values(elements), elements, scales).astype(np.float64)

    def codes_of(self, values: Array, elements: Array, scales: Array) -> Array:
        return cast(self._quotients(values, elements, scales), self.element, self.recipe.casting)

    def scale_derivation(self, amax: float, scale: int) -> str:
        steps = (each for each in self.recipe.conventions if Stage.SCALES in each.stages)
        own = f"its amax {amax:.9g} / {self.element.largest:.9g}, in {self.scales.dtype}"
        others = (f"; under {spell(each.aspect, each)}, {each.description}" for each in steps)
        return self.origin or own + "".join(others)
