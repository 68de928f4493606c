"""`bench`'s three kinds of result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mxkit._bench import board
from mxkit._bench.baseline import TOLERANCE
from mxkit._bench.figures import time_of, time_unit
from mxkit._bench.llvm import CORES, model_version
from mxkit._bench.products import groups_table, products_table
from mxkit._bench.quantizers import quantizers_table
from mxkit._bench.suite import PE_COUNTS
from mxkit._report import UncheckedReport, table

_FOOTNOTE = """\
Figures are for each element, or for each multiply-add of a matrix multiply.
scalar: the scalar back end's cycles. x faster: how many times faster the kernel is than that.
floor: a loop that only loads, narrows and stores, or a bare vfmacc or vwmacc loop.
1/N: the busiest PE takes 1/N of the time that a single PE does."""
_PROFILE_ROWS = 20


def _caveat(results: Sequence[dict[str, Any]]) -> str:
    measured = [
        each["cores"][board.CORE] for each in results if board.CORE in each.get("cores", ())
    ]
    if not measured:
        return f"Cycles come from {model_version()}, which models neither caches nor branch misses."
    if any(each["kernel"]["emulated"] for each in measured):
        return "This ran under QEMU or another emulator, so these figures mean nothing."
    if time_unit(results[0]) == "ns":
        return (
            "Times come from the timer: the quickest of a few calls, after a warm-up. For cycles "
            "on RISC-V Linux: sysctl kernel.perf_user_access=2"
        )
    return "Cycles come from the core's own counters: the quickest of a few calls, after a warm-up."


def _cost_table(results: Sequence[dict[str, Any]], core: str) -> str:
    title = f"{core}, VLEN {CORES[core]}" if core in CORES else core
    rows = [[title, "instr", time_unit(results[0]), "scalar", "x faster", "floor", "x floor"]]
    for result in results:
        costs = result["cores"][core]
        kernel, floor = time_of(costs["kernel"]), time_of(costs["floor"])
        count, twin = costs["kernel"]["instructions"], ["-", "-"]
        if "scalar" in costs:
            scalar = time_of(costs["scalar"])
            twin = [f"{scalar:.1f}", f"{scalar / kernel:.1f}"]
        own = f"{count:.3f}" if count else "-", f"{kernel:.3f}"
        rows.append([result["name"], *own, *twin, f"{floor:.3f}", f"{kernel / floor:.2f}"])
    return table(rows)


def _scaling_table(results: Sequence[dict[str, Any]]) -> str:
    title = f"busiest PE's {time_unit(results[0])}, {next(iter(results[0]['cores']))}"
    rows = [[title, *(f"{count} PE" for count in PE_COUNTS)]]
    for result in results:
        if "busiest_pe" in result:
            one, *more = map(time_of, result["busiest_pe"].values())
            shares = (f"1/{one / cycles:.2f}" for cycles in more)
            rows.append([result["name"], f"{one:.3f}", *shares])
    return table(rows) if len(rows) > 1 else ""


def _profile_table(result: dict[str, Any]) -> str:
    total = sum(cost["cycles"] for cost in result["profile"].values())
    title = f"{result['name']} on {result['core']}: {total:.3f} cycles"
    rows = [[title, "instr", "cycles", "share"]]
    for place, cost in list(result["profile"].items())[:_PROFILE_ROWS]:
        count, cycles = cost["instructions"], cost["cycles"]
        rows.append([place, f"{count:.3f}", f"{cycles:.3f}", f"{cycles / total:.0%}"])
    return table(rows)


@dataclass(frozen=True)
class BenchReport(UncheckedReport):
    """`results` has an entry for each case, as the JSON does."""

    _kind = "bench"

    results: list[dict[str, Any]] = field(repr=False)

    def _tables(self) -> list[str]:
        usual = [each for each in self.results if not {"product", "quantizer"} & each.keys()]
        products = [each for each in self.results if "product" in each]
        return [
            *(_cost_table(usual, core) for core in self.results[0]["cores"] if usual),
            quantizers_table([each for each in self.results if "quantizer" in each]),
            products_table(products),
            groups_table(products),
            _scaling_table(self.results),
        ]

    def text(self) -> str:
        return "\n\n".join([*filter(None, self._tables()), f"{_FOOTNOTE}\n{_caveat(self.results)}"])

    def _body(self) -> dict[str, Any]:
        return {"caveat": _caveat(self.results), "results": self.results}


class ProfileReport(BenchReport):
    def _tables(self) -> list[str]:
        return list(map(_profile_table, self.results))


@dataclass(frozen=True)
class BaselineReport(BenchReport):
    """Each result has a `name` and its `instructions`."""

    _kind = "baseline"

    regressions: list[str]

    @property
    def passed(self) -> bool:
        return not self.regressions

    def text(self) -> str:
        worse = f"{len(self.regressions)} more than {TOLERANCE:.0%} worse"
        return "\n".join([*self.regressions, f"{len(self.results)} kernels counted, {worse}"])

    def _body(self) -> dict[str, Any]:
        return {"instructions": {each["name"]: each["instructions"] for each in self.results}}
