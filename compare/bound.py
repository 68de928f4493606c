"""`compare --accumulation any`: could a product have come from fp32 sums in some other order?

A value that passes through n fp32 roundings is off by a factor of at most (1 + u)^n, u = 2^-24.
In any order, a term meets at most K - 1 additions, and `_OTHER_ROUNDINGS` more from block scales
and the epilogue. So T lies within ((1 + u)^n - 1) * sum |terms| of its exact value, plus what
underflow can lose. Rounding to D's type keeps order, so D lies between the two rounded ends.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mxkit._compare.comparison import SHOWN, Comparison, compare, coordinates
from mxkit._compare.dumps import Dumps
from mxkit._errors import MxkitError
from mxkit._golden.cast import encode
from mxkit._golden.formats import FLT_MAX, FORMATS, VALUE_FORMATS, Array, decode
from mxkit._golden.matmul import Product
from mxkit._golden.tensor import Tensor
from mxkit._operators.case import Case
from mxkit._operators.fp8 import dot_product
from mxkit._operators.matmul import product_of

_OTHER_ROUNDINGS = 8
_UNIT = 2.0**-24 + 2.0**-50  # The extra covers this module's own float64 arithmetic.
_UNDERFLOW = 2.0**-149


@dataclass
class BoundReport:
    outside: int
    elements: int
    worst_ulps: int
    """In steps of D's type, from the exact result rounded once."""
    first: list[str]
    others: Comparison
    """Outputs that no summation order affects; they are compared byte for byte."""

    @property
    def match(self) -> bool:
        return self.outside == 0 and all(output.match for output in self.others.outputs)

    def text(self) -> str:
        verdict = "WITHIN BOUND" if self.match else "OUTSIDE BOUND"
        return "\n".join(
            [
                f"{self.outside} of {self.elements} results lie outside the error bound of an "
                "fp32 sum in any order",
                *(f"  {line}" for line in self.first),
                f"worst case: {self.worst_ulps} ulps from the exact result",
                *(line for output in self.others.outputs for line in output.lines()),
                f"{verdict} (a bound, not a byte-for-byte match)",
            ]
        )

    def as_json(self) -> dict[str, Any]:
        figures = {name: value for name, value in asdict(self).items() if name != "others"}
        return (
            {"accumulation": "any", "within_bound": self.match}
            | figures
            | {"outputs": self.others.as_json()["outputs"]}
        )


def _exact_and_radius(product: Product) -> tuple[Array, Array]:
    """T in float64, and how far fp32 may stray. The radius is NaN where fp32 may overflow."""
    a, b = product.a.astype(np.float64), product.b.astype(np.float64)
    k = a.shape[1]
    # A product of two block scales can underflow before it meets its block's sum.
    lost = _UNDERFLOW * (k + (np.abs(a) @ np.abs(b).T if product.block_scales else 0))
    if product.block_scales:
        a, b = (
            each * scales.repeat(product.block_size, axis=1)[:, :k]
            for each, scales in zip((a, b), product.block_scales, strict=True)
        )
    factor = product.alpha * product.scale_a * product.scale_b
    sums = np.abs(a) @ np.abs(b).T
    exact, size = factor * (a @ b.T), abs(factor) * sums
    lost = lost * abs(factor) + _UNDERFLOW * (4 + sums * (1 + abs(product.scale_b)))
    for addend in (
        None
        if product.c is None
        else product.beta * product.scale_c * product.c.astype(np.float64),
        product.bias,
    ):
        if addend is not None:
            exact, size = exact + addend, size + np.abs(addend)
    if product.c is not None:
        lost = lost + _UNDERFLOW * np.abs(product.c.astype(np.float64))
    radius = np.expm1((k - 1 + _OTHER_ROUNDINGS) * np.log1p(_UNIT)) * size + 2 * lost
    return exact, np.where(np.maximum(sums, size + radius) < FLT_MAX, radius, np.nan)


def _ordinal(bits: Array, dtype: str) -> Array:
    sign = FORMATS[dtype].sign_bit
    return np.where(bits & sign, -1, 1) * (bits & (sign - 1)).astype(np.int64)


def _outside(actual: Tensor, golden: Tensor, low: Array, high: Array) -> tuple[Array, list[str]]:
    """Where there is no bound, only golden's bytes pass."""
    ends = [decode(encode(end, actual.dtype), actual.dtype) for end in (low, high)]
    values = actual.values()
    inside = np.where(
        np.isnan(low + high),
        actual.bits == golden.bits,
        (np.minimum(*ends) <= values) & (values <= np.maximum(*ends)),
    )
    wrong = np.flatnonzero(~inside)
    return wrong, [
        f"{coordinates(at, actual.shape)}: got {values.flat[at]:.9g}, bound "
        f"{ends[0].flat[at]:.9g} to {ends[1].flat[at]:.9g}"
        for at in wrong[:SHOWN]
    ]


@np.errstate(all="ignore")
def compare_any_order(case: Case, dumps: Dumps) -> BoundReport:
    if case.operator not in ("matmul", "fp8-dot"):
        raise MxkitError(
            f"--accumulation any is for matmul and fp8-dot; {case.operator} has no sum"
        )
    product = (
        product_of(case.recipe, case.inputs)
        if case.operator == "matmul"
        else dot_product(case.recipe, case.golden)
    )
    actual = {}
    for name in ("data", "amax"):
        spec, dump = case.golden[name].spec, dumps[name]
        if len(dump.data) != spec.nbytes or dump.unknown is not None:
            raise MxkitError(
                f"the actual {name} has the wrong length or unknown values; plain `compare` "
                "shows where"
            )
        actual[name] = Tensor.of(dump.data, spec.dtype, spec.shape)
    exact, radius = _exact_and_radius(product)
    scale = 1.0 if product.out_dtype in VALUE_FORMATS else product.scale_d
    wrong, lines = _outside(
        actual["data"], case.golden["data"], (exact - radius) * scale, (exact + radius) * scale
    )
    reach = [np.max(np.abs(exact) + side * radius).reshape(1) for side in (-1, 1)]
    wrong_amax, amax_lines = _outside(actual["amax"], case.golden["amax"], *reach)
    ulps = np.abs(
        _ordinal(actual["data"].bits, product.out_dtype)
        - _ordinal(encode(exact * scale, product.out_dtype), product.out_dtype)
    )
    others = compare(case, {name: dump for name, dump in dumps.items() if name not in actual})
    worst = int(ulps[~np.isnan(radius)].max(initial=0))
    return BoundReport(
        len(wrong) + len(wrong_amax),
        exact.size + 1,
        worst,
        lines + [f"amax{line}" for line in amax_lines],
        others,
    )
