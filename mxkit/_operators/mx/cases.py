"""The cases of `mx-quant`."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product

from mxkit._golden.choices import Kernel, built_in
from mxkit._golden.formats import VALUE_FORMATS, formats_of_width
from mxkit._golden.rules import RULES
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._operators.common.plans import Options, Plan, Row, has_format
from mxkit._operators.mx.recipe import kernel_roundings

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


_AIMED: dict[Kernel, list[Options]] = {
    Kernel.TAIL: [
        {"shape": (2, 3), "pattern": "nonfinite"},
        # Short rows of whole blocks are joined, and their scales are then copied across the rows.
        {"shape": (67, 96), "pattern": "corners", "scale-layout": "compact"},
        {"shape": (131, 96), "pattern": "corners", "scale-layout": "swizzled"},
    ],
    # The second plane starts on the last line of a tile of scales.
    Kernel.NONTAIL: [{"shape": (2, 33, 127), "axis": 1, "scale-layout": "swizzled"}],
}
_EXTRA_SHAPES = {
    # Rows of up to 512 16-bit values are gathered into one span, and of up to 256 in fp32.
    Kernel.TAIL: each_of("shape", (7, 3), (133, 257), (11, 513), (6, 512), (2, 8225)),
    Kernel.NONTAIL: [
        *({"shape": shape, "axis": 0} for shape in ((3, 7), (33, 515), (257, 129), (1025, 1))),
        {"shape": (3, 65, 2, 5), "axis": 1},
    ],
}
_LARGE: dict[Kernel, list[Options]] = {
    Kernel.TAIL: [
        {"shape": (17, 66001), "scale-layout": "swizzled", "pe": 1},
        {"shape": (66001, 3), "pe": 3},
    ],
    Kernel.NONTAIL: [
        {"shape": (64, 2048), "axis": 0},
        {"shape": (17, 66001), "axis": 0, "pe": 1},
        {"shape": (66001, 3), "axis": 0, "pe": 3},
    ],
}


@cache
def _extra(direction: Kernel) -> list[Options]:
    together = in_pairs(
        _EXTRA_SHAPES[direction],
        each_of("scale-layout", "compact", "dense", "swizzled", "interleaved"),
        each_of("block-size", 32, 64, 128, 96),
        each_of("pattern", "nonfinite", "corners", "tiny", "zeros"),
        each_of("in-dtype", *VALUE_FORMATS),
        each_of("nan-fill", "nan", "zero"),
    )
    large = [each | {"pattern": "normal"} for each in _LARGE[direction]]
    return _AIMED[direction] + together + large


def kernels_of(row: Row) -> list[Options]:
    rule, bits = RULES[row["algo"]], int(row["bits"])
    return [
        {"algo": rule.name, "dtype": fmt.name, "in-dtype": in_dtype, "round": str(rounding)}
        for rounding in kernel_roundings(bits)
        for fmt in built_in(formats_of_width(bits))
        if rule.takes(fmt) and has_format(row, fmt)
        for in_dtype in VALUE_FORMATS
    ]


def plan_of(row: Row) -> Plan:
    rule, bits = RULES[row["algo"]], int(row["bits"])
    direction = Kernel.TAIL if row["kernel"] == str(Kernel.TAIL) else Kernel.NONTAIL
    scenarios = _TAIL_SCENARIOS if direction is Kernel.TAIL else _NONTAIL_SCENARIOS
    tuned = [scenarios[0] | extra for extra in _RULE_SCENARIOS.get(rule.name, [])]
    tuned += [scenarios[0] | _INTEGER_SCENARIO] if "dtype" in row else []
    return Plan(
        kernels_of(row),
        scenarios + tuned,
        brief="dtype" in row or bits == 6,
        extra=_extra(direction),
        # Every rule and format has the same loops, and 4-bit codes add to them.
        leads=(rule.name, bits) == ("ocp", 4),
    )


def golden_only_rows(kernels: Mapping[str, Row]) -> Iterator[tuple[str, Row]]:
    """`kernels` has the start of each TYPE's name, and the keys that go with it."""
    widths = {"FP8": {"bits": "8"}, "FP6": {"bits": "6"}, "FP4": {"bits": "4"}}
    widths["INT8"] = {"bits": "8", "dtype": "int8"}
    for rule, (width, keys), start in product(RULES.values(), widths.items(), kernels):
        formats = (fmt for fmt in formats_of_width(int(keys["bits"])) if has_format(keys, fmt))
        if rule.golden_only and any(map(rule.takes, formats)):
            name = f"{start}_{rule.name}_{width}".upper().replace("-", "_")
            yield name, {**kernels[start], "algo": rule.name, **keys}
