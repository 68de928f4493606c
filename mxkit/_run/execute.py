"""Running one ELF on one case."""

import math
import os
import shlex
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from mxkit._cases.access import lending_environment
from mxkit._cases.directory import file_name
from mxkit._cases.dumps import refuse_golden_itself
from mxkit._cases.outputs import clear_outputs, last_run, record_run, record_start
from mxkit._errors import MxkitError
from mxkit._files.writing import move_aside
from mxkit._golden.tensor import specs_of
from mxkit._operators.common.case import Case
from mxkit._operators.common.operator import Operator, Unit
from mxkit._options.option import Plain
from mxkit._run.build import Builder
from mxkit._run.debugging import check_socket, waiting_for_gdb
from mxkit._run.hex_outputs import HexOutputs
from mxkit._run.kernel_types import refuse_lacking, type_for
from mxkit._run.machine import Machine, Platform
from mxkit._run.processes import Finished, run_program
from mxkit._run.protocol import FAULTY_KERNEL, UNSUPPORTED, Tag, elf_arguments
from mxkit._run.qemu import BOARD, QUIET, emulator_for
from mxkit._run.source_lines import with_source_lines
from mxkit._wording import Notify, keyword_of, spell


class Crash(Enum):
    HANG = auto()
    TRAP = auto()
    EXIT = auto()
    """It ended by itself, without its outputs."""


class KernelCrash(MxkitError):
    """The ELF started and did not finish well."""

    def __init__(self, message: str, crash: Crash = Crash.EXIT, cause: str = "") -> None:
        """`cause` tells crashes of one kind apart: the trap, or the exit status."""
        super().__init__(message)
        self.crash, self.cause = crash, cause


class Unsupported(MxkitError):
    """The launcher says that its device does not serve this case."""


class Findings(NamedTuple):
    """What the runtime says of a run that has outputs."""

    faults: list[str]
    unchecked: list[str]
    """The checks on request that a user's driver did not ask for."""


def unchecked_text(promises: Iterable[str]) -> str:
    return f"not checked, because the driver does not call these in run_case: {'; '.join(promises)}"


def is_users_kernel(operator: Operator[Any], machine: Machine) -> bool:
    return not (machine.needs_build and operator.in_tree)


def find_elf(case: Case[Any], machine: Machine) -> Path | None:
    if machine.needs_build:
        kind = type_for(case.operator, case.recipe, case.inputs["data"].shape)
        return Builder.of(machine).build_type(kind)
    machine.check_elf()
    return Path(machine.elf).absolute() if machine.elf else None


def _launcher_command(
    launcher: str, elf: Path | None, directory: Path, arguments: list[str]
) -> list[str]:
    try:
        template = shlex.split(launcher)
    except ValueError as error:
        raise MxkitError(f"{spell('launcher')} cannot be split into words: {error}") from None
    if not template:
        raise MxkitError(f"{spell('launcher')} is empty")
    words: list[str] = []
    is_quoted = "'{args}'" in launcher or '"{args}"' in launcher
    for word in template:
        filled = (
            word.replace("{args}", " ".join(arguments))
            .replace("{elf}", str(elf))
            .replace("{dir}", str(directory.absolute()))
        )
        words += arguments if word == "{args}" and not is_quoted else [filled]
    # The command runs in the case's directory, but a relative program was meant from here.
    if os.sep in words[0] and os.path.isfile(words[0]):
        words[0] = os.path.abspath(words[0])
    return words


def command_for(
    machine: Machine, elf: Path | None, directory: Path, arguments: list[str]
) -> list[str]:
    if machine.launcher is not None:
        return _launcher_command(machine.launcher, elf, directory, arguments)
    if machine.platform is Platform.HOST:
        return [str(elf), *arguments]
    qemu = emulator_for(machine)
    if machine.platform is Platform.USER:
        return [*qemu, str(elf), *arguments]
    board = [*BOARD, "-smp", str(machine.pe), "-m", f"{machine.memory}M"]
    program = ["-semihosting", "-kernel", str(elf), "-append", " ".join(arguments)]
    return [*qemu, *board, *QUIET, *program]


def _check_fits(case: Case[Any], machine: Machine) -> None:
    """An object has at most 2 GiB on rv32, whatever its driver would make of a larger one."""
    for name, tensor in (case.inputs | case.golden).items() if machine.profile.xlen == 32 else ():
        if max(tensor.spec.nbytes, tensor.spec.size) >= 1 << 31:
            raise MxkitError(f"{name} ({tensor.spec}) is too large to address in 32 bits")


def work_of(case: Case[Any]) -> int:
    """Elements, or multiply-adds."""
    return case.operator.work(case.recipe, specs_of(case.inputs))


