"""The verdict on a case, and its report. Only equal bytes of equal length pass."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mxkit._compare import symptoms
from mxkit._compare.differences import Differences, find_differences, slot_codes, slot_elements
from mxkit._compare.dumps import Dumps
from mxkit._files.readmemh import Memory
from mxkit._golden.formats import Array, decode
from mxkit._golden.tensor import Spec, Tensor
from mxkit._operators import OPERATORS
from mxkit._operators.case import Case
from mxkit._operators.views import BlockView

SHOWN = 6


@dataclass
class Example:
    offset: int
    place: str
    expected: str
    actual: str
    index: list[int] | None = None
    input: str | None = None
    note: str | None = None

    def text(self, with_note: bool) -> str:
        source = f"input {self.input}, " if self.input else ""
        note = f"\n    {self.note}" if self.note and with_note else ""
        return f"{self.place}: {source}expected {self.expected}, got {self.actual}{note}"


@dataclass
class OutputReport:
    name: str
    tensor: str
    elements: int
    expected_bytes: int
    actual_bytes: int
    mismatches: int = 0
    unknown: int = 0
    first: list[Example] = field(default_factory=list)
    symptoms: list[str] = field(default_factory=list)

    @property
    def match(self) -> bool:
        return self.expected_bytes == self.actual_bytes and self.mismatches == 0

    def lines(self) -> list[str]:
        title = f"{self.name} ({self.tensor})"
        if self.expected_bytes != self.actual_bytes:
            return [
                f"{title}: wrong length, {self.actual_bytes} bytes instead of {self.expected_bytes}"
            ]
        if self.match:
            return [f"{title}: all {self.expected_bytes} bytes equal"]
        unknown = f", {self.unknown} of them unknown (x or z)" if self.unknown else ""
        previous_notes = [None, *(example.note for example in self.first)]
        return [
            f"{title}: {self.mismatches} of {self.elements} differ{unknown}",
            *(
                f"  {example.text(note != example.note)}"
                for example, note in zip(self.first, previous_notes, strict=False)
            ),
            *(f"  => {symptom}" for symptom in self.symptoms),
        ]


@dataclass
class Comparison:
    outputs: list[OutputReport]
    faults: list[str] = field(default_factory=list)
    """What the runtime saw. With any, even equal bytes do not pass."""

    @property
    def match(self) -> bool:
        return bool(self.outputs) and not self.faults and all(each.match for each in self.outputs)

    def lines(self) -> list[str]:
        faults = [f"fault: {fault}" for fault in self.faults]
        return faults + [line for output in self.outputs for line in output.lines()]

    def text(self) -> str:
        return "\n".join([*self.lines(), "MATCH" if self.match else "MISMATCH"])

    def as_json(self) -> dict[str, Any]:
        outputs = [{"match": output.match} | asdict(output) for output in self.outputs]
        return {"match": self.match, "faults": self.faults, "outputs": outputs}


def code_text(code: Array, dtype: str) -> str:
    """A code and its value."""
    digits = 1 if Spec(dtype, ()).packed else 2 * code.dtype.itemsize
    value = (
        f"2^{int(code) - 127}"
        if dtype == "e8m0" and code != 0xFF
        else f"{decode(code.reshape(1), dtype)[0]:.9g}"
    )
    return f"0x{int(code):0{digits}x} ({value})"


def coordinates(flat: int, shape: tuple[int, ...]) -> list[int]:
    return [int(index) for index in np.unravel_index(flat, shape)]


def _examples(golden: Tensor, actual: Memory, slots: Array, elements: Array) -> list[Example]:
    spec, slots = golden.spec, slots[:SHOWN]
    expected, found = (slot_codes(data, spec, slots) for data in (golden.bytes, actual.data))
    unknown = (
        np.zeros(len(slots)) if actual.unknown is None else slot_codes(actual.unknown, spec, slots)
    )
    examples = []
    for at, slot in enumerate(map(int, slots)):
        offset = slot // 2 if spec.packed else slot * spec.storage.itemsize
        index = coordinates(elements[at], spec.shape) if elements[at] >= 0 else None
        got = "an unknown value (x or z)" if unknown[at] else code_text(found[at], spec.dtype)
        examples.append(
            Example(
                offset,
                str(index or f"padding in byte {offset}"),
                code_text(expected[at], spec.dtype),
                got,
                index,
            )
        )
    return examples


def _actual_scales(view: BlockView, dumps: Dumps) -> Array | None:
    dump = dumps.get(view.scale_name)
    return (
        view.gather_scales(dump.data)
        if dump and len(dump.data) == view.scales.spec.nbytes
        else None
    )


def _scale_note(view: BlockView, block: int, theirs: Array, data: Array) -> str:
    elements = view.blocking.elements_of(block)
    codes = view.codes_in(data, elements)
    if np.array_equal(codes, view.encode(elements, theirs[block].repeat(len(elements)))):
        return (
            "the wrong scale explains this block: its elements are right for scale "
            f"0x{theirs[block]:02x}"
        )
    if np.array_equal(codes, view.codes_in(view.data.bytes, elements)):
        return "the scale alone is wrong: the block's elements equal golden"
    return "this block's scale and elements are both wrong, and one does not explain the other"


def _describe_elements(
    report: OutputReport, view: BlockView, dumps: Dumps, slots: Array, elements: Array
) -> None:
    data, theirs = dumps[view.data_name].data, _actual_scales(view, dumps)
    for example, element in zip(report.first, elements, strict=False):
        if element < 0:
            continue
        example.input = code_text(view.input_bits(element), view.source.dtype)
        block = int(view.blocking.block_of(element))
        if theirs is not None and theirs[block] != view.dense_scales[block]:
            example.note = _scale_note(view, block, theirs, data)
    codes = (slot_codes(each, view.data.spec, slots) for each in (view.data.bytes, data))
    report.symptoms += symptoms.wrong_elements(view, elements, next(codes), next(codes), theirs)


def _describe_scales(report: OutputReport, view: BlockView, dumps: Dumps, slots: Array) -> None:
    actual = dumps[view.scale_name].data
    blocks = view.blocking.blocks_at(slots, view.layout)
    data = dumps.get(view.data_name)
    for example, block in zip(report.first, map(int, blocks), strict=False):
        if block < 0:
            example.place = f"padding byte {example.offset}"
            continue
        elements = view.blocking.elements_of(block)
        first, last = (coordinates(elements[end], view.data.shape) for end in (0, -1))
        example.place = f"byte {example.offset}, block {first}..{last}"
        example.input = f"amax {view.block_amax(block)[0]:.9g}"
        if data and len(data.data) == view.data.spec.nbytes:
            example.note = _scale_note(view, block, view.gather_scales(actual), data.data)
    report.symptoms += symptoms.wrong_scales(view, blocks, view.scales.bytes[slots], actual[slots])


def _describe(
    report: OutputReport, golden: Tensor, dumps: Dumps, found: Differences, view: BlockView | None
) -> None:
    actual, spec, slots = dumps[report.name], golden.spec, found.slots
    packing = (view.nibble_order, view.blocking.block) if view else ()
    elements = slot_elements(slots, spec, *packing)
    report.first = _examples(golden, actual, slots, elements)
    report.symptoms += symptoms.whole_output(golden, actual.data, slots, found.count)
    if view and report.name == view.scale_name:
        _describe_scales(report, view, dumps, slots)
    elif view:
        _describe_elements(report, view, dumps, slots, elements)
    if (not view or report.name == view.data_name) and len(real := elements[elements >= 0]):
        columns = spec.shape[-1]
        orders = {
            "elements": (real, spec.size),
            "rows": (real // columns, spec.size // columns),
            "columns": (real % columns, columns),
        }
        if view:
            orders["blocks"] = (view.blocking.block_of(real), len(view.dense_scales))
        report.symptoms += symptoms.one_share(orders, found.count, spec.size)
    if found.unknown == found.count:
        report.symptoms = [
            symptom for symptom in report.symptoms if "share" in symptom or "padding" in symptom
        ]
    if found.sampled and report.symptoms:
        report.symptoms.append(f"(judged on a sample of {len(slots)} errors)")


def compare(case: Case, dumps: Dumps, faults: Iterable[str] = ()) -> Comparison:
    """Reports on the outputs in `dumps`."""
    views = {
        name: view
        for view in OPERATORS[case.operator].views(case)
        for name in (view.data_name, view.scale_name)
    }
    reports = []
    for name, actual in dumps.items():
        golden = case.golden[name]
        report = OutputReport(
            name, str(golden.spec), golden.spec.size, golden.spec.nbytes, len(actual.data)
        )
        if report.expected_bytes == report.actual_bytes:
            found = find_differences(golden, actual)
            report.mismatches, report.unknown = found.count, found.unknown
            if found.count:
                _describe(report, golden, dumps, found, views.get(name))
        reports.append(report)
    return Comparison(reports, list(faults))
