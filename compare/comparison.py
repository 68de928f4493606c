"""The one path to a verdict. Only equal bytes of equal length match."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mxkit._compare.allowance import Terms
from mxkit._compare.criterion import EQUAL_BYTES, Criterion
from mxkit._compare.diagnosis import Example, diagnose
from mxkit._compare.differences import Differences, find_differences
from mxkit._compare.reference import Reference
from mxkit._compare.symptoms.blocks import in_another_layout
from mxkit._compare.symptoms.evidence import Symptom
from mxkit._golden.tensor import Dump, Dumps
from mxkit._report import Report


@dataclass
class OutputReport:
    """One output against golden, or against what a tolerance allows."""

    name: str
    tensor: str
    elements: int
    expected_bytes: int
    actual_bytes: int
    mismatches: int = 0
    unknown: int = 0
    first: list[Example] = field(default_factory=list)
    symptoms: list[str] = field(default_factory=list)
    tolerated: int | None = None
    """Under a tolerance, the elements that differ from golden and pass."""
    kinds: list[str] = field(default_factory=list)
    """A short name for each of the symptoms."""

    @property
    def passed(self) -> bool:
        return self.expected_bytes == self.actual_bytes and self.mismatches == 0


def _output_lines(output: OutputReport) -> list[str]:
    title, size = f"{output.name} ({output.tensor})", output.expected_bytes
    if output.actual_bytes != size:
        length = f"{title}: wrong length, {output.actual_bytes} bytes instead of {size}"
        return [length, *(f"  => {symptom}" for symptom in output.symptoms)]
    if output.passed and not output.tolerated:
        return [f"{title}: all {size} bytes equal"]
    if output.passed:
        return [f"{title}: {output.tolerated} of {output.elements} differ, all within tolerance"]
    counts = f"{output.mismatches} of {output.elements} differ"
    if output.tolerated is not None:
        counts += f" beyond tolerance, and {output.tolerated} within it"
    if output.unknown:
        counts += f", {output.unknown} of them unknown (x or z)"
    previous_notes = [None, *(example.note for example in output.first)]
    return [
        f"{title}: {counts}",
        *(
            f"  {example.text(note != example.note)}"
            for example, note in zip(output.first, previous_notes, strict=False)
        ),
        *(f"  => {symptom}" for symptom in output.symptoms),
    ]


def _output_json(output: OutputReport) -> dict[str, Any]:
    entries = asdict(output)
    if output.tolerated is not None:
        return {"passed": output.passed} | entries
    del entries["tolerated"]
    return {"match": output.passed} | entries


def tolerance_verdict(terms: Terms, passed: bool) -> str:
    side = "WITHIN" if passed else "OUTSIDE"
    return f"{side} {terms.noun.upper()} ({terms.description}, not a byte-for-byte match)"


@dataclass(frozen=True)
class Comparison(Report):
    """The verdict on a case's outputs, and where they differ."""

    _kind = "compare"

    outputs: list[OutputReport]
    faults: list[str]
    """What the runtime saw. With any, even equal bytes do not pass."""
    advice: str = ""
    """What to try next."""
    unchecked: list[str] = field(default_factory=list)
    """The outputs that were not given, and need not be."""
    _tolerance: Terms | None = field(default=None, repr=False)

    @property
    def passed(self) -> bool:
        return bool(self.outputs) and not self.faults and all(each.passed for each in self.outputs)

    @property
    def match(self) -> bool:
        """It passed on equal bytes. Under a tolerance this is never true."""
        return self.passed and self._tolerance is None

    @property
    def kinds(self) -> list[str]:
        """The short names of all outputs' symptoms."""
        return list(dict.fromkeys(kind for output in self.outputs for kind in output.kinds))

    def text(self) -> str:
        if self._tolerance is None:
            verdict = "MATCH" if self.passed else "MISMATCH"
        else:
            verdict = tolerance_verdict(self._tolerance, self.passed)
        return "\n".join([*findings(self), verdict])

    def _body(self) -> dict[str, Any]:
        exact = [_output_json(each) for each in self.outputs if each.tolerated is None]
        body = {"match": self.match, "faults": self.faults, "outputs": exact}
        body |= {"kinds": self.kinds, "unchecked": self.unchecked}
        if (terms := self._tolerance) is None:
            return body
        covered = [_output_json(each) for each in self.outputs if each.tolerated is not None]
        verdict = {f"within_{terms.noun}": self.passed}
        return terms.figures | verdict | body | {"outputs_under_tolerance": covered}


def findings(comparison: Comparison) -> list[str]:
    """The lines of its text before the verdict."""
    return [
        *(f"fault: {fault}" for fault in comparison.faults),
        *(comparison._tolerance.lines if comparison._tolerance else ()),
        *(line for output in comparison.outputs for line in _output_lines(output)),
        *(f"{name}: not checked, as it was not given" for name in comparison.unchecked),
    ]


def _counted(symptom: Symptom, found: Differences) -> str:
    about = ", judged on a sample" * found.sampled
    return f"{symptom.text} ({round(symptom.share * found.count)} of {found.count} errors{about})"


def _compare_output(reference: Reference, name: str, dumps: Dumps) -> OutputReport:
    expected, dump = reference.tensors[name], dumps[name]
    spec = expected.spec
    report = OutputReport(name, str(spec), spec.size, spec.nbytes, len(dump.data))
    symptoms: list[Symptom] = []
    if not dump.fits(spec):
        if (view := reference.view_of(name)) and name == view.scale_name:
            symptoms = list(in_another_layout(view, dump.data))
            report.symptoms = [each.text for each in symptoms]
    elif (found := find_differences(expected, dump)).count:
        report.mismatches, report.unknown = found.count, found.unknown
        report.first, symptoms = diagnose(reference, name, dumps, found)
        report.symptoms = [_counted(each, found) for each in symptoms]
    report.kinds = [str(each.kind) for each in symptoms]
    return report


def compare(
    reference: Reference,
    dumps: Dumps,
    faults: Iterable[str] = (),
    criterion: Criterion = EQUAL_BYTES,
) -> Comparison:
    """Reports on the outputs in `dumps`."""
    allowance = criterion.allowance(reference, dumps)
    allowed = allowance.nearest if allowance else {}
    expected = replace(reference, tensors=reference.tensors | allowed) if allowed else reference
    outputs = [_compare_output(expected, name, dumps) for name in dumps]
    for output in outputs:
        if output.name in allowed:
            nearest = Dump(allowed[output.name].bytes)
            output.tolerated = find_differences(reference.tensors[output.name], nearest).count
    unchecked = [name for name in reference.tensors if name not in dumps]
    terms = allowance.terms if allowance else None
    return Comparison(outputs, list(faults), unchecked=unchecked, _tolerance=terms)
