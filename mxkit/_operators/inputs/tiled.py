"""The inputs of `fp8-tiled`: values, and perhaps their scales."""

from mxkit._files.conversion import as_scales
from mxkit._golden.common_options import IN_DTYPE
from mxkit._golden.families import Target
from mxkit._golden.formats import VALUE_FORMATS
from mxkit._golden.quantized import part_of, scale_tensor
from mxkit._golden.tensor import Shape, Tensors
from mxkit._golden.tiled import SCALE_DTYPE, TiledRecipe, quantize
from mxkit._operators.inputs.quantizers import INPUT, cut_main_input
from mxkit._operators.parts import Cutting, Inputs, Source
from mxkit._operators.request import Request
from mxkit._wording import spell

_SCALES = Source("scales", "the tiles' scales, in place of those that their maxima give")


def _load(request: Request) -> tuple[TiledRecipe, Tensors]:
    element = TiledRecipe.parse(request.given).dtype
    tensor = request.main_input(-1, lambda source: Target(source, element, 32), "finite")
    given = request.given | {IN_DTYPE.name: tensor.dtype}
    recipe, what = TiledRecipe.parse(given), spell(_SCALES.name)
    if _SCALES.name not in request:
        return recipe, {"data": tensor}
    spec = recipe.scheme.scale_spec(tensor.shape)
    stored = request.reader.stored(given[_SCALES.name], spec, what)
    if stored.dtype in VALUE_FORMATS:
        recipe = TiledRecipe.parse({SCALE_DTYPE.name: stored.dtype} | given)
    spec = recipe.scheme.scale_spec(tensor.shape)
    return recipe, {"data": tensor, "scale": as_scales(stored, spec, what)}


def _grain(recipe: TiledRecipe, shape: Shape, axis: int) -> int:
    return recipe.scheme.grain(shape, axis)


def _cut(recipe: TiledRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
    smaller = cut_main_input(recipe, inputs, axis, window)
    if "scale" in inputs:
        whole = quantize(inputs["data"], recipe, inputs["scale"])
        smaller["scale"] = scale_tensor(part_of(whole, axis, window))
    return smaller


TILED = Inputs(_load, (INPUT, _SCALES), Cutting(_grain, _cut))
