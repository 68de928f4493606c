"""Making golden data."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack, overload

from numpy.typing import NDArray

from mxkit._api.calls import by_option_name, file_errors, only
from mxkit._api.golden_case import Golden, as_array, inside
from mxkit._api.keywords import (
    Data,
    GoldenOptions,
    MatmulOptions,
    PathLike,
    QuantizeOptions,
    SchemeOptions,
    StorageOptions,
    TypeName,
)
from mxkit._api.plugins import Plugin
from mxkit._errors import MxkitError
from mxkit._files.checkpoints.storage import Storage
from mxkit._files.reader import Reader, names_model
from mxkit._gen.generate import expand, generate
from mxkit._gen.storage import load_quantized
from mxkit._golden import dequantize as decoding
from mxkit._golden.quantized import Quantized
from mxkit._operators.common.quantized import quantized_result
from mxkit._operators.common.request import Request
from mxkit._operators.dequantize import DEQUANTIZE
from mxkit._operators.dequantize.inputs import read_operand
from mxkit._operators.matmul import MATMUL
from mxkit._operators.mx import MX_QUANT
from mxkit._options.common import OUT_DTYPE
from mxkit._wording import arguments_named


def _as_case(value: object) -> object:
    if isinstance(value, list | tuple) and any(isinstance(each, Golden) for each in value):
        return list(map(_as_case, value))
    return inside(value) if isinstance(value, Golden) else value


def as_given(keywords: Mapping[str, object]) -> dict[str, object]:
    return {name: _as_case(value) for name, value in by_option_name(keywords).items()}


def _generate(op: object, keywords: Mapping[str, object]) -> Golden:
    with file_errors():
        return Golden._of(generate(as_given(keywords) | {"op": op}))


@overload
def golden(op: str = ..., **options: Unpack[GoldenOptions]) -> Golden: ...
@overload
def golden(op: Plugin, **options: object) -> Golden: ...
def golden(op: str | Plugin = MX_QUANT.name, **options: object) -> Golden:
    """What `mxkit gen` makes. An array may stand for a file, and a `Golden` for a directory."""
    return _generate(op, options)


@overload
def quantize(values: Data, op: str = ..., **options: Unpack[QuantizeOptions]) -> Golden: ...
@overload
def quantize(values: Data, op: Plugin, **options: object) -> Golden: ...
def quantize(values: Data, op: str | Plugin = MX_QUANT.name, **options: object) -> Golden:
    """Quantises an array or a file. `op` is any quantiser, or an operator of your own."""
    with arguments_named({"input": "values"}):
        return _generate(op, options | {"input": values})


def read_quantized(
    codes: Data, scales: Data | None = None, **options: Unpack[SchemeOptions]
) -> Quantized:
    """Someone else's quantised tensor, from arrays or files. An `amax` implies NVFP4.

    A checkpoint's weight, `FILE:NAME`, needs neither scales nor options.
    """
    given = by_option_name(options) | {"op": DEQUANTIZE.name, "input": codes}
    with arguments_named({"input": "codes"}), file_errors():
        request = Request(expand(given | ({} if scales is None else {"scales": scales}))[1])
        if scales is None and request.reader.quantized(codes) is None:
            if not isinstance(codes, str | os.PathLike) or not names_model(codes):
                raise MxkitError("`codes` is no checkpoint's weight, so `scales` is needed")
            return request.reader.only_quantized(codes)
        return read_operand(request)


def dequantize(
    quantized: Golden | Quantized | PathLike,
    *,
    out_dtype: TypeName = "fp32",
    **options: Unpack[StorageOptions],
) -> NDArray[Any]:
    """The values of a quantised tensor, a quantiser's case, or a checkpoint's `FILE:NAME`."""
    source: object = quantized
    reader = Reader.parse(only(options, Storage.options()))
    if isinstance(quantized, Golden):
        source = inside(quantized)
    elif isinstance(quantized, str | os.PathLike):
        with file_errors():
            source = load_quantized(quantized, reader)
    tensor = quantized_result(source, "`quantized`")
    return as_array(decoding.dequantize(tensor, OUT_DTYPE.parse(out_dtype)))


def _is_quantized(operand: object) -> bool:
    """Or a sequence of such experts."""
    parts = operand if isinstance(operand, list | tuple) else [operand]
    return any(isinstance(each, Golden | Quantized) for each in parts)


def matmul(
    a: Data | Golden | Quantized,
    b: Data | Golden | Quantized | Sequence[Golden | Quantized],
    **options: Unpack[MatmulOptions],
) -> Golden:
    """A [..., K] times B [N, K] transposed. Each is an array, or a quantiser's result.

    With `group_ends`, B is [experts, N, K], or a sequence of a quantiser's results.
    """
    operands = {
        f"{side}_from" if _is_quantized(each) else side: each for side, each in (("a", a), ("b", b))
    }
    with arguments_named({"a-from": "a", "b-from": "b"}):
        return _generate(MATMUL.name, {**options, **operands})
