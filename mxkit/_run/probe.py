"""What this machine can build and run, found by trying."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mxkit._cases.directory import save_case
from mxkit._cases.generate import generate
from mxkit._errors import MxkitError
from mxkit._operators import OPERATORS
from mxkit._operators.case import Case
from mxkit._run.build import Builder
from mxkit._run.check import check
from mxkit._run.execute import Machine
from mxkit._run.processes import run_program
from mxkit._run.qemu import find_qemu, user_cpu, why_not_running
from mxkit._run.sources import KernelType, kernel_types

Answer = dict[str, Any]
"""`ok`, and either a `detail` or a `reason` and a `remedy`."""

_COMPILER_REMEDY = (
    "apt-get install make clang-19 lld-19 g++-riscv64-linux-gnu, or give --compiler-dir"
)
_QEMU_REMEDY = "apt-get install qemu-user (7.2 or later), or give --qemu"
_SET_E16, _SET_E32 = 0x0C8072D7, 0x0D0072D7  # vsetvli t0, zero, e16 or e32, m1, ta, ma
_EXTENSIONS = {
    "v": ("", (_SET_E32, 0x02001057)),  # vfadd.vv
    "zba": ("", (0x20002033,)),  # sh1add
    "zbb": ("", (0x40007033,)),  # andn
    "zfh": (",Zfh=true", (0x04000053,)),  # fadd.h
    "zvfh": (",zfh=true,zvfh=true", (_SET_E16, 0x02001057)),  # vfadd.vv
    "zvfbfmin": (",zvfbfmin=true", (_SET_E16, 0x4A069157)),  # vfwcvtbf16.f.f.v
    "zvbb": (",zvbb=true", (_SET_E32, 0x4A062057)),  # vclz.v
}
"""The CPU options that may be needed to turn each on, and instructions that only it has."""


def _attempt(remedy: str, action: Callable[..., str], *arguments: object) -> Answer:
    try:
        return {"ok": True, "detail": action(*arguments)}
    except (MxkitError, OSError) as error:
        lines = str(error).splitlines()
        return {
            "ok": False,
            "reason": " ".join(
                [lines[0], *[line for line in lines[1:] if "error" in line or "***" in line][:1]]
            ),
            "remedy": remedy,
        }


def _version(program: str) -> str:
    finished = run_program([program, "--version"], 20)
    if finished.status != 0:
        raise MxkitError(f"{program} --version {finished.ending()}")
    return f"{program}: {finished.output.partition(chr(10))[0]}"


def _compiler(builder: Builder) -> str:
    builder.build("yardstick")
    return _version(builder.make("mxkit-compiler").output)


def _emulator(given: str | None) -> str:
    qemu = find_qemu("user", given)
    user_cpu(qemu, 128)
    return _version(qemu)


def _vlen(given: str | None, vlen: int) -> str:
    return f"-cpu {user_cpu(find_qemu('user', given), vlen)}"


def _extension(given: str | None, name: str) -> str:
    qemu = find_qemu("user", given)
    switch, instructions = _EXTENSIONS[name]
    for options in dict.fromkeys(("", switch, switch.lower())):
        if (
            reason := why_not_running(qemu, user_cpu(qemu, 128) + options, 128, instructions)
        ) is None:
            return f"with {options[1:]}" if options else "runs"
    raise MxkitError(reason)


def _sample(kind: KernelType) -> Case:
    plan = OPERATORS[kind.operator].plan(kind.row)
    return generate({"op": kind.operator} | plan.kernels[0] | plan.situations[0])


def _golden(kind: KernelType) -> str:
    return f"made {', '.join(_sample(kind).golden)}"


def _serves(kind: KernelType, machine: Machine, elf: Path | MxkitError | None = None) -> str:
    if isinstance(elf, MxkitError):
        raise elf
    case = _sample(kind)
    with tempfile.TemporaryDirectory(prefix="mxkit-") as scratch:
        save_case(case, Path(scratch), lambda _: None)
        verdict = check(case, Path(scratch), machine, elf)
    if verdict.status != "pass":
        raise MxkitError(verdict.detail)
    return "built, ran and matched golden"


def _implementations(machine: Machine, blocker: Answer | None) -> dict[str, Answer]:
    if blocker is not None:
        return dict.fromkeys(kernel_types(), blocker)
    elves = machine.builder.build_all(list(kernel_types()))
    return {
        name: _attempt(f"mxkit run --type {name} shows more", _serves, kind, machine, elves[name])
        for name, kind in kernel_types().items()
    }


def probe(compiler_dir: str | None = None, qemu: str | None = None) -> dict[str, Any]:
    """The tools, the VLENs and ISA extensions that run, and what can serve each TYPE.

    Each answer is a dict with `ok`, and a `detail` or else a `reason` and a `remedy`. A missing or
    broken tool raises nothing. The first call builds every TYPE, which takes a minute or two.
    """
    tools = {
        "compiler": _attempt(_COMPILER_REMEDY, _compiler, Builder(compiler_dir=compiler_dir)),
        "emulator": _attempt(_QEMU_REMEDY, _emulator, qemu),
    }
    blocker = next((answer for answer in tools.values() if not answer["ok"]), None)
    board = Machine(pe=2, platform="baremetal", compiler_dir=compiler_dir)
    first = next(iter(kernel_types().values()))
    tools["baremetal"] = blocker or _attempt(
        "apt-get install qemu-system-misc", _serves, first, board
    )
    served = {
        backend: _implementations(
            Machine(backend=backend, compiler_dir=compiler_dir, qemu=qemu), blocker
        )
        for backend in ("rvv", "scalar")
    }
    types = {}
    for name, kind in kernel_types().items():
        kernels = OPERATORS[kind.operator].plan(kind.row).kernels
        types[name] = {
            "operator": kind.operator,
            "options": {
                key: list(dict.fromkeys(kernel[key] for kernel in kernels)) for key in kernels[0]
            },
            "golden": _attempt("reinstall mxkit", _golden, kind),
        } | {backend: answers[name] for backend, answers in served.items()}
    newer = "a newer QEMU may have it; the kernels need only v"
    return {
        "tools": tools,
        "vlens": {
            str(vlen): _attempt(_QEMU_REMEDY, _vlen, qemu, vlen) for vlen in (128, 256, 512, 1024)
        },
        "extensions": {name: _attempt(newer, _extension, qemu, name) for name in _EXTENSIONS},
        "types": types,
    }
