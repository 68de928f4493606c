"""The programs that are mutated: which lines each is made of, and building it with one changed."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from mutations import Kind, mutations

from mxkit._errors import MxkitError
from mxkit._run.build import Builder
from mxkit._run.machine import Platform
from mxkit._run.sources import SOURCES

KERNELS = SOURCES / "kernels"
WORK = SOURCES / "build/mutants"
_NOT_ARITHMETIC = re.compile(
    r"^\s*#|static_assert|Status::|status [!=]=|[!=]= nullptr (&&|\|\|)"
    r"|options\.\w+ [<>]= |check_apart|\b(array|values|elements)_at\("
)
"""Checks of arguments give a status and no bytes. The C++ tests hold those."""
_NOT_MUTATED = "checks.hpp|regions.hpp|backend.hpp|capabilities.hpp|types.hpp"


@dataclass(frozen=True)
class Program:
    types: tuple[str, ...]
    """TYPEs whose cases the first one's ELF serves."""
    sample: int
    left_to_others: str = _NOT_MUTATED
    """Files that it includes and is not the one to check."""
    beyond: "Program | None" = None
    """Likewise the lines that this one has code for, and the constants of its files."""
    platforms: tuple[Platform, ...] = (Platform.USER,)
    """A mutant is caught only if it is on each."""

    @property
    def name(self) -> str:
        return self.types[0]


_OF_PRODUCTS = (
    "matmul|decode|scale_map|geometry|scalings|tensor_scale|quantized_view|operands|code_tables"
    "|pack|panel_"
)
_BOTH = (Platform.USER, Platform.BAREMETAL)
_PRODUCT_TYPES = (
    "MATMUL_MIXED",
    "MATMUL_FP8",
    "MATMUL_MX",
    "MATMUL_NVFP4",
    "MATMUL_INT8",
    "MATMUL_TILED",
)
_PRODUCTS = Program(_PRODUCT_TYPES, 70, platforms=_BOTH)
PROGRAMS = (
    _PRODUCTS,
    Program(("MATMUL_PACKED",), 15, beyond=_PRODUCTS, platforms=_BOTH),
    Program(("MATMUL_GROUPED",), 25, r"^(?!.*matmul/(group|row_map))", platforms=_BOTH),
    Program(("PACK",), 15, beyond=_PRODUCTS, platforms=_BOTH),
    Program(("UNPACK",), 20, beyond=_PRODUCTS, platforms=_BOTH),
    Program(("NVFP4",), 55),
    Program(("DEQUANTIZE_MX", "DEQUANTIZE_NVFP4", "DEQUANTIZE_TILED"), 45),
    Program(("FP8_TILED",), 35),
    Program(("FP8_CAST",), 35),
    Program(("FP8_DOT",), 15, f"{_NOT_MUTATED}|{_OF_PRODUCTS}"),
    Program(("TAIL_CUBLAS_FP8",), 25),
    Program(("TAIL_EVEN_FP4",), 25),
    Program(("TAIL_OCP_FP8",), 12, r"^(?!.*mx/rvv_exponents\.hpp)"),
    Program(("NONTAIL_OCP_FP4",), 25),
    Program(("NONTAIL_RCEIL_FP8",), 25),
    Program(("DUAL_OCP_FP8",), 25, r"^(?!.*mx_dual/)"),
    Program(("GROUPED_TAIL_CUBLAS_FP8",), 12, r"^(?!.*mx/grouped\.hpp)"),
    Program(("GROUPED_NONTAIL_DYNAMIC_RANGE_FP4",), 18, r"^(?!.*mx/grouped\.hpp)"),
    Program(("NVFP4_ROTATED",), 25, r"^(?!.*hadamard/)"),
    Program(("TAIL_RCEIL_INT8",), 15, r"^(?!.*(rvv/encode|mx/rvv_encoders|mx/rvv_scales)\.hpp)"),
)


