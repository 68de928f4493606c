"""Few cases in which every two of many rare things meet."""

from collections.abc import Sequence
from itertools import product

from mxkit._operators.common.plans import Options

_PRIME = 5


def each_of(name: str, *values: object) -> list[Options]:
    return [{name: value} for value in values]


def in_pairs(*factors: Sequence[Options]) -> list[Options]:
    """At most 25 cases, in which each choice of a factor meets each choice of every other.

    They are the rows of an orthogonal array, which has room for six factors of five choices.
    """
    assert len(factors) <= _PRIME + 1 and all(len(each) <= _PRIME for each in factors)
    cases: list[Options] = []
    for step, start in product(range(_PRIME), repeat=2):
        picks = [step, *((start + at * step) % _PRIME for at in range(_PRIME))]
        chosen = (each[pick % len(each)] for each, pick in zip(factors, picks, strict=False))
        if (case := {name: value for each in chosen for name, value in each.items()}) not in cases:
            cases.append(case)
    return cases
