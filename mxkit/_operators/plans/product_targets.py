"""The rows of `bench --suite products`, and what each should cost."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from mxkit._golden.tensor import Shape
from mxkit._operators.parts import Options
from mxkit._operators.plans.pairings import PACKED, pairing

Cycles: TypeAlias = tuple[float, float]
"""For each multiply-add, on the X60 and on the P670."""


class Targets(NamedTuple):
    packed: Cycles
    stored: Cycles


_ONE_ROW, _MANY_ROWS = (1, 256, 1024), (32, 128, 256)
_MXFP4, _NVFP4 = Targets((0.36, 0.15), (0.66, 0.20)), Targets((0.44, 0.19), (0.78, 0.25))
_FP8, _MXFP4_TILES = Targets((0.66, 0.41), (1.18, 0.60)), Targets((0.12, 0.060), (0.13, 0.065))
_AT_ONE_ROW = {
    "mxfp4 by mxint8": _MXFP4,
    "mxfp4 by mxfp4": _MXFP4,
    "nvfp4 by mxint8": _NVFP4,
    "nvfp4 by nvfp4": _NVFP4,
    "mxfp4 by mxfp8": Targets((0.46, 0.20), (0.80, 0.33)),
    "mxfp4 by bf16": Targets((0.75, 0.33), (1.10, 0.37)),
    "mxfp8 by mxfp8": _FP8,
    "fp8 by fp8": _FP8,
}
TARGETS: dict[tuple[str, Shape], Targets] = {
    **{(name, _ONE_ROW): targets for name, targets in _AT_ONE_ROW.items()},
    ("mxfp4 by mxint8", _MANY_ROWS): _MXFP4_TILES,
    ("mxfp4 by mxfp4", _MANY_ROWS): _MXFP4_TILES,
    ("nvfp4 by nvfp4", _MANY_ROWS): Targets((0.14, 0.070), (0.15, 0.075)),
}
"""By pairing and MxNxK, for normally distributed values."""
SERIES: list[tuple[str, Shape]] = [
    (name, (m, 128, 256))
    for name in ("mxfp4 by mxint8", "mxfp4 by bf16", "fp8 by fp8")
    for m in (1, 2, 3, 4, 8, 16)
]
"""The target of each is what one row costs at the same N and K."""
OTHER_DATA = 1.5
"""So many times a target is allowed for any other values."""
ON_SEVERAL_PES = ("mxfp4 by mxint8", _ONE_ROW)
_WITH_OUTLIERS = ("mxfp4 by mxint8", "mxfp4 by mxfp8", "mxfp8 by mxfp8")


def cases() -> Iterator[Options]:
    rows = [
        pairing(name) | {"shape": shape, "pattern": "normal"} for name, shape in [*TARGETS, *SERIES]
    ]
    outliers = {"shape": _ONE_ROW, "pattern": "outliers", "b-pattern": "normal"}
    for row in [*rows, *(pairing(name) | outliers for name in _WITH_OUTLIERS)]:
        yield from (row | PACKED, row)


def bare_loop(recipe: Mapping[str, object]) -> str:
    """The instruction that limits a product, as drivers/yardstick.cpp names it."""
    in_integers = recipe.get("b-dtype") == "e2m1" and recipe["a-dtype"] in ("e2m1", "int8", "e4m3")
    return "vwmacc" if in_integers else "vfmacc"
