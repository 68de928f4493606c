"""One block-quantised output seen element by element, the same way for MX and NVFP4."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mxkit._golden import mx, nvfp4
from mxkit._golden.blocks import Blocking
from mxkit._golden.formats import E2M1, E4M3, NAN_SCALE, Array, Format, decode
from mxkit._golden.tensor import Tensor, nibble_places


@dataclass
class BlockView(ABC):
    """Elements are flat indices into the output's shape, blocks flat indices into dense scales."""

    data_name: str
    scale_name: str
    source: Tensor
    data: Tensor
    scales: Tensor
    element: Format
    blocking: Blocking
    layout: str
    nibble_order: str

    @cached_property
    def dense_scales(self) -> Array:
        return self.gather_scales(self.scales.bits)

    def gather_scales(self, stored: Array) -> Array:
        return self.blocking.gather(stored, self.layout).reshape(-1)

    def input_bits(self, elements: Array) -> Array:
        return np.asarray(self.source.bits.reshape(-1)[elements])

    def input_values(self, elements: Array) -> Array:
        return decode(self.input_bits(elements), self.source.dtype)

    def places(self, elements: Array) -> tuple[Array, Array]:
        """The byte that holds each element, and its shift within that byte."""
        if not self.data.spec.packed:
            return elements, np.zeros_like(elements)
        length = self.data.shape[-1]
        nibbles = nibble_places(elements % length, length, self.nibble_order, self.blocking.block)
        return elements // length * ((length + 1) // 2) + nibbles // 2, nibbles % 2 * 4

    def codes_in(self, stored: Array, elements: Array) -> Array:
        offsets, shifts = self.places(elements)
        return np.asarray((stored[offsets] >> shifts) & (0xF if self.data.spec.packed else 0xFF))

    def scale_members(self, block: int) -> Array:
        """The elements whose maximum sets the block's scale."""
        return self.blocking.elements_of(block)

    def block_amax(self, block: int) -> tuple[float, int]:
        """The largest magnitude under the block's scale, and the element that has it."""
        members = self.scale_members(block)
        values = self.input_values(members)
        magnitudes = values.view(np.uint32) & 0x7FFFFFFF
        if self.skips_nan:
            magnitudes[np.isnan(values)] = 0
        largest = magnitudes.argmax()
        return float(magnitudes.view(np.float32)[largest]), int(members[largest])

    @property
    @abstractmethod
    def rounding(self) -> str: ...

    @property
    @abstractmethod
    def skips_nan(self) -> bool: ...

    @abstractmethod
    def scaled(self, elements: Array, scales: Array) -> Array:
        """The float64 values that are rounded to codes under these scale bytes."""

    @abstractmethod
    def encode(self, elements: Array, scales: Array) -> Array:
        """The codes under these scale bytes."""

    @abstractmethod
    def scale_story(self, amax: float, scale: int) -> str: ...


@dataclass
class MxView(BlockView):
    recipe: mx.MxRecipe

    @property
    def rounding(self) -> str:
        return self.recipe.round

    @property
    def skips_nan(self) -> bool:
        return self.recipe.nonfinite == "skip-nan"

    @np.errstate(all="ignore")
    def scaled(self, elements: Array, scales: Array) -> Array:
        exact = np.ldexp(self.input_values(elements).astype(np.float64), 127 - scales.astype(int))
        return np.where(scales == NAN_SCALE, np.nan, exact)

    def encode(self, elements: Array, scales: Array) -> Array:
        return mx.element_codes_plain(self.input_values(elements), scales, self.recipe)

    def scale_story(self, amax: float, scale: int) -> str:
        recipe = self.recipe
        if not np.isfinite(amax):
            outcome = (
                f"every element takes --nan-fill {recipe.nan_fill}"
                if scale == NAN_SCALE
                else "the scale is the largest"
            )
            return f"the block is not finite, so {outcome}"
        field = int(np.float32(amax).view(np.uint32)) >> 23
        if recipe.divisor is not None:
            floor = f", raised to at least {recipe.amax_floor:g}," if recipe.amax_floor else ""
            rule = f"amax{floor} times fp32(1/{recipe.divisor:g}), rounded up to a power of two"
        else:
            extra = {
                "ceil": ", plus 1 if any mantissa bit is set",
                "even": ", plus 1 if rounding amax to the format carries",
            }
            rule = (
                f"exponent field {field} minus emax {self.element.emax}{extra.get(recipe.algo, '')}"
            )
        first = " after rounding amax to bf16" if recipe.amax_round == "bf16" else ""
        return f"{recipe.algo}{first}: {rule}, clamped to 0..254, gives 2^{scale - 127}"


@dataclass
class Nvfp4View(BlockView):
    recipe: nvfp4.Nvfp4Recipe
    direction: str
    amax: float

    @staticmethod
    def of(
        source: Tensor,
        outputs: dict[str, Tensor],
        recipe: nvfp4.Nvfp4Recipe,
        direction: str,
        amax: float,
    ) -> "Nvfp4View":
        data, scale = nvfp4.OUTPUT_NAMES[direction]
        blocking = nvfp4.blocking_of(outputs[data].shape)
        shared = (E2M1, blocking, recipe.scale_layout, recipe.nibble_order)
        return Nvfp4View(
            data, scale, source, outputs[data], outputs[scale], *shared, recipe, direction, amax
        )

    @property
    def rounding(self) -> str:
        return self.recipe.round

    @property
    def skips_nan(self) -> bool:
        return True

    def input_bits(self, elements: Array) -> Array:
        return np.asarray(
            nvfp4.oriented(self.source, self.direction)[divmod(elements, self.blocking.length)]
        )

    def scale_members(self, block: int) -> Array:
        if self.recipe.scaling == "1d":
            return super().scale_members(block)
        row, column = divmod(block, self.blocking.blocks)
        top = row - row % nvfp4.BLOCK
        rows = range(top, min(top + nvfp4.BLOCK, self.blocking.pre))
        return np.concatenate(
            [self.blocking.elements_of(each * self.blocking.blocks + column) for each in rows]
        )

    @np.errstate(all="ignore")
    def scaled(self, elements: Array, scales: Array) -> Array:
        product = self.input_values(elements) * nvfp4.multipliers(self.amax, self.recipe)[scales]
        return np.asarray(product, np.float64)

    @np.errstate(all="ignore")
    def encode(self, elements: Array, scales: Array) -> Array:
        scaled = self.scaled(elements, scales).astype(np.float32)
        return nvfp4.element_codes(scaled, elements, self.recipe, self.direction)

    def scale_story(self, amax: float, scale: int) -> str:
        multiplier = nvfp4.multipliers(self.amax, self.recipe)[scale]
        return (
            f"{self.recipe.arithmetic}: tensor amax {self.amax:.9g} gives G = "
            f"{nvfp4.encode_scale(self.amax):.9g}; "
            f"amax * G / 6 rounds to e4m3 {E4M3.values[scale]:g}; elements are multiplied by "
            f"{multiplier:.9g}"
        )
