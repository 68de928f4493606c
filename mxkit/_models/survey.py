"""The error of every weight under each format and scale rule."""

import math
import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mxkit._compare.plot import require_matplotlib
from mxkit._compare.sqnr import Energy, energy_of
from mxkit._errors import MxkitError
from mxkit._files.checkpoints.checkpoint import open_checkpoint
from mxkit._files.checkpoints.weights import PlainWeight, Weight
from mxkit._files.writing import ReportFile
from mxkit._golden import mx
from mxkit._golden.blocks import block_maxima, ceil_div
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import E8M0_VALUES, ELEMENT_FORMATS, FP32, Array, decode
from mxkit._golden.layouts import LAYOUTS
from mxkit._golden.mx import MxRecipe
from mxkit._golden.nvfp4 import BlockShape, Nvfp4Recipe
from mxkit._golden.options import path_option
from mxkit._golden.quantized import Scheme
from mxkit._golden.records import Record, setting
from mxkit._golden.rules import RULES
from mxkit._golden.tensor import Shape, Tensor
from mxkit._golden.tiled import TiledRecipe
from mxkit._golden.tiles import ROW, SQUARE, WHOLE
from mxkit._models import survey_plot
from mxkit._models.axes import K_AXIS, Axes
from mxkit._models.matrices import Matrix
from mxkit._models.parts import Part, format_name, is_float_matrix, parts_of, work_through
from mxkit._models.quantizing import QUANTIZERS, Quantizer, WeightRecipe
from mxkit._models.survey_report import Candidate, Surveyed, SurveyReport
from mxkit._run.workers import JOBS
from mxkit._wording import printable, warn

_DENSE = LAYOUTS["dense"]
_MX = [
    [
        MxRecipe(RULES[rule], ELEMENT_FORMATS[name], scale_layout=_DENSE)
        for rule in ("ocp", "rceil", "ceil", "even")
    ]
    for name in ("e2m1", "e2m3", "e3m2", "e4m3", "e5m2", "int8")
]
"""By format, then by rule."""
_OTHERS: list[WeightRecipe] = [
    *(Nvfp4Recipe(block_shape=each, scale_layout=_DENSE) for each in BlockShape),
    *(TiledRecipe(tile=each) for each in (WHOLE, ROW, SQUARE)),
]
RECIPES: list[WeightRecipe] = [*(each for rules in _MX for each in rules), *_OTHERS]


@dataclass(frozen=True)
class SurveySettings(Record):
    plot: Path | None = setting(path_option("plot", "draw each tensor's SQNR", "FILE.png"))
    k_axis: str | None = setting(K_AXIS)
    jobs: int | None = setting(JOBS)


def _noise_by_rule(values: Array, maxima: Array, rules: list[MxRecipe], dtype: str) -> list[float]:
    """A block's scale is one of two or three under any rule, so the rules share their errors."""
    scales = np.stack([mx.scale_bytes(maxima, each) for each in rules])
    lowest, noise = scales.min(axis=0), np.zeros(len(rules))
    for step in range(int((scales - lowest).max()) + 1):
        tried = np.minimum(lowest + step, scales.max(axis=0))
        codes = mx.element_codes(values, tried[:, None], rules[0], dtype == "bf16")
        errors = values - decode(codes, rules[0].dtype.name) * E8M0_VALUES[tried, None]
        of_blocks = np.einsum("ij,ij->i", errors, errors, dtype=np.float64)
        noise += np.where(scales - lowest == step, of_blocks, 0).sum(axis=1)
    return noise.tolist()


