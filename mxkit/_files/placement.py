"""What may be said of one file: `FILE,word-bits=256,base=0x80000000`."""

import os
import re
from dataclasses import dataclass

from mxkit._errors import MxkitError
from mxkit._files.limits import WIDEST_HEX_WORD
from mxkit._golden.choices import Choice
from mxkit._golden.common_options import type_option
from mxkit._golden.formats import FP8_FORMATS, Format
from mxkit._golden.options import Option, choice, number, whole
from mxkit._golden.records import Record, setting
from mxkit._wording import listed


class ByteOrder(Choice):
    LITTLE = "little", "a hex word's first byte is its last two digits"
    BIG = "big", "it is the first two"


def _count(name: str) -> Option[int | None]:
    return number(name, None, whole(0, 1 << 60), "")


WORD_BITS: Option[int | None] = number(
    "word-bits", None, whole(4, WIDEST_HEX_WORD, 4), "bits in a hex word, if a file leaves it open"
)
BYTE_TYPE = type_option("dtype", FP8_FORMATS, "")


@dataclass(frozen=True)
class Placement(Record):
    word_bits: int | None = setting(WORD_BITS)
    byte_order: ByteOrder = setting(choice("byte-order", ByteOrder, ""))
    base: int | None = setting(_count("base"))
    """The address of the tensor's first word, as the file's `@` counts."""
    offset: int | None = setting(_count("offset"))
    """Bytes before the tensor, from `base` or else from the file's start."""
    length: int | None = setting(_count("length"))
    dtype: Format | None = setting(Option("dtype", None, "", convert=BYTE_TYPE.convert))
    """What untyped bytes are, in an input."""

    @property
    def is_window(self) -> bool:
        """The file may then hold more than the tensor."""
        return (self.base, self.offset, self.length) != (None, None, None)


def split_placement(source: str) -> tuple[str, Placement]:
    found = re.fullmatch(r"(.+?)((?:,[a-z_-]+=[^,=/]*)+)", source)
    if found is None or os.path.exists(source):
        return source, Placement()
    given = dict(part.split("=") for part in found[2][1:].split(","))
    given = {name.replace("_", "-"): value for name, value in given.items()}
    names = [option.name for option in Placement.options()]
    for name in given.keys() - names:
        raise MxkitError(f"{source}: a file takes {listed(names)}, not '{name}'")
    try:
        return found[1], Placement.parse(given)
    except MxkitError as error:
        raise MxkitError(f"{source}: {str(error).removeprefix('--')}") from None
