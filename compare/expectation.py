"""What each dump must equal: golden, or the nearest that a tolerance allows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mxkit._compare.allowance import Terms
from mxkit._compare.any_padding import with_any_padding
from mxkit._compare.criterion import EQUAL_BYTES, Criterion
from mxkit._compare.decoded.decoder import Decoded
from mxkit._compare.decoded.given import VALUES, split_values
from mxkit._compare.decoded.tolerance import allowance_for_values
from mxkit._compare.reference import Reference
from mxkit._compare.searchable import error_counts
from mxkit._compare.symptoms.evidence import Symptom
from mxkit._errors import MxkitError
from mxkit._golden.tensor import Dump, Dumps, Tensors

_LIKELY_ULPS = (1, 2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Expectation:
    reference: Reference
    """It has a tensor for each dump."""
    dumps: Dumps
    exact: Tensors
    """Golden's own, for each output that a tolerance covers."""
    terms: Terms | None = None
    decoded: Decoded | None = None
    """If the dumps have values."""

    @property
    def objections(self) -> list[Symptom]:
        return self.terms.objections if self.terms else []

    @property
    def errors(self) -> dict[str, int]:
        return error_counts(self.reference.tensors, self.dumps)

    @property
    def has_errors(self) -> bool:
        return any(self.errors.values())


def expectation(
    reference: Reference, dumps: Dumps, criterion: Criterion = EQUAL_BYTES
) -> Expectation:
    values, dumps = split_values(reference, dumps)
    if values is None or criterion == EQUAL_BYTES:
        allowance = criterion.allowance(reference, dumps)
    else:
        allowance = allowance_for_values(reference, dumps, values, criterion)
    dumps, allowance = with_any_padding(reference, dumps, allowance)
    allowed, terms = (allowance.nearest, allowance.terms) if allowance else ({}, None)
    expected = reference.with_outputs(allowed) if allowed else reference
    exact = {name: reference.tensors[name] for name in allowed}
    if values is None:
        return Expectation(expected, dumps, exact, terms)
    decoded = Decoded.of(expected.views[0], values)
    exact |= {VALUES: Decoded.of(reference.views[0], values).tensor} if allowance else {}
    expected = expected.with_outputs({VALUES: decoded.tensor})
    return Expectation(expected, {VALUES: Dump(values.bytes)} | dumps, exact, terms, decoded)


def enough_ulps(
    results: Sequence[tuple[Reference, Dumps]], criterion: Criterion = EQUAL_BYTES
) -> int | None:
    """The smallest usual tolerance that leaves no error in these, if one does and applies."""
    with suppress(MxkitError):
        for ulps in (each for each in _LIKELY_ULPS if each > (criterion.input_ulps or 0)):
            wider = replace(criterion, input_ulps=ulps)
            if not any(expectation(*each, wider).has_errors for each in results):
                return ulps
    return None
