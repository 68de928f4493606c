"""From what `run` was asked for to its tasks."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mxkit._compare.criterion import Criterion
from mxkit._errors import MxkitError
from mxkit._golden.choices import Choice
from mxkit._operators.common.request import SHAPE
from mxkit._options.option import Option, choice, path_option
from mxkit._options.record import Record, setting
from mxkit._run.build import Builder
from mxkit._run.execute import is_users_kernel
from mxkit._run.kernel_types import KernelType, find_type
from mxkit._run.machine import LONGEST_VLEN, PE, VLEN, Backend, Machine, Platform
from mxkit._run.qemu import emulator_for, offers_other_vl
from mxkit._run.runner import Task
from mxkit._run.selection import Job, Selector, shard_of
from mxkit._run.sources import build_root
from mxkit._run.workers import JOBS
from mxkit._wording import progress, spell, warn

_USUAL_PE_COUNTS = (1, 3, 4)
"""A count that is no power of two shows a share that was computed with a shift."""


class Suite(Choice):
    SMOKE = "smoke", "every format on corner values, and each further shape or option once"
    FULL = "full", "every format with every shape and option, at every VLEN up to 1024"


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
    pe_counts: tuple[int, ...] = setting(
        _several(PE, "the numbers of PEs (threads or harts); by default 1,3,4")
    )
    vlens: tuple[int, ...] = setting(
        _several(
            VLEN,
            "vector lengths in bits; by default the core's least, 256 and 1024, though the "
            "built-in kernels get 512 or 1024 on some cases only; the full suite takes all",
        )
    )
    shard: tuple[int, int] = setting(
        Option("shard", (1, 1), "run the I-th of N shares, from 1", metavar="I/N", convert=_shard)
    )
    jobs: int | None = setting(JOBS)
    skip_gen: bool = setting(
        Option("skip-gen", False, "reuse the cases of an earlier run with the same options")
    )
    work_dir: Path | None = setting(
        path_option("work-dir", "where cases are kept; by default under the build directory", "DIR")
    )


def _vlens(
    settings: RunSettings, machine: Machine, own_data: bool, users_kernel: bool
) -> Sequence[int]:
    if not machine.on_qemu:
        if settings.vlens and machine.platform is Platform.HOST:
            host = spell("platform", Platform.HOST)
            raise MxkitError(f"{spell('vlen')} is for RISC-V, and has no effect with {host}")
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
    if users_kernel:
        usual = sorted({*usual, LONGEST_VLEN})
    for vlen in settings.vlens or usual:
        emulator_for(replace(machine, vlen=vlen))
    return settings.vlens or usual


def _with_other_vl(settings: RunSettings, machines: list[Machine]) -> list[Machine]:
    """The full suite runs its first machine once more, where loops have the most steps."""
    first = machines[0]
    if settings.suite is not Suite.FULL or not first.on_qemu or first.other_vl:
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
        counts += [suffix] if suffix else settings.pe_counts or (_USUAL_PE_COUNTS if told else [1])
    if not told and len(set(counts)) > 1:
        raise MxkitError(
            "a launcher without {args} is not told the number of PEs, so give only one number"
        )
    return list(dict.fromkeys(counts))


def _jobs(selector: Selector, suite: Suite) -> list[Job]:
    kinds, full = selector.kinds, suite is Suite.FULL
    usual = ((kind, options) for kind in kinds for options in selector.pairings(kind, full))
    others = (
        (kind, each) for kind in selector.on_request for each in selector.pairings(kind, False)
    )
    jobs = selector.jobs(
        itertools.chain(usual, others) if full else usual,
        ((kind, options) for kind in kinds for options in selector.extras(kind, full)),
        others,
    )
    if selector.left_out and selector.types:
        raise MxkitError(
            f"nothing selected for {spell('type', selector.left_out[0])}: it does not go with the "
            "other options"
        )
    return jobs


def _for_long_vectors(jobs: Sequence[Job]) -> list[Job]:
    """Each TYPE's first generated case and its widest. Some loops change their form there."""
    chosen = []
    for _, of_type in itertools.groupby(jobs, lambda job: job.kind.name):
        if own := [job for job in of_type if SHAPE.name in job.options and not job.is_extra]:
            chosen += [own[0], max(own, key=lambda job: (SHAPE.said(job.options) or (0,))[-1])]
    return chosen


