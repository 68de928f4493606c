"""`--op fp8-cast` and `--op fp8-dot`."""

from collections.abc import Mapping

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden import delayed, matmul, patterns
from mxkit._golden.formats import FORMATS, VALUE_FORMATS, Array, decode
from mxkit._golden.tensor import Spec, Tensor
from mxkit._operators import options as opt
from mxkit._operators.base import Operator, Plan, matrix_dimensions
from mxkit._operators.case import Case, Recipe, Specs, Tensors
from mxkit._operators.matmul import product_story
from mxkit._operators.operands import operand_values, product_shape, stored_operand
from mxkit._operators.quantized import agree, holds_codes
from mxkit._operators.request import Request

_GENRE = opt.choice("genre", delayed.GENRES, "which pair of FP8 formats")
_GRADIENT = opt.Option("gradient", False, opt.flag, "give the first operand the gradient format")
_HISTORY_LENGTH = opt.Option(
    "history-length", 1024, opt.whole(1, 1 << 20), "entries in the amax history"
)
_GENERATE_STATE = opt.Option(
    "generate-state", False, opt.flag, "start from a generated state, not a fresh one"
)
_OPTIONS = (opt.IN_DTYPE, _GENRE, _GRADIENT, _HISTORY_LENGTH)
_KERNELS: list[Recipe] = [
    {"genre": genre, "gradient": gradient, "in-dtype": in_dtype}
    for genre in delayed.GENRES
    for gradient in (False, True)
    for in_dtype in VALUE_FORMATS
]
_STATES: list[Recipe] = [
    {"generate-state": True, "pattern": "normal"},
    {"pattern": "ties", "history-length": 1},
    {"generate-state": True, "pattern": "corners", "history-length": 2},
    {"generate-state": True, "pattern": "heavy-tailed", "history-length": 17},
]


def _format(recipe: Recipe, first: bool = True) -> str:
    return delayed.GENRES[recipe["genre"]][first and recipe["gradient"]]


def _state_specs(recipe: Recipe, prefix: str) -> Specs:
    return {
        f"{prefix}scale": Spec("fp32", (1,)),
        f"{prefix}history": Spec("fp32", (recipe["history-length"],)),
    }


def _start(
    operator: Operator, request: Request, prefixes: tuple[str, ...]
) -> tuple[Recipe, Tensors]:
    """The recipe, and the state before this step."""
    if "state" in request:
        request.forbid(("generate-state",), "--state gives the state")
        previous = request.case("state", operator.name)
        carried = {
            option.name: previous.recipe[option.name]
            for option in (_GENRE, _GRADIENT, _HISTORY_LENGTH)
        }
        agree(request, _HISTORY_LENGTH, carried["history-length"], "--state")
        recipe = operator.parse(carried | request.given)
        return recipe, {
            name: previous.golden[name]
            for prefix in prefixes
            for name in _state_specs(recipe, prefix)
        }
    recipe = operator.parse(request.given)
    random, length = patterns.seeded(request.seed, 2), recipe["history-length"]
    state = {}
    for prefix in prefixes:
        scale: Array = np.full(1, random.uniform(0.1, 2))
        history = np.asarray(random.uniform(0, 3, length))
        if not request.parsed(_GENERATE_STATE):
            scale, history = np.ones(1), np.zeros(length)
        state[f"{prefix}scale"] = Tensor.from_values(scale, "fp32")
        state[f"{prefix}history"] = Tensor.from_values(history, "fp32")
    return recipe, state


def _step(inputs: Tensors, source: str, prefix: str, dtype: str) -> tuple[Tensor, Tensors]:
    codes, scale, history = delayed.step(
        inputs[source], inputs[f"{prefix}scale"], inputs[f"{prefix}history"], dtype
    )
    return codes, {f"{prefix}scale": scale, f"{prefix}history": history}


@np.errstate(all="ignore")
def _cast_story(
    case: Case, source: str, prefix: str, output: str, index: int, dtype: str
) -> list[tuple[str, str]]:
    if output.endswith("history"):
        return [
            (
                "history",
                "slot 0 is this step's amax; the others are the old history rotated left by one",
            )
        ]
    recent, scale = (
        case.inputs[f"{prefix}history"].values().max(),
        case.golden[f"{prefix}scale"].values()[0],
    )
    how = (
        f"1 / ({FORMATS[dtype].largest:g} / {recent:.9g})"
        if 0 < recent < np.inf
        else "1 / (1 / the old scale)"
    )
    steps = [("history", f"its largest entry is {recent:.9g}"), ("scale", f"{how} = {scale:.9g}")]
    if output.endswith("scale"):
        return steps
    tensor = case.inputs[source]
    value = decode(tensor.bits.reshape(-1)[index : index + 1], tensor.dtype)[0]
    return [
        ("input", f"{value:.9g}"),
        *steps,
        ("scaled", f"{value / scale:.9g}, rounded to nearest even in {dtype}"),
    ]


