"""The table of quantisers: each call beside its target."""

from collections.abc import Sequence
from typing import Any

from mxkit._bench.figures import against_target, cycles_of, legend, pair, time_unit
from mxkit._bench.llvm import CORES
from mxkit._operators.plans.quantizer_targets import QuantizerRow
from mxkit._report import table


def place_in_table(row: QuantizerRow, as_listed: bool) -> dict[str, Any]:
    """A result's `quantizer` entry. Under someone's own options, a row has no target."""
    return {"target": dict(zip(CORES, row.target, strict=True))} if row.target and as_listed else {}


def quantizers_table(results: Sequence[dict[str, Any]]) -> str:
    if not results:
        return ""
    rows = [["call", time_unit(results[0]), "target", "floor"]]
    for result in results:
        target = list(result["quantizer"].get("target", {}).values())
        cells = against_target(cycles_of(result, "kernel"), target)
        rows.append([result["name"], *cells, pair(cycles_of(result, "floor"))])
    return f"{table(rows)}\n{legend(results[0], 'an element')}"
