"""What a dump is compared with: golden outputs, and whatever is known of how they came about."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeAlias

from mxkit._compare.product_steps import product_steps
from mxkit._compare.views import BlockView
from mxkit._golden.choices import Round
from mxkit._golden.formats import Array, Format, decode
from mxkit._golden.grouped import Group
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

    def steps_around(self, of_scale: Steps, rounding: Round, fmt: Format) -> Steps:
        """The first element's input, the steps that gave its scale, and what is then rounded."""
        value = f"{decode(self.bits, self.source)[0]:.9g}"
        scaled = f"{self.scaled[0]:.9g}, rounded by {rounding} in {fmt}"
        return [("input", value), *of_scale, ("scaled", scaled)]


@dataclass(frozen=True)
class Reference:
    """This one knows only the bytes. Each subclass knows more about one kind of operator."""

    tensors: Tensors
    _: KW_ONLY
    unrounded: Mapping[str, Array] = field(default_factory=dict)
    """The fp32 values behind those outputs that are only a rounding of some."""
    makes_tensor_scale: ClassVar[bool] = False

    @cached_property
    def views(self) -> list[BlockView]:
        """The block-quantised outputs."""
        return []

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

    def other_layouts(self, output: str) -> dict[str, Spec]:
        """For a scale output, its spec under each layout that gives it another size."""
        return {}

    def steps(self, output: str, index: int) -> Steps:
        """For an element of an output that no view has."""
        if groups := self.groups():
            return product_steps(groups, output, index)
        if output not in self.unrounded:
            return []
        value, dtype = self.unrounded[output].flat[index], self.tensors[output].dtype
        return [("value", f"{value:.9g} in fp32, rounded to nearest even in {dtype}")]
