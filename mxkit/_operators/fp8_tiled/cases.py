"""The cases of `fp8-tiled`."""

from itertools import product

from mxkit._golden.formats import FP8_FORMATS, VALUE_FORMATS
from mxkit._golden.tensor import Shape
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._operators.common.plans import Options, Plan

KERNEL_FORMATS = (*(fmt.name for fmt in FP8_FORMATS), "int8")
_SCALE_TYPES = ("fp32", "bf16", "fp16")

_KERNELS: list[Options] = [
    {
        "dtype": dtype,
        "in-dtype": in_dtype,
        "scale-dtype": _SCALE_TYPES[(row + column) % 3],
        "tile": "128x128",
    }
    for (row, dtype), (column, in_dtype) in product(
        enumerate(KERNEL_FORMATS), enumerate(VALUE_FORMATS)
    )
]
_KERNELS.append(_KERNELS[0] | {"dtype": "int8"})


def _case(shape: Shape, tile: str, pattern: str, in_dtype: str | None = None) -> Options:
    options = {"shape": shape, "tile": tile, "pattern": pattern}
    return options | ({"in-dtype": in_dtype} if in_dtype else {})


_ARITHMETIC = [
    _case((41, 230), "1x32", "float-scales"),
    *(
        _case((40, 256), "1x32", "float-scales", "fp32") | {"dtype": dtype, "scale-dtype": scales}
        for dtype, scales in product(("e5m2", "int8"), _SCALE_TYPES)
    ),
    *(_case((9, 400), "1x32", "corners", in_dtype) for in_dtype in VALUE_FORMATS),
    # One rare tile among ordinary ones, and one whose rows each have a NaN.
    _case((6, 300), "2x48", "corners"),
    _case((2, 3), "128x128", "nonfinite"),
    _case((129, 1), "128x128", "zeros"),
]
_MAXIMA = [
    # One row of tiles: folded by groups of 32, or reduced at each width of vector.
    _case((3, 4300), "1x128", "outliers", "bf16"),
    _case((2, 4200), "1x96", "outliers", "fp16"),
    _case((1, 4200), "1x32", "outliers", "bf16"),
    *(_case((5, 333), tile, "outliers") for tile in ("1x16", "1x17", "1x50", "1x160")),
    _case((3, 700), "1x128", "outliers", "fp32"),
    # Several rows: by columns, with several tiles in a patch or several strips in a tile.
    _case((130, 400), "128x128", "outliers"),
    _case((7, 600), "3x32", "outliers", "bf16"),
    _case((9, 1200), "4x550", "outliers"),
    # Tiles that share a vector.
    _case((5, 700), "1x15", "outliers"),
    _case((7, 301), "0x1", "normal"),
    _case((10, 500), "3x7", "corners"),
]
_SHARES = [
    # Tiles that join into one row, unless the rows have gaps.
    _case((70, 40), "1x0", "outliers"),
    _case((70, 40), "16x0", "outliers"),
    # PEs share one tile: along a row, across rows or columns, and with nothing for one of them.
    _case((1, 5000), "1x0", "outliers"),
    _case((100, 90), "128x128", "normal"),
    _case((19, 300), "0x0", "normal"),
    _case((36, 39), "20x20", "normal"),
    _case((20, 61), "20x20", "normal"),
    _case((1, 2), "1x1", "normal"),
]
_TOGETHER = in_pairs(
    each_of("tile", "1x32", "1x0", "128x128", "5x3", "2x300"),
    each_of("shape", (1, 1024), (33, 70), (3, 5, 301), (260, 17)),
    each_of("pattern", "float-scales", "corners", "tiny", "huge", "random-bits"),
    each_of("dtype", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "int8"),
    each_of("in-dtype", *VALUE_FORMATS),
    each_of("scale-dtype", *_SCALE_TYPES),
)
_LARGE = [
    _case((17, 66001), "128x128", "normal") | {"pe": 3},
    _case((66001, 3), "1x0", "normal") | {"pe": 4},
    _case((2, 66001), "1x0", "nonfinite") | {"pe": 1},
]

PLAN = Plan(
    _KERNELS,
    _ARITHMETIC + _MAXIMA + _SHARES,
    further=_TOGETHER,
    extra=_LARGE,
    changes_with_vlen=True,
)
