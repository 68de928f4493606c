"""The references of the other operators, which say how each result is derived."""

from dataclasses import dataclass

import numpy as np

from mxkit._compare.reference import Reference, Steps
from mxkit._golden import delayed
from mxkit._golden.dequantize import DequantizeRecipe, block_factors, dequantize
from mxkit._golden.formats import FP32, VALUE_FORMATS, Array, decode
from mxkit._golden.matmul import MatmulRecipe
from mxkit._golden.product import Product, accumulate, unrounded_result
from mxkit._golden.quantized import Quantized, dense_scales, unpacked_codes
from mxkit._golden.tensor import Tensor, Tensors

_AMAX_STEPS = [("amax", "the largest magnitude of T before it is rounded; NaN if any is")]


@dataclass(frozen=True)
class DequantizeReference(Reference):
    recipe: DequantizeRecipe
    inputs: Tensors

    @np.errstate(all="ignore")
    def steps(self, output: str, index: int) -> Steps:
        operand, fmt = self.recipe.operand(self.inputs), self.recipe.dtype
        block = operand.scheme.blocking(operand.shape).block_of(np.array(index))
        code = unpacked_codes(operand).flat[index]
        scale, factor = dense_scales(operand).flat[block], block_factors(operand).flat[block]
        value, out = fmt.values[code], self.recipe.out_dtype
        return [
            ("code", f"0x{code:02x} = {value:g} in {fmt}"),
            ("scale", f"0x{scale:02x}, a factor of {factor:.9g}"),
            ("product", f"{value * factor:.9g} in fp32, rounded to nearest even in {out}"),
        ]


@np.errstate(all="ignore")
def _product_steps(product: Product, index: int) -> Steps:
    one = product.one_result(index)
    a, b, end = one.a, one.b, one.epilogue
    order = f", in blocks of {one.block_size} under their scales" * (a.block_scales is not None)
    steps = [
        ("sum", f"{accumulate(one)[0, 0]:.9g}: {a.values.size} products in rising k{order}"),
        ("factors", f"alpha {end.alpha:.9g}, scale-a {a.scale:.9g}, scale-b {b.scale:.9g}"),
    ]
    if end.c is not None:
        factors = f"beta {end.beta:.9g} and scale-c {end.scale_c:.9g}"
        steps.append(("C", f"{end.c[0, 0]:.9g} times {factors}"))
    if end.bias is not None:
        steps.append(("bias", f"{end.bias[0]:.9g}"))
    last = "" if end.out.name in VALUE_FORMATS else f" times scale-d {end.scale_d:.9g},"
    return [*steps, ("T", f"{unrounded_result(one)[0, 0]:.9g},{last} rounded to {end.out}")]


@dataclass(frozen=True)
class MatmulReference(Reference):
    recipe: MatmulRecipe
    inputs: Tensors

    def product(self) -> Product:
        return self.recipe.product(self.inputs)

    def steps(self, output: str, index: int) -> Steps:
        return _AMAX_STEPS if output == "amax" else _product_steps(self.product(), index)


@np.errstate(all="ignore")
def _cast_steps(
    which: delayed.Cast, result: Quantized, inputs: Tensors, output: str, index: int
) -> Steps:
    if output == which.history:
        moved = "slot 0 is this step's amax; the others are the old history rotated left by one"
        return [("history", moved)]
    fmt, scale = result.scheme.dtype, np.float32(result.tensor_scale)
    recent = inputs[which.history].values().max()
    how = f"{fmt.largest:g} / {recent:.9g}" if delayed.sets_scale(recent) else "1 / the old scale"
    steps = [
        ("history", f"its largest entry is {recent:.9g}"),
        ("scale", f"1 / ({how}) = {scale:.9g}"),
    ]
    if output == which.scale:
        return steps
    source = inputs[which.values]
    value = decode(source.bits.reshape(-1)[index : index + 1], source.dtype)[0]
    scaled = f"{value / scale:.9g}, rounded to nearest even in {fmt}"
    return [("input", f"{value:.9g}"), *steps, ("scaled", scaled)]


@dataclass(frozen=True)
class CastReference(Reference):
    recipe: delayed.CastRecipe
    inputs: Tensors

    def quantized(self) -> Quantized:
        return self.recipe.result(self.recipe.casts[0], self.tensors)

    def restored(self) -> tuple[Tensor, Array]:
        return self.inputs["data"], dequantize(self.quantized(), FP32).values()

    def steps(self, output: str, index: int) -> Steps:
        return _cast_steps(self.recipe.casts[0], self.quantized(), self.inputs, output, index)


@dataclass(frozen=True)
class DotReference(Reference):
    recipe: delayed.DotRecipe
    inputs: Tensors

    def product(self) -> Product:
        return self.recipe.product(self.tensors)

    def steps(self, output: str, index: int) -> Steps:
        for each in self.recipe.casts:
            if output in (each.codes, each.scale, each.history):
                result = self.recipe.result(each, self.tensors)
                return _cast_steps(each, result, self.inputs, output, index)
        return _AMAX_STEPS if output == "amax" else _product_steps(self.product(), index)
