"""Some results of a product or a dequantiser, as sums of parts times the scales that they use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mxkit._golden.cast import encode
from mxkit._golden.formats import Array, Format, decode
from mxkit._golden.grouped import Group
from mxkit._golden.operand import Operand

SUM_NOISE = 2e-6
"""Of the terms' magnitudes together: what rounding the sums in fp32 may cost."""


def could_give(totals: Array, noise: Array, actual: Array, out: Format) -> Array:
    """Whether float64 sums, each off by up to its noise, round to the actual values."""
    margin = np.where(np.isfinite(noise), noise, 0)
    low, high = (decode(encode(totals + side * margin, out.name), out.name) for side in (-1, 1))
    return np.asarray((low <= actual) & (actual <= high) | np.isnan(totals) & np.isnan(actual))


@dataclass(frozen=True)
class Scales:
    """One operand's scales, and which of them each part takes."""

    name: str
    """As in `B's scales`."""
    line_name: str
    table: Array
    """[experts, lines, blocks]. A tile of several rows is one line."""
    dtype: str
    experts: Array
    lines: Array
    blocks: Array
    """They index the table, and broadcast to [results, parts]."""

    @property
    def taken(self) -> Array:
        return np.asarray(self.table[self.experts, self.lines, self.blocks], np.float64)

    def of_results(self, kept: Array) -> "Scales":
        blocks = self.blocks[kept] if len(self.blocks) > 1 else self.blocks
        return replace(self, experts=self.experts[kept], lines=self.lines[kept], blocks=blocks)


@dataclass(frozen=True)
class ScaledSums:
    parts: Array
    sizes: Array
    """[results, parts]: sums of terms without the scales, and of those terms' magnitudes."""
    addends: Array
    factors: tuple[Scales, ...]
    out: Format

    def of_results(self, kept: Array) -> "ScaledSums":
        factors = tuple(each.of_results(kept) for each in self.factors)
        return ScaledSums(self.parts[kept], self.sizes[kept], self.addends[kept], factors, self.out)

    def give(self, actual: Array, *others: Scales) -> Array:
        """Which results are the actual ones, with `others` for the scales of their names."""
        by_name = {each.name: each for each in (*self.factors, *others)}
        scales = np.prod(np.broadcast_arrays(*(each.taken for each in by_name.values())), axis=0)
        totals = (self.parts * scales).sum(axis=1) + self.addends
        noise = SUM_NOISE * ((self.sizes * abs(scales)).sum(axis=1) + abs(self.addends))
        return could_give(totals, noise, actual, self.out)


def _block_scales(
    name: str, operands: Sequence[Operand], experts: Array, lines: Array, ks: Array
) -> list[Scales]:
    first, rows = operands[0], operands[0].scale_rows
    if first.block_scales is None:
        return []
    table = np.stack(
        [each.block_scales[::rows] for each in operands if each.block_scales is not None]
    )
    unit = ("row" if name == "A" else "column") + " of tiles" * (rows > 1)
    indices = experts[:, None], lines[:, None] // rows, ks[None] // first.block_size
    return [Scales(f"{name}'s scales", unit, table, first.scale_dtype, *indices)]


def _all_rows(groups: Sequence[Group]) -> Operand:
    """A, which the groups share out."""
    parts = [each.product.a for each in groups]
    scales = [each.block_scales for each in parts if each.block_scales is not None]
    codes = np.concatenate([each.codes for each in parts])
    return replace(parts[0], codes=codes, block_scales=np.concatenate(scales) if scales else None)


def addends_of(group: Group, rows: Array, columns: Array) -> Array:
    """What C and the bias add to these results. `rows` count from the group's first."""
    end, addends = group.product.epilogue, np.zeros(len(rows))
    if end.c is not None:
        addends += end.beta * end.scale_c * end.c[rows, columns]
    if end.bias is not None:
        addends += end.bias[columns]
    return addends * end.result_scale


def of_product(groups: Sequence[Group], weights: Sequence[Operand], elements: Array) -> ScaledSums:
    """`weights` has B for each expert, even for one without rows."""
    product, a = groups[0].product, _all_rows(groups)
    (n, k), end = product.b.codes.shape, product.epilogue
    rows, columns = divmod(elements, n)
    experts, addends = np.zeros(len(rows), int), np.zeros(len(rows))
    terms = a.lines(rows).values.astype(np.float64) * (end.alpha * a.scale * end.result_scale)
    for group in groups:
        own = (group.rows.start <= rows) & (rows < group.rows.stop)
        experts[own] = group.expert or 0
        addends[own] = addends_of(group, rows[own] - group.rows.start, columns[own])
        terms[own] *= group.product.b.lines(columns[own]).values
    ks, zeros = np.arange(0, k, product.k_block or k), np.zeros((len(rows), 1), int)
    of_tensors = np.array([each.scale for each in weights]).reshape(-1, 1, 1)
    factors = (
        *_block_scales("A", [a], 0 * experts, rows, ks),
        *_block_scales("B", weights, experts, columns, ks),
        Scales("B's tensor scale", "", of_tensors, "", experts[:, None], zeros, zeros),
    )
    parts, sizes = (np.add.reduceat(each, ks, axis=1) for each in (terms, abs(terms)))
    return ScaledSums(parts, sizes, addends, factors, end.out)


def of_elements(operand: Operand, lines: Array, ks: Array, out: Format) -> ScaledSums:
    """For a dequantiser, whose results each have one part."""
    parts = (decode(operand.codes[lines, ks], operand.element.name) * np.float64(operand.scale))[
        :, None
    ]
    (scales,) = _block_scales("A", [operand], 0 * lines, lines, ks)
    own = replace(scales, name="the scales", blocks=scales.blocks.T)
    return ScaledSums(parts, abs(parts), np.zeros(len(lines)), (own,), out)
