"""`fp8-cast` and `fp8-dot`. Their arithmetic is in golden/delayed.py."""

from dataclasses import replace

from mxkit._errors import MxkitError
from mxkit._files.conversion import holds_codes
from mxkit._golden import delayed, scalings
from mxkit._golden.formats import FORMATS
from mxkit._golden.patterns.families import Target
from mxkit._golden.product import multiply
from mxkit._golden.quantized import code_tensor
from mxkit._golden.tensor import SCALAR, Spec, Specs, Tensor, Tensors, specs_of
from mxkit._operators.common.multiplying import MultiplyingOperator
from mxkit._operators.common.operator import INPUT, Operator, Source, cut_tensor
from mxkit._operators.common.plans import Plan, Row
from mxkit._operators.common.request import B_PATTERN, Request
from mxkit._operators.fp8 import cases
from mxkit._operators.fp8.recipe import CastRecipe, DotRecipe
from mxkit._operators.fp8.reference import CastReference, DotReference
from mxkit._operators.fp8.state import STATE, STATE_OPTIONS, coming_scale, starting_state
from mxkit._operators.matmul.operands import as_matrix, operand_axis, operand_values, stored_operand
from mxkit._operators.matmul.recipe import SIDES
from mxkit._options.nan_code import with_result_nan
from mxkit._options.presets import presets_of
from mxkit._wording import spell


class Fp8Cast(Operator[CastRecipe]):
    name = "fp8-cast"
    description = "cast to FP8 with one scale for the tensor, by delayed scaling"
    recipe = CastRecipe
    reference_type = CastReference
    presets = presets_of(scalings.TENSOR)
    sources = (INPUT, STATE)
    input_options = STATE_OPTIONS
    side_inputs = ("scale", "history")

    def load(self, request: Request) -> tuple[CastRecipe, Tensors]:
        recipe, state = starting_state(CastRecipe, request)
        element = recipe.scheme(recipe.casts[0]).dtype
        unit = coming_scale(recipe, recipe.casts[0], state)
        tensor = request.main_input(
            -1, lambda source: Target(source, element, 32, binades=8, unit=unit), "per-tensor"
        )
        return replace(recipe, in_dtype=FORMATS[tensor.dtype]), {"data": tensor} | state

    def outputs(self, recipe: CastRecipe, inputs: Tensors) -> Tensors:
        made = {}
        for each in recipe.casts:
            tensor, scheme = inputs[each.values], recipe.scheme(each)
            history = inputs[each.history].values()
            scale = delayed.next_scale(inputs[each.scale].values(), history, scheme.dtype)
            casting = recipe.round, recipe.conventions, recipe.nan_code_of(each)
            codes = delayed.quantize(tensor, scheme, float(scale[0]), *casting)
            made[each.codes] = code_tensor(codes)
            made[each.scale] = Tensor.from_values(scale, "fp32")
            made[each.history] = Tensor.from_values(delayed.next_history(history, tensor), "fp32")
        return made

    def output_specs(self, recipe: CastRecipe, inputs: Specs) -> Specs:
        specs = {}
        for each in recipe.casts:
            specs[each.codes] = recipe.scheme(each).code_spec(inputs[each.values].shape)
            specs |= {each.scale: SCALAR, each.history: Spec("fp32", (recipe.history_length,))}
        return specs

    def plan(self, row: Row) -> Plan:
        return cases.cast_plan()


class Fp8Dot(MultiplyingOperator[DotRecipe]):
    name = "fp8-dot"
    description = "cast two matrices as fp8-cast does, and multiply them"
    recipe = DotRecipe
    reference_type = DotReference
    presets = presets_of(scalings.TENSOR)
    sources = (
        Source("a", "the values of A, [M, K] or a batch [..., K]", replaces_pattern=True),
        Source("b", "the values of B, [N, K]", replaces_pattern=True),
        STATE,
    )
    input_options = (B_PATTERN, *STATE_OPTIONS)

    def load(self, request: Request) -> tuple[DotRecipe, Tensors]:
        recipe, state = starting_state(DotRecipe, request)
        operands = {}
        for side, which in zip(SIDES, recipe.casts, strict=True):
            scheme, scale = recipe.scheme(which), coming_scale(recipe, which, state)
            stored = stored_operand(request, side, scheme, scale)
            if holds_codes(stored) and not request.in_dtype:
                raise MxkitError(
                    f"{spell(side.name)} must hold values: give {spell('in-dtype')}, or multiply "
                    f"codes with {spell('op', 'matmul')}"
                )
            operands[which.values] = operand_values(request, side, scheme, stored)
        # The kernel takes one input type, and fp32 holds them all exactly.
        dtype, *others = {tensor.dtype for tensor in operands.values()}
        dtype = "fp32" if others else dtype
        inputs = {name: tensor.converted(dtype) for name, tensor in operands.items()}
        return replace(recipe, in_dtype=FORMATS[dtype]), inputs | state

    def outputs(self, recipe: DotRecipe, inputs: Tensors) -> Tensors:
        casts = FP8_CAST.outputs(recipe, inputs)
        result = multiply(recipe.product(casts), recipe.sizes(specs_of(inputs)).result)
        return with_result_nan(result, recipe.nan_code) | casts

    def output_specs(self, recipe: DotRecipe, inputs: Specs) -> Specs:
        casts = FP8_CAST.output_specs(recipe, inputs)
        return recipe.sizes(inputs).output_specs(recipe.out_dtype) | casts

    def cut(self, recipe: DotRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
        smaller = dict(inputs)
        for side, which in zip(SIDES, recipe.casts, strict=True):
            if (own := operand_axis(side, recipe.scheme(which), axis)) is not None:
                tensor = inputs[which.values]
                matrix = Tensor.of(tensor.bits, tensor.dtype, as_matrix(tensor.shape))
                smaller[which.values] = cut_tensor(matrix, own, window)
        return smaller

    def plan(self, row: Row) -> Plan:
        return cases.dot_plan()


FP8_CAST, FP8_DOT = Fp8Cast(), Fp8Dot()
