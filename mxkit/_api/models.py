"""Whole models. None of this needs a compiler or an emulator."""

from pathlib import Path
from typing import Unpack

from mxkit._api.calls import by_option_name, file_errors, only, take
from mxkit._api.keywords import ExportOptions, PathLike, StorageOptions
from mxkit._models import audit as auditing
from mxkit._models import export as exporting
from mxkit._models import survey as surveying
from mxkit._models.audit import AuditSettings
from mxkit._models.audit_report import AuditReport
from mxkit._models.export import Export, ExportSettings
from mxkit._models.export_recipe import ExportRecipe
from mxkit._models.survey import SurveySettings
from mxkit._models.survey_report import SurveyReport


def audit(
    model: PathLike,
    original: PathLike | None = None,
    *,
    accept: str = "exact",
    unfused: bool = False,
    k_axis: str | None = None,
    jobs: int | None = None,
    **options: Unpack[StorageOptions],
) -> AuditReport:
    """A verdict on each quantised tensor, and the faults of the whole model.

    The report is true only if every verdict is accepted and there is no fault. Without `original`,
    it is true if mxkit reads the whole model and finds no damage.
    """
    own = {"original": original, "accept": accept, "unfused": unfused, "k_axis": k_axis}
    given = only({**options, **own, "jobs": jobs}, AuditSettings.options())
    with file_errors():
        return auditing.audit(Path(model), AuditSettings.parse(given))


def survey(
    model: PathLike,
    *,
    plot: PathLike | None = None,
    k_axis: str | None = None,
    jobs: int | None = None,
) -> SurveyReport:
    """The error of each matrix of floats under each format and scale rule."""
    given = only({"plot": plot, "k_axis": k_axis, "jobs": jobs}, SurveySettings.options())
    with file_errors():
        return surveying.survey(Path(model), SurveySettings.parse(given))


def export(model: PathLike, output: PathLike, **options: Unpack[ExportOptions]) -> Export:
    """Writes packed weights and their C header into the directory `output`.

    Floats are quantised as by `quantize` with these options. Quantised tensors keep their values.
    """
    given = by_option_name(options)
    settings = ExportSettings.parse(take(given, ExportSettings.options()))
    with file_errors():
        return exporting.export(Path(model), Path(output), ExportRecipe(given), settings)
