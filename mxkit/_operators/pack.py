"""`pack`. The layout of packed weights is in golden/panels.py."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from mxkit._compare.reference import Steps
from mxkit._compare.searchable import ListedReference
from mxkit._errors import MxkitError
from mxkit._files.conversion import as_bits
from mxkit._golden.formats import E2M1
from mxkit._golden.gguf_blocks import gguf_block_of
from mxkit._golden.layouts import LAYOUTS
from mxkit._golden.panels import Column, pack
from mxkit._golden.quantized import Quantized, Scheme, named_tensors, slice_of
from mxkit._golden.scalings import Scaling
from mxkit._golden.tensor import PANEL, PANELS, Shape, Spec, Specs, Tensor, Tensors, shape_text
from mxkit._operators.common.operator import axis_arguments
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.quantized import GIVEN_NIBBLES, as_stored, from_checkpoint
from mxkit._operators.common.request import SHAPE, Request
from mxkit._operators.dequantize.inputs import QuantizedInputOperator, read_operand, scheme_settings
from mxkit._operators.dequantize.recipe import SchemeRecipe, scaling_option
from mxkit._options.common import check_axis
from mxkit._options.option import Given, Option
from mxkit._options.record import Settings, setting
from mxkit._wording import spell, warn

# Only a format's width matters. Someone's own kernel gets GGUF blocks only if it asks for them.
KERNELS: list[Options] = [
    {"scaling": scaling, "dtype": dtype, "gguf": False}
    for scaling, dtype in (
        ("mx", "e2m1"),
        ("mx", "e4m3"),
        ("nvfp4", "e2m1"),
        ("tensor", "e5m2"),
        ("tiled", "e4m3"),
    )
]
GGUF_MXFP4: Options = {"scaling": "mx", "dtype": "e2m1", "gguf": True}
GGUF_NVFP4: Options = GGUF_MXFP4 | {"scaling": "nvfp4"}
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
            {"shape": (40, 300), "scaling": "tiled", "dtype": "int8", "tile": "3x48"},
            GGUF_MXFP4 | {"shape": (83, 224)},
            GGUF_NVFP4 | {"shape": (37, 320)},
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
    GGUF_MXFP4 | {"shape": (1, 32), "pattern": "normal"},
    GGUF_NVFP4 | {"shape": (64, 64), "pattern": "normal"},
    GGUF_MXFP4 | {"shape": (66001, 32), "pe": 3},
    GGUF_NVFP4 | {"shape": (2, 131136), "pattern": "normal", "pe": 3},
]
_FURTHER_SHAPES = ((1, 1), (32, 2112), (300, 17))


_DENSE = LAYOUTS["dense"]
_GGUF = Option(
    "gguf", False, "the weights that are not packed are GGUF's MXFP4 or NVFP4 blocks, row by row"
)


@dataclass(frozen=True)
class PackRecipe(SchemeRecipe):
    scaling: Scaling = setting(scaling_option(lambda _: True))
    gguf: bool = setting(_GGUF)

    @classmethod
    def parse(cls, given: Given) -> Self:
        """GGUF's blocks imply their format."""
        return super().parse({"dtype": E2M1, **given} if _GGUF.within(given) else given)

    def check(self) -> None:
        super().check()
        if self.gguf:
            gguf_block_of(self.scheme)
            if self.axis not in (-1, 1):
                raise MxkitError(f"{spell('axis')} does not apply: GGUF's blocks run along rows")

    @property
    def is_dense(self) -> bool:
        """Whether the case's scales are dense, however a source has them."""
        return self.gguf

    def sizes(self, shape: Shape) -> tuple[int, int]:
        """N and K of weights of this shape."""
        if len(shape) != 2:
            raise MxkitError(f"the input is {shape_text(shape)}; weights must have two dimensions")
        check_axis(self.axis, shape)
        blocking = self.scheme.blocking(shape)
        return blocking.pre * blocking.post, blocking.length

    def shape_in(self, stored: Shape) -> Shape:
        """That of the weights in a tensor that is not packed."""
        self.sizes(stored)
        return gguf_block_of(self.scheme).shape_in(stored) if self.gguf else stored

    def weights(self, tensors: Tensors) -> Quantized:
        """From tensors that are not packed."""
        if self.gguf:
            return gguf_block_of(self.scheme).read(tensors["data"])
        return self.stored(tensors)

    def tensors(self, weights: Quantized) -> Tensors:
        """The inverse of `weights`."""
        if self.gguf:
            return {"data": gguf_block_of(self.scheme).write(weights)}
        return named_tensors(weights, "data", "scale")


def _held_in(scheme: Scheme, k: int, row: int) -> str:
    """What this row of a panel holds."""
    is_scale = Column(scheme, k).scale_mask()
    scales_above = int(is_scale[:row].sum())
    if is_scale[row]:
        return f"the scale of block {scales_above}"
    if scheme.dtype.bits == 4:
        first = 2 * (row - scales_above)
        return f"the codes of k {first} (low nibble) and {first + 1}"
    return f"the code of k {row - scales_above}"


