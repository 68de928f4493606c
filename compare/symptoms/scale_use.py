"""A product or a dequantiser that took the wrong scales, or read them as another type."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mxkit._compare.scaled_sums import ScaledSums, Scales
from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import Kind, Symptom, background, nearly_all, observed
from mxkit._golden.blocks import round_up
from mxkit._golden.cast import encode, rounded_to
from mxkit._golden.formats import BF16, E4M3, E5M3, FORMATS, NAN_SCALE, Array, decode

_SAMPLE = 192
_SCREEN = 12
"""A guess is first tried on so many wrong results."""
_MOST_TRACED = 4096
_MOST_LISTED = 4
_RUNS = (2, 4, 8, 16, 32, 64, 128)

Change = Callable[[Scales], Scales]


class _Guess(NamedTuple):
    kind: Kind
    text: str
    names: tuple[str, ...]
    """The scales that it changes."""
    change: Change


def _index_maps(unit: str, count: int) -> Iterator[tuple[str, Array]]:
    """Words for each likely slip in an index, and the index that it takes for each right one."""
    own = np.arange(count)
    yield f"every {unit} took that of the first", 0 * own
    yield f"every {unit} took that of the last", 0 * own + count - 1
    yield "they were taken in reverse", own[::-1]
    for run in (each for each in _RUNS if each < count):
        yield f"each run of {run} took that of its first {unit}", own // run * run
        yield f"the index wraps around at {run}", own % run
        yield f"the index was divided by {run}", own // run
    for step in (each for each in (1, *_RUNS) if each < count):
        yield (
            f"pairs that lie {step} apart were swapped",
            np.where(own ^ step < count, own ^ step, own),
        )
        for side, sign in (("before", -1), ("after", 1)):
            text = f"each {unit} took that of the one {step} {side} it"
            yield text, (own + sign * step) % count
            yield text, np.clip(own + sign * step, 0, count - 1)


def _examples(unit: str, taken: dict[int, int]) -> str:
    """Neighbours that took one scale are named together."""
    runs: list[list[int]] = []
    for own, other in sorted(taken.items()):
        if runs and runs[-1][1:] == [own - 1, other]:
            runs[-1][1] = own
        else:
            runs.append([own, own, other])
    words = [f"{unit} {a}{f' to {b}' * (a != b)} took {unit} {c}'s" for a, b, c in runs]
    return ", ".join([*words[:_MOST_LISTED], *["and so on"] * (len(words) > _MOST_LISTED)])


def _remapped(field: str, taken: Array) -> Change:
    return lambda scales: replace(scales, **{field: taken[getattr(scales, field)]})


def _with_table(table: Array) -> Change:
    return lambda scales: replace(scales, table=table)


def _other_indices(scales: Scales) -> Iterator[tuple[str, Change]]:
    experts, lines, blocks = scales.table.shape
    axes = (
        ("lines", scales.line_name, lines),
        ("blocks", "block", blocks),
        ("experts", "expert", experts),
    )
    for field, unit, count in axes:
        for text, taken in _index_maps(unit, count) if count > 1 else ():
            moved = {own: int(other) for own, other in enumerate(taken[:1024]) if own != other}
            yield f"the wrong {unit}: {text} ({_examples(unit, moved)})", _remapped(field, taken)
    if min(lines, blocks) == 1:
        return
    flipped = scales.table.reshape(experts, blocks, lines).swapaxes(1, 2)
    yield "the wrong places: they were read as if they were transposed", _with_table(flipped)
    turned = scales.table.swapaxes(1, 2).reshape(scales.table.shape)
    yield (
        "the wrong places: they were transposed, and read as if they were not",
        _with_table(turned),
    )
    for padded in sorted({round_up(blocks, each) for each in _RUNS[:4]} - {blocks}):
        wide = np.pad(scales.table, ((0, 0), (0, 0), (0, padded - blocks))).reshape(experts, -1)
        text = f"the wrong places: lines of {padded} were read with a stride of {blocks}"
        yield text, _with_table(wide[:, : lines * blocks].reshape(scales.table.shape))
        longer = np.pad(scales.table.reshape(experts, -1), ((0, 0), (0, lines * (padded - blocks))))
        text = f"the wrong places: lines of {blocks} were read with a stride of {padded}"
        yield text, _with_table(longer.reshape(experts, lines, padded))


def _bits(scales: Scales) -> Array:
    if scales.dtype != "e8m0":
        return encode(scales.table, scales.dtype)
    return np.where(np.isnan(scales.table), NAN_SCALE, np.frexp(scales.table)[1] + 126).astype(
        np.uint8
    )


def _readings(dtype: str) -> dict[str, Callable[[Array], Array]]:
    """From a scale's bits to what a kernel may make of them."""
    if dtype == "fp32":
        return {
            "bf16, rounded": lambda bits: rounded_to(bits.view(np.float32), BF16),
            "bf16, truncated": lambda bits: (bits & 0xFFFF0000).view(np.float32),
            "e8m0, without their mantissas": lambda bits: (bits & 0xFF800000).view(np.float32),
        }
    if dtype in ("bf16", "fp16"):
        other = "fp16" if dtype == "bf16" else "bf16"
        return {other: lambda bits: decode(bits, other)}
    names = (name for name in ("e4m3", "e8m0", "e5m2", "e4m3fnuz", "e5m2fnuz") if name != dtype)
    found: dict[str, Callable[[Array], Array]] = {
        name: partial(decode, dtype=name) for name in names
    }
    found["unsigned e5m3"] = lambda bits: E5M3.values[bits]
    found["plain integers"] = lambda bits: bits.astype(np.float32)
    if dtype == E4M3.name:
        found["e4m3 without a sign"] = lambda bits: E4M3.values[bits & 0x7F]
        found["e4m3 without subnormals"] = lambda bits: E4M3.values[bits] * (bits & 0x78 != 0)
        return found
    found["exponents without a bias"] = lambda bits: np.ldexp(1.0, bits.view(np.int8))
    found["signed bytes"] = lambda bits: np.ldexp(1.0, bits.view(np.int8).astype(int) - 127)
    found["a float's exponent field, in which 00 is zero and FF is Inf"] = lambda bits: decode(
        bits.astype(np.uint16) << 7, BF16.name
    )
    return found


