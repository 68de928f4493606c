"""A case as a directory: `case.json` and raw little-endian files."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mxkit._cases.outputs import clear_outputs
from mxkit._errors import MxkitError
from mxkit._files.formats import as_tensor, map_bytes
from mxkit._files.limits import checked_shape
from mxkit._files.readmemh import hex_lines
from mxkit._files.writing import Staged, digest, has_digest, move_aside
from mxkit._golden.formats import FORMATS, Array
from mxkit._golden.tensor import BYTE_TYPES, INTEGER_TYPES, Spec, Specs, Tensors
from mxkit._options.option import Plain
from mxkit._wording import Notify, silently

FORMAT_VERSION = 1
MANIFEST = "case.json"
_FILE_NAME = re.compile(r"([a-z0-9_]+_)?(input|golden)\.(bin|hex)")


@dataclass(frozen=True)
class Contents:
    """What a directory holds. This layer knows no operator, so the recipe is as JSON has it."""

    operator: str
    recipe: dict[str, Plain]
    inputs: Tensors
    golden: Tensors
    seed: int
    origin: dict[str, str]
    read_from: frozenset[Path] = frozenset()
    """The real paths of the files that it was made from, which saving it must not destroy."""


def file_name(name: str, role: str, suffix: str = "bin") -> str:
    """`role` is input, golden or output."""
    return f"{role}.{suffix}" if name == "data" else f"{name}_{role}.{suffix}"


def _read_manifest(directory: Path) -> dict[str, Any]:
    path = directory / MANIFEST
    if not path.is_file():
        problem = f"has no {MANIFEST}" if directory.is_dir() else "is not a directory"
        raise MxkitError(f"{directory} {problem}; `mxkit gen` makes a case")
    try:
        manifest = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise MxkitError(f"{path} is not JSON: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("mxkit") != "case":
        raise MxkitError(f"{path} is not an mxkit case")
    if manifest.get("format_version") != FORMAT_VERSION:
        raise MxkitError(
            f"{path} has format version {manifest.get('format_version')!r}; this mxkit reads "
            f"version {FORMAT_VERSION}"
        )
    hashes = manifest.get("sha256")
    if not isinstance(hashes, dict) or not all(map(_FILE_NAME.fullmatch, hashes)):
        raise MxkitError(f"{path} is damaged: its list of files is not valid")
    return manifest


def _specs(entries: dict[str, Any]) -> Specs:
    specs = {
        name: Spec(entry["dtype"], checked_shape(entry["shape"], name))
        for name, entry in entries.items()
    }
    for name, spec in specs.items():
        if (
            spec.dtype not in (*FORMATS, *BYTE_TYPES, *INTEGER_TYPES)
            or spec.nbytes != entries[name]["bytes"]
        ):
            raise MxkitError(f"the type, shape and size of '{name}' disagree")
    return specs


def _recipe_digest(recipe: dict[str, Plain]) -> str:
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()


class Manifest:
    """A directory's `case.json`."""

    def __init__(self, directory: Path) -> None:
        self.directory, entries = directory, _read_manifest(directory)
        self.hashes: dict[str, str] = entries["sha256"]
        with self.checking():
            self.operator, self._recipe_digest = str(entries["operator"]), entries["recipe_sha256"]
            self.recipe = dict(entries["recipe"].items())
            self.inputs, self.outputs = _specs(entries["inputs"]), _specs(entries["outputs"])
            self.seed, self.origin = int(entries["seed"]), dict(entries["origin"])

    @contextmanager
    def checking(self) -> Iterator[None]:
        """An error inside is blamed on the manifest."""
        try:
            yield
        except (MxkitError, KeyError, TypeError, AttributeError, ValueError) as error:
            problem = f"{error} is missing" if isinstance(error, KeyError) else error
            raise MxkitError(f"{self.directory / MANIFEST} is damaged: {problem}") from None

    def check_recipe(self, parsed: dict[str, Plain]) -> None:
        """Only the stored options count, so that a later release may add some."""
        if unknown := self.recipe.keys() - parsed.keys():
            raise MxkitError(f"unknown option {min(unknown)}")
        if _recipe_digest({name: parsed[name] for name in self.recipe}) != self._recipe_digest:
            raise MxkitError("its recipe was changed, so the golden outputs no longer belong to it")

    def tensors(self, specs: Specs, role: str) -> Tensors:
        tensors = {}
        for name, spec in specs.items():
            if not (path := self.directory / file_name(name, role)).is_file():
                raise MxkitError(f"{path} is missing; generate the case again")
            tensors[name] = as_tensor(map_bytes(path), spec, path)
        return tensors

    def changed_files(self, specs: Specs, role: str) -> list[Path]:
        paths = (self.directory / file_name(name, role) for name in specs)
        return [path for path in paths if digest(path) != self.hashes.get(path.name)]


