"""The rows of `bench --suite quantizers`, and what each should cost."""

from typing import NamedTuple

from mxkit._operators.parts import Options
from mxkit._operators.plans.product_targets import Cycles


class QuantizerRow(NamedTuple):
    title: str
    options: Options
    target: Cycles | None
    """For each element."""
    extension: str = ""
    """What its build adds to `-march`."""


_WIDE: Options = {"shape": (64, 1024), "pattern": "normal"}
_BF16: Options = _WIDE | {"in-dtype": "bf16"}
_MX: Options = _BF16 | {"op": "mx-quant", "algo": "ocp", "dtype": "e4m3"}
_NVFP4: Options = _BF16 | {"op": "nvfp4", "shape": (128, 256)}
_GIVEN: Options = _NVFP4 | {"amax": 4.5}
_DECODE: Options = _WIDE | {"op": "dequantize", "scaling": "mx", "out-dtype": "bf16"}

_NVFP4_ROWS: list[tuple[str, Options, Cycles]] = [
    ("NVFP4 both, amax measured", _NVFP4, (5.3, 2.1)),
    ("NVFP4 rowwise, amax given", _GIVEN | {"outputs": "rowwise"}, (2.9, 1.1)),
    ("NVFP4 columnwise, amax given", _GIVEN | {"outputs": "columnwise"}, (2.5, 1.05)),
    ("NVFP4 2D both, amax given", _GIVEN | {"scaling": "2d"}, (2.9, 1.15)),
]
_AT_TWICE_THE_TARGET: dict[str, Options] = {
    "32x512": {"shape": (32, 512)},
    "512x32": {"shape": (512, 32)},
    "stochastic": {"round": "stochastic"},
}
_OF_FP16: dict[str, Options] = {
    "NVFP4 both from fp16": _NVFP4 | {"in-dtype": "fp16"},
    "dequantise e4m3 to fp16": _DECODE | {"dtype": "e4m3", "out-dtype": "fp16"},
}

ROWS = [
    *(QuantizerRow(*row) for row in _NVFP4_ROWS),
    QuantizerRow("dequantise e4m3 to bf16", _DECODE | {"dtype": "e4m3"}, (1.3, 0.50)),
    QuantizerRow("dequantise MXFP4 to bf16", _DECODE | {"dtype": "e2m1"}, (1.2, 0.42)),
    QuantizerRow("dequantise NVFP4 to bf16", _DECODE | {"scaling": "nvfp4"}, (1.2, 0.42)),
    QuantizerRow("fp8_cast", _BF16 | {"op": "fp8-cast", "generate-state": True}, (2.3, 1.05)),
    QuantizerRow("MX tail to FP8, 256x40", _MX | {"shape": (256, 40)}, (4.8, 1.55)),
    QuantizerRow("MX tail to FP4, ocp", _MX | {"dtype": "e2m1"}, (2.0, 0.68)),
    QuantizerRow("MX tail to FP8, ocp, with Zvfh", _MX, (1.7, 0.58), "zvfh"),
    *(
        QuantizerRow(f"{title}, {name}", options | change, (2 * x60, 2 * p670))
        for name, change in _AT_TWICE_THE_TARGET.items()
        for title, options, (x60, p670) in _NVFP4_ROWS
    ),
    *(
        QuantizerRow(title + suffix, options, None, extension)
        for title, options in _OF_FP16.items()
        for suffix, extension in (("", ""), (", with Zvfh", "zvfh"))
    ),
]
