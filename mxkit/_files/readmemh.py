"""Verilog's `$readmemh` text. A word is little-endian: its first element is in the lowest bits.

A file is read twice: once to find which of its readings fits the tensor, and once to take it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.hex_words import UNKNOWN, MixedPrefixes, Words, read_words, start_as_text
from mxkit._files.limits import WIDEST_HEX_WORD
from mxkit._files.placement import ByteOrder, Placement
from mxkit._golden.blocks import ceil_div
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import Array
from mxkit._golden.tensor import Dump, Spec
from mxkit._wording import spell

_OWN_HEADER = re.compile(rb"// [^,\n]*, ([0-9]{1,4}) bits a word, first element in the lowest bits")
_XXD_DIGITS = 60
"""In a line of `xxd -p`. No memory is that wide, so with a short last line it is a byte stream."""
_ONLY_DIGITS = re.compile(r"[0-9a-fA-F\s]*\x1a?")
_MOST_UNGIVEN = 64
"""A tensor has at most so many words for each one that its file gives."""


def _hull(span: range | None, addresses: Array) -> range | None:
    if not len(addresses):
        return span
    first, end = int(addresses.min()), int(addresses.max()) + 1
    return range(first, end) if span is None else range(min(span.start, first), max(span.stop, end))


@dataclass
class _Survey:
    prefixed: bool
    count: int = 0
    span: range | None = None
    known: range | None = None
    """The span of the words that are not all x or z."""
    longest: int = 0
    widest: int = 0
    """Without leading zeros."""
    last_lengths: list[int] = field(default_factory=list)
    ends_in_a_word: bool = False

    def add(self, words: Words) -> None:
        lengths = words.ends - words.starts
        self.count += len(lengths)
        self.span = _hull(self.span, words.addresses)
        self.known = _hull(self.known, words.addresses[words.known()])
        self.longest = max(self.longest, int(lengths.max()))
        self.widest = max(self.widest, int(words.significant().max()))
        self.last_lengths = (self.last_lengths + lengths[-64:].tolist())[-64:]
        self.ends_in_a_word = int(words.ends[-1]) == len(words.text)

    def short_by(self, digits: int) -> int:
        """What the last word lacks, if those before it are all whole."""
        *others, last = self.last_lengths
        return max(digits - last, 0) if set(others) == {digits} else 0


def _surveyed(path: Path, prefixed: bool = True) -> _Survey:
    survey = _Survey(prefixed)
    try:
        for words in read_words(path, prefixed):
            survey.add(words)
    except MixedPrefixes:
        return _surveyed(path, prefixed=False)
    return survey


@dataclass(frozen=True)
class _Reading:
    digits: int
    addresses: range
    part: slice
    """The tensor's bytes among those of these words."""
    order: ByteOrder
    last_is_short: bool = False
    """As in the output of `xxd -p`, the last word has only the bytes that were left."""


def _word_digits(spec: Spec, word_bits: int | None) -> int:
    bits = 8 * spec.storage.itemsize if word_bits is None else word_bits
    if not (0 < bits <= WIDEST_HEX_WORD and (bits % 8 == 0 or (bits == 4 and spec.packed))):
        raise MxkitError(
            f"{spell('word-bits')} must be a multiple of 8 up to {WIDEST_HEX_WORD}, or 4 for "
            "4-bit codes"
        )
    return bits // 4


