"""Running one ELF on one case."""

import math
import os
import shlex
import struct
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mxkit._cases.directory import file_name
from mxkit._cases.outputs import clear_outputs, record_run
from mxkit._errors import MxkitError
from mxkit._files.writing import Notify, move_aside
from mxkit._operators import OPERATORS
from mxkit._operators.case import Case, specs_of
from mxkit._operators.options import as_flags
from mxkit._run.build import Builder
from mxkit._run.processes import Finished, run_program
from mxkit._run.qemu import cpu_option, find_qemu
from mxkit._run.sources import KernelType, kernel_types

_FAULTY_KERNEL = 3
"""The runtime's exit status when it wrote the outputs but saw the kernel break its contract."""


class KernelCrash(MxkitError):
    """The ELF started and did not finish well."""

    def __init__(self, message: str, hung: bool = False) -> None:
        super().__init__(message)
        self.hung = hung


@dataclass(frozen=True)
class Machine:
    """How to run. Field names are the command line's options."""

    pe: int = 1
    vlen: int = 256
    platform: str = "user"
    backend: str = "rvv"
    elf: str | None = None
    launcher: str | None = None
    qemu: str | None = None
    compiler_dir: str | None = None
    timeout: float | None = None
    memory: int = 1024
    """MiB, on bare metal."""
    no_checks: bool = False
    undisturbed: bool = False
    """Leave agnostic tail and mask lanes as they were, instead of setting them to ones."""

    @property
    def builder(self) -> Builder:
        return Builder(self.platform, self.backend, self.compiler_dir)

    @property
    def needs_built_in(self) -> bool:
        return self.elf is None and (self.launcher is None or "{elf}" in self.launcher)

    def check_elf(self) -> None:
        """A launcher may take any kind of image; QEMU takes an ELF."""
        if self.elf is None:
            return
        if not os.path.isfile(self.elf):
            raise MxkitError(f"--elf {self.elf}: no such file")
        with open(self.elf, "rb") as stream:
            start = stream.read(20)
        if self.launcher is None and (start[:4], start[18:]) != (b"\x7fELF", b"\xf3\0"):
            raise MxkitError(f"--elf {self.elf} is not an ELF for RISC-V")

    def flags(self) -> list[str]:
        """The options that differ from the defaults."""
        defaults = asdict(Machine())
        return as_flags(
            {
                name.replace("_", "-"): value
                for name, value in asdict(self).items()
                if value != defaults[name]
            }
        )

    def anchored(self) -> "Machine":
        """With paths that hold from any directory."""
        paths = {
            name: path for name in ("elf", "compiler_dir", "qemu") if (path := getattr(self, name))
        }
        absolute = {
            name: os.path.abspath(path)
            for name, path in paths.items()
            if name != "qemu" or os.sep in path
        }
        return replace(self, **absolute)


def built_in_type(case: Case) -> KernelType:
    operator = OPERATORS[case.operator]
    if lacking := operator.lacking(case.recipe):
        raise MxkitError(
            f"the built-in kernels lack {' '.join(as_flags(lacking))}; only golden has it. "
            "Run your own with --elf, or give `compare` a dump"
        )
    keys = operator.type_keys(case.recipe, len(case.inputs["data"].shape))
    return next(kind for kind in kernel_types().values() if kind.serves(case.operator, keys))


