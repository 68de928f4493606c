"""Getting a quantised tensor: from a case, from files of codes and scales, or from values."""

from mxkit._errors import MxkitError
from mxkit._files.conversion import as_bits
from mxkit._golden import delayed, mx, nvfp4
from mxkit._golden.choices import Scaling
from mxkit._golden.options import Option
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    from_stored,
    in_standard_order,
    with_padding_set,
)
from mxkit._golden.tensor import Tensor
from mxkit._operators.case import Case
from mxkit._operators.request import Request
from mxkit._wording import spell

POISON_PADDING = Option(
    "poison-padding", False, "set every bit of the inputs' padding, which makes a scale NaN"
)


def as_stored(request: Request, operand: Quantized) -> Quantized:
    return with_padding_set(operand) if POISON_PADDING.within(request.given) else operand


def quantized_result(source: object, what: str) -> Quantized:
    """`source` is one already, or a quantiser's case."""
    found = source.reference.quantized() if isinstance(source, Case) else source
    if isinstance(found, Quantized):
        return found
    given = (
        f"a case of {source.operator.name}" if isinstance(source, Case) else type(source).__name__
    )
    raise MxkitError(f"{what} needs a quantiser's result, not {given}")


def from_source(request: Request, name: str) -> Quantized:
    return in_standard_order(quantized_result(request.given[name], spell(name)))


def from_values(
    values: Tensor, scheme: Scheme, amax: nvfp4.Amax = nvfp4.AmaxFrom.AUTO, scale: float = 1.0
) -> Quantized:
    """Quantised with the default recipe. `amax` is for NVFP4, and `scale` for per-tensor FP8."""
    if scheme.scaling is Scaling.TENSOR:
        return delayed.quantize(values, scheme, scale)
    if scheme.scaling is Scaling.NVFP4:
        recipe = nvfp4.Nvfp4Recipe(scale_layout=scheme.scale_layout)
        return nvfp4.quantize(values, nvfp4.tensor_amax(values, amax), recipe, nvfp4.ROWWISE)
    return mx.quantize(
        values,
        mx.MxRecipe(
            dtype=scheme.dtype,
            axis=scheme.axis,
            block_size=scheme.block_size,
            scale_layout=scheme.scale_layout,
        ),
    )


def with_scales(
    request: Request, codes: Tensor, name: str, scheme: Scheme, amax: float = 0.0
) -> Quantized:
    """`name` is the option that gives the block scales."""
    if name not in request:
        raise MxkitError(f"codes need their block scales: give {spell(name)}")
    spec = scheme.scale_spec(codes.shape)
    stored = request.reader.stored(request.given[name], spec, spell(name))
    return from_stored(scheme, codes, as_bits(stored, spec, spell(name)), amax)
