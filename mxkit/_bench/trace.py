"""The instructions that each PE executes between the marker functions."""

import mmap
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from mxkit._bench.llvm import markers
from mxkit._errors import MxkitError
from mxkit._run.execute import command_for
from mxkit._run.machine import Machine
from mxkit._run.processes import run_program

# QEMU lists each block of instructions when it translates it, and names it whenever it runs it.
# That gives the stream that single-stepping would, several times faster.
_EVENTS = re.compile(
    rb"^Trace (\d+): \S+ \[[0-9a-f]+/([0-9a-f]+)/"
    rb"|^IN:.*\n(?:Priv.*\n)?((?:0x[0-9a-f]+:.*\n)+)"
    rb"|^Stopped execution of TB chain before \S+ \[([0-9a-f]+)\]",
    re.MULTILINE,
)


def _marked_blocks(log: mmap.mmap, elf: Path) -> list[list[list[int]]]:
    starts, stops = markers(elf)
    blocks: dict[int, list[int]] = {}
    traces: dict[bytes, list[list[int]]] = {}
    inside: set[bytes] = set()
    for event in _EVENTS.finditer(log):
        cpu, start, listing, abandoned = event.groups()
        if listing:
            addresses = [int(line.partition(b":")[0], 16) for line in listing.splitlines()]
            blocks[addresses[0]] = addresses
        elif abandoned:
            # Another thread interrupted the block before it ran; it will be named again.
            for each in [
                each for each in inside if traces[each][-1:] == [blocks[int(abandoned, 16)]]
            ][:1]:
                traces[each].pop()
        elif (address := int(start, 16)) in starts:
            inside.add(cpu)
            traces.setdefault(cpu, [])
        elif address in stops:
            inside.discard(cpu)
        elif cpu in inside:
            traces[cpu].append(blocks[address])
    if inside or not any(traces.values()):
        raise MxkitError(f"{elf.name} did not call mxkit_kernel_begin and then mxkit_kernel_end")
    return list(traces.values())


def trace(
    elf: Path, arguments: Sequence[str], directory: Path, machine: Machine
) -> list[list[int]]:
    """The addresses, for each PE. `directory` is a scratch one."""
    markers(elf)
    log = directory / "trace.log"
    qemu, *rest = command_for(machine, elf, directory, list(arguments))
    finished = run_program(
        [qemu, "-d", "in_asm,exec,nochain", "-D", str(log), *rest], 600, directory
    )
    if finished.status != 0:
        raise MxkitError(f"{elf.name} {finished.ending()}\n{finished.output}")
    with log.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return [list(chain.from_iterable(blocks)) for blocks in _marked_blocks(text, elf) if blocks]
