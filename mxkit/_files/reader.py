"""One way in for every tensor and dump, whatever holds it."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.arrays import from_numbers, from_object, wrong_type
from mxkit._files.checkpoints.checkpoint import is_checkpoint, open_checkpoint
from mxkit._files.checkpoints.finding import SUFFIXES, holds_model
from mxkit._files.checkpoints.storage import Storage
from mxkit._files.checkpoints.weights import PlainWeight, QuantizedWeight, UnusableWeight, Weight
from mxkit._files.conversion import (
    Unnamed,
    as_bits,
    as_values,
    holds_integers,
    named_as,
    one_code_a_byte,
)
from mxkit._files.formats import (
    FILE_FORMATS,
    HEX,
    MODEL,
    RAW,
    FileFormat,
    Wanted,
    as_tensor,
    map_bytes,
    needed_spec,
)
from mxkit._files.hex_words import start_as_text
from mxkit._files.limits import choose_tensor, refuse_pointer
from mxkit._files.placement import WORD_BITS, Placement, locate
from mxkit._golden.formats import Format
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Dump, Shape, Spec, Tensor
from mxkit._options.common import IN_DTYPE
from mxkit._options.option import Option, optional_choice
from mxkit._options.record import setting
from mxkit._wording import listed, spell, warn

_TENSOR: Option[str | None] = Option(
    "tensor", None, "the tensor to read from a file that holds several", metavar="NAME"
)
_FILE_FORMAT = optional_choice(
    "file-format", FILE_FORMATS.values(), "the format of a file whose suffix does not say"
)
_HEX_START = re.compile(r"\s*(//|/\*|([@\w?]+(\s+|$)){4})", re.ASCII)
"""A comment, or four words."""


def _by_suffix(path: Path) -> FileFormat | None:
    named = (each for each in FILE_FORMATS.values() if path.name.lower().endswith(each.suffixes))
    return next(named, None)


def _split_name(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    path, name, _ = locate(source)
    return _readable(path), name


def _readable(path: Path) -> Path:
    """A directory may be a model's."""
    if os.path.isfile(path):
        refuse_pointer(path)
    elif not os.path.isdir(path):
        problem = " is not a regular file" if os.path.exists(path) else ": no such file"
        raise MxkitError(f"{path}{problem}")
    return path


def names_model(source: str | os.PathLike[str]) -> bool:
    """Whether it is a checkpoint, or one of its tensors."""
    try:
        path = _split_name(source)[0]
    except MxkitError:
        return any(each.endswith(SUFFIXES) for each in str(source).split(":"))
    return holds_model(path) if path.is_dir() else is_checkpoint(path)


def _quantized(weight: Weight, expert: int | None) -> Quantized | None:
    if isinstance(weight, UnusableWeight):
        raise weight.error
    return weight.quantized(expert) if isinstance(weight, QuantizedWeight) else None


