"""Verilog's `$readmemh` text. A word is little-endian: its first element is in the lowest bits."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.limits import LONGEST_HEX_FILE, WIDEST_HEX_WORD
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import Array
from mxkit._golden.nibbles import STANDARD
from mxkit._golden.tensor import Dump, Spec
from mxkit._wording import spell

_UNKNOWN, _INVALID = 16, 17
_DIGITS = np.full(256, _INVALID, np.uint8)
_DIGITS[list(b"0123456789abcdef")] = _DIGITS[list(b"0123456789ABCDEF")] = range(16)
_DIGITS[list(b"xXzZ?")] = _UNKNOWN
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_ADDRESS = re.compile(rb"(?<!\S)@(\S*)")
_OWN_HEADER = re.compile(rb"// [^,\n]*, ([0-9]{1,4}) bits a word, first element in the lowest bits")


def decode_text(raw: bytes) -> str:
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = raw.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ").removesuffix("\x1a")


class _Source:
    """The file's words, without comments. Lines keep their numbers, for messages."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.stat().st_size > LONGEST_HEX_FILE:
            raise MxkitError(f"{path} is above the limit of 2 GiB for hex text; use a raw file")
        text = _COMMENT.sub(self._blank, decode_text(path.read_bytes()))
        self.text = text.encode("ascii", "backslashreplace").replace(b"\0", b"\\0")
        if re.search(rb"(?<!\S)_", self.text):
            self.refuse(rb"_\S*", "starts with an underscore")
        self.text = self.text.replace(b"_", b"")
        # 0x could start a word with an unknown digit, unless every word has it as a prefix.
        if not re.search(rb"(?<!\S)(?!@|0[xX][0-9a-fA-F])\S", self.text):
            self.text = re.sub(rb"(?<!\S)0[xX]", b"", self.text)

    def _blank(self, comment: re.Match[str]) -> str:
        if comment[0].startswith("/*") and not comment[0][2:].endswith("*/"):
            line = comment.string.count("\n", 0, comment.start()) + 1
            raise MxkitError(f"{self.path}, line {line}: a /* comment is never closed")
        return " " + "\n" * comment[0].count("\n")

    def refuse(self, pattern: bytes, problem: str) -> NoReturn:
        found = re.search(rb"(?<!\S)" + pattern + rb"(?!\S)", self.text)
        assert found is not None
        line = self.text.count(b"\n", 0, found.start()) + 1
        raise MxkitError(f"{self.path}, line {line}: {found[0][:40].decode()!r} {problem}")

    def sections(self) -> Iterator[tuple[int, list[bytes]]]:
        """Each address, and the words from it on."""
        parts = _ADDRESS.split(self.text)
        for address, body in zip([b"0", *parts[1::2]], parts[::2], strict=True):
            if not re.fullmatch(rb"[0-9a-fA-F]{1,16}", address):
                self.refuse(re.escape(b"@" + address), "is not an address")
            if words := body.split():
                yield int(address, 16), words

    def nibbles(self, words: list[bytes], digits: int) -> Array:
        """One row a word, lowest digit first."""
        fitted = [word if len(word) == digits else self._fit(word, digits) for word in words]
        found = _DIGITS[np.frombuffer(b"".join(fitted), np.uint8)].reshape(-1, digits)
        if found.max() == _INVALID:
            self.refuse(re.escape(words[int(found.max(axis=1).argmax())]), "is not a hex word")
        return np.asarray(found[:, ::-1])

    def _fit(self, word: bytes, digits: int) -> bytes:
        if word[:-digits].strip(b"0"):
            wide = (
                f"is wider than a word of {4 * digits} bits in hex; {spell('word-bits')} gives the "
                "file's width"
            )
            self.refuse(
                re.escape(word),
                wide if re.fullmatch(rb"[0-9a-fA-FxXzZ?]+", word) else "is not a hex word",
            )
        # As in Verilog, a leading unknown digit extends to the left.
        return word[-digits:].rjust(digits, b"x" if word[:1] in b"xXzZ?" else b"0")


def _word_digits(spec: Spec, word_bits: int | None) -> int:
    bits = 8 * spec.storage.itemsize if word_bits is None else word_bits
    if not (0 < bits <= WIDEST_HEX_WORD and (bits % 8 == 0 or (bits == 4 and spec.packed))):
        raise MxkitError(
            f"{spell('word-bits')} must be a multiple of 8 up to {WIDEST_HEX_WORD}, or 4 for "
            "4-bit codes"
        )
    return bits // 4


def read_hex(path: Path, spec: Spec, word_bits: int | None) -> Dump:
    source = _Source(path)
    sections = list(source.sections())
    if not sections:
        raise MxkitError(f"{path} holds no hex words")
    end = max(address + len(words) for address, words in sections)
    # 4-bit codes come a byte or a code to a word; the count tells which.
    if spec.packed and word_bits is None and end == spec.size != spec.nbytes:
        word_bits = 4
    digits = _word_digits(spec, word_bits)
    needed = spec.size if digits == 1 else -(-2 * spec.nbytes // digits)
    given = sum(len(words) for _, words in sections)
    last = sections[-1][1]
    if (
        len(last) > 2
        and not source.text[-1:].isspace()
        and {len(word) for word in last[-64:-1]} == {digits}
        and len(last[-1]) < digits
    ):
        raise MxkitError(f"{path} looks truncated: its last word is short and no newline follows")
    rows = [(address, source.nibbles(words, digits)) for address, words in sections]
    if end != needed or needed > 64 * given:
        reach = "" if end == given else f" up to address @{end - 1:x}"
        raise MxkitError(
            f"{path} holds {given} words{reach}, but {spec} needs {needed} of {4 * digits} "
            f"bits from address 0; see {spell('word-bits')}"
        )
    memory = np.full((needed, digits), _UNKNOWN, np.uint8)
    for address, words in rows:
        memory[address : address + len(words)] = words
    nibbles = memory.reshape(spec.shape) if digits == 1 else memory.reshape(-1)[: 2 * spec.nbytes]
    unknown = nibbles == _UNKNOWN
    mask = STANDARD.pack(unknown * np.uint8(0xF)).reshape(-1) if unknown.any() else None
    return Dump(STANDARD.pack(nibbles & 0xF).reshape(-1), mask)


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
