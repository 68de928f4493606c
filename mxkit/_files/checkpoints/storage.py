"""What a user says of how a checkpoint stores its weights, where the file does not."""

from dataclasses import dataclass

from mxkit._golden.formats import ELEMENT_FORMATS, Format
from mxkit._golden.tiles import Tile
from mxkit._options.option import optional, optional_choice
from mxkit._options.record import Record, setting

DTYPE = optional_choice(
    "stored-dtype",
    (ELEMENT_FORMATS[name] for name in ("e2m1", "e2m3", "e3m2")),
    "the format of the checkpoint's packed codes",
)
TILE = optional(
    "stored-tile", "the rows and columns that share one of its FP8 scales", Tile.parse, "RxC"
)
NIBBLE_ORDER = optional_choice(
    "stored-nibble-order", ("low-first", "high-first"), "the order of its 4-bit codes"
)
LAYOUT = optional_choice(
    "stored-scale-layout", ("dense", "swizzled"), "the layout of its block scales"
)


@dataclass(frozen=True)
class Storage(Record):
    """Each applies to the weights that it fits, and there it wins over the file."""

    stored_dtype: Format | None = setting(DTYPE)
    stored_tile: Tile | None = setting(TILE)
    stored_nibble_order: str | None = setting(NIBBLE_ORDER)
    stored_scale_layout: str | None = setting(LAYOUT)


UNSAID = Storage()
