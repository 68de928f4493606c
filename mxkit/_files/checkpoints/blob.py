"""The blob that `export` writes, as docs/checkpoints.md lays it out."""

import json
import struct
import time
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.checkpoints.weights import PlainWeight, QuantizedWeight, Weight
from mxkit._files.limits import LONGEST_SAFETENSORS_HEADER, checked_shape
from mxkit._files.stored import Stored
from mxkit._golden.blocks import round_up
from mxkit._golden.formats import ELEMENT_FORMATS, FP32, Array
from mxkit._golden.panels import Column, pack, split
from mxkit._golden.quantized import Quantized, Scheme, scale_tensor
from mxkit._golden.scalings import SCALINGS
from mxkit._golden.tensor import PANEL, PANELS, Shape, Spec, Tensor
from mxkit._golden.tiles import ROW, Tile
from mxkit._options.option import pick
from mxkit._wording import printable

MAGIC = b"MXKITWTS"
FORMAT_VERSION = 2
"""Version 1 differs only in that its index names no packed layout."""
PANELS_OF_32 = "panels-of-32"
"""The packed layout of golden/panels.py."""
ALIGNMENT = 64
_LAYOUT = struct.Struct("<8sIIQQ32x")
_READ_AT_ONCE = 1 << 18
_SETTLED_SECONDS = 3


class Preamble(NamedTuple):
    """The blob's first bytes."""

    magic: bytes
    version: int
    crc32: int
    """Of all that follows the preamble."""
    size: int
    index_offset: int

    def packed(self) -> bytes:
        return _LAYOUT.pack(*self)


PREAMBLE_BYTES = _LAYOUT.size


@dataclass(frozen=True)
class Record:
    """One entry of the index: a tensor as it came, or a packed matrix."""

    name: str
    dtype: str
    shape: Shape
    offset: int
    bytes: int
    scaling: str | None = None
    """None unless it is packed."""
    block_size: int = 0
    tile: tuple[int, int] = (0, 0)
    tile_scales: int = 0
    """The offset of the tiles' scales. They are fp32, and `bytes` includes them."""
    tensor_scale: float = 1.0
    tensor_divisor: float | None = None
    packed_layout: str | None = None
    """None unless it is packed."""

    @property
    def scheme(self) -> Scheme:
        scaling, dtype = pick(tuple(SCALINGS.values()), self.scaling), ELEMENT_FORMATS[self.dtype]
        tile = ROW if Tile(*self.tile) == ROW.within(self.shape) else Tile(*self.tile)
        return Scheme(scaling, dtype, block_size=self.block_size or 32, tile=tile)


def _panel_spec(scheme: Scheme, shape: Shape) -> Spec:
    return Spec(PANELS, (shape[0], Column(scheme, shape[1]).length))


def packed_record(name: str, scheme: Scheme, shape: Shape, offset: int) -> Record:
    """Without its tensor scale. `shape` is [N, K]."""
    size, tile, tile_scales = _panel_spec(scheme, shape).nbytes, Tile(0, 0), 0
    if scheme.scaling.has_tiles:
        tile, tile_scales = scheme.tile.within(shape), round_up(offset + size, ALIGNMENT)
        size = tile_scales - offset + Spec(FP32.name, tile.counts(shape)).nbytes
    block_size = scheme.block_size if scheme.scaling.scale_byte else 0
    words = scheme.dtype.name, shape, offset, size, str(scheme.scaling)
    tiles = (tile.rows, tile.columns), tile_scales
    return Record(name, *words, block_size, *tiles, packed_layout=PANELS_OF_32)


def packed_parts(record: Record, stripe: Quantized, first_row: int) -> list[tuple[int, Array]]:
    """Bytes, and where in the blob they go. The stripe starts on a panel and on its grain."""
    start = record.offset + first_row * _panel_spec(stripe.scheme, stripe.shape).shape[1]
    if not record.tile_scales:
        return [(start, pack(stripe).bytes)]
    scales = scale_tensor(stripe).converted(FP32.name)
    before = first_row // record.tile[0] * scales.bits[0].nbytes
    return [(start, pack(stripe).bytes), (record.tile_scales + before, scales.bytes)]


def index_text(records: list[Record]) -> bytes:
    return json.dumps(list(map(vars, records)), allow_nan=False).encode()


def checksum(path: Path) -> int:
    running = 0
    with path.open("rb") as stream:
        stream.seek(PREAMBLE_BYTES)
        while part := stream.read(_READ_AT_ONCE):
            running = zlib.crc32(part, running)
    return running


@lru_cache(maxsize=8)
def _remembered_checksum(path: Path, *_: int) -> int:
    return checksum(path)


