"""The options of scalings that have a float scale for each tile."""

from dataclasses import replace

from mxkit._golden.formats import FP32, VALUE_FORMATS, Format
from mxkit._golden.quantized import Scheme
from mxkit._golden.tiles import SQUARE, Tile
from mxkit._options.common import type_option
from mxkit._options.option import Option, optional, optional_choice

AS_INPUT = "input"
TILE = Option(
    "tile",
    SQUARE,
    "the rows and columns that share a scale; 0 means the whole axis",
    metavar="RxC",
    convert=Tile.parse,
)
SCALE_DTYPE = type_option(
    "scale-dtype",
    dict.fromkeys((FP32, *VALUE_FORMATS.values())),
    f"the scales' type, or `{AS_INPUT}` for the input's",
)


def tile_options(prefix: str, whose: str) -> tuple[Option[Tile | None], Option[Format | None]]:
    """For a recipe whose scaling is an option too. They are None unless that is tiled."""
    of_tile = f"{whose} tiles under tiled scaling; by default {TILE.default}"
    of_type = f"the type of {whose} tiles' scales; by default {SCALE_DTYPE.default}"
    dtype = optional_choice(prefix + SCALE_DTYPE.name, SCALE_DTYPE.choices, of_type)
    tile = optional(prefix + TILE.name, of_tile, Tile.parse, TILE.metavar)
    return tile, replace(dtype, convert=SCALE_DTYPE.convert)


def with_tiles(scheme: Scheme, tile: Tile | None, scale_dtype: Format | None) -> Scheme:
    if not scheme.scaling.has_tiles:
        return scheme
    return replace(
        scheme, tile=tile or TILE.default, scale_dtype=scale_dtype or SCALE_DTYPE.default
    )
