"""The table of MX scale rules: how a block's largest magnitude becomes its scale byte."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from mxkit._golden.choices import Entry, by_name
from mxkit._golden.formats import FLT_MAX, Array, Format

_MANTISSA = 0x7FFFFF
_LOWEST_SCALE_BITS = 0x400000
"""2^-127, a subnormal in fp32."""


@dataclass(frozen=True, kw_only=True)
class Parameter(Entry):
    """A number that tunes one rule, and how `identify` looks for it."""

    default: float
    limits: tuple[float, float] = (0, np.inf)
    fit: Callable[[Array, Array, Format], Iterable[float]]
    """Likely values, from finite non-zero block maxima and the factors that a dump gave them."""
    tried: tuple[float, ...] = ()
    """Values that are tried on every dump, and that the pattern `discriminate` separates."""


@dataclass(frozen=True, kw_only=True)
class Rule(Entry):
    scales: Callable[[Array, Format, float], Array]
    """From finite fp32 maxima, the format and the parameter, to scale bytes before clamping."""
    formula: str
    """For `explain`. It may name {field}, {emax}, {largest} and {parameter}."""
    formats: tuple[str, ...] | None = None
    """The only element formats that it takes."""
    parameter: Parameter | None = None

    def takes(self, fmt: Format) -> bool:
        return self.formats is None or fmt.name in self.formats


def _exponent_after(maxima: Array, carry: int, fmt: Format) -> Array:
    return np.asarray(((maxima.view(np.int32) + carry) >> 23) - fmt.emax)


def _ratio_rounded_up(maxima: Array, divisor: float) -> Array:
    ratio = (maxima * (np.float32(1) / np.float32(divisor))).view(np.int32)
    return np.where(ratio <= _LOWEST_SCALE_BITS, 0, (ratio + _MANTISSA) >> 23)


@np.errstate(all="ignore")
def fp32_log2(values: Array) -> Array:
    """Its rounding can land on a whole number that the exact logarithm is just beside."""
    return np.log2(values.astype(np.float64)).astype(np.float32)


def _biased(exponents: Array) -> Array:
    return np.asarray(np.clip(exponents, -127, 127) + 127, np.int64)


def _raised(maxima: Array, floor: float) -> Array:
    return np.where(maxima == 0, maxima, np.maximum(maxima, np.float32(floor)))


def _fit_floor(maxima: Array, factors: Array, fmt: Format) -> list[float]:
    """The largest floor that leaves the dump's smallest scale as it is."""
    floor = fmt.largest * float(factors.min())
    return [floor] if floor <= float(FLT_MAX) else []


def _fit_limit(maxima: Array, factors: Array, fmt: Format) -> list[float]:
    """The largest scaled maximum in the dump, and its two neighbours."""
    limit = np.float32(min((maxima / factors)[factors > 2.0**-126].max(initial=0), 13))
    near = (np.nextafter(limit, np.float32(0)), limit, np.nextafter(limit, np.float32(13)))
    return [float(each) for each in near if 6 < each <= 12]


AMAX_FLOOR = Parameter(
    "amax-floor",
    "under the rule cublas, a smaller non-zero block maximum is raised to this",
    default=0.0,
    fit=_fit_floor,
)
DST_TYPE_MAX = Parameter(
    "dst-type-max",
    "what the rule dynamic-range divides by, from 6 to 12",
    default=6.0,
    limits=(6, 12),
    fit=_fit_limit,
    tried=tuple(half / 2 for half in range(12, 25)),
)

RULES = by_name(
    Rule(
        "ocp",
        "the exponent of the block's maximum; the largest elements may saturate",
        scales=lambda maxima, fmt, _: _exponent_after(maxima, 0, fmt),
        formula="exponent field {field} minus emax {emax}",
    ),
    Rule(
        "rceil",
        "the maximum over the format's largest value, rounded up to a power of two",
        scales=lambda maxima, fmt, _: _ratio_rounded_up(maxima, fmt.largest),
        formula="amax times fp32(1/{largest:g}), rounded up to a power of two",
    ),
    Rule(
        "ceil",
        "the exponent of the maximum, after rounding it up to a power of two",
        scales=lambda maxima, fmt, _: _exponent_after(maxima, _MANTISSA, fmt),
        formula="exponent field {field} minus emax {emax}, plus 1 if any mantissa bit is set",
    ),
    Rule(
        "even",
        "the exponent of the maximum, after rounding it to the format's precision",
        scales=lambda maxima, fmt, _: _exponent_after(maxima, 1 << (22 - fmt.mantissa_bits), fmt),
        formula="exponent field {field} minus emax {emax}, plus 1 if rounding amax to the format "
        "carries",
    ),
    Rule(
        "cublas",
        "rceil with a floor under the maximum; e4m3 and e5m2 only",
        scales=lambda maxima, fmt, floor: _ratio_rounded_up(_raised(maxima, floor), fmt.largest),
        formula="amax, raised to at least {parameter:g}, times fp32(1/{largest:g}), rounded up to "
        "a power of two",
        formats=("e4m3", "e5m2"),
        parameter=AMAX_FLOOR,
    ),
    Rule(
        "dynamic-range",
        "rceil with a divisor of your choice; e2m1 only",
        scales=lambda maxima, _, limit: _ratio_rounded_up(maxima, limit),
        formula="amax times fp32(1/{parameter:g}), rounded up to a power of two",
        formats=("e2m1",),
        parameter=DST_TYPE_MAX,
    ),
    Rule(
        "even-1",
        "even, as if the elements had one mantissa bit; e4m3 and e5m2 only",
        scales=lambda maxima, fmt, _: _exponent_after(maxima, 1 << 21, fmt),
        formula="exponent field {field} minus emax {emax}, plus 1 if amax's mantissa is at least "
        "1.75",
        formats=("e4m3", "e5m2"),
        golden_only=True,
    ),
    Rule(
        "log2-floor",
        "ocp, computed by a logarithm in fp32",
        scales=lambda maxima, fmt, _: _biased(np.floor(fp32_log2(maxima)) - fmt.emax),
        formula="log2(amax) in fp32, rounded down, minus emax {emax}",
        golden_only=True,
    ),
    Rule(
        "log2-ceil",
        "rceil, computed by a logarithm in fp32",
        scales=lambda maxima, fmt, _: _biased(np.ceil(fp32_log2(maxima / np.float32(fmt.largest)))),
        formula="log2(amax / {largest:g}) in fp32, rounded up",
        golden_only=True,
    ),
)
PARAMETERS = tuple(rule.parameter for rule in RULES.values() if rule.parameter)
