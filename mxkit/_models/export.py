"""Writing a model for firmware: one blob of packed weights, and a C header that indexes it."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mxkit._cases.access import writing
from mxkit._errors import MxkitError
from mxkit._files.checkpoints import blob
from mxkit._files.checkpoints.blob import Preamble, Record
from mxkit._files.checkpoints.checkpoint import Checkpoint, open_checkpoint
from mxkit._files.checkpoints.storage import Storage
from mxkit._files.checkpoints.weights import PlainWeight, QuantizedWeight, UnusableWeight, Weight
from mxkit._files.writing import Staged, partial_name
from mxkit._golden.blocks import round_up
from mxkit._golden.choices import Scaling
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import FP8_FORMATS, Array
from mxkit._golden.options import Option
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    code_tensor,
    per_tensor,
    scale_tensor,
)
from mxkit._golden.records import setting
from mxkit._golden.tensor import PANEL
from mxkit._golden.tiles import WHOLE
from mxkit._models import export_header, faults, floats
from mxkit._models.axes import K_AXIS, Axes
from mxkit._models.damage import Damage
from mxkit._models.experts import Experts
from mxkit._models.export_recipe import ExportRecipe
from mxkit._models.matrices import STRIPE, Matrix
from mxkit._models.parts import Part, format_name, is_float_matrix, size_text, work_through
from mxkit._models.quantizing import Quantizer, grain
from mxkit._report import Report
from mxkit._run.workers import JOBS
from mxkit._wording import printable, spell, warn


def _identifier(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", str(value)):
        raise ValueError("a letter, and then letters, digits or underscores")
    return str(value)


def _patterns(value: object) -> tuple[str, ...]:
    return tuple(map(str, value if isinstance(value, list | tuple) else str(value).split(",")))


_NAME = Option(
    "name", "weights", "of the two files, and what their C names start with", convert=_identifier
)
_KEEP: Option[tuple[str, ...]] = Option(
    "keep",
    (),
    "leave the matrices with these names as floats",
    metavar="GLOB,...",
    convert=_patterns,
)


@dataclass(frozen=True)
class ExportSettings(Storage):
    name: str = setting(_NAME)
    keep: tuple[str, ...] = setting(_KEEP)
    k_axis: str | None = setting(K_AXIS)
    jobs: int | None = setting(JOBS)


@dataclass(frozen=True, repr=False)
class Export(Report):
    """The two files. `tensors` has the blob's index."""

    _kind = "export"

    blob: Path
    header: Path
    _records: list[Record]
    _size: int

    def __repr__(self) -> str:
        return f"<Export {self.blob}>"

    @property
    def passed(self) -> bool:
        return True

    @property
    def tensors(self) -> list[dict[str, Any]]:
        return list(map(asdict, self._records))

    def text(self) -> str:
        kinds = (format_name(each.scheme) if each.scaling else each.dtype for each in self._records)
        counts = ", ".join(f"{count} {kind}" for kind, count in Counter(kinds).most_common())
        return f"{self.blob}: {size_text(self._size)}; {counts}\n{self.header}: its index"

    def _body(self) -> dict[str, Any]:
        return {"blob": str(self.blob), "header": str(self.header), "tensors": self.tensors}


def _for_kernels(scheme: Scheme) -> Scheme:
    """One tile is a tensor scale, which the kernels have."""
    is_one_tile = scheme.scaling is Scaling.TILED and scheme.tile == WHOLE
    return Scheme(Scaling.TENSOR, scheme.dtype) if is_one_tile else scheme


def _as_kernels_take_it(stripe: Quantized) -> Quantized:
    if (scheme := _for_kernels(stripe.scheme)) == stripe.scheme:
        return stripe
    scale = float(scale_tensor(stripe).values()[0, 0]) * stripe.tensor_scale
    return per_tensor(code_tensor(stripe), scheme, scale)


class _Written(NamedTuple):
    record: Record
    damage: str | None