def _widths(path: Path, survey: _Survey, spec: Spec, usual: int | None) -> list[int]:
    """In digits, the likeliest first. 4-bit codes come a byte or a code to a word."""
    bits = [usual, 8 * spec.storage.itemsize, 4, stated_word_bits(path), 4 * survey.longest]
    legal = (each for each in bits if each and (each % 8 == 0 or (each == 4 and spec.packed)))
    return list(dict.fromkeys(each // 4 for each in legal if each <= WIDEST_HEX_WORD))


def _needed(spec: Spec, digits: int) -> int:
    return spec.size if digits == 1 else ceil_div(2 * spec.nbytes, digits)


def _window(survey: _Survey, spec: Spec, digits: int, said: Placement) -> _Reading | None:
    assert survey.span is not None
    base = survey.span.start if said.base is None else said.base
    offset, length = said.offset or 0, said.length or spec.nbytes
    if digits == 1:
        addresses, part = range(base + 2 * offset, base + 2 * offset + spec.size), slice(length)
    else:
        skipped, lead = divmod(offset, digits // 2)
        addresses = range(base + skipped, base + ceil_div(offset + length, digits // 2))
        part = slice(lead, lead + length)
    inside = survey.span.start <= addresses.start and addresses.stop <= survey.span.stop
    order = said.byte_order or ByteOrder.LITTLE
    ends_short = addresses.stop == survey.span.stop and survey.short_by(digits) > 0
    is_short = ends_short and order is ByteOrder.BIG and digits == _XXD_DIGITS
    if is_short and part.stop > (len(addresses) * digits - survey.short_by(digits)) // 2:
        return None
    return _Reading(digits, addresses, part, order, is_short) if inside else None


def _whole(survey: _Survey, spec: Spec, widths: list[int], said: Placement) -> Iterator[_Reading]:
    """The tensor starts at address 0, or at the first word, or is all that is known."""
    assert survey.span is not None
    for span in (range(survey.span.stop), survey.span, survey.known or range(0)):
        for digits in (each for each in widths if span.stop - span.start == _needed(spec, each)):
            short = 0 < len(span) * digits - 2 * spec.nbytes == survey.short_by(digits)
            is_xxd = short and digits == _XXD_DIGITS
            order = said.byte_order or (ByteOrder.BIG if is_xxd else ByteOrder.LITTLE)
            yield _Reading(
                digits, span, slice(spec.nbytes), order, short and order is ByteOrder.BIG
            )


def _refuse(path: Path, survey: _Survey, spec: Spec, digits: int, said: Placement) -> NoReturn:
    assert survey.span is not None
    span, needed = survey.span, _needed(spec, digits)
    if survey.widest > digits:
        for words in read_words(path, survey.prefixed):
            if (wide := words.significant() > digits).any():
                words.refuse(
                    int(words.starts[wide.argmax()]),
                    f"is wider than a word of {4 * digits} bits in hex, and no other width gives "
                    f"{spec}; FILE,word-bits=N gives the file's width, and offset=BYTES a part",
                )
    has_gaps = span.stop != survey.count
    reach = f" from @{span.start:x} up to address @{span.stop - 1:x}" if has_gaps else ""
    remedy = (
        "which do not lie where base, offset and length say"
        if said.is_window
        else "and no other reading fits; see FILE,word-bits=N,base=ADDRESS,offset=BYTES"
    )
    raise MxkitError(
        f"{path} holds {survey.count} words{reach}, but {spec} needs {needed} of {4 * digits} "
        f"bits, {remedy}"
    )


def _reading(
    path: Path, survey: _Survey, spec: Spec, usual: int | None, said: Placement
) -> _Reading:
    if said.word_bits:
        widths = [_word_digits(spec, said.word_bits)]
    else:
        widths = _widths(path, survey, spec, usual)
    able = [each for each in widths if each >= survey.widest]
    if said.is_window:
        # With no count to go by, the words' own length is the best evidence.
        able.sort(key=lambda each: each != survey.longest)
        readings = [_window(survey, spec, each, said) for each in able[:1]]
    else:
        readings = list(_whole(survey, spec, able, said))
    for reading in filter(None, readings):
        if len(reading.addresses) <= _MOST_UNGIVEN * survey.count:
            return reading
    _refuse(path, survey, spec, (able if said.is_window and able else widths)[0], said)


def _rows(path: Path, survey: _Survey, reading: _Reading) -> Iterator[tuple[Array, Array]]:
    """Some words' places among the reading's, and their digits."""
    wanted, digits = reading.addresses, reading.digits
    for words in read_words(path, survey.prefixed):
        inside = np.flatnonzero((words.addresses >= wanted.start) & (words.addresses < wanted.stop))
        for some in chunks(len(inside), max(1, (1 << 18) // digits)):
            places = words.addresses[inside[some]] - wanted.start
            nibbles = words.nibbles(inside[some], digits)
            if reading.last_is_short:
                last = places == len(wanted) - 1
                nibbles[last] = np.roll(nibbles[last], -survey.short_by(digits), axis=1)
            yield places, nibbles


def _take_words(rows: Iterator[tuple[Array, Array]], reading: _Reading) -> tuple[Array, Array]:
    shape = len(reading.addresses), reading.digits // 2
    data, unknown = np.zeros(shape, np.uint8), np.full(shape, 0xFF, np.uint8)
    along = slice(None, None, -1 if reading.order is ByteOrder.LITTLE else 1)
    for places, nibbles in rows:
        for target, halves in ((data, nibbles & 0xF), (unknown, nibbles // UNKNOWN * 0xF)):
            target[places] = (halves[:, ::2] << 4 | halves[:, 1::2])[:, along]
    return data, unknown


def _take_codes(rows: Iterator[tuple[Array, Array]], spec: Spec) -> tuple[Array, Array]:
    """One 4-bit code to a word."""
    columns = spec.shape[-1]
    shape = spec.size // columns, spec.stored_shape[-1]
    data, unknown = np.zeros(shape, np.uint8), np.full(shape, 0xFF, np.uint8)
    unknown[:, -1] >>= 4 * (columns % 2)
    for places, nibbles in rows:
        row, column = divmod(places, columns)
        for shift, other_half in ((0, 0xF0), (4, 0x0F)):
            chosen = column % 2 == shift // 4
            at, found = (row[chosen], column[chosen] // 2), nibbles[chosen, 0]
            data[at] = data[at] & other_half | (found & 0xF) << shift
            unknown[at] = unknown[at] & other_half | (found // UNKNOWN * 0xF) << shift
    return data, unknown


def _may_be_a_stream(path: Path, survey: _Survey, reading: _Reading) -> bool:
    """Whether `xxd -p` could have written these bare digits, with the bytes in the other order."""
    is_one_line = survey.count == 1 and survey.longest == reading.digits > 2
    if reading.order is ByteOrder.BIG or not (is_one_line or reading.digits == _XXD_DIGITS):
        return False
    return bool(_ONLY_DIGITS.fullmatch(start_as_text(path)))


def read_hex(
    path: Path, spec: Spec, usual_word_bits: int | None, said: Placement, of_words: bool = False
) -> Dump:
    """`of_words` says that the file has `$readmemh` words, unless it shows that it has not."""
    if not (survey := _surveyed(path)).count:
        raise MxkitError(f"{path} holds no hex words")
    reading = _reading(path, survey, spec, usual_word_bits, said)
    is_settled = said.byte_order or 4 * reading.digits in (said.word_bits, usual_word_bits)
    if not (is_settled or of_words) and _may_be_a_stream(path, survey, reading):
        raise MxkitError(
            f"{path} may be bytes in order, as `xxd -p` writes them, or words of "
            f"{4 * reading.digits} bits whose first byte comes last; give FILE,byte-order=big for "
            "the first, or FILE,byte-order=little for the second"
        )
    cut_off = survey.ends_in_a_word and survey.count > 2 and survey.short_by(reading.digits)
    if cut_off and not reading.last_is_short:
        raise MxkitError(f"{path} looks truncated: its last word is short and no newline follows")
    rows = _rows(path, survey, reading)
    taken = _take_codes(rows, spec) if reading.digits == 1 else _take_words(rows, reading)
    data, unknown = (each.reshape(-1)[reading.part] for each in taken)
    return Dump(data, unknown if unknown.any() else None)


def stated_word_bits(path: Path) -> int | None:
    """The width that the first line of one of mxkit's own files gives."""
    with path.open("rb") as stream:
        found = _OWN_HEADER.match(stream.read(256))
    return int(found[1]) if found else None


def hex_lines(data: Array, spec: Spec, word_bits: int | None) -> Iterator[bytes]:
    """The bytes as text, a word a line. The last word is filled with zeros."""
    width = max(1, _word_digits(spec, word_bits) // 2)
    yield f"// {spec}, {8 * width} bits a word, first element in the lowest bits\n".encode()
    for part in chunks(len(data), width << 16):
        words = np.pad(data[part], (0, -(part.stop - part.start) % width)).reshape(-1, width)
        yield words[:, ::-1].tobytes().hex("\n", width).encode() + b"\n"
