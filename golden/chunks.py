"""Working through a tensor a part at a time, which bounds the memory of temporaries."""

from collections.abc import Iterator

CHUNK = 1 << 16
"""Elements worked on at once: few enough that the temporaries stay in cache."""


def chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    return (slice(first, min(first + size, count)) for first in range(0, count, size))
