"""An operator and its parts. Each part is written in a module of its own kind."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from mxkit._compare.reference import Reference
from mxkit._golden.choices import Choice
from mxkit._golden.options import Given, Option, Plain
from mxkit._golden.presets import Preset
from mxkit._golden.records import Settings
from mxkit._golden.tensor import Shape, Specs, Tensors
from mxkit._operators.request import Request


class Recipe(Protocol):
    """What code that serves every operator needs of a recipe."""

    def settings(self) -> Settings: ...

    def as_options(self) -> dict[str, Plain]: ...


R = TypeVar("R", bound=Recipe)
R_co = TypeVar("R_co", bound=Recipe, covariant=True)
Options: TypeAlias = dict[str, Any]
"""`gen`'s options by name, as someone would write them."""
Row: TypeAlias = Mapping[str, str]
"""The keys of one TYPE in drivers/types.mk."""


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


@dataclass(frozen=True)
class Cutting(Generic[R]):
    """How `shrink` cuts the inputs down."""

    grain: Callable[[R, Shape, int], int]
    """Given the sizes, this axis is cut only at multiples of the result."""
    cut: Callable[[R, Tensors, int, slice], Tensors]
    """The inputs, with only this part of that axis."""
    sizes: Callable[[R, Tensors], Shape] = lambda _, inputs: inputs["data"].shape
    simplified: tuple[str, ...] = ("data",)
    """The inputs whose values or codes are zeroed where they do not matter."""


@dataclass(frozen=True)
class Inputs(Generic[R]):
    """How the inputs are read or generated."""

    load: Callable[[Request], tuple[R, Tensors]]
    """The inputs that a request stands for, and the recipe with what they settle."""
    sources: tuple[Source, ...]
    cutting: Cutting[R]
    options: tuple[Option[Any], ...] = ()
    """Those that shape the inputs and are no part of the recipe."""
    settles: Callable[[Request], Settings] | None = None
    """The part of the recipe that follows from sources that are quantised already."""
    check: Callable[[Given], None] = lambda _: None
    """Refuses an option that a new case would ignore. A stored case may have one."""


@dataclass(frozen=True)
class Model(Generic[R]):
    """What the right outputs are."""

    outputs: Callable[[R, Tensors], Tensors]
    specs: Callable[[R, Specs], Specs] | None
    """The outputs' types and shapes. None if only computing them tells."""
    reference: Callable[[Tensors, R, Tensors], Reference]
    """From the outputs, the recipe and the inputs."""
    fused: bool = False
    """Golden has a step in float64, which a right kernel may round otherwise."""


class Unit(Enum):
    ELEMENT = "element"
    MULTIPLY_ADD = "multiply-add"


@dataclass(frozen=True)
class Driver(Generic[R]):
    """How a case reaches a kernel."""

    sizes: Callable[[R, Specs], Settings]
    """The ELF's arguments beyond the recipe."""
    work: Callable[[R, Specs], int]
    unit: Unit
    lacking: Callable[[R], Settings]
    """The part of a recipe that the built-in kernels do not have."""
    type_keys: Callable[[R, Shape], Settings]
    """What a TYPE's row is matched against, given the main input's shape."""
    in_tree: bool = True
    """It is in drivers/ops, and drivers/types.mk has its TYPEs."""
    source: Path | None = None
    """The C++ file, for an operator from outside that has one."""


@dataclass(frozen=True)
class Plan:
    """The runner's cases for one TYPE. The full suite takes every kernel in every scenario."""

    kernels: list[Options]
    """Each reaches a different instantiation."""
    scenarios: list[Options]
    """Shapes, patterns and run-time options, the most searching first."""
    axis_follows_shape: bool = True
    """A scenario's axis only says "non-tail", so under another shape it is the last but one."""
    brief: bool = False
    """Other TYPEs run the same walks, so the smoke suite stops after the first scenario, unless
    this one is asked for."""

    shared: Sequence[Options] = ()
    """More scenarios, which another TYPE has too. The smoke suite takes them as a brief plan's."""
    further: Sequence[Options] = ()
    """Whole cases, which only the full suite has."""
    extra: Sequence[Options] = ()
    """Cases for the first kernel, which run on few machines as they are large or many: sizes past
    16 and 20 bits, rare things two at a time, and values beside a shortcut's guard. A
    large one names under `pe` the one PE count that the built-in kernels run it on."""
    leads: bool = True
    """If not, another TYPE has the same loops. Unless this one is asked for, the smoke suite then
    leaves out its extra cases, and runs its later kernels on few machines."""
    needs: Options = field(default_factory=dict)
    """Without a TYPE, someone's own kernel gets these cases only if it asks for these options."""
    with_option: Mapping[str, Sequence[Options]] = field(default_factory=dict)
    """More scenarios, for a run that is given the option of that name."""

    @property
    def direction(self) -> Options:
        """The option that makes a matrix non-tail, for a TYPE that needs it."""
        return {name: value for name, value in self.scenarios[0].items() if name == "axis"}


class BenchSuite(Choice):
    STANDARD = "standard", "each input type"
    CLIFFS = "cliffs", "awkward data and shapes"
    SCALING = "scaling", "more shapes, on 1 to 8 PEs"
    QUANTIZERS = "quantizers", "the usual calls of each quantiser, beside their targets"
    PRODUCTS = "products", "weights by activations, packed and as stored, beside their targets"


@dataclass(frozen=True)
class Plans:
    """Which cases `run` and `bench` consist of."""

    checks: Callable[[Row], Plan]
    benchmarks: Callable[[Plan, BenchSuite], Iterable[Options]]
    twin_shape: Callable[[Options], Shape] | None
    """A smaller shape for measuring the scalar twin, if there is a twin."""
    golden_only: Mapping[str, Row] = field(default_factory=dict)
    """More TYPEs by name, for what golden has and only a user's kernel can serve."""


@dataclass(frozen=True)
class Operator(Generic[R]):
    name: str
    help: str
    recipe: RecipeType[R]
    inputs: Inputs[R]
    model: Model[R]
    driver: Driver[R]
    plans: Plans
    presets: tuple[Preset, ...] = ()