def _other_types(factors: list[Scales]) -> Iterator[_Guess]:
    alike = [factors] if len({each.dtype for each in factors}) == 1 < len(factors) else []
    for chosen in (*alike, *([each] for each in factors)):
        whose, dtype = " and ".join(each.name for each in chosen), chosen[0].dtype
        for name, read in _readings(dtype).items():
            tables = {each.name: read(_bits(each)) for each in chosen}

            def change(scales: Scales, tables: dict[str, Array] = tables) -> Scales:
                return replace(scales, table=tables[scales.name])

            text = f"{whose} are {dtype}, but were read as {name}"
            yield _Guess(Kind.SCALE_DECODE, text, tuple(tables), change)


def _guesses(factors: tuple[Scales, ...]) -> Iterator[_Guess]:
    of_blocks = [each for each in factors if each.dtype]
    yield from _other_types(of_blocks)
    for scales in of_blocks:
        for text, change in _other_indices(scales):
            yield _Guess(Kind.SCALE_INDEX, f"{scales.name} went to {text}", (scales.name,), change)
    if (
        len(of_blocks) == 2
        and (count := of_blocks[0].table.shape[2]) == of_blocks[1].table.shape[2]
    ):
        names = tuple(each.name for each in of_blocks)
        for text, taken in _index_maps("block", count):
            text = f"both operands' scales went to the wrong block: {text}"
            yield _Guess(Kind.SCALE_INDEX, text, names, _remapped("blocks", taken))


