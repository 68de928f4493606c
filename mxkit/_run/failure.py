"""What tells one failure from another, whatever the case's shape."""

import re
from collections.abc import Hashable

import numpy as np

from mxkit._compare.differences import find_differences, slot_codes
from mxkit._compare.expectation import Expectation, expectation
from mxkit._golden.formats import Array
from mxkit._golden.tensor import Dump, Tensor
from mxkit._run.check import Status, Trial, Verdict
from mxkit._run.execute import Crash

_QUANTITY = re.compile(r"\b(0x[0-9a-f]+|[0-9]+)( bytes?)?\b")
_FP32_NOISE = 64
"""In ulps. A narrower type's rounding noise is one."""

Signs = frozenset[Hashable]
"""Two runs fail alike if they have a sign in common."""


def without_quantities(message: str) -> str:
    return _QUANTITY.sub("N", message)


def _wrong_values(name: str, golden: Tensor, dump: Dump) -> tuple[set[Hashable], set[Hashable]]:
    """The signs of the gross errors, and of those that rounding could explain."""
    spec = golden.spec
    if not dump.fits(spec):
        return {(name, "length")}, set()
    slots = find_differences(golden, dump).slots
    pairs = np.stack([slot_codes(data, spec, slots) for data in (golden.bytes, dump.data)], axis=1)
    width = spec.storage.itemsize
    gross = abs(pairs[:, 0].astype(np.int64) - pairs[:, 1]) > (_FP32_NOISE if width == 4 else 1)

    def signs(chosen: Array, size: str) -> set[Hashable]:
        # A wide value seldom comes again once the inputs are cut, but a code does.
        return {(name, *map(int, pair)) if width == 1 else (name, size) for pair in chosen}

    return signs(pairs[gross], "gross"), signs(pairs[~gross], "slight")


def signs_in(expected: Expectation) -> Signs:
    """Only the gravest kind of sign that the outputs have counts."""
    tensors = expected.reference.tensors
    found = [_wrong_values(name, tensors[name], dump) for name, dump in expected.dumps.items()]
    gross, slight = (frozenset().union(*kind) for kind in zip(*found, strict=True))
    return gross or slight or frozenset(each.kind for each in expected.objections)


def signs_of(trial: Trial, verdict: Verdict) -> Signs:
    """Of the run that just gave this verdict."""
    if verdict.crash is Crash.EXIT:
        return frozenset(verdict.causes)
    if verdict.causes:
        return frozenset((verdict.crash, without_quantities(each)) for each in verdict.causes)
    if verdict.status is not Status.MISMATCH:
        return frozenset()
    return signs_in(expectation(trial.case.reference, trial.dumps(), trial.criterion))
