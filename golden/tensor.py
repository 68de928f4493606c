"""A tensor as it is stored."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mxkit._golden.cast import encode
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import FORMATS, Array, decode
from mxkit._golden.nibbles import STANDARD, Packing

Shape: TypeAlias = tuple[int, ...]

PANEL = 32
PANELS = "panels"
"""The type of packed weights: [N, bytes of one column], stored as [N / PANEL, bytes, PANEL].
Several experts' have one more axis before those."""
BYTE_TYPES = ("e8m0", "uint8", PANELS)
INTEGER_TYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
"""A case may hold both of these, beside the formats."""


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape))


@dataclass(frozen=True)
class Spec:
    """A type and a shape in elements. The type is a format, a byte type, or NumPy's name."""

    dtype: str
    shape: Shape

    @property
    def packed(self) -> bool:
        return self.dtype in FORMATS and FORMATS[self.dtype].bits == 4

    @property
    def storage(self) -> np.dtype[Any]:
        if self.dtype in FORMATS:
            return FORMATS[self.dtype].storage
        return np.dtype(np.uint8 if self.dtype in BYTE_TYPES else self.dtype)

    @property
    def stored_shape(self) -> Shape:
        if self.dtype == PANELS:
            *experts, n, length = self.shape
            return *experts, -(-n // PANEL), length, PANEL
        return (*self.shape[:-1], (self.shape[-1] + 1) // 2) if self.packed else self.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.stored_shape) * self.storage.itemsize

    def __str__(self) -> str:
        return f"{shape_text(self.shape)} {self.dtype}"


@dataclass(frozen=True)
class Tensor:
    spec: Spec
    bits: Array
    """C-ordered, of `spec.stored_shape` and `spec.storage`."""

    @staticmethod
    def of(bits: Array, dtype: str, shape: Shape | None = None) -> "Tensor":
        spec = Spec(dtype, bits.shape if shape is None else shape)
        flat = np.ascontiguousarray(bits).reshape(-1)
        return Tensor(spec, flat.view(spec.storage).reshape(spec.stored_shape))

    @staticmethod
    def from_values(values: Array, dtype: str) -> "Tensor":
        return Tensor.from_codes(encode(values, dtype), dtype)

    @staticmethod
    def from_codes(codes: Array, dtype: str, packing: Packing = STANDARD) -> "Tensor":
        packed = Spec(dtype, codes.shape).packed
        return Tensor.of(packing.pack(codes) if packed else codes, dtype, codes.shape)

    @property
    def dtype(self) -> str:
        return self.spec.dtype

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def bytes(self) -> Array:
        return self.bits.reshape(-1).view(np.uint8)

    def codes(self, packing: Packing = STANDARD) -> Array:
        return packing.unpack(self.bits, self.shape[-1]) if self.spec.packed else self.bits

    def values(self) -> Array:
        return decode(self.codes(), self.dtype)

    def made_finite(self) -> "Tensor":
        """With 1 in place of each Inf and NaN. It is this very tensor if it has none."""
        is_float = self.dtype == "e8m0" or (self.dtype in FORMATS and FORMATS[self.dtype].has_nan)
        if not is_float or (finite := np.isfinite(self.values())).all():
            return self
        one = np.uint8(127) if self.dtype == "e8m0" else encode(np.ones(1), self.dtype)
        return Tensor(self.spec, np.where(finite, self.bits, one))

    def converted(self, dtype: str) -> "Tensor":
        """The values rounded to a value type."""
        if dtype == self.dtype:
            return self
        source = self.codes().reshape(-1)
        result = np.empty(source.size, FORMATS[dtype].storage)
        for part in chunks(source.size):
            values = source[part] if self.dtype == "float64" else decode(source[part], self.dtype)
            result[part] = encode(values, dtype)
        return Tensor.of(result, dtype, self.shape)


@dataclass(frozen=True)
class Dump:
    """Bytes that are meant to be a tensor's. There may be too many or too few."""

    data: Array
    unknown: Array | None = None
    """For each byte, the bits that a simulator left unknown."""
    dtype: str | None = None
    """The type that its file or its array says that it has."""

    def fits(self, spec: Spec) -> bool:
        return len(self.data) == spec.nbytes


Tensors: TypeAlias = dict[str, Tensor]
"""By name. The main input and the main output are both called `data`."""
Specs: TypeAlias = dict[str, Spec]
Dumps: TypeAlias = dict[str, Dump]
SCALAR = Spec("fp32", (1,))


def specs_of(tensors: Tensors) -> Specs:
    return {name: tensor.spec for name, tensor in tensors.items()}


def same_tensors(first: Tensors, second: Tensors) -> bool:
    return specs_of(first) == specs_of(second) and all(
        np.array_equal(first[name].bits, second[name].bits) for name in first
    )
