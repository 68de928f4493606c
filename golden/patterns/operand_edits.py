"""The table of operand edits: codes and scales that no quantiser writes, put into a matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle

import numpy as np
from numpy.random import RandomState

from mxkit._golden.blocks import ceil_div
from mxkit._golden.cast import encode
from mxkit._golden.choices import Entry, by_name
from mxkit._golden.formats import E4M3, NAN_SCALE, Array, Format, decode
from mxkit._golden.quantized import Quantized, Scheme, codes_by_line, from_blocks, scales_by_line
from mxkit._golden.tensor import PANEL

_RARE_SCALES = {
    "e8m0": (0, NAN_SCALE, 254, 1, 12, 240, 4, 20, 190, 60),
    "e4m3": (0x01, 0x7F, 0xB9, 0x00, 0x7E, 0x87, 0xFF, 0x80, 0xFE, 0x08),
}


RUNGS = tuple(sign * size for size in (50, 51, 61, 64, 72, 78, 100, 120, 126) for sign in (1, -1))
"""Exponents of MX scales. matmul's fused step takes those up to 50; the rest lie beyond it, up
to where a sum overflows or loses bits."""


@dataclass(frozen=True)
class Lines:
    """An operand to be changed in place."""

    scheme: Scheme
    codes: Array
    """[lines, K]"""
    scales: Array
    """[lines, blocks]. Without block scales nobody reads it."""
    random: RandomState
    seed: int

    def sites(self) -> Iterator[tuple[int, int, slice]]:
        """One block in each third line: the line, the block's number, and its k."""
        (count, blocks), size = self.scales.shape, self.scheme.block_size
        places = cycle(self.random.permutation(blocks))
        for line in self.random.permutation(count)[: ceil_div(count, 3)]:
            block = next(places)
            yield line, block, slice(block * size, (block + 1) * size)

    def keep_only(self, line: int, ks: slice) -> None:
        """Zeros the rest of the line, so that no larger term hides what these give."""
        self.codes[line, : ks.start] = self.codes[line, ks.stop :] = 0


def _rare_scales(lines: Lines) -> None:
    rare = _RARE_SCALES.get(lines.scheme.scaling.scale_byte or "", ())
    for (line, block, ks), scale in zip(lines.sites(), cycle(rare), strict=False):
        lines.scales[line, block] = scale
        if lines.scheme.scaling.has_exponent_scales and scale < 127:
            lines.keep_only(line, ks)


def _spread_scales(lines: Lines, binades: int) -> None:
    count, random = len(lines.scales), lines.random
    if lines.scheme.scaling.has_fp8_scales:
        magnitudes = random.randint(E4M3.largest_code + 1, size=lines.scales.shape)
        lines.scales[:] = E4M3.signed(magnitudes, random.randint(2, size=magnitudes.shape) == 1)
    else:
        levels = 127 + np.linspace(-binades, binades, count).astype(int)[:, None]
        lines.scales[:] = np.clip(levels + random.randint(-2, 3, lines.scales.shape), 0, 254)


def _scale_ladder(lines: Lines) -> None:
    """A kernel judges a panel's scales together, so each panel has one rung."""
    if lines.scheme.scaling.has_exponent_scales:
        rungs = (np.arange(len(lines.scales)) // PANEL + lines.seed % len(RUNGS)) % len(RUNGS)
        lines.scales[:] = 127 + np.array(RUNGS)[rungs, None]


def _longest_sums(lines: Lines) -> None:
    """The small codes are whole multiples of 2^-14 of the largest binade, as two digits hold."""
    fmt = lines.scheme.dtype
    unit = 2.0 ** (fmt.emax - 14)
    codes = np.unique(encode(np.arange(1 << 15) * unit, fmt.name))
    steps = decode(codes, fmt.name) / unit
    small = codes[(steps > 0) & (steps % 1 == 0)][:16]
    lines.codes[:] = fmt.largest_code
    lines.codes[:, ::16] = lines.random.choice(small, lines.codes[:, ::16].shape)


def _rare_codes_of(fmt: Format) -> list[int]:
    """The sign bit alone is -0, a NaN or the least integer, as the format has it."""
    normal = 1 << fmt.mantissa_bits
    rare = [1, fmt.nan_code, fmt.sign_bit, fmt.sign_bit + normal - 1, 2 * fmt.sign_bit - 1]
    rare += [fmt.largest_code + 1, fmt.sign_bit + fmt.largest_code + 1] * fmt.has_infinity
    return rare + [code + 1 for code in range(normal, min(6 * normal, fmt.largest_code), normal)]


def _rare_codes(lines: Lines) -> None:
    fmt = lines.scheme.dtype
    for (line, _, ks), code in zip(lines.sites(), cycle([*_rare_codes_of(fmt), 0]), strict=False):
        block = lines.codes[line, ks]
        if code == 0:
            block[:] = 0
            continue
        k = ks.start + lines.random.randint(len(block))
        lines.codes[line, k] = code
        if 0 < fmt.unsigned(np.array(code)) < 1 << fmt.mantissa_bits:
            lines.keep_only(line, slice(k, k + 1))


def _largest(lines: Lines) -> None:
    fmt = lines.scheme.dtype
    least = fmt.sign_bit if fmt.is_integer else fmt.sign_bit | fmt.largest_code
    lines.codes[0::3], lines.codes[1::3] = least, fmt.largest_code
    lines.codes[2::3] = lines.random.choice([least, fmt.largest_code], lines.codes[2::3].shape)


@dataclass(frozen=True, kw_only=True)
class OperandEdit(Entry):
    change: Callable[[Lines], None]


OPERAND_EDITS = by_name(
    OperandEdit(
        "rare-scales",
        "in each third line, one block scale that is extreme, negative or NaN",
        change=_rare_scales,
    ),
    OperandEdit(
        "scale-range",
        "finite block scales from all over their range",
        change=partial(_spread_scales, binades=127),
    ),
    OperandEdit(
        "scale-spread",
        "as scale-range, but MX scales stay within 2^-47 to 2^47",
        change=partial(_spread_scales, binades=45),
    ),
    OperandEdit(
        "scale-ladder",
        "one MX scale for each 32 lines, from 2^50 or 2^-50 outwards; the seed picks the first",
        change=_scale_ladder,
    ),
    OperandEdit(
        "longest-sums",
        "the largest code, and a small one in each 16, so that a block's sum has the most bits",
        change=_longest_sums,
    ),
    OperandEdit(
        "rare-codes",
        "in each third line, one tiny, non-finite or sign-only code, or a block of zeros",
        change=_rare_codes,
    ),
    OperandEdit("largest", "nothing but the largest and the least code", change=_largest),
)


def edited(operand: Quantized, edit: OperandEdit, random: RandomState, seed: int) -> Quantized:
    scheme = operand.scheme
    blocking, codes = scheme.blocking(operand.shape), codes_by_line(operand).copy()
    unread = np.zeros((len(codes), blocking.blocks), np.uint8)
    scales = scales_by_line(operand).copy() if scheme.has_blocks else unread
    edit.change(Lines(scheme, codes, scales, random, seed))
    codes, scales = (
        each.reshape(blocking.pre, blocking.post, -1).swapaxes(1, 2) for each in (codes, scales)
    )
    changed = from_blocks(scheme, codes.reshape(operand.shape), scales)
    return replace(operand, codes=changed.codes, scales=changed.scales)
