"""Describing one output's errors: the first few of them, and the patterns in them all."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mxkit._compare.differences import Differences, slot_codes
from mxkit._compare.elements import SHOWN, code_text, coordinates
from mxkit._compare.reference import Reference
from mxkit._compare.symptoms import (
    arrangement,
    blocks,
    maxima,
    places,
    products,
    rounding,
    scale_order,
    scale_use,
    scales,
    values,
)
from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import Kind, Symptom, nearly_all, observed
from mxkit._compare.views import BlockView
from mxkit._golden.formats import Array, decode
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
    scaled: str | None = None
    """The input over its scale, where the scale changes it."""

    def text(self, with_note: bool) -> str:
        scaled = f" scaled to {self.scaled}" if self.scaled else ""
        source = f"input {self.input}{scaled}, " if self.input else ""
        note = f"\n    {self.note}" if self.note and with_note else ""
        return f"{self.place}: {source}expected {self.expected}, got {self.actual}{note}"


def _examples(golden: Tensor, actual: Dump, slots: Array, elements: Array) -> list[Example]:
    spec, slots = golden.spec, slots[:SHOWN]
    expected, found = (slot_codes(data, spec, slots) for data in (golden.bytes, actual.data))
    examples = []
    for at, slot in enumerate(map(int, slots)):
        offset = slot // 2 if spec.packed else slot * spec.storage.itemsize
        index = coordinates(elements[at], spec.shape) if elements[at] >= 0 else None
        wanted, got = (code_text(each[at], spec.dtype) for each in (expected, found))
        if actual.unknown is not None and slot_codes(actual.unknown, spec, slots)[at]:
            got = "an unknown value (x or z)"
        place = str(index or f"padding in byte {offset}")
        examples.append(Example(offset, place, wanted, got, index))
    return examples


def _elements_under(view: BlockView, block: int) -> Array:
    """Those of one stored scale."""
    return (
        view.blocking.elements_of(block) if view.scaling.scale_byte else view.scale_members(block)
    )


def _scale_note(view: BlockView, block: int, theirs: Array, data: Array) -> str:
    elements = _elements_under(view, block)
    codes = view.codes_in(data, elements)
    if np.array_equal(codes, view.encode(elements, theirs[block].repeat(len(elements)))):
        return (
            "the wrong scale explains this block: its elements are right for scale "
            f"0x{theirs[block]:0{2 * theirs.itemsize}x}"
        )
    if np.array_equal(codes, view.codes_in(view.data.bytes, elements)):
        return "the scale alone is wrong: the block's elements equal golden"
    return "this block's scale is wrong, and its elements are wrong under either scale"


def _describe_elements(examples: list[Example], errors: Errors) -> None:
    view = errors.view
    theirs = view.actual_scales(errors.dumps) if view else None
    for example, element in zip(examples, errors.elements, strict=False):
        if element < 0:
            continue
        if source := errors.reference.sources(errors.name, np.array([element])):
            example.input = code_text(source[0][0], source[1])
        if rounded := errors.reference.rounded(errors.name, np.array([element])):
            value, scaled = decode(rounded.bits, rounded.source)[0], rounded.scaled[0]
            example.scaled = f"{scaled:.9g}" if np.isfinite(scaled) and scaled != value else None
        if view and theirs is not None:
            block = int(view.blocking.block_of(element))
            if theirs[block] != view.dense_scales[block]:
                example.note = _scale_note(view, block, theirs, errors.data)


def _describe_scales(examples: list[Example], errors: Errors, view: BlockView) -> None:
    found, theirs = view.blocks_at(errors.slots[:SHOWN]), view.actual_scales(errors.dumps)
    data = errors.dumps.get(view.data_name)
    for example, block in zip(examples, map(int, found), strict=True):
        if block < 0:
            example.place = f"padding byte {example.offset}"
            continue
        elements = _elements_under(view, block)
        first, last = (coordinates(elements[end], view.data.shape) for end in (0, -1))
        example.place = f"byte {example.offset}, block {first}..{last}"
        example.input = f"amax {view.block_amax(block)[0]:.9g}"
        if theirs is not None and data and data.fits(view.data.spec):
            example.note = _scale_note(view, block, theirs, data.data)


def _first_of(*searches: Iterator[Symptom]) -> list[Symptom]:
    """What the first search to find anything finds. Later ones would only show its effects."""
    return next(filter(None, map(list, searches)), [])


def _of_elements(errors: Errors) -> Iterator[Symptom]:
    view, filler = errors.view, errors.elements < 0
    text = "only padding is wrong: a row of odd length must end in a zero nibble"
    yield from observed(Kind.PADDING, text, filler, 1 / (errors.golden.shape[-1] + 1))
    if nearly_all(int(filler.sum()), len(filler)):
        return
    if view and (found := list(blocks.other_scales(errors, view))):
        yield from found
        return
    if view:
        yield from blocks.block_kinds(view, view.blocking.block_of(errors.elements[~filler]))
    causes = _first_of(
        values.nan_code(errors),
        rounding.wrong_rounding(errors),
        products.other_terms(errors),
        scale_use.misused_scales(errors),
        values.one_code(errors),
        values.ratio(errors),
    )
    yield from causes or arrangement.unwritten(errors)
    yield from places.lane_or_bit(errors)
    yield from places.one_share(errors)


@np.errstate(all="ignore")
def diagnose(
    reference: Reference, name: str, dumps: Dumps, found: Differences
) -> tuple[list[Example], list[Symptom]]:
    errors = Errors(reference, name, dumps, found.slots, found.count)
    examples = _examples(errors.golden, dumps[name], errors.slots, errors.elements)
    if (view := errors.view) and name == view.scale_name:
        _describe_scales(examples, errors, view)
        searches = [scales.wrong_scales(errors, view)]
        if not blocks.are_a_few_repeated(errors, view):
            moves = list(arrangement.moved(errors))
            orders = chain(scale_order.reordered(errors, view, bool(moves)), moves)
            searches = [orders, *searches, places.lane_or_bit(errors)]
        seen = list(arrangement.unwritten(errors)) + _first_of(*searches)
    elif name == reference.amax_output and reference.views:
        seen = _first_of(
            maxima.partial_amax(errors, reference.views[0]),
            arrangement.moved(errors),
            _of_elements(errors),
        )
    elif name in reference.following(reference.tensors):
        # One wrong scale is many equal errors here, which would look like a pattern.
        seen = list(arrangement.unwritten(errors))
    else:
        _describe_elements(examples, errors)
        seen = _first_of(arrangement.moved(errors), _of_elements(errors))
    values_known = found.unknown < found.count
    return examples, [symptom for symptom in seen if values_known or symptom.from_places_alone]
