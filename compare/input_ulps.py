"""`--input-ulps N`: could a quantiser have written this, had its input been a little different?

A kernel that computes what it quantises is a few fp32 ulps from any reference, so beside a tie or
a threshold it may rightly take the other side. A byte is allowed only once an input is found that
gives it. Scales and codes both rise with the input, so bisection finds one if there is any.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from mxkit._compare.allowance import Allowance, Terms, ordinals
from mxkit._compare.reference import Reference
from mxkit._compare.views import BlockView
from mxkit._errors import MxkitError
from mxkit._golden.cast import encode
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import FORMATS, FP32, Array, Format
from mxkit._golden.tensor import Dump, Dumps, Tensor, Tensors
from mxkit._wording import spell

Range: TypeAlias = tuple[Array, Array]
"""The lowest and the highest input at each place, as `ordinals` of fp32."""


def _floats(inputs: Array) -> Array:
    return np.where(inputs < 0, ~inputs | FP32.sign_bit, inputs).astype(np.uint32).view(np.float32)


def _reach(values: Array, ulps: int, ceiling: Array | int = FP32.largest_code) -> Range:
    """Finite values stay finite, with magnitudes up to `ceiling`. Inf and NaN stay as they are."""
    exact, top = ordinals(values.view(np.uint32), FP32), np.minimum(ceiling, FP32.largest_code)
    low, high = (
        np.where(np.isfinite(values), np.clip(exact + step, ~top, top), exact)
        for step in (-ulps, ulps)
    )
    return low, high


def _first(inputs: Range, holds: Callable[[Array], Array]) -> Array:
    """The lowest input from which `holds` is true, or one past the highest."""
    (low, high), end = inputs, inputs[1] + 1
    while (unsettled := low < end).any():
        middle = (low + end) // 2
        true = holds(_floats(np.minimum(middle, high)))
        low, end = np.where(unsettled & ~true, middle + 1, low), np.where(true, middle, end)
    return low


def _has_witness(
    inputs: Range, code_of: Callable[[Array], Array], actual: Array, fmt: Format
) -> Array:
    """The ends are tried too, since a convention may overflow to a code that is out of order."""
    wanted = ordinals(actual, fmt)
    first = _first(inputs, lambda values: ordinals(code_of(values), fmt) >= wanted)
    tried = (np.minimum(first, inputs[1]), *inputs)
    return np.asarray(np.any([code_of(_floats(each)) == actual for each in tried], axis=0))


def _nearest_rounded(golden: Tensor, values: Array, dump: Dump, ulps: int) -> Tensor:
    actual = Tensor.of(dump.data, golden.dtype, golden.shape).codes()
    nearest = golden.codes().copy()
    differs = actual != nearest
    code_of, fmt = partial(encode, dtype=golden.dtype), FORMATS[golden.dtype]
    allowed = _has_witness(_reach(values[differs], ulps), code_of, actual[differs], fmt)
    nearest[differs] = np.where(allowed, actual[differs], nearest[differs])
    return Tensor.from_codes(nearest, golden.dtype)


def _nearest_scales(view: BlockView, theirs: Array, ulps: int) -> tuple[Array, Array]:
    """The scale bytes, and the largest magnitude that a block can have under each."""
    maxima = view.maxima()
    low, high = _reach(maxima, ulps)
    inputs = np.maximum(low, 0), high
    first = _first(inputs, lambda values: view.scales_of(values) >= theirs)
    allowed = view.scales_of(_floats(np.minimum(first, high))) == theirs
    scales = np.where(allowed, theirs, view.scales_of(maxima))
    return scales, _first(inputs, lambda values: view.scales_of(values) > scales) - 1


def _nearest_codes(
    view: BlockView, elements: Array, scales: Array, ceilings: Array, actual: Array, ulps: int
) -> Array:
    values = view.input_values(elements)
    nearest = view.codes_of(_floats(_reach(values, 0, ceilings)[0]), elements, scales)
    if len(at := np.flatnonzero(actual != nearest)):
        code_of = partial(view.codes_of, elements=elements[at], scales=scales[at])
        inputs = _reach(values[at], ulps, ceilings[at])
        at = at[_has_witness(inputs, code_of, actual[at], view.element)]
        nearest[at] = actual[at]
    return nearest


def _nearest_blocks(view: BlockView, dumps: Dumps, ulps: int) -> Tensors:
    """Codes are judged under the dump's own scales, where those are allowed."""
    theirs, dump = view.actual_scales(dumps), dumps[view.data_name]
    if theirs is None or not dump.fits(view.data.spec):
        return {view.data_name: view.data, view.scale_name: view.scales}
    owners = view.scale_owners(np.arange(len(theirs)))
    scales, ceilings = _nearest_scales(view, theirs[owners], ulps)
    codes = np.empty(view.data.spec.size, np.uint8)
    for part in chunks(len(codes)):
        elements = np.arange(part.start, part.stop)
        blocks, actual = view.blocking.block_of(elements), view.codes_in(dump.data, elements)
        codes[part] = _nearest_codes(view, elements, scales[blocks], ceilings[blocks], actual, ulps)
    stored = view.layout.store(scales.reshape(view.blocking.dense_shape), view.blocking)
    padding = view.layout.padding(view.blocking).reshape(stored.shape)
    packing = view.quantized.scheme.packing
    return {
        view.data_name: Tensor.from_codes(codes.reshape(view.data.shape), view.data.dtype, packing),
        view.scale_name: Tensor(view.scales.spec, np.where(padding, view.scales.bits, stored)),
    }


def within_ulps(reference: Reference, dumps: Dumps, ulps: int) -> Allowance:
    if not (reference.views or reference.unrounded):
        raise MxkitError(
            f"{spell('input-ulps')} is for the block quantisers and for operators of your own"
        )
    nearest = {}
    for name, values in reference.unrounded.items():
        golden, dump = reference.tensors[name], dumps[name]
        fits = dump.fits(golden.spec)
        nearest[name] = _nearest_rounded(golden, values, dump, ulps) if fits else golden
    # NVFP4's blocks follow from the amax that the kernel measured, if that is allowed.
    for view in replace(reference, tensors=reference.tensors | nearest).views:
        nearest |= _nearest_blocks(view, dumps, ulps)
    return Allowance(nearest, ulp_terms(ulps))


def ulp_terms(ulps: int) -> Terms:
    return Terms("tolerance", f"a tolerance of {ulps} input ulp(s)", {"input_ulps": ulps})
