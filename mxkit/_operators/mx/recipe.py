"""The options of `mx-quant`."""

from dataclasses import dataclass, replace

from mxkit._errors import MxkitError
from mxkit._golden import mx, scalings
from mxkit._golden.choices import Round
from mxkit._golden.conventions import Conventions
from mxkit._golden.formats import Format, formats_of_width
from mxkit._golden.layouts import Layout
from mxkit._golden.mx import NanFill
from mxkit._golden.rules import PARAMETERS, RULES, Rule
from mxkit._options import common
from mxkit._options.conventions import options_for
from mxkit._options.nan_code import NAN_CODE, check_nan_code
from mxkit._options.option import choice
from mxkit._options.record import Record, Settings, all_of, departures, setting
from mxkit._wording import listed, spell

ROUND = replace(
    common.round_option(Round.RINT, Round.AWAY, Round.FLOOR, Round.TIES_ZERO, Round.TRUNC),
    golden_only_values=(Round.TIES_ZERO, Round.TRUNC),
)
NAN_FILL = choice("nan-fill", NanFill, "what the elements of a block with an Inf or a NaN become")


def kernel_roundings(bits: int) -> tuple[Round, ...]:
    """Those that the built-in kernels have, for elements of this width."""
    return (Round.RINT, Round.AWAY, Round.FLOOR) if bits == 4 else (Round.RINT,)


@dataclass(frozen=True)
class MxRecipe(mx.Recipe, Record):
    algo: Rule = setting(choice("algo", RULES.values(), "the rule that gives a block its scale"))
    dtype: Format = setting(common.DTYPE)
    in_dtype: Format = setting(common.IN_DTYPE)
    axis: int = setting(common.AXIS)
    block_size: int = setting(common.BLOCK_SIZE)
    round: Round = setting(ROUND)
    scale_layout: Layout = setting(common.layout_option(scalings.MX))
    nan_fill: NanFill = setting(NAN_FILL)
    parameters: tuple[float, ...] = all_of(list(map(common.parameter_option, PARAMETERS)))
    conventions: Conventions = departures(options_for(scalings.MX))
    pad_byte: int = setting(common.PAD_BYTE)
    nan_code: int | None = setting(NAN_CODE)

    def check(self) -> None:
        check_nan_code(self.nan_code, self.dtype)
        if self.algo.formats and not self.algo.takes(self.dtype):
            others = listed(rule for rule in RULES.values() if rule.takes(self.dtype))
            raise MxkitError(
                f"{spell('algo', self.algo)} takes {spell('dtype')} {listed(self.algo.formats)}; "
                f"{self.dtype} goes with {spell('algo')} {others}"
            )
        for parameter, value in zip(PARAMETERS, self.parameters, strict=True):
            if parameter is not self.algo.parameter and value != parameter.default:
                rule = next(each for each in RULES.values() if each.parameter is parameter)
                raise MxkitError(f"{spell(parameter.name)} goes with {spell('algo', rule)} only")
        packed = listed(formats_of_width(4))
        if self.dtype.bits != 4 and self.round is Round.FLOOR:
            raise MxkitError(
                f"{spell('round', self.round)} goes with {packed}; {self.dtype} takes rint, and in "
                "golden also away, ties-zero or trunc"
            )
        for each in self.conventions:
            if self.dtype.bits != 4 and each.nibbles:
                raise MxkitError(f"{spell(each.aspect)} goes with {packed} only")

    def golden_only_settings(self) -> Settings:
        has_rounding = self.round in kernel_roundings(self.dtype.bits)
        return super().golden_only_settings() | ({} if has_rounding else {"round": self.round})
