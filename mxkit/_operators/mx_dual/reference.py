"""What `compare`, `identify` and `explain` know of the outputs of `mx-dual`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mxkit._compare.elements import coordinates
from mxkit._compare.quantizers import BlockReference, other_scale_specs
from mxkit._compare.reference import Steps
from mxkit._compare.search import Findings
from mxkit._compare.stepwise import search_stepwise
from mxkit._compare.views import BlockView
from mxkit._golden import mx, mx_dual
from mxkit._golden.formats import Array
from mxkit._golden.mx_dual import COLUMNWISE, COLUMNWISE_SCALE, TILE, Sharing
from mxkit._golden.quantized import from_stored
from mxkit._golden.tensor import Dumps, Spec, Tensors
from mxkit._operators.mx.reference import OTHER_PADDING, MxView
from mxkit._operators.mx.search import USUAL_BLOCK_SIZES
from mxkit._operators.mx_dual.recipe import DualRecipe


@dataclass(frozen=True)
class TileView(MxView):
    """Tiles start afresh in each matrix of a batch."""

    @property
    def height(self) -> int:
        return TILE

    def maxima(self) -> Array:
        return mx_dual.tile_maxima(self.source, self.recipe).reshape(-1)

    def scale_owners(self, blocks: Array) -> Array:
        in_row = self.blocking.blocks
        return np.asarray(blocks - blocks // in_row % self.source.shape[-2] % TILE * in_row)

    def scale_members(self, block: int) -> Array:
        first, height = int(self.scale_owners(np.array(block))), self.source.shape[-2]
        rows = np.arange(min(TILE, height - first // self.blocking.blocks % height))
        members = rows[:, None] * self.blocking.length + self.blocking.elements_of(first)
        return np.asarray(members).reshape(-1)

    def without_copies(self, dense: Array) -> Array:
        return dense.reshape(-1, self.source.shape[-2], self.blocking.blocks)[:, ::TILE].reshape(-1)


@dataclass(frozen=True)
class DualReference(BlockReference[DualRecipe]):
    @property
    def _has_tiles(self) -> bool:
        return self.recipe.sharing is Sharing.TILES

    def _view(self, codes: str, scales: str, recipe: mx.Recipe) -> BlockView:
        quantized = from_stored(recipe.scheme, self.tensors[codes], self.tensors[scales])
        kind = TileView if self._has_tiles else MxView
        return kind(codes, scales, self.source, quantized, recipe)

    @cached_property
    def _down(self) -> BlockView:
        """Under tiles, it only says where the columnwise scales lie."""
        codes = "data" if self._has_tiles else COLUMNWISE
        return self._view(codes, COLUMNWISE_SCALE, mx_dual.down_columns(self.recipe))

    @cached_property
    def views(self) -> list[BlockView]:
        return [self._view("data", "scale", self.recipe), *[self._down] * (not self._has_tiles)]

    def alternatives(self) -> dict[str, Iterable[Any]]:
        return OTHER_PADDING | {"block-size": USUAL_BLOCK_SIZES, "scaling": ()}

    def search(self, dumps: Dumps) -> Findings[DualRecipe]:
        return self._search_blocks(dumps)

    def _search_blocks(self, dumps: Dumps) -> Findings[DualRecipe]:
        return search_stepwise(self, dumps)

    def padding_of(self, output: str) -> Array | None:
        if output == COLUMNWISE_SCALE:
            return self._down.layout.padding(self._down.blocking)
        return super().padding_of(output)

    def other_layouts(self, output: str) -> dict[str, Spec]:
        return (
            other_scale_specs(self._down)
            if output == COLUMNWISE_SCALE
            else super().other_layouts(output)
        )

    def following(self, tensors: Tensors) -> Tensors:
        if not self._has_tiles:
            return {}
        scales = replace(self, tensors=tensors).views[0].dense_scales
        return {COLUMNWISE_SCALE: mx_dual.columnwise_scales(scales, self.source.shape, self.recipe)}

    def steps(self, output: str, index: int) -> Steps:
        if output != COLUMNWISE_SCALE:
            return super().steps(output, index)
        if (block := int(self._down.blocks_at(np.array(index)))) < 0:
            return [("holds", "padding")]
        first = coordinates(self._down.blocking.elements_of(block)[0], self.source.shape)
        return [("holds", f"the scale of the tile that has the element {first}")]
