"""Which known recipes turn some floats into a stored tensor.

`identify` tries every combination of conventions, which takes a second a tensor. This tries the
presets, and then each scale rule with each rounding, on the first rows before all of them.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.checkpoints.weights import QuantizedWeight
from mxkit._golden import nvfp4
from mxkit._golden.cast import Casting, cast
from mxkit._golden.choices import Round
from mxkit._golden.dequantize import block_factors
from mxkit._golden.formats import Array, decode
from mxkit._golden.nvfp4 import AmaxFrom
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    in_standard_order,
    scale_tensor,
    unpacked_codes,
    with_blocks,
)
from mxkit._golden.tensor import Tensor
from mxkit._models.matrices import Matrix
from mxkit._models.quantizing import PLAIN_STORAGE, QUANTIZERS, Quantizer, WeightRecipe, grain
from mxkit._models.stacks import Stack, alike
from mxkit._operators.mx.recipe import MxRecipe
from mxkit._operators.mx.search import listed_rules
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe

_SAMPLE = 1 << 14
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


def _scale_values(quantized: Quantized) -> Array:
    """As the bits of fp32, since float scales may have been widened."""
    return scale_tensor(quantized).values().view(np.uint32)


class StoredMatrix:
    """With blocks or tiles, dense scales and the standard nibble order, whatever its file has."""

    def __init__(self, weight: QuantizedWeight, expert: int | None) -> None:
        self.weight, self.expert, self._source = weight, expert, Matrix.of(weight, expert)
        self._grain = grain(weight.scheme, weight.matrix_shape)
        self.sample_rows = self._source.first_rows(_SAMPLE, self._grain)
        self.sample = self._read(self.sample_rows)

    def _read(self, rows: slice) -> Quantized:
        return with_blocks(in_standard_order(self.weight.stripe(self.expert, rows)))

    def stripes(self) -> Iterator[tuple[slice, Quantized]]:
        for rows in self._source.stripes(self._grain):
            yield rows, self.sample if rows == self.sample_rows else self._read(rows)


class _Recipes:
    """Those that could have made a scheme from floats of one type."""

    def __init__(self, scheme: Scheme, in_dtype: str) -> None:
        self.operator = QUANTIZERS[scheme.scaling]
        fixed = PLAIN_STORAGE | {"in-dtype": in_dtype, "dtype": scheme.dtype}
        fixed |= {"block-size": scheme.block_size, "tile": scheme.tile}
        self.defaults: WeightRecipe = self.operator.recipe.parse({})
        self.base: WeightRecipe = self.operator.recipe.parse(fixed)
        self.presets: dict[str, WeightRecipe] = {}
        for preset in self.operator.presets:
            with suppress(MxkitError):
                self.presets[preset.name] = self.operator.recipe.parse(preset.under(fixed))

    @cached_property
    def scale_rules(self) -> list[WeightRecipe]:
        base = self.base
        return [*listed_rules(base)] if isinstance(base, MxRecipe) else _variants(base, _OF_SCALES)


_recipes_for = lru_cache(maxsize=64)(_Recipes)


class Matcher:
    def __init__(self, quantizer: Quantizer, stored: StoredMatrix) -> None:
        self.quantizer, self.stored = quantizer, stored
        in_dtype = quantizer.matrix.rows(stored.sample_rows).dtype
        self.recipes = _recipes_for(stored.sample.scheme, in_dtype)
        self._errors: dict[tuple[WeightRecipe, bool], Errors] = {}
        self.exact_names: list[str] | None = None
        """The presets that give its bytes, once that is known."""

    def _under_tensor_scale(self, recipe: WeightRecipe) -> WeightRecipe:
        """With the stored one, unless the recipe arrives at that by itself."""
        if not isinstance(recipe, Nvfp4Recipe):
            return recipe
        multiplier, divisor = self.stored.sample.tensor_scale, self.stored.sample.tensor_divisor
        own = nvfp4.stored_factor(self.quantizer.matrix.amax, recipe, divisor is not None)
        if own == (divisor or multiplier):
            return recipe if recipe.amax is AmaxFrom.AUTO else replace(recipe, amax=AmaxFrom.AUTO)
        if divisor is None and multiplier == 1:
            return replace(recipe, amax=AmaxFrom.NONE)
        given = None if divisor else multiplier
        return replace(recipe, tensor_multiplier=given, tensor_divisor=divisor)

    @cached_property
    def presets(self) -> dict[str, WeightRecipe]:
        return {name: self._under_tensor_scale(e) for name, e in self.recipes.presets.items()}

    @cached_property
    def _scale_rules(self) -> list[WeightRecipe]:
        return list(map(self._under_tensor_scale, self.recipes.scale_rules))

    def errors_in(self, rows: slice, stored: Quantized, recipe: WeightRecipe) -> Errors:
        made = self.quantizer(rows, recipe)
        scales = np.count_nonzero(_scale_values(made) != _scale_values(stored))
        return Errors(int(scales), int(np.count_nonzero(made.codes != stored.codes)))

    def errors(self, recipe: WeightRecipe, whole: bool) -> Errors:
        """In the sample, or in the first stripe that has any."""
        stored = self.stored
        key = recipe, whole and stored.sample_rows.stop < self.quantizer.matrix.shape[0]
        if (found := self._errors.get(key)) is None:
            stripes = stored.stripes() if key[1] else [(stored.sample_rows, stored.sample)]
            counts = (self.errors_in(*each, recipe) for each in stripes)
            found = self._errors[key] = next(filter(any, counts), Errors(0, 0))
        return found

    def _is_exact(self, recipe: WeightRecipe) -> bool:
        return not any(self.errors(recipe, whole=False)) and not any(self.errors(recipe, True))

    def _gives_scales(self, recipe: WeightRecipe) -> bool:
        if self.errors(recipe, whole=False).scales or self.errors(recipe, whole=True).scales:
            return False
        # Wrong codes end that count before it has seen all the scales.
        stripes = self.stored.stripes() if self.errors(recipe, whole=True).codes else ()
        return not any(self.errors_in(*each, recipe).scales for each in stripes)

    def _others(self) -> Iterator[WeightRecipe]:
        for rule in filter(self._gives_scales, self._scale_rules):
            yield from _variants(rule, _OF_ELEMENTS)

    def exact_presets(self) -> dict[str, WeightRecipe]:
        if self.exact_names is None:
            self.exact_names = [name for name, e in self.presets.items() if self._is_exact(e)]
        return {name: self.presets[name] for name in self.exact_names}

    def other_exact_recipe(self) -> WeightRecipe | None:
        return next(filter(self._is_exact, self._others()), None)

    def knows_scales(self) -> bool:
        return any(map(self._gives_scales, (*self.presets.values(), *self._scale_rules)))

    def closest(self, likely: Collection[str]) -> tuple[str | None, WeightRecipe]:
        """A preset and its recipe, unless a recipe that is none has under half its errors."""

        def rank(recipe: WeightRecipe) -> tuple[int, int]:
            sampled = sum(self.errors(recipe, whole=False))
            return sampled, 0 if sampled else sum(self.errors(recipe, whole=True))

        names = sorted(self.presets, key=lambda name: name not in likely)
        name = min(names, key=lambda name: rank(self.presets[name]))
        other = min((*self._scale_rules, *self._others()), key=rank)
        doubled = tuple(2 * count for count in rank(other))
        return (None, other) if doubled < rank(self.presets[name]) else (name, self.presets[name])


def _can_stack(matcher: Matcher) -> bool:
    stored, matrix = matcher.stored, matcher.quantizer.matrix
    if stored.sample_rows.stop < matrix.shape[0] or matrix.shape[0] % stored.weight.grain:
        return False
    is_sound = 0 < stored.sample.tensor_scale < np.inf
    return is_sound and bool(np.isfinite(matrix.rows(stored.sample_rows).values()).all())


def try_presets_together(matchers: Iterable[Matcher]) -> None:
    """For those of small matrices. It only saves time."""
    for group in alike(filter(_can_stack, matchers), lambda e: (e.recipes, e.stored.sample.shape)):
        samples, rows = [each.stored.sample for each in group], group[0].stored.sample_rows
        stripes = [each.quantizer.matrix.rows(rows) for each in group]
        stack = Stack(stripes, [each.quantizer.shared_amax for each in group], rows.stop)
        codes = stack.by_matrix(np.stack([each.codes for each in samples]))
        scales = stack.by_matrix(np.stack([_scale_values(each) for each in samples]))
        is_exact = {}
        for name in group[0].presets:
            made = stack.quantized([each.presets[name] for each in group])
            is_exact[name] = (stack.by_matrix(made.codes) == codes).all(axis=1)
            is_exact[name] &= (stack.by_matrix(_scale_values(made)) == scales).all(axis=1)
        for at, each in enumerate(group):
            each.exact_names = [name for name, found in is_exact.items() if found[at]]


@np.errstate(all="ignore")
def has_nearest_codes(source: Tensor, stored: Quantized) -> bool:
    """Under its own scales. Either code of a tie counts, and either zero."""
    scheme, factors = stored.scheme, block_factors(stored)
    fmt, blocking = scheme.dtype, scheme.blocking(stored.shape)
    slack = np.float32(0) if scheme.scaling.has_exponent_scales else _SLACK
    bits = source.bits.reshape(blocking.shape)
    codes = unpacked_codes(stored).reshape(blocking.shape)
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
