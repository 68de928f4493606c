"""The words of a `$readmemh` file, a piece at a time."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.formats import Array

UNKNOWN, _INVALID, _SPACE = 16, 17, 18
_DIGITS = np.full(256, _INVALID, np.uint8)
_DIGITS[list(b"0123456789abcdef")] = _DIGITS[list(b"0123456789ABCDEF")] = range(16)
_DIGITS[list(b"xXzZ?")] = UNKNOWN
_DIGITS[list(b" \t\n\v\f")] = _SPACE
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:(\*/)|\Z)", re.DOTALL)
_PIECE = 1 << 18
_ADDRESS_DIGITS = 15


def start_as_text(path: Path) -> str:
    with path.open("rb") as stream:
        start = stream.read(4096)
    return start.decode(json.detect_encoding(start), "replace")


def _without_comments(text: str) -> tuple[str, str, int]:
    """With its lines where they were. Then what resumes an open comment, and where that began."""
    opened, start = "", 0

    def blank(comment: re.Match[str]) -> str:
        nonlocal opened, start
        if comment.end() == len(text) and not comment[1]:
            opened, start = comment[0][:2] + "*" * comment[0][2:].endswith("*"), comment.start()
        return " " + "\n" * comment[0].count("\n")

    return _COMMENT.sub(blank, text) if "/" in text else text, opened, start


def _pieces(path: Path) -> Iterator[tuple[int, bytes]]:
    """Whole words without comments, and the number of their first line."""
    with path.open("rb") as binary:
        encoding = json.detect_encoding(binary.read(4))  # UTF-8 or UTF-16, with or without a BOM.
    line, held, opened_at = 1, "", 1
    with path.open(encoding=encoding, errors="replace") as stream:
        while more := stream.read(_PIECE):
            raw = (held + more).replace("\xa0", " ")
            text, opened, start = _without_comments(raw)
            if start or not held.startswith("/*"):
                opened_at = line + raw.count("\n", 0, start)
            cut = len(text) if opened else max(map(text.rfind, " \t\n")) + 1
            text, held = text[:cut], opened or text[cut:]
            if len(held) > _PIECE:
                raise MxkitError(f"{path}, line {line}: a word is longer than {_PIECE} characters")
            yield line, text.encode("ascii", "backslashreplace")
            line += text.count("\n")
    if held.startswith("/*"):
        raise MxkitError(f"{path}, line {opened_at}: a /* comment is never closed")
    last = "" if held.startswith("//") else held.removesuffix("\x1a")
    yield line, last.encode("ascii", "backslashreplace")


@dataclass(frozen=True)
class Words:
    """Some words of a file. Each is the digits from its start to its end."""

    path: Path
    line: int
    text: bytes
    digits: Array
    starts: Array
    ends: Array
    addresses: Array

    def refuse(self, position: int, problem: str) -> NoReturn:
        """Names the word that has this character."""
        start = max(self.text.rfind(each, 0, position) for each in b" \t\n\v\f") + 1
        word = self.text[start:].split(None, 1)[0][:40].decode()
        line = self.line + self.text.count(b"\n", 0, start)
        raise MxkitError(f"{self.path}, line {line}: {word!r} {problem}")

    def significant(self) -> Array:
        """Each word's length without its leading zeros."""
        others = np.flatnonzero(np.append(self.digits, 1))
        return np.maximum(self.ends - others[np.searchsorted(others, self.starts)], 0)

    def known(self) -> Array:
        """Which words have a digit that is not x or z."""
        before = np.append(0, np.cumsum(self.digits < UNKNOWN))
        return np.asarray(before[self.ends] > before[self.starts])

    def nibbles(self, chosen: Array, width: int) -> Array:
        """One row a word, highest digit first. As in Verilog, a leading x extends to the left."""
        starts = self.starts[chosen, None]
        places = self.ends[chosen, None] + np.arange(-width, 0)
        filler = self.digits[starts] & UNKNOWN
        return np.where(places < starts, filler, self.digits[np.maximum(places, starts)])


def _tokens(path: Path, line: int, text: bytes) -> Words:
    digits = _DIGITS[np.frombuffer(text, np.uint8)]
    edges = np.flatnonzero(np.diff(digits != _SPACE, prepend=False, append=False))
    return Words(path, line, text, digits, edges[::2], edges[1::2], np.empty(0, np.int64))


def _addresses(tokens: Words, is_mark: Array, following: int) -> Array:
    """Of every token. A mark has that of the word after it."""
    marks = np.flatnonzero(is_mark)
    nibbles = tokens.nibbles(marks, _ADDRESS_DIGITS)
    bad = (nibbles >= UNKNOWN).any(axis=1) | (tokens.starts == tokens.ends)[marks]
    if len(marks) and (bad := bad | (tokens.significant()[marks] > _ADDRESS_DIGITS)).any():
        tokens.refuse(int(tokens.starts[marks[bad.argmax()]]) - 1, "is not an address")
    given = nibbles.astype(np.int64) @ (1 << 4 * np.arange(_ADDRESS_DIGITS)[::-1])
    section = np.cumsum(is_mark)
    since = np.maximum(np.arange(len(is_mark)) - np.append(0, marks + 1)[section], 0)
    return np.asarray(np.append(following, given)[section] + since)


class MixedPrefixes(Exception):
    """Not every word starts with 0x, so one that does has an unknown digit there."""


def read_words(path: Path, prefixed: bool) -> Iterator[Words]:
    following = 0
    for line, text in _pieces(path):
        if b"_" in text and (found := re.search(rb"(?<!\S)_", text)):
            _tokens(path, line, text).refuse(found.start(), "starts with an underscore")
        tokens = _tokens(path, line, text := text.replace(b"_", b""))
        if not len(starts := tokens.starts):
            continue
        characters = np.frombuffer(text + b"  ", np.uint8)
        is_mark = characters[starts] == ord("@")
        tokens.digits[starts[is_mark]] = 0
        starts += is_mark
        if prefixed:
            first, second, third = (characters[starts[~is_mark] + at] for at in range(3))
            if ((first != ord("0")) | (second | 32 != ord("x")) | (_DIGITS[third] > 15)).any():
                raise MixedPrefixes
            starts[~is_mark] += 2
        for start in starts[is_mark & (starts == len(text))]:
            tokens.refuse(int(start) - 1, "is not an address")
        addresses = _addresses(tokens, is_mark, following)
        if (invalid := tokens.digits == _INVALID).any():
            tokens.refuse(int(invalid.argmax()), "is not a hex word")
        following = int(addresses[-1]) + (not is_mark[-1])
        if (kept := ~is_mark).any():
            ends = tokens.ends[kept]
            yield Words(path, line, text, tokens.digits, starts[kept], ends, addresses[kept])
