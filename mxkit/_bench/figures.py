"""Table cells that hold a figure for each core."""

from collections.abc import Sequence
from typing import Any

from mxkit._bench.llvm import CORES


def pair(figures: Sequence[float]) -> str:
    return " / ".join(f"{each:.3f}" for each in figures)


def cycles_of(result: dict[str, Any], of: str) -> list[float]:
    return [result["cores"][core][of]["cycles"] for core in CORES]


def against_target(cycles: Sequence[float], target: Sequence[float]) -> list[str]:
    missed = any(spent > allowed for spent, allowed in zip(cycles, target, strict=False))
    return [f"{'* ' * missed}{pair(cycles)}", pair(target) or "-"]


def legend(unit: str) -> str:
    return f"Cycles {unit} on {' / '.join(CORES)}; * is over its target."