@dataclass(frozen=True)
class _Sample:
    sums: ScaledSums
    actual: Array

    def of_results(self, kept: Array) -> "_Sample":
        return _Sample(self.sums.of_results(kept), self.actual[kept])

    def follows(self, names: tuple[str, ...], change: Change) -> Array:
        others = (change(each) for each in self.sums.factors if each.name in names)
        return self.sums.give(self.actual, *others)

    def is_mostly(self, guess: _Guess) -> bool:
        return nearly_all(int(self.follows(guess.names, guess.change).sum()), len(self.actual))


def _traced(wrong: _Sample, scales: Scales, field: str, unit: str) -> Iterator[_Guess]:
    """For each wrong line or expert, the nearest other one whose scales give its results."""
    count, owners = scales.table.shape[field == "lines"], getattr(scales, field)[:, 0]
    if not 1 < count <= _MOST_TRACED or len(np.unique(owners)) * 4 > len(owners):
        return
    taken, found = np.arange(count), {}
    for own in map(int, np.unique(owners)):
        results = np.flatnonzero(owners == own)[:_SCREEN]
        others = sorted(set(range(count)) - {own}, key=lambda each: abs(each - own))
        tried: dict[str, Any] = {field: np.repeat(others, len(results))[:, None]}
        many = wrong.of_results(np.tile(results, len(others)))
        hits = many.follows((scales.name,), partial(replace, **tried))
        scores = hits.reshape(len(others), -1).sum(axis=1)
        if not nearly_all(int(scores.max()), len(results)):
            return
        found[own] = taken[own] = others[int(scores.argmax())]
    text = f"{scales.name} went to the wrong {unit}: {_examples(unit, found)}"
    yield _Guess(Kind.SCALE_INDEX, text, (scales.name,), _remapped(field, taken))


def _all_guesses(wrong: _Sample) -> Iterator[_Guess]:
    factors = wrong.sums.factors
    for scales in reversed(factors):
        yield from _traced(wrong, scales, "experts", "expert")
    yield from _guesses(factors)
    for scales in factors if wrong.sums.parts.shape[1] <= 256 else ():
        yield from _traced(wrong, scales, "lines", scales.line_name)


def _sample(errors: Errors, elements: Array) -> _Sample | None:
    """Of results that are finite in golden."""
    out, some = (
        FORMATS[errors.golden.dtype],
        np.unique(elements[background(len(elements), _SAMPLE)]),
    )
    some = some[np.isfinite(decode(errors.golden.bits.reshape(-1)[some], out.name))]
    sums = errors.reference.scaled_sums(some) if len(some) else None
    return _Sample(sums, decode(errors.data.view(out.storage)[some], out.name)) if sums else None


def misused_scales(errors: Errors) -> Iterator[Symptom]:
    """The first guess that fits."""
    is_result = errors.name == "data" and errors.golden.dtype in FORMATS and not errors.view
    if not is_result or errors.count < 8 or errors.golden.spec.packed:
        return
    wrong, usual = (
        _sample(errors, each) for each in (errors.elements, background(errors.slot_count))
    )
    # Errors within the noise would fit any guess that changes little.
    if not (wrong and usual) or 2 * wrong.sums.give(wrong.actual).sum() >= len(wrong.actual):
        return
    screen = wrong.of_results(background(len(wrong.actual), _SCREEN))
    # Results that vanish or overflow fit many guesses, unless they lie only where one says.
    is_local = 2 * errors.count < errors.slot_count and not errors.reference.groups()
    groups = None if is_local else wrong.actual.view(np.uint32)
    for guess in _all_guesses(wrong):
        if 2 * screen.follows(guess.names, guess.change).sum() <= len(screen.actual):
            continue
        hits = wrong.follows(guess.names, guess.change)
        for symptom in observed(guess.kind, guess.text, hits, 1 / 8, groups):
            if usual.is_mostly(guess):
                yield symptom
                return
