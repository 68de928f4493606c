"""What `compare`, `identify` and `explain` know of the outputs of `matmul`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from mxkit._compare.searchable import ListedReference, error_counts
from mxkit._golden.choices import ScaleSign
from mxkit._golden.formats import formats_of_width
from mxkit._golden.grouped import Group, filled_groups
from mxkit._golden.operand import Operand
from mxkit._golden.product import Product
from mxkit._golden.tensor import Dumps, Tensor
from mxkit._operators.common.operator import cut_tensor
from mxkit._operators.matmul.cutting import cut_inputs
from mxkit._operators.matmul.operands import as_matrix
from mxkit._operators.matmul.recipe import RESULT_FORMATS, SIDES, B, MatmulRecipe
from mxkit._operators.matmul.search import Finder, find_accumulators, find_neighbours
from mxkit._operators.matmul.summing import CEnters
from mxkit._options.option import Plain


@dataclass(frozen=True)
class MatmulReference(ListedReference[MatmulRecipe]):
    def alternatives(self) -> dict[str, Iterable[Any]]:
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
        if self.recipe.ends:
            found = self._by_largest_group(find, dump)
        else:
            found = find(self.recipe, self.inputs, dump)
            if len(dumps) == 1:
                return found
        # The search checks neither an amax nor the other groups.
        return [
            each for each in found if not any(error_counts(self._outputs(each), dumps).values())
        ]

    def _by_largest_group(self, find: Finder, dump: Tensor) -> list[MatmulRecipe]:
        recipe = self.recipe
        expert, rows = max(filled_groups(recipe.ends), key=lambda each: len(each[1]))
        plain, inputs = recipe.for_expert(expert, self.inputs)
        window = slice(rows.start, rows.stop)
        own = cut_tensor(Tensor.of(dump.bits, dump.dtype, as_matrix(dump.shape)), 0, window)
        return [
            replace(each, group_ends=recipe.group_ends, scale_b=recipe.scale_b)
            for each in find(plain, cut_inputs(plain, inputs, 0, window), own)
            if each.c_enters is CEnters.END or recipe.scale_b == 1
        ]

    def described(self, recipe: MatmulRecipe) -> dict[str, Plain]:
        return recipe.as_options() | recipe.summing_options()

    def optional_outputs(self) -> list[str]:
        return ["amax"]

    def product(self) -> Product | None:
        return None if self.recipe.ends else self.recipe.product(self.inputs)

    def weights(self) -> list[Operand]:
        experts = (
            self.recipe.for_expert(each, self.inputs) for each in range(len(self.recipe.ends))
        )
        return [plain.read(B, own) for plain, own in experts] or super().weights()

    def groups(self) -> list[Group]:
        return self.recipe.groups(self.inputs) if self.recipe.ends else super().groups()
