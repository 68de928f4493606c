"""What a dump is compared with: golden outputs, and whatever is known of how they came about."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from mxkit._compare.fused_step import FusedStep
from mxkit._compare.product_steps import product_steps
from mxkit._compare.scaled_sums import ScaledSums, of_product
from mxkit._compare.views import BlockView
from mxkit._golden.formats import Array
from mxkit._golden.grouped import Group
from mxkit._golden.operand import Operand
from mxkit._golden.product import Product
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Spec, Tensor, Tensors

Steps: TypeAlias = list[tuple[str, str]]
"""How one result came about, as labelled lines."""


class Rounded(NamedTuple):
    """Some elements of a quantiser's output, on their way to codes."""

    bits: Array
    source: str
    """The input's bits, and their type."""
    scaled: Array
    """The float64 values that are rounded."""


@dataclass(frozen=True)
class Reference:
    """This one knows only the bytes. Each subclass knows more about one kind of operator."""

    tensors: Tensors
    _: KW_ONLY
    fused: FusedStep | None = None
    makes_tensor_scale: ClassVar[bool] = False
    amax_output: ClassVar[str | None] = None
    """If the case has this output, its first element is the amax of what was quantised."""

    @cached_property
    def views(self) -> list[BlockView]:
        """The block-quantised outputs."""
        return []

    def with_outputs(self, tensors: Tensors) -> Self:
        """These take the place of the outputs of their names, or join them."""
        return replace(self, tensors=self.tensors | tensors)

    def view_of(self, output: str) -> BlockView | None:
        return next((v for v in self.views if output in (v.data_name, v.scale_name)), None)

    def optional_outputs(self) -> list[str]:
        """Those that only mxkit's kernels write, and that a dump may lack."""
        return []

    def needed_to_search(self) -> list[str]:
        return [name for name in self.tensors if name not in self.optional_outputs()]

    def rounded(self, output: str, elements: Array) -> Rounded | None:
        view = self.view_of(output)
        if view is None or output != view.data_name:
            return None
        scaled = view.scaled(elements, view.dense_scales[view.blocking.block_of(elements)])
        return Rounded(view.input_bits(elements), view.source.dtype, scaled)

    def sources(self, output: str, elements: Array) -> tuple[Array, str] | None:
        """The input code behind each of these elements, if each has one, and its type."""
        rounded = self.rounded(output, elements)
        return rounded[:2] if rounded else None

    def quantized(self) -> Quantized | None:
        """The main output, if the operator is a quantiser."""
        return None

    def restored(self) -> tuple[Tensor, Array] | None:
        """What was quantised, and the fp32 values that the outputs give back for it."""
        return None

    def with_tensor_scale(self, divides: bool = False, is_weight: bool = False) -> "Reference":
        """With the tensor scale as one more output, if it `makes_tensor_scale`.

        `divides` says that it is stored as a divisor, and `is_weight` that it is a checkpoint's.
        """
        return self

    def product(self) -> Product | None:
        """The plain product whose result and its maximum are the outputs `data` and `amax`."""
        return None

    def groups(self) -> list[Group]:
        """The plain products that give the rows of `data`, in their order. It may have none."""
        product = self.product()
        return [Group(range(len(product.a.codes)), product)] if product else []

    def weights(self) -> list[Operand]:
        """B, or one for each expert."""
        return [each.product.b for each in self.groups()]

    def scaled_sums(self, elements: Array) -> ScaledSums | None:
        """How these elements of `data` depend on the inputs' scales."""
        groups = self.groups()
        return of_product(groups, self.weights(), elements) if groups else None

    def padding_of(self, output: str) -> Array | None:
        """Which of its bytes are padding, if it holds scales whose layout may have any."""
        view = self.view_of(output)
        if view is None or output != view.scale_name or not view.scaling.scale_byte:
            return None
        return view.blocks_at(np.arange(view.scales.spec.size)) < 0

    def following(self, tensors: Tensors) -> Tensors:
        """The outputs that only repeat others, had those been these."""
        return {}

    def other_layouts(self, output: str) -> dict[str, Spec]:
        """For a scale output, its spec under each layout that gives it another size."""
        return {}

    def steps(self, output: str, index: int) -> Steps:
        """For an element of an output that no view has."""
        if groups := self.groups():
            return product_steps(groups, output, index)
        if output == self.amax_output:
            return [("value", "the largest magnitude of the input")]
        if self.fused is None or output not in self.fused.results:
            return []
        value, dtype = self.fused.results[output].flat[index], self.tensors[output].dtype
        return [("value", f"{value:.9g} in fp32, rounded to nearest even in {dtype}")]
