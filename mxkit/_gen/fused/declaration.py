"""What a plugin declares, and the recipe that follows from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mxkit._golden.formats import FP32, Format
from mxkit._golden.tensor import Shape
from mxkit._operators.common.operator import Operator
from mxkit._operators.common.plans import Options
from mxkit._options.common import IN_DTYPE
from mxkit._options.option import Given, Option, Plain, plain
from mxkit._options.record import Record, Settings


@dataclass(frozen=True)
class Input:
    """A further input of an operator of your own.

    `shape` gives its shape from the main input's. `dtype` is bf16, fp16 or fp32; by default it is
    the main input's. Unless a file gives it, it is normally distributed.
    """

    name: str
    help: str
    shape: Callable[[Shape], Sequence[int]] = tuple
    dtype: str | None = None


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
    inputs: tuple[Input, ...]
    own_options: tuple[Option[Any], ...]
    quantizer: Operator[Any] | None
    outputs: Mapping[str, Format]
    """Those that are only rounded."""
    defaults: Options
    cases: list[Options]
    driver: Path | None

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
