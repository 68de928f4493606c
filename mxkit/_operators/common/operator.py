"""What the harness asks of an operator."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from mxkit._compare.reference import Reference
from mxkit._compare.searchable import SearchableReference
from mxkit._files.formats import FILE_FORMATS
from mxkit._golden.choices import Kernel
from mxkit._golden.tensor import Shape, Specs, Tensor, Tensors
from mxkit._operators.common import benchmarks
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.request import Request
from mxkit._options.option import Given, Option, Plain
from mxkit._options.presets import Preset
from mxkit._options.record import Settings
from mxkit._wording import listed


class Recipe(Protocol):
    """What code that serves every operator needs of a recipe."""

    def settings(self) -> Settings: ...

    def as_options(self) -> dict[str, Plain]: ...

    def golden_only_settings(self) -> Settings: ...


R = TypeVar("R", bound=Recipe)
R_co = TypeVar("R_co", bound=Recipe, covariant=True)


class RecipeType(Protocol[R_co]):
    def options(self) -> tuple[Option[Any], ...]: ...

    def parse(self, given: Given) -> R_co: ...


@dataclass(frozen=True)
class Source:
    """An option that names a file, or a case."""

    name: str
    help: str
    is_case: bool = False
    replaces_pattern: bool = False
    """With it, the data is the user's own."""


class Unit(Enum):
    ELEMENT = "element"
    MULTIPLY_ADD = "multiply-add"


INPUT = Source("input", f"a file of values: {listed(FILE_FORMATS)}", replaces_pattern=True)


def cut_tensor(tensor: Tensor, axis: int, window: slice) -> Tensor:
    return Tensor.of(tensor.bits[(slice(None),) * axis + (window,)], tensor.dtype)


def matrix_arguments(shape: Shape) -> Settings:
    return {"rows": math.prod(shape[:-1]), "columns": shape[-1]}


def axis_arguments(shape: Shape, axis: int) -> Settings:
    """For a tensor whose blocks may run along any axis."""
    axis %= len(shape)
    around = {
        "outer": math.prod(shape[:axis]),
        "length": shape[axis],
        "inner": math.prod(shape[axis + 1 : -1]),
    }
    return {"kernel": Kernel.along(axis, len(shape))} | matrix_arguments(shape) | around


class Operator(ABC, Generic[R]):
    """The defaults suit an operator with one input of values and no blocks."""

    name: str
    description: str
    recipe: RecipeType[R]
    """The options that decide the outputs."""
    presets: tuple[Preset, ...] = ()

    def __str__(self) -> str:
        return self.name

    # Inputs.

    sources: tuple[Source, ...] = (INPUT,)
    input_options: tuple[Option[Any], ...] = ()
    """Options that shape the inputs and are no part of the recipe."""
    side_inputs: tuple[str, ...] = ()
    """What a quantiser's case may have beside its values."""

    @abstractmethod
    def load(self, request: Request) -> tuple[R, Tensors]:
        """Reads or generates the inputs. The recipe includes what they settle, such as a type."""

    def settles(self, request: Request) -> Settings:
        """The part of the recipe that follows from sources that are quantised already."""
        return {}

    def check(self, given: Given) -> None:
        """Refuses an option that a new case would ignore. A stored case may have one."""

    def inputs_of(self, recipe: R) -> Tensors:
        """The inputs that only carry a part of the recipe to a kernel."""
        return {}

    def check_shape(self, recipe: R, shape: Shape) -> None:
        """Refuses a main input that the recipe cannot take, so that `run` leaves its case out."""

    # Golden outputs.

    is_fused = False
    """Golden has a step in float64, which a right kernel may round otherwise."""
    reference_type: type[SearchableReference[Any]] | None = None
    """Without one, `identify` searches nothing and `explain` shows only the bytes."""

    @abstractmethod
    def outputs(self, recipe: R, inputs: Tensors) -> Tensors: ...

    def output_specs(self, recipe: R, inputs: Specs) -> Specs | None:
        """The outputs' types and shapes. With None, a stored case is checked by computing them."""
        return None

    def reference(self, golden: Tensors, recipe: R, inputs: Tensors) -> Reference:
        """What `compare`, `identify` and `explain` know of the outputs."""
        kind = self.reference_type
        return kind(golden, recipe, inputs, self.outputs) if kind else Reference(golden)

    # How `shrink` cuts a failing case down.

    simplified: tuple[str, ...] = ("data",)
    """The inputs whose values or codes are zeroed where they do not matter."""

    def sizes(self, recipe: R, inputs: Tensors) -> Shape:
        return inputs["data"].shape

    def grain(self, recipe: R, sizes: Shape, axis: int) -> int:
        """This axis is cut only at multiples of the result."""
        return 1

    def takes_only_whole_blocks(self, recipe: R) -> bool:
        """Whether a shape that is no multiple of the grain is refused."""
        return False

    def cut(self, recipe: R, inputs: Tensors, axis: int, window: slice) -> Tensors:
        """The inputs, with only this slice of that axis."""
        smaller = inputs | {"data": cut_tensor(inputs["data"], axis, window)}
        return smaller | self.inputs_of(self.cut_recipe(recipe, axis, window))

    def cut_recipe(self, recipe: R, axis: int, window: slice) -> R:
        """The recipe of those inputs."""
        return recipe

    # How a case reaches a kernel.

    in_tree = True
    """Its driver is in drivers/ops, and drivers/types.mk has its TYPEs."""
    driver_source: Path | None = None
    """The C++ file of a plugin that has one."""
    unit = Unit.ELEMENT

    def arguments(self, recipe: R, inputs: Specs) -> Settings:
        """The ELF's arguments beyond the recipe."""
        return matrix_arguments(inputs["data"].shape)

    def work(self, recipe: R, inputs: Specs) -> int:
        """The size of a case, in `unit`."""
        return inputs["data"].size

    def golden_only_settings(self, recipe: R, shape: Shape) -> Settings:
        """What the built-in kernels lack, given the main input's shape."""
        return recipe.golden_only_settings()

    def type_keys(self, recipe: R, shape: Shape) -> Settings:
        """What a TYPE's row is matched against, given the main input's shape."""
        return recipe.settings()

    # The cases of `run` and `bench`.

    @abstractmethod
    def plan(self, row: Row) -> Plan: ...

    def reconciled(self, options: Options, given: Given) -> Options:
        """A planned case, mended after the user's `given` options or another shape changed it."""
        return options

    def golden_only_types(self) -> dict[str, Row]:
        """More TYPEs by name, for what golden has and only a user's kernel can serve."""
        return {}

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        return benchmarks.of_elements(plan, suite)

    def twin_shape(self, options: Options) -> Shape:
        """A smaller shape, for measuring the scalar twin."""
        return 32, 64
