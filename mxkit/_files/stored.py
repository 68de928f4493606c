"""A tensor that a file's header lists, before any of it is read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.formats import Array
from mxkit._golden.tensor import Shape, Tensor, shape_text
from mxkit._wording import printable


@dataclass(frozen=True)
class Stored:
    path: Path
    name: str
    dtype: str
    """As a `Spec` has it, or else the file's own word, in capitals."""
    shape: Shape
    offset: int
    nbytes: int
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Its file's."""

    def __str__(self) -> str:
        return f"{printable(self.name)} ({shape_text(self.shape) or 'scalar'} {self.dtype})"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def _fill(self, pieces: Array, starts: range) -> Array:
        """They are read, not mapped, so that their memory leaves with the array."""
        with open(self.path, "rb") as stream:
            for piece, start in zip(pieces, starts, strict=True):
                stream.seek(self.offset + start)
                if stream.readinto(piece) != len(piece):
                    raise MxkitError(f"{self.path} is truncated within {printable(self.name)}")
        return pieces

    def bytes(self, start: int = 0, count: int | None = None) -> Array:
        pieces = np.empty((1, self.nbytes - start if count is None else count), np.uint8)
        return self._fill(pieces, range(start, start + 1)).reshape(-1)

    def columns(self, start: int, shape: Shape, item_bytes: int, columns: slice) -> Array:
        """The bytes of some columns of the matrix that is at byte `start`, column by column."""
        (height, width), count = shape, columns.stop - columns.start
        if count == width:
            found = self.bytes(start, height * width * item_bytes)
        else:
            first, step = start + columns.start * item_bytes, width * item_bytes
            pieces = np.empty((height, count * item_bytes), np.uint8)
            found = self._fill(pieces, range(first, first + height * step, step))
        items = found.view(f"u{item_bytes}").reshape(height, count)
        return np.ascontiguousarray(items.T).reshape(-1).view(np.uint8)

    def tensor(self) -> Tensor:
        return Tensor.of(self.bytes(), self.dtype, self.shape or (1,))
