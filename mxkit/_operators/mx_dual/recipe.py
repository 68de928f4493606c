"""The options of `mx-dual`."""

from dataclasses import dataclass

from mxkit._errors import MxkitError
from mxkit._golden.mx_dual import TILE, Sharing
from mxkit._operators.mx.recipe import BlockRecipe
from mxkit._options.option import choice
from mxkit._options.record import setting
from mxkit._wording import spell


@dataclass(frozen=True)
class DualRecipe(BlockRecipe):
    sharing: Sharing = setting(choice("scaling", Sharing, "which elements share a scale"))

    def check(self) -> None:
        super().check()
        if self.sharing is Sharing.TILES and self.block_size != TILE:
            raise MxkitError(
                f"{spell('scaling', self.sharing)} goes with {spell('block-size', TILE)} only"
            )
