"""Limits on what a file may claim. They are checked before anything is allocated."""

import difflib
import json
import math
from pathlib import Path
from typing import Any

from mxkit._errors import MxkitError
from mxkit._golden.tensor import shape_text
from mxkit._wording import printable, spell

MOST_DIMENSIONS = 16
MOST_ELEMENTS = 1 << 36
LONGEST_NPY_HEADER = 1 << 16
LONGEST_SAFETENSORS_HEADER = 100_000_000
WIDEST_HEX_WORD = 4096
_MOST_NAMES_SHOWN = 10
MOST_DEFLATE_RATIO = 1032
"""No deflate stream expands by more."""


def checked_shape(shape: object, what: str, may_be_empty: bool = False) -> tuple[int, ...]:
    """A scalar counts as one element."""
    if not isinstance(shape, list | tuple) or any(
        type(size) is not int or size < 0 for size in shape
    ):
        raise MxkitError(f"{what}: the shape is not a list of whole numbers")
    if len(shape) > MOST_DIMENSIONS:
        raise MxkitError(f"{what}: {len(shape)} dimensions, above the limit of {MOST_DIMENSIONS}")
    if 0 in shape and not may_be_empty:
        raise MxkitError(
            f"{what}: the tensor is empty ({shape_text(tuple(shape))}) and would prove nothing"
        )
    if math.prod(shape) > MOST_ELEMENTS:
        raise MxkitError(f"{what}: the shape has more elements than the limit of 2^36")
    return tuple(shape) or (1,)


def read_json(path: Path) -> dict[str, Any]:
    """Raises ValueError unless the file holds one object, of a sensible size."""
    if path.stat().st_size > LONGEST_SAFETENSORS_HEADER:
        raise ValueError(f"it is above the limit of {LONGEST_SAFETENSORS_HEADER} bytes")
    if not isinstance(whole := json.loads(path.read_bytes()), dict):
        raise ValueError("it is not an object")
    return whole


def refuse_pointer(path: Path) -> None:
    with path.open("rb") as stream:
        if stream.read(24) == b"version https://git-lfs.":
            raise MxkitError(f"{path} is a Git LFS pointer, not the file; run `git lfs pull`")


def choose_tensor(names: list[str], wanted: str | None, fallback: str | None, what: str) -> str:
    if wanted is None and len(names) == 1:
        return names[0]
    if (name := wanted or fallback) in names:
        return str(name)
    if not names:
        raise MxkitError(f"{what} holds no tensor")
    problem = f"has no tensor '{wanted}'" if wanted else f"holds {len(names)} tensors"
    shown = difflib.get_close_matches(wanted or "", names, _MOST_NAMES_SHOWN, 0)
    if wanted is None:
        shown = sorted(names)[:_MOST_NAMES_SHOWN]
    more = [f"and {len(names) - len(shown)} more"] * (len(names) > len(shown))
    raise MxkitError(
        f"{what} {problem}; choose with {spell('tensor')} or FILE:NAME from:\n  "
        + "\n  ".join(map(printable, shown + more))
    )
