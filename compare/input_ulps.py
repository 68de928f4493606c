"""`--input-ulps N`: could a quantiser have written this, had its input been a little different?

A kernel that computes what it quantises is a few fp32 ulps from any reference, so beside a tie or
a threshold it may rightly take the other side. A byte is allowed only once an input is found that
gives it. Scales and codes both rise with the input, so bisection finds one if there is any.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from mxkit._compare import reach as reaches
from mxkit._compare.allowance import Terms, ordinals
from mxkit._compare.reach import Range, Reach, moved
from mxkit._compare.reference import Reference
from mxkit._compare.views import BlockView
from mxkit._errors import MxkitError
from mxkit._golden.cast import encode
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import FORMATS, FP32, Array, Format
from mxkit._golden.tensor import Dump, Dumps, Tensor, Tensors
from mxkit._wording import spell

Coder: TypeAlias = Callable[[Array], Array]
"""From fp32 values to codes or scales."""


def _first(reach: Reach, inputs: Range, holds: Callable[[Array], Array]) -> Array:
    """The lowest input from which `holds` is true, or one past the highest."""
    (low, high), end = inputs, inputs[1] + 1
    while (unsettled := low < end).any():
        middle = (low + end) // 2
        true = holds(reach.values_at(np.minimum(middle, high)))
        low, end = np.where(unsettled & ~true, middle + 1, low), np.where(true, middle, end)
    return low


def _has_witness(reach: Reach, inputs: Range, code_of: Coder, actual: Array, fmt: Format) -> Array:
    """The ends are tried too, since a convention may overflow to a code that is out of order."""
    wanted = ordinals(actual, fmt)
    first = _first(reach, inputs, lambda values: ordinals(code_of(values), fmt) >= wanted)
    tried = (np.minimum(first, inputs[1]), *inputs)
    return np.asarray(np.any([code_of(reach.values_at(each)) == actual for each in tried], axis=0))


def _nearest_rounded(golden: Tensor, reach: Reach, dump: Dump) -> Tensor:
    actual = Tensor.of(dump.data, golden.dtype, golden.shape).codes()
    nearest = golden.codes().copy()
    differs = actual != nearest
    inputs = reach.range_of(lambda each: each.values()[differs])
    code_of, fmt = partial(encode, dtype=golden.dtype), FORMATS[golden.dtype]
    allowed = _has_witness(reach, inputs, code_of, actual[differs], fmt)
    nearest[differs] = np.where(allowed, actual[differs], nearest[differs])
    return Tensor.from_codes(nearest, golden.dtype)


def _nearest_amax(golden: Tensor, reach: Reach, dump: Dump) -> Tensor:
    """Only its first element is an amax."""
    ours, theirs = golden.values()[:1], dump.data.view(np.float32)[:1]
    if not np.isfinite(ours):
        return golden
    inputs = reach.of_magnitudes().range_of(
        lambda each: np.fmax.reduce(abs(each.values()), axis=None).reshape(1)
    )
    fp32_bits = partial(encode, dtype=FP32.name)
    allowed = _has_witness(reach, inputs, fp32_bits, theirs.view(np.uint32), FP32)
    return Tensor.of(np.append(theirs, golden.values()[1:]), FP32.name) if allowed else golden


@dataclass(frozen=True)
class _Blocks:
    """Judges one view's outputs."""

    view: BlockView
    reach: Reach
    any_stream: bool

    def _scales(self, theirs: Array) -> tuple[Array, Array]:
        """The scales, and the largest magnitude that a block can have under each."""
        view, reach = self.view, self.reach.of_magnitudes()
        low, high = reach.range_of(lambda each: replace(view, source=each).maxima())
        inputs = np.maximum(low, 0), high
        first = _first(reach, inputs, lambda values: view.scales_of(values) >= theirs)
        above, below = (
            view.scales_of(reach.values_at(np.clip(each, *inputs))) for each in (first, first - 1)
        )
        allowed = above == theirs
        if view.scales.dtype == FP32.name and reach.grid is FP32:
            # A quotient's steps may be finer than those of the maxima, which then skip one.
            allowed |= (below + 1 == theirs) & (theirs + 1 == above)
        scales = np.where(allowed, theirs, view.scales_of(view.maxima()))
        return scales, _first(reach, inputs, lambda values: view.scales_of(values) > scales) - 1

    def _coders(self, elements: Array, scales: Array) -> list[Coder]:
        if not self.any_stream:
            return [partial(self.view.codes_of, elements=elements, scales=scales)]
        neighbours = partial(self.view.neighbours_of, scales=scales)
        return [lambda values: neighbours(values)[0], lambda values: neighbours(values)[1]]

    def _codes(self, elements: Array, scales: Array, ceilings: Array, actual: Array) -> Array:
        view, reach = self.view, self.reach
        values = reach.values_at(moved(view.input_values(elements), 0, ceilings))
        nearest = view.codes_of(values, elements, scales)
        if len(at := np.flatnonzero(actual != nearest)):
            inputs = reach.range_of(
                lambda each: replace(view, source=each).input_values(elements[at]), ceilings[at]
            )
            witnessed = [
                _has_witness(reach, inputs, code_of, actual[at], view.element)
                for code_of in self._coders(elements[at], scales[at])
            ]
            at = at[np.any(witnessed, axis=0)]
            nearest[at] = actual[at]
        return nearest

    def nearest(self, dumps: Dumps) -> Tensors:
        """Codes are judged under the dump's own scales, where those are allowed."""
        view, dump, scales = self.view, dumps[self.view.data_name], self.view.dense_scales
        ceilings, nearest = np.full(len(scales), FP32.largest_code), {view.data_name: view.data}
        if view.measures_scales and view.scale_name in dumps:
            nearest[view.scale_name] = view.scales
            if (theirs := view.actual_scales(dumps)) is None:
                return nearest
            scales, ceilings = self._scales(theirs[view.scale_owners(np.arange(len(theirs)))])
            nearest[view.scale_name] = view.store_scales(scales)
        if not dump.fits(view.data.spec):
            return nearest
        codes = np.empty(view.data.spec.size, np.uint8)
        for part in chunks(len(codes)):
            elements = np.arange(part.start, part.stop)
            blocks, actual = view.blocking.block_of(elements), view.codes_in(dump.data, elements)
            codes[part] = self._codes(elements, scales[blocks], ceilings[blocks], actual)
        shaped, packing = codes.reshape(view.data.shape), view.quantized.scheme.packing
        return nearest | {view.data_name: Tensor.from_codes(shaped, view.data.dtype, packing)}


