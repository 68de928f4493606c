"""Block-quantised codes as the input of another operator."""

import math
from dataclasses import dataclass

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.reader import as_bits
from mxkit._golden import nvfp4
from mxkit._golden.blocks import MX_LAYOUTS, NVFP4_LAYOUTS, Blocking
from mxkit._golden.formats import FORMATS
from mxkit._golden.tensor import Spec, Tensor, shape_text
from mxkit._operators import options as opt
from mxkit._operators.case import Case, Recipe
from mxkit._operators.mx_quant import MxQuant, in_standard_order
from mxkit._operators.nvfp4 import Nvfp4, amax_of
from mxkit._operators.request import Request, check_axis

ALL_LAYOUTS = (*MX_LAYOUTS, "padded")


def default_layout(scaling: str) -> str:
    return NVFP4_LAYOUTS[0] if scaling == "nvfp4" else MX_LAYOUTS[0]


def check_block_scaled(scaling: str, dtype: str, layout: str) -> None:
    layouts = NVFP4_LAYOUTS if scaling == "nvfp4" else MX_LAYOUTS
    if layout not in layouts:
        raise MxkitError(
            f"--scaling {scaling} takes the scale layout {opt.listed(layouts)}, not {layout}"
        )
    if scaling == "nvfp4" and dtype != "e2m1":
        raise MxkitError(f"--scaling nvfp4 takes e2m1 elements, not {dtype}")


@dataclass(frozen=True)
class Scheme:
    """How codes and scales fit together."""

    scaling: str
    dtype: str
    layout: str
    axis: int = -1
    mx_block: int = 32

    def blocking(self, shape: tuple[int, ...]) -> Blocking:
        check_axis(self.axis, shape)
        return Blocking.of(
            shape, self.axis, nvfp4.BLOCK if self.scaling == "nvfp4" else self.mx_block
        )

    def scale_spec(self, shape: tuple[int, ...]) -> Spec:
        return Spec(
            "e4m3" if self.scaling == "nvfp4" else "e8m0",
            self.blocking(shape).scale_shape(self.layout),
        )


@dataclass(frozen=True)
class Quantized:
    scheme: Scheme
    codes: Tensor
    scales: Tensor
    amax: float = 0.0

    @staticmethod
    def from_case(case: Case) -> "Quantized":
        """The golden outputs. Of NVFP4's two, the rowwise one if it is there."""
        is_mx = case.operator == MxQuant.name
        view = (MxQuant() if is_mx else Nvfp4()).views(case)[0]
        codes = in_standard_order(view.data, view.nibble_order, view.blocking.block)
        if not is_mx:
            return Quantized(
                Scheme("nvfp4", "e2m1", view.layout), codes, view.scales, amax_of(case)
            )
        return Quantized(
            Scheme("mx", codes.dtype, view.layout, case.recipe["axis"], view.blocking.block),
            codes,
            view.scales,
        )

    @staticmethod
    def from_values(values: Tensor, scheme: Scheme, amax: str | float = "auto") -> "Quantized":
        """Quantised with the default recipe."""
        given: Recipe = {"scale-layout": scheme.layout}
        if scheme.scaling == "mx":
            given |= {"dtype": scheme.dtype, "axis": scheme.axis, "block-size": scheme.mx_block}
            check_axis(scheme.axis, values.shape)
        else:
            given |= {"outputs": "rowwise", "amax": amax}
        operator = MxQuant() if scheme.scaling == "mx" else Nvfp4()
        recipe, inputs = operator.parse(given), {"data": values}
        return Quantized.from_case(
            Case(operator.name, recipe, inputs, operator.golden(recipe, inputs))
        )

    @staticmethod
    def from_files(
        request: Request, codes: Tensor, scales_option: str, scheme: Scheme
    ) -> "Quantized":
        if scales_option not in request:
            raise MxkitError(f"codes need their block scales: give --{scales_option} FILE")
        spec = scheme.scale_spec(codes.shape)
        stored = request.reader.stored(request.given[scales_option], spec, f"--{scales_option}")
        return Quantized(scheme, codes, as_bits(stored, spec, f"--{scales_option}"))

    @staticmethod
    def every_pair(shape: tuple[int, ...], scheme: Scheme, seed: int) -> "Quantized":
        """Codes in turn, and the next scale byte whenever they have all been through."""
        blocking, count = scheme.blocking(shape), 1 << FORMATS[scheme.dtype].bits
        numbers = np.arange(math.prod(blocking.dense_shape)).reshape(blocking.dense_shape)
        codes = np.empty(blocking.shape, np.uint8)
        for piece in blocking.pieces():
            starts = numbers[piece.scales][:, :, None] * blocking.block
            piece.put(codes, (starts + np.arange(blocking.block)[:, None]) % count)
        scales = (numbers // -(-count // blocking.block) + seed % 256).astype(np.uint8)
        stored = Tensor.of(blocking.lay_out(scales, scheme.layout), scheme.scale_spec(shape).dtype)
        return Quantized(scheme, Tensor.from_codes(codes.reshape(shape), scheme.dtype), stored)


def holds_codes(tensor: Tensor) -> bool:
    return tensor.dtype == "uint8" or (tensor.dtype in FORMATS and FORMATS[tensor.dtype].bits <= 8)


def as_codes(tensor: Tensor, dtype: str, shape: tuple[int, ...] | None, what: str) -> Tensor:
    """Without a shape, each byte of untyped 4-bit codes counts as two."""
    if shape is None:
        doubled = tensor.dtype == "uint8" and FORMATS[dtype].bits == 4
        shape = (*tensor.shape[:-1], tensor.shape[-1] * (2 if doubled else 1))
    codes = as_bits(tensor, Spec(dtype, shape), what)
    if FORMATS[dtype].bits == 6 and codes.bits.max() > 0x3F:
        raise MxkitError(
            f"{what} ({shape_text(shape)}) has bytes above 0x3f, which are not {dtype} codes"
        )
    return codes


def agree(request: Request, option: opt.Option, value: object, source: str) -> None:
    """Refuses an option that contradicts what a case or a typed file says."""
    if request.parsed(option) not in (None, value):
        raise MxkitError(
            f"--{option.name} {request.given[option.name]} contradicts {source}, which has {value}"
        )