@dataclass(frozen=True)
class Mutant:
    program: str
    file: str
    number: int
    """The line's, from 1."""
    kind: Kind
    becomes: str

    def rank(self, seed: int) -> str:
        """Its place in the sample, which an edit to another line does not move."""
        return _digest(f"{seed} {self.program} {self.file} {self.becomes}".encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@cache
def _cache() -> Path:
    """ELFs stay until a source changes, so that trying a new pattern builds nothing."""
    files = [SOURCES / "Makefile.common", *KERNELS.rglob("*.*"), *SOURCES.glob("drivers/**/*.*")]
    return WORK / "elf" / _digest(b"".join(path.read_bytes() for path in sorted(files)))


def remove_stale_files() -> None:
    for old in {*WORK.glob("elf/*"), *WORK.glob("worker-*")} - {_cache()}:
        shutil.rmtree(old)


def _builder(flags: str) -> tuple[Builder, str]:
    folder = f"build/mutants/worker-{os.getpid()}"
    os.environ.update(
        MXKIT_BUILD_DIR=folder, MXKIT_CXXFLAGS=flags, MXKIT_LDFLAGS="-s -Wl,--build-id=none"
    )
    return Builder(), folder


def _compiled_lines(program: Program) -> dict[str, set[int]]:
    """By file, from the line table of its unoptimised assembly."""
    builder, folder = _builder("-O0 -S")
    assembly = f"{folder}/objects/rvv/{program.name}.o"
    if (finished := builder.make(assembly)).status != 0:
        raise MxkitError(finished.output)
    text = (SOURCES / assembly).read_text()
    named = re.findall(r'\.file\s+(\d+) "kernels/([^"]+)" "([^"]+)"', text)
    files = {number: f"{folder}/{name}" for number, folder, name in named}
    if not files:
        raise MxkitError(f"{assembly} has no line table")
    lines: dict[str, set[int]] = {file: set() for file in files.values()}
    for file, line in re.findall(r"\.loc\s+(\d+) (\d+)", text):
        lines.get(files.get(file, ""), set()).add(int(line))
    return {file: found | _assembly_lines(file, found) for file, found in lines.items()}


def _assembly_lines(file: str, compiled: set[int]) -> set[int]:
    """Those in the raw string of each compiled `asm`, which the line table counts as its first."""
    text = (KERNELS / file).read_text()
    spans = (
        [text.count("\n", 0, at) + 1 for at in found.span()]
        for found in re.finditer(r'asm volatile\([^"]*R"\(.*?\)"', text, re.DOTALL)
    )
    return {line for first, last in spans if first in compiled for line in range(first, last)}


def candidates(program: Program) -> Iterator[Mutant]:
    """Changes to the lines that it has code for, and to the constants of the same files."""
    elsewhere = _compiled_lines(program.beyond) if program.beyond else {}
    for file, compiled in sorted(_compiled_lines(program).items()):
        if re.search(program.left_to_others, file):
            continue
        for number, line in enumerate((KERNELS / file).read_text().splitlines(), 1):
            if number in elsewhere.get(file, ()):
                continue
            is_constant = file not in elsewhere and re.search(r"constexpr [\w:<>]+ \w+ = ", line)
            if (number in compiled or is_constant) and not _NOT_ARITHMETIC.search(line):
                for kind, changed in mutations(line):
                    yield Mutant(program.name, file, number, kind, changed.strip())


def elf_for(platform: Platform, elf: Path) -> Path:
    return elf if platform is Platform.USER else elf.with_suffix(f".{platform}")


def build(program: Program, mutant: Mutant | None) -> Path | None:
    """The ELF for Linux, or None if it does not compile. `elf_for` has the others."""
    elf = _cache() / _digest(repr((program.name, mutant)).encode())
    if not elf.exists():
        elf.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=WORK) as overlay:
            if mutant:
                lines = (KERNELS / mutant.file).read_text().splitlines()
                lines[mutant.number - 1] = mutant.becomes
                (changed := Path(overlay, mutant.file)).parent.mkdir(parents=True)
                changed.write_text("\n".join([*lines, ""]))
            builder, _ = _builder(f"-w -iquote {os.path.relpath(overlay, SOURCES)}")
            try:
                for platform in reversed(program.platforms):
                    built = replace(builder, platform=platform).build(program.name)
                    built.replace(elf_for(platform, elf))
            except MxkitError:
                if mutant is None:
                    raise
                elf.touch()
    return elf if elf.stat().st_size else None
