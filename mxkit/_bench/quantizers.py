"""The table of quantisers: the usual calls of each, and of the dequantisers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mxkit._bench.figures import cycles_of, legend, pair, time_unit
from mxkit._operators.common.plans import Options
from mxkit._operators.mx.grouped_cases import UNEVEN
from mxkit._report import table


class QuantizerRow(NamedTuple):
    title: str
    options: Options
    extension: str = ""
    """What its build adds to `-march`."""


_WIDE: Options = {"shape": (64, 1024), "pattern": "normal"}
_BF16: Options = _WIDE | {"in-dtype": "bf16"}
_MX: Options = _BF16 | {"op": "mx-quant", "algo": "ocp", "dtype": "e4m3"}
_NVFP4: Options = _BF16 | {"op": "nvfp4", "shape": (128, 256)}
_GIVEN: Options = _NVFP4 | {"amax": 4.5}
_DECODE: Options = _WIDE | {"op": "dequantize", "scaling": "mx", "out-dtype": "bf16"}
_TILED: Options = _BF16 | {"op": "fp8-tiled"}
_INT8: Options = _TILED | {"dtype": "int8", "tile": "1x32"}
_OF_TILES: dict[str, Options] = {
    "FP8 in tiles of 128x128": _TILED | {"tile": "128x128", "shape": (256, 256)},
    "FP8 in tiles of 1x128": _TILED | {"tile": "1x128"},
    "FP8 in tiles of a row": _TILED | {"tile": "1x0"},
    "int8 in tiles of 1x32": _INT8,
    "int8 in tiles of 1x32, from fp32": _INT8 | {"in-dtype": "fp32"},
    "int8 in tiles of 1x32, from fp32, 1x1024": _INT8 | {"in-dtype": "fp32", "shape": (1, 1024)},
}
_OF_NVFP4: dict[str, Options] = {
    "NVFP4 both, amax measured": _NVFP4,
    "NVFP4 rowwise, amax given": _GIVEN | {"outputs": "rowwise"},
    "NVFP4 columnwise, amax given": _GIVEN | {"outputs": "columnwise"},
    "NVFP4 2D both, amax given": _GIVEN | {"scaling": "2d"},
}
_DUAL: Options = _MX | {"op": "mx-dual"}
_TOKENS: Options = _MX | {"shape": (512, 1024)}
_ALONG: Options = _TOKENS | {"scale-layout": "swizzled"}
_DOWN: Options = _TOKENS | {"axis": 0, "scale-layout": "interleaved"}
_ROTATED: Options = _NVFP4 | {"rotate": "hadamard"}
_OF_TRAINING: dict[str, Options] = {
    "MX dual to FP8": _DUAL,
    "MX dual to FP8, tiles of 32x32": _DUAL | {"scaling": "2d"},
    "MX dual to FP4": _DUAL | {"dtype": "e2m1"},
    "MX tail to FP8, swizzled, 512x1024": _ALONG,
    "MX tail to FP8, 8 uneven groups, 512x1024": _ALONG | {"group-ends": UNEVEN},
    "MX non-tail to FP8, interleaved, 512x1024": _DOWN,
    "MX non-tail to FP8, 8 uneven groups, 512x1024": _DOWN | {"group-ends": UNEVEN},
    "NVFP4 both, rotated, amaxes measured": _ROTATED,
    "NVFP4 both, rotated, stochastic": _ROTATED | {"round": "stochastic"},
}
_SLOWER: dict[str, Options] = {
    "32x512": {"shape": (32, 512)},
    "512x32": {"shape": (512, 32)},
    "stochastic": {"round": "stochastic"},
}
_OF_FP16: dict[str, Options] = {
    "NVFP4 both from fp16": _NVFP4 | {"in-dtype": "fp16"},
    "dequantise e4m3 to fp16": _DECODE | {"dtype": "e4m3", "out-dtype": "fp16"},
}

ROWS = [
    *(QuantizerRow(*row) for row in _OF_NVFP4.items()),
    QuantizerRow("dequantise e4m3 to bf16", _DECODE | {"dtype": "e4m3"}),
    QuantizerRow("dequantise MXFP4 to bf16", _DECODE | {"dtype": "e2m1"}),
    QuantizerRow("dequantise NVFP4 to bf16", _DECODE | {"scaling": "nvfp4"}),
    QuantizerRow("fp8_cast", _BF16 | {"op": "fp8-cast", "generate-state": True}),
    *(QuantizerRow(*row) for row in _OF_TILES.items()),
    *(QuantizerRow(*row) for row in _OF_TRAINING.items()),
    QuantizerRow("MX tail to FP8, 256x40", _MX | {"shape": (256, 40)}),
    QuantizerRow("MX tail to FP4, ocp", _MX | {"dtype": "e2m1"}),
    QuantizerRow("MX tail to FP8, ocp, with Zvfh", _MX, "zvfh"),
    *(
        QuantizerRow(f"{title}, {name}", options | change)
        for name, change in _SLOWER.items()
        for title, options in _OF_NVFP4.items()
    ),
    *(
        QuantizerRow(title + suffix, options, extension)
        for title, options in _OF_FP16.items()
        for suffix, extension in (("", ""), (", with Zvfh", "zvfh"))
    ),
]


def quantizers_table(results: Sequence[dict[str, Any]]) -> str:
    if not results:
        return ""
    rows = [["call", time_unit(results[0]), "floor"]]
    for result in results:
        rows.append([result["name"], *(pair(cycles_of(result, of)) for of in ("kernel", "floor"))])
    return f"{table(rows)}\n{legend(results[0], 'an element')}"
