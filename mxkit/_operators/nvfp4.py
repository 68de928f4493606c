"""`--op nvfp4`."""

import math
from collections.abc import Mapping
from typing import ClassVar

from mxkit._golden import nvfp4, patterns
from mxkit._golden.blocks import NVFP4_LAYOUTS
from mxkit._golden.formats import VALUE_FORMATS, Array
from mxkit._golden.tensor import Spec
from mxkit._operators import options as opt
from mxkit._operators.base import Operator, Plan, matrix_dimensions
from mxkit._operators.case import Case, Recipe, Specs, Tensors, as_fields
from mxkit._operators.mx_quant import in_standard_order
from mxkit._operators.request import Request
from mxkit._operators.views import BlockView, Nvfp4View


def amax_option(*words: str) -> opt.Option:
    """One of `words`, the first by default, or a number. Inf stays a word, which JSON can hold."""

    def convert(value: object) -> str | float:
        if (word := opt.normalized(value)) in (*words, "inf"):
            return word
        try:
            return opt.fp32(0)(value)
        except ValueError:
            raise ValueError(opt.listed([*words, "a number that is not negative"])) from None

    return opt.Option("amax", words[0], convert, "the NVFP4 tensor's amax: auto, none or a number")


def amax_argument(recipe: Recipe) -> Recipe:
    return {"amax": math.inf} if recipe["amax"] == "inf" else {}


def golden_recipe(recipe: Recipe) -> nvfp4.Nvfp4Recipe:
    return nvfp4.Nvfp4Recipe(**as_fields(recipe))


def amax_of(case: Case) -> float:
    if "amax" in case.golden:
        return float(case.golden["amax"].values()[0])
    return nvfp4.tensor_amax(case.inputs["data"], case.recipe["amax"])


_SITUATIONS: list[Recipe] = [
    {"shape": (48, 96), "pattern": "normal"},
    {
        "shape": (35, 77),
        "pattern": "finite",
        "scaling": "2d",
        "scale-layout": "swizzled",
        "seed": 2**40 + 5,
    },
    {
        "shape": (3, 1500),
        "pattern": "ties",
        "amax": 21.0,
        "outputs": "rowwise",
        "scale-layout": "dense",
    },
    {"shape": (300, 19), "pattern": "corners", "amax": "none", "outputs": "columnwise"},
    {"shape": (2, 67, 50), "pattern": "heavy-tailed", "scaling": "2d"},
    {"shape": (20, 64), "pattern": "nonfinite", "scale-layout": "dense"},
    {"shape": (17, 48), "pattern": "tiny", "scale-layout": "swizzled"},
    {"shape": (17, 48), "pattern": "huge", "scaling": "2d"},
    {"shape": (33, 33), "pattern": "corners", "amax": 0.37},
    {"shape": (1, 1), "pattern": "normal"},
]


class Nvfp4(Operator):
    name = "nvfp4"
    options = (
        opt.IN_DTYPE,
        opt.choice("scaling", ("1d", "2d"), "what shares a scale"),
        opt.choice("outputs", ("both", "rowwise", "columnwise"), "which NVFP4 outputs to make"),
        amax_option("auto", "none"),
        opt.rounding(("rint", "stochastic", "away", "ties-zero", "trunc")),
        opt.SEED,
        opt.choice("scale-layout", NVFP4_LAYOUTS, "where scale bytes go"),
        opt.choice(
            "arithmetic",
            ("transformer-engine", "torchao"),
            "NVFP4's order of operations",
            foreign=True,
        ),
        opt.choice(
            "tensor-scale", ("normal", "inverted"), "inverted takes 1/G for G", foreign=True
        ),
        opt.ZERO_SIGN,
        opt.NIBBLE_ORDER,
        opt.PAD_BYTE,
    )
    presets: ClassVar[dict[str, Recipe]] = {
        "transformer-engine": {"scale-layout": "padded"},
        "cublas": {"scale-layout": "swizzled"},
        "torchao": {"arithmetic": "torchao", "scale-layout": "dense", "outputs": "rowwise"},
    }

    def prepare(self, request: Request) -> tuple[Recipe, Tensors]:
        recipe = self.parse(request.given)
        tensor = request.main_input(
            -1,
            lambda in_dtype: patterns.target_for(in_dtype, "e2m1", nvfp4.BLOCK, binades=5),
            "finite",
        )
        return recipe | {"in-dtype": tensor.dtype}, {"data": tensor}

    def outputs(self, recipe: Recipe, inputs: Specs) -> Specs:
        shape = inputs["data"].shape
        shapes = {"rowwise": shape, "columnwise": (shape[-1], math.prod(shape[:-1]))}
        specs = {}
        for direction in golden_recipe(recipe).directions:
            data, scale = nvfp4.OUTPUT_NAMES[direction]
            specs[data] = Spec("e2m1", shapes[direction])
            specs[scale] = Spec(
                "e4m3", nvfp4.blocking_of(shapes[direction]).scale_shape(recipe["scale-layout"])
            )
        return specs | ({"amax": Spec("fp32", (1,))} if recipe["amax"] == "auto" else {})

    def golden(self, recipe: Recipe, inputs: Tensors) -> Tensors:
        return nvfp4.quantize(inputs["data"], golden_recipe(recipe))

    def dimensions(self, recipe: Recipe, inputs: Specs) -> Recipe:
        return matrix_dimensions(inputs["data"].shape) | amax_argument(recipe)

    def lacking(self, recipe: Recipe) -> Recipe:
        built_in = recipe["round"] in ("rint", "stochastic")
        return super().lacking(recipe) | ({} if built_in else {"round": recipe["round"]})

    def plan(self, row: Mapping[str, str]) -> Plan:
        kernels = [
            {"in-dtype": name, "round": rounding}
            for rounding in ("rint", "stochastic")
            for name in VALUE_FORMATS
        ]
        return Plan(kernels, _SITUATIONS)

    def views(self, case: Case) -> list[BlockView]:
        recipe, amax = golden_recipe(case.recipe), amax_of(case)
        return [
            Nvfp4View.of(case.inputs["data"], case.golden, recipe, direction, amax)
            for direction in recipe.directions
        ]

    def restored(self, case: Case) -> Array:
        view = self.views(case)[0]
        codes = in_standard_order(view.data, view.nibble_order, nvfp4.BLOCK)
        values = nvfp4.dequantize(codes, view.scales, view.layout, amax_of(case), "fp32").values()
        return (values if view.data_name == "data" else values.T).reshape(view.source.shape)
