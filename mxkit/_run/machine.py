"""Where and how a kernel runs."""

import math
import os
from dataclasses import dataclass, replace
from typing import Any, Self

from mxkit._errors import MxkitError
from mxkit._golden.choices import Choice
from mxkit._options.option import Given, Option, choice, number, optional, whole
from mxkit._options.record import Record, setting
from mxkit._run.host import has_avx2, is_x86_64
from mxkit._run.profile import Profile
from mxkit._wording import as_words, spell


class Platform(Choice):
    USER = "user", "Linux, under qemu-user"
    BAREMETAL = "baremetal", "no operating system"
    HOST = "host", "this x86-64 machine, with no emulator"


class Backend(Choice):
    RVV = "rvv", "the vector kernels, which on the host are those for AVX2"
    SCALAR = "scalar", "plain C++ that gives the same bytes"


def _vlen(value: object) -> int:
    if str(value).strip() not in [str(1 << power) for power in range(6, 17)]:
        raise ValueError("a power of two from 64 on")
    return int(str(value))


def _march(value: object) -> str:
    Profile.parse(str(value))
    return str(value)


def _seconds(value: Any) -> float:
    try:
        seconds = float(value)
    except (ValueError, TypeError):
        seconds = math.nan
    if not 0 < seconds < 1e8:
        raise ValueError("a positive number of seconds")
    return seconds


def _text(name: str, metavar: str, text: str) -> Option[str | None]:
    return Option(name, None, text, metavar=metavar)


def anchored_program(name: str | None) -> str | None:
    """A bare name is left to be looked up."""
    return os.path.abspath(name) if name and os.sep in name else name


PE = number("pe", 1, whole(1, 64), "how many PEs (threads or harts) share the work, from 1 to 64")
VLEN = number("vlen", 256, _vlen, "bits in a vector register")
_TIMEOUT = optional(
    "timeout", "seconds for each run; by default it grows with the case", _seconds, "N"
)
_MARCH = optional(
    "march",
    "the core to build for and to emulate; by default $MXKIT_MARCH, then rv64gcv",
    _march,
    "ISA",
)
_LEAST_FOR_V = 128
LONGEST_VLEN = 1024
_MOST_MIB_ON_RV32 = 2048
"""QEMU's board has its memory from 2 GiB up."""
_ONLY_FOR_RISC_V = ("vlen", "qemu", "march", "memory", "undisturbed", "other-vl")
_ELF_MACHINES = {"RISC-V": b"\xf3\0", "x86-64": b"\x3e\0"}


