"""Which conventions reproduce a dump exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mxkit._cases.generate import case_of
from mxkit._compare.comparison import Comparison, compare
from mxkit._compare.dumps import Dumps
from mxkit._compare.search import Findings, changes
from mxkit._compare.search_mx import search_mx
from mxkit._compare.search_nvfp4 import search_nvfp4
from mxkit._errors import MxkitError
from mxkit._operators import OPERATORS
from mxkit._operators.case import Case, Recipe
from mxkit._operators.options import as_flags

SEARCHES: dict[str, Callable[[Case, Dumps], Findings]] = {
    "mx-quant": search_mx,
    "nvfp4": search_nvfp4,
}


def options_text(options: Recipe) -> str:
    return " ".join(as_flags(options)) or "the case's own recipe"


@dataclass
class Identification:
    matches: list[Recipe]
    """The options that differ from the case's, simplest first."""
    undecided: dict[str, list[Any]]
    """For each option on which the matches disagree, its values."""
    nearest: Recipe | None = None
    remaining: Comparison | None = None
    """The dump against the nearest conventions."""

    def minimal(self) -> list[Recipe]:
        """The matches that are not a simpler one with something added."""
        kept: list[Recipe] = []
        for match in self.matches:
            if not any(simpler.items() <= match.items() for simpler in kept):
                kept.append(match)
        return kept

    def text(self) -> str:
        if not self.matches:
            lines = ["No known convention reproduces these bytes."]
            if self.nearest is not None and self.remaining is not None:
                lines += [
                    f"Nearest, and not a match: {options_text(self.nearest)}. Against that:",
                    self.remaining.text(),
                ]
            return "\n".join(lines)
        lines = [
            "These bytes are reproduced exactly by:",
            *(f"  {options_text(match)}" for match in self.minimal()),
        ]
        if self.undecided:
            lines.append(
                f"This input cannot tell apart ({len(self.matches)} combinations match; "
                "--json lists them):"
            )
            lines += [
                f"  --{name} {', '.join(map(str, values))}"
                for name, values in self.undecided.items()
            ]
            lines.append(
                "`gen --pattern discriminate` makes an input that separates all that can differ."
            )
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"matches": self.matches, "undecided": self.undecided}
        if self.remaining is not None:
            result["nearest"] = {"options": self.nearest} | self.remaining.as_json()
        return result


def needed_outputs(case: Case) -> list[str]:
    """NVFP4's amax is checked if it is there, but a kernel that was given one writes none."""
    if case.operator not in SEARCHES:
        raise MxkitError(
            f"identify knows the conventions of {' and '.join(SEARCHES)}, not of "
            f"{case.operator}; try `compare`"
        )
    return [name for name in case.golden if name != "amax"]


def identify(case: Case, dumps: Dumps) -> Identification:
    operator = OPERATORS[case.operator]
    data_fits = all(
        len(dumps[view.data_name].data) == view.data.spec.nbytes for view in operator.views(case)
    )
    findings = SEARCHES[case.operator](case, dumps) if data_fits else Findings()
    if any(dump.unknown is not None for dump in dumps.values()):
        findings = Findings(
            [],
            findings.nearest
            or min(
                findings.matches, key=lambda each: len(changes(each, case.recipe)), default=None
            ),
        )
    if not findings.matches:
        nearest = case_of(operator, findings.nearest, case.inputs) if findings.nearest else case
        known = {name: dump for name, dump in dumps.items() if name in nearest.golden}
        if "amax" in dumps and "amax" not in known:
            nearest.golden["amax"], known["amax"] = case.golden["amax"], dumps["amax"]
        return Identification([], {}, changes(nearest.recipe, case.recipe), compare(nearest, known))
    distinct = {tuple(match.items()): changes(match, case.recipe) for match in findings.matches}
    values = {
        name: list(dict.fromkeys(match[name] for match in findings.matches)) for name in case.recipe
    }
    return Identification(
        sorted(distinct.values(), key=len),
        {name: seen for name, seen in values.items() if len(seen) > 1},
    )
