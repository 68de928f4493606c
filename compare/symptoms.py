"""Patterns in where the errors lie. Each function yields the symptoms that hold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mxkit._compare.views import BlockView
from mxkit._golden.cast import code_position
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import NAN_SCALE, Array
from mxkit._golden.tensor import Tensor

_POISON = 0xA5
"""What the runtime fills outputs with."""


class Symptom(NamedTuple):
    text: str
    from_places_alone: bool = False
    """It holds whatever the wrong values are, so also where a simulator left them unknown."""


def _equal(a: Array, b: Array) -> bool:
    return all(
        np.array_equal(a[part], b[part]) for part in chunks(len(a), 4096 if a.ndim == 1 else 16)
    )


def _shift(golden: Tensor, actual: Array) -> Iterator[Symptom]:
    expected, row = golden.bytes, golden.bits.shape[-1] * golden.bits.itemsize
    for distance in sorted({*range(1, 65), 128, 256, 512, row}):
        if 4 * distance > len(expected):
            return
        for way, early, late in (("later", expected, actual), ("earlier", actual, expected)):
            if (
                _equal(early[:-distance], late[distance:])
                and np.count_nonzero(early[1:4096] != early[:4096][:-1]) > 8
            ):
                yield Symptom(
                    f"the bytes are right but shifted: they come {distance} byte(s) {way} than "
                    "they should"
                )
                return


def _transpose(golden: Tensor, actual: Array) -> Iterator[Symptom]:
    columns = golden.shape[-1]
    rows = golden.spec.size // columns
    if min(rows, columns) == 1 or (golden.spec.packed and (rows % 2 or columns % 2)):
        return
    # A row of the transpose first, so that most dumps are ruled out without unpacking them.
    first = golden.bits.reshape(rows, -1)[:, 0]
    flipped = Tensor.of(actual, golden.dtype, (columns, rows))
    leading = Tensor.of(flipped.bits[0], golden.dtype, (rows,)).codes()
    if np.array_equal(first & 0xF if golden.spec.packed else first, leading) and _equal(
        golden.codes().reshape(rows, columns).T, flipped.codes()
    ):
        yield Symptom(f"the output is transposed: it is {columns} rows of {rows}")


def whole_output(golden: Tensor, actual: Array, slots: Array, count: int) -> Iterator[Symptom]:
    """What needs no knowledge of the operator."""
    wrong = actual[slots // 2 if golden.spec.packed else slots * golden.bits.itemsize]
    if (wrong == _POISON).all():
        yield Symptom(f"every wrong byte is the poison 0x{_POISON:02x}: the kernel never wrote it")
    elif count > 8 and not wrong.any() and golden.bits.itemsize == 1:
        yield Symptom("every wrong byte is 00, as if it had never been written")
    if golden.spec.packed and all(
        np.array_equal(golden.bytes[part], actual[part] << 4 | actual[part] >> 4)
        for part in chunks(len(actual))
    ):
        yield Symptom("the two nibbles of every byte are swapped")
    elif golden.spec.packed and count > 8 and len(np.unique(slots % 2)) == 1:
        yield Symptom(f"only one nibble is wrong: the {'high' if slots[0] % 2 else 'low'} one")
    if count > 8:
        yield from _shift(golden, actual)
        yield from _transpose(golden, actual)


def _share(positions: Array, total: int) -> tuple[int, int] | None:
    """(k, n) if the positions span the k-th of n equal, contiguous shares."""
    first, end = int(positions.min()), int(positions.max()) + 1
    count = round(total / (end - first))
    index = round(first * count / total)
    slack = total / count / 5
    fits = (
        abs(first - index * total / count) <= slack
        and abs(end - (index + 1) * total / count) <= slack
    )
    return (index, count) if 2 <= count <= 64 and fits else None


def one_share(orders: dict[str, tuple[Array, int]], count: int, size: int) -> Iterator[Symptom]:
    """`orders` holds the errors' positions along each way that PEs might divide the work.

    They fill a share if they span it and at least half of it is wrong.
    """
    if count < 16:
        return
    for unit, (positions, total) in orders.items():
        if (found := _share(positions, total)) and 2 * count * found[1] >= size:
            yield Symptom(
                f"the errors fill one PE's share: that of PE {found[0]}, if {found[1]} PEs divide "
                f"the {unit}",
                from_places_alone=True,
            )
            return
    for unit, (positions, total) in orders.items():
        distinct = np.unique(positions)
        step = int(np.gcd.reduce(np.diff(distinct))) if len(distinct) > 2 else 0
        if (
            unit != "elements"
            and 2 <= step <= 64
            and len(distinct) >= total // step
            and 2 * count * step >= size
        ):
            yield Symptom(
                f"the errors fill one PE's share: that of PE {distinct[0] % step}, if {step} PEs "
                f"take {unit} in turn",
                from_places_alone=True,
            )
            return


def _in_last_block(view: BlockView, blocks: Array) -> bool:
    blocking = view.blocking
    in_last = np.unravel_index(blocks, blocking.dense_shape)[1] == blocking.blocks - 1
    return blocking.blocks > 1 and len(np.unique(blocks)) > 1 and bool(in_last.all())


def _block_kinds(view: BlockView, blocks: Array) -> Iterator[Symptom]:
    scales = view.dense_scales[blocks]
    if _in_last_block(view, blocks):
        yield Symptom(
            "only last blocks are "
            f"wrong{', which are short' if view.blocking.length % view.blocking.block else ''}"
        )
    if view.scales.dtype == "e8m0" and (scales == NAN_SCALE).all():
        yield Symptom("only blocks with an Inf or a NaN are wrong")
    elif (scales == 0).all():
        yield Symptom("only tiny blocks are wrong: those whose scale byte is 00")


def wrong_scales(
    view: BlockView, blocks: Array, expected: Array, actual: Array
) -> Iterator[Symptom]:
    """`blocks` is -1 for padding."""
    if (blocks < 0).all():
        yield Symptom("only padding bytes are wrong", from_places_alone=True)
        return
    real = blocks >= 0
    offsets = np.unique(actual[real].astype(int) - expected[real])
    if len(offsets) == 1:
        yield Symptom(f"every wrong scale is off by {offsets[0]:+d}")
    yield from _block_kinds(view, blocks[real])


def wrong_elements(
    view: BlockView, elements: Array, expected: Array, actual: Array, actual_scales: Array | None
) -> Iterator[Symptom]:
    """`elements` is -1 for the nibble that fills an odd row."""
    if (elements < 0).all():
        yield Symptom(
            "only padding is wrong: a row of odd length must end in a zero nibble",
            from_places_alone=True,
        )
        return
    elements, expected, actual = (each[elements >= 0] for each in (elements, expected, actual))
    blocks, fmt = view.blocking.block_of(elements), view.element
    scales = view.dense_scales[blocks]
    if actual_scales is not None:
        theirs = actual_scales[blocks]
        explained = (theirs != scales) & (view.encode(elements, theirs) == actual)
        if explained.all():
            yield Symptom(
                "wrong scales explain every wrong element: each is right for the scale that was "
                "written"
            )
            return
    yield from _block_kinds(view, blocks)
    scaled = view.scaled(elements, scales)
    if not np.isfinite(scaled).all():
        return
    position = code_position(np.abs(scaled), fmt)
    if ((expected ^ actual) == fmt.sign_bit).all():
        yield Symptom(
            "only the sign of zero is wrong"
            if not (expected & (fmt.sign_bit - 1)).any()
            else "only signs are wrong"
        )
    elif (position > fmt.largest_code).all():
        yield Symptom("only values beyond the largest code are wrong: they must saturate")
    elif (position % 1 == 0.5).all():
        yield Symptom("only ties are wrong: values exactly halfway between two codes")
    elif (position < 1 << fmt.mantissa_bits).all():
        yield Symptom("only subnormal results are wrong")
    elif (np.abs(position % 1 - 0.5) < 2.0 ** (fmt.mantissa_bits - 7)).all():
        yield Symptom("only values next to a tie are wrong, as if they were rounded twice")
