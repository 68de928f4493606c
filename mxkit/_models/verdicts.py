"""Giving one quantised matrix its verdict."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from mxkit._compare.comparison import compare, findings
from mxkit._compare.sqnr import Energy, energy_of
from mxkit._compare.stored import as_outputs
from mxkit._files.checkpoints.weights import QuantizedWeight, Trouble, UnusableWeight
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import BF16, FP32
from mxkit._golden.nvfp4 import AmaxFrom
from mxkit._golden.tensor import Dump
from mxkit._models import floats, tensor_scales
from mxkit._models.audit_report import Finding, Verdict
from mxkit._models.batches import WeightRef
from mxkit._models.damage import Damage
from mxkit._models.faults import Fault, Kind
from mxkit._models.labels import format_name
from mxkit._models.matching import Matcher, StoredMatrix, has_nearest_codes, try_presets_together
from mxkit._models.matrices import Matrix
from mxkit._models.originals import Misarranged, NoOriginal, Originals, Pair
from mxkit._models.quantizing import Quantizer, WeightRecipe
from mxkit._operators.fp8_tiled.recipe import TiledRecipe
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe
from mxkit._options.option import Plain
from mxkit._wording import spell, spell_all


def _conventions(matcher: Matcher, recipe: WeightRecipe) -> dict[str, Plain]:
    """Its options beyond the format, the storage and the tensor scale."""
    changes = recipe.changes_from(matcher.recipes.base)  # type: ignore[arg-type]
    return {name: value for name, value in changes.items() if not name.startswith("tensor-")}


def _exact(matcher: Matcher, recipe: WeightRecipe, presets: list[str]) -> Finding:
    options = recipe.changes_from(matcher.recipes.defaults)  # type: ignore[arg-type]
    label = spell_all(_conventions(matcher, recipe)) or "the defaults"
    return Finding(Verdict.EXACT, presets, {"op": matcher.recipes.operator.name, **options}, label)


def _diagnosis(matcher: Matcher) -> list[str]:
    """Of the first stripe in which the closest recipe is wrong."""
    preset, recipe = matcher.closest(matcher.stored.weight.producer.presets)
    against = spell("preset", preset) if preset else spell_all(_conventions(matcher, recipe))
    stripes, quantizer = matcher.stored.stripes(), matcher.quantizer
    rows, stored = next(each for each in stripes if any(matcher.errors_in(*each, recipe)))
    inputs = {"data": quantizer.matrix.rows(rows)}
    if is_partial := rows != slice(0, quantizer.matrix.shape[0]):
        if isinstance(recipe, TiledRecipe):
            inputs["scale"] = quantizer.tile_scales(rows, recipe)
        elif isinstance(recipe, Nvfp4Recipe) and not (
            recipe.tensor_multiplier or recipe.tensor_divisor
        ):
            recipe = replace(recipe, amax=quantizer.amax(recipe) or AmaxFrom.NONE)
    operator = matcher.recipes.operator
    expected = operator.reference(operator.outputs(recipe, inputs), recipe, inputs)
    reference, outputs = as_outputs(expected, stored)
    found = compare(reference, {name: Dump(each.bytes) for name, each in outputs.items()})
    lines = "\n".join(findings(replace(found, unchecked=[]))).split("\n")
    where = (
        f", in rows {rows.start} to {rows.stop - 1}, counted from the first of them" * is_partial
    )
    return [f"against {against or 'the defaults'}{where}:", *(f"  {line}" for line in lines)]


def _matched(matcher: Matcher, is_sound: bool) -> Finding:
    stored, source = matcher.stored, matcher.quantizer.matrix

    def is_nearest() -> bool:
        return is_sound and all(has_nearest_codes(source.rows(r), e) for r, e in stored.stripes())

    if not stored.sample.scheme.scaling.has_amax and stored.sample.tensor_scale != 1:
        note = f"no known recipe puts a tensor scale over {format_name(stored.sample.scheme)}"
        return Finding(Verdict.NEAREST if is_nearest() else Verdict.DIFFERS, notes=[note])
    if not 0 < stored.sample.tensor_scale < np.inf:
        return Finding(Verdict.DIFFERS)
    if presets := matcher.exact_presets():
        names = [name for name in stored.weight.producer.presets if name in presets]
        names += [name for name in presets if name not in names]
        return _exact(matcher, presets[names[0]], names)
    if recipe := matcher.other_exact_recipe():
        return _exact(matcher, recipe, [])
    if is_sound and not matcher.knows_scales() and is_nearest():
        return Finding(Verdict.NEAREST)
    return Finding(Verdict.DIFFERS, notes=_diagnosis(matcher))


def _doubt(found: Finding, matcher: Matcher, energy: Energy, originals: Originals) -> str | None:
    """About scales that no recipe makes of the original alone."""
    stored, source, recipes = matcher.stored, matcher.quantizer.matrix, matcher.recipes
    if found.verdict is Verdict.DIFFERS:
        return tensor_scales.inversion(stored, source, energy)
    is_given = any(name.startswith("tensor") for name in found.recipe or ())
    if found.verdict is Verdict.EXACT and not is_given:
        return None
    if tensor_scales.is_ruined(energy):
        return "its codes follow from its scales, but those leave little of the original"
    names = (*found.presets, *stored.weight.producer.presets)
    known = (recipes.presets[name] for name in names if name in recipes.presets)
    likely = next(known, recipes.base)
    if isinstance(likely, Nvfp4Recipe) and stored.sample.tensor_scale != 1:
        return tensor_scales.near_miss(stored, source, likely, originals)
    return None


def _measured(stored: StoredMatrix, source: Matrix | None) -> Finding:
    """Without a verdict: its damage as notes, its error, and whether it has lost values."""
    damage, energy, lost, first_row = Damage(), Energy(), 0, 0
    for rows, stripe in stored.stripes():
        damage.add(stripe, rows.start)
        if source is None:
            continue
        values = dequantize(stripe, FP32).values()
        energy += energy_of(source.rows(rows), values)
        if not (is_finite := np.isfinite(values)).all():
            is_lost = ~is_finite & np.isfinite(source.rows(rows).values())
            first_row = first_row if lost else rows.start + int(is_lost.any(axis=1).argmax())
            lost += int(np.count_nonzero(is_lost))
    found = Finding(Verdict.UNCHECKED, energy=energy, notes=damage.notes)
    if not lost:
        return found
    problem = (
        f"{lost} value(s) decode to NaN or Inf where the original is finite, the first in row "
        f"{first_row}"
    )
    name = stored.weight.expert_name(stored.expert)
    return replace(found, fault=Fault(Kind.NOT_FINITE, name, problem))


def _by_itself(weight: QuantizedWeight, expert: int | None, notes: list[str]) -> Finding:
    damage = _measured(StoredMatrix(weight, expert), None).notes
    return Finding(Verdict.DIFFERS if damage else Verdict.UNCHECKED, notes=damage + notes)


def _as_copy(stored: StoredMatrix, pair: Pair) -> Finding:
    """For one that has its original's format, or that is a cast without any scale."""
    found, dtype = _measured(stored, pair.source), stored.weight.scheme.dtype
    if change := floats.changes_in(pair, stored.expert, FP32.name if pair.is_copy else dtype.name):
        return replace(found, verdict=Verdict.DIFFERS, notes=[*found.notes, change])
    label = "the original's own" if pair.is_copy else "a cast"
    return replace(found, verdict=Verdict.EXACT, label=label)


