"""Pairs of operand formats by their usual names, as options of `matmul`."""

from mxkit._golden.formats import FP32, VALUE_FORMATS
from mxkit._golden.quantized import Scheme
from mxkit._golden.scalings import TILED
from mxkit._operators.common.plans import Options
from mxkit._operators.matmul.recipe import A_SCALING, SCALING, A, B, MatmulRecipe, Side

_OPERANDS = {
    "mxfp4": ("mx", "e2m1"),
    "mxfp8": ("mx", "e4m3"),
    "mxint8": ("mx", "int8"),
    "nvfp4": ("nvfp4", "e2m1"),
    "fp8": ("tensor", "e4m3"),
    **{name: ("tensor", name) for name in VALUE_FORMATS},
}
PACKED: Options = {"b-kernel": "packed"}


def _operand(name: str, side: Side) -> Options:
    scaling = A_SCALING if side is A else SCALING
    if "/" in name:
        options = side.dtype.name, side.tile.name, side.scale_dtype.name
        found = dict(zip(options, (*name.split("/"), FP32.name), strict=False))
        return {scaling.name: str(TILED)} | found
    own, dtype = _OPERANDS.get(name) or name.split(":")
    return {scaling.name: own, side.dtype.name: dtype}


def pairing(name: str) -> Options:
    """From `B by A`. Each is a name above; a scaling and a format, as in `mx:e5m2`; or a format, a
    tile and a type of scales other than fp32, as in `int8/1x32` and `e4m3/128x128/bf16`."""
    b, a = name.split(" by ")
    of_b = _operand(b, B)
    return {SCALING.name: of_b[SCALING.name]} | _operand(a, A) | of_b


def _name(scheme: Scheme) -> str:
    if scheme.scaling.has_tiles:
        return f"{scheme.dtype}/{scheme.tile}/{scheme.scale_dtype}".removesuffix(f"/{FP32}")
    key = str(scheme.scaling), scheme.dtype.name
    return next((name for name, each in _OPERANDS.items() if each == key), ":".join(key))


def name_of(recipe: MatmulRecipe) -> str:
    """The inverse of `pairing`."""
    return " by ".join(_name(recipe.scheme(side)) for side in (B, A))
