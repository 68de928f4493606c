"""A case in memory: a recipe, its inputs and their golden outputs."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from mxkit._golden.tensor import Spec, Tensor

Recipe: TypeAlias = dict[str, Any]
"""Option values by their command-line names."""
Tensors: TypeAlias = dict[str, Tensor]
"""By name. The main input and the main output are both called `data`."""
Specs: TypeAlias = dict[str, Spec]


@dataclass(frozen=True)
class Case:
    operator: str
    recipe: Recipe
    inputs: Tensors
    golden: Tensors
    seed: int = 0
    origin: dict[str, str] = field(default_factory=dict)
    """The pattern or the files that the inputs came from, for people to read."""


def specs_of(tensors: Tensors) -> Specs:
    return {name: tensor.spec for name, tensor in tensors.items()}


def as_fields(recipe: Recipe) -> dict[str, Any]:
    """The recipe as keyword arguments of a golden recipe, which takes its type from the input."""
    return {name.replace("-", "_"): value for name, value in recipe.items() if name != "in-dtype"}
