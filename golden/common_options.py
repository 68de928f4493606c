"""Options that several recipes have."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from mxkit._errors import MxkitError
from mxkit._golden.choices import Round, ScaleSign, Scaling
from mxkit._golden.formats import ELEMENT_FORMATS, VALUE_FORMATS, Format
from mxkit._golden.layouts import LAYOUTS, Layout, default_layout, layouts_of
from mxkit._golden.names import type_name
from mxkit._golden.options import Option, choice, fp32, normalized, number, whole
from mxkit._wording import listed, spell


def type_option(name: str, formats: Iterable[Format], text: str) -> Option[Format]:
    return choice(name, formats, text, word=type_name)


def round_option(*roundings: Round) -> Option[Round]:
    def word(value: object) -> str:
        """Ascend calls `away` `round`."""
        return {"round": "away"}.get(normalized(value), normalized(value))

    return choice("round", roundings, "how elements are rounded", word)


def layout_option(scaling: Scaling) -> Option[Layout]:
    return choice("scale-layout", layouts_of(scaling), "where the scale bytes are stored")


def any_layout_option(name: str, whose: str) -> Option[Layout]:
    """For a recipe whose scaling is an option too."""
    text = f"where {whose} block scales are stored; NVFP4 implies {default_layout(Scaling.NVFP4)}"
    return choice(name, LAYOUTS.values(), text)


def _byte(value: object) -> int:
    """Decimal, or hexadecimal if it has a letter or starts with 0x."""
    text = str(value).strip().lower()
    bare_hex = re.fullmatch(r"[0-9a-f]{1,2}", text) and not text.isdigit()
    return whole(0, 255)(f"0x{text}" if bare_hex else text)


_SMALL_BLOCKS = (8, 16)


def _block_size(value: object) -> int:
    with suppress(ValueError):
        if (size := whole(1, 1024)(value)) in _SMALL_BLOCKS or size % 32 == 0:
            return size
    raise ValueError("8, 16 or a multiple of 32 from 32 to 1024")


DTYPE = type_option("dtype", ELEMENT_FORMATS.values(), "the element format")
IN_DTYPE = type_option(
    "in-dtype",
    VALUE_FORMATS.values(),
    "the input's type; floats from a file keep their own unless this is given",
)
OUT_DTYPE = type_option("out-dtype", VALUE_FORMATS.values(), "the result's type")
SEED = number("seed", 0, whole(0, 2**64 - 1), "seeds generated inputs and stochastic rounding")
AXIS = number("axis", -1, whole(-16, 15), "the axis that MX blocks run along")
BLOCK_SIZE = Option(
    "block-size",
    32,
    "elements in an MX block: a multiple of 32 up to 1024, or in golden alone 8 or 16",
    metavar="N",
    convert=_block_size,
    foreign_values=_SMALL_BLOCKS,
)
PAD_BYTE = Option(
    "pad-byte",
    0,
    "the value of padding among the scales, such as 0x7f",
    convert=_byte,
    foreign=True,
)


def _positive(value: object) -> float:
    with suppress(ValueError):
        if factor := fp32(0)(value):
            return factor
    raise ValueError("a finite fp32 number above 0")


TENSOR_MULTIPLIER: Option[float | None] = Option(
    "tensor-multiplier",
    None,
    "a stored tensor scale that multiplies the block scales, such as weight_scale_2",
    convert=_positive,
    silent=True,
)
TENSOR_DIVISOR: Option[float | None] = Option(
    "tensor-divisor",
    None,
    "one that divides them, such as weight_global_scale; golden only",
    convert=_positive,
    foreign=True,
    silent=True,
)


def check_one_tensor_scale(multiplier: float | None, divisor: float | None, amax: bool) -> None:
    """`amax` says that a number was given for that too."""
    if (multiplier is not None) + (divisor is not None) + amax > 1:
        names = (spell(each) for each in ("amax", TENSOR_MULTIPLIER.name, TENSOR_DIVISOR.name))
        raise MxkitError(f"a tensor has one scale: give only one of {listed(names)}")


SCALE_SIGN = replace(choice("scale-sign", ScaleSign, "the sign bit of NVFP4 scales"), foreign=True)
