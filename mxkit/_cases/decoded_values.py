"""Reading the floats that a quantiser's result decodes to."""

import os

import numpy as np

from mxkit._compare.decoded.given import VALUES
from mxkit._errors import MxkitError
from mxkit._files.conversion import holds_integers
from mxkit._files.placement import locate
from mxkit._files.reader import Reader
from mxkit._golden.formats import FP32, VALUE_FORMATS
from mxkit._golden.tensor import Dump, Shape, Spec, Tensor, shape_text
from mxkit._wording import listed


def _exact_in_fp32(found: Tensor, what: str) -> Tensor:
    narrowed = found.converted(FP32.name)
    if not np.array_equal(narrowed.values(), found.bits, equal_nan=True):
        raise MxkitError(
            f"{what} holds float64 values that fp32 does not hold; decode in fp32, or give the "
            "codes and the scales"
        )
    return narrowed


def read_values(source: object, shape: Shape, reader: Reader) -> Dump:
    """They keep their own type. A file that has none holds fp32, unless it is named."""
    is_file = isinstance(source, str | os.PathLike)
    what = str(source) if is_file else VALUES
    named = locate(source).placement.dtype if isinstance(source, str | os.PathLike) else None
    found = reader.typed(source, Spec(named or FP32.name, shape), VALUES)
    if found.dtype == "float64":
        found = _exact_in_fp32(found, what)
    if found.dtype not in VALUE_FORMATS:
        naming = f"; name the type of their bits with {what},dtype=TYPE" * is_file
        raise MxkitError(
            f"{what} holds {found.dtype}, but decoded values are {listed(VALUE_FORMATS)}"
            + naming * holds_integers(found)
        )
    if found.spec.size != Spec(found.dtype, shape).size:
        raise MxkitError(
            f"{what} is {shape_text(found.shape)}, but the result is {shape_text(shape)}"
        )
    return Dump(found.bytes, dtype=found.dtype)
