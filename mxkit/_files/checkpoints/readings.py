"""The ways in which a weight's codes and scales can be read, given their types and shapes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from mxkit._files.checkpoints import storage
from mxkit._files.checkpoints.claims import Claim
from mxkit._files.checkpoints.producers import Producer
from mxkit._files.checkpoints.storage import Storage
from mxkit._files.checkpoints.weights import Trouble, Unusable
from mxkit._golden import scalings
from mxkit._golden.blocks import ceil_div
from mxkit._golden.formats import E2M1, ELEMENT_FORMATS, FP8_FORMATS, FP32, VALUE_FORMATS, Format
from mxkit._golden.layouts import LAYOUTS
from mxkit._golden.nibbles import low_first
from mxkit._golden.quantized import Scheme
from mxkit._golden.tensor import Shape, Spec, shape_text
from mxkit._golden.tiles import USUAL_TILES, Tile
from mxkit._options.conventions import NIBBLE_ORDER
from mxkit._wording import listed, spell

_SCALE_BYTES = ("uint8", "e8m0")
_NIBBLES = {each.name: each.nibbles or low_first for each in NIBBLE_ORDER.choices}


class Reading(NamedTuple):
    scheme: Scheme
    """With the layout and the nibble order that the file has."""
    shape: Shape
    """In elements."""
    claim: Claim

    @property
    def scale_shape(self) -> Shape:
        return *self.shape[:-2], *self.scheme.scale_spec(self.shape[-2:]).shape

    def fits(self, scales: Shape) -> bool:
        """Some producers join the scales' axes, or drop those of length 1."""
        own = self.scale_shape
        if self.scheme.scaling.has_tiles:
            if math.prod(scales) == 1:
                return math.prod(own[-2:]) == 1
            if len(scales) == len(own):
                return scales == own
        forms = [own, (math.prod(own[:-1]), own[-1])]
        forms += [(math.prod(own),)] * (not self.scheme.scaling.has_tiles)
        if self.scheme.scale_layout.as_matrix:
            forms += [(*each[:-2], each[-2] // 4, 4 * each[-1]) for each in forms[:2]]
        return [n for n in scales if n != 1] in ([n for n in each if n != 1] for each in forms)

    @property
    def words(self) -> dict[str, object]:
        """By the option that would choose it. Readings with the same words give the same values."""
        scheme, matrix = self.scheme, self.shape[-2:]
        tile = scheme.tile if scheme.scaling.has_tiles else Tile(1, scheme.block_size)
        return {
            storage.DTYPE.name: scheme.dtype,
            storage.TILE.name: tile.within(matrix),
            storage.NIBBLE_ORDER.name: next(k for k, v in _NIBBLES.items() if v is scheme.nibbles),
            storage.LAYOUT.name: scheme.scale_layout,
        }


@dataclass(frozen=True)
class Evidence:
    """All that decides how a weight is read. A model's weights share a few of these."""

    codes: Spec
    """As stored, with one axis for a row."""
    scales: Spec
    has_tensor_scale: bool
    producer: Producer
    claims: tuple[Claim, ...]
    given: Storage

    @property
    def has_fp8(self) -> bool:
        return ELEMENT_FORMATS.get(self.codes.dtype) in FP8_FORMATS

    def _elements(self, claim: Claim) -> Iterator[tuple[Format, int]]:
        """Each format that the codes may have, and how many of them a row then holds."""
        kind, width, producer = self.codes.dtype, self.codes.shape[-1], self.producer
        if typed := ELEMENT_FORMATS.get(kind):
            yield typed, width
        if kind not in producer.code_types:
            return
        packed = [ELEMENT_FORMATS[each] for each in producer.packs]
        for fmt in [claim.dtype] if claim.dtype else packed:
            bits = 8 if fmt.bits == 6 and not producer.packs_sixes else fmt.bits
            count, left = divmod(8 * Spec(kind, (width,)).nbytes, bits)
            if not left and not (fmt.bits == 6 and count % 32 and claim.tile is None):
                yield fmt, count

    def _in_blocks(self, fmt: Format, claim: Claim) -> Iterator[Scheme]:
        kind, size = self.scales.dtype, claim.block_size
        is_e4m3 = self.has_tensor_scale or self.producer.has_untyped_e4m3 or size == 16
        may_be_nvfp4 = kind == "e4m3" or (kind == "uint8" and is_e4m3)
        if fmt is E2M1 and may_be_nvfp4 and claim.allows(scalings.NVFP4) and size in (0, 16):
            yield Scheme(scalings.NVFP4, fmt)
        if kind in _SCALE_BYTES and claim.allows(scalings.MX) and size % 16 == 0:
            yield Scheme(scalings.MX, fmt, block_size=size or 32)

    def _in_tiles(self, fmt: Format, claim: Claim, tiles: Sequence[Tile]) -> Iterator[Scheme]:
        kind = self.scales.dtype
        is_claimed = claim.scaling is scalings.TILED or (claim.tile and fmt in FP8_FORMATS)
        holds_scales = kind in (*VALUE_FORMATS, "e8m0") or (kind == "uint8" and claim.tile)
        if (self.has_fp8 or is_claimed) and holds_scales:
            # Scale bytes are widened.
            dtype = VALUE_FORMATS.get(kind, FP32)
            yield from (Scheme(scalings.TILED, fmt, tile=each, scale_dtype=dtype) for each in tiles)

    def candidates(self, claim: Claim) -> Iterator[Reading]:
        """Those that the types allow."""
        given, producer = self.given, self.producer
        layouts = claim.layouts or producer.layouts
        orders = claim.nibble_orders or (producer.nibble_order,)
        for fmt, count in self._elements(claim):
            if claim.dtype and claim.dtype.bits != fmt.bits:
                continue
            schemes = [
                replace(scheme, scale_layout=LAYOUTS[given.stored_scale_layout or layout])
                for scheme, layout in itertools.product(self._in_blocks(fmt, claim), layouts)
            ]
            if claim.allows(scalings.TILED):
                schemes += self._in_tiles(fmt, claim, [claim.tile] if claim.tile else USUAL_TILES)
            for scheme, order in itertools.product(schemes, orders):
                nibbles = _NIBBLES[given.stored_nibble_order or order]
                scheme = replace(scheme, nibbles=nibbles) if fmt.bits == 4 else scheme
                yield Reading(scheme, (*self.codes.shape[:-1], count), claim)

    def fitting(self, claim: Claim) -> list[Reading]:
        distinct: dict[tuple[object, ...], Reading] = {}
        for each in self.candidates(claim):
            if each.fits(self.scales.shape):
                distinct.setdefault(tuple(each.words.values()), each)
        return list(distinct.values())

    @property
    def only_tile(self) -> Tile | None:
        """The tile, where the scales' shape leaves it no other size."""
        if len(self.scales.shape) != len(self.codes.shape):
            return None
        pairs = zip(self.codes.shape[-2:], self.scales.shape[-2:], strict=True)
        rows, columns = (_only_size(*each) for each in pairs)
        return None if rows is None or columns is None else Tile(rows, columns)


def _only_size(length: int, count: int) -> int | None:
    if count <= 1:
        return 0
    least = ceil_div(length, count)
    return least if least == (length - 1) // (count - 1) else None


def _as_given(claim: Claim, evidence: Evidence) -> Iterator[Claim]:
    if dtype := evidence.given.stored_dtype:
        yield replace(claim, dtype=dtype)
    if evidence.has_fp8 and (tile := evidence.given.stored_tile):
        yield replace(claim, tile=tile, scaling=scalings.TILED)
    yield claim


def _why_none_fits(evidence: Evidence, claim: Claim, tried: list[Reading]) -> Unusable:
    codes, scales = evidence.codes, evidence.scales
    needed = listed(dict.fromkeys(shape_text(each.scale_shape) for each in tried))
    if evidence.fitting(replace(claim, layouts=("swizzled",))):
        option = spell(storage.LAYOUT.name, "swizzled")
        problem = (
            f"its scales have the size of swizzled ones; if that is what they are, give {option}"
        )
        return Unusable(problem, Trouble.UNSETTLED)
    if claim.dtype:
        return Unusable(
            f"its {scales} scales do not fit the configured {tried[0].scheme}, which needs {needed}"
        )
    if tried[-1].scheme.scaling.has_tiles:
        problem = f"its {scales} scales fit no usual tile of {codes}, and none is configured"
        return Unusable(f"{problem}; give {spell(storage.TILE.name)}", Trouble.UNSETTLED)
    has_rows = scales.shape[:-1] == codes.shape[:-1] and scales.size > 0
    if has_rows and codes.shape[-1] % scales.shape[-1] == 0:
        return Unusable(
            f"no configuration says what {codes} codes with {scales} scales are", Trouble.UNREAD
        )
    return Unusable(
        f"the shape of its scales, {scales}, does not fit {codes}, which needs {needed}"
    )


@lru_cache(maxsize=256)
def readings_of(evidence: Evidence) -> tuple[Reading, ...]:
    """All that fit, or none for types that mxkit does not read together."""
    # A model may have FP8 layers that its configuration does not list.
    claims = [
        each
        for each in evidence.claims
        if not (evidence.has_fp8 and each.dtype and each.dtype.bits < 8)
    ] or [Claim()]
    readable = [each for each in claims if not each.unread]
    for claim in (each for said in readable for each in _as_given(said, evidence)):
        if found := evidence.fitting(claim):
            return tuple(found)
    for claim in filter(lambda each: each.unread, claims):
        message = f"mxkit does not read {evidence.producer}'s weights with {claim.unread}"
        raise Unusable(message, Trouble.UNREAD)
    claim = readable[0]
    tile = evidence.only_tile if evidence.has_fp8 and not claim.dtype else None
    if tile and (found := evidence.fitting(replace(claim, tile=tile))):
        return tuple(found)
    if tried := list(evidence.candidates(claim)):
        raise _why_none_fits(evidence, claim, tried)
    if claim.dtype and (others := evidence.fitting(Claim())):
        raise Unusable(f"it is {others[0].scheme}, which is at odds with its configuration")
    return ()


def the_only(readings: Sequence[Reading]) -> Reading:
    if len(readings) == 1:
        return readings[0]
    values = {
        name: dict.fromkeys(each.words[name] for each in readings) for name in readings[0].words
    }
    needed = " and ".join(
        f"{spell(name)} {listed(each)}" for name, each in values.items() if len(each) > 1
    )
    raise Unusable(f"the file does not say how it is stored; give {needed}", Trouble.UNSETTLED)
