"""The files and lines behind the addresses in a trap's or a fault's report."""

import re
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from mxkit._run.llvm_tools import programs_named
from mxkit._run.processes import run_program

_ADDRESSES = re.compile(r"\bat pc (0x[0-9a-f]{1,16})\b(?: \(ra (0x[0-9a-f]{1,16})\))?")
_FRAME = re.compile(r"(?m)^(.+)\n(.+):([0-9]+|\?)(?: \(discriminator [0-9]+\))?$")
_LIBRARY_LEAVES = ("memcpy", "memmove", "memset", "memcmp")
_LAUNCHING_HEADER = "/mxkit/driver.hpp"


class _Frame(NamedTuple):
    function: str
    file: str
    line: int
    """0 if it is unknown."""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"in {self.function}" + f" at {place}" * (self.file != "??")


def _short(function: str) -> str:
    """Without its result, scope, template arguments and parameters."""
    name = re.split(r"[<(]", function.replace("(anonymous namespace)", ""))[0]
    return re.split(r"::| ", name)[-1].replace("operator", "a lambda") or function


@lru_cache(maxsize=64)
def _frames(elf: Path, _changed: int, address: int) -> tuple[_Frame, ...]:
    """Innermost first, through what was inlined, up to the driver's `launch`."""
    tools = programs_named("llvm-addr2line") or programs_named("riscv64-linux-gnu-addr2line")
    if not tools:
        return ()
    finished = run_program([tools[0], "-f", "-i", "-C", "-e", str(elf), hex(address)], 20)
    frames = (
        _Frame(_short(function), file, 0 if line == "?" else int(line))
        for function, file, line in _FRAME.findall(finished.output if finished.status == 0 else "")
        if function != "??"
    )
    return tuple(takewhile(lambda frame: not frame.file.endswith(_LAUNCHING_HEADER), frames))


def with_source_lines(report: str, elf: Path | None) -> str:
    """The report, and under it as much as the ELF tells of the `pc` that it names."""
    if elf is None or not elf.is_file() or (found := _ADDRESSES.search(report)) is None:
        return report
    changed = elf.stat().st_mtime_ns
    frames = _frames(elf, changed, int(found[1], 16))
    # Elsewhere ra may be left over from some earlier call.
    in_library = not frames or frames[-1].file == "??" or frames[-1].function in _LIBRARY_LEAVES
    if in_library and (return_address := int(found[2] or "0", 16)):
        frames += _frames(elf, changed, return_address - 1)
    return "\n".join([report, *(f"  {frame}" for frame in frames)])
