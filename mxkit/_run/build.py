"""Building ELFs, through the same `Makefile.common` that users include."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._files.writing import locked
from mxkit._run.processes import Finished, cpu_count, run_program
from mxkit._run.sources import build_root

PLATFORMS = ("user", "baremetal")
_HANDED_ON = ("BUILD_DIR", "BOARD_DIR", "MARCH", "CXXFLAGS", "LDFLAGS")
"""Make variables, taken from MXKIT_<name>: the plain names may be meant for another project."""


@dataclass(frozen=True)
class Builder:
    platform: str = "user"
    backend: str = "rvv"
    compiler_dir: str | None = None

    def _variables(self) -> dict[str, str]:
        variables = {"PLATFORM": self.platform, "BACKEND": self.backend, "BUILD_DIR": "build"}
        variables |= {
            name: value for name in _HANDED_ON if (value := os.environ.get(f"MXKIT_{name}"))
        }
        if chosen := self.compiler_dir or os.environ.get("COMPILER_DIR"):
            variables["COMPILER_DIR"] = os.path.abspath(chosen)
            # Runs with different compilers must not replace each other's ELFs.
            variables["BUILD_DIR"] += (
                "/compiler-" + hashlib.sha256(variables["COMPILER_DIR"].encode()).hexdigest()[:8]
            )
        return variables

    def _relative(self, name: str) -> str:
        folder = self.platform + ("-scalar" if self.backend == "scalar" else "")
        return f"{self._variables()['BUILD_DIR']}/{folder}/{name}.elf"

    def make(self, *goals: str) -> Finished:
        if shutil.which("make") is None:
            raise MxkitError("make is not installed: apt-get install make")
        variables = self._variables()
        words = [
            "make",
            "-s",
            "-k",
            f"-j{cpu_count()}",
            "-f",
            "Makefile.common",
            *(f"{name}={value}" for name, value in variables.items()),
            *goals,
        ]
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", *_HANDED_ON)
        }
        with locked(build_root() / variables["BUILD_DIR"]):
            return run_program(words, 3600, build_root(), inherited)

    def build(self, name: str) -> Path:
        finished = self.make(self._relative(name))
        if finished.status != 0:
            lines = [
                line
                for line in finished.output.splitlines()
                if not line.lstrip().startswith(("CXX ", "LINK "))
            ]
            raise MxkitError(
                f"cannot build {name}:\n" + "\n".join(list(dict.fromkeys(lines))[-25:])
            )
        return build_root() / self._relative(name)

    def build_all(self, names: Sequence[str]) -> dict[str, Path | MxkitError]:
        """Each ELF, or why it could not be built."""
        if self.make(*map(self._relative, names)).status == 0:
            return {name: build_root() / self._relative(name) for name in names}
        results: dict[str, Path | MxkitError] = {}
        for name in names:
            try:
                results[name] = self.build(name)
            except MxkitError as error:
                results[name] = error
        return results
