"""Debian's unchanged llama.cpp, run from unpacked packages, with or without the back end."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build/ggml"
AVX2_BUILD = "haswell"
"""ggml's name for its CPU back end for AVX2 and nothing later."""

Words = Sequence[str | Path | int]


def output_of(words: Words) -> str:
    """Without the settings of the Make that runs this."""
    environment = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    command = list(map(str, words))
    printed = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    return printed.strip()


@cache
def fetched(what: str) -> Path:
    return Path(output_of(["scripts/fetch-ggml", what]))


def build_back_end(architecture: str, *settings: str) -> Path:
    make = ["make", "-s", f"-j{os.cpu_count()}", "-f", "examples/ggml/Makefile"]
    make += [f"GGML_DIR={fetched('source')}", f"BUILD_DIR={WORK.relative_to(ROOT)}"]
    if architecture == "riscv64":
        clang = output_of(["sh", "drivers/find-compiler.sh", "clang"]).removeprefix("clang ")
        make += [f"CXX={clang} --target=riscv64-linux-gnu", "LDFLAGS=-fuse-ld=lld"]
    return Path(output_of([*make, *settings]))


@dataclass(frozen=True)
class Llama:
    architecture: str = "amd64"
    back_end: Path | None = None
    cpu_build: str = "*"
    """Which of ggml's CPU back ends it may choose from."""
    emulated_cpu: str | None = None
    """QEMU's `-cpu`. RISC-V needs one."""

    @property
    def libraries(self) -> Path:
        machine = "x86_64" if self.architecture == "amd64" else self.architecture
        return fetched(self.architecture) / f"usr/lib/{machine}-linux-gnu"

    def _folder(self) -> Path:
        """ggml looks for its CPU back ends in the current directory."""
        folder = WORK / f"cpu-{self.architecture}-{self.cpu_build.replace('*', 'any')}"
        folder.mkdir(exist_ok=True)
        for library in self.libraries.glob(f"ggml/*/libggml-cpu-{self.cpu_build}.so"):
            output_of(["ln", "-sf", library, folder])
        return folder

    def program(self, name: str) -> Path:
        place = "bin" if name.startswith("llama-") else f"libexec/{self.libraries.name}/ggml"
        return fetched(self.architecture) / "usr" / place / name

    def run(
        self, program: Path, *words: str | Path | int, environment: Mapping[str, str] = {}
    ) -> subprocess.CompletedProcess[str]:
        """Raises an error, with the end of what it printed, unless it succeeds."""
        machine = self.libraries.name.partition("-")[0]
        emulator = [f"qemu-{machine}", "-cpu", self.emulated_cpu] if self.emulated_cpu else []
        loader = next(self.libraries.glob("ld-linux-*.so.*"))
        search = ["--library-path", f"{self.libraries}:{self.libraries}/llama"]
        chosen = {"GGML_BACKEND_PATH": str(self.back_end)} if self.back_end else {}
        finished = subprocess.run(
            list(map(str, [*emulator, loader, *search, program, *words])),
            cwd=self._folder(),
            env={"PATH": os.environ["PATH"], **chosen, **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if finished.returncode != 0:
            printed = f"{finished.stdout[-3000:]}{finished.stderr[-3000:]}"
            raise RuntimeError(f"{program.name} ended with {finished.returncode}:\n{printed}")
        return finished


def cpu_build_in(printed: str) -> str:
    """The CPU back end that a program says it loaded."""
    return str(re.findall(r"loaded CPU backend from \S*libggml-cpu-(\w+)", printed)[0])


def build_program(source: Path) -> Path:
    """For `Llama.run` on amd64, which has the newer C library that ggml was built with."""
    program = WORK / source.stem
    flags = ["-std=c++20", "-O2", "-march=x86-64-v3", "-Ikernels", f"-I{fetched('source')}/include"]
    libraries = [Llama().libraries / f"lib{name}.so.0" for name in ("ggml", "ggml-base")]
    linking = "-Wl,--unresolved-symbols=ignore-in-shared-libs"
    output_of([os.environ.get("CXX", "g++"), *flags, source, *libraries, linking, "-o", program])
    return program
