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
_LISTING = re.compile(rb"IN:.*\n(?:Priv.*\n)?((?:0x[0-9a-f]+:.*\n)+)")
_EVENTS = re.compile(
    rb"^Trace (\d+): \S+ \[[0-9a-f]+/([0-9a-f]+)/.*\n|^%b"
    rb"|^Stopped execution of TB chain before \S+ \[([0-9a-f]+)\]" % _LISTING.pattern,
    re.MULTILINE,
)


def _addresses(listing: bytes) -> list[int]:
    return [int(line.partition(b":")[0], 16) for line in listing.splitlines()]


def _marked_part(log: mmap.mmap, marks: set[int]) -> tuple[int, int]:
    """Whole lines that take in every run of these addresses. Most of a log is the runtime's."""
    words = [b"%x/" % address for address in marks]
    first = min((at for word in words if (at := log.find(word, 0)) >= 0), default=0)
    last = max(0, *(log.rfind(word, 0) for word in words))
    return log.rfind(b"\n", 0, first) + 1, log.find(b"\n", last) + 1


def _marked_blocks(log: mmap.mmap, elf: Path) -> list[list[list[int]]]:
    starts, stops = markers(elf)
    first, end = _marked_part(log, starts | stops)
    blocks = {each[0]: each for each in map(_addresses, _LISTING.findall(log, 0, first))}
    traces: dict[bytes, list[list[int]]] = {}
    inside: set[bytes] = set()
    for event in _EVENTS.finditer(log, first, end):
        cpu, start, listing, abandoned = event.groups()
        if listing:
            addresses = _addresses(listing)
            blocks[addresses[0]] = addresses
        elif abandoned:
            # Another thread interrupted the block before it ran; it will be named again.
            named = (e for e in inside if traces[e][-1:] == [blocks[int(abandoned, 16)]])
            if interrupted := next(named, None):
                traces[interrupted].pop()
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
    logging = "-d", "in_asm,exec,nochain", "-D", str(log)
    finished = run_program([qemu, *logging, *rest], 600, directory)
    if finished.status != 0:
        raise MxkitError(f"{elf.name} {finished.ending()}\n{finished.output}")
    with log.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return [list(chain.from_iterable(blocks)) for blocks in _marked_blocks(text, elf) if blocks]
