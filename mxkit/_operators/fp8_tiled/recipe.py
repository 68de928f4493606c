"""The options of `fp8-tiled`."""

from dataclasses import dataclass, replace
from typing import Self

from mxkit._golden import scalings, tiled
from mxkit._golden.choices import Round
from mxkit._golden.conventions import Conventions
from mxkit._golden.formats import Format
from mxkit._golden.tiles import Tile
from mxkit._operators.fp8.recipe import ROUND
from mxkit._operators.fp8_tiled.cases import KERNEL_FORMATS
from mxkit._options import common
from mxkit._options.conventions import options_for
from mxkit._options.nan_code import NAN_CODE, check_nan_code
from mxkit._options.option import Given, fp32, golden_only, normalized, optional
from mxkit._options.record import Record, departures, setting
from mxkit._options.tiles import AS_INPUT, SCALE_DTYPE, TILE

_FORMATS = scalings.TILED.formats
DTYPE = replace(
    common.type_option("dtype", _FORMATS, "the element format"),
    golden_only_values=tuple(fmt for fmt in _FORMATS if fmt.name not in KERNEL_FORMATS),
)
AMAX_FLOOR = golden_only(
    optional("amax-floor", "a tile's amax is raised to at least this, even from 0", fp32(0))
)


@dataclass(frozen=True)
class TiledRecipe(tiled.Recipe, Record):
    dtype: Format = setting(DTYPE)
    in_dtype: Format = setting(common.IN_DTYPE)
    tile: Tile = setting(TILE)
    scale_dtype: Format = setting(SCALE_DTYPE)
    round: Round = setting(ROUND)
    conventions: Conventions = departures(options_for(scalings.TILED))
    amax_floor: float | None = setting(AMAX_FLOOR)
    nan_code: int | None = setting(NAN_CODE)

    @classmethod
    def parse(cls, given: Given) -> Self:
        if normalized(given.get(SCALE_DTYPE.name)) == AS_INPUT:
            given = {**given, SCALE_DTYPE.name: common.IN_DTYPE.within(given)}
        return super().parse(given)

    def check(self) -> None:
        check_nan_code(self.nan_code, self.dtype)
