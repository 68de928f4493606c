"""The error of every weight under each format and scale rule."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mxkit._compare.plot import require_matplotlib
from mxkit._compare.sqnr import Energy, energy_of
from mxkit._errors import MxkitError
from mxkit._files.checkpoints.checkpoint import Checkpoint, open_checkpoint
from mxkit._files.checkpoints.weights import PlainWeight
from mxkit._files.writing import ReportFile
from mxkit._golden import mx
from mxkit._golden.blocks import block_maxima, ceil_div
from mxkit._golden.chunks import chunks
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
from mxkit._models.parts import (
    Part,
    format_name,
    is_float_matrix,
    matrix_of,
    matrix_shape,
    parts_of,
    work_through,
)
from mxkit._models.quantizing import QUANTIZERS, WeightRecipe, amax_for, quantize
from mxkit._models.survey_report import Candidate, Surveyed, SurveyReport
from mxkit._run.workers import JOBS
from mxkit._wording import warn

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


def _energies(model: Checkpoint, part: Part) -> list[Energy] | None:
    """For each of `RECIPES`. None if a value is not finite."""
    matrix = matrix_of(model, part)
    flat = matrix.bits.reshape(-1)
    if not all(np.isfinite(decode(flat[some], matrix.dtype)).all() for some in chunks(len(flat))):
        return None
    quantized = (quantize(matrix, each, amax_for(matrix, each)) for each in _OTHERS)
    others = [energy_of(matrix, dequantize(each, FP32).values()) for each in quantized]
    return _mx_energies(matrix) + others


def _stored_bytes(scheme: Scheme, shape: Shape) -> int:
    return ceil_div(math.prod(shape) * scheme.dtype.bits, 8) + scheme.scale_spec(shape).nbytes


def _candidates(shapes: list[Shape]) -> Iterator[Candidate]:
    for recipe in RECIPES:
        scheme, options = recipe.scheme, recipe.as_options()
        operator = QUANTIZERS[scheme.scaling].name
        own = {
            name: options[name] for name in ("dtype", "algo", "scaling", "tile") if name in options
        }
        rule = options.get("algo") or options.get("scaling")
        size = sum(_stored_bytes(scheme, shape) for shape in shapes)
        size += 4 * len(shapes) * isinstance(recipe, Nvfp4Recipe)
        yield Candidate(format_name(scheme), str(rule or ""), {"op": operator, **own}, size)


def survey(path: Path, settings: SurveySettings) -> SurveyReport:
    picture = settings.plot and ReportFile(settings.plot, survey_plot.MARK)
    if picture:
        require_matplotlib()
    model = open_checkpoint(path)
    weights = list(filter(is_float_matrix, model.weights.values()))
    if quantised := sum(not isinstance(each, PlainWeight) for each in model.weights.values()):
        warn(f"{quantised} tensor(s) are quantised already, and are left out; `audit` takes those")
    found = iter(
        work_through(lambda part: _energies(model, part), parts_of(weights), settings.jobs)
    )
    tensors, shapes = [], []
    for weight in weights:
        parts = [each for each in (next(found) for _ in weight.experts) if each]
        if len(parts) < len(weight.experts):
            raise MxkitError(f"{weight} holds an Inf or a NaN, so the model has no SQNR to give")
        energies = [sum(each, Energy()) for each in zip(*parts, strict=True)]
        tensors.append(Surveyed(weight.name, weight.shape, weight.nbytes, energies))
        shapes += [matrix_shape(model, weight)] * len(parts)
    if not tensors:
        raise MxkitError(f"{path} has no matrix of floats to survey")
    rest = sum(each.nbytes for each in model.weights.values()) - sum(t.nbytes for t in tensors)
    report = SurveyReport(list(_candidates(shapes)), tensors, rest)
    if picture:
        picture.write(survey_plot.draw(report))
    return report
