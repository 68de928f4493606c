"""The cases of `fp8-tiled`, for someone's own kernel."""

from mxkit._golden.formats import VALUE_FORMATS
from mxkit._operators.parts import Options, Plan, Plans
from mxkit._operators.plans import benchmarks

_SCENARIOS: list[Options] = [
    {"shape": (256, 384)},
    {"shape": (130, 200), "pattern": "normal"},
    {"shape": (3, 300), "pattern": "corners"},
    {"shape": (129, 1), "pattern": "zeros"},
    {"shape": (2, 3), "pattern": "nonfinite"},
]
_LARGE: list[Options] = [{"shape": each, "pattern": "normal"} for each in ((17, 66001), (66001, 3))]

TILED = Plans(
    lambda _: Plan([{"in-dtype": name} for name in VALUE_FORMATS], _SCENARIOS, extra=_LARGE),
    benchmarks.of_elements,
    None,
)
