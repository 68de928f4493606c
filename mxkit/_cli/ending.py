"""How the command ends when it is told to stop, or cannot write."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator

_STOPPING = (signal.SIGTERM, signal.SIGHUP)


class _Stopped(BaseException):
    """Its argument is the signal."""


def _stop(number: int, _: object) -> None:
    for each in _STOPPING:
        signal.signal(each, signal.SIG_IGN)
    raise _Stopped(number)


def _drop_unwritable_text() -> None:
    """Python would try again as it exits, and then replace the status with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextlib.contextmanager
def orderly_ending() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the work inside, and only then end the process."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    # One that is ignored, as under nohup, stays so.
    before = {each: signal.getsignal(each) for each in _STOPPING if in_main_thread}
    for each, handler in before.items():
        if handler is signal.SIG_DFL:
            signal.signal(each, _stop)
    try:
        yield
    except _Stopped as stop:
        signal.signal(stop.args[0], signal.SIG_DFL)
        signal.raise_signal(stop.args[0])
        # The first process of a container survives that.
        raise SystemExit(128 + stop.args[0]) from None
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
        _drop_unwritable_text()
