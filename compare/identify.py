"""Which conventions reproduce a dump exactly."""

import itertools
from collections.abc import Iterable
from typing import Any, TypeAlias

from mxkit._compare.comparison import Comparison, compare
from mxkit._compare.decoded.given import split_values
from mxkit._compare.device_bytes import has_nan_option, other_nan_code
from mxkit._compare.expectation import expectation
from mxkit._compare.reference import Reference
from mxkit._compare.search import Findings, Recipe
from mxkit._compare.searchable import SearchableReference
from mxkit._compare.stepwise import search_stepwise
from mxkit._compare.symptoms.evidence import Kind
from mxkit._golden.tensor import Dumps
from mxkit._options.nan_code import NAN_CODE
from mxkit._options.option import Plain
from mxkit._report import Report
from mxkit._wording import either, keyword_of, spell, spell_all

Changes: TypeAlias = dict[str, Plain]
"""The options in which a recipe differs from the case's."""
_FEWEST_MENDED = 8
_MOST_SHOWN = 8


def changes_text(changes: Changes) -> str:
    return spell_all(changes) or "the case's own recipe"


def _as_ranges(values: list[Plain]) -> str:
    """Words, and then whole numbers in rising order, with a long run of those by its ends."""
    parts = [str(each) for each in values if type(each) is not int]
    numbers = sorted(each for each in values if type(each) is int)
    for _, found in itertools.groupby(enumerate(numbers), lambda each: each[1] - each[0]):
        run = [str(number) for _, number in found]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 3 else run
    return ", ".join(parts)


class Identification(list[dict[str, Any]], Report):
    """The changes that reproduce a dump, as keyword arguments, simplest first. It may be empty."""

    _kind = "identify"
    __str__ = list.__repr__

    def __init__(
        self,
        matches: Iterable[Changes] = (),
        undecided: dict[str, list[Plain]] | None = None,
        nearest: tuple[Changes, Comparison] | None = None,
        own: Comparison | None = None,
    ) -> None:
        """`nearest` is a recipe that nearly fits, or else no change, and the dump against that.

        `own` is the dump against the case's recipe.
        """
        self._harms = [
            f"Beware: {text}"
            for output in (own.outputs if own is not None else ())
            for kind, text in zip(output.kinds, output.symptoms, strict=True)
            if kind == Kind.CLIPPED
        ]
        self._matches, self._undecided, self._nearest = list(matches), undecided or {}, nearest
        super().__init__(
            {keyword_of(name): value for name, value in match.items()} for match in self._matches
        )

    @property
    def passed(self) -> bool:
        return len(self) > 0

    @property
    def simplest(self) -> list[dict[str, Any]]:
        """The matches that are not another one with something added."""
        return simplest(self)

    @property
    def undecided(self) -> dict[str, list[Plain]]:
        """The keywords that this input cannot settle, and the values that fit."""
        return {keyword_of(name): values for name, values in self._undecided.items()}

    def text(self) -> str:
        return "\n".join([*self._lines(), *self._harms])

    def _lines(self) -> list[str]:
        if not self._matches:
            lines = ["No known convention reproduces these bytes."]
            if self._nearest is not None:
                changes, remaining = self._nearest
                lines.append(
                    f"Nearest, and not a match: {changes_text(changes)}. Against that:"
                    if changes
                    else "None comes close. Give `explain` one of the elements below. "
                    "Against the case's own recipe:"
                )
                lines.append(remaining.text())
            return lines
        lines = ["These bytes are reproduced exactly by:"]
        distinct = simplest(self._matches)
        lines += [f"  {changes_text(match)}" for match in distinct[:_MOST_SHOWN]]
        lines += [f"  and {len(distinct) - _MOST_SHOWN} more"] * (len(distinct) > _MOST_SHOWN)
        if self._undecided:
            count = f"{len(self._matches)} combinations match"
            where = either(shell="; --json lists them", python="")
            lines.append(f"This input cannot decide these options ({count}{where}):")
            for name, values in self._undecided.items():
                lines.append(f"  {spell(name)} {_as_ranges(values)}")
            pattern = f"{either(shell='gen ', python='')}{spell('pattern', 'discriminate')}"
            lines.append(f"`{pattern}` makes an input that separates more of them.")
        return lines

    def _body(self) -> dict[str, Any]:
        body: dict[str, Any] = {"matches": self._matches, "undecided": self._undecided}
        body["simplest"] = simplest(self._matches)
        if self._nearest is not None:
            changes, remaining = self._nearest
            body["nearest"] = {"options": changes} | remaining._body()
        return body


def leads(identification: Identification) -> list[Changes]:
    """Its matches, or else the change that nearly fits."""
    nearest = identification._nearest
    return identification._matches or ([nearest[0]] if nearest and nearest[0] else [])


def simplest(matches: Iterable[Changes]) -> list[Changes]:
    """Those that are not an earlier one with something added."""
    kept: list[Changes] = []
    for match in matches:
        if not any(simpler.items() <= match.items() for simpler in kept):
            kept.append(match)
    return kept


def _ranked(matches: Iterable[Recipe], base: Recipe) -> list[Changes]:
    return sorted((match.changes_from(base) for match in dict.fromkeys(matches)), key=len)


def exact_changes(reference: SearchableReference[Any], dumps: Dumps) -> list[Changes]:
    """Those that are quick to find, simplest first."""
    matches = reference.search_nearby(dumps) or reference.search(dumps).matches
    return _ranked(matches, reference.recipe)


def _is_worth_offering(nearest: Reference, own: Reference, dumps: Dumps) -> bool:
    """It must have the dump's sizes, explain most errors, and spoil no output that was right."""
    _, as_stored = split_values(own, dumps)
    if not all(dump.fits(nearest.tensors[name].spec) for name, dump in as_stored.items()):
        return False
    before, after = (expectation(each, dumps).errors for each in (own, nearest))
    spoils = any(after[name] and not count for name, count in before.items())
    # A layout that merely has the dump's size, or luck with a few errors, explains nothing.
    mended = sum(before.values()) - sum(after.values())
    return not spoils and mended >= _FEWEST_MENDED and mended > sum(after.values())


def _search(reference: SearchableReference[Recipe], dumps: Dumps) -> Findings[Recipe]:
    if split_values(reference, dumps)[0] is not None:
        return search_stepwise(reference, dumps)
    findings = reference.search(dumps)
    may_differ = not findings.matches and has_nan_option(reference)
    if may_differ and (code := other_nan_code(reference, dumps)) is not None:
        recipe = reference.recipe.changed({NAN_CODE.name: code})
        findings.matches = reference.under(recipe).search(dumps).matches
    findings.matches = findings.matches or reference.search_further(dumps)
    return findings


def identify(reference: Reference, dumps: Dumps) -> Identification:
    own = compare(reference, dumps)
    if not isinstance(reference, SearchableReference):
        return Identification([{}]) if own else Identification(nearest=({}, own))
    findings, base = _search(reference, dumps), reference.recipe
    if not findings.matches:
        nearest = reference.under(findings.nearest) if findings.nearest else reference
        if not _is_worth_offering(nearest, reference, dumps):
            return Identification(nearest=({}, own))
        changes = nearest.recipe.changes_from(base)
        return Identification(nearest=(changes, compare(nearest, dumps)), own=own)
    values: dict[str, dict[Plain, None]] = {}
    for match in findings.matches:
        for name, value in reference.described(match).items():
            values.setdefault(name, {})[value] = None
    undecided = {name: list(seen) for name, seen in values.items() if len(seen) > 1}
    return Identification(_ranked(findings.matches, base), undecided, own=own)
