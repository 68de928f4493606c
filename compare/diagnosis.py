"""Describing one output's errors: the first few of them, and the patterns in them all."""

from dataclasses import dataclass

import numpy as np

from mxkit._compare import symptoms
from mxkit._compare.differences import Differences, slot_codes, slot_elements
from mxkit._compare.elements import SHOWN, code_text, coordinates
from mxkit._compare.reference import Reference
from mxkit._compare.symptoms import Symptom
from mxkit._compare.views import BlockView
from mxkit._golden.formats import Array
from mxkit._golden.nibbles import STANDARD
from mxkit._golden.tensor import Dump, Dumps, Tensor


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


def _examples(golden: Tensor, actual: Dump, slots: Array, elements: Array) -> list[Example]:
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
    examples: list[Example], view: BlockView, dumps: Dumps, slots: Array, elements: Array
) -> list[Symptom]:
    data, theirs = dumps[view.data_name].data, view.actual_scales(dumps)
    for example, element in zip(examples, elements, strict=False):
        if element < 0:
            continue
        example.input = code_text(view.input_bits(element), view.source.dtype)
        block = int(view.blocking.block_of(element))
        if theirs is not None and theirs[block] != view.dense_scales[block]:
            example.note = _scale_note(view, block, theirs, data)
    expected, actual = (slot_codes(each, view.data.spec, slots) for each in (view.data.bytes, data))
    return list(symptoms.wrong_elements(view, elements, expected, actual, theirs))


def _describe_scales(
    examples: list[Example], view: BlockView, dumps: Dumps, slots: Array
) -> list[Symptom]:
    actual = dumps[view.scale_name].data
    blocks = view.layout.blocks_at(slots, view.blocking)
    data = dumps.get(view.data_name)
    for example, block in zip(examples, map(int, blocks), strict=False):
        if block < 0:
            example.place = f"padding byte {example.offset}"
            continue
        elements = view.blocking.elements_of(block)
        first, last = (coordinates(elements[end], view.data.shape) for end in (0, -1))
        example.place = f"byte {example.offset}, block {first}..{last}"
        example.input = f"amax {view.block_amax(block)[0]:.9g}"
        if data and data.fits(view.data.spec):
            example.note = _scale_note(view, block, view.gather_scales(actual), data.data)
    return list(symptoms.wrong_scales(view, blocks, view.scales.bytes[slots], actual[slots]))


def _shares(golden: Tensor, view: BlockView | None, elements: Array, count: int) -> list[Symptom]:
    if not len(real := elements[elements >= 0]):
        return []
    size, columns = golden.spec.size, golden.shape[-1]
    orders = {
        "elements": (real, size),
        "rows": (real // columns, size // columns),
        "columns": (real % columns, columns),
    }
    if view:
        orders["blocks"] = (view.blocking.block_of(real), len(view.dense_scales))
    return list(symptoms.one_share(orders, count, size))


def diagnose(
    reference: Reference, name: str, dumps: Dumps, found: Differences
) -> tuple[list[Example], list[str]]:
    golden, view, slots = reference.tensors[name], reference.view_of(name), found.slots
    elements = slot_elements(
        slots, golden.spec, view.quantized.scheme.packing if view else STANDARD
    )
    examples = _examples(golden, dumps[name], slots, elements)
    seen = list(symptoms.whole_output(golden, dumps[name].data, slots, found.count))
    if view and name == view.scale_name:
        seen += _describe_scales(examples, view, dumps, slots)
    else:
        seen += _describe_elements(examples, view, dumps, slots, elements) if view else []
        seen += _shares(golden, view, elements, found.count)
    values_known = found.unknown < found.count
    lines = [symptom.text for symptom in seen if values_known or symptom.from_places_alone]
    if found.sampled and lines:
        lines.append(f"(judged on a sample of {len(slots)} errors)")
    return examples, lines
