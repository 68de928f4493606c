"""An audit's verdicts, and how they are shown."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mxkit._compare.sqnr import Energy
from mxkit._files.checkpoints.weights import QuantizedWeight, Weight
from mxkit._golden.choices import Choice
from mxkit._golden.options import Plain
from mxkit._golden.tensor import Shape, shape_text
from mxkit._models.parts import decibels, format_name
from mxkit._report import Report, table
from mxkit._wording import either, printable, spell

_MOST_EXPLAINED = 5
_CALIBRATED = (
    "Calibrated checkpoints (GPTQ, AWQ and the like) differ on purpose: they move weights to make "
    "up for\nother errors, so no recipe gives their bytes. Judge those by their SQNR, or on a task."
)


class Verdict(Choice):
    """From best to worst."""

    EXACT = "exact", "a known recipe gives these very bytes"
    NEAREST = "nearest", "none gives these scales, but every code is a nearest one under them"
    UNCHECKED = "unchecked", "there is no original, or mxkit does not read the type"
    DIFFERS = "differs", "it is damaged, or neither of the first two"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    presets: list[str] = field(default_factory=list)
    recipe: dict[str, Plain] | None = None
    """`gen`'s options."""
    label: str = ""
    """The recipe in a few words, for when it is no preset."""
    energy: Energy = field(default_factory=Energy)
    notes: list[str] = field(default_factory=list)

    @property
    def recipe_text(self) -> str:
        first, *others = self.presets or [self.label or "-"]
        return first + f" and {len(others)} more" * bool(others)


class Row(NamedTuple):
    name: str
    shape: Shape
    format: str
    finding: Finding

    def entry(self) -> dict[str, Any]:
        found = self.finding
        return {
            "name": self.name,
            "shape": list(self.shape),
            "format": self.format,
            "verdict": str(found.verdict),
            "presets": found.presets,
            "recipe": found.recipe,
            "sqnr": found.energy.sqnr,
            "notes": found.notes,
        }


def joined(name: str, weight: Weight, parts: list[Finding]) -> Row:
    """A stack of experts has the worst of their verdicts, and the presets that they all fit."""
    whole = max(parts, key=lambda each: list(Verdict).index(each.verdict))
    if len(parts) > 1:
        presets = [name for name in whole.presets if all(name in each.presets for each in parts)]
        label = whole.label if all(each.label == whole.label for each in parts) else "by expert"
        notes = [f"expert {at}: {note}" for at, each in enumerate(parts) for note in each.notes]
        if all(each.notes == whole.notes for each in parts):
            notes = whole.notes
        whole = replace(
            whole,
            presets=presets,
            recipe=whole.recipe if all(each.recipe == whole.recipe for each in parts) else None,
            label=label if whole.verdict is Verdict.EXACT else "",
            energy=sum((each.energy for each in parts), Energy()),
            notes=notes,
        )
    kind = format_name(weight.scheme) if isinstance(weight, QuantizedWeight) else "-"
    return Row(name, weight.shape, kind, whole)


@dataclass(frozen=True, repr=False)
class AuditReport(Report):
    """`tensors` has an entry for each quantised tensor, as the JSON does."""

    _kind = "audit"

    _rows: list[Row]
    _unquantized: int
    _missing: list[str]
    _has_original: bool
    _accept: Verdict

    def __repr__(self) -> str:
        return f"<AuditReport: {self._counted()}>"

    @property
    def tensors(self) -> list[dict[str, Any]]:
        return [row.entry() for row in self._rows]

    @property
    def _counts(self) -> Counter[Verdict]:
        return Counter(row.finding.verdict for row in self._rows)

    @property
    def passed(self) -> bool:
        if not self._has_original:
            return Verdict.DIFFERS not in self._counts
        return bool(self._rows) and self._counts.keys() <= {Verdict.EXACT, self._accept}

    @property
    def _common_presets(self) -> list[str]:
        found = [row.finding.presets for row in self._rows]
        return [name for name in next(iter(found), []) if all(name in each for each in found)]

    @property
    def _sqnr(self) -> float | None:
        return sum((row.finding.energy for row in self._rows), Energy()).sqnr

    def _counted(self) -> str:
        counts = (f"{self._counts[each]} {each}" for each in Verdict if each in self._counts)
        return ", ".join(counts) or "no quantised tensor"

    def _table(self) -> str:
        rows = [["tensor", "shape", "format", "verdict", "recipe", "SQNR, dB"]]
        for name, shape, kind, found in self._rows:
            cells = str(found.verdict), found.recipe_text, decibels(found.energy.sqnr)
            rows.append([printable(name), shape_text(shape), kind, *cells])
        return table(rows, left=5) if self._rows else ""

    def _details(self) -> list[str]:
        noted = [row for row in self._rows if row.finding.notes]
        noted.sort(key=lambda row: row.finding.verdict is not Verdict.DIFFERS)
        blocks = [
            "\n  ".join([f"{printable(row.name)}:", *row.finding.notes])
            for row in noted[:_MOST_EXPLAINED]
        ]
        where = either(shell="--json", python="`tensors`")
        more = len(noted) - len(blocks)
        return blocks + [f"{where} has the notes on {more} more."] * bool(more)

    def _advice(self) -> str:
        if not self._has_original:
            return f"Without {spell('original')}, only damage can be found." * bool(self._rows)
        if any(each.verdict is Verdict.DIFFERS and each.energy.signal for *_, each in self._rows):
            return _CALIBRATED
        if Verdict.NEAREST in self._counts and self._accept is Verdict.EXACT:
            return f"nearest: {Verdict.NEAREST.help}.\n{spell('accept', 'nearest')} allows that."
        return ""

    def _summary(self) -> str:
        facts = [self._counted(), f"{self._unquantized} not quantised"]
        if self._missing:
            first = printable(self._missing[0]) + ", ..." * (len(self._missing) > 1)
            facts.append(f"{len(self._missing)} only in the original ({first})")
        facts += [f"all under {', '.join(self._common_presets)}"] * bool(self._common_presets)
        facts += [f"SQNR {decibels(self._sqnr)} dB"] * (self._sqnr is not None)
        words = ("FAILED", "PASSED") if self._has_original else ("DAMAGED", "NO DAMAGE FOUND")
        return f"{words[self.passed]}: {'; '.join(facts)}"

    def text(self) -> str:
        parts = self._table(), *self._details(), self._advice(), self._summary()
        return "\n\n".join(filter(None, parts))

    def _body(self) -> dict[str, Any]:
        counts = {str(each): self._counts[each] for each in Verdict}
        summary = counts | {"unquantized": self._unquantized}
        return {
            "passed": self.passed,
            "summary": summary | {"presets": self._common_presets, "sqnr": self._sqnr},
            "tensors": self.tensors,
            "missing": self._missing,
        }
