"""The table of scalings: which elements share a scale, and how that scale is stored."""

from dataclasses import dataclass

from mxkit._golden.choices import Entry, by_name
from mxkit._golden.formats import (
    E2M1,
    ELEMENT_FORMATS,
    FP8_FORMATS,
    TILE_FORMATS,
    VALUE_FORMATS,
    Format,
)
from mxkit._golden.layouts import LAYOUTS, Layout


@dataclass(frozen=True, kw_only=True, eq=False)
class Scaling(Entry):
    formats: tuple[Format, ...]
    """The element formats that it takes. The first is its default."""
    layouts: tuple[Layout, ...]
    """The ways in which its scales may be stored. The first is its default."""
    scale_byte: str | None = None
    """The type of a block's one-byte scale: e8m0 or e4m3."""
    block_size: int | None = None
    """The size of its blocks, if the user cannot choose one."""
    has_tiles: bool = False
    """Each tile has a float scale, and the user chooses the tile and the float's type."""
    has_amax: bool = False
    """Its block scales lie under a tensor scale, which is made from the tensor's amax."""
    any_axis: bool = False
    """Its blocks may run along any axis, and not only along the last."""

    @property
    def has_blocks(self) -> bool:
        return self.has_tiles or self.scale_byte is not None

    @property
    def takes_block_size(self) -> bool:
        return self.scale_byte is not None and self.block_size is None

    @property
    def has_exponent_scales(self) -> bool:
        """Its scales are powers of two, so that scaling an element is exact."""
        return self.scale_byte == "e8m0"

    @property
    def has_fp8_scales(self) -> bool:
        """Its scales have a sign and a mantissa."""
        return self.scale_byte == "e4m3"

    def takes(self, fmt: Format) -> bool:
        """Without blocks, a tensor may also be left unquantised."""
        return fmt in self.formats or (not self.has_blocks and fmt.name in VALUE_FORMATS)

    def lays_out(self, layout: Layout) -> bool:
        return layout in self.layouts or not self.has_blocks

    def __reduce__(self) -> tuple[object, ...]:
        return _named, (self.name,)


def _named(name: str) -> Scaling:
    return SCALINGS[name]


def _layouts(*names: str) -> tuple[Layout, ...]:
    return tuple(LAYOUTS[name] for name in names)


SCALINGS = by_name(
    Scaling(
        "tensor",
        "one fp32 scale for the whole tensor",
        formats=FP8_FORMATS,
        layouts=_layouts("compact"),
        any_axis=True,
    ),
    Scaling(
        "mx",
        "a power-of-two scale for each block",
        formats=tuple(ELEMENT_FORMATS.values()),
        layouts=_layouts("compact", "interleaved", "dense", "swizzled", "shuffled"),
        scale_byte="e8m0",
        any_axis=True,
    ),
    Scaling(
        "nvfp4",
        "an e4m3 scale for each 16 elements, under one fp32 scale for the tensor",
        formats=(E2M1,),
        layouts=_layouts("padded", "dense", "swizzled"),
        scale_byte="e4m3",
        block_size=16,
        has_amax=True,
    ),
    Scaling(
        "tiled",
        "a float scale for each tile",
        formats=TILE_FORMATS,
        layouts=_layouts("dense"),
        has_tiles=True,
    ),
)
TENSOR, MX, NVFP4, TILED = (SCALINGS[name] for name in ("tensor", "mx", "nvfp4", "tiled"))
