"""The options of `mx-quant`."""

from dataclasses import dataclass, replace
from typing import Self

from mxkit._errors import MxkitError
from mxkit._golden import mx, mx_groups, scalings
from mxkit._golden.choices import Round
from mxkit._golden.conventions import Conventions, split_nibbles
from mxkit._golden.formats import Format, formats_of_width
from mxkit._golden.layouts import Layout, PadByte
from mxkit._golden.mx import NanFill
from mxkit._golden.rules import PARAMETERS, RULES, Rule
from mxkit._golden.tensor import Shape, shape_text
from mxkit._options import common
from mxkit._options.conventions import options_for
from mxkit._options.groups import GROUP_ENDS, PerExpert
from mxkit._options.nan_code import NAN_CODE, check_nan_code
from mxkit._options.option import Given, choice
from mxkit._options.record import Record, Settings, all_of, departures, setting
from mxkit._wording import listed, spell

ROUND = replace(
    common.round_option(Round.RINT, Round.AWAY, Round.FLOOR, Round.TIES_ZERO, Round.TRUNC),
    golden_only_values=(Round.TIES_ZERO, Round.TRUNC),
)
NAN_FILL = choice("nan-fill", NanFill, "what the elements of a block with an Inf or a NaN become")
ROW_GROUPS = replace(
    GROUP_ENDS,
    help="for a mixture of experts: the row at which each group ends; each is a tensor of its own",
)


def kernel_roundings(bits: int) -> tuple[Round, ...]:
    """Those that the built-in kernels have, for elements of this width."""
    return (Round.RINT, Round.AWAY, Round.FLOOR) if bits == 4 else (Round.RINT,)


@dataclass(frozen=True)
class BlockRecipe(mx.Recipe, Record):
    """What `mx-quant` and `mx-dual` share."""

    algo: Rule = setting(choice("algo", RULES.values(), "the rule that gives a block its scale"))
    dtype: Format = setting(common.DTYPE)
    in_dtype: Format = setting(common.IN_DTYPE)
    block_size: int = setting(common.BLOCK_SIZE)
    round: Round = setting(ROUND)
    scale_layout: Layout = setting(common.layout_option(scalings.MX))
    nan_fill: NanFill = setting(NAN_FILL)
    parameters: tuple[float, ...] = all_of(list(map(common.parameter_option, PARAMETERS)))
    conventions: Conventions = departures(options_for(scalings.MX))
    pad_byte: PadByte = setting(common.PAD_BYTE)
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


@dataclass(frozen=True)
class MxRecipe(BlockRecipe):
    axis: int = setting(common.AXIS)
    group_ends: PerExpert[int] | None = setting(ROW_GROUPS)

    @classmethod
    def parse(cls, given: Given) -> Self:
        """Groups have one layout for each direction."""
        if ROW_GROUPS.name in given:
            given = {
                "scale-layout": mx_groups.layout_of(_runs_down(common.AXIS.within(given))),
                **given,
            }
        return super().parse(given)

    def check(self) -> None:
        super().check()
        if not self.group_ends:
            return
        groups, layout = spell(ROW_GROUPS.name), mx_groups.layout_of(_runs_down(self.axis))
        if self.block_size != mx_groups.BLOCK:
            raise MxkitError(f"{groups} goes with {spell('block-size', mx_groups.BLOCK)} only")
        if self.scale_layout is not layout:
            raise MxkitError(
                f"with {groups} and {spell('axis', self.axis)} the scale layout is {layout}, not "
                f"{self.scale_layout}"
            )
        if _runs_down(self.axis) and any(
            each.nibbles is split_nibbles for each in self.conventions
        ):
            raise MxkitError(f"{groups} has no split nibbles where blocks run down the columns")

    def grouping(self, shape: Shape) -> mx_groups.Grouping | None:
        if not self.group_ends:
            return None
        ends, groups = self.group_ends.values, spell(ROW_GROUPS.name)
        if len(shape) != 2 or not -2 <= self.axis < 2:
            raise MxkitError(
                f"{groups} takes a matrix and one of its axes, not {shape_text(shape)}"
            )
        if ends[-1] != shape[0]:
            raise MxkitError(f"{groups} ends at {ends[-1]}, but the input has {shape[0]} rows")
        return mx_groups.Grouping(shape, ends, _runs_down(self.axis))


def _runs_down(axis: int) -> bool:
    return axis in (0, -2)
