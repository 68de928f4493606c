"""Running kernels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from mxkit._api.calls import by_option_name, file_errors, only, take
from mxkit._api.golden_case import Golden, directory_of, inside
from mxkit._api.keywords import BenchOptions, MachineOptions, PathLike, RunOptions
from mxkit._bench import bench as benching
from mxkit._bench.bench import BenchSettings
from mxkit._bench.reports import BenchReport
from mxkit._cases.access import writing
from mxkit._cases.companions import Companions
from mxkit._cases.directory import earlier_files, file_name
from mxkit._compare.criterion import INPUT_ULPS, Criterion
from mxkit._errors import MxkitError
from mxkit._files.writing import ReportFile
from mxkit._gen.storage import load_case, scratch_directory
from mxkit._options.option import path_option
from mxkit._report import Report, json_mark
from mxkit._run import execute as executing
from mxkit._run import probe as probing
from mxkit._run import shrink as shrinking
from mxkit._run.check import Status, Trial
from mxkit._run.debugging import GDB
from mxkit._run.device import DEVICE, NO_LIMITS, WHOLE_BLOCKS, Limits, read_declaration
from mxkit._run.machine import Machine
from mxkit._run.probe import Probe
from mxkit._run.reports import JUNIT_MARK, RunReport, as_junit
from mxkit._run.runner import run_tasks
from mxkit._run.selection import Selector
from mxkit._run.shrinker import MAX_RUNS
from mxkit._run.sources import SOURCES
from mxkit._run.suite import RunSettings, plan_tasks
from mxkit._wording import progress, silently, spell, warn

JUNIT = path_option("junit", "write JUnit XML")
RUN_JSON = path_option("json", "write JSON")
_OF_MACHINE = {option.name: option for option in Machine.options()}
TOOLS = [_OF_MACHINE[name] for name in ("qemu", "compiler-dir", "compiler", "march")]
BENCH_MACHINE = [
    *(_OF_MACHINE[name] for name in ("elf", "launcher", "platform", "timeout")),
    *TOOLS,
]


@dataclass(frozen=True)
class Execution(Report):
    """One run in a case's directory. It passed if the runtime saw no fault; see `compare`."""

    _kind = "exec"

    program: str
    """What was run: the ELF, the launcher, or the built-in kernel."""
    files: list[Path]
    faults: list[str]
    unchecked: list[str]
    """The checks on request that your own driver did not ask for."""

    @property
    def passed(self) -> bool:
        return not self.faults

    def text(self) -> str:
        names = ", ".join(path.name for path in self.files)
        wrote = f"{self.files[0].parent}: {self.program} wrote {names}"
        return f"{executing.unchecked_text(self.unchecked)}\n{wrote}" if self.unchecked else wrote

    def _body(self) -> dict[str, Any]:
        files = list(map(str, self.files))
        return {"files": files, "faults": self.faults, "unchecked": self.unchecked}


def execute(
    directory: PathLike, *, gdb: PathLike | None = None, **options: Unpack[MachineOptions]
) -> Execution:
    """Runs a kernel on a saved case, and leaves its outputs there."""
    machine, folder = Machine.parse(only(options, Machine.options())), Path(directory)
    socket = GDB.said(only({GDB.name: gdb}, (GDB,)))
    with file_errors(), writing(folder):
        case = load_case(folder)
        found = executing.execute(case, folder, machine, warn, gdb_socket=socket)
    built = "the built-in kernel" if case.operator.in_tree else "the plugin's driver"
    program = built if machine.needs_build else machine.elf or "the launcher"
    return Execution(program, [folder / file_name(name, "output") for name in case.golden], *found)


def run_kernel(case: Golden, **options: Unpack[MachineOptions]) -> dict[str, NDArray[Any]]:
    """The outputs of the built-in kernel, or of `elf`, under QEMU or `launcher`.

    Raises `MxkitError` if it cannot run, or if the runtime sees the kernel break its contract.
    """
    machine, outputs = Machine.parse(only(options, Machine.options())), {}
    with file_errors(), scratch_directory(inside(case)) as scratch:
        if faults := executing.execute(inside(case), scratch, machine, silently).faults:
            raise MxkitError("\n".join(faults))
        for name, expected in case.outputs.items():
            outputs[name] = found = np.fromfile(scratch / file_name(name, "output"), np.uint8)
            if found.nbytes == expected.nbytes:
                outputs[name] = found.view(expected.dtype).reshape(expected.shape)
    return outputs


def _selector(given: dict[str, object], machine: Machine, limits: Limits = NO_LIMITS) -> Selector:
    """`given` has only `type` and `gen`'s options left."""
    machine.check_elf()
    types = given.pop("type", None) or ()
    names = list(map(str, types)) if isinstance(types, tuple | list) else [str(types)]
    return Selector(names, given, machine, limits)


def _cleared_reports(given: Mapping[str, object]) -> tuple[ReportFile | None, ReportFile | None]:
    """Done first, so that no mistake in the other options leaves an earlier result standing."""
    junit_path, json_path = JUNIT.said(given), RUN_JSON.said(given)
    junit = ReportFile(junit_path, JUNIT_MARK) if junit_path else None
    if junit:
        junit.clear()
    json = ReportFile(json_path, json_mark("run")) if json_path else None
    if json:
        json.clear()
    if junit_path and json_path and junit_path.resolve() == json_path.resolve():
        raise MxkitError(f"{spell(JUNIT.name)} and {spell(RUN_JSON.name)} name the same file")
    return junit, json


