"""The inputs of `fp8-cast` and `fp8-dot`: values, and the state that earlier steps left."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.conversion import holds_codes
from mxkit._golden import patterns
from mxkit._golden.delayed import (
    GENRE,
    GRADIENT,
    HISTORY_LENGTH,
    Cast,
    CastRecipe,
    DotRecipe,
    next_scale,
)
from mxkit._golden.families import Target
from mxkit._golden.formats import FORMATS, Array
from mxkit._golden.matmul import SIDES
from mxkit._golden.options import Option, fp32, normalized
from mxkit._golden.tensor import Tensor, Tensors
from mxkit._operators.case import Case
from mxkit._operators.inputs.operands import (
    as_matrix,
    operand_axis,
    operand_values,
    product_sizes,
    stored_operand,
)
from mxkit._operators.inputs.quantizers import INPUT, cut_main_input, cut_tensor
from mxkit._operators.parts import Cutting, Inputs, Source
from mxkit._operators.request import B_PATTERN, Request
from mxkit._wording import spell

Recipe = TypeVar("Recipe", bound=CastRecipe)


def _magnitude(value: object) -> float:
    return float(str(value)) if normalized(value) in ("inf", "nan") else fp32(0)(value)


_GENERATE_STATE = Option("generate-state", False, "start from a generated state, not a fresh one")
_HISTORY_PEAK: Option[float | None] = Option(
    "history-peak",
    None,
    "the largest entry of a generated history, at an end that the seed picks; it may be inf or nan",
    convert=_magnitude,
)
_OLD_SCALE: Option[float | None] = Option(
    "old-scale", None, "the scale of a generated state; it may be inf or nan", convert=_magnitude
)
_STATE = Source("state", "the previous step's case, whose state this one starts from", True)
_OPERANDS = (
    Source("a", "the values of A, [M, K] or a batch [..., K]", replaces_pattern=True),
    Source("b", "the values of B, [N, K]", replaces_pattern=True),
)


def _carried_state(kind: type[Recipe], request: Request) -> tuple[Recipe, Tensors]:
    what, previous = spell("state"), request.given["state"]
    request.forbid(
        (_GENERATE_STATE.name, _HISTORY_PEAK.name, _OLD_SCALE.name), f"{what} gives the state"
    )
    if not isinstance(previous, Case) or type(previous.recipe) is not kind:
        raise MxkitError(f"{what} needs a case of the same operator")
    length = {HISTORY_LENGTH.name: previous.recipe.history_length}
    carried = {GENRE.name: previous.recipe.genre, GRADIENT.name: previous.recipe.gradient}
    recipe = kind.parse(carried | request.settled((HISTORY_LENGTH,), length, what).given)
    names = (name for each in recipe.casts for name in (each.scale, each.history))
    return recipe, {name: previous.golden[name] for name in names}


def _start(kind: type[Recipe], request: Request) -> tuple[Recipe, Tensors]:
    """The recipe, and the state before this step."""
    if "state" in request:
        return _carried_state(kind, request)
    recipe, random, state = kind.parse(request.given), patterns.seeded(request.seed, 2), {}
    peak = _HISTORY_PEAK.within(request.given)
    for each in recipe.casts:
        scale: Array = np.ones(1)
        history: Array = np.zeros(recipe.history_length)
        if _GENERATE_STATE.within(request.given) or peak is not None:
            scale, history = random.uniform(0.1, 2, 1), random.uniform(0, 3, len(history))
        if peak is not None:
            history *= peak / 4 if np.isfinite(peak) else 1
            history[request.seed % 2 - 1] = peak
        if (old := _OLD_SCALE.within(request.given)) is not None:
            scale = np.full(1, old)
        state[each.scale] = Tensor.from_values(scale, "fp32")
        state[each.history] = Tensor.from_values(history, "fp32")
    return recipe, state


def _coming_scale(recipe: CastRecipe, which: Cast, state: Tensors) -> float:
    """The one that this step will use, for patterns to aim at; 1 if it is of no use to them."""
    old, history = (state[name].values() for name in (which.scale, which.history))
    scale = float(next_scale(old, history, recipe.scheme(which).dtype)[0])
    return scale if 0 < scale < np.inf else 1.0


def _load_cast(request: Request) -> tuple[CastRecipe, Tensors]:
    recipe, state = _start(CastRecipe, request)
    element = recipe.scheme(recipe.casts[0]).dtype
    unit = _coming_scale(recipe, recipe.casts[0], state)
    tensor = request.main_input(
        -1, lambda source: Target(source, element, 32, binades=8, unit=unit), "per-tensor"
    )
    return replace(recipe, in_dtype=FORMATS[tensor.dtype]), {"data": tensor} | state


def _load_dot(request: Request) -> tuple[DotRecipe, Tensors]:
    recipe, state = _start(DotRecipe, request)
    operands = {}
    for side, which in zip(SIDES, recipe.casts, strict=True):
        scale = _coming_scale(recipe, which, state)
        stored = stored_operand(request, side, recipe.scheme(which), scale)
        if holds_codes(stored) and not request.in_dtype:
            raise MxkitError(
                f"{spell(side.name)} must hold values: give {spell('in-dtype')}, or take codes to "
                f"{spell('op', 'matmul')}"
            )
        operands[which.values] = operand_values(request, side, recipe.scheme(which), stored)
    # The kernel takes one input type, and fp32 holds them all exactly.
    dtype, *others = {tensor.dtype for tensor in operands.values()}
    dtype = "fp32" if others else dtype
    inputs = {name: tensor.converted(dtype) for name, tensor in operands.items()}
    return replace(recipe, in_dtype=FORMATS[dtype]), inputs | state


def _cut_operands(recipe: DotRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
    smaller = dict(inputs)
    for side, which in zip(SIDES, recipe.casts, strict=True):
        if (own := operand_axis(side, recipe.scheme(which), axis)) is not None:
            tensor = inputs[which.values]
            matrix = Tensor.of(tensor.bits, tensor.dtype, as_matrix(tensor.shape))
            smaller[which.values] = cut_tensor(matrix, own, window)
    return smaller


_OPTIONS = (_GENERATE_STATE, _HISTORY_PEAK, _OLD_SCALE)
CAST = Inputs(
    _load_cast, (INPUT, _STATE), Cutting[CastRecipe](lambda *_: 1, cut_main_input), _OPTIONS
)
_DOT_CUTTING = Cutting[DotRecipe](lambda *_: 1, _cut_operands, product_sizes, ("data", "b"))
DOT = Inputs(_load_dot, (*_OPERANDS, _STATE), _DOT_CUTTING, (B_PATTERN, *_OPTIONS))
