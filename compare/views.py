"""One block-quantised output seen element by element, the same way for MX and NVFP4."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mxkit._golden import mx, nvfp4
from mxkit._golden.blocks import Blocking
from mxkit._golden.choices import Round
from mxkit._golden.formats import E4M3, NAN_SCALE, Array, Format, decode
from mxkit._golden.layouts import Layout
from mxkit._golden.nvfp4_arithmetic import BLOCK
from mxkit._golden.quantized import Quantized, code_tensor, scale_tensor
from mxkit._golden.tensor import Dumps, Tensor
from mxkit._wording import spell


@dataclass(frozen=True)
class BlockView(ABC):
    """Elements are flat indices into the output's shape, blocks flat indices into dense scales."""

    data_name: str
    scale_name: str
    source: Tensor
    quantized: Quantized

    @property
    def element(self) -> Format:
        return self.quantized.scheme.dtype

    @property
    def layout(self) -> Layout:
        return self.quantized.scheme.scale_layout

    @cached_property
    def data(self) -> Tensor:
        return code_tensor(self.quantized)

    @cached_property
    def scales(self) -> Tensor:
        return scale_tensor(self.quantized)

    @cached_property
    def blocking(self) -> Blocking:
        return self.quantized.scheme.blocking(self.quantized.shape)

    @cached_property
    def dense_scales(self) -> Array:
        return self.gather_scales(self.scales.bits)

    def gather_scales(self, stored: Array) -> Array:
        return self.layout.gather(stored, self.blocking).reshape(-1)

    def actual_scales(self, dumps: Dumps) -> Array | None:
        """Dense, if the dumps have them at the right size."""
        dump = dumps.get(self.scale_name)
        return self.gather_scales(dump.data) if dump and dump.fits(self.scales.spec) else None

    def input_bits(self, elements: Array) -> Array:
        return np.asarray(self.source.bits.reshape(-1)[elements])

    def input_values(self, elements: Array) -> Array:
        return decode(self.input_bits(elements), self.source.dtype)

    def places(self, elements: Array) -> tuple[Array, Array]:
        """The byte that holds each element, and its shift within that byte."""
        if not self.data.spec.packed:
            return elements, np.zeros_like(elements)
        length = self.data.shape[-1]
        nibbles = self.quantized.scheme.packing.places(elements % length, length)
        return elements // length * ((length + 1) // 2) + nibbles // 2, nibbles % 2 * 4

    def codes_in(self, stored: Array, elements: Array) -> Array:
        offsets, shifts = self.places(elements)
        return np.asarray((stored[offsets] >> shifts) & (0xF if self.data.spec.packed else 0xFF))

    def scale_members(self, block: int) -> Array:
        """The elements whose maximum sets the block's scale."""
        return self.blocking.elements_of(block)

    def scale_owners(self) -> Array:
        """For each block, the first one that stores the same scale."""
        return np.arange(len(self.dense_scales))

    def block_amax(self, block: int) -> tuple[float, int]:
        """The largest magnitude under the block's scale, and the element that has it."""
        members = self.scale_members(block)
        values = self.input_values(members)
        magnitudes = values.view(np.uint32) & 0x7FFFFFFF
        if self.skips_nan:
            magnitudes[np.isnan(values)] = 0
        largest = magnitudes.argmax()
        return float(magnitudes.view(np.float32)[largest]), int(members[largest])

    def encode(self, elements: Array, scales: Array) -> Array:
        """The input's codes under these scale bytes."""
        return self.codes_of(self.input_values(elements), elements, scales)

    @property
    @abstractmethod
    def rounding(self) -> Round: ...

    @property
    @abstractmethod
    def skips_nan(self) -> bool: ...

    @abstractmethod
    def maxima(self) -> Array:
        """The largest magnitude under each block's scale."""

    @abstractmethod
    def scales_of(self, maxima: Array) -> Array: ...

    @abstractmethod
    def scaled(self, elements: Array, scales: Array) -> Array:
        """The float64 values that are rounded to codes under these scale bytes."""

    @abstractmethod
    def codes_of(self, values: Array, elements: Array, scales: Array) -> Array:
        """The codes that fp32 values would get in the places of these elements."""

    @abstractmethod
    def scale_derivation(self, amax: float, scale: int) -> str: ...


