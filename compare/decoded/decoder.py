"""From codes and scales to values, in each order of operations that libraries use, and back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mxkit._compare.views import BlockView
from mxkit._golden.cast import cast, encode, rounded_to
from mxkit._golden.dequantize import factors_of
from mxkit._golden.formats import FORMATS, FP32, Array, Format, decode
from mxkit._golden.nvfp4_arithmetic import ONE, range_of, scales_tensor
from mxkit._golden.quantized import unpacked_codes
from mxkit._golden.tensor import Tensor

Step = Callable[[Array], Array]


@dataclass(frozen=True)
class Decoder:
    """Its arrays are flat, with a code and a scale for each element."""

    view: BlockView
    fmt: Format
    factors: Step
    """From the scales' bits to what the codes are multiplied by."""
    after: Step = np.asarray
    """What is done to the products before they are rounded to `fmt`."""

    def bits(self, codes: Array, scales: Array) -> Array:
        products = decode(codes, self.view.element.name) * self.factors(scales)
        return encode(self.after(products), self.fmt.name)

    def golden_bits(self) -> Array:
        return self.bits(
            golden_codes(self.view), self.view.blocking.for_elements(self.view.dense_scales)
        )

    def codes(self, bits: Array, scales: Array, usual: Array) -> Array:
        """Those that come nearest to these values. Where the `usual` code gives one, it stays."""
        overflow = 2.0 ** (self.fmt.emax + 1)
        values = decode(bits, self.fmt.name).astype(np.float64).clip(-overflow, overflow)
        quotients = (values / self.after(self.factors(scales))).astype(np.float32)
        return np.where(self.bits(usual, scales) == bits, usual, cast(quotients, self.view.element))


def golden_codes(view: BlockView) -> Array:
    return unpacked_codes(view.quantized).reshape(-1)


def _tensor_steps(view: BlockView) -> Iterator[Step]:
    """The ways in which NVFP4's tensor scale may be formed and applied."""
    own = view.quantized
    multipliers, divisors = {np.float32(own.tensor_scale)}, set()
    if own.tensor_divisor is not None:
        divisors.add(np.float32(own.tensor_divisor))
    if scales_tensor(own.amax):
        amax, top = np.float32(own.amax), range_of(own.scale_max)
        multipliers |= {amax / top, ONE / (top / amax)}
        divisors.add(top / amax)
    yield from (partial(np.multiply, each) for each in sorted(multipliers))
    yield from (partial(_divided, divisor=each) for each in divisors)


def _divided(values: Array, divisor: np.float32) -> Array:
    return np.asarray(values / divisor)


def _chained(first: Step, second: Step) -> Step:
    return lambda values: second(first(values))


def _decoders(view: BlockView, fmt: Format) -> Iterator[Decoder]:
    """mxkit's own is first. Each rounds so little that it cannot take one code for another."""
    steps = list(_tensor_steps(view)) if view.scaling.has_amax else []
    factors: list[Step] = [
        partial(factors_of, view.quantized),
        *(_chained(view.scale_values, s) for s in steps),
    ]
    yield from (Decoder(view, fmt, each) for each in factors)
    yield from (Decoder(view, fmt, view.scale_values, step) for step in steps)
    if fmt is not FP32 and not view.scaling.has_exponent_scales:
        narrowed = partial(rounded_to, fmt=fmt)
        yield from (Decoder(view, fmt, _chained(each, narrowed)) for each in factors)


@dataclass(frozen=True)
class Decoded:
    """A view's values, by the decoder that comes nearest to the dump's."""

    decoder: Decoder
    bits: Array
    errors: int

    @staticmethod
    @np.errstate(all="ignore")
    def of(view: BlockView, actual: Tensor) -> "Decoded":
        best = None
        for decoder in _decoders(view, FORMATS[actual.dtype]):
            bits = decoder.golden_bits()
            errors = int(np.count_nonzero(bits != actual.bits.reshape(-1)))
            if best is None or errors < best.errors:
                best = Decoded(decoder, bits, errors)
            if not errors:
                break
        assert best is not None
        return best

    @property
    def tensor(self) -> Tensor:
        return Tensor.of(self.bits, self.decoder.fmt.name, self.decoder.view.data.shape)
