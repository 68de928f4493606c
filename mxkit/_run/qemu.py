"""Finding QEMU, and the spelling of its CPU options that really gives the core asked for."""

import os
import shutil
import struct
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._run.machine import Machine, Platform
from mxkit._run.processes import run_program
from mxkit._run.profile import Profile
from mxkit._wording import spell

SYSTEM_PACKAGES = "qemu-system-riscv (qemu-system-misc up to Debian 12)"
FILL_WITH_ONES = ",rvv_ta_all_1s=true,rvv_ma_all_1s=true"
_OTHER_VL = ",rvv_vl_half_avl=true"
BOARD = ("-M", "virt", "-bios", "none")
QUIET = ("-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none")

_VLEN_OVER_64_PLUS_64 = (
    0xC2202573,  # csrr a0, vlenb
    0x00355513,  # srli a0, a0, 3
    0x04050513,  # addi a0, a0, 64
)
_EXIT = (
    0x05D00893,  # li a7, 93
    0x00000073,  # ecall
)
_ENABLE_VECTORS = (
    0x000022B7,  # lui t0, 2
    0x20028293,  # addi t0, t0, 0x200
    0x3002A073,  # csrs mstatus, t0
)
_POWER_OFF = (
    0x01051513,  # slli a0, a0, 16
    0x000032B7,  # lui t0, 3
    0x33328293,  # addi t0, t0, 0x333
    0x00556533,  # or a0, a0, t0
    0x001002B7,  # lui t0, 0x100, the board's test device
    0x00A2A023,  # sw a0, 0(t0)
    0x0000006F,  # j .
)


def find_qemu(platform: Platform, given: str | None, xlen: int = 64) -> str:
    name, package = f"qemu-riscv{xlen}", "qemu-user"
    if platform is Platform.BAREMETAL:
        name, package = f"qemu-system-riscv{xlen}", SYSTEM_PACKAGES
    chosen = given or os.environ.get("QEMU")
    found = shutil.which(chosen) if chosen else shutil.which(name) or shutil.which(f"{name}-static")
    if found is None:
        raise MxkitError(
            f"cannot find {chosen or name}: apt-get install {package}, or give {spell('qemu')}"
        )
    return os.path.abspath(found)


def _words(instructions: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(instructions)}I", *instructions)


def _linux_program(instructions: Sequence[int]) -> bytes:
    base, headers = 0x10000, 64 + 56
    code = _words([*instructions, *_EXIT])
    size = headers + len(code)
    header = struct.pack("<4sBBB9x", b"\x7fELF", 2, 1, 1)
    header += struct.pack("<HHIQQQIHHH6x", 2, 243, 1, base + headers, 64, 0, 4, 64, 56, 1)
    return header + struct.pack("<IIQQQQQQ", 1, 5, 0, base, base, size, size, 4096) + code


def _raw_image(instructions: Sequence[int]) -> bytes:
    """For either width. A trap powers off too, with the hart's number, 0, for its status."""
    body = [*_ENABLE_VECTORS, *instructions]
    trap_at_end = (
        0x00000297,  # auipc t0, 0
        0x00028293 | 4 * (3 + len(body)) << 20,  # addi t0, t0, the distance
        0x30529073,  # csrw mtvec, t0
    )
    return _words([*trap_at_end, *body, *_POWER_OFF])


def why_not_running(
    qemu: str,
    cpu: str,
    vlen: int,
    instructions: Sequence[int] = (),
    platform: Platform = Platform.USER,
) -> str | None:
    """None if these instructions run on a CPU that has this VLEN. It takes no compiler."""
    code, on_linux = [*instructions, *_VLEN_OVER_64_PLUS_64], platform is Platform.USER
    with tempfile.TemporaryDirectory(prefix="mxkit-") as scratch:
        program = Path(scratch, "probe")
        program.write_bytes(_linux_program(code) if on_linux else _raw_image(code))
        program.chmod(0o700)
        words = [str(program)] if on_linux else [*BOARD, *QUIET, "-kernel", str(program)]
        finished = run_program([qemu, "-cpu", cpu, *words], 20, Path(scratch))
    if finished.status == (64 + vlen // 64) % 256:
        return None
    return next(iter(finished.output.splitlines()), f"the test program {finished.ending()}")


def _spellings(profile: Profile) -> Iterator[str]:
    """The closest core first. QEMU 7.2 has no Zve32x, and gives its embedded profiles capitals."""
    others = "".join(f",{name}=true" for name in profile.others)
    for vectors in profile.supersets():
        units = ["v=true,vext_spec=v1.0", "v=true"]
        if vectors != "v":
            names = vectors, vectors.capitalize()
            units = [f"{name}=true,elen={vectors[3:5]}" for name in names]
        for unit in units:
            yield from dict.fromkeys(f"rv{profile.xlen},{unit}{more}" for more in (others, ""))
    yield "max"


@cache
def working_cpu(qemu: str, platform: Platform, profile: Profile, vlen: int) -> str:
    reasons = []
    for cpu in (f"{spelling},vlen={vlen}" for spelling in _spellings(profile)):
        if (reason := why_not_running(qemu, cpu + FILL_WITH_ONES, vlen, (), platform)) is None:
            return cpu
        reasons.append(reason)
    raise MxkitError(
        f"{qemu} does not run RVV 1.0 at VLEN {vlen} ({reasons[0]}); QEMU 7.2 and later run "
        f"{profile.least_vlen} to 1024"
    )


@cache
def _has_other_vl(qemu: str, platform: Platform, cpu: str, vlen: int) -> bool:
    return why_not_running(qemu, cpu + _OTHER_VL, vlen, (), platform) is None


def _qemu_and_cpu(machine: Machine) -> tuple[str, str]:
    machine.check_profile()
    qemu = find_qemu(machine.platform, machine.qemu, machine.profile.xlen)
    return qemu, working_cpu(qemu, machine.platform, machine.profile, machine.vlen)


def offers_other_vl(machine: Machine) -> bool:
    qemu, cpu = _qemu_and_cpu(machine)
    return _has_other_vl(qemu, machine.platform, cpu, machine.vlen)


def emulator_for(machine: Machine) -> list[str]:
    """QEMU and its `-cpu`."""
    qemu, cpu = _qemu_and_cpu(machine)
    if machine.other_vl and not offers_other_vl(machine):
        raise MxkitError(f"{qemu} cannot serve {spell('other-vl')}; QEMU 10 can")
    cpu += FILL_WITH_ONES * (not machine.undisturbed) + _OTHER_VL * machine.other_vl
    return [qemu, "-cpu", cpu]
