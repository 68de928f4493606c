"""What `bench` measures: a TYPE's first format, on normally distributed values."""

from collections.abc import Iterator, Sequence

from mxkit._operators.common.plans import BenchSuite, Options, Plan

_SHAPE = (64, 1024)
_CLIFFS: list[Options] = [
    {"pattern": "half-zero"},
    {"pattern": "heavy-tailed"},
    {"shape": (2048, 32)},
    {"shape": (704, 96)},
    {"shape": (1000, 1000)},
]


def of_elements(
    plan: Plan,
    suite: BenchSuite,
    fixed: Options | None = None,
    value_type: str = "in-dtype",
    scaling: Sequence[Options] = ({},),
) -> Iterator[Options]:
    """`value_type` is the option that the standard suite varies; `scaling` varies that suite."""
    base = plan.kernels[0] | {"pattern": "normal"} | (fixed or {}) | plan.direction
    if suite is BenchSuite.STANDARD:
        for dtype in dict.fromkeys(kernel[value_type] for kernel in plan.kernels):
            yield base | {"shape": _SHAPE, value_type: dtype}
    elif suite is BenchSuite.CLIFFS:
        yield from (base | {"shape": _SHAPE} | cliff for cliff in _CLIFFS)
    elif suite is BenchSuite.SCALING:
        shapes = [(512, 256), (4096, 32), (32, 4096), *([] if plan.direction else [(1, 131072)])]
        yield from (base | {"shape": shape} | each for shape in shapes for each in scaling)
