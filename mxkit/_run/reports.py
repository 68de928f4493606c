"""The runner's results as a table, as JUnit XML and as JSON."""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from mxkit._run.runner import Outcome

JUNIT_MARK = b'<testsuites name="mxkit"'
REPORT_VERSION = 1


def json_mark(kind: str) -> bytes:
    return f'"mxkit": "{kind}"'.encode()


def json_report(kind: str, body: Mapping[str, Any]) -> str:
    return (
        json.dumps(
            {"mxkit": kind, "format_version": REPORT_VERSION, **body}, indent=1, allow_nan=False
        )
        + "\n"
    )


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are aligned left, the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if at < left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def exit_status(outcomes: Sequence[Outcome]) -> int:
    statuses = {outcome.status for outcome in outcomes}
    return 0 if statuses == {"pass"} else 1 if statuses and "error" not in statuses else 2


def _cell(outcomes: Sequence[Outcome]) -> str:
    passed = sum(outcome.status == "pass" for outcome in outcomes)
    return (
        f"{'pass' if passed == len(outcomes) else 'FAIL'} {passed}/{len(outcomes)}"
        if outcomes
        else "-"
    )


def _sqnr_cell(outcomes: Sequence[Outcome]) -> str:
    values = sorted(
        {f"{outcome.sqnr_db:.2f}" for outcome in outcomes if outcome.sqnr_db is not None}, key=float
    )
    return "-" if not values else values[0] if len(values) == 1 else f"{values[0]}..{values[-1]}"


def _failures(outcomes: Sequence[Outcome]) -> list[str]:
    """Each failing case: the machines it failed on, and its first failure's report and command."""
    cases: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.status != "pass":
            cases.setdefault((outcome.type, outcome.case), []).append(outcome)
    lines, previous = [], None
    for first, *others in cases.values():
        machines = "; ".join(f"{each.pe} PE, VLEN {each.vlen}" for each in (first, *others))
        lines += [f"{first.status.upper()} {first.type} {first.case}", f"  on {machines}"]
        lines.append(
            "  as above" if first.detail == previous else textwrap.indent(first.detail, "  ")
        )
        lines.append(f"  reproduce: {first.reproduce}\n")
        previous = first.detail
    return lines


def summary(outcomes: Sequence[Outcome], with_sqnr: bool) -> str:
    counts = sorted({outcome.pe for outcome in outcomes})
    rows = [["TYPE", *(f"{count} PE" for count in counts), *(["SQNR dB"] if with_sqnr else [])]]
    for name in dict.fromkeys(outcome.type for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.type == name]
        cells = [_cell([outcome for outcome in own if outcome.pe == count]) for count in counts]
        rows.append([name, *cells, *([_sqnr_cell(own)] if with_sqnr else [])])
    passed = sum(outcome.status == "pass" for outcome in outcomes)
    return "\n".join(
        [*_failures(outcomes), table(rows), "", f"{passed} passed, {len(outcomes) - passed} failed"]
    )


def as_json(outcomes: Sequence[Outcome]) -> str:
    return json_report(
        "run",
        {"match": exit_status(outcomes) == 0, "runs": [asdict(outcome) for outcome in outcomes]},
    )


def as_junit(outcomes: Sequence[Outcome]) -> bytes:
    statuses = Counter(outcome.status for outcome in outcomes)
    totals = {
        "name": "mxkit",
        "tests": str(len(outcomes)),
        "failures": str(statuses["mismatch"]),
        "errors": str(statuses["error"]),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for outcome in outcomes:
        name = f"{outcome.case} --pe {outcome.pe} --vlen {outcome.vlen}"
        element = ElementTree.SubElement(
            suite, "testcase", classname=outcome.type, name=name, time=f"{outcome.seconds:.3f}"
        )
        if outcome.status != "pass":
            # A launcher may print control characters, which XML cannot hold.
            detail = re.sub(r"[\x00-\x08\x0b-\x1f]", "?", outcome.detail)
            problem = ElementTree.SubElement(
                element,
                "failure" if outcome.status == "mismatch" else "error",
                message=detail.partition("\n")[0],
            )
            problem.text = f"{detail}\nreproduce: {outcome.reproduce}"
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
