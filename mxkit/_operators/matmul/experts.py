"""The weights of a grouped product: reading them an expert at a time, and storing them together."""

import os
from collections.abc import Sequence

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.placement import locate
from mxkit._golden.formats import FP32
from mxkit._golden.grouped import experts_of
from mxkit._golden.nvfp4_arithmetic import reciprocal
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Tensor, Tensors, shape_text
from mxkit._operators.common.quantized import quantized_result
from mxkit._operators.common.request import Request
from mxkit._operators.common.stacks import Member, Stack, wrong_count
from mxkit._operators.matmul.recipe import SCALE_B, B, MatmulRecipe
from mxkit._options.common import SEED
from mxkit._options.groups import GROUP_ENDS
from mxkit._wording import spell

ROUTING = "group_ends", "b_tensor_scale"
"""The inputs that repeat the recipe's lists, which may be too long for an ELF's arguments."""
_SCALES, _FROM = f"{B.name}-scales", f"{B.name}-from"


def routing_inputs(recipe: MatmulRecipe) -> Tensors:
    lists = (
        Tensor.of(np.array(recipe.ends, np.uint32), "uint32"),
        Tensor.of(np.array(recipe.expert_scales, np.float32), FP32.name),
    )
    return dict(zip(ROUTING, lists, strict=True))


def _quantized_experts(source: object, count: int) -> Sequence[Quantized]:
    """From a sequence of quantised matrices, or one tensor with three axes."""
    what = spell(_FROM)
    if isinstance(source, list | tuple):
        if len(source) != count:
            raise wrong_count(f"{what} has {len(source)} weights", count)
        return [quantized_result(each, what) for each in source]
    stack = quantized_result(source, what)
    if len(stack.shape) != 3 or stack.shape[0] != count:
        raise wrong_count(f"{what} is {shape_text(stack.shape)}", count)
    try:
        return experts_of(stack)
    except MxkitError as error:
        raise MxkitError(f"{what}: {error}; quantise each expert by itself") from None


def _sources(request: Request, count: int) -> dict[str, Sequence[object]]:
    """By option, what it would be for each expert alone."""
    given = request.given
    found: dict[str, Sequence[object]] = {}
    for name in (name for name in (B.name, _SCALES) if name in given):
        stack = Stack(given[name], count)
        found[name] = [Member(stack, expert) for expert in range(count)]
    if _FROM in given:
        found[_FROM] = _quantized_experts(given[_FROM], count)
    weight, picked = request.reader.weight(source := given.get(B.name)) or (None, None)
    if weight is None or not weight.has_scales:
        return found
    shape = weight.shape if picked is None else weight.expert_shape
    if len(shape) != 3 or shape[0] != count:
        raise wrong_count(f"{spell(B.name)} is {shape_text(shape)}", count)
    stored = [weight.stored_scale(expert) for expert in range(count)]
    if _SCALES not in given:
        assert isinstance(source, str | os.PathLike)
        path = locate(source).path
        found[B.name] = [f"{path}:{weight.expert_name(expert)}" for expert in range(count)]
    elif SCALE_B.name not in given and stored[0] != (None, None):
        found[SCALE_B.name] = [times if by is None else reciprocal(by) for times, by in stored]
    return found


def expert_requests(request: Request) -> list[Request]:
    """Each is for the plain product of all of A by one expert. Without groups, it is the one."""
    if (ends := GROUP_ENDS.said(request.given)) is None:
        return [request]
    count = len(ends.values)
    lists = _sources(request, count)
    if SCALE_B.name in request:
        lists[SCALE_B.name] = MatmulRecipe.scales_for(SCALE_B.within(request.given), count)
    lists[SEED.name] = [(request.seed + (expert << 32)) % 2**64 for expert in range(count)]
    shared = {name: value for name, value in request.given.items() if name != GROUP_ENDS.name}
    return [
        Request(shared | {name: values[expert] for name, values in lists.items()})
        for expert in range(count)
    ]
