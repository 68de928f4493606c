"""From what `bench` was asked for to its report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mxkit._bench import baseline, llvm
from mxkit._bench.reports import BaselineReport, BenchReport, ProfileReport
from mxkit._bench.suite import (
    Benchmark,
    count_instructions,
    plan_benchmarks,
    profile_benchmark,
    run_benchmark,
)
from mxkit._errors import MxkitError
from mxkit._files.writing import ReportFile
from mxkit._golden.choices import Choice
from mxkit._operators.common.plans import BenchSuite
from mxkit._options.option import Option, choice, optional_choice, path_option
from mxkit._options.record import Record, setting
from mxkit._report import json_mark
from mxkit._run.machine import Machine, Platform
from mxkit._run.selection import Selector
from mxkit._run.workers import JOBS, in_parallel
from mxkit._wording import progress, spell


class Profile(Choice):
    LINE = "line", ""
    FUNCTION = "function", ""


_PROFILE = optional_choice("profile", Profile, "show where the cycles go; without a value, by line")


@dataclass(frozen=True)
class BenchSettings(Record):
    suite: BenchSuite = setting(choice("suite", BenchSuite, "which cases"))
    kernel_only: bool = setting(
        Option("kernel-only", False, "do not measure the scalar back end, or several PEs")
    )
    profile: Profile | None = setting(_PROFILE)
    baseline: Path | None = setting(
        path_option(
            "baseline", "only count instructions; fail if any count is over 3% above this file's"
        )
    )
    write_baseline: Path | None = setting(
        path_option("write-baseline", "only count instructions, and record them")
    )
    json: Path | None = setting(path_option("json", "also write the figures as JSON"))
    jobs: int | None = setting(JOBS)

    @property
    def only_counts(self) -> bool:
        return bool(self.baseline or self.write_baseline)


def _measured(chosen: list[Benchmark], settings: BenchSettings) -> BenchReport:
    if settings.profile:
        by_function = settings.profile is Profile.FUNCTION
        results = [one for each in chosen for one in profile_benchmark(each, by_function)]
        return ProfileReport(results)

    def report(index: int, result: dict[str, Any]) -> None:
        progress(f"[{index + 1}/{len(chosen)}] {result['name']}")

    # Runs on one board would disturb each other.
    jobs = settings.jobs if chosen[0].machine.on_qemu else 1
    return BenchReport(in_parallel(run_benchmark, chosen, jobs, report))


def _check_machine(settings: BenchSettings, machine: Machine) -> None:
    if not machine.on_qemu:
        if settings.profile or settings.only_counts or (settings.jobs or 1) > 1:
            names = (spell(name) for name in ("profile", "baseline", "write-baseline", "jobs"))
            real = spell("launcher") if machine.launcher else spell("platform", Platform.HOST)
            raise MxkitError(f"{real} takes none of {', '.join(names)}")
    elif machine.platform is not Platform.USER or machine.profile.xlen != 64:
        raise MxkitError(
            f"only rv64 on Linux is modelled; for another machine, give {spell('launcher')}"
        )
    elif not settings.only_counts:
        llvm.cycle_model()


def bench(selector: Selector, settings: BenchSettings, machine: Machine) -> BenchReport:
    _check_machine(settings, machine)
    known = baseline.read_baseline(settings.baseline) if settings.baseline else None
    path, kind = (
        (settings.write_baseline, "baseline") if settings.only_counts else (settings.json, "bench")
    )
    file = path and ReportFile(path, json_mark(kind))
    kernel_only = bool(settings.kernel_only or settings.profile or settings.only_counts)
    chosen = plan_benchmarks(selector, settings.suite, machine, kernel_only)
    if settings.only_counts:
        results = in_parallel(count_instructions, chosen, settings.jobs)
        counts = {each["name"]: each["instructions"] for each in results}
        worse = [] if known is None else baseline.regressions(counts, known)
        report: BenchReport = BaselineReport(results, worse)
    else:
        report = _measured(chosen, settings)
    if file:
        file.write(report.json().encode())
    return report
