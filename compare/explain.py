"""One element's way from input bits to its place in the output."""

import re

import numpy as np

from mxkit._compare.differences import slot_codes
from mxkit._compare.elements import code_text, coordinates
from mxkit._compare.reference import Reference, Steps
from mxkit._compare.views import BlockView
from mxkit._errors import MxkitError
from mxkit._golden.cast import code_position
from mxkit._golden.tensor import Dumps, Shape, Tensor, shape_text
from mxkit._wording import spell


def _flat_index(index: object, shape: Shape) -> int:
    """From coordinates such as `3,17` or `(3, 17)`, or one flat index."""
    text = ",".join(map(str, index)) if isinstance(index, tuple | list) else str(index)
    parts = re.split(r"\s*[,x ]\s*", text.strip("[]() "))
    numeric = all(re.fullmatch(r"[0-9]{1,20}", part) for part in parts)
    if not numeric or len(parts) not in (1, len(shape)):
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
    if not dump.fits(golden.spec):
        return f"{text}; the actual output has the wrong length"
    if dump.unknown is not None and slot_codes(dump.unknown, golden.spec, slots)[0]:
        return f"{text}; actual unknown (x or z): DIFFERS"
    actual = slot_codes(dump.data, golden.spec, slots)[0]
    verdict = "equal" if actual == expected else "DIFFERS"
    return f"{text}; actual {code_text(actual, golden.dtype)}: {verdict}"


def _rounding_steps(view: BlockView, scaled: float) -> Steps:
    fmt = view.element
    if np.isnan(scaled):
        return [("rounding", "none: there is no number to round")]
    if abs(scaled) > fmt.largest:
        return [
            ("neighbours", f"beyond the largest value, {fmt.largest:g}"),
            ("rounding", f"{view.recipe.round}, then the overflow rule"),
        ]
    position = float(code_position(np.array(abs(scaled)), fmt))
    lower = min(int(position), fmt.largest_code - 1)
    codes = fmt.signed(np.array([lower, lower + 1], np.uint8), np.signbit(scaled))
    below, above = (code_text(code, fmt.name) for code in codes)
    fraction = position - lower
    where = {0.0: "exact", 1.0: "exact", 0.5: "a tie"}.get(
        fraction, f"{fraction:.6g} of the way from one neighbour to the next"
    )
    return [("neighbours", f"{below} and {above}"), ("rounding", f"{view.recipe.round}; {where}")]


def _quantized_steps(view: BlockView, index: int, dumps: Dumps) -> Steps:
    element, shape = np.array([index]), view.data.shape
    block = int(view.blocking.block_of(element)[0])
    members, (amax, largest) = view.scale_members(block), view.block_amax(block)
    scale = view.dense_scales[block : block + 1]
    scale_slot = view.slot_of(block)
    scaled = float(view.scaled(element, scale)[0])
    offset, shift = (int(each[0]) for each in view.places(element))
    packed = view.data.spec.packed
    nibble = f", {'high' if shift else 'low'} nibble" if packed else ""
    slot, dtype = 2 * offset + shift // 4 if packed else offset, view.source.dtype
    first, last, peak = (coordinates(each, shape) for each in (members[0], members[-1], largest))
    both_scales = _beside_actual(view.scales, view.scale_name, scale_slot, dumps)
    return [
        (
            "input" if view.has_input_as_source else "rotated",
            f"{dtype} {code_text(view.input_bits(element)[0], dtype)}",
        ),
        ("block", f"{first}..{last}; amax {amax:.9g} at {peak}"),
        ("scale rule", view.scale_derivation(amax, int(scale[0]))),
        ("scale", f"byte {scale_slot * scale.itemsize} of {view.scale_name}: {both_scales}"),
        ("scaled", f"{scaled:.9g}"),
        *_rounding_steps(view, scaled),
        ("lands in", f"byte {offset} of {view.data_name}{nibble}"),
        ("code", _beside_actual(view.data, view.data_name, slot, dumps)),
    ]


def explain(
    reference: Reference, operator: str, dumps: Dumps, index: object, output: str | None
) -> str:
    scales = [view.scale_name for view in reference.views if view.scaling.scale_byte]
    names = [name for name in reference.tensors if name not in scales]
    if (name := output or names[0]) not in names:
        raise MxkitError(f"{spell('output')} must be one of {', '.join(names)}, not '{name}'")
    golden = reference.tensors[name]
    flat = _flat_index(index, golden.shape)
    if (view := reference.view_of(name)) and name == view.data_name:
        steps = _quantized_steps(view, flat, dumps)
    else:
        steps = [
            *reference.steps(name, flat),
            ("lands in", f"byte {flat * golden.bits.itemsize} of {name}"),
            ("result", _beside_actual(golden, name, flat, dumps)),
        ]
    title = f"{name}{coordinates(flat, golden.shape)} of {operator}, {golden.spec}"
    return "\n".join([title, *(f"  {label:<10} {text}" for label, text in steps)])
