"""One block-quantised output, seen element by element. Each quantiser has a subclass."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mxkit._golden import mx, nvfp4, tiled
from mxkit._golden.blocks import Blocking
from mxkit._golden.formats import Array, Format, decode
from mxkit._golden.layouts import Layout
from mxkit._golden.quantized import Quantized, code_tensor, scale_tensor
from mxkit._golden.scalings import Scaling
from mxkit._golden.tensor import Dumps, Tensor


@dataclass(frozen=True)
class BlockView(ABC):
    """Elements are flat indices into the output's shape, blocks flat indices into dense scales.

    A block lies within one line, so a tile of several rows is as many blocks with one scale.
    """

    data_name: str
    scale_name: str
    source: Tensor
    quantized: Quantized
    recipe: mx.Recipe | nvfp4.Recipe | tiled.Recipe

    @property
    def element(self) -> Format:
        return self.quantized.scheme.dtype

    @property
    def scaling(self) -> Scaling:
        return self.quantized.scheme.scaling

    @property
    def layout(self) -> Layout:
        return self.quantized.scheme.scale_layout

    @property
    def height(self) -> int:
        """Rows that share a scale."""
        return 1

    @property
    def measures_scales(self) -> bool:
        """Its scales come from its own maxima, and are not given."""
        return True

    @property
    def has_input_as_source(self) -> bool:
        """If not, the input is transformed first."""
        return True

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

    def store_scales(self, dense: Array) -> Tensor:
        """The inverse of `gather_scales`, with golden's padding."""
        stored = self.layout.store(dense.reshape(self.blocking.dense_shape), self.blocking)
        padding = self.layout.padding(self.blocking).reshape(stored.shape)
        return Tensor(self.scales.spec, np.where(padding, self.scales.bits, stored))

    def blocks_at(self, slots: Array) -> Array:
        """The block of each stored scale, or -1 for padding."""
        return self.layout.blocks_at(slots, self.blocking)

    def slot_of(self, block: int) -> int:
        return self.layout.offset_of(block, self.blocking)

    def actual_scales(self, dumps: Dumps) -> Array | None:
        """Dense, if the dumps have them at the right size."""
        dump, spec = dumps.get(self.scale_name), self.scales.spec
        return (
            self.gather_scales(dump.data.view(spec.storage)) if dump and dump.fits(spec) else None
        )

    def scale_values(self, scales: Array) -> Array:
        return decode(scales, self.scales.dtype)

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
        blocking, first = self.blocking, self.scale_owners(np.array(block))
        rows = min(self.height, blocking.pre - int(first) // (blocking.blocks * blocking.post))
        starts = np.arange(rows)[:, None] * blocking.length
        return np.asarray(starts + blocking.elements_of(int(first))).reshape(-1)

    def scale_owners(self, blocks: Array) -> Array:
        """For each of these blocks, the first one that stores the same scale."""
        in_row = self.blocking.blocks * self.blocking.post
        return np.asarray(blocks - blocks // in_row % self.height * in_row)

    def without_copies(self, dense: Array) -> Array:
        """Of the scales that the blocks of a tile store, only the first."""
        return dense.reshape(self.blocking.pre, -1)[:: self.height].reshape(-1)

    def own_scales(self) -> Array:
        return self.without_copies(self.dense_scales)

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
        """The input's codes under these scales."""
        return self.codes_of(self.input_values(elements), elements, scales)

    def neighbours_of(self, values: Array, scales: Array) -> tuple[Array, Array]:
        """The codes of fp32 values rounded toward zero, and away from it.

        Only a quantiser that can round stochastically has them.
        """
        raise NotImplementedError

    @abstractmethod
    def maxima(self) -> Array:
        """The largest magnitude under each block's scale."""

    @abstractmethod
    def scales_of(self, maxima: Array) -> Array: ...

    @abstractmethod
    def scaled(self, elements: Array, scales: Array) -> Array:
        """The float64 values that are rounded to codes under these scales."""

    @abstractmethod
    def codes_of(self, values: Array, elements: Array, scales: Array) -> Array:
        """The codes that fp32 values would get in the places of these elements."""

    @abstractmethod
    def scale_derivation(self, amax: float, scale: int) -> str: ...
