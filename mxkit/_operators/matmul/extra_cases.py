"""The extra cases of `matmul`: large sizes, rare things in pairs, and the shortcuts' guards."""

from collections.abc import Sequence
from itertools import cycle

from mxkit._golden.formats import VALUE_FORMATS
from mxkit._golden.patterns.operand_edits import RUNGS
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._operators.common.plans import Options
from mxkit._operators.matmul.pairings import pairing

_PLAIN: Options = {"out-dtype": "fp32", "pattern": "normal"}
_STORAGES = {
    "mx": [
        ("tail", "compact"),
        ("tail", "swizzled"),
        ("nontail", "interleaved"),
        ("nontail", "swizzled"),
        ("nontail", "dense"),
    ],
    "nvfp4": [("tail", layout) for layout in ("padded", "swizzled", "dense")],
    "tensor": [("tail", ""), ("nontail", "")],
}
_RARE: list[Options] = [
    {},
    *each_of("a-plant", "rare-codes", "rare-scales"),
    *each_of("b-plant", "rare-codes", "rare-scales"),
]
_ENDS: list[Options] = [
    {},
    {"scale-a": 0.013},
    {"scale-b": 0.7, "alpha": 0.3},
    {"out-dtype": "bf16", "beta": 0.5, "generate-bias": True},
    {"out-dtype": "e4m3", "scale-d": 0.11},
]


def _stored(case: Options, way: int) -> Options:
    """B's way of storing is the one after A's."""
    found: Options = {}
    for side, scaling, turn in (("a", case["a-scaling"], way), ("b", case["scaling"], way + 1)):
        kernel, layout = _STORAGES[scaling][turn % len(_STORAGES[scaling])]
        if case[f"{side}-dtype"] not in VALUE_FORMATS:
            found[f"{side}-kernel"] = kernel
            if layout:
                found[f"{side}-scale-layout"] = layout
    return found


def _applicable(case: Options) -> Options:
    """Without what its operands cannot have."""
    both = (case["scaling"], case["a-scaling"])
    dropped = ["way", *([] if "mx" in both else ["block-size"])]
    # An NVFP4 operand has a tensor scale of its own.
    dropped += [
        name for name, of in zip(("scale-b", "scale-a"), both, strict=True) if of == "nvfp4"
    ]
    kept = {name: value for name, value in case.items() if name not in dropped}
    return _PLAIN | kept | _stored(case, case["way"])


def rare_pairs(pairings: Sequence[str]) -> list[Options]:
    together = in_pairs(
        [pairing(name) for name in pairings[:5]],
        each_of("shape", (1, 259, 75), (2, 3, 3), (9, 37, 33), (13, 33, 300), (131, 3, 161)),
        each_of("way", *range(5)),
        each_of("block-size", 32, 128, 32, 96),
        _RARE,
        _ENDS,
    )
    return [_applicable(case) for case in together]


def large(name: str, pe: int, *shapes: tuple[int, int, int]) -> list[Options]:
    return [pairing(name) | _PLAIN | {"shape": shape, "pe": pe} for shape in shapes]


def scale_ladders(*paths: tuple[str, int]) -> list[Options]:
    """Each rung of A's ladder meets all of B's, under one of these pairings and heights."""
    plants = {"a-plant": "scale-ladder", "b-plant": "scale-ladder"}
    return [
        pairing(name) | _PLAIN | plants | {"shape": (m, 32 * len(RUNGS), 96), "seed": rung}
        for rung, (name, m) in zip(range(len(RUNGS)), cycle(paths), strict=False)
    ]


def longest_sums(*pairings: str) -> list[Options]:
    plants = {"a-plant": "longest-sums", "b-plant": "longest-sums"}
    return [pairing(name) | _PLAIN | plants | {"shape": (2, 33, 96)} for name in pairings]
