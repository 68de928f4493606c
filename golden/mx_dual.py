"""MX quantisation along both of the last two axes: in blocks, or in square tiles."""

from dataclasses import replace

import numpy as np

from mxkit._golden import mx
from mxkit._golden.blocks import all_maxima, ceil_div
from mxkit._golden.choices import Choice
from mxkit._golden.formats import Array
from mxkit._golden.layouts import fill_of
from mxkit._golden.quantized import from_blocks, named_tensors
from mxkit._golden.tensor import Shape, Tensor, Tensors

TILE = 32
COLUMNWISE, COLUMNWISE_SCALE = "columnwise", "columnwise_scale"


class Sharing(Choice):
    BLOCKS = "1d", "a block of a row, and for the second output a block of a column"
    TILES = "2d", "a tile of 32 x 32, so that both directions have the same codes"


def down_columns(recipe: mx.Recipe) -> mx.Recipe:
    return replace(recipe, axis=-2)


def tile_maxima(tensor: Tensor, recipe: mx.Recipe) -> Array:
    """For each block of a row, the largest magnitude of its tile. A NaN is the largest."""
    blocking, rows = recipe.scheme.blocking(tensor.shape), tensor.shape[-2]
    maxima = all_maxima(tensor.bits, tensor.dtype, blocking, recipe.skips_nan).view(np.uint32)
    of_tiles = np.maximum.reduceat(
        maxima.reshape(-1, rows, blocking.blocks), range(0, rows, TILE), 1
    )
    return of_tiles.repeat(TILE, axis=1)[:, :rows].reshape(blocking.dense_shape).view(np.float32)


def columnwise_scales(rowwise: Array, shape: Shape, recipe: mx.Recipe) -> Tensor:
    """As stored, from the dense scales of the tiles' rows."""
    scheme, (rows, columns) = down_columns(recipe).scheme, shape[-2:]
    of_tiles = rowwise.reshape(-1, rows, ceil_div(columns, TILE))[:, ::TILE]
    dense = of_tiles.repeat(TILE, axis=2)[:, :, :columns]
    stored = scheme.scale_layout.store(dense, scheme.blocking(shape), fill_of(recipe.pad_byte))
    return Tensor(scheme.scale_spec(shape), stored)


def outputs(tensor: Tensor, recipe: mx.Recipe, sharing: Sharing) -> Tensors:
    if sharing is Sharing.BLOCKS:
        along, down = (mx.quantize(tensor, each) for each in (recipe, down_columns(recipe)))
        return named_tensors(along, "data", "scale") | named_tensors(
            down, COLUMNWISE, COLUMNWISE_SCALE
        )
    codes, scales = mx.codes_and_scales(tensor, recipe, tile_maxima(tensor, recipe))
    along = from_blocks(recipe.scheme, codes, scales, fill_of(recipe.pad_byte))
    down_scales = columnwise_scales(scales, tensor.shape, recipe)
    return named_tensors(along, "data", "scale") | {COLUMNWISE_SCALE: down_scales}
