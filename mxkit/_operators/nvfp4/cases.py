"""The cases of `nvfp4`."""

from mxkit._golden.formats import VALUE_FORMATS
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._operators.common.plans import Options, Plan
from mxkit._operators.nvfp4.recipe import ROUND

_ROUNDINGS = [each for each in ROUND.choices if not ROUND.kernels_lack(each)]
_SCENARIOS: list[Options] = [
    {"shape": (48, 96), "pattern": "two-level", "seed": 2**63 + 2**32 + 4},
    {"shape": (48, 96), "pattern": "normal"},
    {
        "shape": (35, 77),
        "pattern": "finite",
        "scaling": "2d",
        "scale-layout": "swizzled",
        "seed": 2**40 + 5,
    },
    {
        "shape": (3, 1500),
        "pattern": "ties",
        "amax": 21.0,
        "outputs": "rowwise",
        "scale-layout": "dense",
    },
    {"shape": (300, 19), "pattern": "corners", "amax": "none", "outputs": "columnwise"},
    {"shape": (2, 67, 50), "pattern": "heavy-tailed", "scaling": "2d"},
    {"shape": (20, 64), "pattern": "nonfinite", "scale-layout": "dense"},
    {"shape": (17, 48), "pattern": "tiny", "scale-layout": "swizzled"},
    {"shape": (17, 48), "pattern": "huge", "scaling": "2d"},
    {"shape": (33, 33), "pattern": "corners", "amax": 0.37},
    {"shape": (1, 1), "pattern": "normal"},
    {"shape": (64, 64), "pattern": "two-level", "scaling": "2d", "scale-layout": "swizzled"},
    {"shape": (530, 18), "pattern": "two-level", "scale-layout": "swizzled", "seed": 2},
    {"shape": (2, 2100), "pattern": "two-level", "round": "stochastic", "outputs": "rowwise"},
    # Only fp32 can come close enough to a tie to tell one order of steps from another.
    *(
        {"shape": (64, 128), "pattern": "two-level", "in-dtype": "fp32", "round": "rint", "amax": a}
        for a in (3.0, 0.7, 1e-34, 1e-38, 3e38)
    ),
    # Under this amax, ties of 16-bit values land an ulp past 1/4 and an ulp short of 3/4.
    {"shape": (32, 256), "pattern": "two-level", "in-dtype": "bf16", "round": "rint", "amax": 273},
    # Tiles in several parts of a band, the last of them odd, with rare ones after ordinary ones.
    {"shape": (2, 405), "pattern": "corners", "in-dtype": "bf16", "round": "rint", "scaling": "2d"},
    # Rows that are too long to be gathered, and end in half a byte.
    {"shape": (3, 301), "pattern": "normal", "in-dtype": "fp16", "round": "rint"},
    *(
        {"shape": (17, 33), "pattern": "corners", "in-dtype": name, "round": str(rounding)} | amax
        for name, amax in zip(VALUE_FORMATS, ({"amax": 5.0}, {"amax": 900.0}, {}), strict=True)
        for rounding in _ROUNDINGS
    ),
    *({"shape": (5, 39), "pattern": "two-level", "seed": seed} for seed in range(12)),
]


_EXTRA: list[Options] = [
    {"shape": (2, 3), "pattern": "nonfinite"},
    *in_pairs(
        # Rows of up to 224 16-bit values are gathered into one span, and of up to 112 in fp32.
        each_of("shape", (7, 3), (131, 113), (9, 225), (17, 224), (3, 1031)),
        each_of("pattern", "nonfinite", "two-level", "tiny", "corners"),
        each_of("scale-layout", "padded", "dense", "swizzled"),
        each_of("in-dtype", *VALUE_FORMATS),
        [{}, {"scaling": "2d"}, {"round": "stochastic"}, {"scaling": "2d", "round": "stochastic"}],
        [{}, {"amax": 0.37}, {"outputs": "rowwise"}, {"outputs": "columnwise", "amax": "none"}],
    ),
    {"shape": (17, 66001), "pattern": "normal", "round": "stochastic", "pe": 3},
    {"shape": (66001, 3), "pattern": "normal", "scale-layout": "swizzled", "pe": 1},
]


_KERNELS: list[Options] = [
    {"in-dtype": name, "round": str(rounding)} for rounding in _ROUNDINGS for name in VALUE_FORMATS
]
PLAN = Plan(_KERNELS, _SCENARIOS, extra=_EXTRA)

_ROTATED: Options = {"rotate": "hadamard"}
_ROTATED_SCENARIOS: list[Options] = [
    {"shape": (64, 200), "seed": 2**40 + 3},
    {"shape": (48, 96), "pattern": "normal", "scale-layout": "swizzled"},
    {"shape": (16, 301), "pattern": "outliers", "outputs": "columnwise", "amax": "none"},
    {"shape": (2, 24, 37), "scaling": "2d", "scale-layout": "dense", "amax": 3.0},
    {"shape": (32, 133), "pattern": "nonfinite"},
    {"shape": (32, 40), "pattern": "huge", "in-dtype": "fp32"},
    {"shape": (32, 40), "pattern": "tiny", "in-dtype": "bf16"},
    {"shape": (144, 9), "pattern": "zeros", "in-dtype": "fp16"},
    *({"shape": (16, 1), "pattern": "normal", "seed": seed} for seed in range(4)),
]
_ROTATED_EXTRA: list[Options] = [
    # The largest rotated value is in another row of its band under each seed.
    *({"shape": (16, 19), "pattern": "outliers", "seed": seed} for seed in range(16)),
    # The amax is a tie of bf16, and then it is 0.
    *({"shape": (16, 1), "seed": seed} for seed in (1, 2, 3, 5, 6)),
    {"shape": (16, 1), "pattern": "zeros", "seed": 0},
    {"shape": (16, 66001), "pattern": "normal", "pe": 3},
    {"shape": (66000, 3), "pattern": "normal", "pe": 1},
]
ROTATED_PLAN = Plan(
    [each | _ROTATED for each in _KERNELS], _ROTATED_SCENARIOS, extra=_ROTATED_EXTRA, needs=_ROTATED
)
