"""What the searches for MX and NVFP4 conventions share."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mxkit._golden.blocks import Blocking
from mxkit._golden.formats import Array
from mxkit._golden.tensor import Spec, Tensor
from mxkit._operators.base import Operator
from mxkit._operators.case import Recipe


@dataclass
class Findings:
    matches: list[Recipe] = field(default_factory=list)
    """Whole recipes that give exactly the dump."""
    nearest: Recipe | None = None


def choices_of(operator: Operator, *names: str) -> dict[str, tuple[Any, ...]]:
    return {option.name: option.choices for option in operator.options if option.name in names}


def combinations(choices: Mapping[str, Iterable[Any]]) -> Iterator[Recipe]:
    return (
        dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())
    )


def changes(recipe: Recipe, base: Recipe) -> Recipe:
    return {name: value for name, value in recipe.items() if value != base[name]}


def best(scored: Iterable[tuple[int, Recipe]], base: Recipe) -> Recipe:
    """The fewest errors, then the fewest changes."""
    return min(scored, key=lambda each: (each[0], len(changes(each[1], base))))[1]


@dataclass(frozen=True)
class ScaleReading:
    """A dump's scales, if they have this layout."""

    options: Recipe
    dense: list[Array]
    padding_errors: int

    def errors(self, expected: list[Array]) -> int:
        return self.padding_errors + sum(
            int(np.count_nonzero(ours != theirs))
            for ours, theirs in zip(expected, self.dense, strict=True)
        )


def read_scales(
    dumps: list[tuple[Blocking, Array]], layouts: Iterable[str]
) -> Iterator[ScaleReading]:
    """Each layout that the sizes allow. The padding's value is read off the dump."""
    for layout in layouts:
        if any(np.prod(blocking.scale_shape(layout)) != len(stored) for blocking, stored in dumps):
            continue
        padding = np.concatenate([stored[blocking.padding(layout)] for blocking, stored in dumps])
        options: Recipe = {"scale-layout": layout}
        if len(padding):
            options["pad-byte"] = int(np.bincount(padding).argmax())
        dense = [blocking.gather(stored, layout) for blocking, stored in dumps]
        yield ScaleReading(
            options, dense, int(np.count_nonzero(padding != options.get("pad-byte")))
        )


def read_codes(data: Array, spec: Spec, order: str, block: int) -> tuple[Array, int]:
    """A dump's codes if they are packed in this order, and how many filler nibbles are not zero."""
    tensor = Tensor.of(data, spec.dtype, spec.shape)
    codes = tensor.codes(order, block)
    if not spec.packed or spec.shape[-1] % 2 == 0:
        return codes, 0
    filler = tensor.bits[..., -1] & (0x0F if order == "high-first" else 0xF0)
    return codes, int(np.count_nonzero(filler))
