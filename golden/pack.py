"""`pack`: a quantised matrix, rearranged to be a product's B."""

from dataclasses import dataclass
from typing import Self

from mxkit._errors import MxkitError
from mxkit._golden import common_options as common
from mxkit._golden.choices import Scaling
from mxkit._golden.formats import E2M1, Format
from mxkit._golden.layouts import Layout, default_layout
from mxkit._golden.options import Given, choice
from mxkit._golden.panels import Column, pack
from mxkit._golden.quantized import Quantized, Scheme, from_stored, per_tensor
from mxkit._golden.records import Record, setting
from mxkit._golden.tensor import PANELS, Shape, Spec, Specs, Tensor, Tensors, shape_text
from mxkit._wording import spell

_SCALING = choice("scaling", (Scaling.MX, Scaling.NVFP4, Scaling.TENSOR), "what shares a scale")


@dataclass(frozen=True)
class PackRecipe(Record):
    scaling: Scaling = setting(_SCALING)
    dtype: Format = setting(common.DTYPE)
    axis: int = setting(common.AXIS)
    block_size: int = setting(common.BLOCK_SIZE)
    scale_layout: Layout = setting(common.any_layout_option("scale-layout", "the"))

    @classmethod
    def parse(cls, given: Given) -> Self:
        """The scaling implies its layout, and NVFP4 its format."""
        scaling = _SCALING.within(given)
        implied: dict[str, object] = {"scale-layout": default_layout(scaling)}
        if scaling is Scaling.NVFP4:
            implied["dtype"] = E2M1
        return super().parse(implied | dict(given))

    def check(self) -> None:
        if self.scheme.scaling is Scaling.NVFP4 and self.axis != common.AXIS.default:
            raise MxkitError(f"{spell('axis')} does not apply: NVFP4 blocks run along rows")
        if self.scaling is not Scaling.MX and self.block_size != common.BLOCK_SIZE.default:
            raise MxkitError(f"{spell('block-size')} goes with {spell('scaling', Scaling.MX)} only")

    @property
    def scheme(self) -> Scheme:
        return Scheme(self.scaling, self.dtype, self.scale_layout, self.axis, self.block_size)

    def sizes(self, shape: Shape) -> tuple[int, int]:
        """N and K."""
        if len(shape) != 2:
            raise MxkitError(f"the input is {shape_text(shape)}; weights must have two dimensions")
        blocking = self.scheme.blocking(shape)
        return blocking.pre * blocking.post, blocking.length

    def operand(self, inputs: Tensors) -> Quantized:
        if not self.scheme.has_blocks:
            return per_tensor(inputs["data"], self.scheme, 1.0)
        return from_stored(self.scheme, inputs["data"], inputs["scale"])


def output_specs(recipe: PackRecipe, inputs: Specs) -> Specs:
    """Bytes, as [panel, row, column]."""
    scheme, shape = recipe.scheme, inputs["data"].shape
    n, k = recipe.sizes(shape)
    if scheme.has_blocks and inputs["scale"] != scheme.scale_spec(shape):
        raise MxkitError("the scales do not fit the codes")
    return {"data": Spec("uint8", Spec(PANELS, (n, Column(scheme, k).length)).stored_shape)}


def outputs(recipe: PackRecipe, inputs: Tensors) -> Tensors:
    return {"data": Tensor.of(pack(recipe.operand(inputs)).bits, "uint8")}