@dataclass(frozen=True)
class MxView(BlockView):
    recipe: mx.MxRecipe

    @property
    def rounding(self) -> Round:
        return self.recipe.round

    @property
    def skips_nan(self) -> bool:
        return self.recipe.skips_nan

    def maxima(self) -> Array:
        return mx.all_maxima(self.source, self.blocking, self.skips_nan).reshape(-1)

    def scales_of(self, maxima: Array) -> Array:
        return mx.scale_bytes(maxima, self.recipe)

    @np.errstate(all="ignore")
    def scaled(self, elements: Array, scales: Array) -> Array:
        exact = np.ldexp(self.input_values(elements).astype(np.float64), 127 - scales.astype(int))
        return np.where(scales == NAN_SCALE, np.nan, exact)

    def codes_of(self, values: Array, elements: Array, scales: Array) -> Array:
        return mx.element_codes(values, scales, self.recipe)

    def scale_derivation(self, amax: float, scale: int) -> str:
        recipe = self.recipe
        if scale == NAN_SCALE:
            fill = spell(mx.NAN_FILL.name, recipe.nan_fill)
            return f"the block is not finite, so every element takes {fill}"
        formula = recipe.algo.formula.format(
            field=int(np.float32(amax).view(np.uint32)) >> 23,
            emax=self.element.emax,
            largest=self.element.largest,
            parameter=recipe.parameter,
        )
        maxima = np.array([amax], np.float32)
        others = "".join(
            f"; under {spell(each.option, each)}, {each.help}"
            for each in recipe.conventions
            if mx.scale_bytes(maxima, replace(recipe, conventions=(each,)))
            != mx.scale_bytes(maxima, replace(recipe, conventions=()))
        )
        return f"{recipe.algo}: {formula}, clamped to 0..254, gives 2^{scale - 127}{others}"


@dataclass(frozen=True)
class Nvfp4View(BlockView):
    recipe: nvfp4.Nvfp4Recipe
    direction: nvfp4.Direction
    amax: float

    @property
    def rounding(self) -> Round:
        return self.recipe.round

    @property
    def skips_nan(self) -> bool:
        return True

    @property
    def _height(self) -> int:
        """Rows that share a scale."""
        return BLOCK if self.recipe.block_shape is nvfp4.BlockShape.TILE else 1

    @cached_property
    def _factor(self) -> np.float32:
        return nvfp4.applied_factor(self.amax, self.recipe)

    def input_bits(self, elements: Array) -> Array:
        matrix = self.direction.matrix(self.source)
        return np.asarray(matrix[divmod(elements, self.blocking.length)])

    def scale_members(self, block: int) -> Array:
        row, column = divmod(block, self.blocking.blocks)
        top = row - row % self._height
        rows = range(top, min(top + self._height, self.blocking.pre))
        return np.concatenate(
            [self.blocking.elements_of(each * self.blocking.blocks + column) for each in rows]
        )

    def scale_owners(self) -> Array:
        blocks = super().scale_owners()
        in_row = self.blocking.blocks
        return np.asarray(blocks - blocks // in_row % self._height * in_row)

    def maxima(self) -> Array:
        matrix = self.direction.matrix(self.source)
        return nvfp4.all_maxima(matrix, self.source.dtype, self.recipe.block_shape).reshape(-1)

    def scales_of(self, maxima: Array) -> Array:
        return nvfp4.scale_bytes(maxima, self.amax, self.recipe)

    @np.errstate(all="ignore")
    def scaled(self, elements: Array, scales: Array) -> Array:
        values = self.input_values(elements)
        return nvfp4.scaled_by(values, scales, self._factor, self.recipe).astype(np.float64)

    def codes_of(self, values: Array, elements: Array, scales: Array) -> Array:
        scaled = nvfp4.scaled_by(values, scales, self._factor, self.recipe)
        return nvfp4.element_codes(scaled, scales, elements, self.recipe, self.direction)

    def scale_derivation(self, amax: float, scale: int) -> str:
        recipe, arithmetic = self.recipe, self.recipe.arithmetic
        formula = arithmetic.formula.format(factor=f"{self._factor:.9g}")
        stored = recipe.tensor_multiplier or recipe.tensor_divisor
        source = "the stored tensor scale" if stored else f"tensor amax {self.amax:.9g}"
        verb = "divided" if arithmetic.as_stored else "multiplied"
        return (
            f"{arithmetic.name}: {source} gives {formula} rounds to e4m3 {E4M3.values[scale]:g}; "
            f"elements are {verb} by {nvfp4.element_factors(self.amax, recipe)[scale]:.9g}"
        )
