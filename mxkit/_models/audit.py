"""Judging a whole model: each quantised tensor, the floats beside them, and what is missing."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from mxkit._files.checkpoints.checkpoint import open_checkpoint
from mxkit._files.checkpoints.storage import Storage
from mxkit._files.checkpoints.weights import PlainWeight, QuantizedWeight, Weight
from mxkit._models import faults, floats
from mxkit._models.audit_report import AuditReport, Verdict, joined
from mxkit._models.axes import K_AXIS
from mxkit._models.batches import WeightRef, work_through
from mxkit._models.inventory import Inventory, inventory
from mxkit._models.originals import Originals
from mxkit._models.verdicts import Judge
from mxkit._options.option import Option, choice, path_option
from mxkit._options.record import setting
from mxkit._run.workers import JOBS

_ORIGINAL = path_option("original", "the model before it was quantised", "MODEL")
_ACCEPT = choice("accept", (Verdict.EXACT, Verdict.NEAREST), "the weakest verdict that passes")
_UNFUSED = Option(
    "unfused", False, "let q, k and v, or gate and up, have NVFP4 tensor scales of their own"
)


@dataclass(frozen=True)
class AuditSettings(Storage):
    original: Path | None = setting(_ORIGINAL)
    accept: Verdict = setting(_ACCEPT)
    unfused: bool = setting(_UNFUSED)
    k_axis: str | None = setting(K_AXIS)
    jobs: int | None = setting(JOBS)


def _experts(weight: Weight) -> list[int | None]:
    return weight.experts if isinstance(weight, QuantizedWeight) else [None]


def audit(path: Path, settings: AuditSettings) -> AuditReport:
    model = open_checkpoint(path, given=settings)
    if model.unsettled:
        raise model.unsettled.error
    originals = None
    if settings.original:
        originals = Originals(model, open_checkpoint(settings.original), settings.k_axis)
    plain = [
        WeightRef(each, None) for each in model.weights.values() if isinstance(each, PlainWeight)
    ]
    weights = [each for each in model.weights.values() if not isinstance(each, PlainWeight)]
    in_floats = work_through(
        lambda refs: (floats.fault_in(each.weight, originals) for each in refs),
        plain,
        settings.jobs,
    )
    refs = [WeightRef(weight, expert) for weight in weights for expert in _experts(weight)]
    findings = work_through(Judge(originals), refs, settings.jobs)
    remaining = iter(findings)
    rows = [
        joined(
            originals.name_of(weight) if originals else weight.name,
            weight,
            list(itertools.islice(remaining, len(_experts(weight)))),
        )
        for weight in weights
    ]
    stock = inventory(originals) if originals else Inventory()
    found = (
        *stock.faults,
        *(() if originals else faults.in_structure(model)),
        *(each.fault for each in findings),
        *in_floats,
        *(() if settings.unfused else faults.in_fused_scales(model)),
        *faults.in_activation_scales(model),
    )
    whole = list(filter(None, found))
    return AuditReport(rows, len(plain), whole, stock, originals is not None, settings.accept)
