"""An operator from outside: a reference function, whose result a block quantiser may take on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mxkit._compare.reference import Reference
from mxkit._errors import MxkitError
from mxkit._files.limits import checked_shape
from mxkit._golden import patterns
from mxkit._golden.common_options import IN_DTYPE
from mxkit._golden.formats import E4M3, FORMATS, FP32, Array, Format
from mxkit._golden.options import Given, Option, Plain, plain
from mxkit._golden.records import Record, Settings
from mxkit._golden.tensor import Shape, Specs, Tensor, Tensors, shape_text
from mxkit._operators import drivers
from mxkit._operators.inputs.quantizers import INPUT, cut_tensor
from mxkit._operators.parts import (
    BenchSuite,
    Cutting,
    Driver,
    Inputs,
    Model,
    Operator,
    Options,
    Plan,
    Plans,
    Source,
    Unit,
)
from mxkit._operators.plans import benchmarks
from mxkit._operators.registry import users_code
from mxkit._operators.request import Request
from mxkit._wording import keyword_of, listed, spell

_DEFAULT_PATTERN = "normal"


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
        return {name: plain(value) for name, value in self.settings().items()}


@dataclass(frozen=True)
class Declaration:
    """What `mxkit.operator` was told, checked. Its methods are the operator's parts."""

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

    def _shape_of(self, further: Input, main: Shape) -> Shape:
        with users_code(f"the shape of {further.name}"):
            shape = [int(size) for size in further.shape(main)]
        return checked_shape(shape, further.name)

    def _further_input(self, request: Request, further: Input, main: Tensor) -> Tensor:
        option, shape = further.name.replace("_", "-"), self._shape_of(further, main.shape)
        fmt = FORMATS[further.dtype or main.dtype]
        if option not in request:
            random = patterns.seeded(request.seed, 1 + self.inputs.index(further))
            return Tensor.from_values(random.standard_normal(shape), fmt.name)
        # `tensor` picks the main input; a further one is picked as FILE:NAME.
        reader, what = replace(request.reader, tensor=None), spell(option)
        stored = reader.stored(
            request.given[option], replace(main.spec, dtype=fmt.name, shape=shape), what
        )
        if np.squeeze(stored.bits).shape != tuple(size for size in shape if size != 1):
            raise MxkitError(f"{what} is {shape_text(stored.shape)}, not {shape_text(shape)}")
        return reader.values(stored, shape, fmt, what)

    def load(self, request: Request) -> tuple[FusedRecipe, Tensors]:
        recipe = self.parse(request.given)
        if "input" not in request or IN_DTYPE.name in self.defaults:
            request = Request(request.given | {IN_DTYPE.name: recipe.in_dtype})
        main = request.main_input(
            -1, lambda source: patterns.Target(source, E4M3, 32, binades=4), _DEFAULT_PATTERN
        )
        further = {each.name: self._further_input(request, each, main) for each in self.inputs}
        return replace(recipe, in_dtype=FORMATS[main.dtype]), {"data": main} | further

    def grain(self, recipe: FusedRecipe, shape: Shape, axis: int) -> int:
        cutting = self.quantizer and self.quantizer.inputs.cutting
        return cutting.grain(recipe.quantizer, shape, axis) if cutting else 1

    def cut(self, inputs: Tensors, axis: int, window: slice) -> Tensors:
        """A further input keeps the same part of an axis that is as long as the one being cut."""
        length, main = inputs["data"].shape[axis], cut_tensor(inputs["data"], axis, window)
        smaller = {"data": main}
        for each in self.inputs:
            tensor = inputs[each.name]
            for at, size in enumerate(self._shape_of(each, main.shape)):
                alike = (tensor.shape[at], size) == (length, main.shape[axis])
                tensor = cut_tensor(tensor, at, window if alike else slice(size))
            smaller[each.name] = tensor
        return smaller

    def _results(self, recipe: FusedRecipe, inputs: Tensors) -> dict[str, Array]:
        """The function's results by name, rounded to fp32."""
        names = [*(["data"] if self.quantizer else []), *self.outputs]
        wanted = ["data", *(each.name for each in self.inputs)]
        if inputs.keys() != set(wanted):
            raise MxkitError(f"{self.name} takes {', '.join(wanted)}, not {', '.join(inputs)}")
        options = {keyword_of(name): value for name, value in recipe.own.items()}
        with np.errstate(all="ignore"), users_code(f"the reference of {self.name}"):
            main, *further = (inputs[name].values().astype(np.float64) for name in wanted)
            result = self.function(main, **dict(zip(wanted[1:], further, strict=True)), **options)
            results = result if isinstance(result, Mapping) else {names[0]: result}
            if results.keys() != set(names):
                raise MxkitError(
                    f"it must give {', '.join(names)}, not {', '.join(map(str, results))}"
                )
            arrays = {name: np.atleast_1d(results[name]) for name in names}
            for name, array in arrays.items():
                if array.dtype.kind != "f":
                    raise MxkitError(f"its {name} must be an array of floats, not of {array.dtype}")
                checked_shape(array.shape, name)
            return {name: np.ascontiguousarray(each, np.float32) for name, each in arrays.items()}

    def golden(self, recipe: FusedRecipe, inputs: Tensors) -> Tensors:
        results, made = self._results(recipe, inputs), {}
        if self.quantizer:
            source = {"data": Tensor.of(results["data"], FP32.name)}
            made = self.quantizer.model.outputs(recipe.quantizer, source)
        if taken := made.keys() & self.outputs.keys():
            raise MxkitError(f"{self.name}: its quantiser already has an output {listed(taken)}")
        return made | {
            name: Tensor.from_values(results[name], fmt.name) for name, fmt in self.outputs.items()
        }

    def reference(self, golden: Tensors, recipe: FusedRecipe, inputs: Tensors) -> Reference:
        results = self._results(recipe, inputs)
        reference = Reference(golden)
        if self.quantizer:
            source = {"data": Tensor.of(results["data"], FP32.name)}
            reference = self.quantizer.model.reference(golden, recipe.quantizer, source)
        return replace(reference, unrounded={name: results[name] for name in self.outputs})

    def sizes(self, recipe: FusedRecipe, inputs: Specs) -> Settings:
        sizes = self.quantizer.driver.sizes if self.quantizer else drivers.matrix_sizes
        return sizes(recipe.quantizer, inputs)

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterator[Options]:
        kernel = {IN_DTYPE.name: IN_DTYPE.within(self.defaults).name}
        return benchmarks.of_elements(Plan([kernel], plan.scenarios), suite)

    def operator(self) -> Operator[FusedRecipe]:
        sources = (Source(each.name.replace("_", "-"), each.help) for each in self.inputs)
        return Operator[FusedRecipe](
            self.name,
            self.help,
            self,
            Inputs(self.load, (INPUT, *sources), cutting=Cutting(self.grain, self.cut)),
            Model(self.golden, None, self.reference),
            Driver(
                self.sizes,
                drivers.elements,
                Unit.ELEMENT,
                lacking=lambda _: {},
                type_keys=lambda *_: {},
                source=self.driver,
            ),
            Plans(lambda _: Plan([{}], self.cases), self.benchmarks, None),
            self.quantizer.presets if self.quantizer else (),
        )
