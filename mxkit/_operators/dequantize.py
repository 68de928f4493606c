"""`--op dequantize`."""

from collections.abc import Mapping

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.reader import as_values
from mxkit._golden import mx, nvfp4, patterns
from mxkit._golden.formats import E8M0_VALUES, ELEMENT_FORMATS, VALUE_FORMATS, Array, decode
from mxkit._golden.tensor import Spec
from mxkit._operators import options as opt
from mxkit._operators.base import Operator, Plan
from mxkit._operators.case import Case, Recipe, Specs, Tensors
from mxkit._operators.mx_quant import DTYPE, mx_dimensions
from mxkit._operators.nvfp4 import amax_argument, amax_option
from mxkit._operators.quantized import (
    ALL_LAYOUTS,
    Quantized,
    Scheme,
    agree,
    as_codes,
    check_block_scaled,
    default_layout,
    holds_codes,
)
from mxkit._operators.request import Request

_SCALING = opt.choice("scaling", ("mx", "nvfp4"), "what shares a scale")

# Without a pattern, the first shape of each list holds every code under every scale.
_MX_SITUATIONS: list[Recipe] = [
    {"shape": (256, 256)},
    {"shape": (64, 1024), "axis": 0, "scale-layout": "interleaved"},
    {"shape": (131, 71), "scale-layout": "swizzled", "seed": 100},
    {"shape": (3, 4500), "block-size": 96, "scale-layout": "dense", "pattern": "corners"},
    {
        "shape": (2, 300, 3, 7),
        "axis": 1,
        "block-size": 128,
        "scale-layout": "swizzled",
        "pattern": "corners",
    },
    {"shape": (70, 45), "axis": 0, "seed": 200},
]
_NVFP4_SITUATIONS: list[Recipe] = [
    {"shape": (64, 64), "amax": 3.7},
    {"shape": (64, 64), "scale-layout": "dense"},
    {"shape": (64, 64), "amax": 1e37, "scale-layout": "swizzled"},
    {"shape": (64, 64), "amax": 1e-37},
    {"shape": (131, 37), "scale-layout": "swizzled", "pattern": "normal"},
    {"shape": (2, 4500), "amax": "inf"},
]


def _scheme(recipe: Recipe) -> Scheme:
    return Scheme(
        recipe["scaling"],
        recipe["dtype"],
        recipe["scale-layout"],
        recipe["axis"],
        recipe["block-size"],
    )


def _amax(recipe: Recipe) -> float:
    return 0.0 if recipe["amax"] == "none" else float(recipe["amax"])


