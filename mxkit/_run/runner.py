"""The precision runner: `gen`, `exec` and `compare` over many cases and machines."""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mxkit._cases.access import writing
from mxkit._cases.directory import remove_case
from mxkit._compare.criterion import EQUAL_BYTES, Criterion
from mxkit._compare.sqnr import sqnr_db
from mxkit._errors import MxkitError
from mxkit._gen.generate import check_sources, generate
from mxkit._gen.registry import plugin_file
from mxkit._gen.storage import load_case, save_case
from mxkit._operators.common.case import Case
from mxkit._run.build import Builder
from mxkit._run.check import Status, Trial, Verdict
from mxkit._run.machine import Machine
from mxkit._run.selection import Job
from mxkit._run.workers import in_parallel
from mxkit._wording import as_words, progress

_LARGEST_KEPT = 32 << 20
"""A passing case with more input bytes than this is removed, unless the user chose its place."""


@dataclass(frozen=True)
class Outcome:
    """One case on one machine."""

    type: str
    case: str
    pe: int
    vlen: int | None
    """None on the host, and under a launcher, which mxkit does not tell and cannot ask."""
    status: Status
    detail: str
    reproduce: str
    sqnr_db: float | None
    seconds: float
    unchecked: tuple[str, ...] = ()
    """The checks on request that a user's driver did not ask for."""


@dataclass(frozen=True)
class Task:
    job: Job
    directory: Path
    machines: Sequence[Machine]
    elfs: Mapping[Builder, Path | MxkitError]
    """For each machine's builder. It is empty if mxkit supplies no ELF."""
    criterion: Criterion
    skip_gen: bool
    keep: bool
    may_vary_pe: bool = True
    """To diagnose a failure."""


def _reproduce(task: Task, machine: Machine) -> str:
    program, directory = os.environ.get("MXKIT_PROGRAM", "mxkit"), str(task.directory)
    file = plugin_file(task.job.kind.operator)
    plugin = as_words({"plugin": file} if file else {})
    steps = [
        ["gen", *as_words(task.job.options), "-o", directory],
        ["exec", directory, *machine.flags()],
        ["compare", directory, *as_words(task.criterion.changes_from(EQUAL_BYTES))],
    ]
    return " && ".join(shlex.join([program, *step, *plugin]) for step in steps[task.skip_gen :])


def _obtain_case(task: Task) -> Case[Any]:
    if task.skip_gen:
        case = load_case(task.directory)
        check_sources(case, task.job.options)
        return case
    case = generate(task.job.options)
    save_case(case, task.directory)
    return case


def _elf_for(task: Task, machine: Machine) -> Path | None:
    if isinstance(elf := task.elfs.get(Builder.of(machine)), MxkitError):
        raise elf
    return elf


def _run_task(task: Task) -> list[Outcome]:
    outcomes: list[Outcome] = []
    sqnr, started = None, time.monotonic()

    def record(machine: Machine, verdict: Verdict) -> None:
        nonlocal started
        seconds, started = time.monotonic() - started, time.monotonic()
        vlen = machine.vlen if machine.on_qemu else None
        label = " ".join([task.job.label, *as_words({"other-vl": machine.other_vl})])
        what = (task.job.kind.name, label, machine.pe, vlen)
        how = (verdict.status, verdict.detail, _reproduce(task, machine))
        outcomes.append(Outcome(*what, *how, sqnr, seconds, verdict.unchecked))

    def none_failed() -> bool:
        return not any(outcome.status.failed for outcome in outcomes)

    if task.job.declined:
        for machine in task.machines:
            record(machine, Verdict(Status.SKIPPED, f"unsupported: {task.job.declined}"))
        return outcomes
    try:
        elfs = [_elf_for(task, machine) for machine in task.machines]
        with writing(task.directory, create=True):
            case = _obtain_case(task)
            if "input" in case.origin:
                sqnr = sqnr_db(case.reference)
            for machine, elf in zip(task.machines, elfs, strict=True):
                trial = Trial(case, task.directory, elf, task.criterion)
                verdict = trial.run(machine)
                if verdict.status.failed and none_failed():
                    verdict = trial.diagnosed(machine, verdict, task.may_vary_pe)
                record(machine, verdict)
            if none_failed() and not task.keep and case.inputs["data"].spec.nbytes > _LARGEST_KEPT:
                remove_case(task.directory)
    except (MxkitError, OSError) as error:
        for machine in task.machines[len(outcomes) :]:
            record(machine, Verdict(Status.ERROR, str(error)))
    return outcomes


def run_tasks(tasks: Sequence[Task], jobs: int | None) -> list[Outcome]:
    def report(index: int, outcomes: list[Outcome]) -> None:
        failures = (each.status.upper() for each in outcomes if each.status is not Status.PASS)
        worst, job = next(failures, Status.PASS), tasks[index].job
        progress(f"[{index + 1}/{len(tasks)}] {worst:<8} {job.kind.name} {job.label}")

    return [each for outcomes in in_parallel(_run_task, tasks, jobs, report) for each in outcomes]
