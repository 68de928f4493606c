"""Doing several things at once."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from mxkit._errors import MxkitError
from mxkit._golden.options import Option, number, whole
from mxkit._run.processes import cpu_count
from mxkit._wording import spell

Item = TypeVar("Item")
Result = TypeVar("Result")

JOBS: Option[int | None] = number(
    "jobs", None, whole(1, 1024), "cases or tensors at once; by default one for each CPU"
)
_SECONDS_BETWEEN_STOPS = 0.05


def _quit(*_: object) -> None:
    os._exit(2)


def _unwind(*_: object) -> None:
    """So that the item at hand removes its files and ends its programs."""
    signal.signal(signal.SIGTERM, _leave_to_parent)
    raise SystemExit(2)


def _leave_to_parent(*_: object) -> None:
    """Unlike SIG_IGN, a handler is not inherited by the programs that a worker runs."""


_inherited: list[Callable[[int], Any]] = []
"""In a worker, the work by index. It arrives by the fork, so only results are pickled."""


def _start(work: Callable[[int], Any], lifeline: int, parents_end: int) -> None:
    """The worker stops when the parent closes its end of the pipe, or dies."""

    def watch() -> None:
        os.read(lifeline, 1)
        # Python puts off a signal that comes just before it blocks until the next one wakes it.
        while True:
            signal.pthread_kill(main_thread, signal.SIGTERM)
            time.sleep(_SECONDS_BETWEEN_STOPS)

    _inherited[:] = [work]
    os.close(parents_end)
    main_thread = threading.get_ident()
    signal.signal(signal.SIGINT, _leave_to_parent)
    signal.signal(signal.SIGHUP, _leave_to_parent)
    signal.signal(signal.SIGTERM, _quit)
    threading.Thread(target=watch, daemon=True).start()


def _unless_stopped(index: int) -> Any:
    """The pool would take a stop for this item's result, and go on to the next. So it would if the
    stop were swallowed on its way here, or replaced by another exception."""
    try:
        try:
            signal.signal(signal.SIGTERM, _unwind)
            return _inherited[0](index)
        finally:  # The stop can come here too.
            if signal.signal(signal.SIGTERM, _quit) is not _unwind:
                _quit()
    except SystemExit:
        _quit()


def in_parallel(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    jobs: int | None,
    on_result: Callable[[int, Result], None] = lambda index, result: None,
) -> list[Result]:
    """The results in order. Workers are forked, so they have the caller's plugins and wording."""

    def collect(found: Iterable[Result]) -> list[Result]:
        results: list[Result] = []
        for index, result in enumerate(found):
            on_result(index, result)
            results.append(result)
        return results

    if (workers := min(jobs or cpu_count(), len(items))) <= 1:
        return collect(map(function, items))
    pipe = os.pipe()
    context, arguments = (
        multiprocessing.get_context("fork"),
        (lambda at: function(items[at]), *pipe),
    )
    pool = ProcessPoolExecutor(workers, context, _start, arguments)
    try:
        # `pool.map` cancels what is pending when interrupted, which a breaking pool trips over.
        futures = [pool.submit(_unless_stopped, index) for index in range(len(items))]
        results = collect(future.result() for future in futures)
        pool.shutdown()
        return results
    except BrokenProcessPool:
        raise MxkitError(
            f"a worker was killed, perhaps for lack of memory; try {spell(JOBS.name, 1)}"
        ) from None
    finally:
        for end in pipe:
            os.close(end)
        pool.shutdown()
