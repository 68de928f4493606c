"""What would make a function pass: another recipe, or a tolerance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from mxkit._compare.criterion import INPUT_ULPS, RandomStream
from mxkit._compare.expectation import enough_ulps
from mxkit._compare.identify import Changes, changes_text, identify, leads, simplest
from mxkit._compare.searchable import SearchableReference
from mxkit._errors import MxkitError
from mxkit._functions.calling import Outcome
from mxkit._wording import spell

_MOST_IDENTIFIED = 3
_MOST_TRIED = 256
_MOST_NAMED = 3


@dataclass(frozen=True)
class Causes:
    cures: list[Changes] = field(default_factory=list)
    """Under each of these changes, every case that gave outputs passes."""
    lines: list[str] = field(default_factory=list)


def _passes_under(outcome: Outcome, changes: Changes) -> bool:
    own = outcome.reference
    assert isinstance(own, SearchableReference)
    options = own.recipe.as_options() | changes
    criterion = outcome.criterion
    if "round" in changes:
        criterion = replace(criterion, random_stream=RandomStream.FIXED)
    try:
        recipe = type(own.recipe).parse({k: v for k, v in options.items() if v is not None})
        return not replace(outcome, reference=own.under(recipe), criterion=criterion).failed
    except MxkitError:
        return False


def _cures(candidates: Sequence[Changes], outcomes: list[Outcome]) -> Iterator[Changes]:
    """An outcome that rules out one candidate moves to the front, as it may rule out the next."""
    found: list[Changes] = []
    for changes in candidates[:_MOST_TRIED]:
        if len(found) == _MOST_NAMED or len(simplest([*found, changes])) == len(found):
            continue
        failing = (at for at, each in enumerate(outcomes) if not _passes_under(each, changes))
        if (at := next(failing, None)) is None:
            found.append(changes)
            yield changes
        else:
            outcomes.insert(0, outcomes.pop(at))


def _identified(named: dict[str, Outcome]) -> Causes:
    """`identify` sees one case at a time, so what it finds is then tried on all of them."""
    outcomes, partial = list(named.values()), []
    seen: set[int] = set()
    while len(seen) < _MOST_IDENTIFIED and id(current := outcomes[0]) not in seen:
        seen.add(id(current))
        found = identify(current.reference, current.dumps)
        candidates = [each for each in leads(found) if each]
        if cures := list(_cures(candidates, outcomes)):
            ways = ", or with ".join(map(changes_text, cures))
            return Causes(cures, [f"identify: every case with outputs passes with {ways}"])
        if found and candidates and current.failed:
            name = next(name for name, each in named.items() if each is current)
            ways = ", or of ".join(map(changes_text, simplest(candidates)[:_MOST_NAMED]))
            partial.append(f"identify: {name} has the bytes of {ways}, but not all cases have")
    return Causes([], partial[:1] or ["identify: no known convention gives these bytes"])


def causes_of(outcomes: dict[str, Outcome]) -> Causes:
    failed = {name: each for name, each in outcomes.items() if each.failed and not each.error}
    if not failed:
        return Causes()
    first, found = next(iter(failed.values())), Causes()
    if isinstance(first.reference, SearchableReference):
        found = _identified(failed | {n: each for n, each in outcomes.items() if not each.error})
    if found.cures or not first.case.operator.is_fused or any(e.problem for e in failed.values()):
        return found
    if ulps := enough_ulps([(e.reference, e.dumps) for e in failed.values()], first.criterion):
        enough = spell(INPUT_ULPS.name, ulps)
        return Causes([], [f"rounding in the fused step could explain it: {enough} passes"])
    return found
