"""How one result of a matrix multiply came about."""

from collections.abc import Iterator, Sequence

import numpy as np

from mxkit._golden.accumulators.plain_sums import Term, groups
from mxkit._golden.accumulators.units import Accumulator
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import VALUE_FORMATS
from mxkit._golden.grouped import Group
from mxkit._golden.product import Product, accumulate, sum_products, unrounded_result

_K_A_STEP = 32
"""Products that one line of `explain` sums, where there are no blocks."""


def _block_steps(one: Product) -> Iterator[tuple[str, str]]:
    """`one` has a single result, which is summed in mxkit's own order."""
    total, exact = np.float32(0), not one.a.is_plain
    for ks in chunks(one.a.codes.size, one.k_block or _K_A_STEP):
        of_a, of_b = (each.values[:, ks].T for each in (one.a, one.b))
        if one.k_block is None:
            total, how = sum_products(of_a, of_b, exact, float(total))[0, 0], ""
        else:
            part = sum_products(of_a, of_b, exact)[0, 0]
            a, b = (each.scales_at(ks.start)[0] for each in (one.a, one.b))
            total, how = total + part * (a * b), f"{part:.9g} times scales {a:.9g} and {b:.9g}; "
        yield f"k {ks.start}..{ks.stop - 1}", f"{how}so far {total:.9g}"


def _loss(term: Term, size: int) -> tuple[str, str]:
    name = f"k {term.k}" + (f"..{(term.k or 0) + size - 1}" if size > 1 else "")
    share = "all of it" if term.lost == term.value else f"{float(term.lost):.9g}"
    whose = "the running sum" if term.k is None else name
    return "", f"  {whose}: {term.value:.9g} at place {term.place} lost {share}"


def _group_steps(one: Product, accumulator: Accumulator) -> Iterator[tuple[str, str]]:
    """`one` has a single result. Only the terms that lost something have a line."""
    fused, start = accumulator.fused, 0.0 if one.start is None else float(one.start[0, 0])
    if one.start is not None:
        yield "C", f"{start:.9g}, from which the sum starts"
    for group in groups(one.a, one.b, start, accumulator):
        aligned = ""
        if fused and group.highest is not None:
            kept = group.highest - fused.align_bits
            aligned = f"highest place {group.highest}, so multiples of 2^{kept}; "
        yield f"k {group.ks.start}..{group.ks.stop - 1}", f"{aligned}so far {group.so_far:.9g}"
        yield from (_loss(each, fused.term) for each in group.terms if fused and each.lost)
        if group.promoted is not None:
            yield "", f"  promoted: the fp32 total is {group.promoted:.9g}"


def _order(one: Product) -> str:
    if one.accumulator is None:
        order = ", each fused with its addition" * one.a.is_plain
        blocks = f", in blocks of {one.k_block} under their scales" * (one.k_block is not None)
        return f"in rising k{order}{blocks}"
    if (fused := one.accumulator.fused) is None:
        return "summed exactly, and rounded to fp32"
    return (
        f"in groups of {fused.group}, aligned by {fused.align_round}, each sum rounded to "
        f"{fused.sum_bits} bits by {fused.sum_round}"
    )


@np.errstate(all="ignore")
def product_steps(parts: Sequence[Group], output: str, index: int) -> list[tuple[str, str]]:
    if output == "amax":
        return [("amax", "the largest magnitude of the result before it is rounded; NaN if any is")]
    n = len(parts[0].product.b.codes)
    rows, product, expert = next(each for each in parts if index // n in each.rows)
    one = product.one_result(index - rows.start * n)
    a, b, end = one.a, one.b, one.epilogue
    steps = [
        *[("expert", f"{expert}, which has rows {rows[0]}..{rows[-1]}")] * (expert is not None),
        *(_group_steps(one, one.accumulator) if one.accumulator else _block_steps(one)),
        ("sum", f"{accumulate(one)[0, 0]:.9g}: {a.values.size} products {_order(one)}"),
        ("factors", f"alpha {end.alpha:.9g}, scale-a {a.scale:.9g}, scale-b {b.scale:.9g}"),
    ]
    if end.c is not None and one.start is None:
        factors = f"beta {end.beta:.9g} and scale-c {end.scale_c:.9g}"
        steps.append(("C", f"{end.c[0, 0]:.9g} times {factors}"))
    if end.bias is not None:
        steps.append(("bias", f"{end.bias[0]:.9g}"))
    last = "" if end.out.name in VALUE_FORMATS else f" times scale-d {end.scale_d:.9g},"
    return [*steps, ("T", f"{unrounded_result(one)[0, 0]:.9g},{last} rounded to {end.out}")]
