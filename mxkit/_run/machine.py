"""Where and how a kernel runs."""

import math
import os
from dataclasses import dataclass, replace
from typing import Any, Self

from mxkit._errors import MxkitError
from mxkit._golden.choices import Choice
from mxkit._golden.options import Given, Option, choice, number, whole
from mxkit._golden.records import Record, setting
from mxkit._wording import as_words, spell


class Platform(Choice):
    USER = "user", "Linux, under qemu-user"
    BAREMETAL = "baremetal", "no operating system"


class Backend(Choice):
    RVV = "rvv", "the vector kernels"
    SCALAR = "scalar", "their scalar twins"


def _vlen(value: object) -> int:
    if str(value).strip() not in [str(1 << power) for power in range(7, 17)]:
        raise ValueError("a power of two from 128 on")
    return int(str(value))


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


PE = number("pe", 1, whole(1, 64), "how many PEs, from 1 to 64")
VLEN = number("vlen", 256, _vlen, "bits in a vector register")
_TIMEOUT: Option[float | None] = number(
    "timeout", None, _seconds, "seconds for each run; by default it grows with the case"
)


@dataclass(frozen=True)
class Machine(Record):
    pe: int = setting(PE)
    vlen: int = setting(VLEN)
    platform: Platform = setting(choice("platform", Platform, "what the ELF runs on"))
    backend: Backend = setting(choice("backend", Backend, "which built-in kernels"))
    elf: str | None = setting(_text("elf", "FILE", "your own ELF instead of a built-in kernel"))
    launcher: str | None = setting(
        _text("launcher", "CMD", "runs instead of QEMU, with {elf}, {dir} and {args} filled in")
    )
    qemu: str | None = setting(
        _text("qemu", "FILE", "the emulator for the platform; by default $QEMU, then PATH")
    )
    compiler_dir: str | None = setting(
        _text(
            "compiler-dir", "DIR", "holds clang++ 19 or later; by default $COMPILER_DIR, then PATH"
        )
    )
    timeout: float | None = setting(_TIMEOUT)
    memory: int = setting(number("memory", 1024, whole(16, 1 << 20), "MiB, on bare metal"))
    no_checks: bool = setting(
        Option("no-checks", False, "skip the runtime's further runs, for slow simulators")
    )
    undisturbed: bool = setting(
        Option("undisturbed", False, "do not set agnostic tail and mask lanes to ones")
    )

    @classmethod
    def parse(cls, given: Given) -> Self:
        """None stands for an option's default."""
        return super().parse({name: value for name, value in given.items() if value is not None})

    @property
    def needs_build(self) -> bool:
        """Whether mxkit supplies the ELF."""
        return self.elf is None and (self.launcher is None or "{elf}" in self.launcher)

    def check_elf(self) -> None:
        """A launcher may take any kind of image; QEMU takes an ELF."""
        if self.elf is None:
            return
        if not os.path.isfile(self.elf):
            raise MxkitError(f"{spell('elf', self.elf)}: no such file")
        with open(self.elf, "rb") as stream:
            start = stream.read(20)
        if self.launcher is None and (start[:4], start[18:]) != (b"\x7fELF", b"\xf3\0"):
            raise MxkitError(f"{spell('elf', self.elf)} is not an ELF for RISC-V")

    def flags(self) -> list[str]:
        """The options that differ from the defaults."""
        return as_words(self.changes_from(Machine()))

    def anchored(self) -> "Machine":
        """With paths that hold from any directory."""
        on_path = self.qemu is None or os.sep not in self.qemu
        return replace(
            self,
            elf=self.elf and os.path.abspath(self.elf),
            compiler_dir=self.compiler_dir and os.path.abspath(self.compiler_dir),
            qemu=self.qemu if on_path else os.path.abspath(str(self.qemu)),
        )
