"""Where an output differs from golden, found a chunk at a time."""

from dataclasses import dataclass

import numpy as np

from mxkit._golden.chunks import chunks
from mxkit._golden.formats import Array
from mxkit._golden.nibbles import Packing
from mxkit._golden.tensor import Dump, Spec, Tensor

_MOST_KEPT = 1 << 17
_FIRST_KEPT = 64


@dataclass(frozen=True)
class Differences:
    """A slot is one stored item: a nibble of packed codes, otherwise a whole element."""

    count: int
    unknown: int
    slots: Array
    """Rising. All of them, or the first few, an even sample and the last."""

    @property
    def sampled(self) -> bool:
        return len(self.slots) < self.count


def _slot_flags(byte_bits: Array, spec: Spec) -> Array:
    if spec.packed:
        return np.stack([byte_bits & 0xF, byte_bits >> 4], axis=-1).reshape(-1).astype(bool)
    return np.asarray(byte_bits.view(spec.storage) != 0)


def find_differences(golden: Tensor, actual: Dump) -> Differences:
    spec, expected = golden.spec, golden.bytes
    count = unknown = 0
    stride = 1
    first = kept = last = np.empty(0, np.int64)
    for part in chunks(len(expected), 1 << 18):
        bits = expected[part] ^ actual.data[part]
        if actual.unknown is not None:
            bits |= actual.unknown[part]
            unknown += int(np.count_nonzero(_slot_flags(actual.unknown[part], spec)))
        if not bits.any():
            continue
        start = 2 * part.start if spec.packed else part.start // spec.storage.itemsize
        slots = np.flatnonzero(_slot_flags(bits, spec)) + start
        first, last = np.append(first, slots[: _FIRST_KEPT - len(first)]), slots[-1:]
        # An odd stride cannot lock on to one nibble or one place in a block.
        kept = np.append(kept, slots[-count % stride :: stride])
        count += len(slots)
        while len(kept) > _MOST_KEPT:
            kept, stride = kept[::3].copy(), stride * 3
    return Differences(count, unknown, np.unique(np.concatenate([first, kept, last])))


def slot_codes(data: Array, spec: Spec, slots: Array) -> Array:
    if spec.packed:
        return np.asarray((data[slots // 2] >> (slots % 2 * 4)) & 0xF, np.uint8)
    return np.asarray(data.view(spec.storage)[slots])


def slot_elements(slots: Array, spec: Spec, packing: Packing) -> Array:
    """Flat element indices; -1 for the nibble that fills a row of odd length."""
    if not spec.packed:
        return slots
    length = spec.shape[-1]
    rows, places = divmod(slots, 2 * spec.stored_shape[-1])
    columns = packing.columns(places, length)
    return np.where(columns >= 0, rows * length + columns, -1)
