"""A model's weights, each made of one or more stored tensors, and read some rows at a time."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.checkpoints.producers import UNKNOWN, Holds, Producer
from mxkit._files.conversion import unpack_sixes
from mxkit._files.limits import checked_shape
from mxkit._files.stored import Stored
from mxkit._golden.blocks import ceil_div, round_up
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import E5M3, E8M0_VALUES, FORMATS, FP32, VALUE_FORMATS, Array
from mxkit._golden.layouts import LAYOUTS, Layout
from mxkit._golden.nvfp4_arithmetic import RANGE
from mxkit._golden.quantized import Quantized, Scheme, from_stored, with_tensor_scale
from mxkit._golden.tensor import Shape, Tensor
from mxkit._golden.tiles import Tile
from mxkit._wording import printable

FLOAT_TYPES = (*VALUE_FORMATS, "float64")
_SCALE_BYTES = {"e8m0": E8M0_VALUES, "e5m3": E5M3.values}


class Trouble(Enum):
    DAMAGED = auto()
    UNREAD = auto()
    """It may be sound, in a format that mxkit lacks."""
    UNSETTLED = auto()
    """It could be read in several ways, and an option would say which."""


class Unusable(Exception):
    def __init__(self, problem: str, trouble: Trouble = Trouble.DAMAGED) -> None:
        super().__init__(problem)
        self.trouble = trouble


@dataclass(frozen=True)
class TensorScale:
    """One number, or one for each expert."""

    stored: Stored
    holds: Holds

    def value(self, expert: int | None) -> float:
        values = self.stored.tensor().converted(FP32.name).values().reshape(-1)
        own = values[(expert or 0) % len(values)]
        return float(own / RANGE if self.holds is Holds.AMAX else own)


@dataclass(frozen=True, kw_only=True)
class Weight(ABC):
    """With three dimensions or more, it is a stack of experts, which are read one at a time."""

    name: str
    """That of the unquantised tensor."""
    shape: Shape
    members: tuple[Stored, ...]
    """The values or the codes first."""
    tensor_scale: TensorScale | None = None
    is_turned: bool = False
    """The file has its last two axes the other way round."""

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
    def expert_shape(self) -> Shape:
        """That of one expert, or of the whole weight if it is no stack."""
        return self.shape[1:] if len(self.shape) > 2 else self.shape

    @property
    def matrix_shape(self) -> tuple[int, int]:
        """`expert_shape`, with all axes but the last joined into rows."""
        return math.prod(self.expert_shape[:-1]), math.prod(self.expert_shape[-1:])

    def expert_name(self, expert: int | None) -> str:
        return self.name if expert is None else f"{self.name}[{expert}]"

    def stored_scale(self, expert: int | None) -> tuple[float | None, float | None]:
        """The tensor scale as a multiplier, or else as a divisor."""
        if self.tensor_scale is None:
            return None, None
        value = self.tensor_scale.value(expert)
        return (None, value) if self.tensor_scale.holds is Holds.DIVISOR else (value, None)

    def stored_number(self, expert: int | None) -> float:
        """The tensor scale, whether it multiplies or divides."""
        return next((each for each in self.stored_scale(expert) if each is not None), 1.0)

    def turned(self) -> Self:
        """With its matrices transposed."""
        shape = (*self.shape[:-2], self.shape[-1], self.shape[-2])
        return replace(self, shape=shape, is_turned=not self.is_turned)

    def _rows_of(self, stored: Stored, expert: int | None, shape: Shape, rows: slice) -> Array:
        """The bytes of some rows of a member. `shape` is that of one expert's share, as rows."""
        share = stored.nbytes // (self.shape[0] if len(self.shape) > 2 else 1)
        start = (expert or 0) * share
        if self.is_turned:
            return stored.columns(start, shape[::-1], share // math.prod(shape), rows)
        width = share // shape[0]
        return stored.bytes(start + rows.start * width, (rows.stop - rows.start) * width)

    @abstractmethod
    def rows(self, expert: int | None, rows: slice) -> Tensor:
        """Some rows of `matrix_shape`, in a value type."""

    def values(self, expert: int | None) -> Tensor:
        """One expert, or all."""
        shape = checked_shape(self.shape if expert is None else self.expert_shape, str(self))
        experts = self.experts if expert is None else [expert]
        first, *others = (self.rows(each, slice(0, self.matrix_shape[0])) for each in experts)
        bits = np.stack([first.bits, *(each.bits for each in others)]) if others else first.bits
        return Tensor.of(bits, first.dtype, shape)


@dataclass(frozen=True, kw_only=True)
class PlainWeight(Weight):
    """Floats, or something else that has no scales."""

    @property
    def dtype(self) -> str:
        return self.members[0].dtype

    @property
    def holds_floats(self) -> bool:
        return self.dtype in FLOAT_TYPES or (self.dtype in FORMATS and FORMATS[self.dtype].has_nan)

    def as_column(self) -> Self:
        return replace(self, shape=(self.members[0].size, 1), is_turned=False)

    def rows(self, expert: int | None, rows: slice) -> Tensor:
        if not self.holds_floats:
            raise MxkitError(f"{self} holds {self.dtype}, not floats")
        data = self._rows_of(self.members[0], expert, self.matrix_shape, rows)
        found = Tensor.of(data, self.dtype, (rows.stop - rows.start, self.matrix_shape[1]))
        return found if self.dtype in VALUE_FORMATS else found.converted(FP32.name)


@dataclass(frozen=True, kw_only=True)
class UnusableWeight(Weight):
    """A quantised one that cannot be decoded."""

    problem: str
    trouble: Trouble

    @property
    def error(self) -> MxkitError:
        return MxkitError(f"{self.members[0].path}: {self}: {self.problem}")

    def rows(self, expert: int | None, rows: slice) -> Tensor:
        raise self.error


@dataclass(frozen=True, kw_only=True)
class QuantizedWeight(Weight):
    scheme: Scheme
    """Its scales are dense, and its blocks run along the last axis."""
    producer: Producer = UNKNOWN
    activation_scale: tuple[str, ...] = ()
    """Its configuration calls for a tensor of one of these names."""

    @property
    def has_scales(self) -> bool:
        return self.scheme.has_blocks or self.stored_scale(None) != (None, None)

    @property
    def grain(self) -> int:
        return self.scheme.row_grain(self.matrix_shape)

    def turned(self) -> Self:
        """For one whose scales are by tile or by tensor."""
        tile = Tile(*self.scheme.tile[::-1])
        return replace(super().turned(), scheme=replace(self.scheme, tile=tile))

    def _scale_rows(self, rows: slice) -> slice:
        """Those that these rows of codes use."""
        if not self.scheme.scaling.has_tiles:
            return rows
        height = self.scheme.tile.within(self.matrix_shape).rows
        return slice(rows.start // height, ceil_div(rows.stop, height))

    @abstractmethod
    def _codes_and_scales(self, expert: int | None, rows: slice) -> tuple[Array, Array | None]:
        """Their bytes, as the scheme has them."""

    def stripe(self, expert: int | None, rows: slice, shape: Shape | None = None) -> Quantized:
        """Some rows of `matrix_shape`, which start on its grain."""
        scheme, shape = self.scheme, shape or (rows.stop - rows.start, self.matrix_shape[1])
        codes, scales = self._codes_and_scales(expert, rows)
        spec = scheme.scale_spec(shape)
        of_blocks = None if scales is None else Tensor.of(scales, spec.dtype, spec.shape)
        unscaled = from_stored(scheme, Tensor.of(codes, scheme.dtype.name, shape), of_blocks)
        return with_tensor_scale(unscaled, *self.stored_scale(expert))

    def quantized(self, expert: int | None) -> Quantized:
        """One expert, or all of them if they make one tensor."""
        if expert is not None or len(self.shape) <= 2:
            return self.stripe(expert, slice(0, self.matrix_shape[0]), self.expert_shape)
        rows = self.scheme.tile.rows if self.scheme.scaling.has_tiles else 1
        if not rows or self.shape[-2] % rows or len(set(map(self.stored_scale, self.experts))) > 1:
            raise MxkitError(f"{self}'s experts have scales of their own; pick one, as {self}[0]")
        parts = [self.quantized(each) for each in self.experts]
        scales = [each.scales for each in parts if each.scales is not None]
        codes = np.stack([each.codes for each in parts])
        joined = np.concatenate(scales) if scales else None
        return replace(parts[0], shape=self.shape, codes=codes, scales=joined)

    def rows(self, expert: int | None, rows: slice) -> Tensor:
        lead = rows.start % self.grain
        found = dequantize(self.stripe(expert, slice(rows.start - lead, rows.stop)), FP32)
        return Tensor.of(found.bits[lead:], FP32.name)


@dataclass(frozen=True, kw_only=True)
class PairedWeight(QuantizedWeight):
    """Codes and scales in tensors of their own."""

    scales: Stored | None = None
    layout: Layout = LAYOUTS["dense"]
    scale_bytes: str = "e8m0"
    """The type of tiles' scales that are stored as bytes. They are widened to fp32."""
    scale_of_scales: TensorScale | None = None
    """The widened scales are multiplied by it."""

    def _scales(self, stored: Stored, expert: int | None, rows: slice) -> Array:
        scheme, (height, width) = self.scheme, self.matrix_shape
        if stored.size == 1:
            return stored.bytes()
        if not self.layout.as_matrix:
            shape = scheme.scale_spec((height, width)).shape
            return self._rows_of(stored, expert, shape, self._scale_rows(rows))
        # Each band of lines is laid out by itself.
        band = self.layout.pad_lines
        first, end = rows.start // band * band, round_up(rows.stop, band)
        data = self._rows_of(stored, expert, (round_up(height, band),), slice(first, end))
        dense = self.layout.gather(data, scheme.blocking((end - first, width)))
        return dense[rows.start - first : rows.stop - first]

    @np.errstate(all="ignore")
    def _codes_and_scales(self, expert: int | None, rows: slice) -> tuple[Array, Array | None]:
        codes = self._rows_of(self.members[0], expert, self.matrix_shape, rows)
        if self.scheme.dtype.bits == 6 and self.producer.packs_sixes:
            codes = unpack_sixes(codes)
        if self.scales is None:
            return codes, None
        scales = self._scales(self.scales, expert, rows)
        if self.scheme.scaling.has_tiles and self.scales.dtype not in VALUE_FORMATS:
            factor = self.scale_of_scales.value(expert) if self.scale_of_scales else 1
            scales = _SCALE_BYTES[self.scale_bytes][scales] * np.float32(factor)
        return codes, scales


@dataclass(frozen=True, kw_only=True)
class InterleavedWeight(QuantizedWeight):
    """GGUF's: a few blocks' scales, then those blocks' codes."""

    scales_together: int

    def _codes_and_scales(self, expert: int | None, rows: slice) -> tuple[Array, Array | None]:
        width = self.scales_together * (1 + self.scheme.block_size // 2)
        groups = self._rows_of(self.members[0], expert, self.matrix_shape, rows).reshape(-1, width)
        return groups[:, self.scales_together :], groups[:, : self.scales_together]