@dataclass(frozen=True)
class Machine(Record):
    pe: int = setting(PE)
    vlen: int = setting(VLEN)
    platform: Platform = setting(choice("platform", Platform, "what the ELF runs on"))
    backend: Backend = setting(choice("backend", Backend, "which built-in kernels"))
    elf: str | None = setting(_text("elf", "FILE", "your own ELF instead of a built-in kernel"))
    launcher: str | None = setting(
        _text("launcher", "CMD", "a command to run in QEMU's place, with {elf}, {dir} and {args}")
    )
    qemu: str | None = setting(
        _text("qemu", "FILE", "the emulator for the platform; by default $QEMU, then PATH")
    )
    compiler_dir: str | None = setting(
        _text(
            "compiler-dir", "DIR", "the compiler's directory; by default $COMPILER_DIR, then PATH"
        )
    )
    compiler: str | None = setting(
        _text("compiler", "NAME", "clang, gcc or a program; by default $MXKIT_COMPILER, then any")
    )
    march: str | None = setting(_MARCH)
    timeout: float | None = setting(_TIMEOUT)
    memory: int = setting(
        number("memory", 1024, whole(16, 1 << 20), "the memory of a bare-metal machine, in MiB")
    )
    no_checks: bool = setting(
        Option("no-checks", False, "run the kernel once, without checks, for slow simulators")
    )
    undisturbed: bool = setting(
        Option("undisturbed", False, "QEMU leaves agnostic lanes alone, and sets none to ones")
    )
    other_vl: bool = setting(
        Option("other-vl", False, "vsetvl splits a loop's last two strips evenly, as RVV allows")
    )

    @classmethod
    def parse(cls, given: Given) -> Self:
        """None stands for an option's default."""
        machine = super().parse({name: value for name, value in given.items() if value is not None})
        if machine.platform is Platform.HOST:
            machine._check_host()
        elif given.get("vlen") is None:
            return replace(machine, vlen=max(machine.vlen, machine.profile.least_vlen))
        return machine

    def _check_host(self) -> None:
        host = spell("platform", Platform.HOST)
        changed = self.changes_from(Machine())
        if name := next((each for each in _ONLY_FOR_RISC_V if each in changed), None):
            raise MxkitError(f"{spell(name)} is for RISC-V, and has no effect with {host}")
        if not is_x86_64():
            raise MxkitError(
                f"{host} needs x86-64 Linux. On RISC-V Linux, give "
                f"{spell('launcher', '{elf} {args}')} instead"
            )
        if self.needs_build and self.backend is Backend.RVV and not has_avx2():
            scalar = spell("backend", Backend.SCALAR)
            raise MxkitError(f"this CPU lacks AVX2 or another part of x86-64-v3; try {scalar}")

    @property
    def on_qemu(self) -> bool:
        """Whether mxkit's own QEMU runs the ELF."""
        return self.launcher is None and self.platform is not Platform.HOST

    @property
    def needs_build(self) -> bool:
        """Whether mxkit supplies the ELF."""
        return self.elf is None and (self.launcher is None or "{elf}" in self.launcher)

    @property
    def chosen_march(self) -> str | None:
        """None for Make's default. V needs a VLEN of 128, so a shorter one implies Zve32f."""
        if self.platform is Platform.HOST:
            return None
        if not (march := self.march or os.environ.get("MXKIT_MARCH")):
            return "rv64gc_zve32f" if self.vlen < _LEAST_FOR_V else None
        return _MARCH.parse(march)

    @property
    def profile(self) -> Profile:
        """Someone's own ELF has its width, whatever `march` says."""
        profile = Profile.parse(self.chosen_march or "rv64gcv")
        if self.elf is None or not os.path.isfile(self.elf):
            return profile
        with open(self.elf, "rb") as stream:
            width = {b"\x7fELF\1": 32, b"\x7fELF\2": 64}.get(stream.read(5))
        return replace(profile, xlen=width or profile.xlen)

    def check_profile(self) -> None:
        """For mxkit's own QEMU."""
        profile = self.profile
        if self.vlen < profile.least_vlen and self.backend is Backend.RVV:
            raise MxkitError(
                f"{self.chosen_march} promises a VLEN of {profile.least_vlen} or more, not "
                f"{self.vlen}; an embedded profile such as rv64gc_zve32f does not"
            )
        # QEMU 7.2 checks this only for V, and otherwise crashes.
        if self.vlen > LONGEST_VLEN and profile.vectors != "v":
            raise MxkitError(f"QEMU runs a VLEN of at most {LONGEST_VLEN}, not {self.vlen}")
        if profile.xlen == 32 and self.platform is not Platform.BAREMETAL:
            raise MxkitError(f"rv32 needs {spell('platform', Platform.BAREMETAL)}")
        if profile.xlen == 32 and self.memory > _MOST_MIB_ON_RV32:
            raise MxkitError(
                f"{spell('memory', self.memory)} does not fit 32 bits; the most is "
                f"{_MOST_MIB_ON_RV32}"
            )

    def check_elf(self) -> None:
        """A launcher may take any kind of image; QEMU and the host take an ELF."""
        if self.elf is None:
            return
        if not os.path.isfile(self.elf):
            raise MxkitError(f"{spell('elf', self.elf)}: no such file")
        with open(self.elf, "rb") as stream:
            start = stream.read(20)
        isa = "x86-64" if self.platform is Platform.HOST else "RISC-V"
        if self.launcher is None and (start[:4], start[18:]) != (b"\x7fELF", _ELF_MACHINES[isa]):
            raise MxkitError(f"{spell('elf', self.elf)} is not an ELF for {isa}")

    def flags(self) -> list[str]:
        """The options that differ from the defaults."""
        return as_words(self.changes_from(Machine()))

    def anchored(self) -> "Machine":
        """With paths that hold from any directory."""
        return replace(
            self,
            elf=self.elf and os.path.abspath(self.elf),
            compiler_dir=self.compiler_dir and os.path.abspath(self.compiler_dir),
            compiler=anchored_program(self.compiler),
            qemu=anchored_program(self.qemu),
        )
