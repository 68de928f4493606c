"""The cases of `dequantize`."""

from collections.abc import Iterable
from itertools import cycle

from mxkit._golden.choices import built_in
from mxkit._golden.formats import E2M1, FLT_MAX, VALUE_FORMATS, Format
from mxkit._golden.scalings import SCALINGS
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._operators.common.plans import Options, Plan, Row, has_format

# Without a pattern, the first shape of each list holds every code under every scale.
_MX_SCENARIOS: list[Options] = [
    {"shape": (256, 256)},
    {"shape": (64, 1024), "axis": 0, "scale-layout": "interleaved"},
    {"shape": (131, 71), "scale-layout": "swizzled", "seed": 100},
    {"shape": (3, 4500), "block-size": 96, "scale-layout": "dense", "pattern": "corners"},
    {
        "shape": (2, 300, 3, 7),
        "axis": 1,
        "block-size": 128,
        "scale-layout": "swizzled",
        "pattern": "corners",
    },
    {"shape": (70, 45), "axis": 0, "seed": 200},
    {"shape": (2, 200, 37), "axis": 1, "scale-layout": "interleaved", "seed": 100},
    {"shape": (3, 2100), "block-size": 1024, "seed": 120},
    {"shape": (131, 295), "scale-layout": "swizzled"},
]
_MXFP4_SCENARIOS: list[Options] = [
    # From this first scale, a run of blocks ends one beyond those that the integer path serves.
    {"shape": (1, 8501), "seed": 6},
    {"shape": (2, 2101), "pattern": "corners"},
]
_NVFP4_SCENARIOS: list[Options] = [
    {"shape": (64, 64), "amax": 3.7},
    {"shape": (64, 64), "scale-layout": "dense"},
    {"shape": (64, 64), "amax": 1e37, "scale-layout": "swizzled"},
    {"shape": (64, 64), "amax": 1e-37},
    {"shape": (131, 37), "scale-layout": "swizzled", "pattern": "normal"},
    {"shape": (2, 4500), "amax": "inf"},
    *({"shape": (64, 65), "amax": amax, "out-dtype": "fp32"} for amax in (3.7, 1e37, 1e-37)),
    # The last amax that times 448 is finite; and those under which results are ties.
    {"shape": (64, 64), "amax": float(FLT_MAX) / 448, "out-dtype": "fp32"},
    {"shape": (64, 64), "amax": 2688 * (1 + 2**-6), "out-dtype": "bf16"},
    {"shape": (64, 64), "amax": 2688 * (1 + 2**-9), "out-dtype": "fp16"},
]


