"""Table cells that hold a figure for each core."""

from collections.abc import Sequence
from typing import Any

from mxkit._bench import board


def pair(figures: Sequence[float]) -> str:
    return " / ".join(f"{each:.3f}" for each in figures)


def time_of(cost: dict[str, Any]) -> float:
    """Cycles, or nanoseconds on a core whose counters cannot be read."""
    return float(cost["cycles"] or cost["nanoseconds"])


def cycles_of(result: dict[str, Any], of: str) -> list[float]:
    return [time_of(costs[of]) for costs in result["cores"].values()]


def time_unit(result: dict[str, Any]) -> str:
    return "cycles" if next(iter(result["cores"].values()))["kernel"]["cycles"] else "ns"


def legend(result: dict[str, Any], unit: str) -> str:
    time = "Cycles" if time_unit(result) == "cycles" else "Nanoseconds"
    if board.CORE in result["cores"]:
        return f"{time} {unit}, as measured."
    return f"{time} {unit} on {' / '.join(result['cores'])}."
