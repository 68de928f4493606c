"""The runner's results as a table, as JUnit XML and as JSON."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any
from xml.etree import ElementTree

from mxkit._compare.comparison import tolerance_verdict
from mxkit._compare.input_ulps import ulp_terms
from mxkit._report import Report, table
from mxkit._run.check import Status
from mxkit._run.execute import unchecked_text
from mxkit._run.runner import Outcome
from mxkit._wording import some_of, spell

JUNIT_MARK = b'<testsuites name="mxkit"'
_IN_FULL = 3
"""So many mismatches of each TYPE are reported in full, and so many errors."""
_MOST_LEFT_OUT = 6


def _cell(outcomes: Sequence[Outcome]) -> str:
    passed = sum(outcome.status is Status.PASS for outcome in outcomes)
    failed = sum(outcome.status.failed for outcome in outcomes)
    word = "FAILED" if failed else "passed" if passed else "skipped"
    return f"{failed or passed or len(outcomes)} of {len(outcomes)} {word}" if outcomes else "-"


def _sqnr_cell(outcomes: Sequence[Outcome]) -> str:
    figures = (each.sqnr_db for each in outcomes if each.sqnr_db is not None)
    values = sorted({f"{each:.2f}" for each in figures}, key=float)
    return "-" if not values else values[0] if len(values) == 1 else f"{values[0]}..{values[-1]}"


def _machine(outcome: Outcome) -> str:
    return f"{outcome.pe} PE" + f", VLEN {outcome.vlen}" * bool(outcome.vlen)


def _failures(outcomes: Sequence[Outcome]) -> list[str]:
    """A line for each failing case, and for the first few a report and a command."""
    cases: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.status.failed:
            cases.setdefault((outcome.type, outcome.case), []).append(outcome)
    full, brief, shown = [], [], Counter[tuple[str, Status]]()
    for first, *others in cases.values():
        title = f"{first.status.upper()} {first.type} {first.case}"
        shown[first.type, first.status] += 1
        if shown[first.type, first.status] > _IN_FULL:
            brief.append(title)
            continue
        full += [title, f"  on {'; '.join(map(_machine, (first, *others)))}"]
        full += [textwrap.indent(first.detail, "  "), f"  reproduce: {first.reproduce}\n"]
    heading = f"These cases failed too, and {spell('json')} has their reports:"
    return [*full, heading, *brief, ""] if brief else full


def _table(outcomes: Sequence[Outcome], with_sqnr: bool) -> str:
    counts = sorted({outcome.pe for outcome in outcomes})
    rows = [["TYPE", *(f"{count} PE" for count in counts), *(["SQNR dB"] if with_sqnr else [])]]
    for name in dict.fromkeys(outcome.type for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.type == name]
        cells = [_cell([outcome for outcome in own if outcome.pe == count]) for count in counts]
        rows.append([name, *cells, *([_sqnr_cell(own)] if with_sqnr else [])])
    return table(rows)


@dataclass(frozen=True)
class RunReport(Report):
    """Every run's outcome. It passed only if something ran and none of it failed."""

    _kind = "run"

    runs: list[Outcome] = field(repr=False)
    input_ulps: int | None
    """The tolerance, if one was asked for."""
    left_out: list[str] = field(repr=False)
    """The TYPEs that the options ruled out, of the operators that were asked for."""
    _with_sqnr: bool = field(repr=False)

    @property
    def passed(self) -> bool:
        return self.status == 0

    @property
    def status(self) -> int:
        statuses = {run.status for run in self.runs}
        if statuses <= {Status.SKIPPED} or Status.ERROR in statuses:
            return 2
        return 1 if Status.MISMATCH in statuses else 0

    def text(self) -> str:
        passed = sum(run.status is Status.PASS for run in self.runs)
        skips = Counter(run.detail for run in self.runs if run.status is Status.SKIPPED)
        lines = [*_failures(self.runs), _table(self.runs, self._with_sqnr), ""]
        lines += dict.fromkeys(
            cause for run in self.runs for cause in re.findall(r"(?m)^cause: .*", run.detail)
        )
        if self.left_out:
            some = some_of(self.left_out, _MOST_LEFT_OUT)
            lines.append(f"left out, as the options do not select them: {some}")
        if unchecked := dict.fromkeys(each for run in self.runs for each in run.unchecked):
            lines.append(unchecked_text(unchecked))
        if self.input_ulps is not None and self.status != 2:
            lines.append(tolerance_verdict(ulp_terms(self.input_ulps), self.passed))
        lines += [f"{count} skipped as {reason}" for reason, count in skips.most_common()]
        counts = f"{passed} passed, {len(self.runs) - passed - skips.total()} failed"
        return "\n".join([*lines, counts + f", {skips.total()} skipped" * bool(skips)])

    def _body(self) -> dict[str, Any]:
        verdict: dict[str, Any] = {"match": self.passed and self.input_ulps is None}
        if self.input_ulps is not None:
            verdict |= {"input_ulps": self.input_ulps, "within_tolerance": self.passed}
        return verdict | {"left_out": self.left_out, "runs": [asdict(run) for run in self.runs]}


def _for_xml(text: str) -> str:
    """A path or a launcher's output may hold characters that XML 1.0 cannot."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)


def as_junit(report: RunReport) -> bytes:
    outcomes = report.runs
    tolerance = "" if report.input_ulps is None else f" --input-ulps {report.input_ulps}"
    statuses = Counter(outcome.status for outcome in outcomes)
    totals = {
        "name": "mxkit",
        "tests": str(len(outcomes)),
        "failures": str(statuses[Status.MISMATCH]),
        "errors": str(statuses[Status.ERROR]),
        "skipped": str(statuses[Status.SKIPPED]),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for outcome in outcomes:
        vlen = f" --vlen {outcome.vlen}" if outcome.vlen else ""
        name = _for_xml(f"{outcome.case} --pe {outcome.pe}{vlen}{tolerance}")
        about = {"classname": _for_xml(outcome.type), "name": name}
        element = ElementTree.SubElement(suite, "testcase", about, time=f"{outcome.seconds:.3f}")
        if outcome.status is not Status.PASS:
            detail = _for_xml(outcome.detail)
            tag = "failure" if outcome.status is Status.MISMATCH else str(outcome.status)
            problem = ElementTree.SubElement(element, tag, message=detail.partition("\n")[0])
            problem.text = f"{detail}\nreproduce: {_for_xml(outcome.reproduce)}"
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