def _argument(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (
        f"0x{struct.unpack('<I', struct.pack('<f', value))[0]:08x}"
        if isinstance(value, float)
        else str(value)
    )


def elf_arguments(case: Case, machine: Machine) -> list[str]:
    values: dict[str, Any] = (
        {"op": case.operator}
        | case.recipe
        | OPERATORS[case.operator].dimensions(case.recipe, specs_of(case.inputs))
    )
    values |= {"pe": machine.pe, "checks": "off" if machine.no_checks else "on"}
    return [f"{key}={_argument(value)}" for key, value in values.items()]


def find_elf(case: Case, machine: Machine) -> Path | None:
    if machine.needs_built_in:
        return machine.builder.build(built_in_type(case).name)
    machine.check_elf()
    return Path(machine.elf).absolute() if machine.elf else None


def _launcher_command(
    launcher: str, elf: Path | None, directory: Path, arguments: list[str]
) -> list[str]:
    try:
        template = shlex.split(launcher)
    except ValueError as error:
        raise MxkitError(f"--launcher cannot be split into words: {error}") from None
    if not template:
        raise MxkitError("--launcher is empty")
    words: list[str] = []
    for word in template:
        filled = (
            word.replace("{args}", " ".join(arguments))
            .replace("{elf}", str(elf))
            .replace("{dir}", str(directory.absolute()))
        )
        words += arguments if word == "{args}" else [filled]
    # The command runs in the case's directory, but a relative program was meant from here.
    if os.sep in words[0] and os.path.isfile(words[0]):
        words[0] = os.path.abspath(words[0])
    return words


def command_for(
    machine: Machine, elf: Path | None, directory: Path, arguments: list[str]
) -> list[str]:
    if machine.launcher is not None:
        return _launcher_command(machine.launcher, elf, directory, arguments)
    qemu = find_qemu(machine.platform, machine.qemu)
    cpu = ["-cpu", cpu_option(qemu, machine.platform, machine.vlen, ones=not machine.undisturbed)]
    if machine.platform == "user":
        return [qemu, *cpu, str(elf), *arguments]
    board = ["-M", "virt", "-smp", str(machine.pe), "-m", f"{machine.memory}M", "-bios", "none"]
    quiet = ["-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none"]
    return [
        qemu,
        *cpu,
        *board,
        *quiet,
        "-semihosting",
        "-kernel",
        str(elf),
        "-append",
        " ".join(arguments),
    ]


def work_of(case: Case) -> int:
    """Elements, or multiply-adds."""
    sizes = OPERATORS[case.operator].dimensions(case.recipe, specs_of(case.inputs))
    return int(math.prod(sizes[name] for name in ("mnk" if "k" in sizes else ("rows", "columns"))))


def time_limit(case: Case, machine: Machine) -> float:
    """Generous for QEMU: the default grows with the work."""
    return machine.timeout or (600 if machine.launcher else 20) + 2e-5 * work_of(case)


def _crash(finished: Finished, program: str, limit: float) -> KernelCrash:
    if finished.status is None:
        message = f"a hang: the run timed out after {limit:.3g} s (--timeout changes the limit)"
    else:
        message = f"{os.path.basename(program)} {finished.ending()}"
    if "has no kernel for" in finished.output:
        message += "; if your kernel serves one value of an option, give that option too"
    return KernelCrash(f"{message}\n{finished.output}".strip(), hung=finished.status is None)


def execute(
    case: Case, directory: Path, machine: Machine, notify: Notify, elf: Path | None = None
) -> list[str]:
    """Leaves this run's outputs in the directory, and returns the faults that the runtime saw."""
    names = [file_name(name, "output") for name in case.golden]
    if machine.needs_built_in:
        built_in_type(case)
    clear_outputs(directory, names, notify)
    command = command_for(
        machine, elf or find_elf(case, machine), directory, elf_arguments(case, machine)
    )
    limit = time_limit(case, machine)
    record_run(directory, [], asdict(machine.anchored()))
    try:
        finished = run_program(command, limit, directory)
        faults = [
            line.removeprefix("fault: ")
            for line in finished.output.splitlines()
            if line.startswith("fault: ")
        ]
        if finished.status != 0 and not (finished.status == _FAULTY_KERNEL and faults):
            raise _crash(finished, command[0], limit)
        if missing := [name for name in names if not (directory / name).is_file()]:
            raise KernelCrash(
                f"the run ended without writing {', '.join(missing)}\n{finished.output}".strip()
            )
    except BaseException:
        # What a failed run left may look whole, and may be a launcher's only copy.
        for path in (directory / name for name in names if (directory / name).exists()):
            notify(f"the failed run's {path.name} is now {move_aside(path).name}")
        raise
    record_run(directory, names, asdict(machine.anchored()), faults)
    return faults
