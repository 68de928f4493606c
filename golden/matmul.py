"""Matrix multiply in the fixed order of docs/numerics.md."""

from dataclasses import dataclass

import numpy as np

from mxkit._golden.cast import encode
from mxkit._golden.formats import VALUE_FORMATS, Array
from mxkit._golden.tensor import CHUNK, Tensor, chunks


@dataclass(frozen=True)
class Product:
    """Everything decoded to fp32."""

    a: Array
    """[M, K]"""
    b: Array
    """[N, K]"""
    out_dtype: str = "bf16"
    block_scales: tuple[Array, Array] | None = None
    """[M, blocks] and [N, blocks]"""
    block_size: int = 32
    alpha: float = 1.0
    beta: float = 0.0
    scale_a: float = 1.0
    scale_b: float = 1.0
    scale_c: float = 1.0
    scale_d: float = 1.0
    c: Array | None = None
    bias: Array | None = None


def sum_products(a: Array, b: Array) -> Array:
    """`a` is [K, M] and `b` is [K, N]: the fp32 sum of their exact products in rising k."""
    total = np.zeros((a.shape[1], b.shape[1]), np.float32)
    for of_a, of_b in zip(a, b, strict=True):
        total += of_a[:, None] * of_b
    return total


@np.errstate(all="ignore")
def accumulate(product: Product) -> Array:
    a, b = np.ascontiguousarray(product.a.T), np.ascontiguousarray(product.b.T)
    total = np.zeros((len(product.a), len(product.b)), np.float32)
    for rows in chunks(len(total), max(1, CHUNK // total.shape[1])):
        if product.block_scales is None:
            total[rows] = sum_products(a[:, rows], b)
            continue
        of_a, of_b = product.block_scales
        for block, ks in enumerate(chunks(len(a), product.block_size)):
            total[rows] += sum_products(a[ks, rows], b[ks]) * (
                of_a[rows, block, None] * of_b[:, block]
            )
    return total


@np.errstate(all="ignore")
def unrounded_result(product: Product) -> Array:
    """T, before the cast to D's type."""
    f32 = np.float32
    result: Array = (
        (f32(product.alpha) * f32(product.scale_a)) * f32(product.scale_b) * accumulate(product)
    )
    if product.beta != 0 and product.c is not None:
        result = result + (f32(product.beta) * f32(product.scale_c)) * product.c
    return np.asarray(result if product.bias is None else result + product.bias)


@np.errstate(all="ignore")
def multiply(product: Product) -> dict[str, Tensor]:
    result = unrounded_result(product)
    amax = Tensor.from_values(np.abs(result).max().reshape(1), "fp32")
    if product.out_dtype not in VALUE_FORMATS:
        result = result * np.float32(product.scale_d)
    return {"data": Tensor.of(encode(result, product.out_dtype), product.out_dtype), "amax": amax}
