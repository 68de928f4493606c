"""A matrix that is read a stripe of rows at a time, so that its size costs no memory."""

import time
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from mxkit._files.checkpoints.weights import Weight
from mxkit._golden import nvfp4
from mxkit._golden.blocks import round_up
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import FP32, Array
from mxkit._golden.tensor import Tensor
from mxkit._wording import printable, progress

STRIPE = 1 << 22
"""Elements."""
SECONDS_BETWEEN_LINES = 1.0


class Matrix:
    def __init__(self, name: str, shape: tuple[int, int], read: Callable[[slice], Tensor]) -> None:
        self.name, self.shape, self._read = name, shape, read
        self._last: tuple[slice, Tensor] | None = None
        self._line_due = time.monotonic() + SECONDS_BETWEEN_LINES

    @staticmethod
    def of(weight: Weight, expert: int | None) -> "Matrix":
        name = weight.expert_name(expert)
        return Matrix(name, weight.matrix_shape, lambda rows: weight.rows(expert, rows))

    def rows(self, rows: slice) -> Tensor:
        if self._last is None or self._last[0] != rows:
            self._last = rows, self._read(rows)
        return self._last[1]

    def first_rows(self, elements: int, grain: int = 1) -> slice:
        """About so many elements, in a multiple of `grain` rows unless the matrix ends."""
        return slice(0, min(round_up(max(1, elements // self.shape[1]), grain), self.shape[0]))

    def stripes(self, grain: int = 1) -> Iterator[slice]:
        """With a line of progress now and then."""
        for rows in chunks(self.shape[0], self.first_rows(STRIPE, grain).stop):
            if rows.start and time.monotonic() >= self._line_due:
                progress(f"{printable(self.name)}: row {rows.start} of {self.shape[0]}")
                self._line_due = time.monotonic() + SECONDS_BETWEEN_LINES
            yield rows

    @cached_property
    def amax(self) -> float:
        """It passes over NaN."""
        return max(
            nvfp4.tensor_amax(self.rows(each), nvfp4.AmaxFrom.AUTO) for each in self.stripes()
        )

    def changed(self, change: Callable[[Tensor], Tensor]) -> "Matrix":
        return Matrix(self.name, self.shape, lambda rows: change(self._read(rows)))

    def picked(self, order: Array) -> "Matrix":
        """The rows with these numbers. Rows that are near in the result must be near here."""

        def read(rows: slice) -> Tensor:
            first, last = int(order[rows].min()), int(order[rows].max())
            span = self._read(slice(first, last + 1))
            return Tensor.of(span.bits[order[rows] - first], span.dtype)

        return Matrix(self.name, (len(order), self.shape[1]), read)

    def joined(self, other: "Matrix", in_turns: bool) -> "Matrix":
        """With another of its shape: beneath it, or with their rows in turns."""
        height = self.shape[0]

        def read(rows: slice) -> Tensor:
            numbers = np.arange(rows.start, rows.stop)
            side, row = (numbers % 2, numbers // 2) if in_turns else divmod(numbers, height)
            parts = {
                at: each._read(slice(int(own[0]), int(own[-1]) + 1))
                for at, each in enumerate((self, other))
                if len(own := row[side == at])
            }
            dtypes = {each.dtype for each in parts.values()}
            dtype = dtypes.pop() if len(dtypes) == 1 else FP32.name
            bits = np.concatenate([each.converted(dtype).bits for each in parts.values()])
            return Tensor.of(bits[np.argsort(np.argsort(side, kind="stable"))], dtype)

        return Matrix(self.name, (2 * height, self.shape[1]), read)
