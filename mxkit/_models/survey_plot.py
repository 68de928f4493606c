"""A picture of a survey: error against size, and error by tensor."""

from typing import Any

from mxkit._compare.plot import as_png
from mxkit._models.survey_report import SurveyReport

MARK = b"mxkit survey"


def _draw_formats(axes: Any, report: SurveyReport) -> None:
    formats = report.formats
    names, places = [each["name"] for each in formats], range(len(formats))
    tensors = report.tensors
    for place, name in enumerate(names):
        figures = [each["sqnr"][name] for each in tensors if each["sqnr"][name] is not None]
        axes.plot(figures, [place] * len(figures), "|", color="#9db4cf", markersize=5)
    axes.plot([each["sqnr"] for each in formats], places, "o", color="#1d3f6e", markersize=4)
    axes.set_yticks(places, [f"{each['name']}, {each['bits']:.2f} bits" for each in formats])
    axes.set(xlabel="SQNR, dB", title="the whole model (dots) and each tensor")
    axes.invert_yaxis()
    axes.grid(axis="x", linewidth=0.3)


def _draw_tensors(axes: Any, report: SurveyReport) -> None:
    for at in report._leaders:
        figures = [each.energies[at].sqnr for each in report._tensors]
        axes.plot(figures, ".-", linewidth=0.7, markersize=3, label=report._candidates[at].name)
    axes.set(xlabel="tensor, in the order of names", ylabel="SQNR, dB")
    axes.set(title="the best format of each size")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=3, frameon=False)


def draw(report: SurveyReport) -> bytes:
    """A PNG."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 6), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_formats(left, report)
    _draw_tensors(right, report)
    return as_png(figure, MARK)
