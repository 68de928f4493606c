"""Searches any options of a recipe: a step at a time, and on small cases two at once."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from mxkit._compare.expectation import expectation
from mxkit._compare.search import Findings, Recipe, best
from mxkit._compare.searchable import SearchableReference
from mxkit._errors import MxkitError
from mxkit._golden.tensor import Dumps
from mxkit._options.common import IN_DTYPE
from mxkit._options.record import Settings

_FIXED = (IN_DTYPE.name, "outputs", "group-ends")
_OF_STORAGE = ("scale-layout", "nibble-order", "nan-fill")
"""They change no value."""
_MOST_ELEMENTS_FOR_PAIRS = 1 << 15


def _single_changes(reference: SearchableReference[Any], dumps: Dumps) -> list[Settings]:
    tried = {option.name: option.choices for option in reference.recipe.options()}
    has_bytes = any(map(reference.view_of, dumps))
    return [
        {name: value}
        for name, values in (tried | reference.alternatives()).items()
        if name not in _FIXED and (has_bytes or name not in _OF_STORAGE)
        for value in values
    ]


def _changed(recipe: Recipe, changes: Iterable[Settings]) -> Iterator[Recipe]:
    for change in changes:
        with suppress(MxkitError):
            yield recipe.changed(change)


def search_stepwise(reference: SearchableReference[Recipe], dumps: Dumps) -> Findings[Recipe]:
    base, singles = reference.recipe, _single_changes(reference, dumps)
    scores: dict[Recipe, int] = {}

    def score(recipes: Iterable[Recipe]) -> Recipe:
        for recipe in recipes:
            if recipe not in scores:
                with suppress(MxkitError):
                    expected = expectation(reference.under(recipe), dumps)
                    scores[recipe] = sum(expected.errors.values())
        return best(((errors, recipe) for recipe, errors in scores.items()), base)

    def descend(nearest: Recipe) -> Recipe:
        while (better := score(_changed(nearest, singles))) != nearest:
            nearest = better
        return nearest

    nearest = descend(score([base]))
    if scores[nearest] and reference.inputs["data"].spec.size <= _MOST_ELEMENTS_FOR_PAIRS:
        pairs = itertools.combinations(singles, 2)
        nearest = descend(score(_changed(base, (one | other for one, other in pairs))))
    matches = [recipe for recipe, errors in scores.items() if not errors]
    return Findings(matches, None if matches else nearest)
