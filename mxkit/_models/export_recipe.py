"""What `export` was asked to quantise with."""

from typing import Any

from mxkit._errors import MxkitError
from mxkit._gen.generate import expand, own_options
from mxkit._golden import nvfp4
from mxkit._golden.formats import FORMATS, FP32, VALUE_FORMATS
from mxkit._golden.quantized import Quantized, with_tensor_scale
from mxkit._golden.tensor import Tensor
from mxkit._models.quantizing import PLAIN_STORAGE, QUANTIZERS, Quantizer, WeightRecipe
from mxkit._operators.common.operator import Operator
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe
from mxkit._options.common import AXIS, BLOCK_SIZE, IN_DTYPE, PAD_BYTE
from mxkit._options.option import Given, Option, choice
from mxkit._wording import spell, warn

OP = choice("op", [each.name for each in QUANTIZERS.values()], "the quantiser")
_WITHOUT_EFFECT = (*PLAIN_STORAGE, PAD_BYTE.name)
_NOT_OF_WEIGHTS = ("group-ends", "rotate")


def recipe_options(operator: Operator[Any]) -> list[Option[Any]]:
    sources = {each.name for each in operator.sources}
    return [each for each in own_options(operator) if each.name not in (*sources, *_NOT_OF_WEIGHTS)]


class ExportRecipe:
    """`gen`'s options for one of the weights' quantisers. Panels have a layout of their own."""

    def __init__(self, given: Given) -> None:
        known = {each.name for one in QUANTIZERS.values() for each in recipe_options(one)}
        for name in sorted(given.keys() - known - {OP.name}):
            raise MxkitError(f"{spell(name)} does not apply to `export`")
        self.is_given, self._in_dtype = bool(given), IN_DTYPE.said(given)
        self._operator, options = expand({**given, OP.name: OP.within(given)})
        self._operator.recipe.parse(options)
        if AXIS.within(options) not in (-1, 1):
            raise MxkitError(
                f"{spell(AXIS.name)} does not apply: the blocks of weights always run along K"
            )
        if (size := BLOCK_SIZE.within(options)) in BLOCK_SIZE.golden_only_values:
            raise MxkitError(f"the matmul kernels do not support {spell(BLOCK_SIZE.name, size)}")
        for name in given.keys() & set(_WITHOUT_EFFECT):
            warn(f"{spell(name)} has no effect on packed weights")
        options |= PLAIN_STORAGE | {AXIS.name: -1}
        self._recipes: dict[str, WeightRecipe] = {
            name: self._operator.recipe.parse(options | {IN_DTYPE.name: name})
            for name in VALUE_FORMATS
        }

    def for_type(self, dtype: str) -> WeightRecipe:
        """That of floats which are stored in this type."""
        return self._recipes[(self._in_dtype or VALUE_FORMATS.get(dtype, FP32)).name]

    def quantized(self, quantizer: Quantizer, rows: slice, dtype: str) -> Quantized:
        """With the tensor scale that a matrix multiply takes."""
        made = quantizer(rows, recipe := self.for_type(dtype))
        if isinstance(recipe, Nvfp4Recipe) and made.amax:
            return with_tensor_scale(made, nvfp4.stored_factor(made.amax, recipe, divides=False))
        return made

    def as_input(self, values: Tensor) -> Tensor:
        return values.converted((self._in_dtype or FORMATS[values.dtype]).name)
