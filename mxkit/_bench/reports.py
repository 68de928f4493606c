"""`bench`'s three kinds of result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mxkit._bench.baseline import TOLERANCE
from mxkit._bench.llvm import CORES
from mxkit._bench.products import products_table
from mxkit._bench.quantizers import quantizers_table
from mxkit._bench.suite import PE_COUNTS
from mxkit._report import Report, table

_CAVEAT = "Cycles come from llvm-mca, which models neither caches nor branch misses."
_FOOTNOTE = (
    "Figures are for each element, or each multiply-add of a product, whose floor is a bare "
    f"vfmacc or vwmacc loop.\n{_CAVEAT}"
)
_PROFILE_ROWS = 20


def _cost_table(results: Sequence[dict[str, Any]], core: str) -> str:
    rows = [
        [f"{core}, VLEN {CORES[core]}", "instr", "cycles", "scalar", "x faster", "floor", "x floor"]
    ]
    for result in results:
        costs = result["cores"][core]
        kernel, floor = costs["kernel"]["cycles"], costs["floor"]["cycles"]
        twin = (
            [f"{costs['scalar']['cycles']:.1f}", f"{costs['scalar']['cycles'] / kernel:.1f}"]
            if "scalar" in costs
            else ["-", "-"]
        )
        rows.append(
            [
                result["name"],
                f"{costs['kernel']['instructions']:.3f}",
                f"{kernel:.3f}",
                *twin,
                f"{floor:.3f}",
                f"{kernel / floor:.2f}",
            ]
        )
    return table(rows)


def _scaling_table(results: Sequence[dict[str, Any]]) -> str:
    rows = [[f"busiest PE's cycles, {next(iter(CORES))}", *(f"{count} PE" for count in PE_COUNTS)]]
    for result in results:
        if "busiest_pe" in result:
            one, *more = (cost["cycles"] for cost in result["busiest_pe"].values())
            rows.append(
                [result["name"], f"{one:.3f}", *(f"1/{one / cycles:.2f}" for cycles in more)]
            )
    return table(rows) if len(rows) > 1 else ""


def _profile_table(result: dict[str, Any]) -> str:
    total = sum(cost["cycles"] for cost in result["profile"].values())
    rows = [
        [f"{result['name']} on {result['core']}: {total:.3f} cycles", "instr", "cycles", "share"]
    ]
    for place, cost in list(result["profile"].items())[:_PROFILE_ROWS]:
        cycles = cost["cycles"]
        rows.append(
            [place, f"{cost['instructions']:.3f}", f"{cycles:.3f}", f"{cycles / total:.0%}"]
        )
    return table(rows)


@dataclass(frozen=True)
class BenchReport(Report):
    """`results` has an entry for each case, as the JSON does."""

    _kind = "bench"

    results: list[dict[str, Any]] = field(repr=False)

    @property
    def passed(self) -> bool:
        return True

    def _tables(self) -> list[str]:
        usual = [each for each in self.results if not {"product", "quantizer"} & each.keys()]
        return [
            *(_cost_table(usual, core) for core in CORES if usual),
            quantizers_table([each for each in self.results if "quantizer" in each]),
            products_table([each for each in self.results if "product" in each]),
            _scaling_table(self.results),
        ]

    def text(self) -> str:
        return "\n\n".join([*filter(None, self._tables()), _FOOTNOTE])

    def _body(self) -> dict[str, Any]:
        return {"caveat": _CAVEAT, "results": self.results}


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
