"""What the results of all verbs have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

_FORMAT_VERSION = 1


class Report(ABC):
    """A verb's result. It is true only if it passed, so `assert report` is a check."""

    _kind: ClassVar[str]

    @property
    @abstractmethod
    def passed(self) -> bool: ...

    @property
    def status(self) -> int:
        """The command's exit status: 0 passed, 1 did not, 2 something could not run."""
        return 0 if self.passed else 1

    @abstractmethod
    def text(self) -> str:
        """What the command prints."""

    @abstractmethod
    def _body(self) -> dict[str, Any]: ...

    def json(self) -> str:
        """What the command's `--json` gives."""
        head = {"mxkit": self._kind, "format_version": _FORMAT_VERSION}
        return json.dumps(head | self._body(), indent=1, allow_nan=False) + "\n"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text()


class UncheckedReport(Report):
    """A result without a verdict, such as a measurement. It counts as passed."""

    @property
    def passed(self) -> bool:
        return True


def json_mark(kind: str) -> bytes:
    """What the start of every JSON report of this kind holds."""
    return f'"mxkit": "{kind}"'.encode()


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are aligned left, the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if at < left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
