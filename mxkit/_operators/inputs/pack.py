"""The input of `pack`: a quantised matrix."""

from mxkit._errors import MxkitError
from mxkit._golden.choices import Scaling
from mxkit._golden.pack import PackRecipe
from mxkit._golden.quantized import named_tensors, part_of
from mxkit._golden.tensor import Shape, Tensors
from mxkit._operators.inputs.dequantize import (
    CODES,
    FROM,
    OPTIONS,
    SCALES,
    read_operand,
    scheme_settings,
    settles,
)
from mxkit._operators.inputs.quantized import as_stored
from mxkit._operators.parts import Cutting, Inputs
from mxkit._operators.request import Request
from mxkit._wording import warn

_SOURCES = CODES, SCALES, FROM


def _load(request: Request) -> tuple[PackRecipe, Tensors]:
    operand = read_operand(request, PackRecipe)
    if operand.scheme.scaling is Scaling.TILED:
        raise MxkitError(f"panels hold no float scales, and the input is {operand.scheme}")
    if operand.tensor_scale != 1 and not operand.amax:
        warn(f"panels hold no tensor scale; give the product this one, {operand.tensor_scale:.9g}")
    found = scheme_settings(operand.scheme)
    recipe = PackRecipe.parse(request.settled(PackRecipe.options(), found, "the source").given)
    recipe.sizes(operand.shape)
    return recipe, named_tensors(as_stored(request, operand), "data", "scale")


def _grain(recipe: PackRecipe, shape: Shape, axis: int) -> int:
    return recipe.scheme.grain(shape, axis)


def _cut(recipe: PackRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
    return named_tensors(part_of(recipe.operand(inputs), axis, window), "data", "scale")


PACK = Inputs(_load, _SOURCES, Cutting(_grain, _cut), OPTIONS, settles)
