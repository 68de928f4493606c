"""Cases aimed at each path of the product kernels, and at what makes one fall back."""

from mxkit._operators.common.plans import Options
from mxkit._operators.matmul.pairings import pairing


def _planted(shape: tuple[int, int, int], a: str = "", b: str = "") -> Options:
    return {"shape": shape} | {key: of for key, of in (("a-plant", a), ("b-plant", b)) if of}


_AIMS: dict[str, Options] = {
    # Every height of tile. B is read in place only where its rows are whole words.
    "1 row": {"shape": (1, 70, 104)},
    "2 rows": {"shape": (2, 33, 103)},
    "3 rows": {"shape": (3, 16, 96)},
    "4 rows": {"shape": (4, 31, 72)},
    "5 rows": {"shape": (5, 17, 160)},
    "6 rows": {"shape": (6, 32, 75)},
    "7 rows": {"shape": (7, 65, 64)},
    "13 rows": {"shape": (13, 70, 136)},
    "33 rows": {"shape": (33, 33, 100)},
    "70 rows": {"shape": (70, 15, 200)},
    # A is prepared a span at a time, and sums are carried from one to the next.
    "long row": {"shape": (1, 33, 13000), "beta": 0.5},
    "long rows": {"shape": (3, 17, 13003)},
    "longest row": {"shape": (1, 3, 50000)},
    "large A": {"shape": (50, 33, 700), "beta": 0.5, "generate-bias": True},
    "large A and B": {"shape": (50, 130, 170)},
    "larger A": {"shape": (70, 34, 2700)},
    "many panels": {"shape": (1, 300, 64), "generate-bias": True},
    "many tiles": {"shape": (19, 290, 40), "beta": 0.5},
    "narrow result": {"shape": (9, 37, 4200), "out-dtype": "bf16", "beta": 1.0},
    "large blocks, 2 rows": {"shape": (2, 33, 200), "block-size": 96},
    "large blocks": {"shape": (9, 40, 200), "block-size": 96},
    "largest block": {"shape": (9, 33, 2100), "block-size": 1024},
    # One rare block among ordinary ones, in either operand, for few rows and for many.
    "B's scales, 1 row": _planted((1, 70, 808), b="rare-scales"),
    "A's scales, 2 rows": _planted((2, 33, 136), a="rare-scales"),
    "B's codes, 1 row": _planted((1, 70, 808), b="rare-codes"),
    "B's codes": _planted((9, 70, 296), b="rare-codes"),
    "A's codes, 2 rows": _planted((2, 33, 136), a="rare-codes"),
    "A's codes": _planted((37, 17, 424), a="rare-codes"),
    # A block's sum times its scales is inexact only beyond fp32's normal range.
    "B's scales": _planted((23, 30, 1300), a="scale-spread", b="rare-scales"),
    "A's scales": _planted((23, 33, 1300), a="rare-scales", b="scale-spread"),
    "all scales, 2 rows": _planted((2, 260, 96), a="scale-spread", b="scale-range"),
    "all scales": _planted((33, 130, 96), a="scale-range", b="scale-range"),
    "largest sums, 1 row": _planted((1, 33, 72), a="largest", b="largest"),
    "largest sums": _planted((7, 33, 72), a="largest", b="largest"),
    "wide blocks, 1 row": {"shape": (1, 33, 520), "pattern": "outliers"},
    "wide blocks": {"shape": (13, 33, 264), "pattern": "outliers"},
    "wider blocks": {"shape": (3, 33, 136), "pattern": "heavy-tailed"},
    "wider blocks, many panels": {"shape": (2, 300, 64), "pattern": "heavy-tailed"},
    "zeros": {"shape": (3, 33, 136), "pattern": "zeros"},
    # Only a plain A's products underflow and overflow, which shows whether they are fused.
    "tiny A": {"shape": (2, 33, 37), "pattern": "tiny", "b-pattern": "normal"},
    "tiny As": {"shape": (21, 33, 72), "pattern": "tiny", "b-pattern": "heavy-tailed"},
    "all zeros": {"shape": (1, 3, 5), "alpha": 0.0},
    # Its one element is the least subnormal, so that some sums are -0.
    "least A": _planted((2, 33, 1), a="rare-codes"),
    "huge A": {"shape": (2, 33, 3), "pattern": "huge", "b-pattern": "normal"},
    "corners, 2 rows": {"shape": (2, 40, 136), "pattern": "finite", "b-pattern": "corners"},
    "corners": {"shape": (24, 40, 72), "pattern": "corners"},
}


def _base(name: str) -> Options:
    """An fp32 result rounds away no wrong step."""
    return pairing(name) | {"out-dtype": "fp32", "pattern": "normal"}


def aimed(name: str, *aims: str) -> list[Options]:
    """A pairing's cases: these, or else all."""
    return [_base(name) | _AIMS[aim] for aim in aims or _AIMS]


def shaped(name: str, shape: tuple[int, int, int], a: str = "", b: str = "") -> Options:
    """A case that only this pairing has. `a` and `b` are planted in the operands."""
    return _base(name) | _planted(shape, a, b)
