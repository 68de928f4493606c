"""`--pad-byte any`: the padding of the scales may hold anything."""

from dataclasses import replace

import numpy as np

from mxkit._compare.allowance import Allowance, Terms
from mxkit._compare.reference import Reference
from mxkit._compare.searchable import SearchableReference
from mxkit._golden.layouts import AnyByte
from mxkit._golden.tensor import Dumps, Tensor
from mxkit._options.common import PAD_BYTE

_TERMS = Terms("tolerance", "any padding", {"pad_byte": str(AnyByte.ANY)})


def _takes_any(reference: Reference) -> bool:
    if not isinstance(reference, SearchableReference):
        return False
    return reference.recipe.settings().get(PAD_BYTE.name) is AnyByte.ANY


def with_any_padding(
    reference: Reference, dumps: Dumps, allowance: Allowance | None
) -> tuple[Dumps, Allowance | None]:
    """The dumps with no padding unknown, and a wider allowance if their padding is not golden's."""
    dumps, nearest = dict(dumps), {}
    for name, dump in dumps.items() if _takes_any(reference) else ():
        if (padding := reference.padding_of(name)) is None or len(padding) != len(dump.data):
            continue
        own = (allowance.nearest if allowance else {}).get(name, reference.tensors[name])
        unknown = np.zeros_like(dump.data) if dump.unknown is None else dump.unknown
        if ((dump.data != own.bytes) | (unknown != 0))[padding].any():
            nearest[name] = Tensor.of(np.where(padding, dump.data, own.bytes), own.dtype, own.shape)
            dumps[name] = replace(dump, unknown=unknown * ~padding)
    if not nearest:
        return dumps, allowance
    if allowance is None:
        return dumps, Allowance(nearest, _TERMS)
    return dumps, Allowance(allowance.nearest | nearest, allowance.terms.joined(_TERMS))
