"""Per-tensor FP8 with delayed scaling: one cast, and a product of two."""

from dataclasses import dataclass, replace

import numpy as np

from mxkit._golden import common_options as common
from mxkit._golden.cast import cast
from mxkit._golden.choices import Choice, Round, Scaling
from mxkit._golden.chunks import chunks
from mxkit._golden.conventions import Conventions, adjust_scaled, casting_of, options_for
from mxkit._golden.formats import FORMATS, Array, Format, decode
from mxkit._golden.options import Option, choice, number, whole
from mxkit._golden.product import Epilogue, Product, Sizes, multiply
from mxkit._golden.quantized import Quantized, Scheme, code_tensor, per_tensor
from mxkit._golden.records import Record, departures, setting
from mxkit._golden.tensor import SCALAR, Spec, Specs, Tensor, Tensors, specs_of


class Genre(Choice):
    OCP = "ocp", "e4m3, and e5m2 for gradients"
    NANOO = "nanoo", "e4m3fnuz, and e5m2fnuz for gradients"


_FORMATS = {Genre.OCP: ("e4m3", "e5m2"), Genre.NANOO: ("e4m3fnuz", "e5m2fnuz")}

GENRE = choice("genre", Genre, "which FP8 formats")
GRADIENT = Option("gradient", False, "give the first operand the format for gradients")
HISTORY_LENGTH = number(
    "history-length", 1024, whole(1, 1 << 20), "how many earlier maxima set the scale"
)
ROUND = replace(
    common.round_option(Round.RINT, Round.AWAY, Round.TIES_ZERO, Round.TRUNC), foreign=True
)


@dataclass(frozen=True)
class Cast:
    """One cast tensor's names. Its scale and history are both inputs and outputs."""

    values: str
    codes: str
    scale: str
    history: str
    may_be_gradient: bool = True


@dataclass(frozen=True)
class CastRecipe(Record):
    in_dtype: Format = setting(common.IN_DTYPE)
    genre: Genre = setting(GENRE)
    gradient: bool = setting(GRADIENT)
    history_length: int = setting(HISTORY_LENGTH)
    round: Round = setting(ROUND)
    conventions: Conventions = departures(options_for(Scaling.TENSOR))

    @property
    def casts(self) -> tuple[Cast, ...]:
        return (Cast("data", "data", "scale", "history"),)

    def scheme(self, which: Cast) -> Scheme:
        forward, backward = _FORMATS[self.genre]
        name = backward if self.gradient and which.may_be_gradient else forward
        return Scheme(Scaling.TENSOR, FORMATS[name])

    def result(self, which: Cast, outputs: Tensors) -> Quantized:
        scale = float(outputs[which.scale].values()[0])
        return per_tensor(outputs[which.codes], self.scheme(which), scale)


@dataclass(frozen=True)
class DotRecipe(CastRecipe):
    out_dtype: Format = setting(common.OUT_DTYPE)

    @property
    def casts(self) -> tuple[Cast, ...]:
        return (
            Cast("data", "a", "a_scale", "a_history"),
            Cast("b", "b", "b_scale", "b_history", may_be_gradient=False),
        )

    def sizes(self, inputs: Specs) -> Sizes:
        a, b = (inputs[each.values].shape for each in self.casts)
        return Sizes.of(a, b)

    def product(self, outputs: Tensors) -> Product:
        a, b = (self.result(each, outputs) for each in self.casts)
        return Product.of(a, b, Epilogue(self.out_dtype))


@np.errstate(all="ignore")
def quotients(
    bits: Array, dtype: str, scale: float | Array, conventions: Conventions = ()
) -> Array:
    """The fp32 values that are rounded to codes."""
    values, divisor = decode(bits, dtype), np.asarray(scale, np.float32)
    divide = next((each.quotients for each in conventions if each.quotients), None)
    scaled = divide(values, divisor, FORMATS[dtype]) if divide else values / divisor
    return adjust_scaled(scaled, divisor, conventions)


def quantize(
    tensor: Tensor,
    scheme: Scheme,
    scale: float,
    rounding: Round = Round.RINT,
    conventions: Conventions = (),
) -> Quantized:
    source, casting = tensor.bits.reshape(-1), casting_of(rounding, conventions)
    codes = np.empty(source.size, np.uint8)
    for part in chunks(source.size):
        scaled = quotients(source[part], tensor.dtype, scale, conventions)
        codes[part] = cast(scaled, scheme.dtype, casting)
    return per_tensor(Tensor.of(codes, scheme.dtype.name, tensor.shape), scheme, scale)


def sets_scale(recent: float) -> bool:
    """Whether a history with this largest entry is used, or the old scale is kept."""
    return 0 < recent < np.inf


@np.errstate(all="ignore")
def next_scale(scale: Array, history: Array, fmt: Format) -> Array:
    one, recent = np.ones(1, np.float32), history.max()
    return np.asarray(
        one / (np.float32(fmt.largest) / recent if sets_scale(recent) else one / scale)
    )


@np.errstate(all="ignore")
def _step(which: Cast, recipe: CastRecipe, inputs: Tensors) -> Tensors:
    scheme = recipe.scheme(which)
    tensor, history = inputs[which.values], inputs[which.history].values()
    scale = next_scale(inputs[which.scale].values(), history, scheme.dtype)
    source = tensor.bits.reshape(-1)
    maxima = [np.abs(decode(source[part], tensor.dtype)).max() for part in chunks(source.size)]
    rotated = np.roll(history, -1)
    rotated[0] = np.max(maxima)
    codes = quantize(tensor, scheme, float(scale[0]), recipe.round, recipe.conventions)
    return {
        which.codes: code_tensor(codes),
        which.scale: Tensor.from_values(scale, "fp32"),
        which.history: Tensor.from_values(rotated, "fp32"),
    }


def cast_specs(recipe: CastRecipe, inputs: Specs) -> Specs:
    specs = {}
    for each in recipe.casts:
        specs[each.codes] = recipe.scheme(each).code_spec(inputs[each.values].shape)
        specs |= {each.scale: SCALAR, each.history: Spec("fp32", (recipe.history_length,))}
    return specs


def cast_outputs(recipe: CastRecipe, inputs: Tensors) -> Tensors:
    steps = (_step(each, recipe, inputs) for each in recipe.casts)
    return {name: tensor for step in steps for name, tensor in step.items()}


def dot_specs(recipe: DotRecipe, inputs: Specs) -> Specs:
    return recipe.sizes(inputs).output_specs(recipe.out_dtype) | cast_specs(recipe, inputs)


def dot_outputs(recipe: DotRecipe, inputs: Tensors) -> Tensors:
    casts = cast_outputs(recipe, inputs)
    return multiply(recipe.product(casts), recipe.sizes(specs_of(inputs)).result) | casts
