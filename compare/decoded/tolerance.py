"""A tolerance on decoded values: they pass if they are those of scales and codes that would."""

from collections.abc import Iterator

import numpy as np

from mxkit._compare.allowance import Allowance
from mxkit._compare.criterion import Criterion
from mxkit._compare.decoded.decoder import Decoded, golden_codes
from mxkit._compare.decoded.recovery import (
    Reading,
    has_any,
    owners_of_elements,
    recovered,
    shifted,
)
from mxkit._compare.reference import Reference
from mxkit._golden.formats import FP32
from mxkit._golden.tensor import SCALAR, Dump, Dumps, Tensor

_AMAX_STEPS = sorted(range(-4, 5), key=abs)


def _likeliest_amax(reference: Reference, name: str, actual: Tensor) -> Tensor:
    """NVFP4's largest value decodes to about the amax that the kernel measured."""
    top = np.fmax.reduce(abs(actual.values()), axis=None).reshape(1).view(np.uint32)
    starts = reference.tensors[name].bits, top
    amaxes = (Tensor(SCALAR, shifted(each, step)) for step in _AMAX_STEPS for each in starts)
    usable = [each for each in amaxes if 0 < each.values()[0] < np.inf]

    def errors(amax: Tensor) -> int:
        return Decoded.of(reference.with_outputs({name: amax}).views[0], actual).errors

    return min(usable, key=errors, default=reference.tensors[name])


def _readings(golden: Decoded, actual: Tensor) -> Iterator[Reading]:
    view = golden.decoder.view
    yield recovered(golden, actual)
    for step in (0, 1, -1) if view.measures_scales else ():
        yield Reading.under(golden.decoder, shifted(view.dense_scales, step), actual)


def allowance_for_values(
    reference: Reference, dumps: Dumps, actual: Tensor, criterion: Criterion
) -> Allowance | None:
    """It covers the codes and the scales, whether `dumps` has them or not."""
    view, amax, measured = reference.views[0], reference.amax_output, {}
    if criterion.input_ulps and view.scaling.has_amax and amax and amax in reference.tensors:
        given = dumps.get(amax)
        if given and given.fits(SCALAR):
            measured[amax] = Tensor.of(given.data, FP32.name, SCALAR.shape)
        else:
            measured[amax] = _likeliest_amax(reference, amax, actual)
    beside = {name: Dump(each.bytes) for name, each in measured.items()} | dumps
    golden = Decoded.of(reference.with_outputs(measured).views[0], actual)
    owners, is_open, merged = owners_of_elements(view), np.ones(len(view.dense_scales), bool), None
    for reading in _readings(golden, actual):
        if (allowance := criterion.allowance(reference, reading.dumps() | beside)) is None:
            return None
        allowed = Decoded.of(reference.with_outputs(allowance.nearest).views[0], actual)
        own = allowed.decoder.view
        found = Reading(allowed.decoder, own.dense_scales.copy(), golden_codes(own).copy())
        fits = is_open & ~has_any(view, owners[allowed.bits != actual.bits.reshape(-1)])
        merged = merged or found
        merged.scales[fits], merged.codes[fits[owners]] = (
            found.scales[fits],
            found.codes[fits[owners]],
        )
        if not (is_open := is_open & ~fits).any():
            break
    assert merged is not None
    return criterion.allowance(reference, merged.dumps() | beside)
