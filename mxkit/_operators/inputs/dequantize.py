"""The input of `dequantize`: a block-quantised tensor."""

from typing import Any

from mxkit._errors import MxkitError
from mxkit._files.conversion import as_codes, as_values, holds_codes
from mxkit._golden.choices import Scaling
from mxkit._golden.common_options import TENSOR_DIVISOR, TENSOR_MULTIPLIER
from mxkit._golden.dequantize import DequantizeRecipe
from mxkit._golden.families import Target
from mxkit._golden.formats import FP32
from mxkit._golden.nvfp4 import Amax, AmaxFrom, given_amax
from mxkit._golden.options import Option
from mxkit._golden.pack import PackRecipe
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    as_one_tile,
    code_tensor,
    every_pair,
    from_stored,
    named_tensors,
    part_of,
    per_tensor,
    scale_tensor,
    with_tensor_scale,
)
from mxkit._golden.records import Settings
from mxkit._golden.tensor import Shape, Tensors
from mxkit._golden.tiled import SCALE_DTYPE, TILE
from mxkit._operators.inputs.quantized import (
    GIVEN_NIBBLES,
    POISON_PADDING,
    as_stored,
    check_nibble_order,
    check_range,
    from_checkpoint,
    from_source,
    from_values,
    require_tensor_scale,
    stored_tensor_scale,
    with_files_scheme,
    with_scales,
)
from mxkit._operators.parts import Cutting, Inputs, Source
from mxkit._operators.request import SHAPE, Request
from mxkit._wording import spell

CODES = Source(
    "input", "codes, a checkpoint's weight, or floats, which are quantised", replaces_pattern=True
)
SCALES = Source("scales", "the block scales of those codes")
FROM = Source("from", "a quantiser's case, or a checkpoint's weight", True, replaces_pattern=True)
OPTIONS: tuple[Option[Any], ...] = (GIVEN_NIBBLES, POISON_PADDING)
_TENSOR_SCALES = ("amax", TENSOR_MULTIPLIER.name, TENSOR_DIVISOR.name)
_Kind = type[DequantizeRecipe | PackRecipe]


def _amax(request: Request) -> Amax:
    return DequantizeRecipe.parse(request.given).amax if "amax" in request else AmaxFrom.AUTO


def _from_options(request: Request, kind: _Kind) -> Quantized:
    scheme, shape, amax = kind.parse(request.given).scheme, request.shape, _amax(request)
    if "input" not in request:
        request.forbid(("scales",), f"there is no {spell('input')}")
        if shape is None:
            raise MxkitError(
                f"give {spell('from')}, or {spell('input')} and {spell('scales')}, or "
                f"{spell('shape')}"
            )
        if request.pattern is None and scheme.scaling is not Scaling.TILED:
            return every_pair(shape, scheme, request.seed % 256)
        target = Target(FP32, scheme.dtype, scheme.block_size)
        return from_values(request.generated(shape, scheme.axis, target, "corners"), scheme, amax)
    what = spell("input")
    request.forbid(("pattern",), f"the input comes from {what}")
    raw = scheme.code_spec(shape) if shape else None
    stored = request.stored("input", raw, "dtype")
    if not holds_codes(stored):
        request.forbid(("scales",), f"{what} holds floats, which are quantised first")
        check_range(values := as_values(stored, shape, None, what), scheme, what)
        return from_values(values, scheme, amax)
    if stored.dtype != "uint8":
        scheme = kind.parse(request.given | {"dtype": stored.dtype}).scheme
    codes = as_codes(stored, scheme.dtype, shape, what)
    if not scheme.has_blocks:
        request.forbid(("scales",), f"{spell('scaling')} is tensor")
        return per_tensor(codes, scheme, 1.0)
    operand = with_scales(request, codes, "scales", scheme, given_amax(amax))
    # Panels hold no tensor scale.
    if scheme.scaling is Scaling.NVFP4 and kind is DequantizeRecipe:
        require_tensor_scale(request, "input", _TENSOR_SCALES, spell("amax", AmaxFrom.NONE))
    return operand


def read_operand(request: Request, kind: _Kind = DequantizeRecipe) -> Quantized:
    check_nibble_order(request, "scales")
    if "from" in request:
        reason = f"{spell('from')} gives the codes and scales"
        request.forbid(("input", "scales", "shape", "pattern", *_TENSOR_SCALES), reason)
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
    operand = with_tensor_scale(operand, *stored_tensor_scale(request, "input", _TENSOR_SCALES))
    said = (each.said(request.given) for each in (TENSOR_MULTIPLIER, TENSOR_DIVISOR))
    return with_tensor_scale(operand, *said)


def scheme_settings(scheme: Scheme) -> Settings:
    found: Settings = {"scaling": scheme.scaling, "dtype": scheme.dtype, "axis": scheme.axis}
    if scheme.has_blocks:
        found["scale-layout"] = scheme.scale_layout
    if scheme.scaling is Scaling.TILED:
        found |= {TILE.name: scheme.tile, SCALE_DTYPE.name: scheme.scale_dtype}
    return found | ({"block-size": scheme.block_size} if scheme.scaling is Scaling.MX else {})


def settles(request: Request) -> Settings:
    check_nibble_order(request, "scales")
    if "from" in request:
        return scheme_settings(from_source(request, "from").scheme)
    weight = from_checkpoint(request, "input", "scales")
    return scheme_settings(weight.scheme) if weight else {}


def _tensor_scale(operand: Quantized) -> Settings:
    if operand.amax:
        return {"amax": operand.amax}
    if operand.tensor_divisor is not None:
        return {TENSOR_DIVISOR.name: operand.tensor_divisor}
    return {TENSOR_MULTIPLIER.name: operand.tensor_scale} if operand.tensor_scale != 1 else {}


def _load(request: Request) -> tuple[DequantizeRecipe, Tensors]:
    operand = read_operand(request)
    if not operand.scheme.has_blocks:
        operand = as_one_tile(operand)
    found = scheme_settings(operand.scheme)
    given = request.settled(DequantizeRecipe.options(), found, "the source").given
    recipe = DequantizeRecipe.parse(given | _tensor_scale(operand))
    return recipe, named_tensors(as_stored(request, operand), "data", "scale")


def _grain(recipe: DequantizeRecipe, shape: Shape, axis: int) -> int:
    return recipe.scheme.grain(shape, axis)


def _cut(recipe: DequantizeRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
    stored = from_stored(recipe.scheme, inputs["data"], inputs["scale"])
    return named_tensors(part_of(stored, axis, window), "data", "scale")


DEQUANTIZE = Inputs(_load, (CODES, SCALES, FROM), Cutting(_grain, _cut), OPTIONS, settles)
