"""Finding QEMU, and the spelling of its CPU options that really gives the VLEN asked for."""

import os
import shutil
import struct
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._run.machine import Platform
from mxkit._run.processes import run_program
from mxkit._wording import spell

_PROGRAMS = {
    Platform.USER: ("qemu-riscv64", "qemu-user"),
    Platform.BAREMETAL: ("qemu-system-riscv64", "qemu-system-misc"),
}
_CPU_SPELLINGS = ("rv64,v=true,vext_spec=v1.0", "rv64,v=true", "max")
FILL_WITH_ONES = ",rvv_ta_all_1s=true,rvv_ma_all_1s=true"

_EXIT_WITH_VLEN_OVER_128 = (
    0xC2202573,  # csrr a0, vlenb
    0x00455513,  # srli a0, a0, 4
    0x04050513,  # addi a0, a0, 64
    0x05D00893,  # li a7, 93 (exit)
    0x00000073,  # ecall
)


def find_qemu(platform: Platform, given: str | None) -> str:
    name, package = _PROGRAMS[platform]
    chosen = given or os.environ.get("QEMU")
    found = shutil.which(chosen) if chosen else shutil.which(name) or shutil.which(f"{name}-static")
    if found is None:
        raise MxkitError(
            f"cannot find {chosen or name}: apt-get install {package}, or give {spell('qemu')}"
        )
    return os.path.abspath(found)


def _tiny_elf(instructions: Sequence[int]) -> bytes:
    """A Linux program of just these instructions, so that QEMU can be tried without a compiler."""
    base, headers = 0x10000, 64 + 56
    code = struct.pack(f"<{len(instructions)}I", *instructions)
    size = headers + len(code)
    header = struct.pack("<4sBBB9x", b"\x7fELF", 2, 1, 1)
    header += struct.pack("<HHIQQQIHHH6x", 2, 243, 1, base + headers, 64, 0, 4, 64, 56, 1)
    return header + struct.pack("<IIQQQQQQ", 1, 5, 0, base, base, size, size, 4096) + code


def why_not_running(qemu: str, cpu: str, vlen: int, instructions: Sequence[int] = ()) -> str | None:
    """None if these instructions run on a CPU that has this VLEN."""
    with tempfile.TemporaryDirectory(prefix="mxkit-") as scratch:
        program = Path(scratch, "probe")
        program.write_bytes(_tiny_elf([*instructions, *_EXIT_WITH_VLEN_OVER_128]))
        program.chmod(0o700)
        finished = run_program([qemu, "-cpu", cpu, str(program)], 20, Path(scratch))
    if finished.status == (64 + vlen // 128) % 256:
        return None
    return (
        finished.output.splitlines()[0]
        if finished.output
        else f"the test program {finished.ending()}"
    )


@cache
def user_cpu(qemu: str, vlen: int) -> str:
    reasons = []
    for spelling in _CPU_SPELLINGS:
        cpu = f"{spelling},vlen={vlen}"
        if (reason := why_not_running(qemu, cpu + FILL_WITH_ONES, vlen)) is None:
            return cpu
        reasons.append(reason)
    raise MxkitError(
        f"{qemu} does not run RVV 1.0 at VLEN {vlen} ({reasons[0]}); QEMU 7.2 and later run "
        "128 to 1024"
    )


def cpu_option(qemu: str, platform: Platform, vlen: int, ones: bool) -> str:
    cpu = user_cpu(qemu, vlen) if platform is Platform.USER else f"{_CPU_SPELLINGS[0]},vlen={vlen}"
    return cpu + (FILL_WITH_ONES if ones else "")
