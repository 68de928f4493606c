"""What a quantised output's errors say about its blocks."""

from collections.abc import Iterator

import numpy as np

from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import Kind, Symptom, background, observed, rate
from mxkit._compare.views import BlockView
from mxkit._golden.cast import cast
from mxkit._golden.formats import FP32, Array

_FEWEST_TILES = 12


def block_kinds(view: BlockView, blocks: Array) -> Iterator[Symptom]:
    blocking, scales, owners = view.blocking, view.dense_scales, view.scale_owners(blocks)
    some = background(len(scales))
    last = np.unravel_index(blocks, blocking.dense_shape)[1] == blocking.blocks - 1
    are_short = len(blocking.elements_of(len(scales) - 1)) < blocking.block
    text = "only last blocks are wrong" + ", which are short" * are_short
    yield from observed(Kind.LAST_BLOCK, text, last, 1 / blocking.blocks, owners)
    if not view.scaling.has_fp8_scales:
        text, is_nan = (
            "only blocks with an Inf or a NaN are wrong",
            np.isnan(view.scale_values(scales)),
        )
        yield from observed(Kind.NONFINITE_BLOCK, text, is_nan[blocks], rate(is_nan[some]), owners)
    if view.scaling.scale_byte:
        text, is_tiny = "only tiny blocks are wrong: those whose scale byte is 00", scales == 0
        yield from observed(Kind.TINY_BLOCK, text, is_tiny[blocks], rate(is_tiny[some]), owners)
    elif view.measures_scales:
        text = (
            "only tiny blocks are wrong: those whose amax asks for a scale that is 0 or subnormal"
        )
        is_tiny = view.maxima() / view.element.largest < 2.0**view.quantized.scheme.scale_dtype.emin
        yield from observed(Kind.TINY_BLOCK, text, is_tiny[blocks], rate(is_tiny[some]), owners)


def are_a_few_repeated(errors: Errors, view: BlockView) -> bool:
    """Each row of a tile may store the tile's scale, so many errors may be only a few facts."""
    blocks = view.blocks_at(errors.slots)
    real = blocks[blocks >= 0]
    return len(np.unique(view.scale_owners(real))) < min(len(real), _FEWEST_TILES)


def other_scales(errors: Errors, view: BlockView) -> Iterator[Symptom]:
    """Elements that are right for a scale other than golden's."""
    elements = np.maximum(errors.elements, 0)
    blocks = view.blocking.block_of(elements)
    if (scales := view.actual_scales(errors.dumps)) is not None:
        theirs = scales[blocks]
        is_other = theirs != view.dense_scales[blocks]
        hits = is_other & (view.encode(elements, theirs) == errors.actual)
        text = (
            "wrong scales explain the wrong elements: each is right for the scale that was written"
        )
        for symptom in observed(Kind.WRONG_SCALE, text, hits, 1 / 64):
            yield symptom
            return
    is_rounded = view.scales.dtype not in (FP32.name, "e8m0") and view.measures_scales
    if is_rounded and errors.count >= 12:
        exact = view.input_values(elements) * (view.element.largest / view.maxima()[blocks])
        hits = cast(exact.astype(np.float32), view.element) == errors.actual
        text = (
            "the elements were divided by their block's scale before it was rounded to "
            f"{view.scales.dtype}"
        )
        yield from observed(Kind.UNROUNDED_SCALE, text, hits, 1 / 4)
