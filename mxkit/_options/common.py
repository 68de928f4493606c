"""Options that several recipes have."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from mxkit._errors import MxkitError
from mxkit._golden import nvfp4_arithmetic
from mxkit._golden.choices import Round, ScaleSign
from mxkit._golden.formats import ELEMENT_FORMATS, VALUE_FORMATS, Format
from mxkit._golden.layouts import LAYOUTS, AnyByte, Layout, PadByte
from mxkit._golden.rules import Parameter
from mxkit._golden.scalings import SCALINGS, Scaling
from mxkit._options.option import Option, choice, fp32, golden_only, number, optional, whole
from mxkit._options.type_names import type_name
from mxkit._wording import listed, spell


def type_option(name: str, formats: Iterable[Format], text: str) -> Option[Format]:
    return choice(name, formats, text, word=type_name)


def round_option(*roundings: Round) -> Option[Round]:
    return choice("round", roundings, "how elements are rounded")


def layout_option(scaling: Scaling) -> Option[Layout]:
    return choice("scale-layout", scaling.layouts, "how the block scales are laid out")


def any_layout_option(name: str, whose: str) -> Option[Layout]:
    """For a recipe whose scaling is an option too."""
    text = f"how {whose} block scales are laid out; for nvfp4 the default is padded"
    return choice(name, LAYOUTS.values(), text)


def parameter_option(parameter: Parameter) -> Option[float]:
    convert = fp32(*parameter.limits)
    return Option(parameter.name, parameter.default, parameter.description, convert=convert)


def _pad_byte(value: object) -> PadByte:
    """Decimal, or hexadecimal if it has a letter or starts with 0x."""
    if (text := str(value).strip().lower()) == str(AnyByte.ANY):
        return AnyByte.ANY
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
    "the input's type; a file of floats keeps its own type unless this is given",
)
OUT_DTYPE = type_option("out-dtype", VALUE_FORMATS.values(), "the result's type")
SEED = number(
    "seed", 0, whole(0, 2**64 - 1), "the seed for generated inputs and stochastic rounding"
)
AXIS = number("axis", -1, whole(-16, 15), "the axis that MX blocks run along")
BLOCK_SIZE = Option(
    "block-size",
    32,
    "elements in an MX block: a multiple of 32 up to 1024, or 8 or 16 (golden only)",
    metavar="N",
    convert=_block_size,
    golden_only_values=_SMALL_BLOCKS,
)
PAD_BYTE: Option[PadByte] = Option(
    "pad-byte",
    0,
    "the byte that fills the padding of a scale layout: 0, another such as 0x7f (golden only), or "
    "`any`, which is a tolerance",
    convert=_pad_byte,
    golden_only_values=tuple(range(1, 256)),
)


def _positive(value: object) -> float:
    with suppress(ValueError):
        if factor := fp32(0)(value):
            return factor
    raise ValueError("a finite fp32 number above 0")


TENSOR_MULTIPLIER = optional(
    "tensor-multiplier",
    "a stored tensor scale that multiplies the block scales, such as weight_scale_2",
    _positive,
)
TENSOR_DIVISOR: Option[float | None] = Option(
    "tensor-divisor",
    None,
    "a stored tensor scale that divides the block scales, such as weight_global_scale",
    convert=_positive,
    golden_only=True,
)


SCALE_MAX = golden_only(
    choice(
        "scale-max",
        (nvfp4_arithmetic.SCALE_MAX, 256),
        "the NVFP4 block scale that the tensor's amax stands for; 256 goes with a scale search",
    )
)


def check_one_tensor_scale(multiplier: float | None, divisor: float | None, amax: bool) -> None:
    """`amax` says that a number was given for that too."""
    if (multiplier is not None) + (divisor is not None) + amax > 1:
        names = (spell(each) for each in ("amax", TENSOR_MULTIPLIER.name, TENSOR_DIVISOR.name))
        raise MxkitError(f"a tensor has one scale: give only one of {listed(names)}")


SCALE_SIGN = golden_only(
    choice("scale-sign", ScaleSign, "what the sign bit of an NVFP4 block scale does")
)


def only_with(name: str, has: Callable[[Scaling], bool]) -> MxkitError:
    """The refusal of an option that only the scalings with some property take."""
    fitting = listed(each for each in SCALINGS.values() if has(each))
    return MxkitError(f"{spell(name)} goes with {spell('scaling')} {fitting} only")


def check_axis(axis: int, shape: tuple[int, ...]) -> None:
    if not -len(shape) <= axis < len(shape):
        raise MxkitError(
            f"{spell('axis')} is {axis}, out of range for a tensor with {len(shape)} dimension(s)"
        )


def check_scaling(scaling: Scaling, dtype: Format, layout: Layout, name: str = "scaling") -> None:
    """`name` is the option that set the scaling."""
    said = spell(name, scaling)
    if not scaling.takes(dtype):
        needed = spell(name, next(each for each in SCALINGS.values() if each.takes(dtype)))
        raise MxkitError(f"{said} takes {listed(scaling.formats)}; {dtype} needs {needed}")
    if not scaling.lays_out(layout):
        raise MxkitError(f"{said} takes the scale layout {listed(scaling.layouts)}, not {layout}")
