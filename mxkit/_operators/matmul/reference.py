"""What `compare`, `identify` and `explain` know of the outputs of `matmul`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from mxkit._compare.searchable import ListedReference, error_counts
from mxkit._golden.choices import ScaleSign
from mxkit._golden.formats import formats_of_width
from mxkit._golden.product import Product
from mxkit._golden.tensor import Dumps, Tensor
from mxkit._operators.matmul.recipe import RESULT_FORMATS, SIDES, MatmulRecipe
from mxkit._operators.matmul.search import Finder, find_accumulators, find_neighbours
from mxkit._options.option import Plain


@dataclass(frozen=True)
class MatmulReference(ListedReference[MatmulRecipe]):
    def _alternatives(self) -> dict[str, Iterable[Any]]:
        """Each factor is tried at the value that leaves it out."""
        recipe = self.recipe
        as_wide = [each for each in RESULT_FORMATS if each.bits == recipe.out_dtype.bits]
        found: dict[str, Iterable[Any]] = {"out-dtype": as_wide, "beta": [0.0]}
        found |= {name: [1.0] for name in ("alpha", "scale-a", "scale-b", "scale-c", "scale-d")}
        for side in SIDES:
            scheme = recipe.scheme(side)
            found[side.dtype.name] = formats_of_width(scheme.dtype.bits)
            if scheme.has_blocks and not recipe.is_packed(side):
                found[side.layout.name] = scheme.scaling.layouts
            if scheme.scaling.has_fp8_scales:
                found["scale-sign"] = ScaleSign
        return found

    def search_further(self, dumps: Dumps) -> list[MatmulRecipe]:
        return self._accumulators(find_accumulators, dumps)

    def search_nearby(self, dumps: Dumps) -> list[MatmulRecipe]:
        return self._accumulators(find_neighbours, dumps)

    def _accumulators(self, find: Finder, dumps: Dumps) -> list[MatmulRecipe]:
        spec = self.tensors["data"].spec
        if not dumps["data"].fits(spec) or any(each.has_tiles for each in self.recipe.scalings):
            return []
        dump = Tensor.of(dumps["data"].data, spec.dtype, spec.shape)
        found = find(self.recipe, self.inputs, dump)
        # The search checks only D, and a dump may have an amax too.
        return [
            each
            for each in found
            if len(dumps) == 1 or not any(error_counts(self._outputs(each), dumps).values())
        ]

    def described(self, recipe: MatmulRecipe) -> dict[str, Plain]:
        return recipe.as_options() | recipe.summing_options()

    def optional_outputs(self) -> list[str]:
        return ["amax"]

    def product(self) -> Product:
        return self.recipe.product(self.inputs)
