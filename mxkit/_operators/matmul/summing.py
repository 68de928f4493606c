"""The options that say how a matrix multiply is summed."""

from dataclasses import dataclass
from typing import Any

from mxkit._errors import MxkitError
from mxkit._golden.accumulators.units import (
    BLOCK_TERM,
    EXACT,
    FP32_ORDER,
    FUSED,
    LARGEST_GROUP,
    MOST_ALIGN_BITS,
    ROUNDINGS,
    UNITS,
    Accumulator,
    Fused,
    MatrixUnit,
)
from mxkit._golden.choices import Choice, Round
from mxkit._golden.quantized import Scheme
from mxkit._options.option import Option, choice, golden_only, normalized, number, whole
from mxkit._options.record import Record, setting
from mxkit._wording import spell


class CEnters(Choice):
    END = "end", "it is added to the finished sum"
    START = "start", "the sum starts from it; alpha, beta and the tensor scales must be 1"


def _optional(name: str, low: int, high: int, text: str) -> Option[int | None]:
    def convert(value: object) -> int | None:
        return None if normalized(value) == "none" else whole(low, high)(value)

    return golden_only(number(name, None, convert, text))


ACCUMULATOR = golden_only(choice("accumulator", UNITS.values(), "how the products are summed"))
GROUP = _optional("group", 1, LARGEST_GROUP, "if fused: how many products are summed at once")
ALIGN_BITS = _optional(
    "align-bits", 0, MOST_ALIGN_BITS, "if fused: bits kept below the group's largest exponent"
)
ALIGN_ROUND = golden_only(
    choice("align-round", ROUNDINGS, "if fused: how an aligned product is rounded")
)
SUM_BITS = golden_only(number("sum-bits", 23, whole(1, 23), "if fused: the sum's mantissa bits"))
SUM_ROUND = golden_only(choice("sum-round", ROUNDINGS, "if fused: how the sum is rounded"))
C_ENTERS = golden_only(choice("c-enters", CEnters, "where C joins the sum"))
PROMOTE_EVERY = _optional(
    "promote-every", 1, 1 << 30, "after so many products, add the sum to an fp32 total and restart"
)
_OF_FUSED: tuple[Option[Any], ...] = (GROUP, ALIGN_BITS, ALIGN_ROUND, SUM_BITS, SUM_ROUND)


@dataclass(frozen=True)
class Summing(Record):
    """The part of matmul's recipe that says how it is summed."""

    unit: MatrixUnit = setting(ACCUMULATOR)
    group: int | None = setting(GROUP)
    align_bits: int | None = setting(ALIGN_BITS)
    align_round: Round = setting(ALIGN_ROUND)
    sum_bits: int = setting(SUM_BITS)
    sum_round: Round = setting(SUM_ROUND)
    c_enters: CEnters = setting(C_ENTERS)
    promote_every: int | None = setting(PROMOTE_EVERY)

    def accumulator(self, a: Scheme, b: Scheme) -> Accumulator | None:
        """For these operands; None is mxkit's own order. It refuses what does not go together."""
        if self.unit is not FUSED:
            self._refuse(_OF_FUSED, f"goes with {spell(ACCUMULATOR.name, FUSED)} only")
        if self.unit is FP32_ORDER:
            self._refuse((C_ENTERS, PROMOTE_EVERY), f"needs another {spell(ACCUMULATOR.name)}")
            return None
        if a.scaling.has_tiles or b.scaling.has_tiles:
            raise MxkitError(
                f"{spell(ACCUMULATOR.name, self.unit)} does not take tiled operands, whose scales "
                "no matrix unit applies"
            )
        fused = None
        if self.unit is not EXACT:
            fused = self._as_given(a, b) if self.unit is FUSED else self._of_unit(a, b)
            if self.promote_every and self.promote_every % fused.group:
                raise MxkitError(
                    f"{spell(PROMOTE_EVERY.name)} must be a multiple of the group, {fused.group}"
                )
        starts_at_c = self.c_enters is CEnters.START
        return Accumulator(fused, starts_at_c, self.promote_every, bool(self.unit.pairings))

    def _refuse(self, options: tuple[Option[Any], ...], reason: str) -> None:
        for option in options:
            if self.value_of(option) != option.default:
                raise MxkitError(f"{spell(option.name)} {reason}")

    def _of_unit(self, a: Scheme, b: Scheme) -> Fused:
        for each in self.unit.pairings:
            if each.takes(a) and each.takes(b):
                return each.fused
        raise MxkitError(
            f"{spell(ACCUMULATOR.name, self.unit)} cannot multiply {_kind(a)} by {_kind(b)}; it "
            f"takes {'; or '.join(each.text for each in self.unit.pairings)}"
        )

    def _as_given(self, a: Scheme, b: Scheme) -> Fused:
        name = spell(ACCUMULATOR.name, FUSED)
        if self.group is None or self.align_bits is None:
            raise MxkitError(f"{name} needs {spell(GROUP.name)} and {spell(ALIGN_BITS.name)}")
        of_blocks = a.scaling.has_fp8_scales
        if of_blocks != b.scaling.has_fp8_scales:
            raise MxkitError(f"{name} takes NVFP4 for both operands or for neither")
        if of_blocks and self.group % BLOCK_TERM:
            raise MxkitError(f"with NVFP4, {spell(GROUP.name)} must be a multiple of {BLOCK_TERM}")
        term = BLOCK_TERM if of_blocks else 1
        return Fused(
            self.group, self.align_bits, self.sum_bits, self.align_round, self.sum_round, term
        )


def _kind(scheme: Scheme) -> str:
    blocks = f" in blocks of {scheme.block_size}" * (scheme.scaling.takes_block_size)
    return f"{scheme.scaling} {scheme.dtype}{blocks}"
