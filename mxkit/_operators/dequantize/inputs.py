"""The one quantised input of `dequantize` and of `pack`."""

from typing import Any, TypeVar

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.conversion import as_codes, as_values, holds_codes
from mxkit._golden.formats import FP32
from mxkit._golden.nvfp4 import Amax, AmaxFrom, given_amax
from mxkit._golden.patterns.families import Target
from mxkit._golden.patterns.table import seeded
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    code_tensor,
    every_pair,
    from_stored,
    named_tensors,
    per_tensor,
    scale_tensor,
    slice_of,
    with_scale_max,
    with_tensor_scale,
)
from mxkit._golden.quantizers import quantize_as
from mxkit._golden.tensor import Shape, Specs, Tensor, Tensors
from mxkit._operators.common.operator import Operator, Source, axis_arguments
from mxkit._operators.common.quantized import (
    GIVEN_NIBBLES,
    POISON_PADDING,
    check_nibble_order,
    check_range,
    from_checkpoint,
    from_source,
    require_tensor_scale,
    stored_tensor_scale,
    with_files_scheme,
    with_scales,
)
from mxkit._operators.common.request import SHAPE, Request
from mxkit._operators.dequantize.recipe import TENSOR_SCALES, DequantizeRecipe, SchemeRecipe
from mxkit._options.common import SCALE_MAX, TENSOR_DIVISOR, TENSOR_MULTIPLIER
from mxkit._options.option import Option
from mxkit._options.record import Settings
from mxkit._options.tiles import SCALE_DTYPE, TILE
from mxkit._wording import spell


def _amax(request: Request) -> Amax:
    return DequantizeRecipe.parse(request.given).amax if "amax" in request else AmaxFrom.AUTO


def _every_code_in_tiles(shape: Shape, scheme: Scheme, seed: int) -> Quantized:
    """Codes in turn, under random scales of either sign.

    Half of the scales are near 1, where fp16 results are finite. The others have any exponent, and
    most often one at an end of the range. A quarter have no mantissa: powers of two, zeros and Inf.
    """
    random, fmt, counts = seeded(seed), scheme.scale_dtype, scheme.tile.counts(shape)
    top = (1 << fmt.exponent_bits) - 1
    ranges = [(fmt.bias - 14, fmt.bias + 6)] * 4 + [(0, top)] * 2 + [(0, 1), (top - 1, top)]
    least, most = np.array(ranges).T[:, random.randint(len(ranges), size=counts)]
    mantissas = random.randint(1 << fmt.mantissa_bits, size=counts) * (random.rand(*counts) < 0.75)
    signs = random.randint(2, size=counts) * fmt.sign_bit
    bits = signs | random.randint(least, most + 1) << fmt.mantissa_bits | mantissas
    codes = np.resize(np.arange(1 << scheme.dtype.bits, dtype=np.uint8), shape)
    scales = Tensor.of(bits.astype(fmt.storage), fmt.name)
    return from_stored(scheme, Tensor.from_codes(codes, scheme.dtype.name), scales)


def _from_options(request: Request, kind: type[SchemeRecipe]) -> Quantized:
    scheme, shape, amax = kind.parse(request.given).scheme, request.shape, _amax(request)
    if "input" not in request:
        request.forbid(("scales",), f"there is no {spell('input')}")
        if shape is None:
            raise MxkitError(
                f"give {spell('from')}, or {spell('input')} and {spell('scales')}, or "
                f"{spell('shape')}"
            )
        if request.pattern is None and scheme.scaling.has_tiles:
            return _every_code_in_tiles(shape, scheme, request.seed)
        if request.pattern is None:
            return every_pair(shape, scheme, request.seed % 256)
        target = Target(FP32, scheme.dtype, scheme.block_size)
        return quantize_as(request.generated(shape, scheme.axis, target, "corners"), scheme, amax)
    what = spell("input")
    request.forbid(("pattern",), f"the input comes from {what}")
    raw = scheme.code_spec(shape) if shape else None
    stored = request.stored("input", raw, "dtype")
    if not holds_codes(stored):
        request.forbid(("scales",), f"{what} holds floats, which are quantised first")
        check_range(values := as_values(stored, shape, None, what), scheme, what)
        return quantize_as(values, scheme, amax)
    if stored.dtype != "uint8":
        scheme = kind.parse(request.given | {"dtype": stored.dtype}).scheme
    codes = as_codes(stored, scheme.dtype, shape, what)
    if not scheme.has_blocks:
        request.forbid(("scales",), f"{spell('scaling')} is tensor")
        return per_tensor(codes, scheme, 1.0)
    operand = with_scales(request, codes, "scales", scheme, given_amax(amax))
    # Packed weights hold no tensor scale.
    if scheme.scaling.has_amax and kind is DequantizeRecipe:
        require_tensor_scale(request, "input", TENSOR_SCALES, spell("amax", AmaxFrom.NONE))
    return operand


