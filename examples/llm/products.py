"""The products of one step: whether they equal golden, and what they would cost on a real core."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llama import CLASSIFIER, EMBEDDING, Floats

import mxkit

_IN_A_LAYER = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)
"""Those in one group have one input."""
_PANEL = 32


class Product(NamedTuple):
    weights: dict[str, Any]
    """Its entry in the export."""
    row: Floats
    result: Floats


def recorded(activations: Floats, index: dict[str, Any], layers: int) -> Iterator[Product]:
    """In the order in which transformer.hpp leaves them."""
    groups = [
        [index[f"model.layers.{layer}.{part}.weight"] for part in group]
        for layer in range(layers)
        for group in _IN_A_LAYER
    ]
    for group in (*groups, [index.get(CLASSIFIER, index[EMBEDDING])]):
        row, activations = np.split(activations, [group[0]["shape"][1]])
        for weights in group:
            result, activations = np.split(activations, [weights["shape"][0]])
            yield Product(weights, row[None], result[None])


def against_golden(blob: Path, product: Product) -> mxkit.Report:
    weights = mxkit.read_quantized(f"{blob}:{product.weights['name']}")
    case = mxkit.matmul(product.row, weights, a_dtype="fp32", out_dtype="fp32")
    return mxkit.compare(case, {"data": product.result})


def _cycles(scaling: str, dtype: str, n: int, k: int) -> dict[str, float]:
    (result,) = mxkit.bench(
        type="MATMUL_PACKED",
        a_dtype="fp32",
        a_scaling="tensor",
        out_dtype="fp32",
        scaling=scaling,
        b_dtype=dtype,
        b_kernel="packed",
        shape=(1, n, k),
        pattern="normal",
        kernel_only=True,
    ).results
    return {core: each["kernel"]["cycles"] * n * k for core, each in result["cores"].items()}


def modelled_cycles(products: list[Product]) -> Counter[str]:
    """On one PE, by core. Each panel costs the same, so four and eight of them give any number."""
    sizes: dict[tuple[str, str, int], list[int]] = {}
    for weights, *_ in products:
        n, k = weights["shape"]
        sizes.setdefault((weights["scaling"], weights["dtype"], k), []).append(-(-n // _PANEL))
    total: Counter[str] = Counter()
    for (scaling, dtype, k), panels in sizes.items():
        four, eight = (_cycles(scaling, dtype, count * _PANEL, k) for count in (4, 8))
        for core in four:
            each = (eight[core] - four[core]) / 4
            total[core] += round(sum(four[core] + (count - 4) * each for count in panels))
    return total
