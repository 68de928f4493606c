"""Tiles of a matrix that share a float scale."""

import math
import re
from typing import NamedTuple

from mxkit._golden.blocks import ceil_div
from mxkit._golden.tensor import Shape


class Tile(NamedTuple):
    """A size of 0 is the whole axis. A tensor is seen as [rows, last axis]."""

    rows: int
    columns: int

    @staticmethod
    def parse(value: object) -> "Tile":
        text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        if sizes := re.fullmatch(r"([0-9]{1,9})\s*[x,]\s*([0-9]{1,9})", text.strip().lower()):
            return Tile(int(sizes[1]), int(sizes[2]))
        raise ValueError("rows by columns, such as 128x128, where 0 is the whole axis")

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"

    def within(self, shape: Shape) -> "Tile":
        """With its sizes as they come out in this tensor."""
        rows, columns = math.prod(shape[:-1]), shape[-1]
        return Tile(min(self.rows or rows, rows), min(self.columns or columns, columns))

    def counts(self, shape: Shape) -> tuple[int, int]:
        """How many tiles lie along each axis."""
        rows, columns = self.within(shape)
        return ceil_div(math.prod(shape[:-1]), rows), ceil_div(shape[-1], columns)


WHOLE, ROW, COLUMN, SQUARE = Tile(0, 0), Tile(1, 0), Tile(0, 1), Tile(128, 128)
USUAL_TILES = (WHOLE, ROW, Tile(1, 128), SQUARE)
