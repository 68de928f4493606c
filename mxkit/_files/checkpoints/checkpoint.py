"""A model's weights by name. Opening one reads its headers and none of its tensors."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from mxkit._errors import MxkitError
from mxkit._files.checkpoints import blob, finding, gguf_file
from mxkit._files.checkpoints.description import Description, describe
from mxkit._files.checkpoints.finding import Listing
from mxkit._files.checkpoints.pairing import pair
from mxkit._files.checkpoints.storage import UNSAID, Storage
from mxkit._files.checkpoints.weights import QuantizedWeight, Trouble, UnusableWeight, Weight
from mxkit._files.limits import choose_tensor, refuse_pointer
from mxkit._files.safetensors import Filter, as_it_is, list_safetensors, list_sharded
from mxkit._files.stored import Stored
from mxkit._golden.tensor import Tensor
from mxkit._wording import printable, progress

_EXPERT = re.compile(r"(.+)\[([0-9]{1,9})\]", re.DOTALL)
_MANY_TENSORS = 20_000
"""Pairing more takes seconds."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    weights: dict[str, Weight]
    description: Description = field(default_factory=Description)
    gguf_metadata: dict[str, Any] | None = None
    is_one_shard: bool = False
    is_export: bool = False

    @property
    def stored(self) -> dict[str, Stored]:
        return {each.name: each for weight in self.weights.values() for each in weight.members}

    @property
    def quantized(self) -> list[QuantizedWeight]:
        return [each for each in self.weights.values() if isinstance(each, QuantizedWeight)]

    @property
    def gguf_family(self) -> str:
        return str((self.gguf_metadata or {}).get("general.architecture"))

    def gguf_count(self, *keys: str) -> int | None:
        """The first of these settings of its architecture that is a whole number."""
        found = ((self.gguf_metadata or {}).get(f"{self.gguf_family}.{key}") for key in keys)
        return next((each for each in found if type(each) is int), None)

    @property
    def unsettled(self) -> UnusableWeight | None:
        """The first weight that only an option could settle."""
        unusable = (each for each in self.weights.values() if isinstance(each, UnusableWeight))
        return next((each for each in unusable if each.trouble is Trouble.UNSETTLED), None)

    @cached_property
    def _by_either_name(self) -> dict[str, Weight]:
        return {each.members[0].name: each for each in self.weights.values()} | self.weights

    def find(self, name: str) -> tuple[Weight, int | None] | None:
        """By its own name or that of its codes. `NAME[3]` picks an expert."""
        by_name = self._by_either_name
        if name in by_name:
            return by_name[name], None
        if not (picked := _EXPERT.fullmatch(name)) or picked[1] not in by_name:
            return None
        weight, expert = by_name[picked[1]], int(picked[2])
        if len(weight.shape) <= 2 or expert >= weight.shape[0]:
            count = weight.shape[0] if len(weight.shape) > 2 else "no"
            raise MxkitError(
                f"{self.path}: {weight} has {count} experts, so there is no expert {expert}"
            )
        return weight, expert


def _in_natural_order(weight: Weight) -> list[tuple[int, str]]:
    return [(len(part) * part.isdigit(), part) for part in re.split(r"([0-9]+)", weight.name)]


def _by_name(things: list[Any], path: Path) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for each in things:
        if named.setdefault(each.name, each) is not each:
            raise MxkitError(f"{path} has two tensors for '{printable(each.name)}'")
    return named


def is_checkpoint(path: Path) -> bool:
    if path.is_dir() or path.name.lower().endswith((finding.INDEX, *finding.SUFFIXES)):
        return True
    start = finding.start_of(path)
    return start.startswith((gguf_file.MAGIC, blob.MAGIC)) or finding.looks_like_safetensors(start)


def _in_order(weights: list[Weight], path: Path) -> dict[str, Weight]:
    return _by_name(sorted(weights, key=_in_natural_order), path)


def _open(path: Path, wanted: Filter, given: Storage) -> Checkpoint:
    first, *others = finding.model_files(path) if path.is_dir() else [path]
    if os.path.exists(model := str(first).partition(":")[0]) and not first.exists():
        raise MxkitError(f"{first}: no such file; for the whole model, give {model} alone")
    if not first.is_file():
        raise MxkitError(f"{first}: no such file" + ", or not a regular one" * first.exists())
    refuse_pointer(first)
    start, metadata = finding.start_of(first), None
    if not start:
        raise MxkitError(f"{first} is empty")
    if start.startswith(blob.MAGIC):
        return Checkpoint(path, _in_order(blob.read_blob(first), path), is_export=True)
    if start.startswith(gguf_file.MAGIC) or first.suffix.lower() == ".gguf":
        tensors, metadata = gguf_file.read_gguf(first)
        listing = Listing(tensors, None)
    elif first.name.lower().endswith(finding.INDEX):
        listing = Listing(list_sharded(first, wanted), first.parent)
    elif path.is_dir():
        tensors = [each for file in (first, *others) for each in list_safetensors(file, wanted)]
        listing = Listing(tensors, first.parent)
    elif is_checkpoint(first):
        listing = finding.list_one_file(first, wanted)
    else:
        raise MxkitError(
            f"{first} is no safetensors file, index, GGUF file or export; mxkit unpickles nothing"
        )
    if len(listing.tensors) > _MANY_TENSORS:
        progress(f"{path}: {len(listing.tensors)} tensors")
    description = describe(listing.directory, _by_name(listing.tensors, path))
    weights = _in_order(pair(description, given), path)
    return Checkpoint(path, weights, description, metadata, listing.is_one_shard)


def open_checkpoint(path: Path, only: str | None = None, given: Storage = UNSAID) -> Checkpoint:
    """With `only`, it may lack all but the weight of that name, and their shards may be missing."""
    if only is None:
        return _open(path, lambda name: True, given)
    module = [finding.module_of(only)]
    found = _open(path, lambda name: name == only or finding.is_beside(name, module), given)
    if found.unsettled:
        # The other weights may settle it.
        with suppress(MxkitError):
            return open_checkpoint(path, given=given)
    return found


def read_stored(path: Path, wanted: str | None, fallback: str | None) -> Tensor:
    """One tensor as its file has it, whatever it belongs with."""
    stored = open_checkpoint(path, wanted).stored
    if wanted not in stored:
        stored = open_checkpoint(path).stored
    return as_it_is(stored[choose_tensor(list(stored), wanted, fallback, str(path))])
