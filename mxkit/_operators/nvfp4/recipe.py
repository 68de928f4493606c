"""The options of `nvfp4`."""

import math
from dataclasses import dataclass, replace

from mxkit._errors import MxkitError
from mxkit._golden import nvfp4, scalings
from mxkit._golden.choices import Round
from mxkit._golden.conventions import Conventions
from mxkit._golden.formats import Format
from mxkit._golden.four_over_six import ScaleSearch, SearchError
from mxkit._golden.layouts import Layout, PadByte
from mxkit._golden.nvfp4 import Amax, AmaxFrom, BlockShape, Outputs, Rotation
from mxkit._options import common
from mxkit._options.conventions import options_for
from mxkit._options.option import Option, choice, fp32, golden_only, normalized, optional_choice
from mxkit._options.record import Record, Settings, departures, setting
from mxkit._wording import listed, spell, spell_all


def amax_option(*words: AmaxFrom) -> Option[Amax]:
    """One of `words`, the first by default, or a number, which may be Inf."""
    named: dict[str, Amax] = {str(word): word for word in words}

    def convert(value: object) -> Amax:
        if (known := (named | {"inf": math.inf}).get(normalized(value))) is not None:
            return known
        try:
            return fp32(0)(value)
        except ValueError:
            raise ValueError(listed([*words, "a number that is not negative"])) from None

    meanings = "; ".join(f"{word}: {word.description}" for word in words)
    text = (
        f"the largest magnitude, which sets NVFP4's tensor scale: a number, or a word. {meanings}"
    )
    return Option("amax", words[0], text, convert=convert)


BLOCK_SHAPE = choice("scaling", BlockShape, "which elements share a block scale")
ROUND = replace(
    common.round_option(Round.RINT, Round.STOCHASTIC, Round.AWAY, Round.TIES_ZERO, Round.TRUNC),
    golden_only_values=(Round.AWAY, Round.TIES_ZERO, Round.TRUNC),
)
ROTATE = optional_choice("rotate", Rotation, "what is done before the columnwise output is made")
SCALE_SEARCH = golden_only(choice("scale-search", ScaleSearch, "how a block's scale is chosen"))
SEARCH_ERROR = golden_only(choice("search-error", SearchError, "what that search makes least"))


@dataclass(frozen=True)
class Nvfp4Recipe(nvfp4.Recipe, Record):
    in_dtype: Format = setting(common.IN_DTYPE)
    block_shape: BlockShape = setting(BLOCK_SHAPE)
    outputs: Outputs = setting(choice("outputs", Outputs, "what is quantised"))
    amax: Amax = setting(amax_option(AmaxFrom.AUTO, AmaxFrom.NONE))
    round: Round = setting(ROUND)
    seed: int = setting(common.SEED)
    scale_layout: Layout = setting(common.layout_option(scalings.NVFP4))
    conventions: Conventions = departures(options_for(scalings.NVFP4))
    pad_byte: PadByte = setting(common.PAD_BYTE)
    tensor_multiplier: float | None = setting(golden_only(common.TENSOR_MULTIPLIER))
    tensor_divisor: float | None = setting(common.TENSOR_DIVISOR)
    rotate: Rotation | None = setting(ROTATE)
    scale_search: ScaleSearch = setting(SCALE_SEARCH)
    search_error: SearchError = setting(SEARCH_ERROR)
    scale_max: int = setting(common.SCALE_MAX)

    def check(self) -> None:
        has_amax = not isinstance(self.amax, AmaxFrom)
        common.check_one_tensor_scale(self.tensor_multiplier, self.tensor_divisor, has_amax)
        if self.rotate and self.outputs is Outputs.ROWWISE:
            raise MxkitError(
                f"{spell(ROTATE.name)} changes only the columnwise output, which "
                f"{spell('outputs', self.outputs)} leaves out"
            )
        if self.rotate and (self.tensor_multiplier or self.tensor_divisor):
            raise MxkitError(f"a stored tensor scale does not go with {spell(ROTATE.name)}")
        self._check_search()

    def _check_search(self) -> None:
        search = spell(SCALE_SEARCH.name, ScaleSearch.FOUR_OVER_SIX)
        if not self.search:
            for option in (SEARCH_ERROR, common.SCALE_MAX):
                if self.settings()[option.name] != option.default:
                    raise MxkitError(f"{spell(option.name)} goes with {search} only")
            return
        others: Settings = {each.aspect: each for each in self.conventions if each.arithmetic}
        others |= (
            {BLOCK_SHAPE.name: self.block_shape} if self.block_shape is BlockShape.TILE else {}
        )
        others |= {ROUND.name: self.round} if self.round is Round.STOCHASTIC else {}
        if others:
            raise MxkitError(f"{search} does not go with {spell_all(others)}")
