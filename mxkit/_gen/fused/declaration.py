"""What a plugin declares, and the recipe that follows from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

from mxkit._golden.formats import FP32, Format
from mxkit._golden.quantized import Scheme
from mxkit._golden.tensor import INTEGER_TYPES, Shape, Tensors
from mxkit._operators.common.operator import Operator
from mxkit._operators.common.plans import Options
from mxkit._options.common import IN_DTYPE
from mxkit._options.option import Given, Option, Plain, plain
from mxkit._options.record import Record, Settings


@dataclass(frozen=True)
class Input:
    """A further input of an operator of your own. One that is called `data` is the main input.

    `shape` gives its shape from the main input's. `dtype` is bf16, fp16 or fp32, and by default the
    main input's. It may also be an integer type, whose generated values lie within `between`: the
    lowest and the highest, or a function that gives them from the main input's shape. An input
    with `quantized`, the options of `read_quantized`, consists of codes and scales.
    """

    name: str
    help: str
    shape: Callable[[Shape], Sequence[int]] = tuple
    dtype: str | None = None
    _: KW_ONLY
    between: tuple[int, int] | Callable[[Shape], tuple[int, int]] | None = None
    quantized: Mapping[str, object] | None = None


@dataclass(frozen=True)
class CheckedInput:
    name: str
    help: str
    shape: Callable[[Shape], Sequence[int]] = tuple
    dtype: str | None = None
    between: Callable[[Shape], tuple[int, int]] | None = None
    scheme: Scheme | None = None

    @property
    def option(self) -> str:
        """The one that gives its file."""
        return "input" if self.name == "data" else self.name.replace("_", "-")

    @property
    def is_integer(self) -> bool:
        return self.dtype in INTEGER_TYPES

    @property
    def tensor_names(self) -> list[str]:
        """Its values or codes, then any block scales, then any tensor scale."""
        count = 1 if self.scheme is None else 3 if self.scheme.scaling.has_amax else 2
        return [self.name, f"{self.name}_scale", f"{self.name}_tensor_scale"][:count]


@dataclass(frozen=True)
class FusedRecipe:
    in_dtype: Format
    own: Mapping[str, Plain]
    quantizer: Record | None
    """The recipe for the function's result, which is fp32."""

    def settings(self) -> Settings:
        of_quantizer = self.quantizer.settings() if self.quantizer else {}
        return of_quantizer | {IN_DTYPE.name: self.in_dtype} | dict(self.own)

    def as_options(self) -> dict[str, Plain]:
        return {name: plain(value) for name, value in self.settings().items() if value is not None}

    def golden_only_settings(self) -> Settings:
        return {}


@dataclass(frozen=True)
class Declaration:
    """What `mxkit.operator` was told, checked. It is also the type of the operator's recipes."""

    name: str
    help: str
    function: Callable[..., object]
    main: CheckedInput
    inputs: tuple[CheckedInput, ...]
    """The further ones."""
    own_options: tuple[Option[Any], ...]
    quantizer: Operator[Any] | None
    outputs: Mapping[str, Format]
    """Those that are only rounded."""
    defaults: Options
    cases: list[Options]
    driver: Path | None

    @property
    def all_inputs(self) -> tuple[CheckedInput, ...]:
        return self.main, *self.inputs

    @property
    def quantizer_inputs(self) -> tuple[str, ...]:
        return self.quantizer.side_inputs if self.quantizer else ()

    def inputs_of(self, recipe: FusedRecipe) -> Tensors:
        return self.quantizer.inputs_of(recipe.quantizer) if self.quantizer else {}

    def options(self) -> tuple[Option[Any], ...]:
        inherited = self.quantizer.recipe.options() if self.quantizer else (IN_DTYPE,)
        return tuple(
            replace(option, default=option.within(self.defaults))
            for option in (*self.own_options, *inherited)
        )

    def parse(self, given: Given) -> FusedRecipe:
        given = self.defaults | dict(given)
        own = {option.name: option.within(given) for option in self.own_options}
        of_result = {**given, IN_DTYPE.name: FP32}
        quantizer = self.quantizer.recipe.parse(of_result) if self.quantizer else None
        return FusedRecipe(IN_DTYPE.within(given), own, quantizer)
