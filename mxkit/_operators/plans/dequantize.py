"""The cases of `dequantize`."""

from functools import partial

from mxkit._golden.choices import Scaling, built_in
from mxkit._golden.formats import E2M1, ELEMENT_FORMATS, FLT_MAX, VALUE_FORMATS
from mxkit._operators.drivers import has_format
from mxkit._operators.parts import Options, Plan, Plans, Row
from mxkit._operators.plans import benchmarks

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


def _checks(row: Row) -> Plan:
    is_mx = row["scaling"] == str(Scaling.MX)
    kernels = [
        {"scaling": row["scaling"], "dtype": fmt.name, "out-dtype": out}
        for fmt in (built_in(ELEMENT_FORMATS.values()) if is_mx else [E2M1])
        if has_format(row, fmt)
        for out in VALUE_FORMATS
    ]
    scenarios = _MX_SCENARIOS if is_mx else _NVFP4_SCENARIOS
    if is_mx and has_format(row, E2M1):
        to_bf16 = {"dtype": E2M1.name, "out-dtype": "bf16"}
        scenarios = scenarios + [each | to_bf16 for each in _MXFP4_SCENARIOS]
    return Plan(
        kernels, [each | {"poison-padding": True} for each in scenarios], brief="dtype" in row
    )


DEQUANTIZE = Plans(
    _checks, partial(benchmarks.of_elements, value_type="out-dtype"), benchmarks.small_tensor
)
