"""The cases of `matmul`."""

from itertools import cycle

from mxkit._golden import scalings
from mxkit._golden.choices import built_in
from mxkit._golden.formats import FP8_FORMATS, VALUE_FORMATS
from mxkit._golden.patterns import probing
from mxkit._golden.scalings import Scaling
from mxkit._operators.common.plans import Options, Plan, Row
from mxkit._operators.matmul import tiled_cases
from mxkit._operators.matmul.aimed_cases import aimed
from mxkit._operators.matmul.extra_cases import large, longest_sums, rare_pairs, scale_ladders
from mxkit._operators.matmul.grouped_cases import grouped_plan
from mxkit._operators.matmul.pairings import PACKED, pairing
from mxkit._operators.matmul.recipe import RESULT_FORMATS, SCALING
from mxkit._operators.matmul.summing import ACCUMULATOR

_SCENARIOS: list[Options] = [
    {"shape": (15, 37, 70)},
    {"shape": (6, 16, 64), "pattern": "corners", "beta": 2.0},
    {"shape": (5, 9, 200), "out-dtype": "fp32", "pattern": "heavy-tailed", "generate-bias": True},
    {"shape": (1, 1, 1)},
]
_GENERAL: list[Options] = [
    {
        "shape": (1, 70, 96),
        "alpha": 0.3,
        "beta": -1.5,
        "scale-c": 0.7,
        "generate-bias": True,
    },
    {"shape": (14, 1, 33), "beta": 1.0, "pattern": "heavy-tailed"},
    {"shape": (7, 133, 5), "generate-bias": True, "pattern": "finite"},
    # Narrower results would round away a step that is fused or out of order.
    {"shape": (13, 20, 100), "out-dtype": "fp32", "alpha": 0.3, "beta": 0.3, "scale-c": 0.7},
    {"shape": (40, 9, 33), "out-dtype": "fp32", "pattern": "nonfinite"},
    {"shape": (3, 2, 40)},
    {"shape": (1, 70, 96), "out-dtype": "e4m3", "beta": -1.5, "scale-d": 0.11},
]
_EPILOGUES: list[Options] = [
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
    scalings.TENSOR: [
        {"scale-a": 0.013, "scale-b": 3.0},
        {"b-kernel": "nontail"},
        {"alpha": 0.3, "scale-a": 0.013, "scale-b": 0.7, "out-dtype": "fp32"},
    ],
    scalings.MX: [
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
    scalings.NVFP4: [{"a-scale-layout": "swizzled", "b-scale-layout": "dense"}],
}
_STORAGES: list[Options] = [
    {"shape": (3, 133, 70), "a-scale-layout": "swizzled", "b-scale-layout": "swizzled"},
    {"shape": (15, 37, 70), "a-scale-layout": "dense", "b-kernel": "nontail"},
    {"shape": (15, 37, 70), "a-kernel": "nontail", "b-scale-layout": "dense"},
    {
        "shape": (5, 37, 70),
        "scaling": "mx",
        "a-dtype": "fp16",
        "a-scaling": "tensor",
        "alpha": 0.3,
        "scale-a": 0.013,
        "scale-b": 0.7,
    },
]
_OF_MATRIX_UNITS: list[Options] = [
    {"shape": probing.SHAPE, "pattern": "discriminate"},
    # A counter that is a bit too narrow shows only at its power of two, or past it.
    *({"shape": (4, 5, k), "pattern": "normal"} for k in (256, 1024, 4096, 8200)),
    {"shape": (24, 21, 64), "pattern": "normal", "a-plant": "rare-codes"},
    {"shape": (21, 24, 64), "pattern": "normal", "b-plant": "rare-codes"},
]


_PAIRINGS = {
    "tensor": ["fp8 by fp8", "tensor:e5m2 by fp8", "tensor:e4m3fnuz by tensor:e5m2fnuz"],
    "mx": ["mxfp4 by mxfp4", "mxfp4 by mxfp8", "mxfp8 by mxfp8", "mx:e2m3 by mx:e5m2"],
    "nvfp4": ["nvfp4 by nvfp4"],
    "int8": ["mxfp4 by mxint8", "mxint8 by mxint8", "mxint8 by mxfp4", "mxfp8 by mxint8"],
    "mixed": [
        *("mxfp4 by bf16", "nvfp4 by mxint8", "nvfp4 by mxfp8", "nvfp4 by fp16", "fp8 by fp32"),
        *("mxfp4 by nvfp4", "fp8 by mxint8", "mxfp4 by fp8", "mx:e3m2 by fp32"),
        *("mxfp4 by fp32", "mxfp8 by bf16", "mxint8 by fp16", "nvfp4 by mxfp4", "mxfp8 by nvfp4"),
    ],
    "packed": [
        *("mxfp4 by mxint8", "nvfp4 by nvfp4", "fp8 by fp8", "mx:e2m3 by bf16"),
        *("mxfp4 by mxfp4", "mxfp4 by mxfp8", "mxfp4 by bf16", "nvfp4 by mxint8", "nvfp4 by fp32"),
        *("nvfp4 by mxfp8", "mxfp8 by mxfp8", "mx:e5m2 by fp16", "mxint8 by mxint8"),
    ],
}
"""By TYPE. The full suite gives each of them every aimed case."""
_KERNEL_COUNTS = {"int8": 3, "mixed": 7, "packed": 4}
"""So many of a TYPE's first pairings meet the general scenarios too."""
_AIMED = {
    "tensor": [
        *aimed("fp8 by fp8", "B's codes, 1 row", "long row"),
        *aimed("tensor:e5m2 by fp8", "B's codes"),
        *aimed("tensor:e4m3fnuz by tensor:e5m2fnuz", "B's codes, 1 row"),
    ],
    "mx": [
        *aimed("mxfp4 by mxfp4", "B's scales, 1 row", "A's scales", "all scales", "large blocks"),
        *aimed("mxfp4 by mxfp8", "wide blocks, 1 row", "largest sums", "6 rows"),
        *aimed("mxfp4 by mxfp8", "wider blocks, many panels"),
        *aimed("mxfp8 by mxfp8", "longest row", "large A"),
    ],
    "nvfp4": aimed("nvfp4 by nvfp4", "B's scales, 1 row", "13 rows"),
    "int8": [
        *aimed("mxfp4 by mxint8", "all scales, 2 rows", "largest sums", "B's scales"),
        *aimed("mxint8 by mxint8", "large blocks, 2 rows"),
    ],
    "mixed": [
        *aimed("mxfp4 by bf16", "tiny A", "large A and B", "all zeros"),
        pairing("mxfp4 by bf16") | {"shape": (1, 3, 5), "pattern": "normal", "scale-a": 0.013},
        *aimed("mxfp4 by fp32", "least A"),
        *aimed("fp8 by fp32", "least A"),
        *aimed("mxfp8 by bf16", "B's codes, 1 row", "2 rows"),
        *aimed("nvfp4 by mxint8", "all scales", "large blocks, 2 rows"),
        *aimed("nvfp4 by mxfp8", "A's codes, 2 rows"),
    ],
    "packed": [
        *aimed("mxfp4 by mxint8", "many panels"),
        *aimed("nvfp4 by mxint8", "large A"),
        *aimed("mxfp4 by mxfp8", "long row"),
        *aimed("nvfp4 by mxfp8", "wider blocks", "large blocks"),
        *aimed("mxfp4 by fp32", "large blocks, 2 rows"),
        *aimed("mxfp8 by mxfp8", "B's codes, 1 row", "many tiles"),
    ],
}
"""Those of the smoke suite."""
_EXTRA = {
    "tensor": [
        *large("fp8 by fp8", 1, (17, 4096, 4), (1, 17, 66001)),
        *large("fp8 by fp8", 3, (257, 4100, 1)),
        # Sums that overflow to Inf, which an FP8 result saturates.
        {"shape": (3, 37, 33), "pattern": "normal", "alpha": 3e38, "out-dtype": "e4m3"},
    ],
    "mx": [
        *rare_pairs(_PAIRINGS["mx"]),
        *scale_ladders(("mxfp4 by mxfp4", 1), ("mxfp4 by mxfp8", 2), ("mxfp4 by mxfp4", 5)),
        *longest_sums("mxfp4 by mxfp8"),
        # The PEs take the panels in several rounds, with a barrier between two rounds.
        *large("mxfp8 by mxfp8", 3, (48, 385, 512)),
        # Blocks that are longer than a chunk, whose sums are kept from one span to the next.
        large("mxfp8 by mxfp8", 1, (16, 64, 1024))[0] | {"block-size": 128},
    ],
    "nvfp4": [
        *large("nvfp4 by nvfp4", 1, (1, 33, 8192), (9, 33, 8192)),
        *large("nvfp4 by nvfp4", 3, (1, 66001, 17)),
    ],
    "int8": large("mxfp4 by mxint8", 1, (66001, 1, 3)),
    "mixed": [
        *rare_pairs(_PAIRINGS["mixed"]),
        *scale_ladders(("nvfp4 by mxint8", 1), ("nvfp4 by mxint8", 5))[-4:],
        *longest_sums("nvfp4 by mxfp8"),
        *large("mxfp4 by bf16", 1, (3, 1, 66001)),
        # All of A is prepared at once: as digits, and in several bands with its scales.
        *large("nvfp4 by mxfp8", 4, (7, 3, 13000)),
        *large("mxfp8 by nvfp4", 4, (50, 33, 1100)),
    ],
    "packed": [
        *rare_pairs(_PAIRINGS["packed"]),
        # A's blocks are the shorter ones.
        pairing("mxfp4 by nvfp4") | {"shape": (2, 33, 96)},
        pairing("mxfp8 by nvfp4") | {"shape": (9, 33, 96)},
        pairing("fp8 by mxint8") | {"shape": (2, 33, 96)},
        *longest_sums("nvfp4 by mxfp8"),
        *large("mxfp4 by mxint8", 3, (1, 66001, 33)),
        *large("mxfp4 by mxint8", 1, (2, 33, 66001)),
        # The driver gives 4 PEs room for all of A, and 3 PEs half of that under an odd M.
        *large("mxfp4 by bf16", 4, (32, 33, 2880), (2, 3, 30000)),
        *large("mxfp4 by mxint8", 4, (100, 33, 2880)),
        *large("mxfp4 by mxint8", 3, (101, 33, 2880)),
    ],
}


def _alike_kernels(scaling: Scaling) -> list[Options]:
    legal = built_in(FP8_FORMATS if scaling.has_tiles else scaling.formats)
    formats, results = [each for each in legal if not each.is_integer], built_in(RESULT_FORMATS)
    return [
        {
            "scaling": str(scaling),
            "a-dtype": formats[index % len(formats)].name,
            "b-dtype": formats[(index + index // 2) % len(formats)].name,
            "out-dtype": results[index % len(results)].name,
        }
        for index in range(max(len(formats), len(results)))
    ]


def plan_of(row: Row) -> Plan:
    kind = row.get("scaling", row["operands"])
    if kind == "grouped":
        return grouped_plan()
    needs = PACKED if kind == "packed" else {}
    fixed = needs | {"poison-padding": True}
    if "scaling" in row:
        scaling = SCALING.parse(kind)
        kernels = _alike_kernels(scaling)
        own = [
            *_SCENARIOS,
            *(_SCENARIOS[0] | each for each in _SCALING_SCENARIOS.get(scaling, ())),
        ]
        # One loop and one epilogue serve every scaling.
        shared = _GENERAL + _EPILOGUES
        if scaling.has_tiles:
            own = tiled_cases.SCENARIOS
        elif not scaling.has_blocks:
            own, shared = own + shared, []
        further = []
    else:
        names = _PAIRINGS[kind][: _KERNEL_COUNTS[kind]]
        kernels = [
            pairing(name) | {"out-dtype": out} | needs
            for name, out in zip(names, cycle(VALUE_FORMATS), strict=False)
        ]
        own, shared = _SCENARIOS[:1], []
        further = [
            kernel | each for kernel in kernels for each in _SCENARIOS + _GENERAL + _STORAGES
        ]
    names = _PAIRINGS.get(kind, []) + tiled_cases.PAIRINGS.get(kind, [])
    further += [each for name in names for each in aimed(name)]
    own = own + _AIMED.get(kind, []) + tiled_cases.AIMED.get(kind, [])
    extra = _EXTRA.get(kind, []) + tiled_cases.EXTRA.get(kind, [])
    return Plan(
        kernels,
        [each | fixed for each in own],
        shared=[each | fixed for each in shared],
        further=[each | fixed for each in further],
        extra=[each | fixed for each in extra],
        changes_with_vlen=True,
        needs=needs,
        with_option={
            ACCUMULATOR.name: [each | fixed | {"out-dtype": "fp32"} for each in _OF_MATRIX_UNITS]
        },
    )
