"""The inputs of the block quantisers: one tensor of values."""

from dataclasses import replace

from mxkit._files.formats import FILE_FORMATS
from mxkit._golden.families import Target
from mxkit._golden.formats import E2M1, FORMATS, Format
from mxkit._golden.mx import MxRecipe
from mxkit._golden.nvfp4 import AmaxFrom, Nvfp4Recipe, given_amax
from mxkit._golden.nvfp4_arithmetic import BLOCK, tensor_scale
from mxkit._golden.patterns import DISCRIMINATE, DISCRIMINATE_NVFP4
from mxkit._golden.tensor import Shape, Tensor, Tensors
from mxkit._operators.parts import Cutting, Inputs, Source
from mxkit._operators.request import Request
from mxkit._wording import listed

INPUT = Source("input", f"the values, as {listed(FILE_FORMATS)}", replaces_pattern=True)
_PLANTED_AMAX = 106.5
"""Every input type holds it, and no scale that follows from it is a power of two."""
_AMAX_OF_EXACT_TIES = 84.0
"""Its tensor scale is a power of two, so a tie stays a tie under every convention."""


def cut_tensor(tensor: Tensor, axis: int, window: slice) -> Tensor:
    return Tensor.of(tensor.bits[(slice(None),) * axis + (window,)], tensor.dtype)


def cut_main_input(_: object, inputs: Tensors, axis: int, window: slice) -> Tensors:
    return inputs | {"data": cut_tensor(inputs["data"], axis, window)}


def _load_mx(request: Request) -> tuple[MxRecipe, Tensors]:
    recipe = MxRecipe.parse(request.given)
    thresholds = (recipe.parameter,) if recipe.parameter else ()

    def target(source: Format) -> Target:
        return Target(source, recipe.dtype, recipe.block_size, thresholds)

    tensor = request.main_input(recipe.axis, target, "corners")
    return replace(recipe, in_dtype=FORMATS[tensor.dtype]), {"data": tensor}


def _load_nvfp4(request: Request) -> tuple[Nvfp4Recipe, Tensors]:
    recipe = Nvfp4Recipe.parse(request.given)
    planted = _PLANTED_AMAX
    if request.pattern is DISCRIMINATE:
        request.pattern, planted = DISCRIMINATE_NVFP4, _AMAX_OF_EXACT_TIES
    unit = tensor_scale(planted if recipe.amax is AmaxFrom.AUTO else given_amax(recipe.amax))
    tensor = request.main_input(
        -1, lambda source: Target(source, E2M1, BLOCK, binades=5, unit=unit), "two-level"
    )
    return replace(recipe, in_dtype=FORMATS[tensor.dtype]), {"data": tensor}


def _mx_grain(recipe: MxRecipe, shape: Shape, axis: int) -> int:
    return recipe.block_size if axis == recipe.axis % len(shape) else 1


def _nvfp4_grain(recipe: Nvfp4Recipe, shape: Shape, axis: int) -> int:
    """Blocks run both ways, but rows within one block may still go."""
    return BLOCK if shape[axis] > BLOCK or axis == len(shape) - 1 else 1


MX = Inputs(_load_mx, (INPUT,), cutting=Cutting(_mx_grain, cut_main_input))
NVFP4 = Inputs(_load_nvfp4, (INPUT,), cutting=Cutting(_nvfp4_grain, cut_main_input))
