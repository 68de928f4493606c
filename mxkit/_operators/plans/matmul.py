"""The cases of `matmul`."""

from mxkit._golden.choices import Scaling, built_in
from mxkit._golden.formats import E2M1, ELEMENT_FORMATS, FP8_FORMATS, VALUE_FORMATS
from mxkit._golden.matmul import RESULT_FORMATS, SCALING
from mxkit._operators.parts import Options, Plan, Plans, Row
from mxkit._operators.plans import benchmarks

_SCENARIOS: list[Options] = [
    {"shape": (15, 37, 70)},
    {
        "shape": (1, 70, 96),
        "alpha": 0.3,
        "beta": -1.5,
        "scale-c": 0.7,
        "scale-d": 0.11,
        "generate-bias": True,
    },
    {"shape": (14, 1, 33), "beta": 1.0, "pattern": "heavy-tailed"},
    {"shape": (7, 133, 5), "generate-bias": True, "pattern": "finite"},
    {"shape": (6, 16, 64), "pattern": "corners", "beta": 2.0},
    {"shape": (1, 1, 1)},
    # Narrower results would round away a step that is fused or out of order.
    {"shape": (13, 20, 100), "out-dtype": "fp32", "alpha": 0.3, "beta": 0.3, "scale-c": 0.7},
    {"shape": (5, 9, 200), "out-dtype": "fp32", "pattern": "heavy-tailed", "generate-bias": True},
    {"shape": (40, 9, 33), "out-dtype": "fp32", "pattern": "nonfinite"},
    {"shape": (3, 2, 40)},
    *(
        {"shape": (24, 33, 3), "out-dtype": out, "beta": 0.75, "c-pattern": "corners"}
        for out in VALUE_FORMATS
    ),
    *(
        {"shape": (12, 24, 2), "out-dtype": out, "pattern": pattern, "alpha": alpha, "beta": beta}
        for out, pattern, alpha, beta in (
            ("bf16", "ties", 1.0, 0.0),
            ("bf16", "normal", 2.0**-128, 2.0**-130),
            ("bf16", "corners", 2.0**120, 1.0),
            ("fp16", "ties", 1.0625, 0.0),
            ("fp16", "normal", 2.0**-15, 2.0**-16),
            ("fp16", "corners", 2.0**12, 1.0),
            ("e4m3", "corners", 1.0, 1.0),
        )
    ),
]
_SCALING_SCENARIOS: dict[Scaling, list[Options]] = {
    Scaling.TENSOR: [
        {"scale-a": 0.013, "scale-b": 3.0},
        {"b-kernel": "nontail"},
        {"alpha": 0.3, "scale-a": 0.013, "scale-b": 0.7, "out-dtype": "fp32"},
    ],
    Scaling.MX: [
        {"a-scale-layout": "swizzled", "b-scale-layout": "interleaved", "b-kernel": "nontail"},
        {
            "a-scale-layout": "dense",
            "b-scale-layout": "swizzled",
            "a-kernel": "nontail",
            "block-size": 64,
        },
        {"shape": (2, 133, 300), "b-scale-layout": "swizzled", "b-kernel": "nontail"},
        # A block's sum times its scales is inexact only beyond fp32's normal range.
        *(
            {"shape": shape, "a-dtype": "e4m3", "b-dtype": "e4m3", "out-dtype": "fp32"}
            | {"pattern": of_a, "b-pattern": of_b}
            for shape, of_a, of_b in (
                ((48, 40, 96), "tiny", "heavy-tailed"),
                ((24, 20, 96), "huge", "normal"),
            )
        ),
    ],
    Scaling.NVFP4: [{"a-scale-layout": "swizzled", "b-scale-layout": "dense"}],
}
_FORMATS = {
    Scaling.TENSOR: FP8_FORMATS,
    Scaling.MX: tuple(fmt for fmt in ELEMENT_FORMATS.values() if not fmt.is_integer),
    Scaling.NVFP4: (E2M1,),
}


def _checks(row: Row) -> Plan:
    scaling = SCALING.parse(row["scaling"])
    formats, results = built_in(_FORMATS[scaling]), built_in(RESULT_FORMATS)
    kernels = [
        {
            "scaling": str(scaling),
            "a-dtype": formats[index % len(formats)].name,
            "b-dtype": formats[(index + index // 2) % len(formats)].name,
            "out-dtype": results[index % len(results)].name,
        }
        for index in range(max(len(formats), len(results)))
    ]
    extras = [_SCENARIOS[0] | extra for extra in _SCALING_SCENARIOS[scaling]]
    return Plan(kernels, [each | {"poison-padding": True} for each in _SCENARIOS + extras])


MATMUL = Plans(_checks, benchmarks.of_products, benchmarks.small_product)
