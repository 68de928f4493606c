"""The one exception that mxkit raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class MxkitError(Exception):
    """Something could not run: bad arguments, a bad file or a missing tool. Exit status 2."""


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Around the import of an optional package, which the named extra installs."""
    try:
        yield
    except ImportError as error:
        raise MxkitError(
            f"{what} needs another package ({error}): pip install 'mxkit[{extra}]'"
        ) from None
