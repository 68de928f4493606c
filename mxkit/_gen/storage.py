"""Cases to and from directories."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from mxkit._cases.directory import MANIFEST, Contents, Manifest, write_case
from mxkit._errors import MxkitError
from mxkit._files.reader import Reader, names_model
from mxkit._gen.registry import find_operator
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import same_tensors, specs_of
from mxkit._operators.common.case import Case
from mxkit._wording import silently


def save_case(case: Case[Any], directory: Path) -> None:
    write_case(case.contents, directory, silently)


@contextmanager
def scratch_directory(case: Case[Any] | None = None) -> Iterator[Path]:
    """A temporary directory, with the case saved in it if one is given."""
    with tempfile.TemporaryDirectory(prefix="mxkit-") as scratch:
        if case:
            save_case(case, Path(scratch))
        yield Path(scratch)


def from_contents(contents: Contents) -> Case[Any]:
    operator = find_operator(contents.operator)
    recipe = operator.recipe.parse(contents.recipe)
    return Case(**vars(contents) | {"operator": operator, "recipe": recipe})


def open_case(directory: Path) -> tuple[Case[Any], list[Path]]:
    """The case, checked against its manifest, and those of its golden files that were edited."""
    manifest = Manifest(directory)
    try:
        operator = find_operator(manifest.operator)
    except MxkitError as error:
        raise MxkitError(f"{directory / MANIFEST}: {error}") from None
    with manifest.checking():
        recipe = operator.recipe.parse(manifest.recipe)
        manifest.check_recipe(recipe.as_options())
        specs, derived = manifest.outputs, operator.output_specs(recipe, manifest.inputs)
        if derived not in (None, specs):
            raise MxkitError("its outputs do not follow from its recipe")
    specs = derived or specs
    inputs, golden = manifest.tensors(manifest.inputs, "input"), manifest.tensors(specs, "golden")
    for path in manifest.changed_files(manifest.inputs, "input"):
        raise MxkitError(
            f"{path} was changed after the case was made, so the golden outputs are out of date"
        )
    edited = manifest.changed_files(specs, "golden")
    if derived is None:
        now = operator.outputs(recipe, inputs)
        if specs_of(now) != specs or not (edited or same_tensors(now, golden)):
            raise MxkitError(
                f"{operator.name} no longer gives the golden outputs in {directory}; generate the "
                "case again"
            )
        golden = {name: golden[name] for name in now}
    case = Case(operator, recipe, inputs, golden, manifest.seed, manifest.origin)
    return replace(case, directory=directory.resolve()), edited


def load_quantized(source: str | os.PathLike[str], reader: Reader) -> Case[Any] | Quantized:
    """A case, which may be a quantiser's, or a checkpoint's quantised weight."""
    if not os.path.lexists(Path(source, MANIFEST)) and names_model(source):
        return reader.only_quantized(source)
    return load_case(Path(source))


def load_case(directory: Path) -> Case[Any]:
    case, edited = open_case(directory)
    for path in edited:
        raise MxkitError(f"{path} was changed after the case was made")
    return case
