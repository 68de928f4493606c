"""One operand of a matrix multiply."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mxkit._golden.formats import E4M3, VALUE_FORMATS, Array, Format, decode
from mxkit._golden.quantized import Quantized, codes_by_line, scale_tensor, scales_by_line
from mxkit._golden.scalings import Scaling


def exponents(values: Array, lowest: int) -> Array:
    """floor(log2 |value|), but at least `lowest`. That of 0, Inf or NaN means nothing."""
    return np.asarray(np.maximum(np.frexp(values)[1] - 1, lowest), np.int16)


@dataclass(frozen=True)
class Operand:
    """A matrix with K along its rows."""

    codes: Array
    """One to an element; of plain values, their bits."""
    element: Format
    scale: float
    block_scales: Array | None
    """[lines, blocks], in fp32."""
    block_size: int
    scaling: Scaling
    scale_dtype: str = ""
    scale_rows: int = 1
    """The type of the stored block scales, and how many lines share each."""

    @staticmethod
    def of(quantized: Quantized) -> "Operand":
        scheme, scales, dtype = quantized.scheme, None, ""
        if scheme.has_blocks:
            dtype = scale_tensor(quantized).dtype
            scales = decode(scales_by_line(quantized), dtype)
        codes, scale = codes_by_line(quantized), quantized.tensor_scale
        block = scheme.blocking(quantized.shape).block
        rows = scheme.tile.within(quantized.shape).rows if scheme.scaling.has_tiles else 1
        return Operand(codes, scheme.dtype, scale, scales, block, scheme.scaling, dtype, rows)

    @cached_property
    def values(self) -> Array:
        return decode(self.codes, self.element.name)

    @property
    def is_plain(self) -> bool:
        return self.element.name in VALUE_FORMATS

    def scales_at(self, k: int | Array) -> Array:
        """Each line's block scale there, or 1."""
        if self.block_scales is None:
            return np.ones((len(self.codes), *np.shape(k)), np.float32)
        return self.block_scales[:, k // self.block_size]

    def under_block_scales(self) -> Array:
        """In float64, where each product is exact."""
        return self.values.astype(np.float64) * self.scales_at(np.arange(self.codes.shape[1]))

    def term_places(self, size: int) -> Array:
        """For each term of `size` products, the exponent of its block scale. A term of one product
        adds its code's exponent, which is at least the lowest normal one."""
        scales = self.scales_at(np.arange(0, self.codes.shape[1], size))
        places = exponents(scales, E4M3.emin if self.scaling.has_fp8_scales else -127)
        return places + exponents(self.values, self.element.emin) if size == 1 else places

    def lines(self, some: slice | Array) -> "Operand":
        scales = None if self.block_scales is None else self.block_scales[some]
        return replace(self, codes=self.codes[some], block_scales=scales)