_OUT_TYPES = each_of("out-dtype", *VALUE_FORMATS)
_PATTERNS: list[Options] = [{"seed": 250}, *each_of("pattern", "nonfinite", "corners")]
_TENSOR_SCALES: list[Options] = [{}, {}, *each_of("tensor-multiplier", 0.013, 2.0**-20, 3e30)]
_LARGE: list[Options] = [
    {"shape": (17, 66001), "scale-layout": "swizzled", "pe": 1},
    {"shape": (66001, 3), "pe": 3},
]
_MX_EXTRA: list[Options] = [
    *in_pairs(
        [
            *each_of("shape", (2, 3), (259, 161)),
            *({"shape": shape, "axis": 0} for shape in ((97, 259), (129, 1))),
            {"shape": (3, 97, 2, 5), "axis": 1},
        ],
        each_of("scale-layout", "compact", "dense", "swizzled", "interleaved"),
        each_of("block-size", 32, 128, 32, 96),
        each_of("dtype", "e2m1", "e4m3", "e2m1", "e5m2", "e3m2"),
        [out | scale for out, scale in zip(cycle(_OUT_TYPES), _TENSOR_SCALES, strict=False)],
        _PATTERNS,
    ),
    # The shortcuts to bf16 take long rows, and know of no tensor scale.
    *(
        {"shape": (3, 520), "dtype": name, "out-dtype": "bf16", "tensor-multiplier": 0.013}
        for name in ("e2m1", "e4m3")
    ),
    # Rows of whole blocks are joined, though padding parts their scales.
    *({"shape": shape, "scale-layout": "compact"} for shape in ((67, 96), (7, 288))),
    *(each | {"dtype": "e2m1"} for each in (*_LARGE, {"shape": (17, 66001), "axis": 0, "pe": 3})),
]
_NVFP4_EXTRA: list[Options] = [
    *in_pairs(
        each_of("shape", (2, 3), (259, 81), (3, 2049)),
        each_of("scale-layout", "padded", "dense", "swizzled"),
        _OUT_TYPES,
        [{"amax": 3.7}, *_TENSOR_SCALES[2:4]],
    ),
    *({"shape": shape, "scale-layout": "padded"} for shape in ((67, 48), (7, 144))),
    *_LARGE,
]
# Without a pattern, every code meets scales of all kinds.
_TILED_SCENARIOS: list[Options] = [
    {"shape": (96, 352), "tile": "1x32"},
    {"shape": (260, 300), "pattern": "normal"},
    # Rows of one tile, joined or apart, whose scales may change within a group of 32.
    {"shape": (41, 50), "tile": "3x0", "scale-dtype": "bf16"},
    {"shape": (70, 48), "tile": "2x0", "scale-dtype": "fp16", "tensor-multiplier": 0.013},
    {"shape": (33, 70), "tile": "0x0", "pattern": "corners"},
    # Spans that start within a tile, and tiles that are wider than a span.
    {"shape": (5, 4500), "tile": "2x96", "scale-dtype": "fp16", "pattern": "normal"},
    {"shape": (3, 2100), "tile": "2x700", "pattern": "normal"},
    {"shape": (4, 1100), "tile": "1x511", "scale-dtype": "bf16", "pattern": "normal"},
    # Narrow tiles, and rows whose last tile is cut short.
    {"shape": (7, 600), "tile": "0x1", "scale-dtype": "fp16"},
    {"shape": (37, 259), "tile": "1x1", "out-dtype": "fp32", "dtype": "int8"},
    {"shape": (37, 259), "tile": "1x1", "out-dtype": "fp32", "dtype": "e5m2fnuz"},
    {"shape": (2, 9, 131), "tile": "4x3", "tensor-multiplier": 3e30},
    {"shape": (9, 100), "tile": "1x64", "pattern": "zeros"},
]
_TILED_EXTRA: list[Options] = [
    *in_pairs(
        each_of("shape", (2, 3), (67, 96), (131, 45), (3, 4224)),
        each_of("tile", "1x32", "5x48", "1x0", "0x64", "1x3"),
        each_of("scale-dtype", *VALUE_FORMATS),
        each_of("dtype", "e4m3", "int8", "e5m2"),
        _OUT_TYPES,
        _TENSOR_SCALES,
    ),
    {"shape": (17, 66001), "tile": "2x1", "pattern": "normal", "pe": 1},
    {"shape": (66001, 3), "tile": "1x2", "pattern": "normal", "pe": 3},
]


def _kernels(row: Row, formats: Iterable[Format]) -> list[Options]:
    return [
        {"scaling": row["scaling"], "dtype": fmt.name, "out-dtype": out}
        for fmt in built_in(formats)
        for out in VALUE_FORMATS
    ]


def _poisoned(cases: list[Options]) -> list[Options]:
    return [each | {"poison-padding": True} for each in cases]


def plan_of(row: Row) -> Plan:
    """A scaling gets the cases of the one that it resembles, without those that it cannot have."""
    scaling = SCALINGS[row["scaling"]]
    if scaling.has_tiles:
        of_tiles = (fmt for fmt in scaling.formats if fmt.bits == 8)
        return Plan(_kernels(row, of_tiles), _TILED_SCENARIOS, extra=_TILED_EXTRA)
    formats = [fmt for fmt in scaling.formats if has_format(row, fmt)]
    kernels = _kernels(row, formats)
    if scaling.has_fp8_scales:
        return Plan(
            kernels,
            _poisoned(_NVFP4_SCENARIOS),
            extra=_poisoned(_NVFP4_EXTRA),
            changes_with_vlen=True,
        )
    if "dtype" in row:
        extra = [each | {"dtype": row["dtype"]} for each in _poisoned(_MX_EXTRA)]
        return Plan(kernels, _poisoned(_MX_SCENARIOS), brief=True, extra=extra, leads=False)
    to_bf16 = [each | {"dtype": E2M1.name, "out-dtype": "bf16"} for each in _MXFP4_SCENARIOS]
    return Plan(
        kernels,
        _poisoned(_MX_SCENARIOS + to_bf16),
        extra=_poisoned(_MX_EXTRA),
        changes_with_vlen=True,
    )
