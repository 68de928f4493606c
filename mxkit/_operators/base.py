"""What the harness needs to know about an operator."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from mxkit._golden.formats import Array
from mxkit._operators.case import Case, Recipe, Specs, Tensors
from mxkit._operators.options import Option, parse_options
from mxkit._operators.request import Request
from mxkit._operators.views import BlockView


@dataclass(frozen=True)
class Plan:
    """The runner's cases for one TYPE, as `gen` options. `--suite full` takes every pairing."""

    kernels: list[Recipe]
    """Each reaches a different instantiation."""
    situations: list[Recipe]
    """Shapes, patterns and run-time options."""


class Operator(ABC):
    name: ClassVar[str]
    options: ClassVar[tuple[Option, ...]]
    sources: ClassVar[tuple[str, ...]] = ("input",)
    """The options that name its files and cases."""
    stimuli: ClassVar[tuple[Option, ...]] = ()
    """Options that shape its inputs and are no part of the recipe."""
    presets: ClassVar[dict[str, Recipe]] = {}

    def parse(self, given: Mapping[str, object]) -> Recipe:
        """The whole recipe. Overrides refuse options that do not go together."""
        return parse_options(self.options, given)

    @abstractmethod
    def prepare(self, request: Request) -> tuple[Recipe, Tensors]:
        """The recipe and the inputs that a request stands for."""

    @abstractmethod
    def outputs(self, recipe: Recipe, inputs: Specs) -> Specs: ...

    @abstractmethod
    def golden(self, recipe: Recipe, inputs: Tensors) -> Tensors: ...

    @abstractmethod
    def dimensions(self, recipe: Recipe, inputs: Specs) -> Recipe:
        """The ELF's arguments beyond the recipe."""

    @abstractmethod
    def plan(self, row: Mapping[str, str]) -> Plan: ...

    def type_keys(self, recipe: Recipe, rank: int) -> Recipe:
        """What a row of the table of TYPEs is matched against."""
        return recipe

    def lacking(self, recipe: Recipe) -> Recipe:
        """The part of the recipe that the built-in kernels do not have."""
        return {
            option.name: recipe[option.name]
            for option in self.options
            if option.foreign and recipe[option.name] != option.default
        }

    def views(self, case: Case) -> list[BlockView]:
        """The block-quantised outputs, which reports and `explain` know much about."""
        return []

    def story(self, case: Case, output: str, index: int) -> list[tuple[str, str]]:
        """How one element of any other output came about, as labelled steps."""
        return []

    def restored(self, case: Case) -> Array | None:
        """The fp32 values that the golden outputs stand for, if they approximate the input."""
        return None


def matrix_dimensions(shape: tuple[int, ...]) -> Recipe:
    return {"rows": math.prod(shape[:-1]), "columns": shape[-1]}
