"""A case in memory: a recipe, its inputs and their golden outputs."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Generic

from mxkit._cases.directory import Contents
from mxkit._compare.reference import Reference
from mxkit._golden.tensor import Tensors
from mxkit._operators.common.operator import Operator, R


@dataclass(frozen=True)
class Case(Generic[R]):
    operator: Operator[R]
    recipe: R
    inputs: Tensors
    golden: Tensors
    seed: int = 0
    origin: dict[str, str] = field(default_factory=dict)
    """The pattern or the files that the inputs came from, for people to read."""
    read_from: frozenset[Path] = frozenset()
    """The real paths of those files."""
    directory: Path | None = None
    """The real path of where it was loaded from."""

    @cached_property
    def reference(self) -> Reference:
        return self.operator.reference(self.golden, self.recipe, self.inputs)

    @property
    def contents(self) -> Contents:
        recipe = self.recipe.as_options()
        return Contents(
            self.operator.name,
            recipe,
            self.inputs,
            self.golden,
            self.seed,
            self.origin,
            self.read_from,
        )


def case_of(
    operator: Operator[R], recipe: R, inputs: Tensors, seed: int, origin: dict[str, str]
) -> Case[R]:
    return Case(operator, recipe, inputs, operator.outputs(recipe, inputs), seed, origin)
