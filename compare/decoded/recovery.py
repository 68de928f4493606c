"""The scales and codes that may lie behind decoded values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mxkit._compare.decoded.decoder import Decoded, Decoder, golden_codes
from mxkit._compare.views import BlockView
from mxkit._golden.cast import encode
from mxkit._golden.formats import Array, decode
from mxkit._golden.tensor import Dump, Dumps, Tensor

_FARTHEST_BYTE = 24
_FARTHEST_ULP = 4
_MOST_SEARCHED = 1 << 20
"""Where more values than this are wrong, only the nearest scales are tried."""


def shifted(scales: Array, step: int) -> Array:
    return (scales.astype(np.int64) + step).astype(scales.dtype)


def _steps(farthest: int) -> list[int]:
    return sorted(range(-farthest, farthest + 1), key=abs)


def owners_of_elements(view: BlockView) -> Array:
    """For each element, the first block that stores its scale."""
    return view.blocking.for_elements(view.scale_owners(np.arange(len(view.dense_scales))))


def has_any(view: BlockView, owners: Array) -> Array:
    """For each block, whether its scale is that of one of these."""
    count = len(view.dense_scales)
    return np.bincount(owners, minlength=count).astype(bool)[view.scale_owners(np.arange(count))]


@dataclass(frozen=True)
class Reading:
    """Dense scales, and a code for each element."""

    decoder: Decoder
    scales: Array
    codes: Array

    @staticmethod
    @np.errstate(all="ignore")
    def under(decoder: Decoder, scales: Array, actual: Tensor) -> "Reading":
        view = decoder.view
        codes = decoder.codes(
            actual.bits.reshape(-1), view.blocking.for_elements(scales), golden_codes(view)
        )
        return Reading(decoder, scales, codes)

    @np.errstate(all="ignore")
    def bits(self) -> Array:
        return self.decoder.bits(self.codes, self.decoder.view.blocking.for_elements(self.scales))

    def dumps(self) -> Dumps:
        view = self.decoder.view
        shaped, packing = self.codes.reshape(view.data.shape), view.quantized.scheme.packing
        data = Tensor.from_codes(shaped, view.data.dtype, packing)
        scales = view.store_scales(self.scales)
        return {view.data_name: Dump(data.bytes), view.scale_name: Dump(scales.bytes)}


def _candidates(view: BlockView, owners: Array, values: Array) -> Iterator[Array]:
    """Dense scales, the likeliest first. A float scale makes its largest value the largest code."""
    starts, farthest = [view.dense_scales], _FARTHEST_BYTE
    if not view.measures_scales:
        farthest = 0
    elif not view.scaling.scale_byte:
        maxima, farthest = np.zeros(len(view.dense_scales), np.float32), _FARTHEST_ULP
        np.fmax.at(maxima, owners, abs(values))
        of_blocks = maxima[view.scale_owners(np.arange(len(maxima)))]
        starts.append(encode(of_blocks / np.float32(view.element.largest), view.scales.dtype))
    for step in _steps(min(farthest, 1) if len(values) > _MOST_SEARCHED else farthest):
        yield from (shifted(each, step) for each in starts)


@np.errstate(all="ignore")
def recovered(golden: Decoded, actual: Tensor) -> Reading:
    """A wrong block gets a scale under which its input rounds to its values, or else one that
    holds them, or else golden's."""
    decoder, view, bits = golden.decoder, golden.decoder.view, actual.bits.reshape(-1)
    owners, scales = owners_of_elements(view), view.dense_scales.copy()
    is_open = has_any(view, owners[bits != golden.bits])
    elements = np.flatnonzero(is_open[owners])
    candidates = list(_candidates(view, owners[elements], decode(bits[elements], actual.dtype)))
    for follows_input in (True, False):
        for candidate in candidates:
            if not len(elements := elements[is_open[owners[elements]]]):
                break
            tried, wanted = candidate[owners[elements]], bits[elements]
            codes = view.encode(elements, tried)
            codes = codes if follows_input else decoder.codes(wanted, tried, codes)
            fits = is_open & ~has_any(view, owners[elements][decoder.bits(codes, tried) != wanted])
            scales[fits], is_open[fits] = candidate[fits], False
    return Reading.under(decoder, scales, actual)
