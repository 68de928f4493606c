"""The two operands of a matrix multiply, as files or as generated values."""

import math

from mxkit._errors import MxkitError
from mxkit._files.conversion import as_values
from mxkit._golden.formats import BF16, FP32
from mxkit._golden.panels import pack
from mxkit._golden.patterns.families import Target
from mxkit._golden.quantized import Quantized, Scheme, named_tensors
from mxkit._golden.tensor import Shape, Spec, Tensor, Tensors, shape_text
from mxkit._operators.common.request import B_PATTERN, Request
from mxkit._operators.matmul.recipe import SIDES, A, MatmulRecipe, Side
from mxkit._wording import spell


def operand_shape(request: Request, side: Side, scheme: Scheme) -> Shape | None:
    """From a shape of MxNxK. Two sizes mean that both operands have that shape."""
    if (shape := request.shape) is None:
        return None
    if len(shape) not in (2, 3):
        raise MxkitError(f"{spell('shape')} of a matrix multiply is MxNxK, not {shape_text(shape)}")
    lines = shape[0] if side is A else shape[-2]
    return (shape[-1], lines) if scheme.axis == 0 else (lines, shape[-1])


def stored_operand(
    request: Request, side: Side, scheme: Scheme, scale: float, takes_codes: bool = False
) -> Tensor:
    """The operand's file, or generated values. Without an input type, a raw file holds codes."""
    shape = operand_shape(request, side, scheme)
    if side.name in request:
        raw = Spec((request.in_dtype or scheme.dtype).name, shape) if shape else None
        return request.stored(side.name, raw, side.dtype.name if takes_codes else None)
    if shape is None:
        raise MxkitError(
            f"give {spell(side.name)}, or {spell('shape')} as MxNxK for generated operands"
        )
    number, source = SIDES.index(side), request.in_dtype or BF16
    blocked = number if scheme.has_blocks else None
    target = Target(source, scheme.dtype, 32, binades=4, unit=abs(scale), side=blocked)
    if side is not A and (own := B_PATTERN.said(request.given)):
        request = Request(request.given | {"pattern": own})
    return request.generated(shape, scheme.axis, target, "operands", stream=number)


def operand_axis(side: Side, scheme: Scheme, axis: int) -> int | None:
    """Which axis of the operand, as a matrix, is that axis of M, N and K."""
    along_k = 0 if scheme.axis == 0 else 1
    return along_k if axis == 2 else 1 - along_k if axis == SIDES.index(side) else None


def as_matrix(shape: Shape) -> Shape:
    return math.prod(shape[:-1]), shape[-1]


def operand_values(request: Request, side: Side, scheme: Scheme, stored: Tensor) -> Tensor:
    """All arithmetic is in fp32, so float64 is rounded to that first."""
    fmt = request.in_dtype or (FP32 if stored.dtype == "float64" else None)
    return as_values(stored, operand_shape(request, side, scheme), fmt, spell(side.name))


def named_inputs(recipe: MatmulRecipe, side: Side, operand: Quantized) -> Tensors:
    stored = named_tensors(operand, side.codes, side.scales)
    if not recipe.is_packed(side):
        return stored
    # Tiles' scales are not among the packed bytes.
    return (stored if operand.scheme.scaling.has_tiles else {}) | {side.codes: pack(operand)}
