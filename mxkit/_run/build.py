"""Building ELFs, through the same `Makefile.common` that users include."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._files.writing import Staged, locked
from mxkit._run.kernel_types import KernelType
from mxkit._run.machine import Backend, Machine, Platform, anchored_program
from mxkit._run.processes import Finished, Watch, cpu_count, run_program
from mxkit._run.sources import build_root
from mxkit._wording import progress, spell

_PLUGIN = "plugin"
"""The program that stands for a plugin's driver."""
_FOR_ANY_PLATFORM = ("BUILD_DIR", "CXXFLAGS", "LDFLAGS")
_HANDED_ON = (*_FOR_ANY_PLATFORM, "BOARD_DIR", "MARCH", "MABI")
"""Make variables, taken from MXKIT_<name>: the plain names may be meant for another project."""


def _short_hash(path: object) -> str:
    return hashlib.sha256(os.fsencode(str(path))).hexdigest()[:8]


def _link_reporter(total: int) -> Watch:
    """A first build takes minutes, and would look like a hang."""
    reported = 0

    def watch(printed: bytes) -> None:
        nonlocal reported
        if (linked := printed.count(b"  LINK ")) > reported:
            progress(f"built {linked} of {total}")
        reported = linked

    return watch


@dataclass(frozen=True)
class Builder:
    platform: Platform = Platform.USER
    backend: Backend = Backend.RVV
    compiler_dir: str | None = None
    plugin_source: Path | None = None
    compiler: str | None = None
    march: str | None = None

    @staticmethod
    def of(machine: Machine) -> "Builder":
        return Builder(
            machine.platform,
            machine.backend,
            machine.compiler_dir,
            compiler=machine.compiler,
            march=machine.chosen_march,
        )

    def _variables(self) -> dict[str, str]:
        variables = {
            "PLATFORM": str(self.platform),
            "BACKEND": str(self.backend),
            "BUILD_DIR": "build",
        }
        names = _FOR_ANY_PLATFORM if self.platform is Platform.HOST else _HANDED_ON
        variables |= {name: value for name in names if (value := os.environ.get(f"MXKIT_{name}"))}
        # Runs with different compilers or cores must not replace each other's ELFs.
        if chosen := self.compiler_dir or os.environ.get("COMPILER_DIR"):
            variables["COMPILER_DIR"] = os.path.abspath(chosen)
            variables["BUILD_DIR"] += f"/compiler-{_short_hash(variables['COMPILER_DIR'])}"
        if chosen := anchored_program(self.compiler or os.environ.get("MXKIT_COMPILER")):
            variables["COMPILER"] = chosen
            variables["BUILD_DIR"] += f"/compiler-{_short_hash(chosen)}"
        if self.march:
            # Whoever sets both variables has given that core its place.
            if self.march != variables.get("MARCH") or not os.environ.get("MXKIT_BUILD_DIR"):
                variables["BUILD_DIR"] += f"/{self.march}"
            variables["MARCH"] = self.march
        if self.plugin_source:
            variables["BUILD_DIR"] += f"/plugin-{_short_hash(self.plugin_source)}"
            variables["VPATH"] = variables["BUILD_DIR"]
        return variables

    def _relative(self, name: str) -> str:
        folder = f"{self.platform}{'-scalar' * (self.backend is Backend.SCALAR)}"
        return f"{self._variables()['BUILD_DIR']}/{folder}/{name}.elf"

    def make(self, *goals: str, watch: Watch | None = None) -> Finished:
        if shutil.which("make") is None:
            raise MxkitError("make is not installed: apt-get install make")
        variables = self._variables()
        settings = (f"{name}={value}" for name, value in variables.items())
        words = ["make", "-s", "-k", f"-j{cpu_count()}", "-f", "Makefile.common", *settings, *goals]
        withheld = "MAKEFLAGS", "MFLAGS", "MAKELEVEL", *_HANDED_ON
        inherited = {name: value for name, value in os.environ.items() if name not in withheld}
        with locked(folder := build_root() / variables["BUILD_DIR"]):
            # Make cannot name a file whose path has a space in it, but the compiler can.
            if self.plugin_source and not (stand_in := folder / f"{_PLUGIN}.cpp").exists():
                Staged(stand_in, [b'#include "%s"\n' % bytes(self.plugin_source)]).publish()
            return run_program(words, 3600, build_root(), inherited, watch=watch)

    def build(self, name: str) -> Path:
        finished = self.make(self._relative(name))
        if finished.status != 0:
            lines = dict.fromkeys(finished.output.splitlines())
            errors = [line for line in lines if not line.lstrip().startswith(("CXX ", "LINK "))]
            heading = f"cannot build {self.plugin_source or name}:"
            raise MxkitError("\n".join([heading, *errors[-25:]]))
        return build_root() / self._relative(name)

    def build_type(self, kind: KernelType) -> Path:
        if (operator := kind.operator).in_tree:
            return self.build(kind.name)
        if operator.driver_source is None:
            raise MxkitError(
                f"{operator.name} declares no driver to build; give {spell('elf')} or "
                f"{spell('launcher')}"
            )
        if not operator.driver_source.is_file():
            raise MxkitError(f"the driver of {operator.name}, {operator.driver_source}, is missing")
        return replace(self, plugin_source=operator.driver_source).build(_PLUGIN)

    def build_types(self, kinds: Sequence[KernelType]) -> dict[str, Path | MxkitError]:
        """Each ELF by its TYPE's name, or why it could not be built."""
        ours = {kind.name: self._relative(kind.name) for kind in kinds if kind.operator.in_tree}
        results: dict[str, Path | MxkitError] = {}
        if ours and self.make(*ours.values(), watch=_link_reporter(len(ours))).status == 0:
            results |= {name: build_root() / path for name, path in ours.items()}
        for kind in kinds:
            try:
                results[kind.name] = results.get(kind.name) or self.build_type(kind)
            except MxkitError as error:
                results[kind.name] = error
        return results
