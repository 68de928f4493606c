"""One run and its verdict, with whatever more can be found out about a failure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from mxkit._cases.dumps import read_dumps
from mxkit._cases.outputs import recorded_faults
from mxkit._compare.comparison import compare, findings
from mxkit._compare.criterion import EQUAL_BYTES, INPUT_ULPS, Criterion
from mxkit._compare.expectation import enough_ulps
from mxkit._compare.identify import changes_text, exact_changes, simplest
from mxkit._compare.searchable import SearchableReference
from mxkit._errors import MxkitError
from mxkit._files.reader import Reader
from mxkit._golden.tensor import Dumps
from mxkit._operators.common.case import Case
from mxkit._run.execute import Crash, KernelCrash, Unsupported, execute
from mxkit._run.machine import Machine
from mxkit._wording import spell

_LARGEST_DIAGNOSED = 1 << 21
"""Larger cases are not run again or searched just to describe a failure."""


class Status(StrEnum):
    PASS = "pass"
    MISMATCH = "mismatch"
    ERROR = "error"
    SKIPPED = "skipped"

    @property
    def failed(self) -> bool:
        return self in (Status.MISMATCH, Status.ERROR)


@dataclass(frozen=True)
class Verdict:
    status: Status
    detail: str = ""
    crash: Crash | None = None
    """For an error of the kernel's own making."""
    causes: tuple[str, ...] = ()
    """The cause of the crash, or the faults that the runtime saw."""
    unchecked: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trial:
    """A saved case, and what it is held to. Without an ELF, each run finds or builds its own."""

    case: Case[Any]
    directory: Path
    elf: Path | None = None
    criterion: Criterion = EQUAL_BYTES

    def dumps(self) -> Dumps:
        """What the last run wrote."""
        return read_dumps(self.case.reference, self.directory, {}, Reader())

    def run(self, machine: Machine) -> Verdict:
        notes: list[str] = []
        try:
            faults, unchecked = execute(self.case, self.directory, machine, notes.append, self.elf)
            comparison = compare(self.case.reference, self.dumps(), faults, self.criterion)
        except KernelCrash as error:
            return Verdict(Status.ERROR, str(error), error.crash, (error.cause,))
        except Unsupported as error:
            return Verdict(Status.SKIPPED, str(error))
        except (MxkitError, OSError) as error:
            return Verdict(Status.ERROR, str(error))
        status = Status.PASS if comparison.passed else Status.MISMATCH
        lines = notes if comparison.match else notes + findings(comparison)
        return Verdict(status, "\n".join(lines), causes=tuple(faults), unchecked=tuple(unchecked))

    def _arithmetic_causes(self) -> Iterator[str]:
        reference, dumps = self.case.reference, self.dumps()
        if isinstance(reference, SearchableReference):
            matches = simplest(exact_changes(reference, dumps))
            if matches and matches[0]:
                recipes = ", or of ".join(map(changes_text, matches[:3]))
                yield f"these are exactly the bytes of {recipes}"
                return
        if self.case.operator.is_fused and (ulps := enough_ulps([(reference, dumps)])):
            enough = spell(INPUT_ULPS.name, ulps)
            yield f"rounding in the fused step could explain it: {enough} passes"

    def _machine_causes(self, machine: Machine, may_vary_pe: bool) -> Iterator[str]:
        def passes(**changes: Any) -> bool:
            return self.run(replace(machine, **changes)).status is Status.PASS

        if machine.on_qemu and not machine.undisturbed and passes(undisturbed=True):
            yield (
                "the result depends on the tail policy: it passes unless agnostic tail and mask "
                "lanes are set to ones"
            )
            return
        if machine.other_vl and passes(other_vl=False):
            yield (
                "the result depends on which legal vl the core picks: it passes unless a vsetvl "
                "for between one and two vectors' worth gives half of that"
            )
            return
        if may_vary_pe and passes(pe=(other_pe := 4 if machine.pe == 1 else 1)):
            yield (
                f"the result depends on the PE count: it passes with {other_pe} and fails with "
                f"{machine.pe}"
            )
        for vlen in (128, 256, 512, 1024) if machine.on_qemu else ():
            if vlen != machine.vlen and passes(vlen=vlen):
                yield f"the result depends on VLEN: it passes at {vlen} and fails at {machine.vlen}"
                return

    def diagnosed(self, machine: Machine, verdict: Verdict, may_vary_pe: bool) -> Verdict:
        """Adds the conventions that explain a failure, and the changes of machine that cure it."""
        kernels_own = verdict.status is Status.MISMATCH or verdict.crash not in (None, Crash.HANG)
        if self.case.inputs["data"].spec.size > _LARGEST_DIAGNOSED or not kernels_own:
            return verdict
        causes: list[str] = []
        if verdict.status is Status.MISMATCH and not recorded_faults(self.directory):
            causes += self._arithmetic_causes()
        causes += self._machine_causes(machine, may_vary_pe)
        lines = [verdict.detail, *(f"cause: {cause}" for cause in causes)]
        return replace(verdict, detail="\n".join(lines))
