"""The scale and the history that a step of delayed scaling starts from."""

from typing import TypeVar

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.delayed import next_scale
from mxkit._golden.formats import Array
from mxkit._golden.patterns.table import seeded
from mxkit._golden.tensor import Tensor, Tensors
from mxkit._operators.common.case import Case
from mxkit._operators.common.operator import Source
from mxkit._operators.common.request import Request
from mxkit._operators.fp8.recipe import GENRE, GRADIENT, HISTORY_LENGTH, Cast, CastRecipe
from mxkit._options.option import Option, fp32, normalized, optional
from mxkit._wording import spell

_R = TypeVar("_R", bound=CastRecipe)


def _magnitude(value: object) -> float:
    return float(str(value)) if normalized(value) in ("inf", "nan") else fp32(0)(value)


GENERATE_STATE = Option(
    "generate-state", False, "start from a generated scale and history, and not from 1 and zeros"
)
_HISTORY_PEAK = optional(
    "history-peak",
    "the largest entry of a generated history, which may be inf or nan; the seed picks its end",
    _magnitude,
)
_OLD_SCALE = optional(
    "old-scale", "the scale of a generated state; it may be inf or nan", _magnitude
)
STATE = Source(
    "state", "the previous step's case, whose scale and history this one starts from", True
)
STATE_OPTIONS = (GENERATE_STATE, _HISTORY_PEAK, _OLD_SCALE)


def _carried_state(kind: type[_R], request: Request) -> tuple[_R, Tensors]:
    what, previous = spell("state"), request.given["state"]
    request.forbid(tuple(each.name for each in STATE_OPTIONS), f"{what} gives the state")
    if not isinstance(previous, Case) or type(previous.recipe) is not kind:
        raise MxkitError(f"{what} needs a case of the same operator")
    length = {HISTORY_LENGTH.name: previous.recipe.history_length}
    carried = {GENRE.name: previous.recipe.genre, GRADIENT.name: previous.recipe.gradient}
    recipe = kind.parse(carried | request.settled((HISTORY_LENGTH,), length, what).given)
    names = (name for each in recipe.casts for name in (each.scale, each.history))
    return recipe, {name: previous.golden[name] for name in names}


def starting_state(kind: type[_R], request: Request) -> tuple[_R, Tensors]:
    """The recipe, and the state before this step."""
    if "state" in request:
        return _carried_state(kind, request)
    recipe, random, state = kind.parse(request.given), seeded(request.seed, 2), {}
    peak = _HISTORY_PEAK.within(request.given)
    for each in recipe.casts:
        scale: Array = np.ones(1)
        history: Array = np.zeros(recipe.history_length)
        if GENERATE_STATE.within(request.given) or peak is not None:
            scale, history = random.uniform(0.1, 2, 1), random.uniform(0, 3, len(history))
        if peak is not None:
            history *= peak / 4 if np.isfinite(peak) else 1
            history[request.seed % 2 - 1] = peak
        if (old := _OLD_SCALE.within(request.given)) is not None:
            scale = np.full(1, old)
        state[each.scale] = Tensor.from_values(scale, "fp32")
        state[each.history] = Tensor.from_values(history, "fp32")
    return recipe, state


def coming_scale(recipe: CastRecipe, which: Cast, state: Tensors) -> float:
    """The one that this step will use, for patterns to aim at; 1 if it is of no use to them."""
    old, history = (state[name].values() for name in (which.scale, which.history))
    scale = float(next_scale(old, history, recipe.scheme(which).dtype)[0])
    return scale if 0 < scale < np.inf else 1.0