@dataclass(frozen=True)
class Reader(Storage):
    tensor: str | None = setting(_TENSOR)
    word_bits: int | None = setting(WORD_BITS)
    file_format: FileFormat | None = setting(_FILE_FORMAT)

    def format_of(self, path: Path, spec: Spec | None = None) -> FileFormat:
        if path.is_dir():
            return MODEL
        if self.file_format is not None:
            return self.file_format
        if not (size := path.stat().st_size):
            raise MxkitError(f"{path} is empty")
        named, fits_raw = _by_suffix(path), spec is not None and spec.nbytes == size
        if named and (named is not RAW or fits_raw):
            return named
        if is_checkpoint(path):
            return MODEL
        # Short hex words can have the size of the raw tensor.
        if named or (fits_raw and not _HEX_START.match(start_as_text(path))):
            return RAW
        raise MxkitError(
            f"the suffix of {path} does not say what it holds; rename it, or give "
            f"{spell('file-format')} as {listed(FILE_FORMATS)}"
        )

    def names_in(self, path: Path) -> list[str]:
        """Empty unless it is a file of several named tensors."""
        if _readable(path).is_file() and path.stat().st_size == 0:
            return []
        kind = self.file_format or _by_suffix(path) or (MODEL if is_checkpoint(path) else RAW)
        names = list(kind.names(path))
        return names if len(names) > 1 else []

    def weight(self, source: object) -> tuple[Weight, int | None] | None:
        """The weight of a checkpoint that it names, and the expert, if it picks one."""
        if not isinstance(source, str | os.PathLike) or self.file_format in (RAW, HEX):
            return None
        if locate(source).placement != Placement() or not names_model(source):
            return None
        path, name = _split_name(source)
        checkpoint = open_checkpoint(path, name := name or self.tensor, self)
        if name is None and len(checkpoint.weights) == 1:
            name = next(iter(checkpoint.weights))
        return None if name is None else checkpoint.find(name)

    def quantized(self, source: object) -> Quantized | None:
        """None unless it names a checkpoint's weight that has scales."""
        weight, expert = self.weight(source) or (None, None)
        return _quantized(weight, expert) if weight and weight.has_scales else None

    def tensor_scale(self, source: object) -> tuple[float | None, float | None]:
        """What its checkpoint stores beside these codes: a multiplier, a divisor or neither."""
        weight, expert = self.weight(source) or (None, None)
        return weight.stored_scale(expert) if weight else (None, None)

    def only_quantized(self, source: str | os.PathLike[str]) -> Quantized:
        """The quantised weight that it names, or the only one in its checkpoint."""
        if (named := self.weight(source)) and (found := _quantized(*named)):
            return found
        path, name = _split_name(source)
        weights = open_checkpoint(path, given=self).weights
        names = [name for name, each in weights.items() if not isinstance(each, PlainWeight)]
        if not names or (name or self.tensor) in weights:
            raise MxkitError(f"{source} is not quantised")
        chosen = weights[choose_tensor(names, name or self.tensor, None, str(path))]
        return self.only_quantized(f"{path}:{chosen.name}")

    def _found(
        self,
        source: object,
        spec: Spec | None,
        fallback: str | None,
        what: str,
        may_name_type: bool = False,
    ) -> Tensor | Dump:
        if isinstance(source, Tensor):
            return source
        if isinstance(source, bytes | bytearray):
            return Dump(np.frombuffer(bytes(source), np.uint8))
        if not isinstance(source, str | os.PathLike):
            return from_object(source, what)
        path, name = _split_name(source)
        kind, said = self.format_of(path, spec), locate(source).placement
        placed = (*kind.placed, *["dtype"] * may_name_type)
        for option in said.changes_from(Placement()).keys() - placed:
            raise MxkitError(f"{source}: {option} does not apply to a file that is {kind}")
        weight, expert = self.weight(source) or (None, None)
        if isinstance(weight, PlainWeight) and expert is not None:
            return weight.values(expert)
        found = kind.read(Wanted(path, name or self.tensor, fallback, spec, self.word_bits, said))
        if said.dtype is None or isinstance(found, Dump):
            return found
        return named_as(found, said.dtype, str(source))

    def _read(
        self, source: object, spec: Spec | None, fallback: str | None, what: str
    ) -> Tensor | Dump:
        found = self._found(source, spec, fallback, what)
        if isinstance(found, Tensor) and found.dtype == "int64":
            raise wrong_type(source if isinstance(source, str | os.PathLike) else what, found.dtype)
        return found

    def typed(self, source: object, spec: Spec | None, name: str) -> Tensor:
        """As `stored`, for a tensor whose type is the file's to say. It may be int64."""
        found = self._found(source, spec, name, name, may_name_type=True)
        place = source if isinstance(source, str | os.PathLike) else name
        return (
            as_tensor(found, needed_spec(spec, place), place) if isinstance(found, Dump) else found
        )

    def stored(self, source: object, spec: Spec | None, what: str) -> Tensor:
        """The tensor with the type and shape that its file gives it; `spec` if it gives none.

        It shares no memory with an array or a file, either of which may change later.
        """
        found = self._read(source, spec, None, what)
        from_file = isinstance(source, str | os.PathLike)
        if isinstance(found, Dump):
            place = source if from_file else what
            found = as_tensor(found, needed_spec(spec, place), place)
        elif from_file or found is source:
            return found
        return replace(found, bits=found.bits.copy())

    def values(self, source: object, shape: Shape | None, fmt: Format | None, what: str) -> Tensor:
        weight, expert = self.weight(source) or (None, None)
        if weight is not None and weight.has_scales:
            source = weight.values(expert)
            warn(f"{weight} is quantised; the input is the fp32 values that it stands for")
        spec = Spec(fmt.name, shape) if shape and fmt else None
        stored = self.stored(source, spec, what)
        if isinstance(stored, Unnamed) and (fmt is None or stored.dtype == "uint8"):
            raise stored.refusal(what, None if stored.dtype == "uint8" else IN_DTYPE.name)
        return as_values(stored, shape, fmt, what)

    def dump(self, source: object, spec: Spec, name: str) -> Dump:
        """An output's bytes. Those of the wrong size are returned, for the report to say so."""
        if isinstance(source, str | os.PathLike):
            path = _split_name(source)[0]
            if path.is_file() and path.stat().st_size == 0:
                return map_bytes(path)
        elif isinstance(source, list | tuple | int | float):
            source = from_numbers(source, spec, name)
        found = self._read(source, spec, name, name)
        if isinstance(found, Dump):
            return one_code_a_byte(found, spec)
        dtype = None if holds_integers(found) else found.dtype
        return Dump(as_bits(found, spec, name, any_size=True).bytes, dtype=dtype)
