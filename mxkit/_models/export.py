"""Writing a model for firmware: one blob of packed weights, and a C header that indexes it."""

import os
import re
from collections import Counter
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mxkit._cases.access import writing
from mxkit._errors import MxkitError
from mxkit._files.checkpoints import blob
from mxkit._files.checkpoints.blob import Record
from mxkit._files.checkpoints.checkpoint import Checkpoint, open_checkpoint
from mxkit._files.checkpoints.storage import Storage
from mxkit._files.checkpoints.weights import PlainWeight, UnusableWeight
from mxkit._files.writing import Staged, partial_name
from mxkit._models import export_header, faults
from mxkit._models.axes import K_AXIS, Axes
from mxkit._models.export_blob import BlobWriter
from mxkit._models.export_recipe import ExportRecipe
from mxkit._models.float_matrices import is_float_matrix, warn_of_left_out
from mxkit._models.labels import format_name, size_text
from mxkit._options.option import Option
from mxkit._options.record import setting
from mxkit._report import UncheckedReport
from mxkit._run.workers import JOBS
from mxkit._wording import spell, warn


def _identifier(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", str(value)):
        raise ValueError("a letter, and then letters, digits or underscores")
    return str(value)


def _patterns(value: object) -> tuple[str, ...]:
    return tuple(map(str, value if isinstance(value, list | tuple) else str(value).split(",")))


_NAME = Option(
    "name",
    "weights",
    "the name of the two files, and the prefix of their C names",
    convert=_identifier,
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
class Export(UncheckedReport):
    """The two files. `tensors` has the blob's index."""

    _kind = "export"

    blob: Path
    header: Path
    _records: list[Record]
    _size: int

    def __repr__(self) -> str:
        return f"<Export {self.blob}>"

    @property
    def tensors(self) -> list[dict[str, Any]]:
        return list(map(asdict, self._records))

    def text(self) -> str:
        kinds = (format_name(each.scheme) if each.scaling else each.dtype for each in self._records)
        counts = ", ".join(f"{count} {kind}" for kind, count in Counter(kinds).most_common())
        return f"{self.blob}: {size_text(self._size)}; {counts}\n{self.header}: its index"

    def _body(self) -> dict[str, Any]:
        return {"blob": str(self.blob), "header": str(self.header), "tensors": self.tensors}


def _check_whole(model: Checkpoint) -> None:
    """What can be told before any tensor is read. Firmware fuses no layers."""
    if not model.weights:
        raise MxkitError(f"{model.path} holds no tensor")
    if model.is_one_shard:
        raise MxkitError(f"{model.path} is one shard of several; give the directory of them all")
    for each in model.weights.values():
        if isinstance(each, UnusableWeight):
            raise each.error
    if found := [*faults.in_structure(model), *faults.in_activation_scales(model)]:
        raise MxkitError(
            f"{model.path} has {len(found)} fault(s), so nothing was exported. {found[0]}"
        )


def _to_quantize(model: Checkpoint, recipe: ExportRecipe, keep: tuple[str, ...]) -> set[str]:
    weights = model.weights.values()
    matrices = [each.name for each in weights if is_float_matrix(each)]
    for pattern in keep:
        if not any(fnmatchcase(name, pattern) for name in matrices):
            raise MxkitError(f"{spell(_KEEP.name, pattern)} matches no matrix of floats")
    if model.quantized:
        if not recipe.is_given:
            return set()
        warn(
            "tensors that are quantised already keep their values; the options apply to the others"
        )
    warn_of_left_out((each for each in weights if isinstance(each, PlainWeight)), "are copied")
    return {name for name in matrices if not any(fnmatchcase(name, each) for each in keep)}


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


def _has_odd_tiles(record: Record) -> bool:
    return record.tile[1] % 32 != 0 and record.tile[1] < record.shape[-1]


def export(path: Path, directory: Path, recipe: ExportRecipe, settings: ExportSettings) -> Export:
    model = open_checkpoint(path, given=settings)
    _check_whole(model)
    export_header.check_names(model.weights)
    chosen = _to_quantize(model, recipe, settings.keep)
    writer = BlobWriter(model, recipe, chosen, Axes(model, settings.k_axis))
    data, header = (directory / f"{settings.name}{suffix}" for suffix in (".bin", ".h"))
    with writing(directory, create=True):
        _check_replaceable(data, blob.MAGIC, model)
        _check_replaceable(header, export_header.MARK, model)
        partial = partial_name(data)
        try:
            preamble, written = writer.write(partial, settings.jobs)
            staged = Staged(header, [export_header.text(settings.name, preamble, written)])
            # A header holds its blob's checksum, so one that is left behind refuses the new blob.
            partial.replace(data)
            staged.publish()
        except OSError as error:
            raise MxkitError(f"cannot write {data}: {error.strerror}") from None
        finally:
            partial.unlink(missing_ok=True)
    if odd := sum(map(_has_odd_tiles, written)):
        warn(
            f"{odd} tensor(s) have tiles that are neither a multiple of 32 wide nor a whole row, "
            "which the matmul kernels cannot run"
        )
    return Export(data, header, written, preamble.size)
