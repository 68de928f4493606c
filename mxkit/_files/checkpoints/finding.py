"""From a path to the files of a model, and the tensors that they list."""

import os
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mxkit._errors import MxkitError
from mxkit._files.checkpoints import blob, gguf_file
from mxkit._files.safetensors import Filter, list_safetensors, list_sharded, shards_of
from mxkit._files.stored import Stored
from mxkit._wording import listed, printable

INDEX = ".index.json"
SUFFIXES = (".safetensors", ".gguf")
_USUAL = "model.safetensors"
_NUMBERED = re.compile(r"(.*)-[0-9]{5}-of-([0-9]{5,6})", re.DOTALL)
_PICKLES = (".bin", ".pt", ".pth", ".ckpt")


def start_of(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(16)


def looks_like_safetensors(start: bytes) -> bool:
    return start[4:10] == b'\0\0\0\0{"'


def _snapshot(directory: Path) -> Path:
    """In the hub's cache, a model's directory holds its revisions."""
    revisions = sorted((directory / "snapshots").glob("*/"))
    if (main := directory / "refs/main").is_file():
        named = main.read_bytes()[:100].decode(errors="replace").strip()
        revisions = [each for each in revisions if each.name == named] or revisions
    return revisions[0] if len(revisions) == 1 else directory


def _is_export(path: Path) -> bool:
    return path.suffix == ".bin" and path.is_file() and start_of(path).startswith(blob.MAGIC)


def holds_model(directory: Path) -> bool:
    files = _snapshot(directory).iterdir()
    return any(each.name.endswith((*SUFFIXES, INDEX)) or _is_export(each) for each in files)


def _check_all_shards(files: list[Path]) -> None:
    """Without an index, only their names say how many there are."""
    numbered = filter(None, (_NUMBERED.fullmatch(path.stem) for path in files))
    for start, count in dict.fromkeys(each.groups() for each in numbered):
        for number in range(1, int(count) + 1):
            shard = files[0].with_stem(f"{start}-{number:05}-of-{count}")
            if not shard.is_file():
                raise MxkitError(f"{shard.parent} lacks the shard {printable(shard.name)}")


def model_files(directory: Path) -> list[Path]:
    """Several only for safetensors files without an index."""
    directory = _snapshot(directory)
    for name in (_USUAL + INDEX, _USUAL):
        if os.path.lexists(directory / name):
            return [directory / name]
    files = sorted(each for each in directory.iterdir() if each.is_file())
    indices = [each for each in files if each.name.endswith(".safetensors" + INDEX)]
    loose = [each for each in files if each.suffix == ".safetensors"]
    if loose and not indices:
        _check_all_shards(loose)
        return loose
    ggufs = {gguf_file.split_files(each)[0]: None for each in files if each.suffix == ".gguf"}
    exports = list(filter(_is_export, files))
    if len(found := indices or list(ggufs) or exports) > 1:
        names = listed(printable(each.name) for each in found[:10])
        raise MxkitError(f"{directory} holds several models; name one file: {names}")
    if not found:
        is_pickled = any(each.suffix in _PICKLES and "model" in each.name for each in files)
        raise MxkitError(
            f"{directory} is not a regular file, and holds no safetensors or GGUF file"
            + "; its weights are pickled, and mxkit unpickles nothing" * is_pickled
        )
    return found


class Listing(NamedTuple):
    tensors: list[Stored]
    directory: Path | None
    """Where its configuration is, if that is its own."""
    is_one_shard: bool = False


def module_of(name: str) -> str:
    """What the names of all of a weight's tensors start with."""
    return re.sub(r"(?<=weight)\.(_?scales?|blocks|absmax|_data)$", "", name).rpartition(".")[0]


def is_beside(name: str, modules: Container[str]) -> bool:
    """Whether it may be part of a weight in one of these modules."""
    module = module_of(name)
    is_nested_scale = "scale" in name and "." in module and module.rpartition(".")[0] in modules
    return (module in modules or is_nested_scale) and not name.endswith("bias")


def _index_beside(shard: Path) -> Path | None:
    for index in sorted(shard.parent.glob(f"*.safetensors{INDEX}")):
        with suppress(MxkitError):
            if shard.name in shards_of(index).values():
                return index
    return None


def list_one_file(path: Path, wanted: Filter) -> Listing:
    """A shard comes with those of its weights' tensors that the shards beside it hold."""
    own = list_safetensors(path, wanted)
    if (index := _index_beside(path)) is None:
        numbered = _NUMBERED.fullmatch(path.stem)
        directory = path.parent if numbered or path.name == _USUAL else None
        return Listing(own, directory, bool(numbered and int(numbered[2]) > 1))
    modules, shards = {module_of(each.name) for each in own}, shards_of(index)
    present = {each for each in set(shards.values()) if os.path.isfile(path.parent / each)}

    def is_elsewhere(name: str) -> bool:
        shard = shards.get(name, path.name)
        return shard != path.name and shard in present and is_beside(name, modules)

    tensors = own + list_sharded(index, is_elsewhere)
    return Listing(tensors, path.parent, len(set(shards.values())) > 1)
