"""The cases of `matmul` that have float scales, by the kind of TYPE that serves them."""

from mxkit._operators.common.plans import Options
from mxkit._operators.matmul.aimed_cases import aimed, shaped
from mxkit._operators.matmul.extra_cases import large, scale_ladders

SCENARIOS: list[Options] = [
    # A panel of 32 columns crosses B's tiles, and A's are wider.
    {"shape": (15, 37, 200), "tile": "5x64", "a-tile": "1x128"},
    {"shape": (130, 133, 130), "pattern": "heavy-tailed"},
    {"shape": (6, 16, 64), "tile": "1x32", "pattern": "corners", "beta": 2.0},
    {"shape": (1, 1, 1)},
]
"""For any two FP8 formats."""

_FP8 = "e4m3/128x128 by e4m3/1x128"
_MXFP4, _NVFP4 = "mxfp4 by int8/1x32", "nvfp4 by int8/1x32"
_ROWS = "int8/1x0 by int8/1x0"

PAIRINGS = {
    "tiled": ["e5m2/5x32/bf16 by e4m3/1x64/fp16"],
    "int8": [_ROWS],
    "mixed": [_NVFP4, "mxfp4 by e4m3/1x128", "e4m3/48x128 by bf16"],
    "packed": [_MXFP4, _FP8],
}
"""The full suite gives each of them every aimed case."""

AIMED = {
    "tiled": [
        # A chunk has the scales of a few k-blocks, and a row has more.
        shaped(_FP8, (1, 160, 700)),
        shaped(_FP8, (2, 33, 13000)),
        shaped("e4m3/48x32/bf16 by e5m2/5x128/fp16", (13, 100, 300)),
        shaped("e5m2/1x128/fp16 by e4m3/1x32/bf16", (1, 70, 330)),
        shaped("e4m3/128x64 by e4m3/48x32", (70, 34, 200)),
        # A whole row is no multiple of 32, nor of the other operand's width.
        shaped("e4m3/1x0 by e4m3/1x0", (9, 40, 333)),
        shaped("e4m3/0x0/bf16 by e4m3fnuz/0x64", (2, 37, 203)),
        shaped("e4m3/1x96 by e4m3/1x250", (5, 33, 250)),
        shaped("e4m3/1x32 by e4m3/1x32", (1, 70, 200), b="rare-scales"),
        shaped("e4m3/1x64/fp16 by e4m3/1x64", (9, 45, 136), b="rare-scales"),
        shaped("e4m3/5x32 by e4m3/1x32/bf16", (40, 17, 136), a="rare-scales"),
        shaped("e5m2/1x32 by e4m3/1x32", (33, 70, 96), a="scale-range", b="scale-range"),
    ],
    "int8": [
        # The sums pass 2^24, and then round.
        *(shaped(_ROWS, (m, 33, 1300), a="largest", b="largest") for m in (2, 7)),
        shaped("int8/1x32/fp16 by int8/1x32", (1, 33, 200)),
    ],
    "mixed": [
        # A float scale has 24 bits, so that a multiply that is fused or out of order shows.
        *(each for name in (_MXFP4, _NVFP4) for each in aimed(name, "1 row", "13 rows")),
        shaped(_MXFP4, (41, 33, 424), a="rare-scales", b="scale-spread"),
        shaped(_NVFP4, (41, 33, 136), a="scale-range", b="scale-range"),
        shaped("nvfp4 by int8/5x0/bf16", (7, 33, 200)),
        shaped("mxfp4 by int8/1x32", (2, 33, 300)) | {"block-size": 128},
        shaped("mxfp4 by e4m3/1x128", (2, 33, 300)),
        shaped("nvfp4 by e4m3/1x32", (2, 33, 136)),
        shaped("e4m3/48x128 by bf16", (3, 70, 300)),
        shaped("e4m3/1x64/fp16 by nvfp4", (1, 33, 200)),
        shaped("fp8 by e4m3/1x64", (5, 33, 200)),
    ],
    "packed": [
        shaped(_MXFP4, (1, 70, 808), a="scale-spread", b="scale-spread"),
        shaped(_NVFP4, (1, 70, 808), b="scale-range"),
        shaped(_FP8, (1, 160, 700)),
        shaped("e5m2/5x32/bf16 by e4m3/1x64", (13, 70, 203)),
        shaped("int8/1x0/fp16 by fp32", (2, 33, 103)),
        shaped("e4m3/48x64 by nvfp4", (9, 70, 200)),
        # A block that is the whole row need not be a multiple of the tile.
        shaped("mxfp8 by e4m3/1x64", (2, 33, 90)) | {"block-size": 96},
    ],
}
"""Those of the smoke suite."""

EXTRA = {
    "tiled": [
        *large("e4m3/1x32 by e4m3/1x64", 1, (2, 17, 66001)),
        *large("e4m3/1x0 by e4m3/1x0", 3, (1, 66001, 3)),
    ],
    "mixed": [
        # The rungs from 2^78 outwards, whose products with B's scales leave the normal range.
        *scale_ladders((_MXFP4, 1), (_MXFP4, 5), ("mxfp4 by e4m3/1x32", 2))[10:],
        # The seed picks the one rare scale that a single row gets.
        *(shaped(_MXFP4, (1, 33, 96), a="rare-scales") | {"seed": seed} for seed in (0, 3)),
    ],
}
