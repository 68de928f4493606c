"""The rows of `bench --suite products`: a pairing, and MxNxK."""

from collections.abc import Iterator, Mapping

from mxkit._golden.tensor import Shape
from mxkit._operators.common.plans import Options
from mxkit._operators.matmul.pairings import PACKED, pairing

_ONE_ROW, _MANY_ROWS = (1, 256, 1024), (32, 128, 256)
_AT_ONE_ROW = (
    *("mxfp4 by mxint8", "mxfp4 by mxfp4", "nvfp4 by mxint8", "nvfp4 by nvfp4"),
    *("mxfp4 by mxfp8", "mxfp4 by bf16", "mxfp8 by mxfp8", "fp8 by fp8"),
)
_AT_MANY_ROWS = ("mxfp4 by mxint8", "mxfp4 by mxfp4", "nvfp4 by nvfp4")
_FLOAT_SCALED = ("mxfp4 by int8/1x32", "nvfp4 by int8/1x32", "e4m3/128x128 by e4m3/1x128")
HEADLINE: list[tuple[str, Shape]] = [
    *((name, _ONE_ROW) for name in (*_AT_ONE_ROW, *_FLOAT_SCALED)),
    *((name, _MANY_ROWS) for name in (*_AT_MANY_ROWS, *_FLOAT_SCALED)),
]
"""The standard suite has these too."""

SERIES: list[tuple[str, Shape]] = [
    (name, (m, 128, 256))
    for name in ("mxfp4 by mxint8", "mxfp4 by bf16", "fp8 by fp8")
    for m in (1, 2, 3, 4, 8, 16)
]
"""These show how the cost falls as rows are added."""

ON_SEVERAL_PES = ("mxfp4 by mxint8", _ONE_ROW)

GROUPED: list[tuple[str, Shape, str]] = [
    ("mxfp4 by mxint8", (8, 128, 256), "1,2,3,4,5,6,7,8"),
    ("mxfp4 by mxint8", (32, 128, 256), "1,1,17,20,20,28,32,32"),
]
"""With the groups' ends. `SERIES` has each group as a plain product. The first runs on several
PEs too."""

_WITH_OUTLIERS = ("mxfp4 by mxint8", "mxfp4 by mxfp8", "mxfp8 by mxfp8")


def cases() -> Iterator[Options]:
    rows = [
        pairing(name) | {"shape": shape, "pattern": "normal"}
        for name, shape in [*HEADLINE, *SERIES]
    ]
    rows += [
        pairing(name) | {"shape": shape, "pattern": "normal", "group-ends": ends}
        for name, shape, ends in GROUPED
    ]
    outliers = {"shape": _ONE_ROW, "pattern": "outliers", "b-pattern": "normal"}
    for row in [*rows, *(pairing(name) | outliers for name in _WITH_OUTLIERS)]:
        yield from (row | PACKED, row)


def bare_loop(recipe: Mapping[str, object]) -> str:
    """The instruction that limits a matrix multiply, as drivers/yardstick.cpp names it."""
    in_integers = recipe.get("b-dtype") == "e2m1" and recipe["a-dtype"] in ("e2m1", "int8", "e4m3")
    return "vwmacc" if in_integers else "vfmacc"
