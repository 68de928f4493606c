"""`matmul`: a product with quantised weights."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from mxkit._errors import MxkitError
from mxkit._golden import common_options as common
from mxkit._golden import tiled
from mxkit._golden.accumulators import C_ENTERS, CEnters, Summing
from mxkit._golden.choices import Kernel, ScaleSign, Scaling
from mxkit._golden.formats import (
    BF16,
    E2M1,
    ELEMENT_FORMATS,
    FORMATS,
    FP8_FORMATS,
    VALUE_FORMATS,
    Format,
)
from mxkit._golden.layouts import Layout, default_layout
from mxkit._golden.options import Given, Option, Plain, choice, plain
from mxkit._golden.panels import Column, unpack
from mxkit._golden.product import Epilogue, Product, Sizes, multiply
from mxkit._golden.quantized import Quantized, Scheme, as_read, from_stored, per_tensor
from mxkit._golden.records import Settings, setting
from mxkit._golden.tensor import Specs, Tensors, specs_of
from mxkit._golden.tiles import Tile
from mxkit._wording import spell


class Side:
    """One operand: the names of its inputs, and its options."""

    def __init__(
        self,
        name: str,
        codes: str,
        formats: Collection[Format],
        kernels: Collection[Kernel],
        tile_prefix: str = "",
    ) -> None:
        self.name, self.codes, self.scales = name, codes, f"{name}_scale"
        letter = name.upper()
        plain = "; a value type leaves it unquantised" * (BF16 in formats)
        self.dtype = common.type_option(f"{name}-dtype", formats, f"{letter}'s format{plain}")
        self.layout = common.any_layout_option(f"{name}-scale-layout", f"{letter}'s")
        self.kernel = choice(f"{name}-kernel", kernels, f"the kind of kernel that wrote {letter}")
        self.tile, self.scale_dtype = tiled.operand_options(tile_prefix, f"{letter}'s")
        self.scale = Option(
            f"scale-{name}",
            1.0,
            f"{letter}'s tensor scale, which multiplies the sum; under per-tensor scaling, floats "
            "are divided by it before a cast to FP8",
        )


A = Side("a", "data", FORMATS.values(), (Kernel.TAIL, Kernel.NONTAIL), "a-")
B = Side("b", "b", ELEMENT_FORMATS.values(), tuple(Kernel))
SIDES = A, B
RESULT_FORMATS = (*VALUE_FORMATS.values(), *FP8_FORMATS)
SCALING = replace(
    choice("scaling", Scaling, "what shares a scale in B, and in A unless that has its own"),
    foreign_values=(Scaling.TILED,),
)
A_SCALING: Option[Scaling | None] = Option(
    "a-scaling",
    None,
    "what shares a scale in A, if that differs",
    tuple(Scaling),
    foreign_values=SCALING.foreign_values,
    silent=True,
)


@dataclass(frozen=True)
class MatmulRecipe(Summing):
    scaling: Scaling = setting(SCALING)
    a_scaling: Scaling | None = setting(A_SCALING)
    """None unless A is quantised, and otherwise than B."""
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
        Option("scale-d", 1.0, "multiplies an FP8 result just before its cast")
    )
    scale_sign: ScaleSign = setting(common.SCALE_SIGN)
    a_tile: Tile | None = setting(A.tile)
    a_scale_dtype: Format | None = setting(A.scale_dtype)
    tile: Tile | None = setting(B.tile)
    scale_dtype: Format | None = setting(B.scale_dtype)

    @classmethod
    def parse(cls, given: Given) -> Self:
        """A scaling implies its layout, NVFP4 its format, and a sum that starts at C its beta.

        A's tiles are B's unless it has its own.
        """
        scaling, said = SCALING.within(given), A_SCALING.said(given)
        usual = Scaling.TENSOR if A.dtype.within(given).name in VALUE_FORMATS else scaling
        options = dict(given)
        for side, own in ((A, said or usual), (B, scaling)):
            options.setdefault(side.layout.name, default_layout(own))
            if own is Scaling.NVFP4:
                options.setdefault(side.dtype.name, E2M1)
            if own is Scaling.TILED:
                for option, of_b in (
                    (side.tile, tiled.TILE),
                    (side.scale_dtype, tiled.SCALE_DTYPE),
                ):
                    options.setdefault(option.name, of_b.within(given))
        if said is usual:
            del options[A_SCALING.name]
        if C_ENTERS.within(given) is CEnters.START:
            options.setdefault("beta", 1.0)
        return super().parse(options)

    def check(self) -> None:
        if self.has_plain_a:
            self._check_plain_a()
        for side in SIDES:
            self._check_tiles(side)
            if self._checked_scheme(side).axis == 0 and self.scaling_of(side) is Scaling.NVFP4:
                raise MxkitError(
                    "NVFP4 blocks run along rows; use the columnwise output for a transposed "
                    "operand"
                )
        if Scaling.MX not in self.scalings and self.block_size != common.BLOCK_SIZE.default:
            raise MxkitError(f"{spell('block-size')} goes with {spell('scaling', Scaling.MX)} only")
        self.accumulator(self.scheme(A), self.scheme(B))
        if self.c_enters is CEnters.START:
            for name in ("alpha", "beta", "scale-a", "scale-b", "scale-c"):
                if (value := self.settings()[name]) != 1:
                    start = spell(C_ENTERS.name, self.c_enters)
                    raise MxkitError(f"{start} needs {spell(name, 1)}, not {value:g}")

    def _check_tiles(self, side: Side) -> None:
        if self.scaling_of(side) is not Scaling.TILED:
            if (tile := self.value_of(side.tile)) or self.value_of(side.scale_dtype):
                raise tiled.not_tiled(side.tile if tile else side.scale_dtype)
        elif (kernel := self.value_of(side.kernel)) is not Kernel.TAIL:
            raise MxkitError(f"{spell(side.kernel.name, kernel)} does not take a tiled operand")

    def _check_plain_a(self) -> None:
        plain = f"{spell(A.dtype.name, self.a_dtype)} leaves A unquantised"
        if self.a_scaling is not None:
            raise MxkitError(f"{spell(A_SCALING.name, self.a_scaling)} does not apply: {plain}")
        if self.a_kernel is not Kernel.TAIL:
            raise MxkitError(f"{plain} and [M, K], so {spell(A.kernel.name)} does not apply")

    def _checked_scheme(self, side: Side) -> Scheme:
        """A scheme's own refusals speak of the option that sets B's scaling."""
        try:
            return self.scheme(side)
        except MxkitError as error:
            if side is B:
                raise
            own = spell(A_SCALING.name)
            if self.a_scaling is None:
                raise MxkitError(f"{error}; {own} gives A a scaling of its own") from None
            raise MxkitError(str(error).replace(spell(SCALING.name), own)) from None

    @property
    def has_plain_a(self) -> bool:
        return self.a_dtype.name in VALUE_FORMATS

    @property
    def c_dtype(self) -> Format:
        return self.out_dtype if self.out_dtype.name in VALUE_FORMATS else BF16

    def scaling_of(self, side: Side) -> Scaling:
        if side is B:
            return self.scaling
        return Scaling.TENSOR if self.has_plain_a else self.a_scaling or self.scaling

    @property
    def scalings(self) -> set[Scaling]:
        return {self.scaling_of(side) for side in SIDES}

    def is_packed(self, side: Side) -> bool:
        return self.value_of(side.kernel) is Kernel.PACKED

    def scheme(self, side: Side) -> Scheme:
        """Of a packed operand, before it was packed."""
        axis = 0 if self.value_of(side.kernel) is Kernel.NONTAIL else -1
        dtype, layout = self.value_of(side.dtype), self.value_of(side.layout)
        scheme = Scheme(self.scaling_of(side), dtype, layout, axis, self.block_size)
        return tiled.with_tiles(scheme, self.value_of(side.tile), self.value_of(side.scale_dtype))

    def summing_options(self) -> dict[str, Plain]:
        """Those that would sum alike under `fused`, where there are any."""
        found = self.accumulator(self.scheme(A), self.scheme(B))
        shown: Settings = {
            C_ENTERS.name: self.c_enters,
            "promote-every": self.promote_every or "none",
        }
        if found and found.fused:
            names = "group", "align-bits", "align-round", "sum-bits", "sum-round"
            shown |= {name: getattr(found.fused, name.replace("-", "_")) for name in names}
        return {name: plain(value) for name, value in shown.items()}

    def sizes(self, inputs: Specs) -> Sizes:
        a, b = inputs[A.codes].shape, inputs[B.codes].shape
        if self.is_packed(B):
            b = b[0], a[self.scheme(A).axis]
            Column(self.scheme(B), b[1]).check(inputs[B.codes])
        sizes = Sizes.of(a, b, self.a_kernel, self.b_kernel)
        schemes = (each for each in map(self.scheme, SIDES) if each.has_blocks)
        blocks = sorted(each.blocking((sizes.k,)).block for each in schemes)
        if blocks and blocks[-1] % blocks[0] and blocks[-1] < sizes.k:
            raise MxkitError(
                f"scales cover {blocks[0]} and {blocks[-1]} of K in the two operands; one must "
                "divide the other"
            )
        return sizes

    def operand(self, side: Side, inputs: Tensors) -> Quantized:
        """As it is stored."""
        scheme, scale = self.scheme(side), self.value_of(side.scale)
        if self.is_packed(side):
            stored = unpack(inputs[side.codes], scheme, self.sizes(specs_of(inputs)).k)
        elif scheme.has_blocks:
            stored = from_stored(scheme, inputs[side.codes], inputs[side.scales])
        else:
            stored = per_tensor(inputs[side.codes], scheme, scale)
        return replace(stored, tensor_scale=scale)

    def product(self, inputs: Tensors) -> Product:
        c = bias = None
        if self.beta != 0:
            c = inputs["c"].values().reshape(-1, inputs["c"].shape[-1])
        if "bias" in inputs:
            bias = inputs["bias"].values()
        factors = self.alpha, self.beta, self.scale_c, self.scale_d
        epilogue = Epilogue(self.out_dtype, *factors, c, bias)
        sign = ScaleSign.IGNORE if self.unit.ignores_scale_sign else self.scale_sign
        a, b = (as_read(self.operand(side, inputs), sign) for side in SIDES)
        return Product.of(a, b, epilogue, self.accumulator(a.scheme, b.scheme))


def output_specs(recipe: MatmulRecipe, inputs: Specs) -> Specs:
    return recipe.sizes(inputs).output_specs(recipe.out_dtype)


def outputs(recipe: MatmulRecipe, inputs: Tensors) -> Tensors:
    return multiply(recipe.product(inputs), recipe.sizes(specs_of(inputs)).result)
