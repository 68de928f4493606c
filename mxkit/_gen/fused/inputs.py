"""Reading, generating and cutting the inputs of a plugin's operator."""

import math
from dataclasses import replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.conversion import Unnamed
from mxkit._files.limits import checked_shape
from mxkit._gen.fused import integer_inputs, quantized_inputs
from mxkit._gen.fused.declaration import CheckedInput, Declaration, FusedRecipe
from mxkit._gen.registry import users_code
from mxkit._golden.formats import E4M3, FORMATS, FP32, Array, Format
from mxkit._golden.patterns.families import Target
from mxkit._golden.patterns.table import seeded
from mxkit._golden.tensor import Shape, Spec, Tensor, Tensors, shape_text
from mxkit._operators.common.operator import cut_tensor
from mxkit._operators.common.request import Request
from mxkit._options.common import IN_DTYPE
from mxkit._wording import spell

_DEFAULT_PATTERN = "normal"


def _shape_of(further: CheckedInput, main: Shape) -> Shape:
    with users_code(f"the shape of {further.name}"):
        shape = [int(size) for size in np.atleast_1d(further.shape(main))]
    return checked_shape(shape, further.name)


def _check_shape(own: CheckedInput, found: Shape, needed: Shape) -> None:
    if [size for size in found if size != 1] != [size for size in needed if size != 1]:
        raise MxkitError(f"{spell(own.option)} is {shape_text(found)}, not {shape_text(needed)}")


def _given_floats(request: Request, own: CheckedInput, shape: Shape, fmt: Format) -> Tensor:
    what = spell(own.option)
    stored = request.read(own.option, Spec(fmt.name, shape))
    _check_shape(own, stored.shape, shape)
    if isinstance(stored, Unnamed) and (own.dtype or not request.in_dtype):
        raise stored.refusal(what, None if own.dtype else IN_DTYPE.name)
    return request.reader.values(stored, shape, fmt, what)


def _further_input(
    request: Request, own: CheckedInput, stream: int, main: Shape, usual: Format
) -> Tensors:
    shape, random = _shape_of(own, main), seeded(request.seed, stream)
    # `tensor` picks the main input; a further one is picked as FILE:NAME.
    request = Request({name: each for name, each in request.given.items() if name != "tensor"})
    if own.is_integer:
        if own.option not in request:
            return {own.name: integer_inputs.generated(own, shape, main, random)}
        found = integer_inputs.given(request, own, shape)
        _check_shape(own, found.shape, shape)
        return {own.name: Tensor.of(found.bits, found.dtype, shape)}
    if own.scheme:
        values = Tensor.from_values(random.standard_normal(shape), FP32.name)
        return quantized_inputs.load(request, own, shape, lambda: values)
    fmt = FORMATS[own.dtype] if own.dtype else usual
    if own.option in request:
        return {own.name: _given_floats(request, own, shape, fmt)}
    return {own.name: Tensor.from_values(random.standard_normal(shape), fmt.name)}


def _main_floats(declared: Declaration, request: Request, fmt: Format) -> Tensor:
    of_main = request
    if "input" not in request or IN_DTYPE.name in declared.defaults:
        of_main = Request(request.given | {IN_DTYPE.name: fmt})
        if "input" in request and not request.in_dtype:
            # A plugin's default says nothing of what a user's integers are.
            shape = request.shape
            request.stored("input", Spec(fmt.name, shape) if shape else None)
    return of_main.main_input(
        -1, lambda source: Target(source, E4M3, 32, binades=4), _DEFAULT_PATTERN
    )


def _main_input(declared: Declaration, request: Request, fmt: Format) -> Tensors:
    own, shape = declared.main, request.shape
    if own.scheme:
        return quantized_inputs.load(
            request, own, shape, lambda: _main_floats(declared, request, fmt)
        )
    if not own.is_integer:
        return {"data": _main_floats(declared, request, fmt)}
    if "input" in request:
        found = integer_inputs.given(request, own, shape)
        _check_shape(own, found.shape, shape or found.shape)
        return {"data": found}
    if shape is None:
        raise MxkitError(f"give {spell('input')}, or {spell('shape')} for a generated input")
    return {"data": integer_inputs.generated(own, shape, shape, seeded(request.seed))}


def load(declared: Declaration, request: Request) -> tuple[FusedRecipe, Tensors]:
    """The function's inputs, without those of the quantiser alone."""
    recipe = declared.parse(request.given)
    inputs = _main_input(declared, request, recipe.in_dtype)
    main = inputs["data"]
    if not (declared.main.scheme or declared.main.is_integer):
        recipe = replace(recipe, in_dtype=FORMATS[main.dtype])
    for stream, each in enumerate(declared.inputs, 1):
        inputs |= _further_input(request, each, stream, main.shape, recipe.in_dtype)
    return recipe, inputs


def as_argument(own: CheckedInput, inputs: Tensors) -> Array:
    """What the reference function gets: int64 for integers, and otherwise the values in float64."""
    if own.scheme:
        return quantized_inputs.values_of(own, inputs)
    tensor = inputs[own.name]
    if own.is_integer:
        return tensor.bits.view(tensor.dtype).astype(np.int64)
    return tensor.values().astype(np.float64)


def grain(declared: Declaration, sizes: Shape, axis: int) -> int:
    """That of the quantised inputs that have the main input's shape."""
    alike = (each for each in declared.all_inputs if each.shape is tuple)
    return math.lcm(*(each.scheme.grain(sizes, axis) for each in alike if each.scheme))


def _cut_one(own: CheckedInput, inputs: Tensors, axis: int, window: slice) -> Tensors:
    if own.scheme:
        return quantized_inputs.cut(own, inputs, axis, window)
    return {own.name: cut_tensor(inputs[own.name], axis, window)}


def cut(declared: Declaration, inputs: Tensors, axis: int, window: slice) -> Tensors:
    """A further input keeps the same part of an axis that is as long as the one being cut."""
    length = inputs["data"].shape[axis]
    smaller = inputs | _cut_one(declared.main, inputs, axis, window)
    main = smaller["data"].shape
    for each in declared.inputs:
        for at, size in enumerate(_shape_of(each, main)):
            alike = (smaller[each.name].shape[at], size) == (length, main[axis])
            smaller |= _cut_one(each, smaller, at, window if alike else slice(size))
    return smaller