@np.errstate(all="ignore")
def _mx_energies(matrix: Tensor) -> list[Energy]:
    blocking, signal = _MX[0][0].scheme.blocking(matrix.shape), 0.0
    noise = np.zeros((len(_MX), len(_MX[0])))
    for piece in blocking.pieces():
        blocks = piece.take(matrix.bits.reshape(blocking.shape))
        maxima = block_maxima(blocks, matrix.dtype, skip_nan=False).reshape(-1)
        values = decode(blocks, matrix.dtype).reshape(len(maxima), -1)
        signal += float(np.square(values, dtype=np.float64).sum())
        noise += [_noise_by_rule(values, maxima, rules, matrix.dtype) for rules in _MX]
    return [Energy(signal, each) for each in noise.reshape(-1).tolist()]


def _energies(part: Part) -> list[Energy]:
    """For each of `RECIPES`."""
    quantizer = Quantizer(matrix := Matrix.of(*part))
    totals = [Energy()] * len(RECIPES)
    for rows in matrix.stripes(SQUARE.rows):
        if not np.isfinite((values := matrix.rows(rows)).values()).all():
            name = printable(part.name)
            raise MxkitError(f"{name} holds an Inf or a NaN, so the model has no SQNR to give")
        restored = (dequantize(quantizer(rows, each), FP32).values() for each in _OTHERS)
        found = _mx_energies(values) + [energy_of(values, each) for each in restored]
        totals = list(map(operator.add, totals, found))
    return totals


def _reason_to_leave_out(weight: Weight) -> str | None:
    """None for what is surveyed, and for what has no matrix, such as a norm or a bias."""
    if not isinstance(weight, PlainWeight):
        return "are quantised already"
    if (
        is_float_matrix(weight)
        or sum(n > 1 for n in weight.shape) < 2
        or weight.name.endswith("bias")
    ):
        return None
    return "are neither a matrix of floats nor a stack of experts"


def _stored_bytes(scheme: Scheme, shape: Shape) -> int:
    return ceil_div(math.prod(shape) * scheme.dtype.bits, 8) + scheme.scale_spec(shape).nbytes


def _candidates(shapes: Counter[Shape]) -> Iterator[Candidate]:
    for recipe in RECIPES:
        scheme, options = recipe.scheme, recipe.as_options()
        op = QUANTIZERS[scheme.scaling].name
        own = {
            name: options[name] for name in ("dtype", "algo", "scaling", "tile") if name in options
        }
        rule = options.get("algo") or options.get("scaling")
        size = sum(count * _stored_bytes(scheme, shape) for shape, count in shapes.items())
        size += 4 * shapes.total() * isinstance(recipe, Nvfp4Recipe)
        yield Candidate(format_name(scheme), str(rule or ""), {"op": op, **own}, size)


def survey(path: Path, settings: SurveySettings) -> SurveyReport:
    picture = settings.plot and ReportFile(settings.plot, survey_plot.MARK)
    if picture:
        require_matplotlib()
    model = open_checkpoint(path)
    reasons = {name: _reason_to_leave_out(each) for name, each in model.weights.items()}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    for reason, count in Counter(left_out.values()).items():
        first = next(name for name in left_out if left_out[name] == reason)
        warn(f"{count} tensor(s), such as {printable(first)}, {reason}, and are left out")
    stored = list(filter(is_float_matrix, model.weights.values()))
    weights = list(map(Axes(model, settings.k_axis).k_last, stored))
    found = iter(work_through(_energies, parts_of(weights), settings.jobs))
    tensors, shapes = [], Counter[Shape]()
    for own, weight in zip(stored, weights, strict=True):
        first_part, *others = (next(found) for _ in weight.experts)
        energies = [sum(rest, each) for each, *rest in zip(first_part, *others, strict=True)]
        tensors.append(Surveyed(own.name, own.shape, own.nbytes, energies))
        shapes[weight.matrix_shape] += len(weight.experts)
    if not tensors:
        raise MxkitError(f"{path} has no matrix of floats to survey")
    rest = sum(each.nbytes for each in model.weights.values()) - sum(t.nbytes for t in tensors)
    report = SurveyReport(list(_candidates(shapes)), tensors, rest, list(left_out))
    if picture:
        picture.write(survey_plot.draw(report))
    return report
