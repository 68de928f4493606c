"""Doing several things at once."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from mxkit._errors import MxkitError
from mxkit._options.option import optional, whole
from mxkit._run.processes import cpu_count
from mxkit._wording import spell

Item = TypeVar("Item")
Result = TypeVar("Result")

JOBS = optional(
    "jobs", "cases or tensors at once; by default one for each CPU", whole(1, 1024), "N"
)

_inherited: list[Callable[[int], Any]] = []
"""In a worker, the work by index. It arrives by the fork, so only results are pickled."""


def _start(
    work: Callable[[int], Any], scratch: str, lifeline: tuple[Connection, Connection]
) -> None:
    """The worker ends at once when the parent closes its end of the lifeline, or dies."""

    def watch() -> None:
        lifeline[0].poll(None)
        os._exit(2)

    _inherited[:], tempfile.tempdir = [work], scratch
    lifeline[1].close()
    # A broken pool ends its workers with SIGTERM.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for each in (signal.SIGINT, signal.SIGHUP):
        # The parent handles these. Unlike SIG_IGN, a handler is not passed on to programs.
        signal.signal(each, lambda *_: None)
    threading.Thread(target=watch, daemon=True).start()


def _work_on(index: int) -> Any:
    return _inherited[0](index)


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
    context, lifeline = multiprocessing.get_context("fork"), multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="mxkit-", ignore_cleanup_errors=True) as scratch:
        arguments = (lambda at: function(items[at]), scratch, lifeline)
        with ProcessPoolExecutor(workers, context, _start, arguments) as pool, lifeline[1]:
            try:
                # `pool.map` would cancel what is pending, which a breaking pool trips over.
                futures = [pool.submit(_work_on, index) for index in range(len(items))]
                results = collect(future.result() for future in futures)
            except BrokenProcessPool:
                raise MxkitError(
                    f"a worker was killed, perhaps for lack of memory; try {spell(JOBS.name, 1)}"
                ) from None
            pool.shutdown()
            return results