def discard_reports(*, junit: PathLike | None = None, json: PathLike | None = None) -> None:
    """Removes earlier reports of `run`, as it does first. For callers that may fail before it."""
    with file_errors():
        _cleared_reports(only({"junit": junit, "json": json}, (JUNIT, RUN_JSON)))


def run(**options: Unpack[RunOptions]) -> RunReport:
    """Generates, runs and compares many cases. The report is true only if all of them pass.

    Any option of `golden` narrows or overrides the cases. Files must be given as paths.
    """
    given = by_option_name(options)
    with file_errors():
        junit, json = _cleared_reports(take(given, (JUNIT, RUN_JSON)))
        device = DEVICE.said(take(given, (DEVICE,)))
        declared = read_declaration(device) if device else {}
        given |= {name: value for name, value in declared.items() if given.get(name) is None}
        limits = Limits.parse(take(given, Limits.options()))
        settings = RunSettings.parse(take(given, RunSettings.options()))
        criterion = Criterion.parse(take(given, (INPUT_ULPS,)))
        machine = Machine.parse(take(given, Machine.options())).anchored()
        selector = _selector(given, machine, limits)
        tasks = [
            replace(task, may_vary_pe="pe" not in declared)
            for task in plan_tasks(selector, settings, machine, criterion)
        ]
        outcomes = run_tasks(tasks, settings.jobs)
        report = RunReport(outcomes, criterion.input_ulps, selector.left_out, selector.own_data)
        if junit:
            junit.write(as_junit(report))
        if json:
            json.write(report.json().encode())
    return report


@dataclass(frozen=True)
class Shrunk:
    """The smallest case that still fails, and the report of that failure."""

    case: Golden
    failure: str
    directory: Path | None

    def text(self) -> str:
        spec, place = inside(self.case).inputs["data"].spec, f"; the case is in {self.directory}"
        return f"{self.failure}\nan input of {spec} still fails{place * bool(self.directory)}"


def shrink(
    case: Golden | PathLike,
    output: PathLike | None = None,
    *,
    max_runs: int = MAX_RUNS.default,
    input_ulps: int | None = None,
    whole_blocks: bool = False,
    **options: Unpack[MachineOptions],
) -> Shrunk:
    """Cuts a failing case down. In `output`, if given, it is saved with the kernel's outputs.

    A directory's machine is that of its last run, under any options given here.
    """
    source, target = directory_of(case), directory_of(output)
    recorded = executing.last_machine(source) if source else {}
    machine = Machine.parse(recorded | only(options, Machine.options()))
    criterion = Criterion.parse(only({"input_ulps": input_ulps}, (INPUT_ULPS,)))
    with file_errors():
        opened = load_case(source) if source else inside(case)
        if source and target and source.resolve() == target.resolve():
            raise MxkitError(
                f"{spell('output')} names the source case, which would lose it; choose another "
                "directory"
            )
        companions = Companions.of(source) if source else Companions()
        if target:
            earlier_files(target, [file_name("data", "input"), file_name("data", "golden")])
            companions.check_room(target)
        progress(f"shrinking, with each trial run as: exec {' '.join(machine.flags())}".strip())
        budget, is_whole = MAX_RUNS.parse(max_runs), WHOLE_BLOCKS.parse(whole_blocks)
        small, verdict = shrinking.shrink(opened, companions, machine, criterion, budget, is_whole)
        if target:
            with writing(target, create=True):
                companions.save(small.contents, target, warn)
                verdict = Trial(small, target, criterion=criterion).run(machine)
            if verdict.status is Status.PASS:
                raise MxkitError(f"{target} failed once and then passed; the failure is not steady")
    return Shrunk(Golden._of(small), verdict.detail, target)


def bench(**options: Unpack[BenchOptions]) -> BenchReport:
    """Counts instructions and models cycles, or through a `launcher` reads a core's own counters.

    With `platform="host"`, it times this machine. Against a `baseline`, a rise makes it false.
    """
    given = by_option_name(options)
    settings = BenchSettings.parse(take(given, BenchSettings.options()))
    machine = Machine.parse(take(given, BENCH_MACHINE)).anchored()
    with file_errors():
        return benching.bench(_selector(given, machine), settings, machine)


def probe(
    compiler_dir: PathLike | None = None,
    qemu: PathLike | None = None,
    *,
    compiler: PathLike | None = None,
    march: str | None = None,
) -> Probe:
    """A dict of the tools, the VLENs and ISA extensions that run, and what can serve each TYPE.

    Each answer is a dict with `ok`, and a `detail` or else a `reason` and a `remedy`. A missing or
    broken tool raises nothing. The first call builds every TYPE, which takes a minute or two.
    """
    tools = {"compiler-dir": compiler_dir, "qemu": qemu, "compiler": compiler, "march": march}
    return probing.probe(Machine.parse(tools))


def sources() -> Path:
    """The directory of `Makefile.common` and `kernels/`."""
    return SOURCES
