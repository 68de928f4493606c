"""From what `run` was asked for to its tasks."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mxkit._compare.criterion import Criterion
from mxkit._errors import MxkitError
from mxkit._golden.choices import Choice
from mxkit._golden.options import Option, choice, path_option
from mxkit._golden.records import Record, setting
from mxkit._run.build import Builder
from mxkit._run.kernel_types import KernelType, find_type
from mxkit._run.machine import LONGEST_VLEN, PE, VLEN, Backend, Machine
from mxkit._run.qemu import emulator_for, offers_other_vl
from mxkit._run.runner import Task
from mxkit._run.selection import Job, Selector, shard_of
from mxkit._run.sources import build_root
from mxkit._run.workers import JOBS
from mxkit._wording import progress, spell, warn


class Suite(Choice):
    SMOKE = "smoke", "every format on the corner pattern, and each other scenario once"
    FULL = "full", "every format in every scenario, at every VLEN up to 1024"


def _shard(value: object) -> tuple[int, int]:
    text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError("I/N with I from 1 to N")
    return int(found[1]), int(found[2])


def _several(option: Option[int], text: str) -> Option[tuple[int, ...]]:
    """Takes one value, a sequence of them, or them joined by commas."""

    def convert(value: object) -> tuple[int, ...]:
        assert option.convert is not None
        parts = value if isinstance(value, tuple | list | range) else str(value).split(",")
        return tuple(dict.fromkeys(map(option.convert, parts)))

    return Option(option.name, (), text, metavar="N,N", convert=convert)


@dataclass(frozen=True)
class RunSettings(Record):
    suite: Suite = setting(choice("suite", Suite, "which cases"))
    pe_counts: tuple[int, ...] = setting(_several(PE, "PE counts; by default 1,4"))
    vlens: tuple[int, ...] = setting(
        _several(
            VLEN,
            "by default the core's least, 256, and for a few cases 1024; the full suite takes all",
        )
    )
    shard: tuple[int, int] = setting(
        Option("shard", (1, 1), "the I-th of N parts, from 1", metavar="I/N", convert=_shard)
    )
    jobs: int | None = setting(JOBS)
    skip_gen: bool = setting(
        Option("skip-gen", False, "reuse the cases of an earlier run with the same options")
    )
    work_dir: Path | None = setting(
        path_option("work-dir", "where cases are kept; by default under the build directory", "DIR")
    )


def _vlens(settings: RunSettings, machine: Machine, own_data: bool) -> Sequence[int]:
    if machine.launcher is not None:
        if settings.vlens:
            raise MxkitError(
                f"{spell('vlen')} has no effect with {spell('launcher')}; set it in the "
                "launcher's command"
            )
        return [machine.vlen]
    least = machine.profile.least_vlen
    usual = sorted({least, min(max(256, 2 * least), LONGEST_VLEN)})
    if settings.suite is Suite.FULL:
        usual = [vlen for vlen in (64, 128, 256, 512, LONGEST_VLEN) if vlen >= least]
    elif own_data:
        usual = [max(256, least)]
    for vlen in settings.vlens or usual:
        emulator_for(replace(machine, vlen=vlen))
    return settings.vlens or usual


def _with_other_vl(settings: RunSettings, machines: list[Machine]) -> list[Machine]:
    """The full suite runs its first machine once more, where loops have the most steps."""
    first = machines[0]
    if settings.suite is not Suite.FULL or first.launcher is not None or first.other_vl:
        return machines
    return machines + [replace(first, other_vl=True)] * offers_other_vl(first)


def _pe_counts(
    settings: RunSettings, types: Sequence[str], machine: Machine, kind: KernelType
) -> list[int]:
    told = machine.launcher is None or "{args}" in machine.launcher
    counts: list[int] = []
    for suffix in [count for each, count in map(find_type, types) if each == kind] or [None]:
        if suffix and settings.pe_counts not in ((), (suffix,)):
            raise MxkitError(
                f"{spell('type', f'{kind.name}_{suffix}PE')} contradicts {spell('pe')}"
            )
        counts += [suffix] if suffix else settings.pe_counts or ([1, 4] if told else [1])
    if not told and len(set(counts)) > 1:
        raise MxkitError("a launcher without {args} never learns the PE count, so give only one")
    return list(dict.fromkeys(counts))


def _jobs(selector: Selector, suite: Suite) -> list[Job]:
    jobs = selector.jobs(
        (kind, options)
        for kind in selector.kinds
        for options in selector.pairings(kind, suite is Suite.FULL)
    )
    left_out = [kind.name for kind in selector.kinds if all(job.kind != kind for job in jobs)]
    if left_out and selector.types:
        raise MxkitError(
            f"nothing selected for {spell('type', left_out[0])}: it does not go with the other "
            "options"
        )
    if left_out and (selector.own_data or "preset" in selector.given):
        progress(f"left out, as they do not take these options: {', '.join(left_out)}")
    return jobs


def _is_default_run(settings: RunSettings, machine: Machine) -> bool:
    return settings.suite is Suite.SMOKE and not settings.vlens and machine.launcher is None


def _for_long_vectors(jobs: Sequence[Job]) -> list[Job]:
    """Each TYPE's first generated case and its widest. Some loops change their form there."""
    chosen = []
    for _, of_type in itertools.groupby(jobs, lambda job: job.kind.name):
        if own := [job for job in of_type if isinstance(job.options.get("shape"), tuple)]:
            chosen += [own[0], max(own, key=lambda job: job.options["shape"][-1])]
    return chosen


def plan_tasks(
    selector: Selector,
    settings: RunSettings,
    machine: Machine,
    criterion: Criterion,
) -> list[Task]:
    """It builds what they need."""
    every_job = _jobs(selector, settings.suite)
    jobs = shard_of(every_job, *settings.shard)
    vlens = _vlens(settings, machine, selector.own_data)
    kinds = list({job.kind.name: job.kind for job in jobs}.values())
    machines = {
        kind.name: _with_other_vl(
            settings,
            [
                replace(machine, pe=count, vlen=vlen)
                for count in _pe_counts(settings, selector.types, machine, kind)
                for vlen in vlens
            ],
        )
        for kind in kinds
    }
    built = {}
    if machine.needs_build:
        if machine.backend is Backend.RVV and not machine.profile.has_vectors:
            warn(f"{machine.chosen_march} has no vectors, so this checks only the scalar twins")
        progress(f"building {len(kinds)} TYPE(s)")
        builders = dict.fromkeys(Builder.of(replace(machine, vlen=vlen)) for vlen in vlens)
        built = {builder: builder.build_types(kinds) for builder in builders}
    work = (settings.work_dir or build_root() / "build/cases").absolute()
    wide = (
        _for_long_vectors(every_job)
        if selector.built_in and _is_default_run(settings, machine)
        else []
    )
    return [
        Task(
            job,
            work / job.folder,
            machines[job.kind.name]
            + [replace(machines[job.kind.name][0], vlen=LONGEST_VLEN)] * (job in wide),
            {builder: elfs[job.kind.name] for builder, elfs in built.items()},
            criterion,
            settings.skip_gen,
            keep=settings.work_dir is not None,
        )
        for job in jobs
    ]
