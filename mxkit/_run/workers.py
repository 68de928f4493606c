"""Doing several cases at once."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from mxkit._errors import MxkitError
from mxkit._golden.options import Option, number, whole
from mxkit._run.processes import cpu_count
from mxkit._wording import spell

Item = TypeVar("Item")
Result = TypeVar("Result")

JOBS: Option[int | None] = number(
    "jobs", None, whole(1, 1024), "cases at once; by default one for each CPU"
)


def _end_quietly() -> None:
    """An interrupted worker unwinds, which ends the emulator that it started, with no traceback."""

    def stop(*_: object) -> None:
        raise SystemExit(2)

    signal.signal(signal.SIGINT, stop)


def in_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], jobs: int | None
) -> Iterator[Result]:
    """The results in order. Workers are forked, so they have the caller's plugins and wording."""
    if (workers := min(jobs or cpu_count(), len(items))) <= 1:
        yield from map(function, items)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _end_quietly)
    try:
        yield from pool.map(function, items)
    except BrokenProcessPool:
        raise MxkitError(
            f"a worker was killed, perhaps for lack of memory; try {spell(JOBS.name, 1)}"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)