def read_operand(request: Request, kind: type[SchemeRecipe] = DequantizeRecipe) -> Quantized:
    check_nibble_order(request, "scales")
    if "from" in request:
        reason = f"{spell('from')} gives the codes and scales"
        request.forbid(
            ("input", "scales", "shape", "pattern", SCALE_MAX.name, *TENSOR_SCALES), reason
        )
        return from_source(request, "from")
    if operand := from_checkpoint(request, "input", "scales"):
        request.forbid(("pattern",), f"the input comes from {spell('input')}")
        found = scheme_settings(operand.scheme) | {SHAPE.name: operand.shape}
        request = request.settled((SHAPE, *kind.options()), found, spell("input"))
        if "amax" in request:
            amax = given_amax(_amax(request))
            operand = from_stored(operand.scheme, code_tensor(operand), scale_tensor(operand), amax)
    else:
        if "amax" not in request:
            request = with_files_scheme(request, "input", lambda own: scheme_settings(own.scheme))
        operand = _from_options(request, kind)
    if SCALE_MAX.name in request:
        operand = with_scale_max(operand, DequantizeRecipe.parse(request.given).scale_max)
    operand = with_tensor_scale(operand, *stored_tensor_scale(request, "input", TENSOR_SCALES))
    said = (each.said(request.given) for each in (TENSOR_MULTIPLIER, TENSOR_DIVISOR))
    return with_tensor_scale(operand, *said)


def scheme_settings(scheme: Scheme) -> Settings:
    found: Settings = {"scaling": scheme.scaling, "dtype": scheme.dtype, "axis": scheme.axis}
    if scheme.has_blocks:
        found["scale-layout"] = scheme.scale_layout
    if scheme.scaling.has_tiles:
        found |= {TILE.name: scheme.tile, SCALE_DTYPE.name: scheme.scale_dtype}
    return found | ({"block-size": scheme.block_size} if scheme.scaling.takes_block_size else {})


_R = TypeVar("_R", bound=SchemeRecipe)


class QuantizedInputOperator(Operator[_R]):
    sources = (
        Source(
            "input",
            "a file of codes, a checkpoint's weight, or floats, which are quantised first",
            replaces_pattern=True,
        ),
        Source("scales", "the block scales, if the input is a file of codes"),
        Source("from", "a quantiser's case, or a checkpoint's weight", True, replaces_pattern=True),
    )
    input_options: tuple[Option[Any], ...] = (GIVEN_NIBBLES, POISON_PADDING)

    def settles(self, request: Request) -> Settings:
        check_nibble_order(request, "scales")
        if "from" in request:
            return scheme_settings(from_source(request, "from").scheme)
        weight = from_checkpoint(request, "input", "scales")
        return scheme_settings(weight.scheme) if weight else {}

    def grain(self, recipe: _R, sizes: Shape, axis: int) -> int:
        return recipe.scheme.grain(sizes, axis)

    def cut(self, recipe: _R, inputs: Tensors, axis: int, window: slice) -> Tensors:
        return named_tensors(slice_of(recipe.stored(inputs), axis, window), "data", "scale")

    def arguments(self, recipe: _R, inputs: Specs) -> Settings:
        return axis_arguments(inputs["data"].shape, recipe.axis)