_Put: TypeAlias = Callable[[int, Array], None]


def _check_whole(model: Checkpoint) -> None:
    """What can be told before any tensor is read. Firmware fuses no layers."""
    if not model.weights:
        raise MxkitError(f"{model.path} holds no tensor")
    if model.is_one_shard:
        raise MxkitError(f"{model.path} is one shard of several; give the directory of them all")
    for each in model.weights.values():
        if isinstance(each, UnusableWeight):
            raise each.error
    if found := [*faults.in_numbering(model, Experts(model)), *faults.in_activation_scales(model)]:
        raise MxkitError(
            f"{model.path} has {len(found)} fault(s), so nothing was exported. {found[0]}"
        )


class _Exporter:
    def __init__(self, model: Checkpoint, recipe: ExportRecipe, settings: ExportSettings) -> None:
        self._recipe, weights = recipe, model.weights.values()
        is_quantised = any(isinstance(each, QuantizedWeight) for each in weights)
        floats = [each.name for each in weights if is_float_matrix(each)]
        for pattern in settings.keep:
            if not any(fnmatchcase(name, pattern) for name in floats):
                raise MxkitError(f"{spell(_KEEP.name, pattern)} matches no matrix of floats")
        kept = {name for name in floats if any(fnmatchcase(name, each) for each in settings.keep)}
        self._chosen = set(floats) - kept if recipe.is_given or not is_quantised else set()
        if is_quantised and recipe.is_given:
            warn("tensors that are quantised already keep their values; the recipe is for the rest")
        axes = Axes(model, settings.k_axis)
        self.parts = [
            Part(weight, expert)
            for weight in (axes.k_last(each) if self._scheme(each) else each for each in weights)
            for expert in (weight.experts if self._scheme(weight) else [None])
        ]
        self.places = {record.name: record for record in self._placed()}
        if len(self.places) < len(self.parts):
            raise MxkitError("a tensor has the name of another one's expert")

    def _scheme(self, weight: Weight) -> Scheme | None:
        """None for one that is copied."""
        if isinstance(weight, QuantizedWeight):
            return weight.scheme
        assert isinstance(weight, PlainWeight)
        return self._recipe.for_type(weight.dtype).scheme if weight.name in self._chosen else None

    def _placed(self) -> Iterator[Record]:
        """Where each one goes. Their tensor scales are not known yet."""
        end = blob.PREAMBLE_BYTES
        for part in self.parts:
            weight, offset = part.weight, round_up(end, blob.ALIGNMENT)
            if (scheme := self._scheme(weight)) is None:
                stored = weight.members[0]
                record = Record(part.name, stored.dtype, stored.shape, offset, stored.nbytes)
            elif len(weight.part_shape) != 2:
                raise MxkitError(f"{weight} is neither a matrix nor a stack of them")
            elif scheme.scaling is Scaling.TILED and scheme.dtype not in FP8_FORMATS:
                raise MxkitError(
                    f"{weight}: an export holds float scales for FP8 only, not for {scheme.dtype}"
                )
            else:
                record = blob.packed_record(
                    part.name, _for_kernels(scheme), weight.part_shape, offset
                )
            end = offset + record.bytes
            yield record

    def _pack(self, part: Part, scheme: Scheme, put: _Put) -> _Written:
        (weight, expert), record, damage = part, self.places[part.name], Damage()
        matrix = Matrix.of(weight, expert).changed(self._recipe.as_input)
        quantizer = Quantizer(matrix)
        for rows in matrix.stripes(math.lcm(PANEL, grain(scheme, matrix.shape))):
            if isinstance(weight, QuantizedWeight):
                damage.add(stripe := weight.stripe(expert, rows), rows.start)
            elif np.isfinite((values := matrix.rows(rows)).values()).all():
                stripe = self._recipe.quantized(quantizer, rows, values.dtype)
                # A producer's arithmetic may make a NaN of finite values.
                damage.add(stripe, rows.start, only_nan=True)
            else:
                return _Written(record, "a value is NaN or infinite")
            stripe = _as_kernels_take_it(stripe)
            for offset, data in blob.packed_parts(record, stripe, rows.start):
                put(offset, data)
        scales = {"tensor_scale": stripe.tensor_scale, "tensor_divisor": stripe.tensor_divisor}
        if not all(abs(each or 0) < math.inf for each in scales.values()):
            return _Written(record, "the tensor scale is not finite, or divides by 0")
        return _Written(replace(record, **scales), next(iter(damage.notes), None))  # type: ignore[arg-type]

    def write(self, part: Part, put: _Put) -> _Written:
        if scheme := self._scheme(weight := part.weight):
            return self._pack(part, scheme, put)
        assert isinstance(weight, PlainWeight)
        record = self.places[part.name]
        for piece in chunks(record.bytes, STRIPE):
            put(
                record.offset + piece.start,
                weight.members[0].bytes(piece.start, piece.stop - piece.start),
            )
        fault = floats.nan_in(weight)
        return _Written(record, fault and fault.problem)


