"""The table of accumulators: the ways in which a matrix unit may sum its products."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from mxkit._errors import MxkitError
from mxkit._golden.choices import Choice, Entry, Round, Scaling, by_name
from mxkit._golden.options import Option, Value, choice, normalized, number, whole
from mxkit._golden.quantized import Scheme
from mxkit._golden.records import Record, setting
from mxkit._wording import listed, spell

BLOCK_TERM = 16
"""Where a unit's terms are blocks, each has so many products."""
MOST_ALIGN_BITS, LARGEST_GROUP = 46, 256
"""Up to these, the aligned terms of any group add up within 63 bits."""
LOWEST_PLACE = -290
"""No product's is lower."""
NO_PLACE = LOWEST_PLACE - 150
"""A zero's. With any other factor's added, it is still under the lowest."""


@dataclass(frozen=True)
class Fused:
    """Groups of terms that are aligned, cut, summed exactly and rounded. See docs/numerics.md."""

    group: int
    """In products, whatever a term is."""
    align_bits: int
    sum_bits: int = 23
    align_round: Round = Round.TRUNC
    sum_round: Round = Round.TRUNC
    term: int = 1
    """So many products are summed exactly first, and placed by their scales alone."""
    lowest_place: int = NO_PLACE
    """A group's highest place counts as at least this."""
    joined_bits: int | None = None
    """If set, even and odd k are summed apart, and keep so many bits once they are joined."""


@dataclass(frozen=True)
class Accumulator:
    """Any but mxkit's own order."""

    fused: Fused | None
    """None rounds the exact sum."""
    starts_at_c: bool = False
    promote_every: int | None = None
    nan_has_all_ones: bool = False


class Pairing(NamedTuple):
    """Operands that a unit takes, and how it sums them."""

    text: str
    takes: Callable[[Scheme, Scheme], bool]
    fused: Fused


@dataclass(frozen=True, kw_only=True)
class MatrixUnit(Entry):
    pairings: tuple[Pairing, ...] = ()
    """Empty unless it stands for someone's hardware. The first that takes the operands applies."""
    ignores_scale_sign: bool = False

    def fused_for(self, a: Scheme, b: Scheme) -> Fused:
        for each in self.pairings:
            if each.takes(a, b):
                return each.fused
        raise MxkitError(
            f"{spell(ACCUMULATOR.name, self)} has no product of {_kind(a)} by {_kind(b)}; it takes "
            f"{'; or '.join(each.text for each in self.pairings)}"
        )


def _kind(scheme: Scheme) -> str:
    blocks = f" in blocks of {scheme.block_size}" * (scheme.scaling is Scaling.MX)
    return f"{scheme.scaling} {scheme.dtype}{blocks}"


_Test: TypeAlias = Callable[[Scheme, Scheme], bool]


def _both(scaling: Scaling, *formats: str) -> _Test:
    def fits(scheme: Scheme) -> bool:
        usual_blocks = scaling is not Scaling.MX or scheme.block_size == 32
        return scheme.scaling is scaling and scheme.dtype.name in formats and usual_blocks

    return lambda a, b: fits(a) and fits(b)


def _per_tensor(formats: tuple[str, ...], fused: Fused) -> Pairing:
    return Pairing(f"per-tensor {listed(formats)}", _both(Scaling.TENSOR, *formats), fused)


_OCP_FP8, _MX_FORMATS = ("e4m3", "e5m2"), ("e4m3", "e5m2", "e3m2", "e2m3", "e2m1")
_WIDE = Fused(32, 25, lowest_place=-133)
_OF_BLOCKS = Fused(64, 35, term=BLOCK_TERM, lowest_place=-139)

