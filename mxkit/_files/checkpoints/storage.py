"""What a user says of how a checkpoint stores its weights, where the file does not."""

from dataclasses import dataclass

from mxkit._golden.formats import ELEMENT_FORMATS, Format
from mxkit._golden.options import Option
from mxkit._golden.records import Record, setting
from mxkit._golden.tiles import Tile

DTYPE: Option[Format | None] = Option(
    "stored-dtype",
    None,
    "the format of a checkpoint's packed codes",
    tuple(ELEMENT_FORMATS[name] for name in ("e2m1", "e2m3", "e3m2")),
)
TILE: Option[Tile | None] = Option(
    "stored-tile", None, "the tile of its FP8 scales", metavar="RxC", convert=Tile.parse
)
NIBBLE_ORDER: Option[str | None] = Option(
    "stored-nibble-order", None, "the order of its 4-bit codes", ("low-first", "high-first")
)
LAYOUT: Option[str | None] = Option(
    "stored-scale-layout", None, "the layout of its block scales", ("dense", "swizzled")
)


@dataclass(frozen=True)
class Storage(Record):
    """Each applies to the weights that it fits, and there it wins over the file."""

    stored_dtype: Format | None = setting(DTYPE)
    stored_tile: Tile | None = setting(TILE)
    stored_nibble_order: str | None = setting(NIBBLE_ORDER)
    stored_scale_layout: str | None = setting(LAYOUT)


UNSAID = Storage()