class Dequantize(Operator):
    name = "dequantize"
    sources = ("input", "scales", "from")
    options = (
        _SCALING,
        DTYPE,
        opt.OUT_DTYPE,
        opt.AXIS,
        opt.BLOCK_SIZE,
        opt.choice("scale-layout", ALL_LAYOUTS, "where scale bytes go"),
        amax_option("none"),
    )

    def parse(self, given: Mapping[str, object]) -> Recipe:
        scaling = _SCALING.parse(given.get("scaling", "nvfp4" if "amax" in given else "mx"))
        implied = {
            "scaling": scaling,
            "scale-layout": default_layout(scaling),
            "dtype": "e2m1" if scaling == "nvfp4" else "e4m3",
        }
        recipe = super().parse(implied | dict(given))
        check_block_scaled(scaling, recipe["dtype"], recipe["scale-layout"])
        if scaling == "nvfp4" and (recipe["axis"], recipe["block-size"]) != (-1, 32):
            raise MxkitError("--axis and --block-size go with --scaling mx only")
        if scaling == "mx" and recipe["amax"] != "none":
            raise MxkitError("--amax goes with --scaling nvfp4 only")
        return recipe

    def _source(self, request: Request) -> Quantized:
        if "from" in request:
            request.forbid(
                ("input", "scales", "shape", "pattern", "amax"), "--from gives the codes and scales"
            )
            return Quantized.from_case(request.case("from", "mx-quant", "nvfp4"))
        recipe = self.parse(request.given)
        scheme, amax = _scheme(recipe), request.given.get("amax", "auto")
        if "input" not in request:
            request.forbid(("scales",), "there is no --input")
            if request.shape is None:
                raise MxkitError("give --from DIR, or --input FILE --scales FILE, or --shape")
            if request.pattern is None:
                return Quantized.every_pair(request.shape, scheme, request.seed)
            target = patterns.target_for("fp32", scheme.dtype, scheme.blocking(request.shape).block)
            return Quantized.from_values(
                request.generated(request.shape, scheme.axis, target, "corners"), scheme, amax
            )
        request.forbid(("pattern",), "the input comes from --input")
        raw = Spec(scheme.dtype, request.shape) if request.shape else None
        stored = request.reader.stored(request.given["input"], raw, "--input")
        if not holds_codes(stored):
            request.forbid(("scales",), "--input holds floats, which are quantised first")
            return Quantized.from_values(
                as_values(stored, request.shape, None, "--input"), scheme, amax
            )
        if stored.dtype != "uint8":
            scheme = _scheme(self.parse(request.given | {"dtype": stored.dtype}))
        return Quantized.from_files(
            request, as_codes(stored, scheme.dtype, request.shape, "--input"), "scales", scheme
        )

    def prepare(self, request: Request) -> tuple[Recipe, Tensors]:
        source = self._source(request)
        scheme = source.scheme
        found = {
            "scaling": scheme.scaling,
            "dtype": scheme.dtype,
            "axis": scheme.axis,
            "block-size": scheme.mx_block,
            "scale-layout": scheme.layout,
        }
        for option in self.options:
            if option.name in found:
                agree(request, option, found[option.name], "the source")
        given = request.given | found | ({"amax": source.amax} if source.amax else {})
        return self.parse(given), {"data": source.codes, "scale": source.scales}

    def outputs(self, recipe: Recipe, inputs: Specs) -> Specs:
        shape = inputs["data"].shape
        if inputs["scale"] != _scheme(recipe).scale_spec(shape):
            raise MxkitError("the scales do not fit the codes")
        return {"data": Spec(recipe["out-dtype"], shape)}

    def golden(self, recipe: Recipe, inputs: Tensors) -> Tensors:
        codes, scales, scheme = inputs["data"], inputs["scale"], _scheme(recipe)
        if scheme.scaling == "nvfp4":
            return {
                "data": nvfp4.dequantize(
                    codes, scales, scheme.layout, _amax(recipe), recipe["out-dtype"]
                )
            }
        geometry = mx.MxRecipe(
            axis=scheme.axis, block_size=scheme.mx_block, scale_layout=scheme.layout
        )
        return {"data": mx.dequantize(codes, scales, geometry, recipe["out-dtype"])}

    def dimensions(self, recipe: Recipe, inputs: Specs) -> Recipe:
        return mx_dimensions(inputs["data"].shape, recipe["axis"]) | amax_argument(recipe)

    def plan(self, row: Mapping[str, str]) -> Plan:
        is_mx = row["scaling"] == "mx"
        kernels = [
            {"scaling": row["scaling"], "dtype": dtype, "out-dtype": out}
            for dtype in (ELEMENT_FORMATS if is_mx else ["e2m1"])
            for out in VALUE_FORMATS
        ]
        return Plan(kernels, _MX_SITUATIONS if is_mx else _NVFP4_SITUATIONS)

    @np.errstate(all="ignore")
    def story(self, case: Case, output: str, index: int) -> list[tuple[str, str]]:
        codes, scheme = case.inputs["data"], _scheme(case.recipe)
        blocking = scheme.blocking(codes.shape)
        code: Array = codes.codes().reshape(-1)[index : index + 1]
        scale = blocking.gather(case.inputs["scale"].bits, scheme.layout).reshape(-1)[
            blocking.block_of(np.array(index))
        ]
        factor = (
            nvfp4.decode_factors(_amax(case.recipe)) if scheme.scaling == "nvfp4" else E8M0_VALUES
        )[scale]
        value = decode(code, codes.dtype)[0]
        return [
            ("code", f"0x{code[0]:02x} = {value:g} in {codes.dtype}"),
            ("scale", f"0x{scale:02x}, a factor of {factor:.9g}"),
            (
                "product",
                f"{value * factor:.9g} in fp32, rounded to nearest even in "
                f"{case.recipe['out-dtype']}",
            ),
        ]
