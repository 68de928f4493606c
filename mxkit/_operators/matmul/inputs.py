"""The inputs of `matmul`: two operands, C and a bias."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.conversion import Unnamed, as_codes, as_values, holds_codes, holds_integers
from mxkit._golden.choices import Kernel
from mxkit._golden.formats import E4M3, FORMATS
from mxkit._golden.grouped import stacked
from mxkit._golden.nvfp4 import AmaxFrom
from mxkit._golden.nvfp4_arithmetic import reciprocal
from mxkit._golden.patterns import probing
from mxkit._golden.patterns.families import Target
from mxkit._golden.patterns.operand_edits import OPERAND_EDITS, edited
from mxkit._golden.patterns.table import DISCRIMINATE, generate_pattern, seeded
from mxkit._golden.product import Sizes
from mxkit._golden.quantized import Quantized, Scheme, per_tensor, with_tensor_scale
from mxkit._golden.quantizers import quantize_as
from mxkit._golden.scalings import Scaling
from mxkit._golden.tensor import Shape, Spec, Tensor, Tensors, shape_text
from mxkit._operators.common.operator import Source
from mxkit._operators.common.quantized import (
    GIVEN_NIBBLES,
    POISON_PADDING,
    as_stored,
    check_nibble_order,
    check_range,
    from_checkpoint,
    from_source,
    require_tensor_scale,
    stored_tensor_scale,
    with_files_scheme,
    with_scales,
)
from mxkit._operators.common.request import B_PATTERN, C_PATTERN, Request
from mxkit._operators.matmul.experts import expert_requests, routing_inputs
from mxkit._operators.matmul.operands import (
    named_inputs,
    operand_shape,
    operand_values,
    stored_operand,
)
from mxkit._operators.matmul.recipe import A_SCALING, SCALING, SIDES, A, B, MatmulRecipe, Side
from mxkit._operators.matmul.summing import CEnters
from mxkit._options.common import IN_DTYPE
from mxkit._options.groups import GROUP_ENDS, PerExpert
from mxkit._options.option import Option, optional, optional_choice, pick
from mxkit._options.record import Settings
from mxkit._wording import spell

_GENERATE_BIAS = Option("generate-bias", False, "add a generated bias")
_PLANT_HELP = "put unusual codes or scales into A, to reach a kernel's rare paths"
_A_PLANT = optional_choice("a-plant", OPERAND_EDITS.values(), _PLANT_HELP)
_B_PLANT = optional("b-plant", "as a-plant, for B", partial(pick, _A_PLANT.choices))
_EDITS = {A: _A_PLANT, B: _B_PLANT}
SOURCES = (
    Source(
        "a", "A, [M, K] or [..., K]: floats, codes or a checkpoint's weight", replaces_pattern=True
    ),
    Source("b", "B, [N, K]: floats, codes or a checkpoint's weight", replaces_pattern=True),
    Source("a-scales", "the block scales of A's codes"),
    Source("b-scales", "the block scales of B's codes"),
    Source(
        "a-from", "A as a quantiser's case or a checkpoint's weight", True, replaces_pattern=True
    ),
    Source(
        "b-from",
        "B as a quantiser's case or a checkpoint's weight; it may be a non-tail [K, N]",
        True,
        replaces_pattern=True,
    ),
    Source("c", "C, [M, N], which is multiplied by beta and added"),
    Source("bias", "a bias, [N], added to each row of the result"),
)


def _implied_by(operand: Quantized, side: Side) -> Settings:
    scheme = operand.scheme
    implied: Settings = {
        (A_SCALING if side is A else SCALING).name: scheme.scaling,
        side.dtype.name: scheme.dtype,
        side.kernel.name: Kernel.along(scheme.axis, len(operand.shape)),
    }
    if scheme.has_blocks:
        implied[side.layout.name] = scheme.scale_layout
    if scheme.scaling.has_tiles:
        implied |= {side.tile.name: scheme.tile, side.scale_dtype.name: scheme.scale_dtype}
    if not scheme.has_blocks or (not scheme.scaling.has_amax and operand.tensor_scale != 1):
        implied[side.scale.name] = float(np.float32(operand.tensor_scale))
    return implied | ({"block-size": scheme.block_size} if scheme.scaling.takes_block_size else {})


def _check_block_sizes(a: Scheme, b: Scheme) -> None:
    if a.scaling.takes_block_size and b.scaling.takes_block_size and a.block_size != b.block_size:
        raise MxkitError(
            f"{spell('a-from')} ({a}) contradicts {spell('b-from')} ({b}): two MX operands have "
            "one block size"
        )


def refuse_second_scale(request: Request, side: Side, scaling: Scaling) -> None:
    """For an operand that a quantiser makes."""
    if scaling.has_amax:
        reason = f"the {scaling.name.upper()} operand has a tensor scale of its own"
        request.forbid((side.scale.name,), reason)


def _own_tensor_scale(request: Request, side: Side, operand: Quantized) -> Settings:
    refuse_second_scale(request, side, scaling := operand.scheme.scaling)
    return {side.scale.name: operand.tensor_scale} if scaling.has_amax else {}


def _read_plain(request: Request, recipe: MatmulRecipe) -> Quantized:
    scheme, reason = recipe.scheme(A), f"{spell(A.dtype.name, recipe.a_dtype)} leaves A unquantised"
    request.forbid(("a-scales",), reason)
    request = Request({IN_DTYPE.name: recipe.a_dtype} | request.given)
    # Patterns aim at some element format, whether or not a cast follows.
    stored = stored_operand(request, A, replace(scheme, dtype=E4M3), 1.0)
    if holds_codes(stored):
        raise MxkitError(f"{spell(A.name)} holds codes, but {reason}")
    values = operand_values(request, A, scheme, stored).converted(recipe.a_dtype.name)
    return per_tensor(values, scheme, recipe.scale_a)


def is_probing(request: Request) -> bool:
    has_own = any(each.replaces_pattern and each.name in request for each in SOURCES)
    return request.pattern is DISCRIMINATE and not has_own


def _read_operand(request: Request, recipe: MatmulRecipe, side: Side) -> tuple[Quantized, Settings]:
    """With the options that its file or its values settle."""
    if is_probing(request):
        scheme, random = recipe.scheme(side), seeded(request.seed, SIDES.index(side))
        shape = operand_shape(request, side, scheme)
        assert shape is not None
        if scheme.scaling.has_tiles:
            raise MxkitError(f"{spell('pattern', request.pattern)} does not make a tiled operand")
        return probing.probing_operand(scheme, shape, side is A, random), {}
    if side is A and recipe.has_plain_a:
        return _read_plain(request, recipe), {}
    scheme, scales, scale = recipe.scheme(side), f"{side.name}-scales", recipe.value_of(side.scale)
    if not scheme.has_blocks:
        request.forbid((scales,), f"{side.name.upper()} has one scale for the whole tensor")
    stored = stored_operand(request, side, scheme, scale, takes_codes=True)
    if not holds_codes(stored):
        request.forbid((scales,), f"{spell(side.name)} holds floats, which are quantised first")
        amax = AmaxFrom.NONE if recipe.c_enters is CEnters.START else AmaxFrom.AUTO
        values = operand_values(request, side, scheme, stored)
        if side.name in request and side.scale.name not in request:
            check_range(values, scheme, spell(side.name), side.scale.name)
        operand = quantize_as(values, scheme, amax, scale)
        return operand, _own_tensor_scale(request, side, operand)
    typed = stored.dtype != "uint8" and side.dtype.name not in request
    settled: Settings = {side.dtype.name: FORMATS[stored.dtype]} if typed else {}
    scheme = recipe.changed(settled).scheme(side)
    codes = as_codes(stored, scheme.dtype, operand_shape(request, side, scheme), spell(side.name))
    if scheme.has_blocks:
        operand = with_scales(request, codes, scales, scheme)
        if scheme.scaling.has_amax:
            require_tensor_scale(request, side.name, (side.scale.name,), spell(side.scale.name, 1))
        return operand, settled
    return per_tensor(codes, scheme, scale), settled


def _addend(request: Request, name: str, spec: Spec, as_matrix: Shape) -> Tensor:
    stream = 4 if name == "c" else 3
    if name == "c" and (pattern := C_PATTERN.said(request.given)):
        request.forbid((name,), f"{spell(C_PATTERN.name)} generates it")
        target = Target(FORMATS[spec.dtype], E4M3, 32, binades=4)
        return generate_pattern(pattern, spec.shape, -1, target, request.seed, stream)
    if name not in request:
        random = seeded(request.seed, stream)
        if name == "c" and is_probing(request):
            return Tensor.from_values(probing.probing_addends(spec.shape, random), spec.dtype)
        return Tensor.from_values(random.standard_normal(spec.shape), spec.dtype)
    what = spell(name)
    stored = request.stored(name, spec)
    if isinstance(stored, Unnamed):
        stored = as_values(stored, None, request.in_dtype, what)
    found, *needed = (
        [size for size in shape if size != 1] for shape in (stored.shape, spec.shape, as_matrix)
    )
    if found not in needed:
        raise MxkitError(
            f"{what} is {shape_text(stored.shape)}, but the result needs {shape_text(spec.shape)}"
        )
    if holds_integers(stored) and (stored.dtype, spec.dtype) != ("uint16", "bf16"):
        raise MxkitError(f"{what} holds integers; save it as floats")
    return request.reader.values(stored, spec.shape, FORMATS[spec.dtype], what)


def _with_stored_scale(request: Request, side: Side) -> Request:
    multiplier, divisor = stored_tensor_scale(request, side.name, (side.scale.name,))
    stored = multiplier if divisor is None else reciprocal(divisor)
    return request if stored is None else Request(request.given | {side.scale.name: stored})


def _already_quantized(request: Request) -> tuple[Request, dict[Side, Quantized]]:
    """The operands from quantisers and checkpoints, and the request with what they settle."""
    check_nibble_order(request, "a-scales", "b-scales")
    taken = {}
    for side in SIDES:
        request, scales = _with_stored_scale(request, side), f"{side.name}-scales"
        if (source := f"{side.name}-from") in request:
            request.forbid((side.name, scales), f"{spell(source)} gives that operand")
            taken[side] = from_source(request, source)
        elif weight := from_checkpoint(request, source := side.name, scales):
            taken[side] = with_tensor_scale(weight, side.scale.said(request.given))
        else:
            request = with_files_scheme(request, side.name, partial(_implied_by, side=side))
            continue
        if len(taken) == len(SIDES):
            _check_block_sizes(taken[A].scheme, taken[B].scheme)
        implied = _implied_by(taken[side], side)
        if side.kernel.within(request.given) is Kernel.PACKED:
            del implied[side.kernel.name]
        request = request.settled(MatmulRecipe.options(), implied, spell(source))
    if A in taken:
        request = Request({SCALING.name: taken[A].scheme.scaling} | request.given)
    return request, taken


def settled_by_sources(request: Request) -> Settings:
    """Tensor scales are left to each case, which reads them itself."""
    request = expert_requests(request)[0]
    found = _already_quantized(request)[0].given
    names = found.keys() - request.given.keys() - {side.scale.name for side in SIDES}
    return {name: found[name] for name in sorted(names)}


def _load_operands(
    request: Request, sides: Sequence[Side]
) -> tuple[MatmulRecipe, dict[Side, Quantized]]:
    """Of a plain product."""
    request, operands = _already_quantized(request)
    recipe = MatmulRecipe.parse(request.given)
    for side in sides:
        if side not in operands:
            operands[side], settled = _read_operand(request, recipe, side)
            recipe = recipe.changed(settled)
        elif side.name not in request:
            recipe = recipe.changed(_own_tensor_scale(request, side, operands[side]))
        if edit := _EDITS[side].said(request.given):
            random = seeded(request.seed, 5 + SIDES.index(side))
            operands[side] = edited(operands[side], edit, random, request.seed)
        operands[side] = as_stored(request, operands[side])
    return recipe, operands


def _with_other_experts(
    recipe: MatmulRecipe, first: Quantized, others: Sequence[Request], ends: PerExpert[int]
) -> tuple[MatmulRecipe, Tensors]:
    """The grouped recipe and B's inputs, from the first expert's recipe and weights."""
    scales, stored = [*recipe.expert_scales], [named_inputs(recipe, B, first)]
    for expert, request in enumerate(others, 1):
        own, operands = _load_operands(request, [B])
        if (own.scheme(B), operands[B].shape) != (recipe.scheme(B), first.shape):
            raise MxkitError(
                f"expert {expert} is {operands[B]} and expert 0 is {first}; all must have one "
                "shape and one scheme"
            )
        scales += own.expert_scales
        stored.append(named_inputs(recipe, B, operands[B]))
    grouped = replace(recipe, group_ends=ends).with_expert_scales(scales)
    weights = {name: stacked([each[name] for each in stored]) for name in stored[0]}
    return grouped, weights | routing_inputs(grouped)


def load_inputs(request: Request) -> tuple[MatmulRecipe, Tensors]:
    if is_probing(request):
        usual = {"shape": probing.SHAPE, "out-dtype": "fp32", "beta": 1.0}
        request = Request(usual | request.given)
    first, *others = expert_requests(request)
    recipe, operands = _load_operands(first, SIDES)
    a, b = operands[A], operands[B]
    kernels = (Kernel.along(each.scheme.axis, len(each.shape)) for each in (a, b))
    sizes = Sizes.of(a.shape, b.shape, *kernels)
    inputs = named_inputs(recipe, A, a)
    if ends := GROUP_ENDS.said(request.given):
        recipe, weights = _with_other_experts(recipe, b, others, ends)
        recipe.check_rows(sizes.m)
    else:
        weights = named_inputs(recipe, B, b)
    inputs |= weights
    if recipe.beta != 0 or "c" in request:
        if "c" not in request and any(source.name in request for source in SOURCES):
            raise MxkitError(f"{spell('beta')} is not 0, so {spell('c')} is needed")
        spec = Spec(recipe.c_dtype.name, sizes.result)
        c = _addend(request, "c", spec, (sizes.m, sizes.n))
        inputs |= {"c": c} if recipe.beta != 0 else {}
    if "bias" in request or _GENERATE_BIAS.within(request.given):
        shape = (len(recipe.ends), sizes.n) if recipe.ends else (sizes.n,)
        inputs["bias"] = _addend(request, "bias", Spec("fp32", shape), shape)
    return recipe, inputs


INPUT_OPTIONS: tuple[Option[Any], ...] = (
    IN_DTYPE,
    B_PATTERN,
    C_PATTERN,
    *_EDITS.values(),
    _GENERATE_BIAS,
    GIVEN_NIBBLES,
    POISON_PADDING,
)
