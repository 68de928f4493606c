"""Decoded values among a case's dumps."""

import numpy as np

from mxkit._compare.reference import Reference
from mxkit._golden.cast import with_nan_code
from mxkit._golden.formats import FORMATS
from mxkit._golden.tensor import Dumps, Tensor

VALUES = "values"


def takes_values(reference: Reference) -> bool:
    """A plugin may have an output of that name."""
    return VALUES not in reference.tensors and reference.quantized() is not None


def needed_beside_values(reference: Reference) -> list[str]:
    """The results of a plugin's reference that do not go through its quantiser."""
    return [name for name in reference.fused.results if name != "data"] if reference.fused else []


def split_values(reference: Reference, dumps: Dumps) -> tuple[Tensor | None, Dumps]:
    """The values, which are whole and have a type, and the other dumps.

    A decoded NaN has no code left in it, so all NaNs become one.
    """
    if VALUES not in dumps or VALUES in reference.tensors:
        return None, dumps
    dump, others = dumps[VALUES], {name: each for name, each in dumps.items() if name != VALUES}
    assert dump.dtype is not None
    fmt = FORMATS[dump.dtype]
    with np.errstate(all="ignore"):
        bits = with_nan_code(dump.data.view(fmt.storage), fmt, fmt.nan_code)
    return Tensor.of(bits, fmt.name, reference.views[0].data.shape), others
