"""The precision runner: `gen`, `exec` and `compare` over many cases and machines."""

import os
import shlex
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from mxkit._cases.directory import load_case, remove_case, save_case
from mxkit._cases.generate import generate
from mxkit._compare.error import sqnr_db
from mxkit._errors import MxkitError
from mxkit._files.writing import Notify, locked
from mxkit._operators.case import Case
from mxkit._operators.options import as_flags
from mxkit._run.check import Verdict, check, diagnose
from mxkit._run.execute import Machine
from mxkit._run.selection import Job

_LARGEST_KEPT = 32 << 20
"""A passing case with more input bytes than this is removed, unless the user chose its place."""

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Outcome:
    type: str
    case: str
    pe: int
    vlen: int
    status: str
    detail: str
    reproduce: str
    sqnr_db: float | None
    seconds: float


@dataclass(frozen=True)
class Task:
    job: Job
    directory: Path
    machines: Sequence[Machine]
    elf: Path | MxkitError | None
    skip_gen: bool
    keep: bool


def _reproduce(task: Task, machine: Machine) -> str:
    program, directory = os.environ.get("MXKIT_PROGRAM", "mxkit"), str(task.directory)
    steps = [
        ["gen", *as_flags(task.job.options), "-o", directory],
        ["exec", directory, *machine.flags()],
        ["compare", directory],
    ]
    return " && ".join(shlex.join([program, *step]) for step in steps[task.skip_gen :])


def _obtain_case(task: Task) -> Case:
    if isinstance(task.elf, MxkitError):
        raise task.elf
    if task.skip_gen:
        return load_case(task.directory)
    case = generate(task.job.options)
    save_case(case, task.directory, lambda _: None)
    return case


def _run_task(task: Task) -> list[Outcome]:
    outcomes: list[Outcome] = []
    sqnr, started = None, time.monotonic()

    def record(machine: Machine, verdict: Verdict) -> None:
        nonlocal started
        seconds, started = time.monotonic() - started, time.monotonic()
        what = (task.job.kind.name, task.job.label, machine.pe, machine.vlen)
        outcomes.append(
            Outcome(*what, verdict.status, verdict.detail, _reproduce(task, machine), sqnr, seconds)
        )

    try:
        with locked(task.directory):
            case = _obtain_case(task)
            elf = task.elf if isinstance(task.elf, Path) else None
            if "input" in case.origin:
                sqnr = sqnr_db(case)
            for machine in task.machines:
                verdict = check(case, task.directory, machine, elf)
                if verdict.status != "pass" and all(
                    outcome.status == "pass" for outcome in outcomes
                ):
                    verdict = diagnose(case, task.directory, machine, elf, verdict)
                record(machine, verdict)
            passed = all(outcome.status == "pass" for outcome in outcomes)
            if passed and not task.keep and case.inputs["data"].spec.nbytes > _LARGEST_KEPT:
                remove_case(task.directory)
    except (MxkitError, OSError) as error:
        for machine in task.machines[len(outcomes) :]:
            record(machine, Verdict("error", str(error)))
    return outcomes


def _end_quietly() -> None:
    """An interrupted worker unwinds, which ends the emulator that it started, with no traceback."""

    def stop(*_: object) -> None:
        raise SystemExit(2)

    signal.signal(signal.SIGINT, stop)


def in_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Iterator[Result]:
    """The results in order."""
    if workers == 1 or len(items) == 1:
        yield from map(function, items)
        return
    pool = ProcessPoolExecutor(min(workers, len(items)), initializer=_end_quietly)
    try:
        yield from pool.map(function, items)
    except BrokenProcessPool:
        raise MxkitError("a worker was killed, perhaps for lack of memory; try -j 1") from None
    finally:
        pool.shutdown(cancel_futures=True)


def run_tasks(tasks: Sequence[Task], workers: int, progress: Notify) -> list[Outcome]:
    outcomes = []
    for number, (task, results) in enumerate(
        zip(tasks, in_parallel(_run_task, tasks, workers), strict=True), 1
    ):
        worst = next((result.status for result in results if result.status != "pass"), "pass")
        progress(
            f"[{number}/{len(tasks)}] {worst if worst == 'pass' else worst.upper():<8} "
            f"{task.job.kind.name} {task.job.label}"
        )
        outcomes += results
    return outcomes
