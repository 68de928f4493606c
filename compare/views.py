"""One block-quantised output, seen element by element. Each quantiser has a subclass."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mxkit._golden import mx, nvfp4
from mxkit._golden.blocks import Blocking
from mxkit._golden.formats import Array, Format, decode
from mxkit._golden.layouts import Layout
from mxkit._golden.quantized import Quantized, code_tensor, scale_tensor
from mxkit._golden.scalings import Scaling
from mxkit._golden.tensor import Dumps, Tensor


@dataclass(frozen=True)
class BlockView(ABC):
    """Elements are flat indices into the output's shape, blocks flat indices into dense scales."""

    data_name: str
    scale_name: str
    source: Tensor
    quantized: Quantized
    recipe: mx.Recipe | nvfp4.Recipe

    @property
    def element(self) -> Format:
        return self.quantized.scheme.dtype

    @property
    def scaling(self) -> Scaling:
        return self.quantized.scheme.scaling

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

    def scale_owners(self, blocks: Array) -> Array:
        """For each of these blocks, the first one that stores the same scale."""
        return blocks

    def own_scales(self) -> Array:
        """The dense scales, without the copies that the blocks of a tile store."""
        return self.dense_scales

    def block_amax(self, block: int) -> tuple[float, int]:
        """The largest magnitude under the block's scale, and the element that has it."""
        members = self.scale_members(block)
        values = self.input_values(members)
        magnitudes = values.view(np.uint32) & 0x7FFFFFFF
        if self.recipe.skips_nan:
            magnitudes[np.isnan(values)] = 0
        largest = magnitudes.argmax()
        return float(magnitudes.view(np.float32)[largest]), int(members[largest])

    def encode(self, elements: Array, scales: Array) -> Array:
        """The input's codes under these scale bytes."""
        return self.codes_of(self.input_values(elements), elements, scales)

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
