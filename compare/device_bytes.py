"""A reference for a device that writes another code for NaN, or other padding."""

from typing import Any

import numpy as np

from mxkit._compare.reference import Reference
from mxkit._compare.searchable import SearchableReference
from mxkit._errors import MxkitError
from mxkit._golden.cast import with_nan_code
from mxkit._golden.formats import FORMATS, decode
from mxkit._golden.layouts import PadByte
from mxkit._golden.tensor import Dumps, Tensor
from mxkit._options.common import PAD_BYTE
from mxkit._options.nan_code import NAN_CODE, check_nan_code
from mxkit._wording import spell


def has_nan_option(reference: SearchableReference[Any]) -> bool:
    return NAN_CODE in reference.recipe.options()


def under_nan_code(reference: Reference, code: int | None) -> Reference:
    if code is None:
        return reference
    if isinstance(reference, SearchableReference) and has_nan_option(reference):
        return reference.under(reference.recipe.changed({NAN_CODE.name: code}))
    name, main = next(iter(reference.tensors.items()))
    if reference.fused is None or reference.views:
        raise MxkitError(f"{spell(NAN_CODE.name)} does not apply: this operator writes no NaN code")
    check_nan_code(code, fmt := FORMATS[main.dtype])
    changed = Tensor(main.spec, with_nan_code(main.bits, fmt, code))
    return reference.with_outputs({name: changed})


def under_pad_byte(reference: Reference, pad_byte: PadByte | None) -> Reference:
    if pad_byte is None:
        return reference
    if isinstance(reference, SearchableReference) and PAD_BYTE in reference.recipe.options():
        return reference.under(reference.recipe.changed({PAD_BYTE.name: pad_byte}))
    raise MxkitError(f"{spell(PAD_BYTE.name)} does not apply: this operator pads no scales")


def other_nan_code(reference: Reference, dumps: Dumps) -> int | None:
    """The one code that the main dump has for NaN, if golden has others."""
    golden, dump = reference.tensors.get("data"), dumps.get("data")
    if not (golden and dump and dump.fits(golden.spec) and golden.dtype in FORMATS):
        return None
    ours, theirs = (
        np.unique(codes[np.isnan(decode(codes, golden.dtype))])
        for codes in (golden.codes(), Tensor.of(dump.data, golden.dtype, golden.shape).codes())
    )
    return int(theirs[0]) if len(theirs) == 1 and not np.array_equal(ours, theirs) else None
