"""How far quantised values are from their input."""

import math

import numpy as np

from mxkit._compare.reference import Reference
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import decode


@np.errstate(all="ignore")
def sqnr_db(reference: Reference) -> float | None:
    """Signal to quantisation noise over the finite elements. None where it has no finite value."""
    if (pair := reference.restored()) is None:
        return None
    source, restored = pair[0], pair[1].reshape(-1)
    signal = noise = 0.0
    for part in chunks(len(restored)):
        values = decode(source.bits.reshape(-1)[part], source.dtype).astype(np.float64)
        errors = values - restored[part]
        finite = np.isfinite(errors)
        signal += float(np.square(values[finite]).sum())
        noise += float(np.square(errors[finite]).sum())
    return 10 * math.log10(signal / noise) if signal and noise else None
