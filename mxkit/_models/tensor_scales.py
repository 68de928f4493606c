"""Whether a stored NVFP4 tensor scale is sound.

It need not follow from its own tensor: layers that are fused share one, and some are calibrated.
So it is taken as stored, and doubted only when it all but equals one that an amax gives.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from mxkit._compare.sqnr import Energy, energy_of
from mxkit._files.checkpoints.weights import QuantizedWeight
from mxkit._golden import nvfp4
from mxkit._golden.choices import Scaling
from mxkit._golden.conventions import options_for
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import FORMATS, FP32
from mxkit._golden.nvfp4_arithmetic import reciprocal
from mxkit._golden.quantized import Quantized, with_tensor_scale
from mxkit._golden.tensor import Tensor
from mxkit._models.originals import NoOriginal, Originals, OtherShape

_NEAR = 2.0**-10
_ARITHMETIC = [each for each in options_for(Scaling.NVFP4) if each.name == "arithmetic"]
_USABLE_DB = 6.0


def _derived(values: Tensor, divides: bool) -> list[float]:
    amax = nvfp4.tensor_amax(values, nvfp4.AmaxFrom.AUTO)
    recipes = [each for _, each in nvfp4.Nvfp4Recipe(FORMATS[values.dtype]).variants(_ARITHMETIC)]
    ways = nvfp4.stored_factor, nvfp4.tensor_factor
    return [way(amax, recipe, divides) for way in ways for recipe in recipes]


def _is_near(one: float, other: float) -> bool:
    return abs(one - other) <= _NEAR * other


def _stored(weight: QuantizedWeight, expert: int | None) -> float:
    multiplier, divisor = weight.stored_scale(expert)
    return divisor or multiplier or 0.0


def _layer(weight: QuantizedWeight) -> str:
    return weight.name.rsplit(".", 2)[0] if weight.name.count(".") > 1 else ""


def near_miss(
    weight: QuantizedWeight,
    expert: int | None,
    source: Tensor,
    others: Iterable[QuantizedWeight],
    originals: Originals,
) -> str | None:
    """What to say if it is all but what its own amax gives, or that of a weight of its layer."""
    stored, divides = _stored(weight, expert), weight.stored_scale(expert)[1] is not None

    def candidates() -> Iterator[tuple[float, str]]:
        yield from ((each, "its amax") for each in _derived(source, divides))
        for other in others:
            if (
                other is weight
                or _layer(other) != _layer(weight)
                or other.experts != weight.experts
            ):
                continue
            if _is_near(_stored(other, expert), stored):
                with suppress(NoOriginal, OtherShape):
                    found = _derived(originals.values(other, expert), divides)
                    yield from ((each, f"the amax of {other}") for each in found)

    near = []
    for factor, whose in candidates():
        if factor == stored:
            return None
        near += [(factor, whose)] * _is_near(factor, stored)
    if not near:
        return None
    return f"its tensor scale is {stored:.9g}, while {near[0][1]} gives {near[0][0]:.9g}"


def is_ruined(energy: Energy) -> bool:
    return energy.sqnr is not None and energy.sqnr <= _USABLE_DB


def inversion(source: Tensor, stored: Quantized, energy: Energy) -> str | None:
    """What to say if only the reciprocal of its tensor scale gives usable values."""
    if stored.tensor_scale in (0, 1) or (energy.sqnr or 0) > _USABLE_DB:
        return None
    inverted = with_tensor_scale(stored, reciprocal(stored.tensor_scale))
    sqnr = energy_of(source, dequantize(inverted, FP32).values()).sqnr
    if sqnr is None or sqnr <= _USABLE_DB:
        return None
    return f"its tensor scale is inverted: with the reciprocal, its SQNR is {sqnr:.1f} dB"
