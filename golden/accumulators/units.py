"""The table of accumulators: the ways in which a matrix unit may sum its products."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from mxkit._golden import scalings
from mxkit._golden.choices import Entry, Round, by_name
from mxkit._golden.quantized import Scheme
from mxkit._golden.scalings import Scaling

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
    """Groups of terms, aligned, cut, summed exactly and rounded. See docs/accumulators.md."""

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
    takes: Callable[[Scheme], bool]
    """It must hold for both operands."""
    fused: Fused


@dataclass(frozen=True, kw_only=True)
class MatrixUnit(Entry):
    pairings: tuple[Pairing, ...] = ()
    """Empty unless it stands for someone's hardware. The first that takes the operands applies."""
    ignores_scale_sign: bool = False


def _both(scaling: Scaling, *formats: str) -> Callable[[Scheme], bool]:
    def fits(scheme: Scheme) -> bool:
        usual_blocks = not scaling.takes_block_size or scheme.block_size == 32
        return scheme.scaling is scaling and scheme.dtype.name in formats and usual_blocks

    return fits


def _per_tensor(formats: tuple[str, ...], fused: Fused) -> Pairing:
    return Pairing(f"per-tensor {' or '.join(formats)}", _both(scalings.TENSOR, *formats), fused)


_OCP_FP8, _MX_FORMATS = ("e4m3", "e5m2"), ("e4m3", "e5m2", "e3m2", "e2m3", "e2m1")
_WIDE = Fused(32, 25, lowest_place=-133)
_OF_BLOCKS = Fused(64, 35, term=BLOCK_TERM, lowest_place=-139)

UNITS = by_name(
    MatrixUnit("fp32", "fp32 sums in the order of mxkit's kernels"),
    MatrixUnit("exact", "the exact sum, rounded once to fp32"),
    MatrixUnit("fused", "groups of products are aligned, cut and summed at once"),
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
            Pairing("NVFP4", _both(scalings.NVFP4, "e2m1"), _OF_BLOCKS),
            Pairing("MXFP4 in blocks of 32", _both(scalings.MX, "e2m1"), _OF_BLOCKS),
            Pairing(
                f"MX {', '.join(_MX_FORMATS)} in blocks of 32",
                _both(scalings.MX, *_MX_FORMATS),
                _WIDE,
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


ROUNDINGS = (Round.TRUNC, Round.FLOOR, Round.RINT)
