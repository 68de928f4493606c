"""The cases of `fp8-cast` and `fp8-dot`."""

from collections.abc import Sequence

from mxkit._golden.formats import VALUE_FORMATS
from mxkit._golden.tensor import Shape
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._operators.common.plans import Options, Plan
from mxkit._operators.fp8.recipe import Genre

_KERNELS: list[Options] = [
    {"genre": str(genre), "gradient": gradient, "in-dtype": in_dtype}
    for genre in Genre
    for gradient in (False, True)
    for in_dtype in VALUE_FORMATS
]
_STATES: list[Options] = [
    {"generate-state": True},
    {"pattern": "ties", "history-length": 1},
    {"generate-state": True, "pattern": "corners", "history-length": 2},
    {"generate-state": True, "pattern": "heavy-tailed", "history-length": 17},
]
_HISTORIES: list[Options] = [
    {"history-peak": peak, "seed": seed, "history-length": 3 + 67 * (seed % 3)}
    for seed, peak in enumerate((2.7, 0.31, 0.0, "inf", "nan", 1e-41, 3.4028235e38, 2e-36, "nan"))
]


def _scenarios(*shapes: Shape) -> list[Options]:
    """The last but one shape also meets each kind of history, and each type's rare values."""
    rare = [
        {"in-dtype": name, "pattern": pattern, "history-peak": peak}
        for name in VALUE_FORMATS
        for pattern, peak in (("nonfinite", 5.0), ("tiny", 1e-3 if name == "fp16" else 3e-36))
    ]
    # Only under a large scale does Inf differ from the value after fp16's largest.
    rare.append({"in-dtype": "fp16", "pattern": "nonfinite", "history-peak": 1e7})
    # Under such a scale the kernel divides.
    extreme: Options = {"in-dtype": "fp32", "history-peak": 3e-25}
    rare += [extreme | {"pattern": pattern} for pattern in ("nonfinite", "per-tensor")]
    rare.append({"history-peak": 0.0, "old-scale": "inf"})
    return [
        *({"shape": shape} | state for shape, state in zip(shapes, _STATES, strict=True)),
        *({"shape": shapes[-2]} | each for each in _HISTORIES + rare),
    ]


_EDGE_SCALES = [
    *(2.0**power * factor for power in (-64, 64) for factor in (1 - 2**-23, 1, 1 + 2**-22)),
    *(2.0**power * 1.2345678 for power in (-126, -120, -112, -104, -96, -84, 100, 118, 127)),
]
"""From 2^-64 to 2^64 the cast multiplies instead of dividing. Far outside, that changes codes."""


def _extra(edge_scales: Sequence[float], *shapes: Shape) -> list[Options]:
    """The last shape meets the scales."""
    histories = [*each_of("history-length", 1), {"history-peak": "nan", "old-scale": 3e-25}]
    together = in_pairs(each_of("shape", *shapes), each_of("pattern", "nonfinite"), histories)
    given = {"shape": shapes[-1], "in-dtype": "fp32", "history-peak": 0.0}
    return together + [given | {"old-scale": scale} for scale in edge_scales]


def cast_plan() -> Plan:
    peaks = [{"shape": (5, 39), "generate-state": True, "seed": seed} for seed in range(12)]
    large: list[Options] = [
        {"shape": (17, 66001), "pattern": "normal", "pe": 1},
        {"shape": (66001, 3), "history-peak": 2.7, "history-length": 66001, "pe": 3},
    ]
    all_zeros: Options = {"shape": (1, 3), "pattern": "zeros", "seed": 1, "in-dtype": "bf16"}
    scenarios = _scenarios((33, 70), (16, 256), (3, 5, 301), (1, 3)) + peaks
    extra = [*_extra(_EDGE_SCALES, (2, 3), (3, 1025)), all_zeros, *large]
    return Plan(_KERNELS, scenarios, extra=extra)


def dot_plan() -> Plan:
    results = list(VALUE_FORMATS)
    kernels = [
        kernel | {"out-dtype": results[(index + index // 3) % 3]}
        for index, kernel in enumerate(_KERNELS)
    ]
    # Under the fresh state's scale of 1, short sums are exact and their rounding meets ties.
    ties = [{"shape": (40, 40, 3), "pattern": "normal", "out-dtype": out} for out in results[:2]]
    scenarios = _scenarios((9, 37, 70), (1, 70, 33), (7, 5, 64), (1, 1, 1)) + ties
    large: list[Options] = [
        {"shape": (17, 4096, 4), "pattern": "normal", "pe": 3},
        {"shape": (1, 2, 66001), "pattern": "normal", "pe": 1},
    ]
    return Plan(
        kernels, scenarios, extra=_extra(_EDGE_SCALES[1::3], (2, 2, 3), (3, 5, 129)) + large
    )
