"""How far quantised values are from their input."""

import math
from dataclasses import dataclass

import numpy as np

from mxkit._compare.reference import Reference
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import Array, decode
from mxkit._golden.tensor import Tensor


@dataclass(frozen=True)
class Energy:
    """Sums of squares, of some values and of their errors."""

    signal: float = 0.0
    noise: float = 0.0

    def __add__(self, other: "Energy") -> "Energy":
        return Energy(self.signal + other.signal, self.noise + other.noise)

    @property
    def sqnr(self) -> float | None:
        """In dB. None where it has no finite value."""
        return 10 * math.log10(self.signal / self.noise) if self.signal and self.noise else None


@np.errstate(all="ignore")
def energy_of(source: Tensor, restored: Array) -> Energy:
    """Over the finite elements."""
    restored = restored.reshape(-1)
    signal = noise = 0.0
    for part in chunks(len(restored)):
        values = decode(source.bits.reshape(-1)[part], source.dtype).astype(np.float64)
        errors = values - restored[part]
        if not (finite := np.isfinite(errors)).all():
            values, errors = values[finite], errors[finite]
        signal += float(np.square(values).sum())
        noise += float(np.square(errors).sum())
    return Energy(signal, noise)


def sqnr_db(reference: Reference) -> float | None:
    pair = reference.restored()
    return None if pair is None else energy_of(*pair).sqnr
