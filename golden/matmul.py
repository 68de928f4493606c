"""`matmul`: a product of two quantised matrices, with cuBLASLt's arguments."""

from dataclasses import dataclass, replace
from typing import Self

from mxkit._errors import MxkitError
from mxkit._golden import common_options as common
from mxkit._golden.choices import Kernel, ScaleSign, Scaling
from mxkit._golden.formats import (
    BF16,
    E2M1,
    ELEMENT_FORMATS,
    FP8_FORMATS,
    VALUE_FORMATS,
    Format,
)
from mxkit._golden.layouts import Layout, default_layout
from mxkit._golden.options import Given, Option, choice
from mxkit._golden.product import Epilogue, Product, Sizes, multiply
from mxkit._golden.quantized import Quantized, Scheme, as_read, from_stored, per_tensor
from mxkit._golden.records import Record, setting
from mxkit._golden.tensor import Specs, Tensors, specs_of
from mxkit._wording import spell


class Side:
    """One operand: the names of its inputs, and its options."""

    def __init__(self, name: str, codes: str) -> None:
        self.name, self.codes, self.scales = name, codes, f"{name}_scale"
        letter = name.upper()
        self.dtype = common.type_option(
            f"{name}-dtype", ELEMENT_FORMATS.values(), f"{letter}'s element format"
        )
        self.layout = common.any_layout_option(f"{name}-scale-layout", f"{letter}'s")
        self.kernel = choice(f"{name}-kernel", Kernel, f"the kind of kernel that wrote {letter}")
        self.scale = Option(
            f"scale-{name}",
            1.0,
            f"{letter}'s tensor scale, which multiplies the sum; under per-tensor scaling, floats "
            "are divided by it before the cast",
        )


A, B = SIDES = Side("a", codes="data"), Side("b", codes="b")
RESULT_FORMATS = (*VALUE_FORMATS.values(), *FP8_FORMATS)
SCALING = choice("scaling", Scaling, "what shares a scale, in both operands")


@dataclass(frozen=True)
class MatmulRecipe(Record):
    scaling: Scaling = setting(SCALING)
    a_dtype: Format = setting(A.dtype)
    a_scale_layout: Layout = setting(A.layout)
    a_kernel: Kernel = setting(A.kernel)
    b_dtype: Format = setting(B.dtype)
    b_scale_layout: Layout = setting(B.layout)
    b_kernel: Kernel = setting(B.kernel)
    block_size: int = setting(common.BLOCK_SIZE)
    out_dtype: Format = setting(common.type_option("out-dtype", RESULT_FORMATS, "D's type"))
    alpha: float = setting(Option("alpha", 1.0, "multiplies the product of A and B"))
    beta: float = setting(Option("beta", 0.0, "multiplies C, which is not read when this is 0"))
    scale_a: float = setting(A.scale)
    scale_b: float = setting(B.scale)
    scale_c: float = setting(Option("scale-c", 1.0, "C's tensor scale, which multiplies it too"))
    scale_d: float = setting(
        Option("scale-d", 1.0, "multiplies an FP8 result just before its cast; others ignore it")
    )
    scale_sign: ScaleSign = setting(common.SCALE_SIGN)

    @classmethod
    def parse(cls, given: Given) -> Self:
        """The scaling implies its layout, and NVFP4 its format."""
        scaling = SCALING.within(given)
        implied: dict[str, object] = {side.layout.name: default_layout(scaling) for side in SIDES}
        if scaling is Scaling.NVFP4:
            implied |= {side.dtype.name: E2M1 for side in SIDES}
        return super().parse(implied | dict(given))

    def check(self) -> None:
        for side in SIDES:
            if self.scheme(side).axis == 0 and self.scaling is Scaling.NVFP4:
                raise MxkitError(
                    "NVFP4 blocks run along rows; use the columnwise output for a transposed "
                    "operand"
                )
        if self.scaling is not Scaling.MX and self.block_size != common.BLOCK_SIZE.default:
            raise MxkitError(f"{spell('block-size')} goes with {spell('scaling', Scaling.MX)} only")

    @property
    def c_dtype(self) -> Format:
        return self.out_dtype if self.out_dtype.name in VALUE_FORMATS else BF16

    def scheme(self, side: Side) -> Scheme:
        axis = {Kernel.TAIL: -1, Kernel.NONTAIL: 0}[self.value_of(side.kernel)]
        dtype, layout = self.value_of(side.dtype), self.value_of(side.layout)
        return Scheme(self.scaling, dtype, layout, axis, self.block_size)

    def sizes(self, inputs: Specs) -> Sizes:
        return Sizes.of(inputs[A.codes].shape, inputs[B.codes].shape, self.a_kernel, self.b_kernel)

    def operand(self, side: Side, inputs: Tensors) -> Quantized:
        scheme, scale = self.scheme(side), self.value_of(side.scale)
        if not scheme.has_blocks:
            return per_tensor(inputs[side.codes], scheme, scale)
        stored = from_stored(scheme, inputs[side.codes], inputs[side.scales])
        return replace(as_read(stored, self.scale_sign), tensor_scale=scale)

    def product(self, inputs: Tensors) -> Product:
        c = bias = None
        if self.beta != 0:
            c = inputs["c"].values().reshape(-1, inputs["c"].shape[-1])
        if "bias" in inputs:
            bias = inputs["bias"].values()
        factors = self.alpha, self.beta, self.scale_c, self.scale_d
        epilogue = Epilogue(self.out_dtype, *factors, c, bias)
        return Product.of(self.operand(A, inputs), self.operand(B, inputs), epilogue)


def output_specs(recipe: MatmulRecipe, inputs: Specs) -> Specs:
    return recipe.sizes(inputs).output_specs(recipe.out_dtype)


def outputs(recipe: MatmulRecipe, inputs: Tensors) -> Tensors:
    return multiply(recipe.product(inputs), recipe.sizes(specs_of(inputs)).result)
