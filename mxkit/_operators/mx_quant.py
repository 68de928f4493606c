"""`--op mx-quant`."""

import math
from collections.abc import Mapping
from typing import ClassVar

from mxkit._errors import MxkitError
from mxkit._golden import mx, patterns
from mxkit._golden.blocks import MX_LAYOUTS
from mxkit._golden.cast import ROUNDINGS
from mxkit._golden.formats import ELEMENT_FORMATS, FORMATS, VALUE_FORMATS, Array, formats_of_width
from mxkit._golden.tensor import Spec, Tensor
from mxkit._operators import options as opt
from mxkit._operators.base import Operator, Plan, matrix_dimensions
from mxkit._operators.case import Case, Recipe, Specs, Tensors, as_fields
from mxkit._operators.request import Request, check_axis
from mxkit._operators.views import BlockView, MxView

DTYPE = opt.type_choice("dtype", ELEMENT_FORMATS, "element format")
SCALE_LAYOUT = opt.choice("scale-layout", MX_LAYOUTS, "where scale bytes go")
_ASCEND = {"scale-layout": "interleaved", "nan-fill": "zero"}

_TAIL_SITUATIONS: list[Recipe] = [
    {"shape": (48, 288), "pattern": "corners"},
    {"shape": (9, 1001), "pattern": "finite", "scale-layout": "dense"},
    {"shape": (131, 71), "pattern": "corners", "scale-layout": "swizzled", "nan-fill": "zero"},
    {"shape": (3, 4500), "pattern": "corners", "block-size": 128, "scale-layout": "interleaved"},
    {"shape": (2, 5, 290), "pattern": "finite", "block-size": 96},
    {"shape": (16, 256), "pattern": "normal"},
    {"shape": (5, 2100), "pattern": "corners", "block-size": 1024, "scale-layout": "dense"},
    {"shape": (70, 32), "pattern": "nonfinite"},
    {"shape": (1, 33), "pattern": "ties"},
]
_NONTAIL_SITUATIONS: list[Recipe] = [
    {"shape": (160, 96), "axis": 0, "pattern": "corners"},
    {"shape": (70, 141), "axis": 0, "pattern": "finite", "scale-layout": "dense"},
    {
        "shape": (3, 70, 45),
        "axis": 1,
        "pattern": "corners",
        "scale-layout": "swizzled",
        "nan-fill": "zero",
    },
    {
        "shape": (300, 47),
        "axis": 0,
        "pattern": "corners",
        "block-size": 128,
        "scale-layout": "interleaved",
    },
    {"shape": (2, 100, 3, 7), "axis": 1, "pattern": "finite", "block-size": 96},
    {"shape": (32, 192), "axis": 0, "pattern": "normal"},
    {
        "shape": (2100, 6),
        "axis": 0,
        "pattern": "corners",
        "block-size": 1024,
        "scale-layout": "dense",
    },
    {"shape": (32, 70), "axis": 0, "pattern": "nonfinite"},
    {"shape": (3, 601), "axis": 0, "pattern": "ties"},
]
_RULE_SITUATIONS: dict[str, list[Recipe]] = {
    "cublas": [{"amax-floor": 0.3}],
    "dynamic-range": [{"dst-type-max": limit} for limit in (7.3, 8.0, 12.0)],
}


def legal_formats(algo: str, bits: int) -> tuple[str, ...]:
    return tuple(
        name for name in formats_of_width(bits) if name in mx.RULE_FORMATS.get(algo, FORMATS)
    )


def kernel_of(axis: int, rank: int) -> str:
    return "tail" if axis % rank == rank - 1 else "nontail"


def mx_dimensions(shape: tuple[int, ...], axis: int) -> Recipe:
    check_axis(axis, shape)
    axis %= len(shape)
    around = {
        "outer": math.prod(shape[:axis]),
        "length": shape[axis],
        "inner": math.prod(shape[axis + 1 : -1]),
    }
    return {"kernel": kernel_of(axis, len(shape))} | matrix_dimensions(shape) | around


def golden_recipe(recipe: Recipe) -> mx.MxRecipe:
    return mx.MxRecipe(**as_fields(recipe))


def in_standard_order(data: Tensor, order: str, block: int) -> Tensor:
    return data if order == "low-first" else Tensor.from_codes(data.codes(order, block), data.dtype)