class Fp8Cast(Operator):
    name = "fp8-cast"
    sources = ("input", "state")
    options = _OPTIONS
    stimuli = (_GENERATE_STATE,)

    def prepare(self, request: Request) -> tuple[Recipe, Tensors]:
        recipe, state = _start(self, request, ("",))
        tensor = request.main_input(
            -1,
            lambda in_dtype: patterns.target_for(in_dtype, _format(recipe), 32, binades=8),
            "finite",
        )
        return recipe | {"in-dtype": tensor.dtype}, {"data": tensor} | state

    def outputs(self, recipe: Recipe, inputs: Specs) -> Specs:
        return {"data": Spec(_format(recipe), inputs["data"].shape)} | _state_specs(recipe, "")

    def golden(self, recipe: Recipe, inputs: Tensors) -> Tensors:
        codes, state = _step(inputs, "data", "", _format(recipe))
        return {"data": codes} | state

    def dimensions(self, recipe: Recipe, inputs: Specs) -> Recipe:
        return matrix_dimensions(inputs["data"].shape)

    def plan(self, row: Mapping[str, str]) -> Plan:
        shapes = [(33, 70), (16, 256), (3, 5, 301), (1, 3)]
        return Plan(
            _KERNELS,
            [{"shape": shape} | state for shape, state in zip(shapes, _STATES, strict=True)],
        )

    def story(self, case: Case, output: str, index: int) -> list[tuple[str, str]]:
        return _cast_story(case, "data", "", output, index, _format(case.recipe))

    @np.errstate(all="ignore")
    def restored(self, case: Case) -> Array:
        return np.asarray(case.golden["data"].values() * case.golden["scale"].values())


def dot_product(recipe: Recipe, outputs: Tensors) -> matmul.Product:
    scale_a, scale_b = (float(outputs[f"{side}_scale"].values()[0]) for side in "ab")
    return matmul.Product(
        outputs["a"].values(),
        outputs["b"].values(),
        recipe["out-dtype"],
        scale_a=scale_a,
        scale_b=scale_b,
    )


class Fp8Dot(Operator):
    name = "fp8-dot"
    sources = ("a", "b", "state")
    options = (*_OPTIONS, opt.OUT_DTYPE)
    stimuli = (_GENERATE_STATE,)

    def prepare(self, request: Request) -> tuple[Recipe, Tensors]:
        recipe, state = _start(self, request, ("a_", "b_"))
        operands = []
        for side in "ab":
            stored = stored_operand(request, side, _format(recipe, side == "a"))
            if side in request and holds_codes(stored) and not request.in_dtype:
                raise MxkitError(
                    f"--{side} must hold values: give --in-dtype, or take codes to --op matmul"
                )
            operands.append(operand_values(request, side, stored))
        # The kernel takes one input type, and fp32 holds them all exactly.
        dtype = operands[0].dtype if operands[0].dtype == operands[1].dtype else "fp32"
        inputs = {"data": operands[0].converted(dtype), "b": operands[1].converted(dtype)}
        product_shape(recipe, {name: tensor.spec for name, tensor in inputs.items()})
        return recipe | {"in-dtype": dtype}, inputs | state

    def outputs(self, recipe: Recipe, inputs: Specs) -> Specs:
        m, n, k = product_shape(recipe, inputs)
        return (
            {"data": Spec(recipe["out-dtype"], (m, n)), "amax": Spec("fp32", (1,))}
            | {"a": Spec(_format(recipe), (m, k))}
            | _state_specs(recipe, "a_")
            | {"b": Spec(_format(recipe, first=False), (n, k))}
            | _state_specs(recipe, "b_")
        )

    def golden(self, recipe: Recipe, inputs: Tensors) -> Tensors:
        outputs: Tensors = {}
        for side, source in (("a", "data"), ("b", "b")):
            codes, state = _step(inputs, source, f"{side}_", _format(recipe, side == "a"))
            outputs |= {side: codes} | state
        return matmul.multiply(dot_product(recipe, outputs)) | outputs

    def dimensions(self, recipe: Recipe, inputs: Specs) -> Recipe:
        return dict(zip("mnk", product_shape(recipe, inputs), strict=True))

    def plan(self, row: Mapping[str, str]) -> Plan:
        results = list(VALUE_FORMATS)
        kernels = [
            kernel | {"out-dtype": results[(index + index // 3) % 3]}
            for index, kernel in enumerate(_KERNELS)
        ]
        shapes = [(9, 37, 70), (1, 70, 33), (7, 5, 64), (1, 1, 1)]
        return Plan(
            kernels,
            [{"shape": shape} | state for shape, state in zip(shapes, _STATES, strict=True)],
        )

    def story(self, case: Case, output: str, index: int) -> list[tuple[str, str]]:
        if output in ("data", "amax"):
            return (
                product_story(dot_product(case.recipe, case.golden), index)
                if output == "data"
                else []
            )
        side = output[0]
        return _cast_story(
            case,
            "data" if side == "a" else "b",
            f"{side}_",
            output,
            index,
            _format(case.recipe, side == "a"),
        )
