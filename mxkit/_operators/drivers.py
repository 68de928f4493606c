"""What each built-in operator's ELF is told, and what its kernels have."""

import math
from collections.abc import Callable
from typing import Any

from mxkit._golden.blocks import check_axis
from mxkit._golden.choices import Kernel, Round, Scaling
from mxkit._golden.delayed import CastRecipe, DotRecipe
from mxkit._golden.dequantize import DequantizeRecipe
from mxkit._golden.formats import Format
from mxkit._golden.matmul import MatmulRecipe
from mxkit._golden.mx import MxRecipe
from mxkit._golden.nvfp4 import Nvfp4Recipe
from mxkit._golden.pack import PackRecipe
from mxkit._golden.records import Record, Settings
from mxkit._golden.tensor import Shape, Specs
from mxkit._golden.tiled import TiledRecipe
from mxkit._operators.parts import Driver, Row, Unit

NVFP4_ROUNDINGS = (Round.RINT, Round.STOCHASTIC)


def mx_roundings(bits: int) -> tuple[Round, ...]:
    return (Round.RINT, Round.AWAY, Round.FLOOR) if bits == 4 else (Round.RINT,)


def has_format(row: Row, fmt: Format) -> bool:
    """An integer format has TYPEs of its own, whose rows name it."""
    return row["dtype"] == fmt.name if "dtype" in row else not fmt.is_integer


def elements(_: object, inputs: Specs) -> int:
    return inputs["data"].size


def matrix_sizes(_: object, inputs: Specs) -> Settings:
    shape = inputs["data"].shape
    return {"rows": math.prod(shape[:-1]), "columns": shape[-1]}


def _mx_sizes(recipe: MxRecipe | DequantizeRecipe | PackRecipe, inputs: Specs) -> Settings:
    shape = inputs["data"].shape
    axis = recipe.axis % len(shape)
    around = {
        "outer": math.prod(shape[:axis]),
        "length": shape[axis],
        "inner": math.prod(shape[axis + 1 : -1]),
    }
    return {"kernel": Kernel.along(axis, len(shape))} | matrix_sizes(recipe, inputs) | around


def _product_sizes(recipe: MatmulRecipe | DotRecipe, inputs: Specs) -> Settings:
    sizes = recipe.sizes(inputs)
    return {"m": sizes.m, "n": sizes.n, "k": sizes.k}


def _multiply_adds(recipe: MatmulRecipe | DotRecipe, inputs: Specs) -> int:
    return int(math.prod(_product_sizes(recipe, inputs).values()))


def _settings(recipe: Record, _: Shape) -> Settings:
    return recipe.settings()


def _axis_keys(recipe: MxRecipe | DequantizeRecipe, shape: Shape) -> Settings:
    check_axis(recipe.axis, shape)
    kernel = Kernel.along(recipe.axis, len(shape))
    return recipe.settings() | {"kernel": kernel, "bits": recipe.dtype.bits}


def _matrix_keys(recipe: PackRecipe, shape: Shape) -> Settings:
    recipe.sizes(shape)
    return recipe.settings()


def _operands(recipe: MatmulRecipe) -> str:
    """The first that applies."""
    if Scaling.TILED in recipe.scalings:
        return "tiled"
    if recipe.b_kernel is Kernel.PACKED:
        return "packed"
    if recipe.has_plain_a or recipe.a_scaling:
        return "mixed"
    return "int8" if recipe.a_dtype.is_integer or recipe.b_dtype.is_integer else "alike"


def _lacking_with(roundings: Callable[[Any], tuple[Round, ...]]) -> Callable[[Any], Settings]:
    def lacking(recipe: MxRecipe | Nvfp4Recipe) -> Settings:
        rounding = {} if recipe.round in roundings(recipe) else {"round": recipe.round}
        return recipe.foreign() | rounding

    return lacking


MX = Driver[MxRecipe](
    sizes=_mx_sizes,
    work=elements,
    unit=Unit.ELEMENT,
    lacking=_lacking_with(lambda recipe: mx_roundings(recipe.dtype.bits)),
    type_keys=_axis_keys,
)
NVFP4 = Driver[Nvfp4Recipe](
    matrix_sizes, elements, Unit.ELEMENT, _lacking_with(lambda _: NVFP4_ROUNDINGS), _settings
)
DEQUANTIZE = Driver[DequantizeRecipe](_mx_sizes, elements, Unit.ELEMENT, Record.foreign, _axis_keys)
TILED = Driver[TiledRecipe](
    sizes=lambda recipe, inputs: matrix_sizes(recipe, inputs) | {"scales": "scale" in inputs},
    work=elements,
    unit=Unit.ELEMENT,
    lacking=lambda _: {"op": "fp8-tiled"},
    type_keys=_settings,
    in_tree=False,
)
MATMUL = Driver[MatmulRecipe](
    sizes=lambda recipe, inputs: _product_sizes(recipe, inputs) | {"bias": "bias" in inputs},
    work=_multiply_adds,
    unit=Unit.MULTIPLY_ADD,
    lacking=Record.foreign,
    type_keys=lambda recipe, _: recipe.settings() | {"operands": _operands(recipe)},
)
PACK = Driver[PackRecipe](_mx_sizes, elements, Unit.ELEMENT, Record.foreign, _matrix_keys)
CAST = Driver[CastRecipe](matrix_sizes, elements, Unit.ELEMENT, Record.foreign, _settings)
DOT = Driver[DotRecipe](
    _product_sizes, _multiply_adds, Unit.MULTIPLY_ADD, Record.foreign, _settings
)
