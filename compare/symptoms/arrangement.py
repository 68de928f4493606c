"""Bytes that were never written, or that are right but in the wrong places."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import Kind, Symptom, nearly_all, observed
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import Array
from mxkit._golden.tensor import Tensor

_POISON = 0xA5
"""What the runtime fills outputs with."""
_FEWEST_MOVED = 12
_WINDOW = 3840
"""Bytes on which a guess is tried first. Every size of word divides it."""
_WORD_BYTES = (2, 4, 8, 16, 30, 32, 64, 128)

Repair = Callable[[Array, Array], tuple[Array, Array]]
"""From golden's bytes and the actual ones, to those of them that should now be equal."""


def _unequal(a: Array, b: Array) -> int:
    step = 1 << 20 if a.ndim == 1 else 64
    return sum(int(np.count_nonzero(a[part] != b[part])) for part in chunks(len(a), step))


def _mended(kind: Kind, text: str, before: int, after: int) -> Iterator[Symptom]:
    if before >= _FEWEST_MOVED and nearly_all(before - after, before):
        yield Symptom(kind, text, 1 - after / before)


def _repaired(errors: Errors, kind: Kind, text: str, repair: Repair) -> Iterator[Symptom]:
    spec, expected, actual = errors.golden.spec, errors.golden.bytes, errors.data
    middle = int(errors.slots[len(errors.slots) // 2]) * spec.nbytes // errors.slot_count
    start = max(middle // _WINDOW - 1, 0) * _WINDOW
    for parts in ([slice(start, start + 2 * _WINDOW)], chunks(len(actual), _WINDOW << 8)):
        before = after = 0
        for part in parts:
            ours, theirs = repair(expected[part], actual[part])
            # What the repair leaves out is no evidence for it.
            before += max(_unequal(expected[part], actual[part]) - len(actual[part]) + len(ours), 0)
            after += _unequal(ours, theirs)
        if 2 * after > before:
            return
    yield from _mended(kind, text, before, after)


def _shifted(distance: int, expected: Array, actual: Array) -> tuple[Array, Array]:
    """A positive distance means that the actual bytes come later."""
    if distance > 0:
        return expected[:-distance], actual[distance:]
    return expected[-distance:], actual[:distance]


def _reversed(width: int, expected: Array, actual: Array) -> tuple[Array, Array]:
    whole = len(actual) // width * width
    return expected[:whole], actual[:whole].reshape(-1, width)[:, ::-1].reshape(-1)


def _moves(errors: Errors) -> Iterator[Symptom]:
    golden, size = errors.golden, errors.golden.spec.nbytes
    if golden.spec.packed:
        text = "the two nibbles of every byte are swapped"
        yield from _repaired(
            errors, Kind.NIBBLE, text, lambda ours, two: (ours, two << 4 | two >> 4)
        )
    for width in (each for each in _WORD_BYTES if 2 * each <= size):
        text = (
            f"the bytes are right but reversed within words of {width} bytes; for a hex dump, give "
            "FILE,byte-order=big"
        )
        yield from _repaired(errors, Kind.BYTE_ORDER, text, partial(_reversed, width))
    row = golden.bits.shape[-1] * golden.bits.itemsize
    for distance in sorted({*range(1, 65), 128, 256, 512, row}):
        for way, sign in (("later", 1), ("earlier", -1)) if 4 * distance <= size else ():
            text = (
                f"the bytes are right but shifted: they come {distance} byte(s) {way} than they "
                "should"
            )
            yield from _repaired(errors, Kind.SHIFTED, text, partial(_shifted, sign * distance))
    yield from _transposed(errors)


def _transposed(errors: Errors) -> Iterator[Symptom]:
    golden, columns = errors.golden, errors.golden.shape[-1]
    rows = golden.spec.size // columns
    if min(rows, columns) == 1 or (golden.spec.packed and (rows % 2 or columns % 2)):
        return
    # A row of the transpose first, so that most dumps are ruled out without unpacking them.
    first = golden.bits.reshape(rows, -1)[:, 0]
    flipped = Tensor.of(errors.data, golden.dtype, (columns, rows))
    leading = Tensor.of(flipped.bits[0], golden.dtype, (rows,)).codes()
    if 2 * _unequal(first & 0xF if golden.spec.packed else first, leading) <= rows:
        after = _unequal(golden.codes().reshape(rows, columns).T, flipped.codes())
        text = f"the output is transposed: it is {columns} rows of {rows}"
        yield from _mended(Kind.TRANSPOSED, text, errors.count, after)


def moved(errors: Errors) -> Iterator[Symptom]:
    """The first rearrangement that fits."""
    if errors.count >= _FEWEST_MOVED:
        yield from islice(_moves(errors), 1)


def unwritten(errors: Errors) -> Iterator[Symptom]:
    golden, slots = errors.golden, errors.slots
    offsets = slots // 2 if golden.spec.packed else slots * golden.bits.itemsize
    text = f"every wrong byte is the poison 0x{_POISON:02x}: the kernel never wrote it"
    yield from observed(Kind.UNWRITTEN, text, errors.data[offsets] == _POISON, 1 / 64, offsets)
    if golden.bits.itemsize == 1:
        # Where one code alone became 00, that code is the cause.
        zeroed = (errors.data[offsets] == 0) & (np.ptp(errors.expected) > 0)
        text = "every wrong byte is 00, as if it had never been written"
        yield from observed(Kind.UNWRITTEN, text, zeroed, 1 / 4, offsets)
