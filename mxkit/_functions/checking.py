"""Running a function over the cases, and looking into a failure."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from mxkit._compare.comparison import symptoms_of
from mxkit._compare.symptoms.evidence import Kind
from mxkit._errors import MxkitError
from mxkit._functions.calling import Caller, Outcome
from mxkit._functions.causes import Causes, causes_of
from mxkit._functions.served import Served
from mxkit._operators.common.case import Case
from mxkit._run.failure import Signs
from mxkit._run.shrinker import Shrinker

_RAREST = 4


@dataclass(frozen=True)
class Failure:
    name: str
    """The case that says most about it."""
    smallest: Outcome
    causes: Causes
    symptoms: dict[str, tuple[str, str]]
    """By kind, the commonest first: the first case that has it, and its words."""


def _symptoms(failed: dict[str, Outcome]) -> dict[str, tuple[str, str]]:
    """A kind that few cases have, beside one that many have, is a quirk of their patterns."""
    found: dict[str, dict[str, str]] = {}
    for name, outcome in failed.items():
        for kind, text in symptoms_of(outcome.comparison) if outcome.comparison is not None else ():
            if kind != Kind.TOO_SMALL:
                found.setdefault(kind, {}).setdefault(name, text)
    most = max(map(len, found.values()), default=0)
    common = (kind for kind in found if _RAREST * len(found[kind]) >= most)
    ranked = sorted(common, key=lambda kind: -len(found[kind]))
    return {kind: next(iter(found[kind].items())) for kind in ranked}


def _shrunk(outcome: Outcome, call: Caller, served: Served, budget: int) -> Outcome:
    def run(case: Case[Any]) -> tuple[Outcome, Signs]:
        found = outcome if case is outcome.case else call(case)
        try:
            return found, found.signs
        except MxkitError:
            # Simpler values may all fit a type on which the tolerance is refused.
            return found, frozenset()

    grain = partial(served.grain, outcome.case.operator)
    shrinker = Shrinker(outcome.case, run, grain, budget, served.has)
    shrinker.shrink()
    return shrinker.result


def failure_of(
    outcomes: dict[str, Outcome], call: Caller, served: Served, budget: int
) -> Failure | None:
    if not (failed := {name: each for name, each in outcomes.items() if each.failed}):
        return None
    symptoms = _symptoms(failed)
    name = next(iter(symptoms.values()))[0] if symptoms else next(iter(failed))
    smallest = _shrunk(failed[name], call, served, budget)
    return Failure(name, smallest, causes_of({name: failed[name]} | outcomes), symptoms)
