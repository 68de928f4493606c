"""One kernel's cost on one case."""

from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from mxkit._bench import board, llvm
from mxkit._bench.trace import trace
from mxkit._gen.storage import scratch_directory
from mxkit._golden.formats import VALUE_FORMATS
from mxkit._operators.common.case import Case
from mxkit._run.execute import work_of
from mxkit._run.machine import Machine
from mxkit._run.protocol import elf_arguments


def trace_case(case: Case[Any], elf: Path, machine: Machine, core: str) -> list[list[int]]:
    machine = replace(machine, vlen=llvm.CORES[core], no_checks=True, undisturbed=True)
    with scratch_directory(case) as scratch:
        return trace(elf, elf_arguments(case, machine), scratch, machine)


def cost_of(elf: Path, traces: list[list[int]], core: str, work: int) -> board.Figures:
    """The busiest PE's cost, for each element or multiply-add of the whole problem."""
    cycles = max(llvm.cycles(elf, each, core) for each in set(map(tuple, traces)))
    return {"instructions": max(map(len, traces)) / work, "cycles": cycles / work}


def cores_of(machine: Machine) -> list[str]:
    return list(llvm.CORES) if machine.on_qemu else [board.CORE]


def measure(case: Case[Any], elf: Path, machine: Machine, core: str) -> board.Figures:
    if machine.on_qemu:
        return cost_of(elf, trace_case(case, elf, machine, core), core, work_of(case))
    with scratch_directory(case) as scratch:
        arguments = elf_arguments(case, replace(machine, no_checks=True))
        return board.count(elf, arguments, scratch, machine, work_of(case))


def measure_scalar(case: Case[Any], elf: Path, machine: Machine) -> dict[str, board.Figures]:
    """By core. Scalar code runs the same instructions at every VLEN."""
    if not machine.on_qemu:
        return {board.CORE: measure(case, elf, machine, board.CORE)}
    traces = trace_case(case, elf, machine, next(iter(llvm.CORES)))
    return {core: cost_of(elf, traces, core, work_of(case)) for core in llvm.CORES}


@cache
def yardstick(elf: Path, machine: Machine, core: str, kind: str) -> board.Figures:
    """The floor for an input type, or the bare loop of a multiply-add instruction."""
    is_type = kind in VALUE_FORMATS
    work = 64 * 1024 if is_type else 3 << 16
    loop = ["loop=floor", f"in-dtype={kind}"] if is_type else [f"loop={kind}"]
    arguments = [*loop, f"count={work}", "pe=1", "checks=off"]
    with scratch_directory() as scratch:
        if not machine.on_qemu:
            return board.count(elf, arguments, scratch, machine, work)
        traces = trace(elf, arguments, scratch, replace(machine, vlen=llvm.CORES[core]))
    return cost_of(elf, traces, core, work)


def profile(
    case: Case[Any], elf: Path, machine: Machine, core: str, by_function: bool
) -> dict[str, board.Figures]:
    """The busiest PE's cost for each source line or function, dearest first."""
    addresses = max(trace_case(case, elf, machine, core), key=len)
    places = llvm.source_places(elf, sorted(set(addresses)))
    instructions: Counter[str] = Counter()
    cycles: Counter[str] = Counter()
    timeline = llvm.cycles_by_instruction(elf, addresses, core)
    for address, spent in zip(addresses, timeline, strict=True):
        line, function = places[address]
        key = f"{line.partition(':')[0] if by_function else line} {function}"
        instructions[key] += 1
        cycles[key] += spent
    work = work_of(case)
    return {
        key: {"instructions": instructions[key] / work, "cycles": spent / work}
        for key, spent in cycles.most_common()
    }