def time_limit(case: Case[Any], machine: Machine) -> float:
    """Generous for QEMU: the default grows with the work, and with the rows, as even a very short
    one has its set-up. An element may take many passes, in a build that is not optimised."""
    rows = max(math.prod(each.shape[:-1]) for each in case.inputs.values())
    per_unit = 1e-4 if case.operator.unit is Unit.ELEMENT else 2e-5
    usual = (600 if machine.launcher else 20) + per_unit * work_of(case) + 2e-3 * rows
    return machine.timeout or usual


def _crash(finished: Finished, program: str, limit: float, elf: Path | None) -> KernelCrash:
    traps = Tag.TRAP.lines(finished.marked)
    unshown = [line for line in finished.marked if line not in finished.output]
    if finished.status is None:
        message = (
            f"a hang: the run timed out after {limit:.3g} s ({spell('timeout')} changes the limit)"
        )
        crash, cause = Crash.HANG, ""
    else:
        message = f"{os.path.basename(program)} {finished.ending()}"
        crash, cause = (Crash.TRAP, traps[0]) if traps else (Crash.EXIT, finished.ending())
    lines = (
        with_source_lines(line, elf) if line in finished.marked else line
        for line in (message, *unshown, *finished.output.split("\n"))
    )
    return KernelCrash("\n".join(lines).strip(), crash, cause)


def _faults(finished: Finished, program: str, limit: float, elf: Path | None) -> list[str]:
    """What the runtime saw, in a run that ended well enough to have outputs."""
    faults, traps, reasons = (
        tag.lines(finished.marked) for tag in (Tag.FAULT, Tag.TRAP, Tag.UNSUPPORTED)
    )
    declined = finished.status == UNSUPPORTED or (reasons and finished.status == 0)
    if declined and not (faults or traps):
        reason = reasons[0] if reasons else "the launcher gave no reason"
        raise Unsupported(f"unsupported: {reason}")
    # A launcher may lose the status, so a trap counts whatever that is.
    if traps or not (finished.status == 0 or (finished.status == FAULTY_KERNEL and faults)):
        raise _crash(finished, program, limit, elf)
    return [with_source_lines(fault, elf) for fault in faults]


def _as_recorded(machine: Machine) -> dict[str, Plain]:
    return {keyword_of(name): value for name, value in machine.anchored().as_options().items()}


def last_machine(directory: Path) -> dict[str, object]:
    """The options of the case's last run, if it was made in this very directory."""
    return {name.replace("_", "-"): value for name, value in last_run(directory).items()}


def execute(
    case: Case[Any],
    directory: Path,
    machine: Machine,
    notify: Notify,
    elf: Path | None = None,
    gdb_socket: Path | None = None,
) -> Findings:
    """Leaves this run's outputs in the directory."""
    names = [file_name(name, "output") for name in case.golden]
    if machine.needs_build:
        refuse_lacking(case.operator, case.recipe, case.inputs["data"].shape)
    _check_fits(case, machine)
    if machine.on_qemu:
        machine.check_profile()
    if gdb_socket:
        check_socket(gdb_socket, machine)
    clear_outputs(directory, names, notify)
    elf = elf or find_elf(case, machine)
    command = command_for(machine, elf, directory, elf_arguments(case, machine))
    limit = time_limit(case, machine)
    running: AbstractContextManager[list[str]] = nullcontext(command)
    if gdb_socket and elf:
        limit = machine.timeout or threading.TIMEOUT_MAX
        running = waiting_for_gdb(command, machine, elf, gdb_socket, notify)
    as_hex = HexOutputs(directory, case.golden)
    record_start(directory, _as_recorded(machine))
    try:
        environment, marks = lending_environment(directory), [tag.value for tag in Tag]
        with running as words:
            finished = run_program(words, limit, directory, environment, marks)
        faults = _faults(finished, command[0], limit, elf)
        converted = [path.name for path in as_hex.written().values()]
        faults += as_hex.convert()
        if missing := [name for name in names if not (directory / name).is_file()]:
            raise KernelCrash(
                f"the run ended without writing {', '.join(missing)}\n{finished.output}".strip()
            )
        refuse_golden_itself(directory, [directory / name for name in names + converted])
    except BaseException:
        # What a failed run left may look whole, and may be a launcher's only copy.
        for path in (directory / name for name in names if (directory / name).exists()):
            notify(f"the failed run's {path.name} is now {move_aside(path).name}")
        record_run(directory, [], _as_recorded(machine))
        raise
    record_run(directory, names + converted, _as_recorded(machine), faults)
    unchecked = Tag.UNCHECKED.lines(finished.marked)
    return Findings(faults, unchecked if is_users_kernel(case.operator, machine) else [])
