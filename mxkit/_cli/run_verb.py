"""`run`: the precision runner."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from mxkit._cli import arguments as common
from mxkit._cli.arguments import Arguments, Parser, notify
from mxkit._errors import MxkitError
from mxkit._files.writing import Report
from mxkit._operators.request import CASE_SOURCES, FILE_SOURCES
from mxkit._run import reports
from mxkit._run.execute import Machine
from mxkit._run.qemu import cpu_option, find_qemu
from mxkit._run.runner import Task, run_tasks
from mxkit._run.selection import Selector, for_own_kernel, shard_of
from mxkit._run.sources import KernelType, build_root, find_type, kernel_types


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError("I/N with I from 1 to N")
    return int(found[1]), int(found[2])


def configure(parser: Parser) -> None:
    common.add_selection_options(parser)
    parser.add_argument(
        "--suite",
        **common.one_of("smoke", "full"),
        help="full: every format in every situation, at VLEN 128 to 1024",
    )
    parser.add_argument(
        "--shard",
        type=common.checked(_shard),
        default=(1, 1),
        metavar="I/N",
        help="the I-th of N parts, counting from 1",
    )
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write JUnit XML")
    parser.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write JSON; without FILE, print it instead of the table",
    )
    parser.add_argument(
        "--skip-gen",
        action="store_true",
        help="reuse the cases of an earlier run with the same options",
    )
    parser.add_argument(
        "--work-dir",
        type=Path,
        metavar="DIR",
        help="where cases are kept; default: under the build directory",
    )
    common.add_machine_options(parser, lists=True)
    common.add_gen_options(parser)


def selected(arguments: Arguments, machine: Machine) -> tuple[list[KernelType], dict[str, Any]]:
    """The TYPEs, and the `gen` options to lay over their cases."""
    given = common.gen_options(arguments)
    given |= {
        name: os.path.abspath(given[name])
        for name in (*FILE_SOURCES, *CASE_SOURCES)
        if name in given
    }
    if arguments.type:
        return list({kind.name: kind for kind, _ in map(find_type, arguments.type)}.values()), given
    return (
        (list(kernel_types().values()), given) if machine.needs_built_in else for_own_kernel(given)
    )


def _vlens(arguments: Arguments, machine: Machine, own_data: bool) -> list[int]:
    if machine.launcher is not None:
        if arguments.vlens:
            raise MxkitError(
                "--vlen has no effect with --launcher; set it in the launcher's command"
            )
        return [machine.vlen]
    vlens: list[int] = arguments.vlens or (
        [128, 256, 512, 1024] if arguments.suite == "full" else [256] if own_data else [128, 256]
    )
    for vlen in vlens:
        cpu_option(find_qemu(machine.platform, machine.qemu), machine.platform, vlen, ones=True)
    return vlens


def _pe_counts(arguments: Arguments, machine: Machine, kind: KernelType) -> list[int]:
    told = machine.launcher is None or "{args}" in machine.launcher
    counts: list[int] = []
    for suffix in [count for each, count in map(find_type, arguments.type) if each is kind] or [
        None
    ]:
        if suffix and arguments.pe_counts not in (None, [suffix]):
            raise MxkitError(f"--type {kind.name}_{suffix}PE contradicts --pe")
        counts += [suffix] if suffix else arguments.pe_counts or ([1, 4] if told else [1])
    if not told and len(set(counts)) > 1:
        raise MxkitError("a launcher without {args} never learns the PE count, so give only one")
    return list(dict.fromkeys(counts))


def run(arguments: Arguments) -> int:
    junit = arguments.junit and Report(arguments.junit, reports.JUNIT_MARK)
    json_file = arguments.json not in (None, "-") and Report(
        Path(arguments.json), reports.json_mark("run")
    )
    for report in filter(None, (junit, json_file)):
        report.clear()
    machine = Machine(**common.machine_options(arguments)).anchored()
    machine.check_elf()
    kinds, given = selected(arguments, machine)
    selector = Selector(given, machine.needs_built_in)
    jobs = selector.jobs(
        (kind, options)
        for kind in kinds
        for options in selector.pairings(kind, arguments.suite == "full")
    )
    if (selector.own_data or arguments.type) and (
        left_out := [kind.name for kind in kinds if all(job.kind is not kind for job in jobs)]
    ):
        if arguments.type:
            raise MxkitError(
                f"nothing selected for --type {left_out[0]}: it does not go with the other options"
            )
        notify(f"left out, as they do not take these options: {', '.join(left_out)}")
    jobs = shard_of(jobs, *arguments.shard)
    vlens = _vlens(arguments, machine, selector.own_data)

    names = list(dict.fromkeys(job.kind.name for job in jobs))
    elves: dict[str, Any] = {}
    if machine.needs_built_in:
        notify(f"building {len(names)} TYPE(s)")
        elves = machine.builder.build_all(names)
    work = (arguments.work_dir or build_root() / "build/cases").absolute()
    tasks = []
    for job in jobs:
        counts = _pe_counts(arguments, machine, job.kind)
        machines = [replace(machine, pe=count, vlen=vlen) for count in counts for vlen in vlens]
        tasks.append(
            Task(
                job,
                work / job.folder,
                machines,
                elves.get(job.kind.name),
                arguments.skip_gen,
                keep=bool(arguments.work_dir),
            )
        )
    outcomes = run_tasks(tasks, arguments.jobs, notify)

    if junit:
        junit.write(reports.as_junit(outcomes))
    if json_file:
        json_file.write(reports.as_json(outcomes).encode())
    print(
        reports.as_json(outcomes)
        if arguments.json == "-"
        else reports.summary(outcomes, with_sqnr=selector.own_data)
    )
    return reports.exit_status(outcomes)
