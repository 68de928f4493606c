"""What a device serves: limits that the runner's cases are fitted to, and the file that says so."""

import math
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mxkit._errors import MxkitError
from mxkit._gen.generate import own_options
from mxkit._gen.registry import all_operators
from mxkit._golden.blocks import round_up
from mxkit._golden.tensor import Shape, shape_text
from mxkit._operators.common.operator import Operator, Recipe, Unit
from mxkit._operators.common.request import COMMON_OPTIONS, SHAPE
from mxkit._options.option import Option, normalized, path_option
from mxkit._options.record import Record, setting
from mxkit._wording import spell

DEVICE = path_option("device", "a TOML file with the options that your device supports")
WHOLE_BLOCKS = Option(
    "whole-blocks", False, "the device takes only whole blocks, so shapes are rounded to them"
)
_MAX_SHAPE = replace(
    SHAPE,
    name="max-shape",
    help="the largest shape that the device takes, as ROWSxCOLUMNS or MxNxK",
)
_LARGEST_FILE = 1 << 16


class Unserved(MxkitError):
    """A case that breaks a limit, and cannot be fitted to it."""


def whole_block(operator: Operator[Any], recipe: Recipe, shape: Shape, axis: int) -> int:
    """How many elements a block spans along this axis, however short the axis is."""
    return operator.grain(recipe, (1 << 16,) * len(shape), axis)


@dataclass(frozen=True)
class Limits(Record):
    whole_blocks: bool = setting(WHOLE_BLOCKS)
    max_shape: Shape | None = setting(_MAX_SHAPE)

    def _room(self, operator: Operator[Any], shape: Shape) -> tuple[list[float], list[int]]:
        """The limits, and for each axis which of them it counts against."""
        is_product = operator.unit is Unit.MULTIPLY_ADD
        rank, form = (3, "MxNxK") if is_product else (2, "ROWSxCOLUMNS")
        if self.max_shape is not None and len(self.max_shape) != rank:
            raise MxkitError(f"{spell(_MAX_SHAPE.name)} must be {form} for {operator.name}")
        if is_product and len(shape) != rank:
            raise MxkitError(f"{spell(SHAPE.name)} must be {form} for {operator.name}")
        limit_of = [0, 1, 2] if is_product else [0] * (len(shape) - 1) + [1]
        return list(self.max_shape or [math.inf] * rank), limit_of

    def fitted(self, operator: Operator[Any], recipe: Recipe, shape: Shape) -> Shape:
        """The nearest shape that the device serves."""
        room, limit_of = self._room(operator, shape)
        blocks = [1] * len(shape)
        if self.whole_blocks or operator.takes_only_whole_blocks(recipe):
            # Where blocks span all the rows together, the innermost of their axes can hold them.
            found = ((at, whole_block(operator, recipe, shape, at)) for at in range(len(shape)))
            for at, size in {limit_of[at]: (at, size) for at, size in found if size > 1}.values():
                blocks[at] = size
        fitted = list(shape)
        for at in sorted(range(len(shape)), key=lambda at: (-blocks[at], -at)):
            block, limit = blocks[at], limit_of[at]
            if room[limit] < block:
                raise Unserved(f"{spell(_MAX_SHAPE.name)} has no room for a block of {block}")
            fitted[at] = int(min(round_up(shape[at], block), room[limit])) // block * block
            room[limit] /= fitted[at]
        return tuple(fitted)

    def check_shape(self, operator: Operator[Any], recipe: Recipe, shape: Shape) -> None:
        """Refuses one that is not the runner's to change."""
        if (fitted := self.fitted(operator, recipe, shape)) != shape:
            raise Unserved(
                f"the device does not support {shape_text(shape)}; the nearest shape that it "
                f"supports is {shape_text(fitted)}"
            )


NO_LIMITS = Limits()


def _declarable() -> Iterable[str]:
    """No file and no command, so that reading someone's declaration is harmless."""
    yield from ("op", "type", "pe", *(each.name for each in (*Limits.options(), *COMMON_OPTIONS)))
    for operator in all_operators().values():
        sources = {source.name for source in operator.sources}
        yield from (each.name for each in own_options(operator) if each.name not in sources)


def read_declaration(path: Path) -> dict[str, object]:
    """By option name."""
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise MxkitError(f"{path} is over {_LARGEST_FILE} bytes, too large for a device file")
    try:
        table = tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise MxkitError(f"{path} is not TOML in UTF-8: {error}") from None
    declared: dict[str, object] = {}
    known = set(_declarable())
    for key, value in table.items():
        if (name := normalized(key)) not in known or isinstance(value, dict):
            raise MxkitError(
                f"{path}: a device cannot declare {key!r}; it takes op, type, pe, whole-blocks, "
                "max-shape, and those of gen's options that name no file"
            )
        if name in declared:
            raise MxkitError(f"{path} gives {name} twice")
        declared[name] = value
    return declared
