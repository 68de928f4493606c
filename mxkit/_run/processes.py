"""Running other programs under a time limit, so that none outlives mxkit."""

import contextlib
import mmap
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, TypeAlias

from mxkit._errors import MxkitError
from mxkit._wording import printable_lines

_KEPT_OUTPUT = 8000
_MOST_MARKED_LINES = 100
_SECONDS_BETWEEN_LOOKS = 2

Watch: TypeAlias = Callable[[bytes], None]
"""Is shown all that a program has printed so far."""

# Told a session's id, it kills that session once its input closes, which even SIGKILL brings about.
# Python starts only then, to find what has left the first process group, as `timeout` does.
_KEEPER = 'read -r session || exit; read -r _; kill -9 "-$session"; exec "$@" "$session"'
_KILL_SESSION = """
import contextlib, os, psutil, sys
for pid in psutil.pids():
    with contextlib.suppress(OSError):
        if os.getsid(pid) == int(sys.argv[1]):
            os.killpg(os.getpgid(pid), 9)
"""


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None after a time-out, negative after a signal."""
    output: str
    """The end of stdout and stderr together, without anything that a terminal would act on."""
    marked: list[str]
    """The lines with one of the marks at their start, however much came after them."""

    def ending(self) -> str:
        if self.status is None:
            return "timed out"
        if self.status < 0:
            return f"was killed by {signal.strsignal(-self.status) or 'a signal'}"
        return f"exited with status {self.status}"


def _keeper() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _KEEPER, "keeper", sys.executable, "-P", "-c", _KILL_SESSION],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _status(
    words: Sequence[str],
    timeout: float,
    cwd: Path | None,
    env: Mapping[str, str] | None,
    log: IO[bytes],
    watch: Watch | None,
) -> int | None:
    with _keeper() as keeper:
        assert keeper.stdin is not None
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
        try:
            keeper.stdin.write(b"%d\n" % process.pid)
            # Popen's own time-out polls, which would double the time of a short run.
            waiter = threading.Thread(target=process.wait, daemon=True)
            waiter.start()
            deadline = time.monotonic() + timeout
            while waiter.is_alive() and (left := deadline - time.monotonic()) > 0:
                waiter.join(min(left, _SECONDS_BETWEEN_LOOKS) if watch else min(left, timeout))
                if watch:
                    watch(os.pread(log.fileno(), os.fstat(log.fileno()).st_size, 0))
            if (status := process.returncode) is not None:
                # Its search of all processes is too slow for every run.
                keeper.kill()
            return status
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _text(printed: bytes) -> str:
    return printable_lines(printed.decode(errors="replace"))


def _marked_lines(log: IO[bytes], marks: Sequence[str]) -> list[str]:
    lines: list[str] = []
    with mmap.mmap(log.fileno(), 0, access=mmap.ACCESS_READ) as text:
        for mark in (re.escape(mark.encode()) for mark in marks):
            found = re.finditer(rb"%b(?<![^\r\n]%b)[^\r\n]{0,1000}" % (mark, mark), text)
            lines += [_text(line[0]) for line in islice(found, _MOST_MARKED_LINES)]
            del found  # It holds the mapping open.
    return lines


def run_program(
    words: Sequence[str],
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    marks: Sequence[str] = (),
    watch: Watch | None = None,
) -> Finished:
    """The program's whole process group is gone when this returns, or when this process ends."""
    with tempfile.TemporaryFile() as log:
        status = _status(words, timeout, cwd, env, log, watch)
        size = log.seek(0, os.SEEK_END)
        marked = _marked_lines(log, marks) if size else []
        log.seek(max(0, size - _KEPT_OUTPUT))
        return Finished(status, _text(log.read()).strip(), marked)


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
