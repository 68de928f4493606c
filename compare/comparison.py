"""The one path to a verdict. Only equal bytes of equal length match."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from mxkit._compare.allowance import Terms
from mxkit._compare.criterion import EQUAL_BYTES, Criterion
from mxkit._compare.decoded.given import VALUES
from mxkit._compare.decoded.recovery import recovered
from mxkit._compare.diagnosis import Example, diagnose
from mxkit._compare.differences import Differences, find_differences
from mxkit._compare.elements import code_text
from mxkit._compare.expectation import Expectation, expectation
from mxkit._compare.reference import Reference
from mxkit._compare.symptoms.evidence import Kind, Symptom, nearly_all
from mxkit._compare.symptoms.scale_order import in_another_layout
from mxkit._golden.tensor import Dump, Dumps, Tensor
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
        is_sound = bool(self.outputs) and not self.faults and not objections(self)
        return is_sound and all(each.passed for each in self.outputs)

    @property
    def match(self) -> bool:
        """It passed on equal bytes. Under a tolerance this is never true."""
        return self.passed and self._tolerance is None

    @property
    def kinds(self) -> list[str]:
        """The short names of all outputs' symptoms."""
        return list(dict.fromkeys(kind for kind, _ in symptoms_of(self)))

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
        body |= {"objections": [each.text for each in terms.objections]}
        return terms.figures | verdict | body | {"outputs_under_tolerance": covered}


def objections(comparison: Comparison) -> list[Symptom]:
    return comparison._tolerance.objections if comparison._tolerance else []


def symptoms_of(comparison: Comparison) -> list[tuple[str, str]]:
    """Each one's kind and text."""
    of_outputs = (zip(each.kinds, each.symptoms, strict=True) for each in comparison.outputs)
    return [*chain(*of_outputs), *((str(each.kind), each.text) for each in objections(comparison))]


def findings(comparison: Comparison) -> list[str]:
    """The lines of its text before the verdict."""
    return [
        *(f"fault: {fault}" for fault in comparison.faults),
        *(comparison._tolerance.lines if comparison._tolerance else ()),
        *(line for output in comparison.outputs for line in _output_lines(output)),
        *(f"=> {each.text}" for each in objections(comparison)),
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


def _diagnose_values(report: OutputReport, expected: Expectation) -> None:
    """Gives it the symptoms of the scales and codes that its values stand for, if there are any."""
    assert expected.decoded is not None
    golden, view = expected.decoded, expected.decoded.decoder.view
    actual = Tensor.of(expected.dumps[VALUES].data, golden.tensor.dtype, view.data.shape)
    for example in report.first:
        element = np.ravel_multi_index(tuple(np.c_[example.index or 0]), actual.shape)
        example.input = code_text(view.input_bits(np.asarray(element))[0], view.source.dtype)
    reading = recovered(golden, actual)
    strays = int(np.count_nonzero(reading.bits() != actual.bits.reshape(-1)))
    if not nearly_all(report.mismatches - strays, report.mismatches):
        text = f"{strays} value(s) are no {view.element} code times a likely scale of their block"
        report.symptoms.append(text)
        report.kinds.append(str(Kind.OFF_GRID))
        return
    dumps = reading.dumps()
    parts = [_compare_output(expected.reference, name, dumps) for name in dumps]
    if any(each.kinds for each in parts):
        report.kinds = [kind for each in parts for kind in each.kinds]
        report.symptoms = [
            f"in the {noun} behind them, {text}"
            for noun, each in zip(("codes", "scales"), parts, strict=True)
            for text in each.symptoms
        ]


def judged(expected: Expectation, faults: Iterable[str] = ()) -> Comparison:
    reference, dumps = expected.reference, expected.dumps
    outputs = [_compare_output(reference, name, dumps) for name in dumps]
    if expected.decoded and outputs[0].mismatches:
        _diagnose_values(outputs[0], expected)
    for output in outputs:
        if output.name in expected.exact:
            nearest = Dump(reference.tensors[output.name].bytes)
            output.tolerated = find_differences(expected.exact[output.name], nearest).count
    unchecked = [name for name in reference.tensors if name not in dumps]
    return Comparison(outputs, list(faults), unchecked=unchecked, _tolerance=expected.terms)


def compare(
    reference: Reference,
    dumps: Dumps,
    faults: Iterable[str] = (),
    criterion: Criterion = EQUAL_BYTES,
) -> Comparison:
    """Reports on the outputs in `dumps`."""
    return judged(expectation(reference, dumps, criterion), faults)
