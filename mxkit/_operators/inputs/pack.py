"""The input of `pack`: a quantised matrix."""

from dataclasses import replace

from mxkit._golden.pack import PackRecipe
from mxkit._golden.quantized import named_tensors, part_of
from mxkit._golden.tensor import Shape, Tensors
from mxkit._operators.inputs.dequantize import CODES, FROM, SCALES, read_operand, scheme_settings
from mxkit._operators.inputs.quantized import POISON_PADDING, as_stored
from mxkit._operators.parts import Cutting, Inputs
from mxkit._operators.request import Request

_SOURCES = CODES, SCALES, replace(FROM, help="a quantiser's case, whose result is packed")


def _load(request: Request) -> tuple[PackRecipe, Tensors]:
    operand = read_operand(request, PackRecipe)
    found = scheme_settings(operand.scheme)
    recipe = PackRecipe.parse(request.settled(PackRecipe.options(), found, "the source").given)
    recipe.sizes(operand.shape)
    return recipe, named_tensors(as_stored(request, operand), "data", "scale")


def _grain(recipe: PackRecipe, _: Shape, axis: int) -> int:
    return recipe.scheme.block_size if axis == recipe.axis % 2 and recipe.scheme.has_blocks else 1


def _cut(recipe: PackRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
    return named_tensors(part_of(recipe.operand(inputs), axis, window), "data", "scale")


PACK = Inputs(_load, _SOURCES, Cutting(_grain, _cut), (POISON_PADDING,))
