"""One element's way from input bits to its place in the output."""

import re

import numpy as np

from mxkit._compare.comparison import code_text, coordinates
from mxkit._compare.differences import slot_codes
from mxkit._compare.dumps import Dumps
from mxkit._errors import MxkitError
from mxkit._golden.cast import code_position
from mxkit._golden.tensor import Tensor, shape_text
from mxkit._operators import OPERATORS
from mxkit._operators.case import Case
from mxkit._operators.views import BlockView

Steps = list[tuple[str, str]]


def parse_index(text: str, shape: tuple[int, ...]) -> int:
    """Coordinates such as `3,17`, or one flat index."""
    parts = re.split(r"\s*[,x ]\s*", text.strip("[]() "))
    if not all(re.fullmatch(r"[0-9]{1,20}", part) for part in parts) or len(parts) not in (
        1,
        len(shape),
    ):
        raise MxkitError(
            f"'{text}' is not an index: give one flat index, or {len(shape)} coordinates "
            "joined by commas"
        )
    limits = shape if len(parts) > 1 else (int(np.prod(shape)),)
    if any(int(part) >= limit for part, limit in zip(parts, limits, strict=True)):
        raise MxkitError(f"index {text} is outside the output, which is {shape_text(shape)}")
    return int(np.ravel_multi_index(tuple(map(int, parts)), limits))


def _beside_actual(golden: Tensor, name: str, slot: int, dumps: Dumps) -> str:
    slots = np.array([slot])
    expected = slot_codes(golden.bytes, golden.spec, slots)[0]
    text, dump = code_text(expected, golden.dtype), dumps.get(name)
    if dump is None:
        return f"{text}; there is no actual output yet"
    if len(dump.data) != golden.spec.nbytes:
        return f"{text}; the actual output has the wrong length"
    if dump.unknown is not None and slot_codes(dump.unknown, golden.spec, slots)[0]:
        return f"{text}; actual unknown (x or z): DIFFERS"
    actual = slot_codes(dump.data, golden.spec, slots)[0]
    return (
        f"{text}; actual {code_text(actual, golden.dtype)}: "
        f"{'equal' if actual == expected else 'DIFFERS'}"
    )


def _rounding_steps(view: BlockView, scaled: float) -> Steps:
    fmt = view.element
    if np.isnan(scaled):
        return [("rounding", "none: there is no number to round")]
    if abs(scaled) > fmt.largest:
        return [
            ("neighbours", f"beyond the largest value, {fmt.largest:g}"),
            ("rounding", f"{view.rounding}, then the overflow rule"),
        ]
    position = float(code_position(np.array(abs(scaled)), fmt))
    lower = min(int(position), fmt.largest_code - 1)
    signs = [
        fmt.sign_bit if np.signbit(scaled) and (code or fmt.has_negative_zero) else 0
        for code in (lower, lower + 1)
    ]
    below, above = (
        code_text(np.array(lower + step | signs[step], np.uint8), fmt.name) for step in (0, 1)
    )
    fraction = position - lower
    where = {0.0: "exact", 1.0: "exact", 0.5: "a tie"}.get(
        fraction, f"{fraction:.6g} of the way from the first to the second"
    )
    return [("neighbours", f"{below} and {above}"), ("rounding", f"{view.rounding}; {where}")]


def _quantized_steps(view: BlockView, index: int, dumps: Dumps) -> Steps:
    element, shape = np.array([index]), view.data.shape
    block = int(view.blocking.block_of(element)[0])
    members, (amax, largest) = view.scale_members(block), view.block_amax(block)
    scale = view.dense_scales[block : block + 1]
    scale_offset = view.blocking.offset_of(block, view.layout)
    scaled = float(view.scaled(element, scale)[0])
    offset, shift = (int(each[0]) for each in view.places(element))
    packed = view.data.spec.packed
    nibble = f", {'high' if shift else 'low'} nibble" if packed else ""
    return [
        (
            "input",
            f"{view.source.dtype} {code_text(view.input_bits(element)[0], view.source.dtype)}",
        ),
        (
            "block",
            f"{coordinates(members[0], shape)}..{coordinates(members[-1], shape)}; amax "
            f"{amax:.9g} at {coordinates(largest, shape)}",
        ),
        ("scale rule", view.scale_story(amax, int(scale[0]))),
        (
            "scale",
            f"byte {scale_offset} of {view.scale_name}: "
            f"{_beside_actual(view.scales, view.scale_name, scale_offset, dumps)}",
        ),
        ("scaled", f"{scaled:.9g}"),
        *_rounding_steps(view, scaled),
        ("lands in", f"byte {offset} of {view.data_name}{nibble}"),
        (
            "code",
            _beside_actual(
                view.data, view.data_name, 2 * offset + shift // 4 if packed else offset, dumps
            ),
        ),
    ]


def explain(case: Case, dumps: Dumps, index_text: str, output: str | None) -> str:
    operator, name = OPERATORS[case.operator], output or next(iter(case.golden))
    views = {view.data_name: view for view in operator.views(case)}
    if name not in (views or case.golden):
        raise MxkitError(f"--output must be one of {', '.join(views or case.golden)}, not '{name}'")
    golden = case.golden[name]
    index = parse_index(index_text, golden.shape)
    if views:
        steps = _quantized_steps(views[name], index, dumps)
    else:
        place = ("lands in", f"byte {index * golden.bits.itemsize} of {name}")
        steps = [
            *operator.story(case, name, index),
            place,
            ("result", _beside_actual(golden, name, index, dumps)),
        ]
    title = f"{name}{coordinates(index, golden.shape)} of {case.operator}, {golden.spec}"
    return "\n".join([title, *(f"  {label:<11}{text}" for label, text in steps)])
