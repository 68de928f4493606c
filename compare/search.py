"""What the searches for MX and NVFP4 conventions share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from mxkit._golden.blocks import Blocking
from mxkit._golden.formats import Array
from mxkit._golden.layouts import AnyByte, Layout, PadByte
from mxkit._golden.nibbles import Packing
from mxkit._golden.tensor import Spec, Tensor
from mxkit._options.common import PAD_BYTE
from mxkit._options.option import Option
from mxkit._options.record import Record, Settings

Recipe = TypeVar("Recipe", bound=Record)
OptionTuple: TypeAlias = tuple[Option[Any], ...]


@dataclass
class Findings(Generic[Recipe]):
    matches: list[Recipe] = field(default_factory=list)
    """The recipes that give exactly the dump."""
    nearest: Recipe | None = None


def best(scored: Iterable[tuple[int, Recipe]], base: Recipe) -> Recipe:
    """The fewest errors, then the fewest changes."""
    return min(scored, key=lambda each: (each[0], len(each[1].changes_from(base))))[1]


@dataclass(frozen=True)
class ScaleReading:
    """A dump's scales, if they have the layout and the padding of `settings`."""

    settings: Settings
    dense: list[Array]
    padding_errors: int

    def errors(self, expected: list[Array]) -> int:
        return self.padding_errors + sum(
            int(np.count_nonzero(ours != theirs))
            for ours, theirs in zip(expected, self.dense, strict=True)
        )


def read_scales(
    dumps: list[tuple[Blocking, Array]], layouts: Iterable[Layout], pad_byte: PadByte
) -> Iterator[ScaleReading]:
    """Each layout that the sizes allow. Unless it may be any, the padding is read off the dump."""
    for layout in layouts:
        if any(np.prod(layout.shape(blocking)) != len(stored) for blocking, stored in dumps):
            continue
        padding = np.concatenate([stored[layout.padding(blocking)] for blocking, stored in dumps])
        padding = padding[: 0 if pad_byte is AnyByte.ANY else None]
        settings: Settings = {"scale-layout": layout}
        if len(padding):
            settings[PAD_BYTE.name] = int(np.bincount(padding).argmax())
        dense = [layout.gather(stored, blocking) for blocking, stored in dumps]
        errors = np.count_nonzero(padding != settings.get(PAD_BYTE.name))
        yield ScaleReading(settings, dense, int(errors))


def read_codes(data: Array, spec: Spec, packing: Packing) -> tuple[Array, int]:
    """A dump's codes if they are packed in this way, and how many filler nibbles are not zero."""
    tensor = Tensor.of(data, spec.dtype, spec.shape)
    codes = tensor.codes(packing)
    if not spec.packed or spec.shape[-1] % 2 == 0:
        return codes, 0
    return codes, int(np.count_nonzero(packing.pack(codes) != tensor.bits))


def distinct_maxima(maxima: Array) -> tuple[Array, Array]:
    """The distinct block maxima, and which of them each block has."""
    bits, places = np.unique(maxima.view(np.uint32), return_inverse=True)
    return bits.view(np.float32), places.reshape(maxima.shape)