class MxQuant(Operator):
    name = "mx-quant"
    options = (
        opt.choice("algo", mx.RULES, "scale rule"),
        DTYPE,
        opt.IN_DTYPE,
        opt.AXIS,
        opt.BLOCK_SIZE,
        opt.rounding(ROUNDINGS),
        SCALE_LAYOUT,
        opt.choice("nan-fill", ("nan", "zero"), "elements of a block with an Inf or a NaN"),
        opt.Option(
            "amax-floor", 0.0, opt.fp32(0), "cublas raises a non-zero block maximum to this"
        ),
        opt.Option("dst-type-max", 6.0, opt.fp32(6, 12), "dynamic-range divides by this"),
        opt.choice(
            "tiny", ("keep", "flush"), "flush zeroes a block whose scale byte is 0", foreign=True
        ),
        opt.ZERO_SIGN,
        opt.NIBBLE_ORDER,
        opt.choice("overflow", ("saturate", "nan"), "elements out of range", foreign=True),
        opt.choice("subnormals", ("keep", "flush"), "subnormal codes", foreign=True),
        opt.choice(
            "nonfinite", ("propagate", "skip-nan"), "how the block maximum treats NaN", foreign=True
        ),
        opt.choice("amax-round", ("none", "bf16"), "round the block maximum first", foreign=True),
        opt.PAD_BYTE,
    )
    presets: ClassVar[dict[str, Recipe]] = {
        "ocp": {"algo": "ocp"},
        "ascend": _ASCEND,
        "ascend-device": _ASCEND | {"tiny": "flush"},
        "cublas": {"algo": "cublas", "scale-layout": "swizzled"},
        "torchao": {"scale-layout": "dense"},
        "transformer-engine": {"algo": "rceil", "nonfinite": "skip-nan", "scale-layout": "dense"},
    }

    def parse(self, given: Mapping[str, object]) -> Recipe:
        recipe = super().parse(given)
        algo, dtype = recipe["algo"], recipe["dtype"]
        if dtype not in mx.RULE_FORMATS.get(algo, FORMATS):
            rules = [rule for rule in mx.RULES if dtype in mx.RULE_FORMATS.get(rule, FORMATS)]
            raise MxkitError(
                f"--algo {algo} takes --dtype {opt.listed(mx.RULE_FORMATS[algo])}; {dtype} "
                f"goes with --algo {opt.listed(rules)}"
            )
        if recipe["amax-floor"] != 0 and algo != "cublas":
            raise MxkitError("--amax-floor goes with --algo cublas only")
        if recipe["dst-type-max"] != 6 and algo != "dynamic-range":
            raise MxkitError("--dst-type-max goes with --algo dynamic-range only")
        if FORMATS[dtype].bits != 4 and recipe["round"] == "floor":
            raise MxkitError(
                f"--round floor goes with e2m1 or e1m2; {dtype} takes rint, or away, "
                "ties-zero or trunc in golden alone"
            )
        if FORMATS[dtype].bits != 4 and recipe["nibble-order"] != "low-first":
            raise MxkitError("--nibble-order goes with e2m1 or e1m2 only")
        return recipe

    def prepare(self, request: Request) -> tuple[Recipe, Tensors]:
        recipe = self.parse(request.given)
        own = {"cublas": recipe["amax-floor"], "dynamic-range": recipe["dst-type-max"]}.get(
            recipe["algo"]
        )
        tensor = request.main_input(
            recipe["axis"],
            lambda in_dtype: patterns.target_for(
                in_dtype, recipe["dtype"], recipe["block-size"], (own,) if own else ()
            ),
            "corners",
        )
        return recipe | {"in-dtype": tensor.dtype}, {"data": tensor}

    def outputs(self, recipe: Recipe, inputs: Specs) -> Specs:
        shape = inputs["data"].shape
        check_axis(recipe["axis"], shape)
        scales = golden_recipe(recipe).blocking(shape).scale_shape(recipe["scale-layout"])
        return {"data": Spec(recipe["dtype"], shape), "scale": Spec("e8m0", scales)}

    def golden(self, recipe: Recipe, inputs: Tensors) -> Tensors:
        data, scale = mx.quantize(inputs["data"], golden_recipe(recipe))
        return {"data": data, "scale": scale}

    def dimensions(self, recipe: Recipe, inputs: Specs) -> Recipe:
        return mx_dimensions(inputs["data"].shape, recipe["axis"])

    def type_keys(self, recipe: Recipe, rank: int) -> Recipe:
        return recipe | {
            "kernel": kernel_of(recipe["axis"], rank),
            "bits": FORMATS[recipe["dtype"]].bits,
        }

    def lacking(self, recipe: Recipe) -> Recipe:
        built_in = ("rint", "away", "floor") if FORMATS[recipe["dtype"]].bits == 4 else ("rint",)
        return super().lacking(recipe) | (
            {} if recipe["round"] in built_in else {"round": recipe["round"]}
        )

    def plan(self, row: Mapping[str, str]) -> Plan:
        algo, bits = row["algo"], int(row["bits"])
        kernels = [
            {"algo": algo, "dtype": dtype, "in-dtype": in_dtype, "round": rounding}
            for rounding in (("rint", "away", "floor") if bits == 4 else ("rint",))
            for dtype in legal_formats(algo, bits)
            for in_dtype in VALUE_FORMATS
        ]
        situations = _TAIL_SITUATIONS if row["kernel"] == "tail" else _NONTAIL_SITUATIONS
        return Plan(
            kernels,
            situations + [situations[0] | extra for extra in _RULE_SITUATIONS.get(algo, [])],
        )

    def views(self, case: Case) -> list[BlockView]:
        recipe, source = golden_recipe(case.recipe), case.inputs["data"]
        geometry = (
            recipe.format,
            recipe.blocking(source.shape),
            recipe.scale_layout,
            recipe.nibble_order,
        )
        return [
            MxView(
                "data",
                "scale",
                source,
                case.golden["data"],
                case.golden["scale"],
                *geometry,
                recipe,
            )
        ]

    def restored(self, case: Case) -> Array:
        recipe = golden_recipe(case.recipe)
        codes = in_standard_order(case.golden["data"], recipe.nibble_order, recipe.block_size)
        return mx.dequantize(codes, case.golden["scale"], recipe, "fp32").values()
