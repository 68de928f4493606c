"""Which conventions reproduce a dump exactly."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from mxkit._compare.comparison import Comparison, compare
from mxkit._compare.quantizers import BlockReference
from mxkit._compare.search import Findings, Recipe
from mxkit._golden.options import Plain
from mxkit._golden.tensor import Dumps
from mxkit._report import Report
from mxkit._wording import either, keyword_of, spell, spell_all

Changes: TypeAlias = dict[str, Plain]
"""The options in which a recipe differs from the case's."""


def changes_text(changes: Changes) -> str:
    return spell_all(changes) or "the case's own recipe"


class Identification(list[dict[str, Any]], Report):
    """The changes that reproduce a dump, as keyword arguments, simplest first. It may be empty."""

    _kind = "identify"
    __str__ = list.__repr__

    def __init__(
        self,
        matches: Iterable[Changes] = (),
        undecided: dict[str, list[Plain]] | None = None,
        nearest: tuple[Changes, Comparison] | None = None,
    ) -> None:
        """`nearest` is the recipe with the fewest errors, and the dump against that."""
        self._matches, self._undecided, self._nearest = list(matches), undecided or {}, nearest
        super().__init__(
            {keyword_of(name): value for name, value in match.items()} for match in self._matches
        )

    @property
    def passed(self) -> bool:
        return len(self) > 0

    def text(self) -> str:
        if not self._matches:
            lines = ["No known convention reproduces these bytes."]
            if self._nearest is not None:
                changes, remaining = self._nearest
                lines.append(f"Nearest, and not a match: {changes_text(changes)}. Against that:")
                lines.append(remaining.text())
            return "\n".join(lines)
        lines = ["These bytes are reproduced exactly by:"]
        lines += [f"  {changes_text(match)}" for match in simplest(self._matches)]
        if self._undecided:
            count = f"{len(self._matches)} combinations match"
            where = either(shell="; --json lists them", python="")
            lines.append(f"This input cannot tell apart ({count}{where}):")
            for name, values in self._undecided.items():
                lines.append(f"  {spell(name)} {', '.join(map(str, values))}")
            pattern = f"{either(shell='gen ', python='')}{spell('pattern', 'discriminate')}"
            lines.append(f"`{pattern}` makes an input that separates all that can differ.")
        return "\n".join(lines)

    def _body(self) -> dict[str, Any]:
        body: dict[str, Any] = {"matches": self._matches, "undecided": self._undecided}
        if self._nearest is not None:
            changes, remaining = self._nearest
            body["nearest"] = {"options": changes} | remaining._body()
        return body


def simplest(matches: Iterable[Changes]) -> list[Changes]:
    """Those that are not an earlier one with something added."""
    kept: list[Changes] = []
    for match in matches:
        if not any(simpler.items() <= match.items() for simpler in kept):
            kept.append(match)
    return kept


def needed_outputs(reference: BlockReference[Any]) -> list[str]:
    """Any other output is checked if it is there: a kernel that was given amax writes none."""
    return [name for view in reference.views for name in (view.data_name, view.scale_name)]


def _search(reference: BlockReference[Recipe], dumps: Dumps) -> Findings[Recipe]:
    if not all(dumps[view.data_name].fits(view.data.spec) for view in reference.views):
        return Findings()
    findings = reference.search(dumps)
    others = {name: dump for name, dump in dumps.items() if not reference.view_of(name)}
    spoiled = any(dump.unknown is not None for dump in dumps.values())
    if findings.matches and (spoiled or (others and not compare(reference, others))):
        base = reference.recipe
        return Findings(nearest=min(findings.matches, key=lambda one: len(one.changes_from(base))))
    return findings


def _ranked(matches: Iterable[Recipe], base: Recipe) -> list[Changes]:
    return sorted((match.changes_from(base) for match in dict.fromkeys(matches)), key=len)


def exact_changes(reference: BlockReference[Any], dumps: Dumps) -> list[Changes]:
    """Simplest first."""
    return _ranked(_search(reference, dumps).matches, reference.recipe)


def identify(reference: BlockReference[Any], dumps: Dumps) -> Identification:
    findings, base = _search(reference, dumps), reference.recipe
    if not findings.matches:
        nearest = reference.under(findings.nearest) if findings.nearest else reference
        return Identification(nearest=(nearest.recipe.changes_from(base), compare(nearest, dumps)))
    wholes = [match.as_options() for match in findings.matches]
    values = {name: list(dict.fromkeys(each[name] for each in wholes)) for name in wholes[0]}
    undecided = {name: seen for name, seen in values.items() if len(seen) > 1}
    return Identification(_ranked(findings.matches, base), undecided)
