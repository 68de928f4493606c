"""Writing files so that none is ever half there, and nobody else's is lost."""

import errno
import fcntl
import hashlib
import itertools
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._golden.formats import Array
from mxkit._wording import progress

_PARTIAL = ".mxkit-partial-"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EBADF)


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def identity(path: Path) -> list[int]:
    """The same under every name of a file or directory, and another for a copy."""
    about = path.stat()
    return [about.st_dev, about.st_ino]


def has_digest(path: Path, expected: object) -> bool:
    return path.is_file() and not path.is_symlink() and digest(path) == expected


def partial_name(path: Path) -> Path:
    """A new name beside it, for the time that it is being written."""
    return path.with_name(_PARTIAL + secrets.token_hex(6))


class Staged:
    """A finished file under a temporary name, until `publish` gives it its own."""

    def __init__(self, path: Path, parts: Iterable[bytes | Array]) -> None:
        self.path = path
        self._partial = partial_name(path)
        running = hashlib.sha256()
        try:
            with self._partial.open("xb") as stream:
                for part in parts:
                    data = part if isinstance(part, bytes) else part.data
                    stream.write(data)
                    running.update(data)
        except BaseException as error:
            self.discard()
            if isinstance(error, OSError):
                raise MxkitError(f"cannot write {path}: {error.strerror}") from None
            raise
        self.digest = running.hexdigest()

    def publish(self) -> None:
        self._partial.replace(self.path)

    def discard(self) -> None:
        if self._partial.exists():
            self._partial.unlink()


def remove_partial_files(directory: Path) -> None:
    """Only for the directory's one writer, since another's may be on their way."""
    for path in directory.glob(_PARTIAL + 12 * "[0-9a-f]"):
        path.unlink(missing_ok=True)


def move_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.saved-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


class ReportFile:
    """It replaces only an empty file or an earlier report, which has `mark`."""

    def __init__(self, path: Path, mark: bytes) -> None:
        self.path = path
        if not os.path.lexists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            return
        start = None
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as stream:
                start = stream.read(512)
        if start is None or (start and mark not in start):
            raise MxkitError(
                f"{path} exists and is not an earlier report of this kind; choose another name"
            )

    def clear(self) -> None:
        """Keeps an earlier result from standing in for one that never comes."""
        self.path.unlink(missing_ok=True)

    def write(self, content: bytes) -> None:
        Staged(self.path, [content]).publish()


@contextmanager
def locked(directory: Path, shared: bool = False) -> Iterator[None]:
    """Waits until no other mxkit process holds the directory. Several may hold it shared."""
    directory.mkdir(parents=True, exist_ok=True)
    handle, mode = os.open(directory, os.O_RDONLY), fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        try:
            fcntl.flock(handle, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            progress(f"waiting for another mxkit process to finish with {directory}")
            fcntl.flock(handle, mode)
        except OSError as error:
            # Some cluster file systems have no locks, and must still be usable.
            if error.errno not in _NO_LOCKS:
                raise
        yield
    finally:
        os.close(handle)
