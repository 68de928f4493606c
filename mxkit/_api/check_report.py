"""What `check` found."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from mxkit._api.golden_case import Golden
from mxkit._compare.comparison import findings, tolerance_verdict
from mxkit._compare.elements import SHOWN, code_text, coordinates
from mxkit._compare.symptoms.evidence import Kind
from mxkit._functions.calling import Outcome
from mxkit._functions.checking import Failure
from mxkit._functions.selection import Omission, Selection
from mxkit._golden.formats import FORMATS
from mxkit._golden.tensor import shape_text
from mxkit._report import Report
from mxkit._wording import keyword_of, some_of


def _account(outcome: Outcome) -> str:
    lines = [outcome.problem] if outcome.comparison is None else findings(outcome.comparison)
    return textwrap.indent("\n".join(lines), "  ")


def _inputs(outcome: Outcome) -> Iterator[str]:
    """Those that shrinking has left with few values."""
    for name in outcome.case.operator.simplified:
        tensor = outcome.case.inputs[name]
        places, codes = np.flatnonzero(tensor.codes()), tensor.codes().reshape(-1)
        if tensor.dtype in FORMATS and len(places) <= SHOWN:
            texts = (
                f"{coordinates(at, tensor.shape)} = {code_text(codes[at], tensor.dtype)}"
                for at in map(int, places)
            )
            yield (
                f"  the input {name} is all zeros"
                + " but for " * bool(len(places))
                + ", ".join(texts)
            )


class CheckReport(Report):
    """The verdict on a function. It is true only if some case ran, and none failed."""

    _kind = "check"

    def __init__(
        self, selection: Selection, outcomes: dict[str, Outcome], failure: Failure | None
    ) -> None:
        self._outcomes, self._failure, self._omissions = outcomes, failure, selection.omissions
        self._is_telling = any(e.problem or not e.is_too_small for e in outcomes.values())
        self.case = Golden._of(failure.smallest.case) if failure else None
        """The smallest case that still fails."""

    @property
    def passed(self) -> bool:
        return self._is_telling and self._failure is None

    @property
    def match(self) -> bool:
        """It passed on equal bytes. Under a tolerance this is never true."""
        return self.passed and all(each.expected.terms is None for each in self._outcomes.values())

    @property
    def ran(self) -> list[str]:
        """The cases' names."""
        return list(self._outcomes)

    @property
    def failed(self) -> list[str]:
        return [name for name, each in self._outcomes.items() if each.failed]

    @property
    def left_out(self) -> dict[str, int]:
        """How many cases the function's limits changed or ruled out, by reason."""
        return {str(each): self._omissions[each] for each in Omission if self._omissions[each]}

    @property
    def kinds(self) -> list[str]:
        """The short names of the failing cases' symptoms, the commonest first."""
        if self._failure:
            return list(self._failure.symptoms)
        return [str(Kind.TOO_SMALL)] * (bool(self._outcomes) and not self._is_telling)

    @property
    def identified(self) -> list[dict[str, Any]]:
        """The changes of options under which the function's outputs pass, as keyword arguments."""
        cures = self._failure.causes.cures if self._failure else []
        return [{keyword_of(name): value for name, value in each.items()} for each in cures]

    @property
    def unchecked(self) -> list[str]:
        """The outputs that the function does not return, and need not."""
        read = (each for each in self._outcomes.values() if not each.error)
        return list(dict.fromkeys(n for e in read for n in e.reference.tensors if n not in e.dumps))

    def _failure_lines(self, failure: Failure) -> Iterator[str]:
        yield f"{len(self.failed)} of {len(self.ran)} cases failed: {some_of(self.failed, 4)}"
        own = self._outcomes[failure.name]
        yield from (f"{failure.name}:", _account(own))
        shown = own.comparison.kinds if own.comparison is not None else []
        for kind, (name, text) in failure.symptoms.items():
            if kind not in shown:
                yield f"{name}:\n  => {text}"
        stopped = (name for name, each in self._outcomes.items() if each.problem)
        if not own.problem and (name := next(stopped, "")):
            yield from (f"{name}:", _account(self._outcomes[name]))
        small = failure.smallest
        sizes = shape_text(small.case.operator.sizes(small.case.recipe, small.case.inputs))
        yield f"the smallest case that still fails is {sizes}:"
        yield from _inputs(small)
        yield f"  {small.problem.splitlines()[-1]}" if small.problem else _account(small)
        yield from failure.causes.lines

    def _verdict(self) -> str:
        if not self._outcomes:
            return "FAILED: no case ran"
        if self._failure:
            return "FAILED"
        if not self._is_telling:
            return "FAILED: every case is too small to tell whether the rounding is fair"
        terms = next(filter(None, (each.expected.terms for each in self._outcomes.values())), None)
        verdict = tolerance_verdict(terms, passed=True) if terms else "MATCH"
        return f"{verdict} on all {len(self.ran)} cases"

    def text(self) -> str:
        lines = list(self._failure_lines(self._failure)) if self._failure else []
        lines += [
            f"{self._omissions[e]} case(s) {e.description}" for e in Omission if self._omissions[e]
        ]
        if self.unchecked and not self._failure:
            lines.append(
                f"not checked, as the function does not return them: {', '.join(self.unchecked)}"
            )
        return "\n".join([*lines, self._verdict()])

    def __repr__(self) -> str:
        return f"<CheckReport: {self._verdict()}>"

    def _body(self) -> dict[str, Any]:
        names = "passed", "match", "ran", "failed", "left_out", "unchecked", "kinds", "identified"
        return {name: getattr(self, name) for name in names}
