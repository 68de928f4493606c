"""The cases of `mx-dual`."""

from mxkit._golden.formats import VALUE_FORMATS
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._operators.common.plans import Options, Plan, Row
from mxkit._operators.mx.cases import kernels_of

_TILES: Options = {"scaling": "2d"}
_SCENARIOS: list[Options] = [
    # Its first bands are ordinary, so that both directions come from one pass.
    {"shape": (160, 168)},
    {"shape": (160, 168)} | _TILES,
    {"shape": (45, 1077), "pattern": "normal", "scale-layout": "swizzled"},
    {"shape": (3, 41, 130), "pattern": "heavy-tailed", "scale-layout": "swizzled"},
    {"shape": (3, 41, 130), "pattern": "outliers", "scale-layout": "swizzled"} | _TILES,
    {"shape": (70, 545), "pattern": "finite", "scale-layout": "interleaved"},
    {"shape": (33, 545), "pattern": "corners", "scale-layout": "dense", "nan-fill": "zero"}
    | _TILES,
    {"shape": (64, 256), "pattern": "half-zero", "scale-layout": "dense"},
    {"shape": (9, 160), "pattern": "zeros"},
    {"shape": (200, 75), "scale-layout": "interleaved"},
    {"shape": (130, 200), "pattern": "corners", "block-size": 96},
    {"shape": (1, 1), "pattern": "ties"},
    {"shape": (33, 1), "pattern": "ties"} | _TILES,
]
_RULE_SCENARIOS: dict[str, list[Options]] = {
    "cublas": [{"amax-floor": 0.3}],
    "dynamic-range": [{"dst-type-max": 7.3, "in-dtype": "fp32"}],
}
_EXTRA: list[Options] = [
    *in_pairs(
        each_of("shape", (7, 128), (133, 257), (2, 33, 513), (31, 1024)),
        each_of("scale-layout", "compact", "dense", "swizzled", "interleaved"),
        each_of("pattern", "squares", "outliers", "tiny", "nonfinite"),
        each_of("in-dtype", *VALUE_FORMATS),
        [{}, _TILES],
    ),
    {"shape": (17, 66001), "pattern": "normal", "pe": 3},
    {"shape": (66001, 3), "pattern": "normal", "pe": 1} | _TILES,
]


def plan_of(row: Row) -> Plan:
    kernels = kernels_of(row)
    tuned = [_SCENARIOS[0] | each for each in _RULE_SCENARIOS.get(row["algo"], [])]
    in_tiles = [_SCENARIOS[1] | {"in-dtype": name} for name in VALUE_FORMATS]
    return Plan(kernels, _SCENARIOS + in_tiles + tuned, extra=_EXTRA, leads=row["bits"] == "8")
