"""A kernel's cost by a real core's counters or clock: through a launcher, or on the host."""

import re
from collections.abc import Sequence
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._run.execute import command_for
from mxkit._run.machine import Machine
from mxkit._run.processes import run_program
from mxkit._run.protocol import Tag

CORE = "measured"
"""What stands for a modelled core's name."""
_CALLS = 5
"""After one that warms the caches. The quickest counts."""
_MARK = "counts: "

Figures = dict[str, float | bool | None]


def count(
    elf: Path, arguments: Sequence[str], directory: Path, machine: Machine, work: int
) -> Figures:
    """The busiest PE's counts for each unit of work. Without counters there is only the time."""
    if machine.launcher is not None and "{args}" not in machine.launcher:
        raise MxkitError("the launcher must pass on {args}, which ask the ELF to read its counters")
    command = command_for(machine, elf, directory, [*arguments, f"timed-calls={_CALLS}"])
    marks = [_MARK, *(tag.value for tag in Tag)]
    finished = run_program(command, machine.timeout or 600, directory, None, marks)
    lines = [line for line in finished.marked if line.startswith(_MARK)]
    if finished.status != 0 or len(lines) < len(finished.marked):
        raise MxkitError(f"{elf.name} {finished.ending()}\n{finished.output}")
    of_pes = [{k: int(v) for k, v in re.findall(r"(\w+)=([0-9]+)", line)} for line in lines]
    if len(of_pes) != machine.pe or any(len(each) != 4 for each in of_pes):
        raise MxkitError(
            f"{elf.name} printed no whole line of counts for each PE; the launcher must pass its "
            "output on, and an ELF of your own must be built with this mxkit"
        )
    most = {name: max(each[name] for each in of_pes) for name in of_pes[0]}
    if not (most["cycles"] or most["nanoseconds"]):
        raise MxkitError(
            "the core's cycle counter stands still; check that mcountinhibit does not stop it"
        )
    figures: Figures = {
        name: most[name] / work or None for name in ("instructions", "cycles", "nanoseconds")
    }
    # A simulator that does count instructions gives each one cycle, as no vector unit would.
    is_untimed = abs(most["cycles"] - most["instructions"]) < most["instructions"] / 1000
    is_named = Path(command[0]).name.startswith(("qemu-", "spike"))
    return figures | {"emulated": bool(most["emulated"]) or is_untimed or is_named}