def _current_checksum(path: Path) -> int:
    """A program may open one blob for each of its tensors."""
    about = path.stat()
    # A second change soon after the first might leave the file's time as it is.
    if time.time() - about.st_ctime < _SETTLED_SECONDS:
        return checksum(path)
    return _remembered_checksum(path, about.st_dev, about.st_ino, about.st_ctime_ns)


@dataclass(frozen=True, kw_only=True)
class PackedWeight(QuantizedWeight):
    record: Record

    def stored_scale(self, expert: int | None) -> tuple[float | None, float | None]:
        multiplier, divisor = self.record.tensor_scale, self.record.tensor_divisor
        is_absent = multiplier == 1 and self.scheme.has_blocks
        return None if is_absent or divisor else multiplier, divisor

    def _codes_and_scales(self, expert: int | None, rows: slice) -> tuple[Array, Array | None]:
        stored, record, lead = self.members[0], self.record, rows.start % PANEL
        spec = _panel_spec(self.scheme, (rows.stop - rows.start + lead, self.shape[1]))
        data = stored.bytes((rows.start - lead) * spec.shape[1], spec.nbytes)
        codes, scales = split(Tensor.of(data, PANELS, spec.shape), self.scheme, self.shape[1])
        if not record.tile_scales:
            return codes.bits[lead:], scales[lead:] if self.scheme.has_blocks else None
        own, width = self._scale_rows(rows), 4 * self.scheme.tile.counts(self.shape)[1]
        start = record.tile_scales - record.offset + own.start * width
        return codes.bits[lead:], stored.bytes(start, (own.stop - own.start) * width)


class _UnknownLayout(Exception):
    """The index is sound, and from a later release."""


def _weight(path: Path, entry: dict[str, Any], end: int) -> Weight:
    # This comes first, since another layout may have other sizes and further fields.
    if "packed_layout" in entry and entry["packed_layout"] not in (None, PANELS_OF_32):
        raise _UnknownLayout(f"{entry['name']} is packed as '{entry['packed_layout']}'")
    shape = checked_shape(entry["shape"], "a tensor", may_be_empty=True) if entry["shape"] else ()
    record = Record(**entry | {"shape": shape, "tile": tuple(entry["tile"])})
    if not PREAMBLE_BYTES <= record.offset <= record.offset + record.bytes <= end:
        raise ValueError(f"{printable(record.name)} lies outside the data")
    stored = Stored(path, record.name, record.dtype, shape, record.offset, record.bytes)
    fields: dict[str, Any] = {"name": record.name, "shape": shape, "members": (stored,)}
    if record.scaling is None:
        weight: Weight = PlainWeight(**fields)
        size = record.bytes if record.dtype.isupper() else Spec(record.dtype, shape or (1,)).nbytes
    else:
        weight = PackedWeight(**fields, scheme=record.scheme, record=record)
        size = packed_record(record.name, record.scheme, shape, record.offset).bytes
    if weight.nbytes != size:
        raise ValueError(f"{weight} needs {size} bytes, and has {weight.nbytes}")
    return weight


def read_blob(path: Path) -> list[Weight]:
    held = path.stat().st_size
    start = np.fromfile(path, np.uint8, PREAMBLE_BYTES).tobytes()
    found = Preamble(*_LAYOUT.unpack(start.ljust(PREAMBLE_BYTES, b"\0")))
    if held >= PREAMBLE_BYTES and not 1 <= found.version <= FORMAT_VERSION:
        raise MxkitError(
            f"{path} has format version {found.version}; this mxkit reads versions 1 to "
            f"{FORMAT_VERSION}"
        )
    if held != found.size:
        problem = "too long" if held > found.size >= PREAMBLE_BYTES else "truncated"
        raise MxkitError(f"{path} is {problem}: it claims {found.size} bytes and holds {held}")
    if _current_checksum(path) != found.crc32:
        raise MxkitError(f"{path} is damaged: its CRC-32 is not the one that it states")
    try:
        if not 0 < held - found.index_offset <= LONGEST_SAFETENSORS_HEADER:
            raise ValueError("it is not where the blob says")
        index = json.loads(np.fromfile(path, np.uint8, offset=found.index_offset).tobytes())
        return [_weight(path, entry, found.index_offset) for entry in index]
    except _UnknownLayout as error:
        raise MxkitError(
            f"{path}: {printable(str(error))}; this mxkit knows only the layout '{PANELS_OF_32}'"
        ) from None
    except (MxkitError, ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise MxkitError(f"{path} has a damaged index: {printable(str(error))}") from None
