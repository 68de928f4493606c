"""The options of `matmul`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden import scalings
from mxkit._golden.choices import Kernel, ScaleSign
from mxkit._golden.formats import BF16, ELEMENT_FORMATS, FORMATS, FP8_FORMATS, VALUE_FORMATS, Format
from mxkit._golden.grouped import Group, filled_groups, member
from mxkit._golden.layouts import Layout
from mxkit._golden.operand import Operand
from mxkit._golden.panels import Column, unpack
from mxkit._golden.product import Epilogue, Product, Sizes
from mxkit._golden.quantized import Quantized, Scheme, as_read, from_stored
from mxkit._golden.scalings import SCALINGS, Scaling
from mxkit._golden.tensor import Specs, Tensors, specs_of
from mxkit._golden.tiles import Tile
from mxkit._operators.matmul.summing import C_ENTERS, CEnters, Summing
from mxkit._options import common
from mxkit._options.groups import GROUP_ENDS, PerExpert, one_or_each
from mxkit._options.nan_code import NAN_CODE, check_nan_code
from mxkit._options.option import Given, Option, Plain, choice, optional_choice, plain
from mxkit._options.record import Settings, setting
from mxkit._options.tiles import SCALE_DTYPE, TILE, tile_options, with_tiles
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
        plain = "; bf16, fp16 and fp32 leave it unquantised" * (BF16 in formats)
        self.dtype = common.type_option(f"{name}-dtype", formats, f"{letter}'s format{plain}")
        self.layout = common.any_layout_option(f"{name}-scale-layout", f"{letter}'s")
        self.kernel = choice(f"{name}-kernel", kernels, f"how {letter} is stored")
        self.tile, self.scale_dtype = tile_options(tile_prefix, f"{letter}'s")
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
SCALING = choice("scaling", SCALINGS.values(), "which elements share a scale, in B and in A")
A_SCALING = optional_choice("a-scaling", SCALING.choices, "A's scaling, if it differs from B's")
SCALE_B: Option[float | PerExpert[float]] = Option(
    B.scale.name,
    B.scale.default,
    f"{B.scale.help}; a grouped product may have one for each expert, with commas between them",
    convert=one_or_each,
)
OF_EACH_EXPERT = B.codes, B.scales, "bias"
"""In a grouped product, these inputs have the expert as their first axis."""
_TILE_STEP = 32


@dataclass(frozen=True)
class MatmulRecipe(Summing):
    scaling: Scaling = setting(SCALING)
    a_scaling: Scaling | None = setting(A_SCALING)
    """None unless A is quantised and its scaling differs from B's."""
    a_dtype: Format = setting(A.dtype)
    a_scale_layout: Layout = setting(A.layout)
    a_kernel: Kernel = setting(A.kernel)
    b_dtype: Format = setting(B.dtype)
    b_scale_layout: Layout = setting(B.layout)
    b_kernel: Kernel = setting(B.kernel)
    block_size: int = setting(common.BLOCK_SIZE)
    out_dtype: Format = setting(
        common.type_option("out-dtype", RESULT_FORMATS, "the type of the result, D")
    )
    alpha: float = setting(Option("alpha", 1.0, "the factor of A times B"))
    beta: float = setting(Option("beta", 0.0, "the factor of C, which is not read when this is 0"))
    scale_a: float = setting(A.scale)
    scale_b: float | PerExpert[float] = setting(SCALE_B)
    scale_c: float = setting(Option("scale-c", 1.0, "C's tensor scale, a second factor of C"))
    scale_d: float = setting(
        Option("scale-d", 1.0, "multiplies the result before it is cast to FP8")
    )
    scale_sign: ScaleSign = setting(common.SCALE_SIGN)
    a_tile: Tile | None = setting(A.tile)
    a_scale_dtype: Format | None = setting(A.scale_dtype)
    tile: Tile | None = setting(B.tile)
    scale_dtype: Format | None = setting(B.scale_dtype)
    group_ends: PerExpert[int] | None = setting(GROUP_ENDS)
    nan_code: int | None = setting(NAN_CODE)

    @classmethod
    def parse(cls, given: Given) -> Self:
        """Each operand's scaling sets the defaults of its layout and its format. A's tiles default
        to B's, and beta defaults to 1 if the sum starts from C."""
        scaling, said = SCALING.within(given), A_SCALING.said(given)
        usual = scalings.TENSOR if A.dtype.within(given).name in VALUE_FORMATS else scaling
        options = dict(given)
        for side, own in ((A, said or usual), (B, scaling)):
            options.setdefault(side.layout.name, own.layouts[0])
            options.setdefault(side.dtype.name, own.formats[0])
            if own.has_tiles:
                options.setdefault(side.tile.name, TILE.within(given))
                options.setdefault(side.scale_dtype.name, SCALE_DTYPE.within(given))
        if said is usual:
            del options[A_SCALING.name]
        if C_ENTERS.within(given) is CEnters.START:
            options.setdefault("beta", 1.0)
        return super().parse(options)

    def check(self) -> None:
        check_nan_code(self.nan_code, self.out_dtype)
        if self.has_plain_a:
            self._check_plain_a()
        for side in SIDES:
            self._check_tiles(side)
            self._check_scaling(side)
        has_size = any(each.takes_block_size for each in self.scalings)
        if self.block_size != common.BLOCK_SIZE.default and not has_size:
            raise common.only_with("block-size", lambda each: each.takes_block_size)
        self.accumulator(self.scheme(A), self.scheme(B))
        factors = [(SCALE_B.name, each) for each in self.expert_scales]
        if self.c_enters is CEnters.START:
            others = ("alpha", "beta", "scale-a", "scale-c")
            for name, value in [*((name, self.settings()[name]) for name in others), *factors]:
                if value != 1:
                    start = spell(C_ENTERS.name, self.c_enters)
                    raise MxkitError(f"{start} needs {spell(name, 1)}, not {value:g}")

    def _check_tiles(self, side: Side) -> None:
        if not self.scaling_of(side).has_tiles:
            if (tile := self.value_of(side.tile)) or self.value_of(side.scale_dtype):
                name = side.tile.name if tile else side.scale_dtype.name
                raise common.only_with(name, lambda each: each.has_tiles)
        elif (kernel := self.value_of(side.kernel)) is Kernel.NONTAIL:
            raise MxkitError(f"{spell(side.kernel.name, kernel)} does not take a tiled operand")

    def _check_plain_a(self) -> None:
        plain = f"{spell(A.dtype.name, self.a_dtype)} leaves A unquantised"
        if self.a_scaling is not None:
            raise MxkitError(f"{spell(A_SCALING.name, self.a_scaling)} does not apply: {plain}")
        if self.a_kernel is not Kernel.TAIL:
            raise MxkitError(f"{plain} and [M, K], so {spell(A.kernel.name)} does not apply")

    def _scaling_option(self, side: Side) -> Option[Any]:
        return A_SCALING if side is A and self.a_scaling else SCALING

    def _check_scaling(self, side: Side) -> None:
        scaling, option = self.scaling_of(side), self._scaling_option(side)
        dtype, layout = self.value_of(side.dtype), self.value_of(side.layout)
        try:
            common.check_scaling(scaling, dtype, layout, option.name)
        except MxkitError as error:
            hint = f"; {spell(A_SCALING.name)} gives A a scaling of its own"
            raise MxkitError(f"{error}{hint * (side is A and not self.a_scaling)}") from None
        if self.value_of(side.kernel) is Kernel.NONTAIL and not scaling.any_axis:
            raise MxkitError(
                f"{scaling.name.upper()} blocks run along rows; for a transposed operand, use the "
                "quantiser's columnwise output"
            )

    @property
    def ends(self) -> tuple[int, ...]:
        """Empty without groups."""
        return self.group_ends.values if self.group_ends else ()

    @staticmethod
    def scales_for(scale: float | PerExpert[float], experts: int) -> tuple[float, ...]:
        """B's tensor scale for each of so many experts, or for B alone if there are none."""
        if not isinstance(scale, PerExpert):
            return (scale,) * max(experts, 1)
        if len(scale.values) != experts:
            found = f"has {experts} group(s)" if experts else "is not given"
            raise MxkitError(
                f"{spell(SCALE_B.name)} has {len(scale.values)} numbers, one for each expert, but "
                f"{spell(GROUP_ENDS.name)} {found}"
            )
        return scale.values

    @property
    def expert_scales(self) -> tuple[float, ...]:
        return self.scales_for(self.scale_b, len(self.ends))

    def with_expert_scales(self, scales: Sequence[float]) -> Self:
        """Those that are all the same bits become one number."""
        are_alike = len({each.hex() for each in scales}) == 1
        return replace(self, scale_b=scales[0] if are_alike else PerExpert(tuple(scales)))

    def for_expert(self, expert: int, inputs: Tensors) -> tuple[Self, Tensors]:
        """The plain product of all of A by one expert."""
        own = {name: member(inputs[name], expert) for name in OF_EACH_EXPERT if name in inputs}
        return replace(self, group_ends=None, scale_b=self.expert_scales[expert]), inputs | own

    @property
    def has_plain_a(self) -> bool:
        return self.a_dtype.name in VALUE_FORMATS

    @property
    def c_dtype(self) -> Format:
        return self.out_dtype if self.out_dtype.name in VALUE_FORMATS else BF16

    def scaling_of(self, side: Side) -> Scaling:
        if side is B:
            return self.scaling
        return scalings.TENSOR if self.has_plain_a else self.a_scaling or self.scaling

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
        return with_tiles(scheme, self.value_of(side.tile), self.value_of(side.scale_dtype))

    def summing_options(self) -> dict[str, Plain]:
        """The options that would give the same sums under `fused`, where there are any."""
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
        a, weights = inputs[A.codes].shape, inputs[B.codes]
        if self.group_ends:
            weights = replace(weights, shape=weights.shape[1:])
        b = weights.shape
        if self.is_packed(B):
            b = b[0], a[self.scheme(A).axis]
            Column(self.scheme(B), b[1]).check(weights)
        sizes = Sizes.of(a, b, self.a_kernel, self.b_kernel)
        self.check_blocks(sizes.k)
        self.check_rows(sizes.m)
        return sizes

    def check_rows(self, m: int) -> None:
        if self.ends and self.ends[-1] != m:
            raise MxkitError(
                f"{spell(GROUP_ENDS.name)} must end at A's number of rows, {m}, and not at "
                f"{self.ends[-1]}"
            )

    def check_blocks(self, k: int) -> None:
        schemes = (each for each in map(self.scheme, SIDES) if each.has_blocks)
        blocks = sorted(each.blocking((k,)).block for each in schemes)
        if blocks and blocks[-1] % blocks[0] and blocks[-1] < k:
            raise MxkitError(
                f"scales cover {blocks[0]} and {blocks[-1]} of K in the two operands; one must "
                "divide the other"
            )

    def golden_only_tiles(self, k: int) -> Settings:
        """The kernels take tiles of 8-bit codes, whose width is whole steps or the whole row."""
        lacking: Settings = {}
        for side in SIDES:
            if tile := self.value_of(side.tile):
                if (dtype := self.value_of(side.dtype)).bits != 8:
                    lacking |= {self._scaling_option(side).name: scalings.TILED}
                    lacking |= {side.dtype.name: dtype}
                if tile.columns % _TILE_STEP and tile.columns < k:
                    lacking[side.tile.name] = str(tile)
        return lacking

    def operand(self, side: Side, inputs: Tensors) -> Quantized:
        """As it is stored."""
        scheme, scale = self.scheme(side), self.value_of(side.scale)
        if self.is_packed(side):
            k = self.sizes(specs_of(inputs)).k
            stored = unpack(inputs[side.codes], scheme, k, inputs.get(side.scales))
        else:
            stored = from_stored(scheme, inputs[side.codes], inputs.get(side.scales))
        return replace(stored, tensor_scale=scale)

    def read(self, side: Side, inputs: Tensors) -> Operand:
        sign = ScaleSign.IGNORE if self.unit.ignores_scale_sign else self.scale_sign
        return Operand.of(as_read(self.operand(side, inputs), sign))

    def _epilogue(self, inputs: Tensors) -> Epilogue:
        """Without its bias."""
        c = inputs["c"].values().reshape(-1, inputs["c"].shape[-1]) if self.beta != 0 else None
        return Epilogue(self.out_dtype, self.alpha, self.beta, self.scale_c, self.scale_d, c)

    def _times_b(self, a: Operand, epilogue: Epilogue, inputs: Tensors) -> Product:
        if "bias" in inputs:
            epilogue = replace(epilogue, bias=inputs["bias"].values())
        accumulator = self.accumulator(self.scheme(A), self.scheme(B))
        return Product(a, self.read(B, inputs), epilogue, accumulator)

    def product(self, inputs: Tensors) -> Product:
        """For a recipe without groups."""
        return self._times_b(self.read(A, inputs), self._epilogue(inputs), inputs)

    def groups(self, inputs: Tensors) -> list[Group]:
        """For a recipe with groups: those that have rows."""
        a, epilogue, found = self.read(A, inputs), self._epilogue(inputs), []
        for expert, rows in filled_groups(self.ends):
            plain, own = self.for_expert(expert, inputs)
            whole = plain._times_b(a, epilogue, own)
            found.append(
                Group(rows, whole.submatrix(np.s_[rows.start : rows.stop], np.s_[:]), expert)
            )
        return found
