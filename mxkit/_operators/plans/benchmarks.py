"""What `bench` measures: a TYPE's first format, on normally distributed values."""

from collections.abc import Iterator, Sequence

from mxkit._golden.tensor import Shape
from mxkit._operators.parts import BenchSuite, Options, Plan

_SHAPE = (64, 1024)
_CLIFFS: list[Options] = [
    {"pattern": "half-zero"},
    {"pattern": "heavy-tailed"},
    {"shape": (2048, 32)},
    {"shape": (704, 96)},
    {"shape": (1000, 1000)},
]
_PRODUCT_ROWS = {BenchSuite.STANDARD: (128, 1), BenchSuite.SCALING: (128,)}
_PRODUCT_SIDES = (128, 256)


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


def of_products(plan: Plan, suite: BenchSuite) -> Iterator[Options]:
    base = plan.kernels[0] | {"pattern": "normal"}
    return (base | {"shape": (m, *_PRODUCT_SIDES)} for m in _PRODUCT_ROWS.get(suite, ()))


def small_tensor(_: Options) -> Shape:
    return 32, 64


def few_blocks(options: Options) -> Shape:
    return (8, 64) if options.get("axis", -1) in (-1, 1) else (32, 16)


def small_product(options: Options) -> Shape:
    return (1, 16, 64) if options.get("shape") == (1, *_PRODUCT_SIDES) else (16, 16, 32)
