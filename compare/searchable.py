"""References that can look for the recipe behind a dump."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, Self

from mxkit._compare.differences import find_differences
from mxkit._compare.reference import Reference
from mxkit._compare.search import Findings, Recipe, best
from mxkit._errors import MxkitError
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import FP32, Array
from mxkit._golden.tensor import Dumps, Tensor, Tensors
from mxkit._options.option import Plain
from mxkit._options.record import Settings

_MOST_WORK_FOR_PAIRS = 1 << 22


def error_counts(golden: Tensors, dumps: Dumps) -> dict[str, int]:
    """An output of the wrong length is wrong throughout."""
    return {
        name: find_differences(golden[name], dump).count
        if dump.fits(golden[name].spec)
        else golden[name].spec.size
        for name, dump in dumps.items()
    }


@dataclass(frozen=True)
class SearchableReference(Reference, ABC, Generic[Recipe]):
    recipe: Recipe
    inputs: Tensors
    compute: Callable[[Recipe, Tensors], Tensors]
    """The operator's golden outputs."""

    @abstractmethod
    def search(self, dumps: Dumps) -> Findings[Recipe]:
        """Outputs may be missing if `needed_to_search` does not name them."""

    def alternatives(self) -> dict[str, Iterable[Any]]:
        """By option, the values to try in a search that changes one or two at a time."""
        return {}

    def _outputs(self, recipe: Recipe) -> Tensors:
        return self.compute(recipe, self.inputs)

    def restored(self) -> tuple[Tensor, Array] | None:
        quantized = self.quantized()
        return (self.inputs["data"], dequantize(quantized, FP32).values()) if quantized else None

    def search_further(self, dumps: Dumps) -> list[Recipe]:
        """Matches that take too long to look for unless `search` finds none, and someone asks."""
        return []

    def search_nearby(self, dumps: Dumps) -> list[Recipe]:
        """The likeliest few of what `search_further` would find."""
        return []

    def described(self, recipe: Recipe) -> dict[str, Plain]:
        """The options in which two matches may be said to differ."""
        return recipe.as_options()

    def under(self, recipe: Recipe) -> Self:
        return replace(self, recipe=recipe, tensors=self.tensors | self._outputs(recipe))


@dataclass(frozen=True)
class ListedReference(SearchableReference[Recipe]):
    """It is searched by trying each change of one option, and on smaller cases of two."""

    def _changes(self) -> Iterator[Settings]:
        now = self.recipe.settings()
        singles = [
            {name: value}
            for name, values in self.alternatives().items()
            for value in values
            if value != now[name]
        ]
        yield from ({}, *singles)
        lines = self.tensors["data"].shape[-1] if self.groups() else 1
        if self.inputs["data"].spec.size * lines <= _MOST_WORK_FOR_PAIRS:
            pairs = itertools.combinations(singles, 2)
            yield from (one | other for one, other in pairs if one.keys() != other.keys())

    def search(self, dumps: Dumps) -> Findings[Recipe]:
        scored = []
        for change in self._changes():
            try:
                recipe = self.recipe.changed(change)
                scored.append((sum(error_counts(self._outputs(recipe), dumps).values()), recipe))
            except MxkitError:
                continue
        matches = [recipe for errors, recipe in scored if not errors]
        return Findings(matches, None if matches else best(scored, self.recipe))
