"""`pack`. The layout of packed weights is in golden/panels.py."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mxkit._compare.reference import Steps
from mxkit._compare.searchable import ListedReference
from mxkit._errors import MxkitError
from mxkit._golden.panels import Column, pack
from mxkit._golden.quantized import named_tensors
from mxkit._golden.scalings import Scaling
from mxkit._golden.tensor import PANEL, PANELS, Shape, Spec, Specs, Tensor, Tensors, shape_text
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.quantized import as_stored
from mxkit._operators.common.request import Request
from mxkit._operators.dequantize.inputs import QuantizedInputOperator, read_operand, scheme_settings
from mxkit._operators.dequantize.recipe import SchemeRecipe, scaling_option
from mxkit._options.common import check_axis
from mxkit._options.record import Settings, setting
from mxkit._wording import warn

# Only a format's width matters.
_KERNELS: list[Options] = [
    {"scaling": "mx", "dtype": "e2m1"},
    {"scaling": "mx", "dtype": "e4m3"},
    {"scaling": "nvfp4", "dtype": "e2m1"},
    {"scaling": "tensor", "dtype": "e5m2"},
]
_MX: Options = {"scaling": "mx"}
_SCENARIOS: list[Options] = [
    {"shape": (133, 75), "pattern": "random-bits"},
    *(
        scenario | {"pattern": "heavy-tailed"}
        for scenario in (
            _MX | {"shape": (71, 45), "axis": 0, "dtype": "e2m1", "scale-layout": "interleaved"},
            _MX | {"shape": (150, 33), "axis": 0, "dtype": "e3m2", "block-size": 64},
            _MX | {"shape": (131, 200), "block-size": 96, "scale-layout": "swizzled"},
            {"shape": (300, 35), "axis": 0, "scaling": "tensor", "dtype": "e4m3"},
            {"shape": (64, 304), "scaling": "nvfp4", "dtype": "e2m1", "scale-layout": "swizzled"},
        )
    ),
]
_EXTRA: list[Options] = [
    *in_pairs(
        each_of("shape", (2, 3), (259, 161), (33, 259)),
        each_of("scale-layout", "compact", "dense", "swizzled", "interleaved"),
        each_of("axis", -1, 0),
        each_of("block-size", 32, 128),
        each_of("dtype", "e2m1", "e4m3"),
    ),
    {"shape": (8224, 32)},
    {"shape": (66001, 33), "pe": 3},
    {"shape": (33, 66001), "pe": 1},
    {"shape": (66001, 3), "axis": 0, "pe": 3},
]
_FURTHER_SHAPES = ((1, 1), (32, 2112), (300, 17))


@dataclass(frozen=True)
class PackRecipe(SchemeRecipe):
    scaling: Scaling = setting(scaling_option(lambda each: not each.has_tiles))

    def sizes(self, shape: Shape) -> tuple[int, int]:
        """N and K."""
        if len(shape) != 2:
            raise MxkitError(f"the input is {shape_text(shape)}; weights must have two dimensions")
        check_axis(self.axis, shape)
        blocking = self.scheme.blocking(shape)
        return blocking.pre * blocking.post, blocking.length


@dataclass(frozen=True)
class PackReference(ListedReference[PackRecipe]):
    def _alternatives(self) -> dict[str, Iterable[Any]]:
        return {"scale-layout": self.recipe.scaling.layouts}

    def steps(self, output: str, index: int) -> Steps:
        panel, row, lane = map(int, np.unravel_index(index, self.tensors[output].shape))
        (n, k), line = self.recipe.sizes(self.inputs["data"].shape), panel * PANEL + lane
        is_scale = Column(self.recipe.scheme, k).scale_mask()
        scales_above = int(is_scale[:row].sum())
        first = (row - scales_above) * (2 if self.recipe.dtype.bits == 4 else 1)
        if is_scale[row]:
            holds = f"the scale of block {scales_above}"
        elif self.recipe.dtype.bits == 4:
            holds = f"the codes of k {first} (low nibble) and {first + 1}"
        else:
            holds = f"the code of k {first}"
        return [
            ("place", f"panel {panel}, row {row}, column {line} of B"),
            ("holds", f"{holds}; zeros pad what lies beyond N = {n} or K = {k}"),
        ]


class Pack(QuantizedInputOperator[PackRecipe]):
    name = "pack"
    description = "rearrange quantised weights in advance, for a faster matrix multiply"
    recipe = PackRecipe
    reference_type = PackReference

    def load(self, request: Request) -> tuple[PackRecipe, Tensors]:
        operand = read_operand(request, PackRecipe)
        if operand.scheme.scaling.has_tiles:
            raise MxkitError(
                f"packed weights hold no float scales, but the input is {operand.scheme}"
            )
        if (scale := operand.tensor_scale) != 1 and not operand.amax:
            warn(f"packed weights hold no tensor scale, so give matmul this one: {scale:.9g}")
        found = scheme_settings(operand.scheme)
        recipe = PackRecipe.parse(request.settled(PackRecipe.options(), found, "the source").given)
        recipe.sizes(operand.shape)
        return recipe, named_tensors(as_stored(request, operand), "data", "scale")

    def outputs(self, recipe: PackRecipe, inputs: Tensors) -> Tensors:
        return {"data": Tensor.of(pack(recipe.stored(inputs)).bits, "uint8")}

    def output_specs(self, recipe: PackRecipe, inputs: Specs) -> Specs:
        """Bytes, as [panel, row, column]."""
        n, k = recipe.sizes(inputs["data"].shape)
        recipe.check_scales(inputs)
        panels = Spec(PANELS, (n, Column(recipe.scheme, k).length))
        return {"data": Spec("uint8", panels.stored_shape)}

    def type_keys(self, recipe: PackRecipe, shape: Shape) -> Settings:
        recipe.sizes(shape)
        return recipe.settings()

    def plan(self, row: Row) -> Plan:
        further = [kernel | {"shape": shape} for kernel in _KERNELS for shape in _FURTHER_SHAPES]
        scenarios, extra = (
            [each | {"poison-padding": True} for each in cases] for cases in (_SCENARIOS, _EXTRA)
        )
        return Plan(_KERNELS, scenarios, further=further, extra=extra)

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterator[Options]:
        if suite is BenchSuite.STANDARD:
            yield plan.kernels[0] | {"shape": (64, 1024), "pattern": "normal"}


PACK = Pack()
