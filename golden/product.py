"""The arithmetic of a matrix product, as docs/numerics.md gives it."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.accumulators.exact_sums import exact_sums
from mxkit._golden.accumulators.fused_sums import fused_sums
from mxkit._golden.accumulators.units import Accumulator
from mxkit._golden.cast import encode
from mxkit._golden.choices import Kernel
from mxkit._golden.chunks import CHUNK, chunks
from mxkit._golden.formats import VALUE_FORMATS, Array, Format, decode
from mxkit._golden.operand import Operand
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import SCALAR, Shape, Spec, Specs, Tensor, Tensors, shape_text

_MOST_DECODED = 1 << 21
"""Elements of an operand that are held as floats at once."""
_MOST_LINES = 256


@dataclass(frozen=True)
class Sizes:
    """A is [*batch, K] and B is [N, K]. The batch's axes together are M."""

    batch: Shape
    n: int
    k: int

    @staticmethod
    def of(
        a: Shape, b: Shape, a_kernel: Kernel = Kernel.TAIL, b_kernel: Kernel = Kernel.TAIL
    ) -> "Sizes":
        """From the operands' shapes as they are stored."""
        if len(b) != 2:
            raise MxkitError(f"B is {shape_text(b)}; it must have two dimensions")
        if len(a) != 2 and a_kernel is Kernel.NONTAIL:
            raise MxkitError(f"A is {shape_text(a)}; a batch must have K as its last axis")
        *batch, k = a if a_kernel is Kernel.TAIL else a[::-1]
        n, b_k = b[::-1] if b_kernel is Kernel.NONTAIL else b
        sizes = Sizes(tuple(batch), n, k)
        if k != b_k:
            raise MxkitError(
                f"A is [M, K] = [{sizes.m}, {k}] and B is [N, K] = [{n}, {b_k}]: their K differ"
            )
        return sizes

    @property
    def m(self) -> int:
        return math.prod(self.batch)

    @property
    def result(self) -> Shape:
        return *self.batch, self.n

    def output_specs(self, out: Format) -> Specs:
        return {"data": Spec(out.name, self.result), "amax": SCALAR}


@dataclass(frozen=True)
class Epilogue:
    """What becomes of the sums."""

    out: Format
    alpha: float = 1.0
    beta: float = 0.0
    scale_c: float = 1.0
    scale_d: float = 1.0
    c: Array | None = None
    """[M, N]; None where beta is 0."""
    bias: Array | None = None

    @property
    def result_scale(self) -> float:
        """Only an FP8 result takes `scale_d`."""
        return 1.0 if self.out.name in VALUE_FORMATS else self.scale_d


@dataclass(frozen=True)
class Product:
    a: Operand
    b: Operand
    epilogue: Epilogue
    accumulator: Accumulator | None = None
    """None is mxkit's own order."""

    @staticmethod
    def of(
        a: Quantized, b: Quantized, epilogue: Epilogue, accumulator: Accumulator | None = None
    ) -> "Product":
        return Product(Operand.of(a), Operand.of(b), epilogue, accumulator)

    @property
    def start(self) -> Array | None:
        """C, if the sums start from it. The epilogue then leaves it out."""
        return self.epilogue.c if self.accumulator and self.accumulator.starts_at_c else None

    @property
    def k_block(self) -> int | None:
        """How many products make one partial sum: the shorter block. None if K is one sum."""
        sizes = (each.block_size for each in (self.a, self.b) if each.block_scales is not None)
        return min(sizes, default=None)

    def submatrix(self, rows: slice, columns: slice) -> "Product":
        """The product that has only these elements of the result."""
        c, bias = self.epilogue.c, self.epilogue.bias
        epilogue = replace(
            self.epilogue,
            c=None if c is None else c[rows, columns],
            bias=None if bias is None else bias[columns],
        )
        return replace(self, a=self.a.lines(rows), b=self.b.lines(columns), epilogue=epilogue)

    def one_result(self, index: int) -> "Product":
        return self.submatrix(*(slice(at, at + 1) for at in divmod(index, len(self.b.codes))))


