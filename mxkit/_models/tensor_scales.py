"""Whether a stored NVFP4 tensor scale is sound.

It need not follow from its own tensor: layers that are fused share one, and some are calibrated.
So it is taken as stored, and doubted only when it all but equals one that an amax gives.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np

from mxkit._compare.sqnr import Energy, energy_of
from mxkit._golden import nvfp4, scalings
from mxkit._golden.cast import rounded_to
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import FORMATS, FP32
from mxkit._golden.nvfp4_arithmetic import reciprocal
from mxkit._golden.quantized import with_tensor_scale
from mxkit._models.faults import fused_with
from mxkit._models.matching import StoredMatrix
from mxkit._models.matrices import Matrix
from mxkit._models.originals import Misarranged, NoOriginal, Originals
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe
from mxkit._options.conventions import options_for

_NEAR = 2.0**-10
_ARITHMETIC = [each for each in options_for(scalings.NVFP4) if each.name == "arithmetic"]
_USABLE_DB = 6.0


@cache
def _every_arithmetic(dtype: str) -> list[Nvfp4Recipe]:
    return [each for _, each in Nvfp4Recipe(FORMATS[dtype]).variants(_ARITHMETIC)]


def _derived(amax: float, recipe: Nvfp4Recipe, divides: bool) -> list[float]:
    return [way(amax, recipe, divides) for way in (nvfp4.stored_factor, nvfp4.tensor_factor)]


def _is_near(one: float, other: float) -> bool:
    return abs(one - other) <= _NEAR * other


def near_miss(
    stored: StoredMatrix, source: Matrix, likely: Nvfp4Recipe, originals: Originals
) -> str | None:
    """What to say if it is all but what the likely arithmetic makes of its own amax, or of that of
    a weight that it is fused with, while no arithmetic makes exactly it."""
    weight, expert = stored.weight, stored.expert
    number, divides = weight.stored_number(expert), stored.sample.tensor_divisor is not None

    def amaxes() -> Iterator[tuple[float, str]]:
        yield source.amax, "its amax"
        for other in fused_with(originals.model, weight):
            is_alike = other.name != weight.name and other.experts == weight.experts
            if is_alike and _is_near(other.stored_number(expert), number):
                with suppress(NoOriginal, Misarranged):
                    amax = np.float32(originals.pair(other, expert).source.amax)
                    yield float(rounded_to(amax, likely.in_dtype)[0]), f"the amax of {other}"

    seen, near = [], []
    for amax, whose in amaxes():
        if number in (factors := _derived(amax, likely, divides)):
            return None
        seen.append(amax)
        near += [(each, whose) for each in factors if _is_near(each, number)]
    recipes = _every_arithmetic(likely.in_dtype.name)
    others = (_derived(amax, each, divides) for amax in seen for each in recipes)
    if not near or any(number in factors for factors in others):
        return None
    return f"its tensor scale is {number:.9g}, while {near[0][1]} gives {near[0][0]:.9g}"


def is_ruined(energy: Energy) -> bool:
    return energy.sqnr is not None and energy.sqnr <= _USABLE_DB


def inversion(stored: StoredMatrix, source: Matrix, energy: Energy) -> str | None:
    """What to say if only the reciprocal of its tensor scale gives usable values."""
    if (scale := stored.sample.tensor_scale) in (0, 1) or (energy.sqnr or 0) > _USABLE_DB:
        return None
    inverted = Energy()
    for rows, stripe in stored.stripes():
        values = dequantize(with_tensor_scale(stripe, reciprocal(scale)), FP32).values()
        inverted += energy_of(source.rows(rows), values)
    if (sqnr := inverted.sqnr) is None or sqnr <= _USABLE_DB:
        return None
    return f"its tensor scale is inverted: with the reciprocal, its SQNR is {sqnr:.1f} dB"
