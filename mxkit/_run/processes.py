"""Running other programs under a time limit."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mxkit._errors import MxkitError

_KEPT_OUTPUT = 8000


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None after a time-out, negative after a signal."""
    output: str
    """The end of stdout and stderr together."""

    def ending(self) -> str:
        if self.status is None:
            return "timed out"
        return (
            f"was killed by {signal.strsignal(-self.status) or 'a signal'}"
            if self.status < 0
            else f"exited with status {self.status}"
        )


def run_program(
    words: Sequence[str],
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """The program's whole process group is gone when this returns."""
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                words,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise MxkitError(f"cannot run {words[0]}: {error.strerror}") from None
        # Popen's own time-out polls, which would double the time of a short run.
        waiter = threading.Thread(target=process.wait, daemon=True)
        try:
            waiter.start()
            waiter.join(timeout)
            status = process.returncode
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(max(0, log.seek(0, os.SEEK_END) - _KEPT_OUTPUT))
        return Finished(status, log.read().decode(errors="replace").strip())


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
