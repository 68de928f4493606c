"""Reading, generating and cutting the inputs of a plugin's operator."""

from dataclasses import replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.conversion import Unnamed
from mxkit._files.limits import checked_shape
from mxkit._gen.fused.declaration import Declaration, FusedRecipe, Input
from mxkit._gen.registry import users_code
from mxkit._golden.formats import E4M3, FORMATS
from mxkit._golden.patterns.families import Target
from mxkit._golden.patterns.table import seeded
from mxkit._golden.tensor import Shape, Spec, Tensor, Tensors, shape_text
from mxkit._operators.common.operator import cut_tensor
from mxkit._operators.common.request import Request
from mxkit._options.common import IN_DTYPE
from mxkit._wording import spell

_DEFAULT_PATTERN = "normal"


def _shape_of(further: Input, main: Shape) -> Shape:
    with users_code(f"the shape of {further.name}"):
        shape = [int(size) for size in np.atleast_1d(further.shape(main))]
    return checked_shape(shape, further.name)


def _further_input(declared: Declaration, request: Request, further: Input, main: Tensor) -> Tensor:
    option, shape = further.name.replace("_", "-"), _shape_of(further, main.shape)
    fmt = FORMATS[further.dtype or main.dtype]
    if option not in request:
        random = seeded(request.seed, 1 + declared.inputs.index(further))
        return Tensor.from_values(random.standard_normal(shape), fmt.name)
    # `tensor` picks the main input; a further one is picked as FILE:NAME.
    reader, what = replace(request.reader, tensor=None), spell(option)
    stored = reader.stored(
        request.given[option], replace(main.spec, dtype=fmt.name, shape=shape), what
    )
    if np.squeeze(stored.bits).shape != tuple(size for size in shape if size != 1):
        raise MxkitError(f"{what} is {shape_text(stored.shape)}, not {shape_text(shape)}")
    if isinstance(stored, Unnamed) and (further.dtype or not request.in_dtype):
        raise stored.refusal(what, None if further.dtype else IN_DTYPE.name)
    return reader.values(stored, shape, fmt, what)


def load(declared: Declaration, request: Request) -> tuple[FusedRecipe, Tensors]:
    recipe = declared.parse(request.given)
    of_main = request
    if "input" not in request or IN_DTYPE.name in declared.defaults:
        of_main = Request(request.given | {IN_DTYPE.name: recipe.in_dtype})
        if "input" in request and not request.in_dtype:
            # A plugin's default says nothing of what a user's integers are.
            shape = request.shape
            request.stored("input", Spec(recipe.in_dtype.name, shape) if shape else None)
    main = of_main.main_input(
        -1, lambda source: Target(source, E4M3, 32, binades=4), _DEFAULT_PATTERN
    )
    further = {each.name: _further_input(declared, request, each, main) for each in declared.inputs}
    return replace(recipe, in_dtype=FORMATS[main.dtype]), {"data": main} | further


def cut(declared: Declaration, inputs: Tensors, axis: int, window: slice) -> Tensors:
    """A further input keeps the same part of an axis that is as long as the one being cut."""
    length, main = inputs["data"].shape[axis], cut_tensor(inputs["data"], axis, window)
    smaller = {"data": main}
    for each in declared.inputs:
        tensor = inputs[each.name]
        for at, size in enumerate(_shape_of(each, main.shape)):
            alike = (tensor.shape[at], size) == (length, main.shape[axis])
            tensor = cut_tensor(tensor, at, window if alike else slice(size))
        smaller[each.name] = tensor
    return smaller