def _pairs(
    job: Job, turn: int, counts: Sequence[int], vlens: Sequence[int], takes_turns: bool
) -> list[tuple[int, int]]:
    """The PE counts and VLENs that a case runs with. `turn` counts the cases."""
    if job.pe and takes_turns:
        return [(job.pe, vlens[1])]
    if job.is_extra and takes_turns:
        return [(1, vlens[turn % len(vlens)]), (3 + turn // 2 % 2, vlens[(turn + 1) % len(vlens)])]
    if job.is_extra:
        steps = range(max(len(counts), len(vlens)))
        return [(counts[at % len(counts)], vlens[(at + turn) % len(vlens)]) for at in steps]
    return [
        (count, vlen)
        for count in counts
        for at, vlen in enumerate(vlens)
        if not takes_turns or count in (1, 3 + (turn + at) % 2)
    ]


def plan_tasks(
    selector: Selector,
    settings: RunSettings,
    machine: Machine,
    criterion: Criterion,
    build: bool = True,
) -> list[Task]:
    """It builds the ELFs that they need, unless the caller brings its own."""
    every_job = _jobs(selector, settings.suite)
    jobs = shard_of(every_job, *settings.shard)
    kinds = list({job.kind.name: job.kind for job in jobs}.values())
    users_kernel = any(is_users_kernel(kind.operator, machine) for kind in kinds)
    vlens = _vlens(settings, machine, selector.own_data, users_kernel)
    counts = {kind.name: _pe_counts(settings, selector.types, machine, kind) for kind in kinds}
    built = {}
    if machine.needs_build and build:
        if machine.backend is Backend.RVV and not machine.profile.has_vectors:
            warn(f"{machine.chosen_march} has no vectors, so this checks only the scalar twins")
        progress(f"building {len(kinds)} TYPE(s)")
        builders = dict.fromkeys(Builder.of(replace(machine, vlen=vlen)) for vlen in vlens)
        built = {builder: builder.build_types(kinds) for builder in builders}
    work = (settings.work_dir or build_root() / "build/cases").absolute()
    is_default = settings.suite is Suite.SMOKE and not settings.vlens and machine.on_qemu
    adds_long_vectors = is_default and not users_kernel
    wide = _for_long_vectors(every_job) if adds_long_vectors else []
    turns = {job.folder: turn for turn, job in enumerate(every_job)}

    def machines(job: Job) -> list[Machine]:
        # The built-in kernels have so many cases that 3 and 4 PEs can share the VLENs out.
        own = counts[job.kind.name]
        is_usual = not settings.pe_counts and tuple(own) == _USUAL_PE_COUNTS
        takes_turns = is_usual and len(vlens) > 1 and not users_kernel
        pairs = _pairs(job, turns[job.folder], own, vlens, takes_turns)
        pairs += [(own[0], LONGEST_VLEN)] * (job in wide)
        if adds_long_vectors and job.kind.plan.changes_with_vlen and not job.pe:
            # The count of set bits does not fall into step with any pattern among the cases.
            pairs += [(own[0], max(LONGEST_VLEN >> turns[job.folder].bit_count() % 2, *vlens))]
        chosen = [replace(machine, pe=count, vlen=vlen) for count, vlen in dict.fromkeys(pairs)]
        return _with_other_vl(settings, chosen)

    return [
        Task(
            job,
            work / job.folder,
            machines(job),
            {builder: elfs[job.kind.name] for builder, elfs in built.items()},
            criterion,
            settings.skip_gen,
            keep=settings.work_dir is not None,
        )
        for job in jobs
    ]
