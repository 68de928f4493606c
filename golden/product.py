"""The arithmetic of a matrix product, in the fixed order of docs/numerics.md."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.cast import encode
from mxkit._golden.choices import Kernel
from mxkit._golden.chunks import CHUNK, chunks
from mxkit._golden.formats import VALUE_FORMATS, Array, Format, decode
from mxkit._golden.quantized import Quantized, dense_scales, scale_tensor, unpacked_codes
from mxkit._golden.tensor import SCALAR, Shape, Spec, Specs, Tensor, Tensors, shape_text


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
        n, b_k = b if b_kernel is Kernel.TAIL else b[::-1]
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
class Operand:
    """A quantised matrix decoded to fp32, with K along its rows."""

    values: Array
    block_scales: Array | None
    """[lines, blocks]"""
    scale: float
    element: Format

    @staticmethod
    def of(quantized: Quantized) -> "Operand":
        scheme = quantized.scheme
        blocking = scheme.blocking(quantized.shape)

        def by_lines(array: Array) -> Array:
            return array.swapaxes(1, 2).reshape(blocking.pre * blocking.post, -1)

        values = decode(unpacked_codes(quantized), scheme.dtype.name).reshape(blocking.shape)
        scales = None
        if scheme.has_blocks:
            scales = decode(by_lines(dense_scales(quantized)), scale_tensor(quantized).dtype)
        return Operand(by_lines(values), scales, quantized.tensor_scale, scheme.dtype)

    def under_block_scales(self, block_size: int) -> Array:
        """In float64, where each product is exact."""
        values = self.values.astype(np.float64)
        if self.block_scales is None:
            return values
        return values * self.block_scales.repeat(block_size, axis=1)[:, : values.shape[1]]

    def lines(self, some: slice | Array) -> "Operand":
        scales = None if self.block_scales is None else self.block_scales[some]
        return replace(self, values=self.values[some], block_scales=scales)


@dataclass(frozen=True)
class Product:
    a: Operand
    b: Operand
    block_size: int
    epilogue: Epilogue

    @staticmethod
    def of(a: Quantized, b: Quantized, epilogue: Epilogue) -> "Product":
        return Product(Operand.of(a), Operand.of(b), a.scheme.block_size, epilogue)

    def one_result(self, index: int) -> "Product":
        """The product that has only this element of the result."""
        row, column = (slice(at, at + 1) for at in divmod(index, len(self.b.values)))
        c, bias = self.epilogue.c, self.epilogue.bias
        epilogue = replace(
            self.epilogue,
            c=None if c is None else c[row, column],
            bias=None if bias is None else bias[column],
        )
        return Product(self.a.lines(row), self.b.lines(column), self.block_size, epilogue)


def sum_products(a: Array, b: Array) -> Array:
    """`a` is [K, M] and `b` is [K, N]: the fp32 sum of their exact products in rising k."""
    total = np.zeros((a.shape[1], b.shape[1]), np.float32)
    for of_a, of_b in zip(a, b, strict=True):
        total += of_a[:, None] * of_b
    return total


@np.errstate(all="ignore")
def accumulate(product: Product) -> Array:
    a, b = (np.ascontiguousarray(each.values.T) for each in (product.a, product.b))
    of_a, of_b = product.a.block_scales, product.b.block_scales
    total = np.zeros((a.shape[1], b.shape[1]), np.float32)
    for rows in chunks(len(total), max(1, CHUNK // total.shape[1])):
        if of_a is None or of_b is None:
            total[rows] = sum_products(a[:, rows], b)
            continue
        for block, ks in enumerate(chunks(len(a), product.block_size)):
            scales = of_a[rows, block, None] * of_b[:, block]
            total[rows] += sum_products(a[ks, rows], b[ks]) * scales
    return total


@np.errstate(all="ignore")
def unrounded_result(product: Product) -> Array:
    """T, before the cast to D's type."""
    f32, epilogue = np.float32, product.epilogue
    factor = (f32(epilogue.alpha) * f32(product.a.scale)) * f32(product.b.scale)
    result: Array = factor * accumulate(product)
    if epilogue.c is not None:
        result = result + (f32(epilogue.beta) * f32(epilogue.scale_c)) * epilogue.c
    return np.asarray(result if epilogue.bias is None else result + epilogue.bias)


@np.errstate(all="ignore")
def multiply(product: Product, shape: Shape) -> Tensors:
    result, out = unrounded_result(product), product.epilogue.out.name
    data = encode(result * np.float32(product.epilogue.result_scale), out)
    amax = Tensor.from_values(np.abs(result).max().reshape(1), "fp32")
    return {"data": Tensor.of(data, out, shape), "amax": amax}
