"""An option for each aspect in the table of conventions."""

from functools import cache

from mxkit._golden import scalings
from mxkit._golden.conventions import CONVENTIONS, Convention, Stage
from mxkit._golden.scalings import Scaling
from mxkit._options.option import Option, choice, golden_only

_ASPECTS = {
    "arithmetic": "whose order and precision of operations is followed",
    "tensor-scale": "how the tensor scale is applied",
    "tiny": "what becomes of a block with the smallest scale",
    "zero-sign": "which sign a zero gets",
    "nibble-order": "how two 4-bit codes share a byte",
    "overflow": "what becomes of an element that is too large for the format",
    "subnormals": "what becomes of subnormal codes",
    "nonfinite": "how Inf and NaN affect a block's scale",
    "amax-round": "whether a block's maximum is rounded first",
    "scale-round": "whether a tile's scale is a power of two",
    "scale-division": "how a tile's maximum is divided by the format's largest value",
}


@cache
def _options(scaling: Scaling) -> list[Option[Convention]]:
    groups: dict[str, list[Convention]] = {}
    for entry in CONVENTIONS:
        if scaling in entry.scalings:
            text = "as the built-in kernels do"
            usual = Convention(entry.usual, text, aspect=entry.aspect, usual=entry.usual)
            groups.setdefault(entry.aspect, [usual]).append(entry)
    return [
        golden_only(choice(name, entries, _ASPECTS.get(name, "a convention")))
        for name, entries in groups.items()
    ]


def options_for(scaling: Scaling, stage: Stage | None = None) -> list[Option[Convention]]:
    """All of them, or those whose conventions first show at `stage`."""
    return [
        option
        for option in _options(scaling)
        if stage in (None, min(each for entry in option.choices for each in entry.stages))
    ]


NIBBLE_ORDER = next(each for each in _options(scalings.MX) if each.name == "nibble-order")
