"""Named alternatives: closed sets, and the rows of tables. `str` of one is its name."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import TypeVar


class Choice(Enum):
    """A closed set of alternatives, each a word and its meaning."""

    def __init__(self, word: str, description: str) -> None:
        self.word, self.description = word, description

    def __str__(self) -> str:
        return self.word


@dataclass(frozen=True)
class Entry:
    """One row of a table that is meant to grow. A subclass adds what the row does."""

    name: str
    description: str = ""
    _: KW_ONLY
    golden_only: bool = False
    """Golden has it, and the built-in kernels do not."""

    def __str__(self) -> str:
        return self.name


SomeEntry = TypeVar("SomeEntry", bound=Entry)


def by_name(*entries: SomeEntry) -> dict[str, SomeEntry]:
    return {entry.name: entry for entry in entries}


def built_in(entries: Iterable[SomeEntry]) -> tuple[SomeEntry, ...]:
    return tuple(entry for entry in entries if not entry.golden_only)


class Round(Choice):
    RINT = "rint", "to nearest, ties to even"
    AWAY = "away", "to nearest, ties away from zero"
    FLOOR = "floor", "down"
    TIES_ZERO = "ties-zero", "to nearest, ties toward zero"
    TRUNC = "trunc", "toward zero"
    STOCHASTIC = "stochastic", "up or down at random, from the seed"


class Kernel(Choice):
    TAIL = "tail", "blocks run along the last axis"
    NONTAIL = "nontail", "blocks run along another axis, so that an operand is stored as [K, ...]"
    PACKED = "packed", "B is packed in advance, as the operator `pack` writes it"

    @staticmethod
    def along(axis: int, rank: int) -> "Kernel":
        return Kernel.TAIL if axis % rank == rank - 1 else Kernel.NONTAIL


class ScaleSign(Choice):
    KEEP = "keep", "a negative scale negates its block"
    IGNORE = "ignore", "it is ignored, as cuBLAS does"
