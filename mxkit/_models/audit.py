"""Giving each quantised tensor of a model its verdict."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

from mxkit._compare.comparison import compare, findings
from mxkit._compare.sqnr import energy_of
from mxkit._compare.stored import as_outputs
from mxkit._files.checkpoints.checkpoint import Checkpoint, open_checkpoint
from mxkit._files.checkpoints.weights import (
    PlainWeight,
    QuantizedWeight,
    UnusableWeight,
    Weight,
)
from mxkit._golden.choices import Scaling
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import FP32
from mxkit._golden.options import Plain, choice, path_option
from mxkit._golden.quantized import Quantized, as_one_tile, in_standard_order
from mxkit._golden.records import Record, setting
from mxkit._golden.tensor import Dump, Tensor
from mxkit._models import tensor_scales
from mxkit._models.audit_report import AuditReport, Finding, Verdict, joined
from mxkit._models.damage import damage_in
from mxkit._models.matching import Matcher, has_nearest_codes
from mxkit._models.originals import NoOriginal, Originals, OtherShape
from mxkit._models.parts import Part, format_name, work_through
from mxkit._models.quantizing import WeightRecipe
from mxkit._run.workers import JOBS
from mxkit._wording import spell, spell_all

_ORIGINAL = path_option("original", "the model before it was quantised", "MODEL")
_ACCEPT = choice("accept", (Verdict.EXACT, Verdict.NEAREST), "the least verdict that passes")


@dataclass(frozen=True)
class AuditSettings(Record):
    original: Path | None = setting(_ORIGINAL)
    accept: Verdict = setting(_ACCEPT)
    jobs: int | None = setting(JOBS)


def _conventions(matcher: Matcher, recipe: WeightRecipe) -> dict[str, Plain]:
    """Its options beyond the format, the storage and the tensor scale."""
    changes = recipe.changes_from(matcher.base)  # type: ignore[arg-type]
    return {name: value for name, value in changes.items() if not name.startswith("tensor-")}


def _exact(matcher: Matcher, recipe: WeightRecipe, presets: list[str]) -> Finding:
    options = recipe.changes_from(matcher.operator.recipe.parse({}))
    label = spell_all(_conventions(matcher, recipe)) or "the defaults"
    return Finding(Verdict.EXACT, presets, {"op": matcher.operator.name, **options}, label)


def _diagnosis(matcher: Matcher, producer: str) -> list[str]:
    preset, recipe = matcher.closest(producer)
    model, inputs = matcher.operator.model, {"data": matcher.source}
    reference = model.reference(model.outputs(recipe, inputs), recipe, inputs)
    reference, outputs = as_outputs(reference, matcher.stored)
    found = compare(reference, {name: Dump(each.bytes) for name, each in outputs.items()})
    against = spell("preset", preset) if preset else spell_all(_conventions(matcher, recipe))
    lines = "\n".join(findings(replace(found, unchecked=[]))).split("\n")
    return [f"against {against or 'the defaults'}:", *(f"  {line}" for line in lines)]


def _matched(source: Tensor, stored: Quantized, producer: str, is_sound: bool) -> Finding:
    if stored.scheme.scaling is not Scaling.NVFP4 and stored.tensor_scale != 1:
        is_nearest = is_sound and has_nearest_codes(source, stored)
        note = f"no known recipe puts a tensor scale over {format_name(stored.scheme)}"
        return Finding(Verdict.NEAREST if is_nearest else Verdict.DIFFERS, notes=[note])
    if not 0 < stored.tensor_scale < float("inf"):
        return Finding(Verdict.DIFFERS)
    matcher = Matcher(source, stored)
    if presets := matcher.exact_presets():
        names = sorted(presets, key=lambda name: name != producer)
        return _exact(matcher, presets[names[0]], names)
    if recipe := matcher.other_exact_recipe():
        return _exact(matcher, recipe, [])
    if is_sound and not matcher.knows_scales() and has_nearest_codes(source, stored):
        return Finding(Verdict.NEAREST)
    return Finding(Verdict.DIFFERS, notes=_diagnosis(matcher, producer))


def _takes_scales_as_stored(found: Finding) -> bool:
    given = any(name.startswith("tensor") for name in found.recipe or ())
    return given or found.verdict is Verdict.NEAREST


class _Auditor:
    def __init__(self, model: Checkpoint, original: Checkpoint | None) -> None:
        self.originals = original and Originals(model, original)
        self._scaled = [
            each
            for each in model.weights.values()
            if isinstance(each, QuantizedWeight) and each.scheme.scaling is Scaling.NVFP4
        ]

    def _against(self, weight: QuantizedWeight, expert: int | None, stored: Quantized) -> Finding:
        assert self.originals
        source, damage = self.originals.values(weight, expert), list(damage_in(stored))
        found = _matched(source, stored, weight.producer, is_sound=not damage)
        energy = energy_of(source, dequantize(stored, FP32).values())
        doubt = None
        if found.verdict is Verdict.DIFFERS:
            doubt = tensor_scales.inversion(source, stored, energy)
        elif _takes_scales_as_stored(found) and tensor_scales.is_ruined(energy):
            doubt = "its codes follow from its scales, but those leave little of the original"
        elif stored.scheme.scaling is Scaling.NVFP4 and stored.tensor_scale != 1:
            doubt = tensor_scales.near_miss(weight, expert, source, self._scaled, self.originals)
        if doubt:
            found = Finding(Verdict.DIFFERS, notes=[doubt])
        return replace(found, energy=energy, notes=[*damage, *found.notes])

    def judge(self, part: Part) -> Finding:
        weight, expert = part
        if isinstance(weight, UnusableWeight):
            verdict = Verdict.DIFFERS if weight.is_damaged else Verdict.UNCHECKED
            return Finding(verdict, notes=[weight.problem])
        assert isinstance(weight, QuantizedWeight)
        stored = in_standard_order(weight.quantized(expert))
        stored = stored if stored.scheme.has_blocks else as_one_tile(stored)
        lacking = []
        try:
            if self.originals:
                return self._against(weight, expert, stored)
        except NoOriginal as reason:
            lacking = [str(reason)]
        except OtherShape as reason:
            return Finding(Verdict.DIFFERS, notes=[str(reason)])
        damage = list(damage_in(stored))
        return Finding(Verdict.DIFFERS if damage else Verdict.UNCHECKED, notes=damage + lacking)


def _experts(weight: Weight) -> list[int | None]:
    return weight.experts if isinstance(weight, QuantizedWeight) else [None]


def audit(path: Path, settings: AuditSettings) -> AuditReport:
    model = open_checkpoint(path)
    auditor = _Auditor(model, open_checkpoint(settings.original) if settings.original else None)
    weights = [each for each in model.weights.values() if not isinstance(each, PlainWeight)]
    parts = [Part(weight, expert) for weight in weights for expert in _experts(weight)]
    found = iter(work_through(auditor.judge, parts, settings.jobs))
    rows = [
        joined(
            auditor.originals.name_of(weight) if auditor.originals else weight.name,
            weight,
            list(itertools.islice(found, len(_experts(weight)))),
        )
        for weight in weights
    ]
    others = len(model.weights) - len(weights)
    missing = auditor.originals.missing() if auditor.originals else []
    return AuditReport(rows, others, missing, settings.original is not None, settings.accept)
