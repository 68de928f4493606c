"""A grouped product: each group of A's rows is multiplied by its own expert."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.product import Product, multiply
from mxkit._golden.quantized import (
    Quantized,
    code_tensor,
    dense_scales,
    from_blocks,
    pad_byte_of,
    unpacked_codes,
)
from mxkit._golden.tensor import Shape, Tensor, Tensors


class Group(NamedTuple):
    """Some rows of D, and the plain product that gives them."""

    rows: range
    product: Product
    expert: int | None = None
    """None if the product is not grouped."""


def filled_groups(ends: Sequence[int]) -> Iterator[tuple[int, range]]:
    """Each expert that has rows, and those."""
    for expert, (first, end) in enumerate(pairwise([0, *ends])):
        if first != end:
            yield expert, range(first, end)


def multiply_groups(groups: Sequence[Group], shape: Shape) -> Tensors:
    parts = [multiply(each.product, (len(each.rows), shape[-1])) for each in groups]
    data = np.concatenate([each["data"].bits for each in parts])
    amax = np.max([each["amax"].values() for each in parts], axis=0)
    return {
        "data": Tensor.of(data, parts[0]["data"].dtype, shape),
        "amax": Tensor.from_values(amax, "fp32"),
    }


def stacked(tensors: Sequence[Tensor]) -> Tensor:
    """Tensors of one type and shape, along a new first axis."""
    shape = len(tensors), *tensors[0].shape
    return Tensor.of(np.stack([each.bits for each in tensors]), tensors[0].dtype, shape)


def member(stack: Tensor, index: int) -> Tensor:
    """The inverse of `stacked`."""
    spec = replace(stack.spec, shape=stack.shape[1:] or (1,))
    return replace(stack, spec=spec, bits=stack.bits[index].reshape(spec.stored_shape))


def experts_of(stack: Quantized) -> list[Quantized]:
    """The matrices of a tensor with three axes. They share its tensor scale."""
    scheme, (count, height, _) = stack.scheme, stack.shape
    if scheme.has_blocks and scheme.axis % 3 == 0:
        raise MxkitError("its blocks run from one expert to the next")
    if scheme.scaling.has_tiles and count > 1 and height % (scheme.tile.rows or 1):
        raise MxkitError(f"its tiles of {scheme.tile} run from one expert to the next")
    own = replace(scheme, axis=0 if scheme.axis % 3 == 1 else -1)
    if not scheme.has_blocks:
        codes = (member(code_tensor(stack), each).bits for each in range(count))
        return [replace(stack, scheme=own, shape=stack.shape[1:], codes=each) for each in codes]
    parts = (
        from_blocks(own, codes, dense, pad_byte_of(stack))
        for codes, dense in zip(
            unpacked_codes(stack), np.split(dense_scales(stack), count), strict=True
        )
    )
    return [
        replace(stack, scheme=own, shape=each.shape, codes=each.codes, scales=each.scales)
        for each in parts
    ]
