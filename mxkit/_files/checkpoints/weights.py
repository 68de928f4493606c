"""A model's weights, each made of one or more stored tensors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.conversion import unpack_sixes
from mxkit._files.limits import checked_shape
from mxkit._files.stored import Stored
from mxkit._golden.choices import Scaling
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import FP32, VALUE_FORMATS, Array, decode
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    from_stored,
    per_tensor,
    with_tensor_scale,
)
from mxkit._golden.tensor import Shape, Tensor
from mxkit._wording import printable

FLOAT_TYPES = (*VALUE_FORMATS, "float64")


@dataclass(frozen=True)
class TensorScale:
    """One number, or one for each expert."""

    stored: Stored
    divides: bool

    def value(self, expert: int | None) -> float:
        values = self.stored.tensor().converted(FP32.name).values().reshape(-1)
        return float(values[(expert or 0) % len(values)])


@dataclass(frozen=True, kw_only=True)
class Weight(ABC):
    """With three dimensions or more, it is a stack of experts, which are read one at a time."""

    name: str
    """That of the unquantised tensor."""
    shape: Shape
    members: tuple[Stored, ...]
    """The values or the codes first."""
    tensor_scale: TensorScale | None = None

    def __str__(self) -> str:
        return printable(self.name)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.members)

    @property
    def has_scales(self) -> bool:
        return len(self.members) > 1

    @property
    def experts(self) -> list[int | None]:
        return list(range(self.shape[0])) if len(self.shape) > 2 else [None]

    @property
    def part_shape(self) -> Shape:
        return self.shape[1:] if len(self.shape) > 2 else self.shape

    def part_name(self, expert: int | None) -> str:
        return self.name if expert is None else f"{self.name}[{expert}]"

    def stored_scale(self, expert: int | None) -> tuple[float | None, float | None]:
        """The tensor scale as a multiplier, or else as a divisor."""
        if self.tensor_scale is None:
            return None, None
        value = self.tensor_scale.value(expert)
        return (None, value) if self.tensor_scale.divides else (value, None)

    @abstractmethod
    def values(self, expert: int | None) -> Tensor:
        """In a value type."""


@dataclass(frozen=True, kw_only=True)
class PlainWeight(Weight):
    """Floats, or something else that has no scales."""

    @property
    def dtype(self) -> str:
        return self.members[0].dtype

    def values(self, expert: int | None) -> Tensor:
        if self.dtype not in FLOAT_TYPES:
            raise MxkitError(f"{self} holds {self.dtype}, not floats")
        checked_shape(self.shape, str(self))
        found = self.members[0].tensor(expert)
        return found if found.dtype in VALUE_FORMATS else found.converted(FP32.name)


@dataclass(frozen=True, kw_only=True)
class UnusableWeight(Weight):
    """A quantised one that cannot be decoded."""

    problem: str
    is_damaged: bool
    """Otherwise it may be sound, in a type that mxkit lacks."""

    @property
    def error(self) -> MxkitError:
        return MxkitError(f"{self.members[0].path}: {self}: {self.problem}")

    def values(self, expert: int | None) -> Tensor:
        raise self.error


@dataclass(frozen=True, kw_only=True)
class QuantizedWeight(Weight):
    scheme: Scheme
    """Its scales are dense, and its blocks run along the last axis."""
    producer: str = ""
    """The preset that its names suggest."""
    original_is_transposed: bool = False

    @property
    def has_scales(self) -> bool:
        return self.scheme.has_blocks or self.stored_scale(None) != (None, None)

    @abstractmethod
    def _codes_and_scales(self, part: int, parts: int) -> tuple[Array, Array | None]:
        """Their bytes, as the scheme has them."""

    def _part(self, expert: int | None) -> Quantized:
        scheme, shape = self.scheme, self.part_shape
        codes, scales = self._codes_and_scales(expert or 0, len(self.experts))
        stored = Tensor.of(codes, scheme.dtype.name, shape)
        if scales is None:
            unscaled = per_tensor(stored, scheme, 1.0)
        else:
            spec = scheme.scale_spec(shape)
            unscaled = from_stored(scheme, stored, Tensor.of(scales, spec.dtype, spec.shape))
        return with_tensor_scale(unscaled, *self.stored_scale(expert))

    def quantized(self, expert: int | None) -> Quantized:
        """One expert, or all of them if they make one tensor."""
        if expert is not None or len(self.shape) <= 2:
            return self._part(expert)
        rows = self.scheme.tile.rows if self.scheme.scaling is Scaling.TILED else 1
        if not rows or self.shape[-2] % rows or len(set(map(self.stored_scale, self.experts))) > 1:
            raise MxkitError(f"{self}'s experts have scales of their own; pick one, as {self}[0]")
        parts = [self._part(each) for each in self.experts]
        scales = [each.scales for each in parts if each.scales is not None]
        codes = np.stack([each.codes for each in parts])
        return replace(
            parts[0],
            shape=self.shape,
            codes=codes,
            scales=np.concatenate(scales) if scales else None,
        )

    def values(self, expert: int | None) -> Tensor:
        if expert is not None or len(self.shape) <= 2:
            return dequantize(self._part(expert), FP32)
        return Tensor.of(np.stack([self.values(each).bits for each in self.experts]), FP32.name)


@dataclass(frozen=True, kw_only=True)
class PairedWeight(QuantizedWeight):
    """Codes and scales in tensors of their own."""

    scales: Stored | None = None

    def _codes_and_scales(self, part: int, parts: int) -> tuple[Array, Array | None]:
        codes = self.members[0].bytes(part, parts)
        if self.members[0].dtype == "uint8" and self.scheme.dtype.bits == 6:
            codes = unpack_sixes(codes)
        if self.scales is None:
            return codes, None
        scales = self.scales.bytes(part, parts)
        if self.scheme.scaling is Scaling.TILED and self.scales.dtype not in VALUE_FORMATS:
            scales = decode(scales, "e8m0")
        return codes, scales


@dataclass(frozen=True, kw_only=True)
class InterleavedWeight(QuantizedWeight):
    """GGUF's: a few blocks' scales, then those blocks' codes."""

    scales_together: int

    def _codes_and_scales(self, part: int, parts: int) -> tuple[Array, Array | None]:
        width = self.scales_together * (1 + self.scheme.block_size // 2)
        groups = self.members[0].bytes(part, parts).reshape(-1, width)
        return groups[:, self.scales_together :], groups[:, : self.scales_together]
