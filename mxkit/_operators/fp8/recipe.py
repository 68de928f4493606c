"""The options of `fp8-cast` and `fp8-dot`."""

from dataclasses import dataclass

from mxkit._golden import scalings
from mxkit._golden.choices import Choice, Round
from mxkit._golden.conventions import Conventions
from mxkit._golden.formats import FORMATS, Format
from mxkit._golden.product import Epilogue, Product, Sizes
from mxkit._golden.quantized import Quantized, Scheme, per_tensor
from mxkit._golden.tensor import Specs, Tensors
from mxkit._options import common
from mxkit._options.conventions import options_for
from mxkit._options.nan_code import NAN_CODE, check_nan_code
from mxkit._options.option import Option, choice, golden_only, number, whole
from mxkit._options.record import Record, departures, setting


class Genre(Choice):
    OCP = "ocp", "e4m3, and e5m2 for gradients"
    NANOO = "nanoo", "e4m3fnuz, and e5m2fnuz for gradients"


_FORMATS = {Genre.OCP: ("e4m3", "e5m2"), Genre.NANOO: ("e4m3fnuz", "e5m2fnuz")}
GENRE = choice("genre", Genre, "which family of FP8 formats")
GRADIENT = Option(
    "gradient", False, "the first input is a gradient, and gets the format with 5 exponent bits"
)
HISTORY_LENGTH = number(
    "history-length", 1024, whole(1, 1 << 20), "how many earlier steps' maxima set the scale"
)
ROUND = golden_only(common.round_option(Round.RINT, Round.AWAY, Round.TIES_ZERO, Round.TRUNC))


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
    conventions: Conventions = departures(options_for(scalings.TENSOR))
    nan_code: int | None = setting(NAN_CODE)

    def check(self) -> None:
        check_nan_code(self.nan_code, self.scheme(self.casts[0]).dtype)

    @property
    def casts(self) -> tuple[Cast, ...]:
        return (Cast("data", "data", "scale", "history"),)

    def scheme(self, which: Cast) -> Scheme:
        forward, backward = _FORMATS[self.genre]
        name = backward if self.gradient and which.may_be_gradient else forward
        return Scheme(scalings.TENSOR, FORMATS[name])

    def nan_code_of(self, which: Cast) -> int | None:
        return self.nan_code if which.codes == "data" else None

    def result(self, which: Cast, outputs: Tensors) -> Quantized:
        scale = float(outputs[which.scale].values()[0])
        return per_tensor(outputs[which.codes], self.scheme(which), scale)


@dataclass(frozen=True)
class DotRecipe(CastRecipe):
    out_dtype: Format = setting(common.OUT_DTYPE)

    def check(self) -> None:
        check_nan_code(self.nan_code, self.out_dtype)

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
