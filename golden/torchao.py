"""Where the MX quantiser of torchao 0.18 departs from ours, as it runs on an x86-64 CPU."""

import numpy as np

from mxkit._golden.formats import NAN_SCALE, Array, Format
from mxkit._golden.rules import fp32_log2


def exponent_scales(scales: Array, maxima: Array, fmt: Format) -> Array:
    """The exponent field of Inf counts like any other."""
    return np.where(np.isinf(maxima), NAN_SCALE - fmt.emax, scales)


def logarithm_scales(_: Array, maxima: Array, fmt: Format) -> Array:
    scales = np.clip(np.ceil(fp32_log2(maxima / np.float32(fmt.largest))), -127, 127) + 127
    return np.where(np.isnan(maxima), NAN_SCALE, scales).astype(np.int64)


def _nan_codes(negative: Array, fmt: Format) -> Array:
    return np.asarray(fmt.sign_bit - 1 | negative * fmt.sign_bit)


def divided_by_infinity(scaled: Array, fmt: Format) -> Array:
    """The scale byte FF is read as Inf, and Inf / Inf is a NaN with its sign set."""
    negative = np.signbit(scaled) | np.isinf(scaled)
    return np.where(np.isfinite(scaled), negative * fmt.sign_bit, _nan_codes(negative, fmt))


def multiplied_by_nan(scaled: Array, fmt: Format) -> Array:
    return _nan_codes(np.zeros(scaled.shape, bool), fmt)
