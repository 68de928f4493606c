"""Pairs of operand formats by their usual names, as options of `matmul`."""

from mxkit._golden.formats import VALUE_FORMATS
from mxkit._operators.common.plans import Options
from mxkit._operators.matmul.recipe import A, B, MatmulRecipe

_OPERANDS = {
    "mxfp4": ("mx", "e2m1"),
    "mxfp8": ("mx", "e4m3"),
    "mxint8": ("mx", "int8"),
    "nvfp4": ("nvfp4", "e2m1"),
    "fp8": ("tensor", "e4m3"),
    **{name: ("tensor", name) for name in VALUE_FORMATS},
}
PACKED: Options = {"b-kernel": "packed"}


def pairing(name: str) -> Options:
    """From `B by A`. Each is a name above, or a scaling and a format, as in `mx:e5m2`."""
    (scaling, b_dtype), (a_scaling, a_dtype) = (
        _OPERANDS.get(each) or each.split(":") for each in name.split(" by ")
    )
    return {"scaling": scaling, "a-scaling": a_scaling, "a-dtype": a_dtype, "b-dtype": b_dtype}


def name_of(recipe: MatmulRecipe) -> str:
    """The inverse of `pairing`."""
    names = {scheme: name for name, scheme in _OPERANDS.items()}
    schemes = ((str(each.scaling), each.dtype.name) for each in map(recipe.scheme, (B, A)))
    return " by ".join(names.get(each, ":".join(each)) for each in schemes)
