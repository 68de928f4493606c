"""The input of `dequantize`: a block-quantised tensor."""

from mxkit._errors import MxkitError
from mxkit._files.conversion import as_codes, as_values, holds_codes
from mxkit._golden.choices import Scaling
from mxkit._golden.dequantize import DequantizeRecipe
from mxkit._golden.families import Target
from mxkit._golden.formats import FP32
from mxkit._golden.nvfp4 import AmaxFrom, given_amax
from mxkit._golden.pack import PackRecipe
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    every_pair,
    from_stored,
    named_tensors,
    part_of,
    per_tensor,
)
from mxkit._golden.records import Settings
from mxkit._golden.tensor import Shape, Tensors
from mxkit._operators.inputs.quantized import (
    POISON_PADDING,
    as_stored,
    from_source,
    from_values,
    with_scales,
)
from mxkit._operators.parts import Cutting, Inputs, Source
from mxkit._operators.request import Request
from mxkit._wording import spell

CODES = Source("input", "codes, or floats, which are quantised first", replaces_pattern=True)
SCALES = Source("scales", "the block scales of those codes")
FROM = Source("from", "a quantiser's case, whose result is decoded", True, replaces_pattern=True)


def read_operand(
    request: Request, kind: type[DequantizeRecipe | PackRecipe] = DequantizeRecipe
) -> Quantized:
    if "from" in request:
        reason = f"{spell('from')} gives the codes and scales"
        request.forbid(("input", "scales", "shape", "pattern", "amax"), reason)
        return from_source(request, "from")
    scheme, shape = kind.parse(request.given).scheme, request.shape
    amax = DequantizeRecipe.parse(request.given).amax if "amax" in request else AmaxFrom.AUTO
    if "input" not in request:
        request.forbid(("scales",), f"there is no {spell('input')}")
        if shape is None:
            raise MxkitError(
                f"give {spell('from')}, or {spell('input')} and {spell('scales')}, or "
                f"{spell('shape')}"
            )
        if request.pattern is None:
            return every_pair(shape, scheme, request.seed % 256)
        target = Target(FP32, scheme.dtype, scheme.block_size)
        return from_values(request.generated(shape, scheme.axis, target, "corners"), scheme, amax)
    what = spell("input")
    request.forbid(("pattern",), f"the input comes from {what}")
    raw = scheme.code_spec(shape) if shape else None
    stored = request.reader.stored(request.given["input"], raw, what)
    if not holds_codes(stored):
        request.forbid(("scales",), f"{what} holds floats, which are quantised first")
        return from_values(as_values(stored, shape, None, what), scheme, amax)
    if stored.dtype != "uint8":
        scheme = kind.parse(request.given | {"dtype": stored.dtype}).scheme
    codes = as_codes(stored, scheme.dtype, shape, what)
    if not scheme.has_blocks:
        request.forbid(("scales",), f"{spell('scaling')} is tensor")
        return per_tensor(codes, scheme, 1.0)
    return with_scales(request, codes, "scales", scheme, given_amax(amax))


def scheme_settings(scheme: Scheme) -> Settings:
    found: Settings = {"scaling": scheme.scaling, "dtype": scheme.dtype, "axis": scheme.axis}
    if scheme.has_blocks:
        found["scale-layout"] = scheme.scale_layout
    return found | ({"block-size": scheme.block_size} if scheme.scaling is Scaling.MX else {})


def _load(request: Request) -> tuple[DequantizeRecipe, Tensors]:
    operand = read_operand(request)
    if not (scheme := operand.scheme).has_blocks:
        raise MxkitError(f"{spell('from')} has no block scales; the kernels decode MX and NVFP4")
    if operand.tensor_scale != 1 and not operand.amax:
        raise MxkitError(f"{spell('from')} has a tensor scale, which a case holds only as an amax")
    found = scheme_settings(scheme)
    given = request.settled(DequantizeRecipe.options(), found, "the source").given
    recipe = DequantizeRecipe.parse(given | ({"amax": operand.amax} if operand.amax else {}))
    return recipe, named_tensors(as_stored(request, operand), "data", "scale")


def _grain(recipe: DequantizeRecipe, shape: Shape, axis: int) -> int:
    return recipe.scheme.block_size if axis == recipe.axis % len(shape) else 1


def _cut(recipe: DequantizeRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
    stored = from_stored(recipe.scheme, inputs["data"], inputs["scale"])
    return named_tensors(part_of(stored, axis, window), "data", "scale")


DEQUANTIZE = Inputs(_load, (CODES, SCALES, FROM), Cutting(_grain, _cut), (POISON_PADDING,))
