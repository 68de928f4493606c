"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), the source of stochastic rounding."""

import numpy as np

from mxkit._golden.formats import Array

_LOW = 0xFFFFFFFF


def philox(counters: Array, key: int) -> Array:
    """Four random words for each four counter words on the last axis."""
    a, b, c, d = np.moveaxis(counters.astype(np.uint64), -1, 0)
    for step in range(10):
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        low_key = np.uint64((key + step * 0x9E3779B9) & _LOW)
        high_key = np.uint64(((key >> 32) + step * 0xBB67AE85) & _LOW)
        a, b, c, d = (
            (second >> 32) ^ b ^ low_key,
            second & _LOW,
            (first >> 32) ^ d ^ high_key,
            first & _LOW,
        )
    return np.stack([a, b, c, d], axis=-1).astype("<u4")


def random_bytes(elements: Array, seed: int, output: int) -> Array:
    """The byte of each element number. Neighbours that share a counter share its work."""
    flat = elements.reshape(-1)
    numbers = flat >> 4
    starts = np.append(True, numbers[1:] != numbers[:-1])
    distinct = numbers[starts]
    counters = np.broadcast_arrays(distinct & _LOW, distinct >> 32, output, 0)
    blocks = philox(np.stack(counters, axis=-1), seed).view(np.uint8)
    return np.asarray(blocks[np.cumsum(starts) - 1, flat & 15]).reshape(elements.shape)