UNITS = by_name(
    MatrixUnit("fp32", "mxkit's own order"),
    MatrixUnit("exact", "the exact sum, rounded once to fp32"),
    MatrixUnit("fused", "groups of aligned products, as the options below say"),
    MatrixUnit(
        "hopper",
        "NVIDIA's H100",
        pairings=(_per_tensor(_OCP_FP8, Fused(32, 13, 13)),),
    ),
    MatrixUnit(
        "ada",
        "NVIDIA's Ada Lovelace",
        pairings=(_per_tensor(_OCP_FP8, Fused(16, 13, 13)),),
    ),
    MatrixUnit(
        "blackwell",
        "NVIDIA's B200",
        pairings=(
            _per_tensor(_OCP_FP8, _WIDE),
            Pairing("NVFP4", _both(Scaling.NVFP4, "e2m1"), _OF_BLOCKS),
            Pairing("MXFP4 in blocks of 32", _both(Scaling.MX, "e2m1"), _OF_BLOCKS),
            Pairing(
                f"MX {listed(_MX_FORMATS)} in blocks of 32", _both(Scaling.MX, *_MX_FORMATS), _WIDE
            ),
        ),
        ignores_scale_sign=True,
    ),
    MatrixUnit(
        "cdna3",
        "AMD's MI300",
        pairings=(
            _per_tensor(
                ("e4m3fnuz", "e5m2fnuz"), Fused(16, 24, sum_round=Round.RINT, joined_bits=31)
            ),
        ),
    ),
)
FP32_ORDER, EXACT, FUSED = (UNITS[name] for name in ("fp32", "exact", "fused"))


class CEnters(Choice):
    END = "end", "the epilogue adds it"
    START = "start", "the sum starts from it; alpha, beta and the tensor scales must be 1"


def _golden_only(option: Option[Value]) -> Option[Value]:
    return replace(option, foreign=True, silent=True)


def _optional(name: str, low: int, high: int, text: str) -> Option[int | None]:
    def convert(value: object) -> int | None:
        return None if normalized(value) == "none" else whole(low, high)(value)

    return _golden_only(number(name, None, convert, text))


ROUNDINGS = (Round.TRUNC, Round.FLOOR, Round.RINT)
ACCUMULATOR = _golden_only(choice("accumulator", UNITS.values(), "how the products are summed"))
GROUP = _optional("group", 1, LARGEST_GROUP, "fused: the products that are summed at once")
ALIGN_BITS = _optional(
    "align-bits", 0, MOST_ALIGN_BITS, "fused: the bits that each keeps below the highest place"
)
ALIGN_ROUND = _golden_only(choice("align-round", ROUNDINGS, "fused: how each loses the rest"))
SUM_BITS = _golden_only(number("sum-bits", 23, whole(1, 23), "fused: the sum's mantissa bits"))
SUM_ROUND = _golden_only(choice("sum-round", ROUNDINGS, "fused: how the sum loses the rest"))
C_ENTERS = _golden_only(choice("c-enters", CEnters, "where C joins the sum"))
PROMOTE_EVERY = _optional(
    "promote-every", 1, 1 << 30, "after so many products, add the sum to an fp32 total and restart"
)
_OF_FUSED: tuple[Option[Any], ...] = (GROUP, ALIGN_BITS, ALIGN_ROUND, SUM_BITS, SUM_ROUND)


@dataclass(frozen=True)
class Summing(Record):
    """The part of a product's recipe that says how it is summed."""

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
        if Scaling.TILED in (a.scaling, b.scaling):
            raise MxkitError(
                f"{spell(ACCUMULATOR.name, self.unit)} does not take tiled operands, whose scales "
                "no matrix unit applies"
            )
        fused = None
        if self.unit is not EXACT:
            fused = self._as_given(a, b) if self.unit is FUSED else self.unit.fused_for(a, b)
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

    def _as_given(self, a: Scheme, b: Scheme) -> Fused:
        name = spell(ACCUMULATOR.name, FUSED)
        if self.group is None or self.align_bits is None:
            raise MxkitError(f"{name} needs {spell(GROUP.name)} and {spell(ALIGN_BITS.name)}")
        of_blocks = a.scaling is Scaling.NVFP4
        if of_blocks != (b.scaling is Scaling.NVFP4):
            raise MxkitError(f"{name} takes NVFP4 for both operands or for neither")
        if of_blocks and self.group % BLOCK_TERM:
            raise MxkitError(f"with NVFP4, {spell(GROUP.name)} must be a multiple of {BLOCK_TERM}")
        term = BLOCK_TERM if of_blocks else 1
        return Fused(
            self.group, self.align_bits, self.sum_bits, self.align_round, self.sum_round, term
        )
