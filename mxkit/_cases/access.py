"""A case directory has one writer at a time, and its outputs are not read while it has one."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._files.writing import identity, remove_partial_files
from mxkit._wording import progress

_HELD = "MXKIT_HELD_CASE"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EBADF)


def _token(directory: Path) -> str:
    return ":".join(map(str, identity(directory)))


def lending_environment(directory: Path) -> dict[str, str]:
    """For a launcher, which acts for the directory's writer and may call mxkit in its turn."""
    return os.environ | {_HELD: f"{os.environ.get(_HELD, '')} {_token(directory)}".strip()}


def is_lent(directory: Path) -> bool:
    return _token(directory) in os.environ.get(_HELD, "").split()


def _wait_for_lock(handle: int, mode: int, directory: Path) -> None:
    try:
        fcntl.flock(handle, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        progress(f"waiting for another mxkit process to finish with {directory}")
        fcntl.flock(handle, mode)
    except OSError as error:
        # Some cluster file systems have none, and must still be usable.
        if error.errno not in _NO_LOCKS:
            raise


@contextlib.contextmanager
def _locked(directory: Path, mode: int) -> Iterator[None]:
    # What is no directory is left for the reader of the case to name.
    if not directory.is_dir() or is_lent(directory):
        yield
        return
    handle = os.open(directory, os.O_RDONLY)
    try:
        _wait_for_lock(handle, mode, directory)
        if mode == fcntl.LOCK_EX:
            remove_partial_files(directory)
        yield
    finally:
        os.close(handle)


def writing(directory: Path, create: bool = False) -> contextlib.AbstractContextManager[None]:
    """It also clears away what a killed writer left unfinished."""
    if create:
        if os.path.lexists(directory) and not directory.is_dir():
            raise MxkitError(f"{directory} exists and is not a directory")
        directory.mkdir(parents=True, exist_ok=True)
    return _locked(directory, fcntl.LOCK_EX)


def reading(directory: Path | None) -> contextlib.AbstractContextManager[None]:
    return _locked(directory, fcntl.LOCK_SH) if directory else contextlib.nullcontext()
