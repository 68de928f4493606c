"""An audit's verdicts, and how they are shown."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from mxkit._compare.sqnr import Energy
from mxkit._files.checkpoints.weights import QuantizedWeight, Trouble, UnusableWeight, Weight
from mxkit._golden.choices import Choice
from mxkit._golden.tensor import Shape, shape_text
from mxkit._models.faults import Fault
from mxkit._models.inventory import Inventory
from mxkit._models.labels import decibels, format_name
from mxkit._options.option import Plain
from mxkit._report import Report, table
from mxkit._wording import either, printable, some_of, spell

_MOST_EXPLAINED, _MOST_FAULTS = 5, 20
_CALIBRATED = (
    "Calibrated checkpoints (GPTQ, AWQ and the like) differ on purpose: they move weights to make "
    "up for\nother errors, so no recipe gives their bytes. Judge those by their SQNR, or on a task."
)


class Verdict(Choice):
    """From best to worst."""

    EXACT = "exact", "a known recipe gives these very bytes"
    NEAREST = (
        "nearest",
        "no known recipe gives these scales, but every code is rounded right under them",
    )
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
    fault: Fault | None = None
    """It fails the model, whatever the verdict."""

    @property
    def recipe_text(self) -> str:
        first, *others = self.presets or [self.label or "-"]
        return first + f" and {len(others)} more" * bool(others)


class Row(NamedTuple):
    name: str
    shape: Shape
    format: str
    finding: Finding
    is_unread: bool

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
    is_unread = isinstance(weight, UnusableWeight) and weight.trouble is Trouble.UNREAD
    return Row(name, weight.shape, kind, whole, is_unread)


@dataclass(frozen=True, repr=False)
class AuditReport(Report):
    """`tensors` has an entry for each quantised tensor, and `faults` one for each fault of the
    whole model, as the JSON does."""

    _kind = "audit"

    _rows: list[Row]
    _unquantized: int
    _faults: list[Fault]
    _inventory: Inventory
    _has_original: bool
    _accept: Verdict

    def __repr__(self) -> str:
        return f"<AuditReport: {self._counted()}>"

    @property
    def tensors(self) -> list[dict[str, Any]]:
        return [row.entry() for row in self._rows]

    @property
    def faults(self) -> list[dict[str, str]]:
        return [each._asdict() | {"kind": str(each.kind)} for each in self._faults]

    @cached_property
    def _counts(self) -> Counter[Verdict]:
        return Counter(row.finding.verdict for row in self._rows)

    @cached_property
    def _unread(self) -> int:
        return sum(row.is_unread for row in self._rows)

    @property
    def passed(self) -> bool:
        accepted = {Verdict.EXACT, self._accept} if self._has_original else {Verdict.UNCHECKED}
        is_read = bool(self._rows) and not self._unread
        return is_read and not self._faults and self._counts.keys() <= accepted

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
        for name, shape, kind, found, _ in self._rows:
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

    def _whole_model(self) -> str:
        lines = [f"fault: {each}" for each in self._faults[:_MOST_FAULTS]]
        if more := len(self._faults) - len(lines):
            lines.append(f"{either(shell='--json', python='`faults`')} has {more} more.")
        by_excuse: dict[str, list[str]] = {}
        for name, excuse in self._inventory.absent.items():
            by_excuse.setdefault(excuse, []).append(name)
        some = partial(some_of, most=_MOST_EXPLAINED)
        lines += [f"left out ({why}): {some(names)}" for why, names in by_excuse.items() if why]
        extra = self._inventory.extra
        return "\n".join(lines + [f"not in the original: {some(extra)}"] * bool(extra))

    def _advice(self) -> str:
        if self._unread:
            return (
                f"{self._unread} tensor(s) may be sound, but cannot pass as mxkit cannot read them."
            )
        if not self._has_original:
            return f"Without {spell('original')}, only damage can be found." * bool(self._rows)
        findings = (row.finding for row in self._rows)
        if any(each.verdict is Verdict.DIFFERS and each.energy.signal for each in findings):
            return _CALIBRATED
        if Verdict.NEAREST in self._counts and self._accept is Verdict.EXACT:
            meaning = Verdict.NEAREST.description
            return f"nearest: {meaning}.\n{spell('accept', 'nearest')} allows that."
        return ""

    def _summary(self) -> str:
        facts = [self._counted(), f"{self._unquantized} not quantised"]
        facts += [f"{len(self._faults)} fault(s) of the whole model"] * bool(self._faults)
        if missing := list(self._inventory.absent):
            facts.append(f"{len(missing)} only in the original ({some_of(missing, 1)})")
        if presets := self._common_presets:
            facts.append(f"all reproduced by the presets {', '.join(presets)}")
        facts += [f"SQNR {decibels(self._sqnr)} dB"] * (self._sqnr is not None)
        return f"{self._outcome()}: {'; '.join(facts)}"

    def _outcome(self) -> str:
        if self._has_original:
            return "PASSED" if self.passed else "FAILED"
        if self._faults or Verdict.DIFFERS in self._counts:
            return "DAMAGED"
        return "NO DAMAGE FOUND" if self.passed else "NOT CHECKED"

    def text(self) -> str:
        parts = self._table(), *self._details(), self._whole_model(), self._advice()
        return "\n\n".join(filter(None, (*parts, self._summary())))

    def _body(self) -> dict[str, Any]:
        counts = {str(each): self._counts[each] for each in Verdict}
        summary = counts | {"unquantized": self._unquantized}
        return {
            "passed": self.passed,
            "summary": summary | {"presets": self._common_presets, "sqnr": self._sqnr},
            "tensors": self.tensors,
            "faults": self.faults,
            "missing": list(self._inventory.absent),
            "left_out": {name: why for name, why in self._inventory.absent.items() if why},
            "extra": self._inventory.extra,
        }
