"""`--op matmul`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden import matmul, patterns
from mxkit._golden.formats import (
    ELEMENT_FORMATS,
    FORMATS,
    VALUE_FORMATS,
    Array,
    decode,
    formats_of_width,
)
from mxkit._golden.tensor import Spec, Tensor, shape_text
from mxkit._operators import options as opt
from mxkit._operators.base import Operator, Plan
from mxkit._operators.case import Case, Recipe, Specs, Tensors, as_fields
from mxkit._operators.operands import OPERAND_NAMES, product_shape, read_operand, scheme_of
from mxkit._operators.quantized import (
    ALL_LAYOUTS,
    Quantized,
    agree,
    check_block_scaled,
    default_layout,
)
from mxkit._operators.request import Request

_SCALING = opt.choice("scaling", ("tensor", "mx", "nvfp4"), "what shares a scale")
_GENERATE_BIAS = opt.Option("generate-bias", False, opt.flag, "add a generated bias")
_FACTORS = ("alpha", "beta", "scale-a", "scale-b", "scale-c", "scale-d")
_RESULT_TYPES = (*VALUE_FORMATS, *formats_of_width(8))

_SITUATIONS: list[Recipe] = [
    {"shape": (15, 37, 70)},
    {
        "shape": (1, 70, 96),
        "alpha": 0.3,
        "beta": -1.5,
        "scale-c": 0.7,
        "scale-d": 0.11,
        "generate-bias": True,
    },
    {"shape": (14, 1, 33), "beta": 1.0, "pattern": "heavy-tailed"},
    {"shape": (7, 133, 5), "generate-bias": True, "pattern": "finite"},
    {"shape": (6, 16, 64), "pattern": "corners", "beta": 2.0},
    {"shape": (1, 1, 1)},
]
_SCALING_SITUATIONS: dict[str, list[Recipe]] = {
    "tensor": [{"scale-a": 0.013, "scale-b": 3.0}, {"b-kernel": "nontail"}],
    "mx": [
        {"a-scale-layout": "swizzled", "b-scale-layout": "interleaved", "b-kernel": "nontail"},
        {
            "a-scale-layout": "dense",
            "b-scale-layout": "swizzled",
            "a-kernel": "nontail",
            "block-size": 64,
        },
    ],
    "nvfp4": [{"a-scale-layout": "swizzled", "b-scale-layout": "dense"}],
}


def _operand_options(side: str) -> tuple[opt.Option, ...]:
    name = side.upper()
    return (
        opt.type_choice(f"{side}-dtype", ELEMENT_FORMATS, f"{name}'s element format"),
        opt.choice(f"{side}-scale-layout", ALL_LAYOUTS, f"where {name}'s block scales are"),
        opt.choice(
            f"{side}-kernel", ("tail", "nontail"), f"nontail: {name} is stored with K first"
        ),
    )


def _by_lines(tensor: Tensor, kernel: str) -> Array:
    values = tensor.values()
    return values.T if kernel == "nontail" else values


def product_of(recipe: Recipe, inputs: Tensors) -> matmul.Product:
    operands, scales = [], []
    for side, (data, scale) in OPERAND_NAMES.items():
        operands.append(_by_lines(inputs[data], recipe[f"{side}-kernel"]))
        if recipe["scaling"] != "tensor":
            scheme = scheme_of(recipe, side)
            blocking = scheme.blocking(inputs[data].shape)
            dense = blocking.gather(inputs[scale].bits, scheme.layout).swapaxes(1, 2)
            scales.append(decode(dense.reshape(-1, blocking.blocks), inputs[scale].dtype))
    addends = {name: inputs[name].values() for name in ("c", "bias") if name in inputs}
    fields = as_fields({name: recipe[name] for name in (*_FACTORS, "out-dtype")}) | addends
    product = matmul.Product(operands[0], operands[1], **fields)
    return (
        replace(product, block_scales=(scales[0], scales[1]), block_size=blocking.block)
        if scales
        else product
    )


@np.errstate(all="ignore")
def product_story(product: matmul.Product, index: int) -> list[tuple[str, str]]:
    row, column = divmod(index, len(product.b))
    m, n = slice(row, row + 1), slice(column, column + 1)
    one = replace(
        product,
        a=product.a[m],
        b=product.b[n],
        block_scales=product.block_scales
        and (product.block_scales[0][m], product.block_scales[1][n]),
        c=None if product.c is None else product.c[m, n],
        bias=None if product.bias is None else product.bias[n],
    )
    order = f", in blocks of {one.block_size} under their scales" if one.block_scales else ""
    steps = [
        ("sum", f"{matmul.accumulate(one)[0, 0]:.9g}: {one.a.size} products in rising k{order}"),
        ("factors", f"alpha {one.alpha:.9g}, scale-a {one.scale_a:.9g}, scale-b {one.scale_b:.9g}"),
    ]
    if one.c is not None:
        steps.append(
            ("C", f"{one.c[0, 0]:.9g} times beta {one.beta:.9g} and scale-c {one.scale_c:.9g}")
        )
    if one.bias is not None:
        steps.append(("bias", f"{one.bias[0]:.9g}"))
    last = "" if one.out_dtype in VALUE_FORMATS else f" times scale-d {one.scale_d:.9g},"
    return [
        *steps,
        ("T", f"{matmul.unrounded_result(one)[0, 0]:.9g},{last} rounded to {one.out_dtype}"),
    ]


class Matmul(Operator):
    name = "matmul"
    sources = ("a", "b", "a-scales", "b-scales", "a-from", "b-from", "c", "bias")
    options = (
        _SCALING,
        *_operand_options("a"),
        *_operand_options("b"),
        opt.BLOCK_SIZE,
        opt.type_choice("out-dtype", _RESULT_TYPES, "result type"),
        *(
            opt.Option(name, float(name != "beta"), opt.fp32(), "a factor of the product")
            for name in _FACTORS
        ),
    )
    stimuli = (opt.IN_DTYPE, _GENERATE_BIAS)

    def parse(self, given: Mapping[str, object]) -> Recipe:
        scaling = _SCALING.parse(given.get("scaling", "tensor"))
        implied: Recipe = {f"{side}-scale-layout": default_layout(scaling) for side in "ab"}
        if scaling == "nvfp4":
            implied |= {"a-dtype": "e2m1", "b-dtype": "e2m1"}
        recipe = super().parse(implied | dict(given))
        for side in "ab":
            dtype = recipe[f"{side}-dtype"]
            if scaling != "tensor":
                check_block_scaled(scaling, dtype, recipe[f"{side}-scale-layout"])
            elif FORMATS[dtype].bits != 8:
                raise MxkitError(
                    f"--scaling tensor takes {opt.listed(formats_of_width(8))}; {dtype} needs "
                    "--scaling mx"
                )
            if scaling == "nvfp4" and recipe[f"{side}-kernel"] != "tail":
                raise MxkitError(
                    "NVFP4 blocks run along rows; use the columnwise output for a transposed "
                    "operand"
                )
        if scaling != "mx" and recipe["block-size"] != 32:
            raise MxkitError("--block-size goes with --scaling mx only")
        return recipe

    def _with_cases(self, request: Request) -> tuple[Request, dict[str, Quantized]]:
        """Operands that come from cases, and the request with what those imply."""
        taken = {}
        for side in "ab":
            if f"{side}-from" not in request:
                continue
            request.forbid((side, f"{side}-scales"), f"--{side}-from gives that operand")
            taken[side] = source = Quantized.from_case(
                request.case(f"{side}-from", "mx-quant", "nvfp4")
            )
            scheme, shape = source.scheme, source.codes.shape
            if len(shape) != 2:
                raise MxkitError(
                    f"--{side}-from is {shape_text(shape)}; an operand has two dimensions"
                )
            implied = {
                "scaling": scheme.scaling,
                "block-size": scheme.mx_block,
                f"{side}-dtype": scheme.dtype,
                f"{side}-scale-layout": scheme.layout,
                f"{side}-kernel": "tail" if scheme.axis % 2 else "nontail",
            }
            for option in self.options:
                if option.name in implied:
                    agree(request, option, implied[option.name], f"--{side}-from")
            request = Request(request.given | implied)
        return request, taken

    def prepare(self, request: Request) -> tuple[Recipe, Tensors]:
        request, taken = self._with_cases(request)
        recipe = self.parse(request.given)
        inputs: Tensors = {}
        for side in "ab":
            settled, tensors = read_operand(request, recipe, side, taken.get(side))
            recipe, inputs = self.parse(recipe | settled), inputs | tensors
        m, n, _ = product_shape(recipe, {name: tensor.spec for name, tensor in inputs.items()})
        c_dtype = recipe["out-dtype"] if recipe["out-dtype"] in VALUE_FORMATS else "bf16"
        if recipe["beta"] != 0:
            if "c" not in request and any(name in request for name in self.sources):
                raise MxkitError("--beta is not 0, so --c FILE is needed")
            inputs["c"] = self._addend(request, "c", Spec(c_dtype, (m, n)))
        if "bias" in request or request.parsed(_GENERATE_BIAS):
            inputs["bias"] = self._addend(request, "bias", Spec("fp32", (n,)))
        return recipe, inputs

    def _addend(self, request: Request, name: str, spec: Spec) -> Tensor:
        if name not in request:
            return Tensor.from_values(
                patterns.seeded(request.seed, 2 + len(spec.shape)).standard_normal(spec.shape),
                spec.dtype,
            )
        stored = request.reader.stored(request.given[name], spec, f"--{name}")
        if [size for size in stored.shape if size != 1] != [
            size for size in spec.shape if size != 1
        ]:
            raise MxkitError(
                f"--{name} is {shape_text(stored.shape)}, but the product needs "
                f"{shape_text(spec.shape)}"
            )
        if stored.dtype.startswith("uint") and (stored.dtype, spec.dtype) != ("uint16", "bf16"):
            raise MxkitError(f"--{name} holds integers; save it as floats")
        return request.reader.values(stored, spec.shape, spec.dtype, f"--{name}")

    def outputs(self, recipe: Recipe, inputs: Specs) -> Specs:
        m, n, _ = product_shape(recipe, inputs)
        return {"data": Spec(recipe["out-dtype"], (m, n)), "amax": Spec("fp32", (1,))}

    def golden(self, recipe: Recipe, inputs: Tensors) -> Tensors:
        return matmul.multiply(product_of(recipe, inputs))

    def dimensions(self, recipe: Recipe, inputs: Specs) -> Recipe:
        return dict(zip("mnk", product_shape(recipe, inputs), strict=True)) | {
            "bias": "bias" in inputs
        }

    def plan(self, row: Mapping[str, str]) -> Plan:
        scaling = row["scaling"]
        formats = {"tensor": formats_of_width(8), "mx": tuple(ELEMENT_FORMATS), "nvfp4": ("e2m1",)}[
            scaling
        ]
        kernels = [
            {
                "scaling": scaling,
                "a-dtype": formats[index % len(formats)],
                "b-dtype": formats[(index + index // 2) % len(formats)],
                "out-dtype": _RESULT_TYPES[index % len(_RESULT_TYPES)],
            }
            for index in range(max(len(formats), len(_RESULT_TYPES)))
        ]
        return Plan(
            kernels,
            _SITUATIONS + [_SITUATIONS[0] | extra for extra in _SCALING_SITUATIONS[scaling]],
        )

    def story(self, case: Case, output: str, index: int) -> list[tuple[str, str]]:
        if output == "amax":
            return [("amax", "the largest magnitude of T before it is rounded; NaN if any is")]
        return product_story(product_of(case.recipe, case.inputs), index)
