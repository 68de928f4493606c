"""The C header of an export."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from string import Template

from mxkit._errors import MxkitError
from mxkit._files.checkpoints.blob import PANELS_OF_32, Preamble, Record
from mxkit._golden.formats import ELEMENT_FORMATS, VALUE_FORMATS
from mxkit._wording import printable

MARK = b"/* Written by `mxkit export`"
_TEMPLATE = Path(__file__).with_name("export.h.in")
_TYPES = (*ELEMENT_FORMATS, *VALUE_FORMATS)
_LONGEST_NAME = 4095
"""Bytes in a string that every C99 compiler takes."""


def _encoded(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if "\0" in name or len(_encoded(name)) > _LONGEST_NAME - len("[999999999]"):
            raise MxkitError(f"the name '{printable(name[:100])}' does not fit a C string")


def _string(name: str) -> str:
    """Octal escapes end after three digits, and leave no quote, trigraph or comment to act on."""
    escaped = re.sub(rb"[^\w.\[\] -]", lambda byte: b"\\%03o" % ord(byte[0]), _encoded(name))
    return f'"{escaped.decode()}"'


def _float(value: float) -> str:
    """Exactly, in hexadecimal."""
    digits, exponent = float(value).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}f"


def _constant(word: str) -> str:
    return f"MXKIT_EXPORT_{word.upper().replace('-', '_')}"


def _entry(record: Record) -> str:
    *leading, columns = record.shape or (1,)
    words = (
        _constant(record.scaling or "plain"),
        _constant(record.dtype if record.dtype in _TYPES else "other"),
    )
    places = record.offset, record.bytes, math.prod(leading), columns
    fields = (
        _string(record.name),
        *(f"{each}u" for each in places),
        *words,
        f"{record.block_size}u",
        _float(record.tensor_scale),
        *(f"{each}u" for each in (*record.tile, record.tile_scales)),
        _constant(record.packed_layout or PANELS_OF_32),
    )
    return f"    {{{', '.join(fields)}}},"


def text(name: str, preamble: Preamble, records: list[Record]) -> bytes:
    filled = Template(_TEMPLATE.read_text()).substitute(
        name=name,
        NAME=name.upper(),
        version=preamble.version,
        size=preamble.size,
        crc32=f"{preamble.crc32:#010x}",
        count=len(records),
        entries="\n".join(map(_entry, records)),
    )
    return filled.encode()
