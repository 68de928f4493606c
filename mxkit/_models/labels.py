"""How reports write a format, a size and an SQNR."""

from mxkit._golden.quantized import Scheme


def format_name(scheme: Scheme) -> str:
    if (scaling := scheme.scaling).scale_byte:
        dtype = f" {scheme.dtype}" * (len(scaling.formats) > 1)
        size = f" by {scheme.block_size}" * (scaling.takes_block_size and scheme.block_size != 32)
        return f"{scaling.name.upper()}{dtype}{size}"
    rows = {(0, 0): "tensor", (1, 0): "row", (0, 1): "column"}
    return f"{scheme.dtype} by {rows.get(scheme.tile, scheme.tile)}"


def size_text(nbytes: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if nbytes >= size:
            return f"{nbytes / size:.1f} {unit}"
    return f"{nbytes:.0f} B"


def decibels(sqnr: float | None) -> str:
    return "-" if sqnr is None else f"{sqnr:.1f}"