def _matcher(stored: StoredMatrix, pair: Pair, shared_amax: float | None) -> Matcher:
    """Most producers turn a quantised original into bf16 first, and some into fp32."""
    if isinstance(pair.origin, QuantizedWeight):
        narrowed = pair.source.changed(lambda values: values.converted(BF16.name))
        matcher = Matcher(Quantizer(narrowed, shared_amax), stored)
        if matcher.exact_presets() or matcher.other_exact_recipe():
            return matcher
    return Matcher(Quantizer(pair.source, shared_amax), stored)


class Judge:
    def __init__(self, originals: Originals | None) -> None:
        self._originals = originals
        self._amax_of_stack = lru_cache(maxsize=1)(self._measure_stack)

    def _measure_stack(self, name: str) -> float:
        assert self._originals
        weight = self._originals.model.weights[name]
        return max(self._originals.pair(weight, each).source.amax for each in weight.experts)

    def _paired(self, ref: WeightRef) -> Finding | Matcher:
        """Its verdict, or what searches for its recipe."""
        weight, expert = ref
        if isinstance(weight, UnusableWeight):
            verdict = Verdict.DIFFERS if weight.trouble is Trouble.DAMAGED else Verdict.UNCHECKED
            return Finding(verdict, notes=[weight.problem])
        assert isinstance(weight, QuantizedWeight)
        if not self._originals:
            return _by_itself(weight, expert, [])
        try:
            pair = self._originals.pair(weight, expert)
            scale = None if weight.scheme.has_blocks or expert is None else weight.tensor_scale
            amax = self._amax_of_stack(weight.name) if scale and scale.stored.size == 1 else None
        except NoOriginal as reason:
            return _by_itself(weight, expert, [str(reason)])
        except Misarranged as reason:
            return Finding(Verdict.DIFFERS, notes=[str(reason)])
        assert isinstance(pair.weight, QuantizedWeight)
        stored = StoredMatrix(pair.weight, expert)
        if pair.is_copy or not weight.has_scales:
            return _as_copy(stored, pair)
        return _matcher(stored, pair, amax)

    def _by_recipe(self, matcher: Matcher) -> Finding:
        assert self._originals
        measured = _measured(matcher.stored, matcher.quantizer.matrix)
        found = _matched(matcher, is_sound=not measured.notes)
        if doubt := _doubt(found, matcher, measured.energy, self._originals):
            found = Finding(Verdict.DIFFERS, notes=[doubt])
        notes = measured.notes + found.notes
        return replace(found, energy=measured.energy, notes=notes, fault=measured.fault)

    def __call__(self, refs: Sequence[WeightRef]) -> list[Finding]:
        found = list(map(self._paired, refs))
        try_presets_together(each for each in found if isinstance(each, Matcher))
        return [self._by_recipe(each) if isinstance(each, Matcher) else each for each in found]
