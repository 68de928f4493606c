"""The cases of `fp8-cast` and `fp8-dot`."""

from mxkit._golden.delayed import Genre
from mxkit._golden.formats import VALUE_FORMATS
from mxkit._golden.tensor import Shape
from mxkit._operators.parts import Options, Plan, Plans, Row
from mxkit._operators.plans import benchmarks

_KERNELS: list[Options] = [
    {"genre": str(genre), "gradient": gradient, "in-dtype": in_dtype}
    for genre in Genre
    for gradient in (False, True)
    for in_dtype in VALUE_FORMATS
]
_STATES: list[Options] = [
    {"generate-state": True, "pattern": "normal"},
    {"pattern": "ties", "history-length": 1},
    {"generate-state": True, "pattern": "corners", "history-length": 2},
    {"generate-state": True, "pattern": "heavy-tailed", "history-length": 17},
]


def _scenarios(*shapes: Shape) -> list[Options]:
    return [{"shape": shape} | state for shape, state in zip(shapes, _STATES, strict=True)]


def _cast_checks(_: Row) -> Plan:
    return Plan(_KERNELS, _scenarios((33, 70), (16, 256), (3, 5, 301), (1, 3)))


def _dot_checks(_: Row) -> Plan:
    results = list(VALUE_FORMATS)
    kernels = [
        kernel | {"out-dtype": results[(index + index // 3) % 3]}
        for index, kernel in enumerate(_KERNELS)
    ]
    return Plan(kernels, _scenarios((9, 37, 70), (1, 70, 33), (7, 5, 64), (1, 1, 1)))


CAST = Plans(_cast_checks, benchmarks.of_elements, benchmarks.small_tensor)
DOT = Plans(_dot_checks, benchmarks.of_products, benchmarks.small_product)
