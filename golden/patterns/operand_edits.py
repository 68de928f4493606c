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
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    codes_by_line,
    from_blocks,
    scale_tensor,
    scales_by_line,
)
from mxkit._golden.tensor import PANEL, Tensor
from mxkit._golden.tiles import Tile

_RARE_SCALES = {
    "e8m0": (0, NAN_SCALE, 254, 1, 12, 240, 4, 20, 190, 60),
    "e4m3": (0x01, 0x7F, 0xB9, 0x00, 0x7E, 0x87, 0xFF, 0x80, 0xFE, 0x08),
}


RUNGS = tuple(sign * size for size in (50, 51, 61, 64, 72, 78, 100, 120, 126) for sign in (1, -1))
"""Exponents of scales. matmul's fast loops take those up to 50; the rest lie beyond it, up
to where a sum overflows or loses bits."""


@dataclass(frozen=True)
class Lines:
    """An operand to be changed in place."""

    scheme: Scheme
    codes: Array
    """[lines, K]"""
    scales: Array
    """[lines, blocks], or a row for each row of tiles. Without block scales nobody reads it."""
    random: RandomState
    seed: int

    @property
    def has_tiles(self) -> bool:
        return self.scheme.scaling.has_tiles

    @property
    def span(self) -> Tile:
        """The lines and the k that share a scale."""
        scheme = self.scheme
        return (
            scheme.tile.within(self.codes.shape) if self.has_tiles else Tile(1, scheme.block_size)
        )

    def sites(self, count: int) -> Iterator[tuple[int, int, slice]]:
        """One block in each third of so many lines: the line, the block's number, and its k."""
        size, places = self.span.columns, cycle(self.random.permutation(self.scales.shape[1]))
        for line in self.random.permutation(count)[: ceil_div(count, 3)]:
            block = next(places)
            yield line, block, slice(block * size, (block + 1) * size)

    def keep_only(self, line: int | slice, ks: slice) -> None:
        """Zeros the rest of the line, so that no larger term hides what these give."""
        self.codes[line, : ks.start] = self.codes[line, ks.stop :] = 0

    def set_float_scales(self, exponents: Array) -> None:
        """With random mantissas, and as near to these exponents as is finite."""
        fmt, shape = self.scheme.scale_dtype, self.scales.shape
        fields = np.clip(exponents + fmt.bias, 0, 2 * fmt.bias)
        mantissas = self.random.randint(1 << fmt.mantissa_bits, size=shape)
        self.scales[:] = (fields << fmt.mantissa_bits) + mantissas


def _rare_floats(fmt: Format) -> list[int]:
    """A matrix may have few tiles, so those that spoil all their results do not come first."""
    infinity, subnormal = fmt.largest_code + 1, (1 << fmt.mantissa_bits) - 1
    far = np.ldexp(1.3, np.clip([-100, 100, -51, 51], fmt.emin, fmt.emax))
    negative, *others = encode(np.array([-0.0123, *far]), fmt.name).tolist()
    rare = [subnormal, negative, 0, fmt.largest_code, infinity, fmt.sign_bit + 1, fmt.nan_code]
    return [*rare, *others, fmt.sign_bit, fmt.sign_bit + infinity]


def _rare_float_scales(lines: Lines) -> None:
    fmt, height = lines.scheme.scale_dtype, lines.span.rows
    rare = _rare_floats(fmt)
    for turn, (row, block, ks) in enumerate(lines.sites(len(lines.scales)), lines.seed):
        lines.scales[row, block] = rare[turn % len(rare)]
        if 0 < abs(decode(lines.scales[row, block : block + 1], fmt.name)[0]) < 2.0**-13:
            lines.keep_only(slice(row * height, (row + 1) * height), ks)


def _rare_scales(lines: Lines) -> None:
    if lines.has_tiles:
        _rare_float_scales(lines)
        return
    rare = _RARE_SCALES.get(lines.scheme.scaling.scale_byte or "", ())
    for (line, block, ks), scale in zip(lines.sites(len(lines.scales)), cycle(rare), strict=False):
        lines.scales[line, block] = scale
        if lines.scheme.scaling.has_exponent_scales and scale < 127:
            lines.keep_only(line, ks)


def _spread_scales(lines: Lines, binades: int) -> None:
    count, random = len(lines.scales), lines.random
    if lines.has_tiles:
        reach = min(binades, lines.scheme.scale_dtype.bias)
        levels = np.linspace(-reach, reach, count).astype(int)[:, None]
        lines.set_float_scales(levels + random.randint(-2, 3, lines.scales.shape))
    elif lines.scheme.scaling.has_fp8_scales:
        magnitudes = random.randint(E4M3.largest_code + 1, size=lines.scales.shape)
        lines.scales[:] = E4M3.signed(magnitudes, random.randint(2, size=magnitudes.shape) == 1)
    else:
        levels = 127 + np.linspace(-binades, binades, count).astype(int)[:, None]
        lines.scales[:] = np.clip(levels + random.randint(-2, 3, lines.scales.shape), 0, 254)


def _scale_ladder(lines: Lines) -> None:
    """A kernel judges a panel's scales together, so each panel has one rung."""
    panels = np.arange(len(lines.scales)) * lines.span.rows // PANEL
    exponents = np.array(RUNGS)[(panels + lines.seed % len(RUNGS)) % len(RUNGS), None]
    if lines.has_tiles:
        lines.set_float_scales(exponents)
    elif lines.scheme.scaling.has_exponent_scales:
        lines.scales[:] = 127 + exponents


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
    fmt, sites = lines.scheme.dtype, lines.sites(len(lines.codes))
    for (line, _, ks), code in zip(sites, cycle([*_rare_codes_of(fmt), 0]), strict=False):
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
        "as scale-range, but within 2^-47 to 2^48",
        change=partial(_spread_scales, binades=45),
    ),
    OperandEdit(
        "scale-ladder",
        "one exponent for each 32 lines' scales, from 50 or -50 outwards; the seed picks the first",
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
    if scheme.scaling.has_tiles:
        of_tiles = scale_tensor(operand).bits.copy()
        edit.change(Lines(scheme, codes, of_tiles, random, seed))
        stored = Tensor.from_codes(codes.reshape(operand.shape), scheme.dtype.name)
        return replace(operand, codes=stored.bits, scales=of_tiles)
    unread = np.zeros((len(codes), blocking.blocks), np.uint8)
    scales = scales_by_line(operand).copy() if scheme.has_blocks else unread
    edit.change(Lines(scheme, codes, scales, random, seed))
    codes, scales = (
        each.reshape(blocking.pre, blocking.post, -1).swapaxes(1, 2) for each in (codes, scales)
    )
    changed = from_blocks(scheme, codes.reshape(operand.shape), scales)
    return replace(operand, codes=changed.codes, scales=changed.scales)
