"""A case directory has one writer at a time, and its outputs are not read while it has one."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._files.writing import identity, locked, remove_partial_files

_HELD = "MXKIT_HELD_CASE"


def _token(directory: Path) -> str:
    return ":".join(map(str, identity(directory)))


def lending_environment(directory: Path) -> dict[str, str]:
    """For a launcher, which acts for the directory's writer and may call mxkit in its turn."""
    return os.environ | {_HELD: f"{os.environ.get(_HELD, '')} {_token(directory)}".strip()}


def is_lent(directory: Path) -> bool:
    return _token(directory) in os.environ.get(_HELD, "").split()


@contextlib.contextmanager
def _held(directory: Path | None, shared: bool) -> Iterator[None]:
    # What is no directory is left for the reader of the case to name.
    if directory is None or not directory.is_dir() or is_lent(directory):
        yield
        return
    with locked(directory, shared):
        if not shared:
            remove_partial_files(directory)
        yield


def writing(directory: Path, create: bool = False) -> contextlib.AbstractContextManager[None]:
    """It also clears away what a killed writer left unfinished."""
    if create:
        if os.path.lexists(directory) and not directory.is_dir():
            raise MxkitError(f"{directory} exists and is not a directory")
        directory.mkdir(parents=True, exist_ok=True)
    return _held(directory, shared=False)


def reading(directory: Path | None) -> contextlib.AbstractContextManager[None]:
    return _held(directory, shared=True)