def _exactly(view: BlockView, ulps: int) -> Reach:
    if ulps:
        raise MxkitError(
            f"{spell('input-ulps')} does not apply to a rotated output, in whose sums errors cancel"
        )
    return Reach(view.source, view.source, 0)


def _reaches(reference: Reference, ulps: int) -> dict[str, Reach]:
    if reference.fused:
        return reaches.of_results(reference, ulps)
    if not reference.views or reference.groups():
        raise MxkitError(
            f"{spell('input-ulps')} is for the quantisers and for operators of your own"
        )
    view = reference.views[0]
    return {"data": reaches.of_input(view.source, ulps, view.scaling.has_exponent_scales)}


@np.errstate(all="ignore")
def nearest_within(reference: Reference, dumps: Dumps, ulps: int, any_stream: bool) -> Tensors:
    """With `any_stream`, a value may be rounded to either of its neighbours."""
    by_result, nearest = _reaches(reference, ulps), {}
    of_blocks = by_result.pop("data") if reference.views else None
    judges = {name: partial(_nearest_rounded, reach=each) for name, each in by_result.items()}
    if of_blocks and reference.amax_output:
        judges[reference.amax_output] = partial(_nearest_amax, reach=of_blocks)
    for name in judges.keys() & dumps.keys():
        golden, dump = reference.tensors[name], dumps[name]
        nearest[name] = judges[name](golden, dump=dump) if dump.fits(golden.spec) else golden
    # NVFP4's blocks follow from the amax that the kernel measured, if that is allowed.
    for view in reference.with_outputs(nearest).views:
        if of_blocks and view.data_name in dumps:
            reach = of_blocks if view.has_input_as_source else _exactly(view, ulps)
            nearest |= _Blocks(view, reach, any_stream).nearest(dumps)
    following = reference.following(reference.tensors | nearest)
    return nearest | {name: each for name, each in following.items() if name in dumps}


def ulp_terms(ulps: int) -> Terms:
    return Terms("tolerance", f"a tolerance of {ulps} input ulp(s)", {"input_ulps": ulps})
