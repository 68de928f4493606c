"""A part of a matrix multiply, as a smaller one."""

from dataclasses import replace

from mxkit._golden.grouped import stacked
from mxkit._golden.quantized import slice_of
from mxkit._golden.tensor import Tensor, Tensors
from mxkit._operators.common.operator import cut_tensor
from mxkit._operators.matmul.experts import routing_inputs
from mxkit._operators.matmul.operands import as_matrix, named_inputs, operand_axis
from mxkit._operators.matmul.recipe import OF_EACH_EXPERT, A, B, MatmulRecipe, Side
from mxkit._options.groups import PerExpert, ends_within


def _cut_operand(
    recipe: MatmulRecipe, inputs: Tensors, side: Side, axis: int, window: slice
) -> Tensors:
    operand = recipe.operand(side, inputs)
    own = operand_axis(side, operand.scheme, axis)
    kept = slice(None) if own is None else window
    return named_inputs(recipe, side, slice_of(operand, own or 0, kept, as_matrix(operand.shape)))


def _cut_rows(recipe: MatmulRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
    """A and C. A batch becomes a matrix."""
    smaller = _cut_operand(recipe, inputs, A, axis, window)
    if c := inputs.get("c"):
        c = Tensor.of(c.bits, c.dtype, as_matrix(c.shape))
        smaller["c"] = c if axis == 2 else cut_tensor(c, axis, window)
    return smaller


def _cut_weights(recipe: MatmulRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
    """B and the bias of a plain product."""
    smaller = _cut_operand(recipe, inputs, B, axis, window)
    if bias := inputs.get("bias"):
        smaller["bias"] = cut_tensor(bias, 0, window) if axis == 1 else bias
    return smaller


def _ends_within(recipe: MatmulRecipe, axis: int, window: slice) -> dict[int, int]:
    return ends_within(recipe.ends, window if axis == 0 else slice(None))


def cut_recipe(recipe: MatmulRecipe, axis: int, window: slice) -> MatmulRecipe:
    if not recipe.group_ends:
        return recipe
    ends = _ends_within(recipe, axis, window)
    grouped = replace(recipe, scale_b=1.0, group_ends=PerExpert(tuple(ends.values())))
    return grouped.with_expert_scales([recipe.expert_scales[expert] for expert in ends])


def cut_inputs(recipe: MatmulRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
    """`axis` is that of M, N or K."""
    smaller = inputs | _cut_rows(recipe, inputs, axis, window)
    if not recipe.group_ends:
        return smaller | _cut_weights(recipe, inputs, axis, window)
    experts = [
        _cut_weights(*recipe.for_expert(expert, inputs), axis, window)
        for expert in _ends_within(recipe, axis, window)
    ]
    names = (name for name in OF_EACH_EXPERT if name in inputs)
    smaller |= {name: stacked([each[name] for each in experts]) for name in names}
    return smaller | routing_inputs(cut_recipe(recipe, axis, window))