def _manifest_text(case: Contents, hashes: dict[str, str]) -> bytes:
    manifest: dict[str, Any] = {
        "mxkit": "case",
        "format_version": FORMAT_VERSION,
        "operator": case.operator,
        "recipe": case.recipe,
        "recipe_sha256": _recipe_digest(case.recipe),
        "seed": case.seed,
        "origin": case.origin,
    }
    for key, tensors in (("inputs", case.inputs), ("outputs", case.golden)):
        manifest[key] = {
            name: {"dtype": each.dtype, "shape": each.shape, "bytes": each.spec.nbytes}
            for name, each in tensors.items()
        }
    return json.dumps(manifest | {"sha256": hashes}, indent=1).encode() + b"\n"


def _output_names(files: Iterable[str], suffix: str = "bin") -> list[str]:
    stems = (name.removesuffix("golden.bin") for name in files if name.endswith("golden.bin"))
    return [f"{stem}output.{suffix}" for stem in stems]


def _check_sources_stay(
    case: Contents, directory: Path, earlier: dict[str, Any], staged: list[Staged]
) -> None:
    digests = {file.path.name: file.digest for file in staged}
    for name in (MANIFEST, *earlier, *_output_names(earlier), *_output_names(earlier, "hex")):
        path = directory / name
        is_source = directory.resolve() / name in case.read_from and path.is_file()
        if is_source and digest(path) != digests.get(name):
            source = f"the source case {directory}" if name == MANIFEST else path
            raise MxkitError(
                f"the new case was read from {source}, and saving it there would lose that; choose "
                "another directory"
            )


def _release(directory: Path, hashes: dict[str, Any], notify: Notify) -> None:
    """Takes away an earlier case's files and outputs. What somebody else wrote is moved aside."""
    for name, expected in hashes.items():
        path = directory / name
        if has_digest(path, expected):
            path.unlink()
        elif os.path.lexists(path):
            notify(f"{path} had been changed; it is now {move_aside(path).name}")
    clear_outputs(directory, _output_names(hashes), notify)


def remove_case(directory: Path) -> None:
    _release(directory, _read_manifest(directory)["sha256"], silently)
    (directory / MANIFEST).unlink()


def earlier_files(directory: Path, names: Iterable[str]) -> dict[str, Any]:
    """The files of the directory's present case. Refuses if `names` would replace any other."""
    if os.path.lexists(directory) and not directory.is_dir():
        raise MxkitError(f"{directory} exists and is not a directory")
    has_case = os.path.lexists(directory / MANIFEST)
    try:
        earlier = _read_manifest(directory)["sha256"] if has_case else {}
    except MxkitError as error:
        raise MxkitError(f"{error}; it will not be replaced, so choose another directory") from None
    for name in names:
        if name not in earlier and os.path.lexists(directory / name):
            raise MxkitError(
                f"{directory / name} was not made by mxkit and will not be replaced; choose "
                "another directory"
            )
    return dict(earlier)


def write_case(
    case: Contents,
    directory: Path,
    notify: Notify,
    as_hex: bool = False,
    word_bits: int | None = None,
) -> None:
    contents: dict[str, Iterable[bytes | Array]] = {}
    for role, tensors in (("input", case.inputs), ("golden", case.golden)):
        for name, tensor in tensors.items():
            contents[file_name(name, role)] = [tensor.bytes]
            if as_hex:
                lines = hex_lines(tensor.bytes, tensor.spec, word_bits)
                contents[file_name(name, role, "hex")] = lines
    earlier = earlier_files(directory, contents)
    directory.mkdir(parents=True, exist_ok=True)
    staged: list[Staged] = []
    try:
        for name, parts in contents.items():
            staged.append(Staged(directory / name, parts))
        hashes = {file.path.name: file.digest for file in staged}
        # The manifest goes first: until the last file follows, the case reads as incomplete.
        staged.insert(0, Staged(directory / MANIFEST, [_manifest_text(case, hashes)]))
        _check_sources_stay(case, directory, earlier, staged)
        _release(directory, earlier, notify)
        for file in staged:
            file.publish()
    finally:
        for file in staged:
            file.discard()
