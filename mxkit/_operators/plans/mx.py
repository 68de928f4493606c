"""The cases of `mx-quant`."""

from functools import partial

from mxkit._golden.choices import Kernel, built_in
from mxkit._golden.formats import VALUE_FORMATS, formats_of_width
from mxkit._golden.rules import RULES
from mxkit._operators.drivers import has_format, mx_roundings
from mxkit._operators.parts import Options, Plan, Plans, Row
from mxkit._operators.plans import benchmarks

_TAIL_SCENARIOS: list[Options] = [
    {"shape": (48, 288), "pattern": "corners"},
    {"shape": (9, 1001), "pattern": "finite", "scale-layout": "dense"},
    {"shape": (131, 295), "pattern": "corners", "scale-layout": "swizzled", "nan-fill": "zero"},
    {"shape": (3, 4500), "pattern": "corners", "block-size": 128, "scale-layout": "interleaved"},
    {"shape": (2, 5, 290), "pattern": "finite", "block-size": 96},
    {"shape": (16, 256), "pattern": "normal"},
    {"shape": (5, 2100), "pattern": "corners", "block-size": 1024, "scale-layout": "dense"},
    {"shape": (70, 32), "pattern": "nonfinite"},
    {"shape": (1, 33), "pattern": "ties"},
    {"shape": (75, 33), "pattern": "corners"},
    # In fp16 even the least value that might fill a short block would give it a scale.
    {"shape": (24, 517), "pattern": "zeros", "in-dtype": "fp16"},
]
_NONTAIL_SCENARIOS: list[Options] = [
    {"shape": (160, 96), "axis": 0, "pattern": "corners"},
    {"shape": (70, 141), "axis": 0, "pattern": "finite", "scale-layout": "dense"},
    {
        "shape": (3, 170, 45),
        "axis": 1,
        "pattern": "corners",
        "scale-layout": "swizzled",
        "nan-fill": "zero",
    },
    {
        "shape": (300, 47),
        "axis": 0,
        "pattern": "corners",
        "block-size": 128,
        "scale-layout": "interleaved",
    },
    {"shape": (2, 100, 3, 7), "axis": 1, "pattern": "finite", "block-size": 96},
    {"shape": (32, 192), "axis": 0, "pattern": "normal"},
    {
        "shape": (2100, 6),
        "axis": 0,
        "pattern": "corners",
        "block-size": 1024,
        "scale-layout": "dense",
    },
    {"shape": (32, 70), "axis": 0, "pattern": "nonfinite"},
    {"shape": (3, 601), "axis": 0, "pattern": "ties", "in-dtype": "bf16"},
    # With one column, no neighbour takes a tiny block to the general path. It takes so many for one
    # to have the least maximum that is not 0.
    {"shape": (12288, 1), "axis": 0, "pattern": "tiny", "in-dtype": "bf16"},
]
_RULE_SCENARIOS: dict[str, list[Options]] = {
    # Only bf16's exponents are measured, until a span has many blocks whose field is 0. The second
    # shape's last block follows a whole span, whose maxima it must not take for its own.
    "ocp": [
        {"in-dtype": "bf16", "shape": each, "pattern": "thresholds"}
        for each in ((3, 2995), (1, 9251))
    ],
    "cublas": [{"amax-floor": 0.3}],
    "dynamic-range": [{"dst-type-max": limit} for limit in (7.3, 8.0, 12.0)],
}


_INTEGER_SCENARIO: Options = {"pattern": "tiny", "in-dtype": "fp32"}
"""Without an Inf or a NaN beside them, tiny fp32 blocks reach int8's fast encoder."""


def _checks(row: Row) -> Plan:
    rule, bits = RULES[row["algo"]], int(row["bits"])
    kernels = [
        {"algo": rule.name, "dtype": fmt.name, "in-dtype": in_dtype, "round": str(rounding)}
        for rounding in mx_roundings(bits)
        for fmt in built_in(formats_of_width(bits))
        if rule.takes(fmt) and has_format(row, fmt)
        for in_dtype in VALUE_FORMATS
    ]
    scenarios = _TAIL_SCENARIOS if row["kernel"] == str(Kernel.TAIL) else _NONTAIL_SCENARIOS
    tuned = [scenarios[0] | extra for extra in _RULE_SCENARIOS.get(rule.name, [])]
    tuned += [scenarios[0] | _INTEGER_SCENARIO] if "dtype" in row else []
    return Plan(kernels, scenarios + tuned, brief="dtype" in row or bits == 6)


MX = Plans(
    _checks,
    partial(benchmarks.of_elements, scaling=({"block-size": 32}, {"block-size": 128})),
    benchmarks.few_blocks,
)
