"""One run and its verdict, with whatever more can be found out about a failure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mxkit._cases.outputs import recorded_faults
from mxkit._compare.comparison import compare
from mxkit._compare.dumps import read_dumps
from mxkit._compare.identify import SEARCHES, identify, options_text
from mxkit._errors import MxkitError
from mxkit._files.reader import Reader
from mxkit._operators.case import Case
from mxkit._run.execute import KernelCrash, Machine, execute

_LARGEST_DIAGNOSED = 1 << 21
"""Larger cases are not run again or searched just to describe a failure."""


@dataclass(frozen=True)
class Verdict:
    status: str
    """pass, mismatch or error"""
    detail: str = ""
    crash: str | None = None
    """For an error of the kernel's own making: hang or crash."""


def check(case: Case, directory: Path, machine: Machine, elf: Path | None) -> Verdict:
    notes: list[str] = []
    try:
        faults = execute(case, directory, machine, notes.append, elf)
        comparison = compare(case, read_dumps(case, directory, {}, Reader()), faults)
    except KernelCrash as crash:
        return Verdict("error", str(crash), "hang" if crash.hung else "crash")
    except (MxkitError, OSError) as error:
        return Verdict("error", str(error))
    if comparison.match:
        return Verdict("pass", "\n".join(notes))
    return Verdict("mismatch", "\n".join([*notes, *comparison.lines()]))


def _dependencies(case: Case, directory: Path, machine: Machine, elf: Path | None) -> Iterator[str]:
    def passes(other: Machine) -> bool:
        return check(case, directory, other, elf).status == "pass"

    if (
        machine.launcher is None
        and not machine.undisturbed
        and passes(replace(machine, undisturbed=True))
    ):
        yield (
            "the result depends on the tail policy: it passes unless agnostic tail and mask "
            "lanes are set to ones"
        )
        return
    other_pe = 4 if machine.pe == 1 else 1
    if passes(replace(machine, pe=other_pe)):
        yield (
            f"the result depends on the PE count: it passes with {other_pe} and fails with "
            f"{machine.pe}"
        )
    for vlen in (128, 256, 512, 1024) if machine.launcher is None else ():
        if vlen != machine.vlen and passes(replace(machine, vlen=vlen)):
            yield f"the result depends on VLEN: it passes at {vlen} and fails at {machine.vlen}"
            return


def diagnose(
    case: Case, directory: Path, machine: Machine, elf: Path | None, verdict: Verdict
) -> Verdict:
    """Adds the conventions that explain a failure, and the changes of machine that cure it."""
    if case.inputs["data"].spec.size > _LARGEST_DIAGNOSED or (
        verdict.status == "error" and verdict.crash != "crash"
    ):
        return verdict
    causes = []
    if (
        verdict.status == "mismatch"
        and case.operator in SEARCHES
        and not recorded_faults(directory)
    ):
        matches = identify(case, read_dumps(case, directory, {}, Reader())).minimal()
        if matches and matches[0]:
            causes.append(
                "these are exactly the bytes of " + ", or of ".join(map(options_text, matches[:3]))
            )
    causes += _dependencies(case, directory, machine, elf)
    return replace(
        verdict, detail="\n".join([verdict.detail, *(f"cause: {cause}" for cause in causes)])
    )
