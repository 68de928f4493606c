"""`compare --accumulation any`: could a result have come from fp32 sums in some other order?

A value that passes through n fp32 roundings is off by a factor of at most (1 + u)^n, u = 2^-24.
In any order, a term meets at most K - 1 additions, and `_OTHER_ROUNDINGS` more from block scales
and the epilogue. So T lies within ((1 + u)^n - 1) * sum |terms| of its exact value, plus what
underflow can lose. Rounding to D's type keeps order, so D lies between the two rounded ends.
"""

import numpy as np

from mxkit._compare.allowance import Allowance, Terms, ordinals
from mxkit._compare.elements import SHOWN, coordinates
from mxkit._compare.reference import Reference
from mxkit._errors import MxkitError
from mxkit._golden.cast import encode
from mxkit._golden.formats import FLT_MAX, Array, Format, decode
from mxkit._golden.product import Product
from mxkit._golden.tensor import Dumps, Tensor
from mxkit._wording import spell

_OTHER_ROUNDINGS = 8
_UNIT = 2.0**-24 + 2.0**-50  # The extra covers this module's own float64 arithmetic.
_UNDERFLOW = 2.0**-149


def _exact_and_radius(product: Product) -> tuple[Array, Array]:
    """T in float64, and how far fp32 may stray. The radius is NaN where fp32 may overflow."""
    a, b = (each.under_block_scales() for each in (product.a, product.b))
    k, end = a.shape[1], product.epilogue
    lost: Array | float = _UNDERFLOW * k
    if product.k_block is not None:
        # A product of two block scales can underflow before it meets its block's sum.
        of_a, of_b = (np.abs(each.values, dtype=np.float64) for each in (product.a, product.b))
        lost = lost + _UNDERFLOW * (of_a @ of_b.T)
    if product.a.is_plain:
        # So can its products, before a block scale enlarges them.
        lost = lost + _UNDERFLOW * np.abs(product.b.scales_at(np.arange(k))).sum(1, np.float64)
    factor = end.alpha * product.a.scale * product.b.scale
    sums = np.abs(a) @ np.abs(b).T
    exact, size = factor * (a @ b.T), abs(factor) * sums
    lost = lost * abs(factor) + _UNDERFLOW * (4 + sums * (1 + abs(product.b.scale)))
    if end.c is not None:
        c = end.c.astype(np.float64)
        addend = end.beta * end.scale_c * c
        exact, size, lost = exact + addend, size + np.abs(addend), lost + _UNDERFLOW * np.abs(c)
    if end.bias is not None:
        exact, size = exact + end.bias, size + np.abs(end.bias)
    radius = np.expm1((k - 1 + _OTHER_ROUNDINGS) * np.log1p(_UNIT)) * size + 2 * lost
    return exact, np.where(np.maximum(sums, size + radius) < FLT_MAX, radius, np.nan)


def _nearest(
    actual: Tensor, golden: Tensor, low: Array, high: Array
) -> tuple[Tensor, int, list[str]]:
    """With the count of results outside the bound, and the first few. NaN ends allow nothing."""
    ends = [decode(encode(end, actual.dtype), actual.dtype).reshape(-1) for end in (low, high)]
    values = actual.values().reshape(-1)
    inside = (np.minimum(*ends) <= values) & (values <= np.maximum(*ends))
    nearest = np.where(inside.reshape(actual.shape), actual.bits, golden.bits)
    wrong = np.flatnonzero(nearest != actual.bits)
    lines = [
        f"{coordinates(at, actual.shape)}: got {values[at]:.9g}, bound {ends[0][at]:.9g} to "
        f"{ends[1][at]:.9g}"
        for at in wrong[:SHOWN]
    ]
    return Tensor(golden.spec, nearest), len(wrong), lines


def _steps_between(a: Array, b: Array, fmt: Format) -> Array:
    """The two zeros count as one value."""
    first, second = (each + (each < 0) for each in (ordinals(a, fmt), ordinals(b, fmt)))
    return np.asarray(np.abs(first - second))


@np.errstate(all="ignore")
def within_bound(reference: Reference, dumps: Dumps) -> Allowance:
    if not (products := [each.product for each in reference.groups()]):
        raise MxkitError(
            f"{spell('accumulation', 'any')} is for matrix multiplies, and this case is not one"
        )
    exact, radius = map(np.concatenate, zip(*map(_exact_and_radius, products), strict=True))
    scale, out = products[0].epilogue.result_scale, products[0].epilogue.out
    ranges = {
        "data": [(exact + side * radius) * scale for side in (-1, 1)],
        "amax": [np.max(np.abs(exact) + side * radius).reshape(1) for side in (-1, 1)],
    }
    nearest = {name: reference.tensors[name] for name in ranges if name in dumps}
    outside, worst, first = 0, 0, []
    for name, golden in nearest.items():
        if not dumps[name].fits(golden.spec):
            outside += golden.spec.size
            continue
        actual = Tensor.of(dumps[name].data, golden.dtype, golden.shape)
        nearest[name], count, lines = _nearest(actual, golden, *ranges[name])
        outside += count
        first += lines if name == "data" else [name + line for line in lines]
        if name == "data":
            ideal = encode(exact * scale, out.name)
            ulps = _steps_between(actual.bits.reshape(exact.shape), ideal, out)
            worst = int(ulps[~np.isnan(radius)].max(initial=0))
    checked = sum(each.spec.size for each in nearest.values())
    figures = {"outside": outside, "elements": checked, "worst_ulps": worst, "first": first}
    summary = [
        f"{outside} of {checked} results lie outside the error bound of an fp32 sum in any order",
        *(f"  {line}" for line in first),
        f"worst case: {worst} ulps from the exact result",
    ]
    if outside:
        summary.append("Matrix units often keep fewer bits. `identify` names such an accumulator.")
    return Allowance(nearest, Terms("bound", "a bound", {"accumulation": "any"} | figures, summary))
