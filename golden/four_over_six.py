"""NVFP4's scale search: a block's maximum is mapped to 4, if that gives less error than 6."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from mxkit._golden.cast import cast
from mxkit._golden.choices import Choice
from mxkit._golden.formats import E2M1, E4M3, FLT_MAX, Array
from mxkit._golden.nvfp4_arithmetic import TRANSFORMER_ENGINE, Arithmetic, range_of


class ScaleSearch(Choice):
    NONE = "none", "a block's maximum is mapped to 6"
    FOUR_OVER_SIX = "4-over-6", "to 4 or to 6, whichever gives the block less error"


class SearchError(Choice):
    MSE = "mse", "the sum of the squared errors"
    MAE = "mae", "the sum of their magnitudes"


@cache
def _arithmetic(scale_max: int) -> Arithmetic:
    return replace(
        TRANSFORMER_ENGINE,
        name=str(ScaleSearch.FOUR_OVER_SIX),
        formula="G = {factor}; amax / 6 * G, or 1.5 times that if it gives less error,",
        tensor_factor=lambda amax, _: min(range_of(scale_max) / amax, FLT_MAX),
        block_scales=lambda maxima, factor, _: maxima / np.float32(E2M1.largest) * factor,
    )


@dataclass(frozen=True)
class Search:
    error: SearchError
    scale_max: int

    @property
    def arithmetic(self) -> Arithmetic:
        """Its block scales are the first candidates, before they are cast."""
        return _arithmetic(self.scale_max)

    def _errors(self, values: Array, scales: Array, factor: Array, amax: Array) -> Array:
        factors = self.arithmetic.element_factors(E4M3.values[scales], factor)
        codes = E2M1.values[cast(values * factors, E2M1)]
        errors = (codes * E4M3.values[scales] * amax) / range_of(self.scale_max) - values
        terms = errors * errors if self.error is SearchError.MSE else abs(errors)
        return np.asarray(np.add.accumulate(terms, axis=2)[:, :, -1:])

    @np.errstate(all="ignore")
    def scales(self, values: Array, unrounded: Array, factor: Array, amax: Array) -> Array:
        """Scale bytes, for values of [rows, blocks, 16, 1]. The others broadcast to that."""
        six, four = cast(unrounded, E4M3), cast(np.float32(1.5) * unrounded, E4M3)
        of_six, of_four = (self._errors(values, each, factor, amax) for each in (six, four))
        return np.where(of_four < of_six, four, six)
