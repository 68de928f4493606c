"""A tensor that a file's header lists, before any of it is read."""

import math
from dataclasses import dataclass
from pathlib import Path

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

    def __str__(self) -> str:
        return f"{printable(self.name)} ({shape_text(self.shape) or 'scalar'} {self.dtype})"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def bytes(self, part: int = 0, parts: int = 1) -> Array:
        """One of so many equal parts. It is read, not mapped, so that it leaves with its array."""
        count = self.nbytes // parts
        found = np.fromfile(self.path, np.uint8, count, offset=self.offset + part * count)
        if len(found) != count:
            raise MxkitError(f"{self.path} is truncated within {printable(self.name)}")
        return found

    def tensor(self, first_index: int | None = None) -> Tensor:
        if first_index is None:
            return Tensor.of(self.bytes(), self.dtype, self.shape or (1,))
        return Tensor.of(self.bytes(first_index, self.shape[0]), self.dtype, self.shape[1:] or (1,))
