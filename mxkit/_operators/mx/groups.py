"""`mx-quant` with groups: its inputs, and what `compare`, `identify` and `explain` know of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mxkit._compare.search import Findings
from mxkit._compare.stepwise import search_stepwise
from mxkit._compare.views import BlockView
from mxkit._golden.blocks import Blocking, all_maxima
from mxkit._golden.formats import Array
from mxkit._golden.layouts import LAYOUTS
from mxkit._golden.mx_groups import BLOCK, Grouping
from mxkit._golden.patterns.families import Target
from mxkit._golden.quantized import from_stored
from mxkit._golden.tensor import Dumps, Spec, Tensor, Tensors
from mxkit._operators.common.request import Request
from mxkit._operators.mx.recipe import MxRecipe
from mxkit._operators.mx.reference import OTHER_PADDING, MxReference, MxView

ENDS = "group_ends"


def ends_input(recipe: MxRecipe) -> Tensors:
    ends = recipe.group_ends
    return {ENDS: Tensor.of(np.array(ends.values, np.uint32), "uint32")} if ends else {}


def generated_down(request: Request, grouping: Grouping, target: Target, default: str) -> Tensor:
    """The pattern's blocks start afresh in each group, as the quantiser's do."""
    blocking = grouping.blocking
    whole = request.generated((blocking.blocks * BLOCK, blocking.post), 0, target, default)
    firsts = np.arange(blocking.length) * blocking.post
    rows = blocking.block_of(firsts) // blocking.post * BLOCK + blocking.lane_of(firsts)
    return Tensor.of(whole.bits[rows], whole.dtype)


@dataclass(frozen=True)
class GroupedView(MxView):
    """Its `quantized` has dense scales. Where blocks run down, that is one for each element."""

    grouping: Grouping
    stored: Tensor

    @cached_property
    def scales(self) -> Tensor:
        return self.stored

    @cached_property
    def blocking(self) -> Blocking:
        return self.grouping.blocking

    def gather_scales(self, stored: Array) -> Array:
        return np.asarray(stored.reshape(-1)[self.grouping.offsets])

    def store_scales(self, dense: Array) -> Tensor:
        stored = self.stored.bits.copy()
        stored.reshape(-1)[self.grouping.offsets] = dense
        return Tensor(self.stored.spec, stored)

    def blocks_at(self, slots: Array) -> Array:
        blocks = np.full(self.stored.spec.size, -1)
        blocks[self.grouping.offsets] = np.arange(len(self.grouping.offsets))
        return np.asarray(blocks[slots])

    def slot_of(self, block: int) -> int:
        return int(self.grouping.offsets[block])

    def maxima(self) -> Array:
        parts = zip(self.grouping.parts(self.source), self.grouping.groups(), strict=True)
        skips_nan = self.recipe.skips_nan
        found = (all_maxima(part.bits, part.dtype, own, skips_nan) for part, (*_, own) in parts)
        return np.concatenate([each.reshape(-1) for each in found])


@dataclass(frozen=True)
class GroupedReference(MxReference):
    @cached_property
    def views(self) -> list[BlockView]:
        recipe, data, stored = self.recipe, self.tensors["data"], self.tensors["scale"]
        grouping = recipe.grouping(data.shape)
        assert grouping is not None
        scheme, dense = (
            replace(recipe.scheme, scale_layout=LAYOUTS["dense"]),
            stored.bytes[grouping.offsets],
        )
        if grouping.runs_down:
            scheme, dense = replace(scheme, block_size=1), grouping.blocking.for_elements(dense)
        scales = Tensor.of(dense, stored.dtype, scheme.scale_spec(data.shape).shape)
        quantized = from_stored(scheme, data, scales)
        return [GroupedView("data", "scale", self.source, quantized, recipe, grouping, stored)]

    def alternatives(self) -> dict[str, Iterable[Any]]:
        return OTHER_PADDING

    def _search_blocks(self, dumps: Dumps) -> Findings[MxRecipe]:
        return search_stepwise(self, dumps)

    def other_layouts(self, output: str) -> dict[str, Spec]:
        return {}
