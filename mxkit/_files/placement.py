"""A file's name and what may follow it: `FILE:TENSOR`, `FILE,word-bits=256,base=0x80000000`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mxkit._errors import MxkitError
from mxkit._files.limits import WIDEST_HEX_WORD
from mxkit._golden.choices import Choice
from mxkit._golden.formats import FORMATS
from mxkit._options.option import Option, number, optional, pick, whole
from mxkit._options.record import Record, setting
from mxkit._options.type_names import type_name
from mxkit._wording import listed


class ByteOrder(Choice):
    LITTLE = "little", "a hex word's first byte is its last two digits"
    BIG = "big", "a hex word's first byte is its first two digits"


def _count(name: str) -> Option[int | None]:
    return number(name, None, whole(0, 1 << 60), "")


WORD_BITS = optional(
    "word-bits",
    "the bits in a word of a hex file, if the file does not show them",
    whole(4, WIDEST_HEX_WORD, 4),
    "N",
)
_BIT_TYPES = (*FORMATS, "e8m0")
_AFTER_A_PATH = re.compile(r"(?::(.*?))?((?:,[a-z_-]+=[^,=/]*)*)", re.DOTALL)


@dataclass(frozen=True)
class Placement(Record):
    word_bits: int | None = setting(WORD_BITS)
    byte_order: ByteOrder | None = setting(Option("byte-order", None, "", tuple(ByteOrder)))
    base: int | None = setting(_count("base"))
    """The address of the tensor's first word, as the file's `@` counts."""
    offset: int | None = setting(_count("offset"))
    """Bytes before the tensor, from `base` or else from the file's start."""
    length: int | None = setting(_count("length"))
    dtype: str | None = setting(
        Option("dtype", None, "", convert=lambda word: pick(_BIT_TYPES, type_name(word)))
    )
    """What integers or untyped bytes are the bits of."""

    @property
    def is_window(self) -> bool:
        """The file may then hold more than the tensor."""
        return (self.base, self.offset, self.length) != (None, None, None)


class Location(NamedTuple):
    path: Path
    tensor: str | None
    placement: Placement


def _placement(source: str, words: str) -> Placement:
    given = dict(part.split("=") for part in words.split(",")[1:])
    given = {name.replace("_", "-"): value for name, value in given.items()}
    names = [option.name for option in Placement.options()]
    for name in given.keys() - names:
        raise MxkitError(f"{source}: a file takes {listed(names)}, not '{name}'")
    try:
        return Placement.parse(given)
    except MxkitError as error:
        raise MxkitError(f"{source}: {str(error).removeprefix('--')}") from None


def locate(given: str | os.PathLike[str]) -> Location:
    """The path is the longest start that exists, whatever signs are in it, or else the whole."""
    source = os.fspath(given)
    for cut in reversed([each.start() for each in re.finditer(r"[:,]|\Z", source)]):
        if (rest := _AFTER_A_PATH.fullmatch(source, cut)) and os.path.exists(source[:cut]):
            return Location(Path(source[:cut]), rest[1], _placement(source, rest[2]))
    return Location(Path(source), None, Placement())