def _check_replaceable(path: Path, mark: bytes, source: Checkpoint) -> None:
    if not os.path.lexists(path):
        return
    is_ours = path.is_file() and not path.is_symlink()
    if is_ours:
        with path.open("rb") as stream:
            is_ours = stream.read(len(mark)) == mark
    if not is_ours:
        raise MxkitError(f"{path} is not an earlier export, and will not be replaced")
    if any(path.samefile(each) for each in {stored.path for stored in source.stored.values()}):
        raise MxkitError(f"{path} is the model itself; choose another directory")


def _write_blob(path: Path, exporter: _Exporter, jobs: int | None) -> tuple[Preamble, list[Record]]:
    """Each worker writes its own tensors, so none passes between processes."""

    def put(offset: int, data: Array | bytes) -> None:
        with path.open("r+b") as stream:
            stream.seek(offset)
            stream.write(data if isinstance(data, bytes) else data.data)

    path.touch(exist_ok=False)
    results = work_through(
        lambda parts: (exporter.write(each, put) for each in parts), exporter.parts, jobs
    )
    written = [each.record for each in results]
    if damaged := [each for each in results if each.damage]:
        name, damage = printable(damaged[0].record.name), damaged[0].damage
        raise MxkitError(
            f"{len(damaged)} tensor(s) are damaged, so nothing was exported. In {name}, {damage}"
        )
    index, index_offset = blob.index_text(written), written[-1].offset + written[-1].bytes
    put(index_offset, index)
    size = index_offset + len(index)
    preamble = Preamble(blob.MAGIC, blob.FORMAT_VERSION, blob.checksum(path), size, index_offset)
    put(0, preamble.packed())
    return preamble, written


def export(path: Path, directory: Path, recipe: ExportRecipe, settings: ExportSettings) -> Export:
    model = open_checkpoint(path, given=settings)
    _check_whole(model)
    export_header.check_names(model.weights)
    exporter = _Exporter(model, recipe, settings)
    data, header = (directory / f"{settings.name}{suffix}" for suffix in (".bin", ".h"))
    with writing(directory, create=True):
        _check_replaceable(data, blob.MAGIC, model)
        _check_replaceable(header, export_header.MARK, model)
        partial = partial_name(data)
        try:
            preamble, written = _write_blob(partial, exporter, settings.jobs)
            staged = Staged(header, [export_header.text(settings.name, preamble, written)])
            # A header holds its blob's checksum, so one that is left behind refuses the new blob.
            partial.replace(data)
            staged.publish()
        except OSError as error:
            raise MxkitError(f"cannot write {data}: {error.strerror}") from None
        finally:
            partial.unlink(missing_ok=True)
    if tiled := sum(bool(each.tile_scales) for each in written):
        warn(f"{tiled} tensor(s) have float scales by tile, which the product kernels do not apply")
    return Export(data, header, written, preamble.size)
