"""A model as a stream of matrices."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from mxkit._files.checkpoints.checkpoint import Checkpoint
from mxkit._files.checkpoints.weights import FLOAT_TYPES, PlainWeight, Weight
from mxkit._golden.choices import Scaling
from mxkit._golden.quantized import Scheme
from mxkit._golden.tensor import Shape, Tensor
from mxkit._run.workers import in_parallel
from mxkit._wording import printable, progress

Result = TypeVar("Result")

_SECONDS_BETWEEN_LINES = 1.0
_STACKS = (".experts.gate_up_proj", ".experts.down_proj")
_K_FIRST = {
    "gpt2": (".c_attn.", ".c_proj.", ".c_fc."),
    **dict.fromkeys(("gpt_oss", "llama4", "llama4_text"), _STACKS),
}
"""By model type, what is in the names of the float weights that are stored as [K, N]."""


class Part(NamedTuple):
    """A weight, or one expert of it."""

    weight: Weight
    expert: int | None

    @property
    def name(self) -> str:
        return self.weight.part_name(self.expert)


def parts_of(weights: Iterable[Weight]) -> list[Part]:
    return [Part(weight, expert) for weight in weights for expert in weight.experts]


def work_through(
    work: Callable[[Part], Result], parts: Sequence[Part], jobs: int | None
) -> list[Result]:
    """On every core, with a line of progress now and then. `work` should return little."""
    due = 0.0

    def report(index: int, _: Result) -> None:
        nonlocal due
        if time.monotonic() >= due or index + 1 == len(parts):
            progress(f"[{index + 1}/{len(parts)}] {printable(parts[index].name)}")
            due = time.monotonic() + _SECONDS_BETWEEN_LINES

    return in_parallel(work, parts, jobs, report)


def is_float_matrix(weight: Weight) -> bool:
    """Or a stack of experts' matrices. Norms, biases and convolutions are not."""
    if not isinstance(weight, PlainWeight) or weight.dtype not in FLOAT_TYPES:
        return False
    is_stack = len(weight.shape) == 3 and ("expert" in weight.name or "_exps" in weight.name)
    is_matrix = len(weight.shape) == 2 and not weight.name.endswith("bias")
    return (is_stack or is_matrix) and weight.nbytes > 0


def is_k_first(model: Checkpoint, weight: Weight) -> bool:
    marks = _K_FIRST.get(model.config.model_type, ())
    return isinstance(weight, PlainWeight) and any(mark in weight.name for mark in marks)


def transposed(matrix: Tensor) -> Tensor:
    return Tensor.of(matrix.bits.T, matrix.dtype)


def matrix_shape(model: Checkpoint, weight: Weight) -> Shape:
    """[N, K]."""
    return weight.part_shape[:: -1 if is_k_first(model, weight) else 1]


def matrix_of(model: Checkpoint, part: Part) -> Tensor:
    """[N, K]."""
    values = part.weight.values(part.expert)
    return transposed(values) if is_k_first(model, part.weight) else values


def format_name(scheme: Scheme) -> str:
    if scheme.scaling is Scaling.NVFP4:
        return "NVFP4"
    if scheme.scaling is Scaling.MX:
        return f"MX {scheme.dtype}" + f" by {scheme.block_size}" * (scheme.block_size != 32)
    rows = {(0, 0): "tensor", (1, 0): "row", (0, 1): "column"}
    return f"{scheme.dtype} by {rows.get(scheme.tile, scheme.tile)}"


def size_text(count: float) -> str:
    """Of bytes."""
    units = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))
    return next(
        (f"{count / one:.1f} {unit}" for unit, one in units if count >= one), f"{count:.0f} B"
    )


def decibels(sqnr: float | None) -> str:
    return "-" if sqnr is None else f"{sqnr:.1f}"
