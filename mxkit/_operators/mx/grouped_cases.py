"""The cases of `mx-quant` with groups."""

from collections.abc import Iterator

from mxkit._golden.formats import VALUE_FORMATS
from mxkit._operators.common.plans import Options, Plan, Row
from mxkit._operators.mx.cases import kernels_of

UNEVEN = "9,49,49,180,251,268,450,512"
"""Eight groups for a benchmark, of which one is empty."""


def _case(ends: str, columns: int, pattern: str | None = None) -> Options:
    found: Options = {"shape": (int(ends.rpartition(",")[2]), columns), "group-ends": ends}
    return found | ({"pattern": pattern} if pattern else {})


_SCENARIOS = [
    _case("10,10,75,203,230", 136),
    # Groups that end on, before and after a multiple of 32, 64 and 128 rows.
    _case("64,128,191,256,385", 37, "finite"),
    _case("0,0,1,2,3,35,35", 1100, "finite"),
    _case("31,33,97,300,300", 96, "normal") | {"nan-fill": "zero"},
    _case("3,3,5", 600, "corners"),
    _case("70", 33, "nonfinite"),
    _case("1", 1, "ties"),
    _case("63,127,129,333", 1, "finite"),
    _case(",".join(str(each * each // 40) for each in range(1, 91)), 70, "finite"),
]
_LARGE = [
    _case("1,65999,66001", 3, "normal") | {"pe": 3},
    _case("5,17", 66001, "normal") | {"pe": 4},
]


def plan_of(row: Row) -> Plan:
    direction: Options = {"axis": 0} if row["kernel"].endswith("nontail") else {}
    scenarios, large = ([each | direction for each in cases] for cases in (_SCENARIOS, _LARGE))
    return Plan(kernels_of(row), scenarios, extra=large)


def benchmarks(plan: Plan) -> Iterator[Options]:
    base = plan.kernels[0] | plan.direction | _case(UNEVEN, 256, "normal")
    return (base | {"in-dtype": name} for name in VALUE_FORMATS)