@dataclass(frozen=True)
class PackReference(ListedReference[PackRecipe]):
    def alternatives(self) -> dict[str, Iterable[Any]]:
        return {} if self.recipe.gguf else {"scale-layout": self.recipe.scaling.layouts}

    def steps(self, output: str, index: int) -> Steps:
        panel, row, lane = map(int, np.unravel_index(index, self.tensors[output].shape))
        n, k = self.recipe.sizes(self.recipe.shape_in(self.inputs["data"].shape))
        holds = _held_in(self.recipe.scheme, k, row)
        return [
            ("place", f"panel {panel}, row {row}, column {panel * PANEL + lane} of B"),
            ("holds", f"{holds}; zeros pad what lies beyond N = {n} or K = {k}"),
        ]


def _given_blocks(request: Request, kind: type[PackRecipe]) -> Quantized | None:
    """The input, if it is the bare bytes of GGUF blocks."""
    is_bare = "input" in request and "scales" not in request and "from" not in request
    if not (_GGUF.within(request.given) and is_bare) or from_checkpoint(request, "input", "scales"):
        return None
    recipe = kind.parse(request.given)
    block = gguf_block_of(recipe.scheme)
    spec = block.spec(recipe.sizes(request.shape)) if request.shape else None
    if (stored := request.stored("input", spec)).dtype != "uint8":
        return None
    request.forbid(("pattern", GIVEN_NIBBLES.name), f"{spell('input')} holds GGUF blocks")
    return recipe.weights({"data": as_bits(stored, spec or stored.spec, spell("input"))})


_R = TypeVar("_R", bound=PackRecipe)


class PanelOperator(QuantizedInputOperator[_R]):
    """What `pack` and `unpack` share."""

    def read(self, request: Request, kind: type[_R]) -> tuple[_R, Quantized]:
        """The weights that are given or generated, and a recipe with their scheme."""
        if (weights := _given_blocks(request, kind)) is None:
            weights = read_operand(request, kind)
            request = request.settled(kind.options(), scheme_settings(weights.scheme), "the source")
        recipe = kind.parse(request.given)
        recipe.sizes(weights.shape)
        return replace(recipe, scale_layout=_DENSE) if recipe.is_dense else recipe, weights

    def check(self, given: Given) -> None:
        recipe = self.recipe.parse(given)
        if recipe.gguf and (shape := SHAPE.said(given)):
            gguf_block_of(recipe.scheme).spec(recipe.sizes(shape))
        has_source = any(source.name in given for source in self.sources)
        if recipe.is_dense and recipe.scale_layout is not _DENSE and not has_source:
            Request(given).forbid(("scale-layout",), "GGUF's and unpacked scales are always dense")

    def takes_only_whole_blocks(self, recipe: _R) -> bool:
        return recipe.gguf

    def grain(self, recipe: _R, sizes: Shape, axis: int) -> int:
        if recipe.gguf and axis == 1:
            return gguf_block_of(recipe.scheme).weights
        return super().grain(recipe, sizes, axis)

    def type_keys(self, recipe: _R, shape: Shape) -> Settings:
        recipe.sizes(shape)
        return recipe.settings()


class Pack(PanelOperator[PackRecipe]):
    name = "pack"
    description = "rearrange quantised weights in advance, for a faster matrix multiply"
    recipe = PackRecipe
    reference_type = PackReference

    def load(self, request: Request) -> tuple[PackRecipe, Tensors]:
        recipe, weights = self.read(request, PackRecipe)
        if (scale := weights.tensor_scale) != 1 and not weights.amax:
            warn(f"packed weights hold no tensor scale, so give matmul this one: {scale:.9g}")
        return recipe, recipe.tensors(as_stored(request, weights))

    def outputs(self, recipe: PackRecipe, inputs: Tensors) -> Tensors:
        return {"data": Tensor.of(pack(recipe.weights(inputs)).bits, "uint8")}

    def output_specs(self, recipe: PackRecipe, inputs: Specs) -> Specs:
        """Bytes, as [panel, row, column]."""
        n, k = recipe.sizes(recipe.shape_in(inputs["data"].shape))
        if not recipe.gguf:
            recipe.check_scales(inputs)
        panels = Spec(PANELS, (n, Column(recipe.scheme, k).length))
        return {"data": Spec("uint8", panels.stored_shape)}

    def sizes(self, recipe: PackRecipe, inputs: Tensors) -> Shape:
        return recipe.shape_in(inputs["data"].shape)

    def cut(self, recipe: PackRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
        return recipe.tensors(slice_of(recipe.weights(inputs), axis, window))

    def arguments(self, recipe: PackRecipe, inputs: Specs) -> Settings:
        return axis_arguments(recipe.shape_in(inputs["data"].shape), recipe.axis)

    def work(self, recipe: PackRecipe, inputs: Specs) -> int:
        return math.prod(recipe.shape_in(inputs["data"].shape))

    def plan(self, row: Row) -> Plan:
        further = [kernel | {"shape": shape} for kernel in KERNELS for shape in _FURTHER_SHAPES]
        scenarios, extra = (
            [each | {"poison-padding": True} for each in cases] for cases in (_SCENARIOS, _EXTRA)
        )
        return Plan(KERNELS, scenarios, further=further, extra=extra, changes_with_vlen=True)

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterator[Options]:
        if suite is BenchSuite.STANDARD:
            for each in (plan.kernels[0], GGUF_MXFP4, GGUF_NVFP4):
                yield each | {"shape": (64, 1024), "pattern": "normal"}


PACK = Pack()
