"""Which known recipes turn some floats into a stored tensor.

`identify` tries every combination of conventions, which takes a second a tensor. This tries the
presets, and then each scale rule with each rounding, on the first rows before all of them.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mxkit._compare.search_mx import listed_rules
from mxkit._errors import MxkitError
from mxkit._golden import nvfp4
from mxkit._golden.blocks import round_up
from mxkit._golden.cast import Casting, cast
from mxkit._golden.choices import Round, Scaling
from mxkit._golden.dequantize import block_factors
from mxkit._golden.formats import decode
from mxkit._golden.mx import MxRecipe
from mxkit._golden.nvfp4 import AmaxFrom, Nvfp4Recipe
from mxkit._golden.nvfp4_arithmetic import BLOCK
from mxkit._golden.quantized import Quantized, part_of, scale_tensor, unpacked_codes
from mxkit._golden.tensor import Tensor
from mxkit._models.quantizing import PLAIN_STORAGE, QUANTIZERS, WeightRecipe, quantize

_SAMPLE = 1 << 13
"""Elements."""
_OF_SCALES = ("scaling", "arithmetic", "scale-dtype")
_OF_ELEMENTS = ("round", "zero-sign")
_SLACK = np.float32(2.0**-21)
"""Unless scales are powers of two, a producer's quotient has been rounded a few times in fp32."""


class Errors(NamedTuple):
    scales: int
    codes: int
    """In bytes."""


def _variants(recipe: WeightRecipe, names: Iterable[str]) -> list[WeightRecipe]:
    return [each for _, each in recipe.variants(o for o in recipe.options() if o.name in names)]


class Matcher:
    """`stored` has dense scales, blocks along its last axis and the standard nibble order."""

    def __init__(self, source: Tensor, stored: Quantized) -> None:
        self.source, self.stored, scheme = source, stored, stored.scheme
        self.operator = QUANTIZERS[scheme.scaling]
        is_nvfp4 = scheme.scaling is Scaling.NVFP4
        self.amax = nvfp4.tensor_amax(source, AmaxFrom.AUTO) if is_nvfp4 else 0.0
        grain = BLOCK if is_nvfp4 else scheme.grain(stored.shape, 0)
        rows = slice(round_up(max(1, _SAMPLE * source.shape[0] // source.spec.size), grain))
        self._sample = Tensor.of(source.bits[rows], source.dtype), part_of(stored, 0, rows)
        self._errors: dict[tuple[WeightRecipe, bool], Errors] = {}
        self._fixed = PLAIN_STORAGE | {
            "in-dtype": source.dtype,
            "dtype": scheme.dtype,
            "block-size": scheme.block_size,
            "tile": scheme.tile,
        }
        self.base: WeightRecipe = self.operator.recipe.parse(self._fixed)

    def _under_tensor_scale(self, recipe: WeightRecipe) -> WeightRecipe:
        """With the stored one, unless the recipe arrives at that by itself."""
        if not isinstance(recipe, Nvfp4Recipe):
            return recipe
        multiplier, divisor = self.stored.tensor_scale, self.stored.tensor_divisor
        if nvfp4.stored_factor(self.amax, recipe, divisor is not None) == (divisor or multiplier):
            return recipe
        if divisor is None and multiplier == 1:
            return replace(recipe, amax=AmaxFrom.NONE)
        given = None if divisor else multiplier
        return replace(recipe, tensor_multiplier=given, tensor_divisor=divisor)

    @cached_property
    def _presets(self) -> dict[str, WeightRecipe]:
        found = {}
        for preset in self.operator.presets:
            with suppress(MxkitError):
                recipe = self.operator.recipe.parse(preset.under(self._fixed))
                found[preset.name] = self._under_tensor_scale(recipe)
        return found

    @cached_property
    def _scale_rules(self) -> list[WeightRecipe]:
        base = self.base
        rules = listed_rules(base) if isinstance(base, MxRecipe) else _variants(base, _OF_SCALES)
        return list(map(self._under_tensor_scale, rules))

    def errors(self, recipe: WeightRecipe, whole: bool) -> Errors:
        if (recipe, whole) not in self._errors:
            source, stored = (self.source, self.stored) if whole else self._sample
            is_unscaled = isinstance(recipe, Nvfp4Recipe) and recipe.amax is AmaxFrom.NONE
            made = quantize(source, recipe, 0.0 if is_unscaled else self.amax)
            # By value, as float scales may have been widened.
            ours, theirs = (scale_tensor(each).values().view(np.uint32) for each in (made, stored))
            counts = map(np.count_nonzero, (ours != theirs, made.codes != stored.codes))
            self._errors[recipe, whole] = Errors(*map(int, counts))
        return self._errors[recipe, whole]

    def _is_exact(self, recipe: WeightRecipe) -> bool:
        return not any(self.errors(recipe, whole=False)) and not any(self.errors(recipe, True))

    def _gives_scales(self, recipe: WeightRecipe) -> bool:
        return not (self.errors(recipe, whole=False).scales or self.errors(recipe, True).scales)

    def _others(self) -> Iterator[WeightRecipe]:
        for rule in filter(self._gives_scales, self._scale_rules):
            yield from _variants(rule, _OF_ELEMENTS)

    def exact_presets(self) -> dict[str, WeightRecipe]:
        return {name: each for name, each in self._presets.items() if self._is_exact(each)}

    def other_exact_recipe(self) -> WeightRecipe | None:
        return next(filter(self._is_exact, self._others()), None)

    def knows_scales(self) -> bool:
        return any(map(self._gives_scales, (*self._presets.values(), *self._scale_rules)))

    def closest(self, producer: str) -> tuple[str | None, WeightRecipe]:
        """A preset and its recipe, unless a recipe that is none has under half its errors."""

        def rank(recipe: WeightRecipe) -> tuple[int, int]:
            sampled = sum(self.errors(recipe, whole=False))
            return sampled, 0 if sampled else sum(self.errors(recipe, whole=True))

        names = sorted(self._presets, key=lambda name: name != producer)
        name = min(names, key=lambda name: rank(self._presets[name]))
        other = min((*self._scale_rules, *self._others()), key=rank)
        doubled = tuple(2 * count for count in rank(other))
        return (None, other) if doubled < rank(self._presets[name]) else (name, self._presets[name])


@np.errstate(all="ignore")
def has_nearest_codes(source: Tensor, stored: Quantized) -> bool:
    """Under its own scales. Either code of a tie counts, and either zero."""
    scheme, factors = stored.scheme, block_factors(stored)
    fmt, blocking = scheme.dtype, scheme.blocking(stored.shape)
    slack = np.float32(0) if scheme.scaling is Scaling.MX else _SLACK
    bits, codes = (
        source.bits.reshape(blocking.shape),
        unpacked_codes(stored).reshape(blocking.shape),
    )
    for piece in blocking.pieces():
        own = factors[piece.scales][:, :, None]
        scaled = decode(piece.take(bits), source.dtype) / own
        below = cast(scaled * (1 - slack), fmt, Casting(Round.TIES_ZERO))
        above = cast(scaled * (1 + slack), fmt, Casting(Round.AWAY))
        found = fmt.values[piece.take(codes)]
        is_nearest = (found == fmt.values[below]) | (found == fmt.values[above])
        if not np.where(own == 0, found == 0, is_nearest).all():
            return False
    return True
