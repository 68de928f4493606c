"""A survey's figures, and how they are shown."""

import heapq
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from mxkit._compare.sqnr import Energy
from mxkit._golden.tensor import Shape, shape_text
from mxkit._models.labels import decibels, size_text
from mxkit._options.option import Plain
from mxkit._report import UncheckedReport, table
from mxkit._wording import either, printable, spell_all

_WORST = 10


class Candidate(NamedTuple):
    format: str
    rule: str
    options: dict[str, Plain]
    """For `export`."""
    nbytes: int
    """Of the surveyed tensors' codes and scales."""

    @property
    def name(self) -> str:
        return f"{self.format} {self.rule}".strip()


class Surveyed(NamedTuple):
    name: str
    shape: Shape
    nbytes: int
    energies: list[Energy]
    """For each candidate."""


def _quality(energy: Energy) -> float:
    """A tensor without any error is the best."""
    return math.inf if energy.sqnr is None else energy.sqnr


@dataclass(frozen=True, repr=False)
class SurveyReport(UncheckedReport):
    """`formats` and `tensors` are as in the JSON."""

    _kind = "survey"

    _candidates: list[Candidate]
    _tensors: list[Surveyed]
    _other_bytes: int
    _left_out: list[str]

    def __repr__(self) -> str:
        return f"<SurveyReport of {len(self._tensors)} tensors>"

    @cached_property
    def _elements(self) -> int:
        return sum(math.prod(each.shape) for each in self._tensors)

    @cached_property
    def _totals(self) -> list[Energy]:
        by_candidate = zip(*(each.energies for each in self._tensors), strict=True)
        return [
            Energy(sum(e.signal for e in all_), sum(e.noise for e in all_)) for all_ in by_candidate
        ]

    def _worst_first(self, at: int) -> list[Surveyed]:
        return heapq.nsmallest(_WORST, self._tensors, key=lambda each: _quality(each.energies[at]))

    @cached_property
    def _order(self) -> list[int]:
        """The candidates, smallest first and then best first."""
        sizes = [each.nbytes for each in self._candidates]
        return sorted(range(len(sizes)), key=lambda at: (sizes[at], -_quality(self._totals[at])))

    @property
    def _leaders(self) -> list[int]:
        """The best candidate of each size, to a quarter of a bit."""
        best: dict[int, int] = {}
        for at in sorted(self._order, key=lambda at: -_quality(self._totals[at])):
            best.setdefault(round(32 * self._candidates[at].nbytes / self._elements), at)
        return [best[size] for size in sorted(best)]

    @cached_property
    def formats(self) -> list[dict[str, Any]]:
        return [
            {
                "name": self._candidates[at].name,
                "options": self._candidates[at].options,
                "bits": 8 * self._candidates[at].nbytes / self._elements,
                "model_bytes": self._candidates[at].nbytes + self._other_bytes,
                "sqnr": self._totals[at].sqnr,
                "worst": [each.name for each in self._worst_first(at)],
            }
            for at in self._order
        ]

    @property
    def tensors(self) -> list[dict[str, Any]]:
        return [
            {
                "name": each.name,
                "shape": list(each.shape),
                "sqnr": {self._candidates[at].name: each.energies[at].sqnr for at in self._order},
            }
            for each in self._tensors
        ]

    def _format_table(self) -> str:
        rows = [["format", "options", "bits", "size", "SQNR, dB", "worst tensor"]]
        for at, entry in zip(self._order, self.formats, strict=True):
            options = dict(entry["options"])
            if options["op"] == "mx-quant":
                del options["op"]
            sizes = f"{entry['bits']:.2f}", size_text(entry["model_bytes"])
            figures = map(decibels, (entry["sqnr"], self._worst_first(at)[0].energies[at].sqnr))
            rows.append([self._candidates[at].format, spell_all(options), *sizes, *figures])
        return table(rows, left=2)

    def _worst_table(self) -> str:
        shown = self._leaders
        rows = [["worst tensors", "shape", *(self._candidates[at].format for at in shown)]]
        rows.append(["", "", *(self._candidates[at].rule for at in shown)])

        def least_margin(tensor: Surveyed) -> float:
            pairs = zip(shown, usual, strict=True)
            return min(_quality(tensor.energies[at]) - whole for at, whole in pairs)

        usual = [self._totals[at].sqnr or 0.0 for at in shown]
        for each in sorted(self._tensors, key=least_margin)[:_WORST]:
            figures = (decibels(each.energies[at].sqnr) for at in shown)
            rows.append([printable(each.name), shape_text(each.shape), *figures])
        return table(rows, left=2)

    def text(self) -> str:
        now = sum(each.nbytes for each in self._tensors) + self._other_bytes
        where = either(shell="--json", python="`tensors`")
        others = len(self._left_out)
        left_out = f"{others} other tensor(s) with a matrix are left out.\n" if others else ""
        ending = (
            f"{len(self._tensors)} tensors with {self._elements:,} weights, in a model of "
            f"{size_text(now)}. {where} has each one's SQNR.\n"
            f"{left_out}"
            "Sizes are of tightly packed codes; `export` gives each 6-bit code a byte.\n"
            "SQNR measures the weights alone; only running the model shows what it does to answers."
        )
        return "\n\n".join([self._format_table(), self._worst_table(), ending])

    def _body(self) -> dict[str, Any]:
        return {"formats": self.formats, "tensors": self.tensors, "left_out": self._left_out}
