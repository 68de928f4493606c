"""One kernel's cost on one case."""

import tempfile
from collections import Counter
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from mxkit._bench import board, llvm
from mxkit._bench.trace import trace
from mxkit._gen.storage import save_case
from mxkit._golden.formats import VALUE_FORMATS
from mxkit._operators.common.case import Case
from mxkit._run.execute import work_of
from mxkit._run.machine import Machine
from mxkit._run.protocol import elf_arguments
from mxkit._wording import silently


@dataclass(frozen=True)
class Cost:
    """Of the busiest PE, for each element or multiply-add of the whole problem."""

    instructions: float
    cycles: float


def trace_case(case: Case[Any], elf: Path, machine: Machine, core: str) -> list[list[int]]:
    machine = replace(machine, vlen=llvm.CORES[core], no_checks=True, undisturbed=True)
    with tempfile.TemporaryDirectory(prefix="mxkit-") as scratch:
        save_case(case, Path(scratch), silently)
        return trace(elf, elf_arguments(case, machine), Path(scratch), machine)


def cost_of(elf: Path, traces: list[list[int]], core: str, work: int) -> Cost:
    distinct = set(map(tuple, traces))
    return Cost(
        max(map(len, traces)) / work, max(llvm.cycles(elf, each, core) for each in distinct) / work
    )


def cores_of(machine: Machine) -> list[str]:
    return [board.CORE] if machine.launcher is not None else list(llvm.CORES)


def measure(case: Case[Any], elf: Path, machine: Machine, core: str) -> board.Figures:
    if machine.launcher is None:
        return asdict(cost_of(elf, trace_case(case, elf, machine, core), core, work_of(case)))
    with tempfile.TemporaryDirectory(prefix="mxkit-") as scratch:
        save_case(case, Path(scratch), silently)
        arguments = elf_arguments(case, replace(machine, no_checks=True))
        return board.count(elf, arguments, Path(scratch), machine, work_of(case))


def measure_scalar(case: Case[Any], elf: Path, machine: Machine) -> dict[str, board.Figures]:
    """By core. Scalar code runs the same instructions at every VLEN."""
    if machine.launcher is not None:
        return {board.CORE: measure(case, elf, machine, board.CORE)}
    traces = trace_case(case, elf, machine, next(iter(llvm.CORES)))
    return {core: asdict(cost_of(elf, traces, core, work_of(case))) for core in llvm.CORES}


@cache
def yardstick(elf: Path, machine: Machine, core: str, kind: str) -> board.Figures:
    """The floor for an input type, or the bare loop of a multiply-add instruction."""
    is_type = kind in VALUE_FORMATS
    work = 64 * 1024 if is_type else 3 << 16
    loop = ["loop=floor", f"in-dtype={kind}"] if is_type else [f"loop={kind}"]
    arguments = [*loop, f"count={work}", "pe=1", "checks=off"]
    with tempfile.TemporaryDirectory(prefix="mxkit-") as scratch:
        if machine.launcher is not None:
            return board.count(elf, arguments, Path(scratch), machine, work)
        traces = trace(elf, arguments, Path(scratch), replace(machine, vlen=llvm.CORES[core]))
    return asdict(cost_of(elf, traces, core, work))


def profile(
    case: Case[Any], elf: Path, machine: Machine, core: str, by_function: bool
) -> dict[str, Cost]:
    """The busiest PE's cost for each source line or function, dearest first."""
    addresses = max(trace_case(case, elf, machine, core), key=len)
    places = llvm.source_places(elf, sorted(set(addresses)))
    instructions: Counter[str] = Counter()
    cycles: Counter[str] = Counter()
    for address, spent in zip(
        addresses, llvm.cycles_by_instruction(elf, addresses, core), strict=True
    ):
        line, function = places[address]
        key = f"{line.partition(':')[0] if by_function else line} {function}"
        instructions[key] += 1
        cycles[key] += spent
    work = work_of(case)
    return {
        key: Cost(instructions[key] / work, spent / work) for key, spent in cycles.most_common()
    }
