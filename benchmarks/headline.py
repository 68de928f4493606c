"""The main rows of the README, in modelled cycles. MXKIT_COMPILER and MXKIT_MARCH choose the build.

scripts/setup toolchain emulator bench python
MXKIT_COMPILER=gcc PYTHONPATH=packaging/import-root build/venv/bin/python benchmarks/headline.py
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import mxkit

_WIDE = {"shape": (64, 1024), "in_dtype": "bf16"}
_DUAL = _WIDE | {"type": "DUAL_OCP_FP8", "dtype": "e4m3"}
_NVFP4 = _WIDE | {"shape": (128, 256), "outputs": "both", "amax": "auto"}
_BACK = {"op": "dequantize", "shape": (64, 1024), "out_dtype": "bf16"}
_ONE_ROW = {"op": "matmul", "shape": (1, 256, 1024)}
_BY_MXINT8 = _ONE_ROW | {"a_scaling": "mx", "a_dtype": "int8"}
_BY_TILES = _ONE_ROW | {"type": "MATMUL_PACKED", "b_kernel": "packed", "a_scaling": "tiled"}
_BY_INT8 = _BY_TILES | {"a_dtype": "int8", "a_tile": "1x32", "b_dtype": "e2m1"}
_ROWS: dict[str, dict[str, Any]] = {
    **{
        f"To {name}, {kernel}": _WIDE | {"dtype": dtype, "type": f"{kernel.upper()}_OCP_{name[2:]}"}
        for name, dtype in (("MXFP8", "e4m3"), ("MXFP4", "e2m1"))
        for kernel in ("tail", "nontail")
    },
    "To MXFP8, dual": _DUAL | {"scaling": "1d"},
    "To MXFP8, dual in tiles": _DUAL | {"scaling": "2d"},
    "To NVFP4": _NVFP4 | {"type": "NVFP4"},
    "To NVFP4, rotated": _NVFP4 | {"type": "NVFP4_ROTATED"},
    "To FP8": _WIDE | {"op": "fp8-cast", "generate_state": True},
    "To FP8 in tiles": _WIDE | {"op": "fp8-tiled", "shape": (256, 256), "tile": "128x128"},
    "To int8 in tiles": _WIDE | {"op": "fp8-tiled", "dtype": "int8", "tile": "1x32"},
    "From MXFP8": _BACK | {"scaling": "mx", "dtype": "e4m3"},
    "From MXFP4": _BACK | {"scaling": "mx", "dtype": "e2m1"},
    "From NVFP4": _BACK | {"scaling": "nvfp4"},
    **{
        f"{name} by MXINT8, {storage}": _BY_MXINT8
        | {"scaling": scaling, "b_dtype": "e2m1", "b_kernel": kernel}
        for name, scaling in (("MXFP4", "mx"), ("NVFP4", "nvfp4"))
        for storage, kernel in (("packed", "packed"), ("as stored", "tail"))
    },
    "MXFP4 by int8, packed": _BY_INT8 | {"scaling": "mx"},
    "NVFP4 by int8, packed": _BY_INT8 | {"scaling": "nvfp4"},
    "FP8 by FP8 in tiles, packed": _BY_TILES
    | {
        "scaling": "tiled",
        "a_dtype": "e4m3",
        "b_dtype": "e4m3",
        "tile": "128x128",
        "a_tile": "1x128",
    },
}


def measured(name: str) -> str:
    result = mxkit.bench(**_ROWS[name], pattern="normal", kernel_only=True, jobs=1).results[0]
    cycles = (f"{costs['kernel']['cycles']:.3f}" for costs in result["cores"].values())
    return f"{name:28} {' / '.join(cycles)}"


if __name__ == "__main__":
    names = [name for name in _ROWS if all(word in name for word in sys.argv[1:])]
    with ProcessPoolExecutor() as workers:
        for line in workers.map(measured, names):
            print(line, flush=True)
