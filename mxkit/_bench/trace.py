"""The instructions that each PE executes between the marker functions."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from mxkit._bench.llvm import markers
from mxkit._errors import MxkitError
from mxkit._run.execute import Machine, command_for
from mxkit._run.processes import run_program

_EXECUTED = re.compile(rb"^Trace (\d+): \S+ \[[0-9a-f]+/([0-9a-f]+)/", re.MULTILINE)


@cache
def _single_step_option(qemu: str) -> str:
    return (
        "-one-insn-per-tb"
        if "one-insn-per-tb" in run_program([qemu, "-h"], 20).output
        else "-singlestep"
    )


def trace(
    elf: Path, arguments: Sequence[str], directory: Path, machine: Machine
) -> list[list[int]]:
    """The addresses, for each PE. `directory` is a scratch one."""
    begin, end = markers(elf)
    log = directory / "trace.log"
    qemu, *rest = command_for(machine, elf, directory, list(arguments))
    finished = run_program(
        [qemu, _single_step_option(qemu), "-d", "exec,nochain", "-D", str(log), *rest],
        machine.timeout or 600,
        directory,
    )
    if finished.status != 0:
        raise MxkitError(f"{elf.name} {finished.ending()}\n{finished.output}")
    traces: dict[bytes, list[int]] = {}
    inside: set[bytes] = set()
    with log.open("rb") as stream:
        while lines := stream.readlines(1 << 22):
            for cpu, digits in _EXECUTED.findall(b"".join(lines)):
                address = int(digits, 16)
                if address in begin:
                    inside.add(cpu)
                    traces.setdefault(cpu, [])
                elif address == end:
                    inside.discard(cpu)
                # QEMU logs an instruction again if another thread interrupted it.
                elif cpu in inside and traces[cpu][-1:] != [address]:
                    traces[cpu].append(address)
    log.unlink()
    if inside or not any(traces.values()):
        raise MxkitError(f"{elf.name} did not call mxkit_kernel_begin and then mxkit_kernel_end")
    return [addresses for addresses in traces.values() if addresses]
