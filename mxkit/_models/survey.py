"""The error of every weight under each format and scale rule."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mxkit._compare.plot import require_matplotlib
from mxkit._compare.sqnr import Energy
from mxkit._errors import MxkitError
from mxkit._files.checkpoints.checkpoint import open_checkpoint
from mxkit._files.writing import ReportFile
from mxkit._golden import mx
from mxkit._golden.blocks import block_maxima, ceil_div, round_up
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import E8M0_VALUES, ELEMENT_FORMATS, FP32, Array, decode
from mxkit._golden.four_over_six import ScaleSearch
from mxkit._golden.layouts import LAYOUTS
from mxkit._golden.nvfp4 import BlockShape
from mxkit._golden.nvfp4_arithmetic import BLOCK, tensor_scale
from mxkit._golden.quantized import Scheme
from mxkit._golden.rules import RULES
from mxkit._golden.tensor import Shape
from mxkit._golden.tiles import ROW, SQUARE, WHOLE
from mxkit._models import survey_plot
from mxkit._models.axes import K_AXIS, Axes
from mxkit._models.batches import WeightRef, refs_to, work_through
from mxkit._models.float_matrices import is_float_matrix, warn_of_left_out
from mxkit._models.labels import format_name
from mxkit._models.matrices import Matrix
from mxkit._models.quantizing import QUANTIZERS, WeightRecipe
from mxkit._models.stacks import Stack, alike
from mxkit._models.survey_report import Candidate, Surveyed, SurveyReport
from mxkit._operators.fp8_tiled.recipe import TiledRecipe
from mxkit._operators.mx.recipe import MxRecipe
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe
from mxkit._options.option import path_option
from mxkit._options.record import Record, setting
from mxkit._run.workers import JOBS
from mxkit._wording import printable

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
    Nvfp4Recipe(scale_layout=_DENSE, scale_search=ScaleSearch.FOUR_OVER_SIX, scale_max=256),
    *(TiledRecipe(tile=each) for each in (WHOLE, ROW, SQUARE)),
]
RECIPES: list[WeightRecipe] = [*(each for rules in _MX for each in rules), *_OTHERS]


@dataclass(frozen=True)
class SurveySettings(Record):
    plot: Path | None = setting(path_option("plot", "draw each tensor's SQNR", "FILE.png"))
    k_axis: str | None = setting(K_AXIS)
    jobs: int | None = setting(JOBS)


def _noise_by_rule(values: Array, maxima: Array, rules: list[MxRecipe], dtype: str) -> Array:
    """As [rules, blocks]. A block has one of two or three scales under any rule, so they share."""
    scales = np.stack([mx.scale_bytes(maxima, each) for each in rules])
    lowest, noise = scales.min(axis=0), np.zeros(scales.shape)
    for step in range(int((scales - lowest).max()) + 1):
        tried = np.minimum(lowest + step, scales.max(axis=0))
        codes = mx.element_codes(values, tried[:, None], rules[0], dtype == "bf16")
        errors = values - decode(codes, rules[0].dtype.name) * E8M0_VALUES[tried, None]
        noise += np.where(scales - lowest == step, _squared(errors), 0)
    return noise


def _squared(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))


@np.errstate(all="ignore")
def _mx_noise(stack: Stack) -> Array:
    """As [recipes, matrices]."""
    tall, noise = stack.values, np.zeros((len(_MX) * len(_MX[0]), stack.count))
    blocking = _MX[0][0].scheme.blocking(tall.shape)
    for piece in blocking.pieces():
        blocks, rows = piece.take(tall.bits.reshape(blocking.shape)), piece.elements[0]
        maxima = block_maxima(blocks, tall.dtype, skip_nan=False).reshape(-1)
        values = decode(blocks, tall.dtype).reshape(len(maxima), -1)
        found = np.vstack([_noise_by_rule(values, maxima, rules, tall.dtype) for rules in _MX])
        owners, starts = np.unique(np.arange(rows.start, rows.stop) // stack.height, True)
        noise[:, owners] += np.add.reduceat(found, starts * blocks.shape[1], axis=1)
    return noise


@np.errstate(all="ignore")
def _noise(stack: Stack, values: Array, recipe: WeightRecipe) -> Array:
    restored = dequantize(stack.quantized([recipe] * stack.count), FP32).values()
    errors = stack.by_matrix(restored)
    if isinstance(recipe, Nvfp4Recipe):
        scales = [tensor_scale(amax, recipe.scale_max) for amax in stack.amaxes.tolist()]
        errors *= np.array(scales, np.float32)[:, None]
    errors -= values
    return _squared(errors)


def _sums_of_squares(matrices: list[Matrix]) -> Array:
    """For matrices of one shape and type: those of each one's values, and then of each error."""
    sums, amaxes = np.zeros((1 + len(RECIPES), len(matrices))), [each.amax for each in matrices]
    for rows in matrices[0].stripes(SQUARE.rows):
        count = rows.stop - rows.start
        height = round_up(count, SQUARE.rows if count > SQUARE.rows else BLOCK)
        stack = Stack([each.rows(rows) for each in matrices], amaxes, height)
        values = stack.by_matrix(stack.values.values())
        for at in np.flatnonzero(~np.isfinite(values).all(axis=1)):
            name = printable(matrices[at].name)
            raise MxkitError(f"{name} holds an Inf or a NaN, so the model has no SQNR to give")
        others = (_noise(stack, values, each) for each in _OTHERS)
        sums += np.vstack([_squared(values), _mx_noise(stack), *others])
    return sums.T


def _measured(refs: Sequence[WeightRef]) -> list[Array]:
    found: dict[int, Array] = {}
    for group in alike(refs, lambda each: (each.weight.matrix_shape, each.weight.members[0].dtype)):
        sums = _sums_of_squares([Matrix.of(*each) for each in group])
        found |= zip(map(id, group), sums, strict=True)
    return [found[id(each)] for each in refs]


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
        if isinstance(recipe, Nvfp4Recipe) and recipe.search:
            own |= {name: options[name] for name in ("scale-search", "scale-max")}
            rule = options["scale-search"]
        size = sum(count * _stored_bytes(scheme, shape) for shape, count in shapes.items())
        size += 4 * shapes.total() * isinstance(recipe, Nvfp4Recipe)
        yield Candidate(format_name(scheme), str(rule or ""), {"op": op, **own}, size)


def survey(path: Path, settings: SurveySettings) -> SurveyReport:
    picture = settings.plot and ReportFile(settings.plot, survey_plot.MARK)
    if picture:
        require_matplotlib()
    model = open_checkpoint(path)
    left_out = warn_of_left_out(model.weights.values(), "are left out")
    stored = list(filter(is_float_matrix, model.weights.values()))
    weights = list(map(Axes(model, settings.k_axis).k_last, stored))
    found = iter(work_through(_measured, refs_to(weights), settings.jobs))
    tensors, shapes = [], Counter[Shape]()
    for own, weight in zip(stored, weights, strict=True):
        signal, *noise = np.sum([next(found) for _ in weight.experts], axis=0).tolist()
        energies = [Energy(signal, each) for each in noise]
        tensors.append(Surveyed(own.name, own.shape, own.nbytes, energies))
        shapes[weight.matrix_shape] += len(weight.experts)
    if not tensors:
        raise MxkitError(f"{path} has no matrix of floats to survey")
    rest = sum(each.nbytes for each in model.weights.values()) - sum(t.nbytes for t in tensors)
    report = SurveyReport(list(_candidates(shapes)), tensors, rest, left_out)
    if picture:
        picture.write(survey_plot.draw(report))
    return report