def fused_multiply_add(a: Array, b: Array, total: Array) -> Array:
    """a * b + total in fp32, rounded once.

    The product is exact in float64. The sum is rounded to odd there, which leaves it on the same
    side of every fp32 tie as the exact sum.
    """
    product = np.multiply(a, b, dtype=np.float64)
    rounded = product + total
    # Knuth's two-sum.
    of_total = rounded - product
    error = (product - (rounded - of_total)) + (total - of_total)
    # Inf and NaN leave a NaN here, which is neither.
    outward = error * np.sign(rounded)
    bits = rounded.view(np.int64)
    odd = (bits - (outward < 0)) | (abs(outward) > 0)
    return np.asarray(odd.view(np.float64), np.float32)


def sum_products(a: Array, b: Array, exact: bool, start: float = 0.0) -> Array:
    """`a` is [K, M] and `b` is [K, N]: the fp32 sums of their products in rising k.

    `exact` says that fp32 holds every product, so that fusing changes nothing.
    """
    total = np.full((a.shape[1], b.shape[1]), start, np.float32)
    for of_a, of_b in zip(a, b, strict=True):
        if exact:
            total += of_a[:, None] * of_b
        else:
            total = fused_multiply_add(of_a[:, None], of_b, total)
    return total


def _tile_sums(a: Operand, b: Operand, b_values: Array, k_block: int | None) -> Array:
    a_values, exact = np.ascontiguousarray(a.values.T), not a.is_plain
    if k_block is None:
        return sum_products(a_values, b_values, exact)
    total = np.zeros((len(a.codes), len(b.codes)), np.float32)
    for ks in chunks(len(a_values), k_block):
        scales = a.scales_at(ks.start)[:, None] * b.scales_at(ks.start)
        total += sum_products(a_values[ks], b_values[ks], exact) * scales
    return total


def _in_own_order(product: Product) -> Array:
    (m, k), n = product.a.codes.shape, len(product.b.codes)
    total = np.empty((m, n), np.float32)
    for columns in chunks(n, max(1, _MOST_DECODED // max(k, 1))):
        b = product.b.lines(columns)
        b_values = decode(np.ascontiguousarray(b.codes.T), b.element.name)
        for rows in chunks(m, max(1, CHUNK // len(b.codes))):
            total[rows, columns] = _tile_sums(product.a.lines(rows), b, b_values, product.k_block)
    return total


def _by_accumulator(product: Product, accumulator: Accumulator) -> Array:
    (m, k), n, fused = product.a.codes.shape, len(product.b.codes), accumulator.fused
    total = np.zeros((m, n), np.float32) if product.start is None else product.start.copy()
    lines = max(1, min(_MOST_LINES, _MOST_DECODED // max(k, 1)))
    for rows, columns in itertools.product(chunks(m, lines), chunks(n, lines)):
        a, b, start = product.a.lines(rows), product.b.lines(columns), total[rows, columns]
        interval = accumulator.promote_every or k
        sums = (
            fused_sums(a, b, start, interval, fused) if fused else exact_sums(a, b, start, interval)
        )
        total[rows, columns] = sum(sums, np.float32(0)) if accumulator.promote_every else next(sums)
    return total


@np.errstate(all="ignore")
def accumulate(product: Product) -> Array:
    accumulator = product.accumulator
    return _by_accumulator(product, accumulator) if accumulator else _in_own_order(product)


@np.errstate(all="ignore")
def unrounded_result(product: Product, sums: Array | None = None) -> Array:
    """T, before the cast to D's type. `sums` stand in for the product's own."""
    f32, epilogue = np.float32, product.epilogue
    factor = (f32(epilogue.alpha) * f32(product.a.scale)) * f32(product.b.scale)
    result: Array = factor * (accumulate(product) if sums is None else sums)
    if epilogue.c is not None and product.start is None:
        result = result + (f32(epilogue.beta) * f32(epilogue.scale_c)) * epilogue.c
    return np.asarray(result if epilogue.bias is None else result + epilogue.bias)


@np.errstate(all="ignore")
def result_bits(product: Product, result: Array) -> Array:
    """D, from T."""
    out = product.epilogue.out
    data = encode(result * np.float32(product.epilogue.result_scale), out.name)
    if product.accumulator and product.accumulator.nan_has_all_ones and out.name in VALUE_FORMATS:
        return np.where(np.isnan(result), out.sign_bit - 1, data).astype(data.dtype)
    return data


def multiply(product: Product, shape: Shape) -> Tensors:
    result = unrounded_result(product)
    data = Tensor.of(result_bits(product, result), product.epilogue.out.name, shape)
    return {"data": data, "amax": Tensor.from_values(np.abs(result).max().reshape(1), "fp32")}
