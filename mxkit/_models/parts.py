"""A model as a stream of matrices."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from mxkit._files.checkpoints.weights import FLOAT_TYPES, PlainWeight, Weight
from mxkit._golden.quantized import Scheme
from mxkit._models.matrices import SECONDS_BETWEEN_LINES
from mxkit._run.workers import in_parallel
from mxkit._wording import printable, progress, warn

Result = TypeVar("Result")

_OF_EXPERTS = re.compile(r"expert|_exps|switch_mlp|\.moe\.|mlp[12]_weight|(input|output)_linear\.")
_BATCH_BYTES, _BATCH_PARTS = 1 << 19, 128
"""A worker gets small parts by the batch, and may work on a batch at once."""


class Part(NamedTuple):
    """A weight, or one expert of it."""

    weight: Weight
    expert: int | None

    @property
    def name(self) -> str:
        return self.weight.part_name(self.expert)


def parts_of(weights: Iterable[Weight]) -> list[Part]:
    return [Part(weight, expert) for weight in weights for expert in weight.experts]


def _batches(parts: Sequence[Part]) -> Iterator[slice]:
    first = size = 0
    for end, (weight, expert) in enumerate(parts, 1):
        size += weight.members[0].nbytes // (1 if expert is None else weight.shape[0])
        if size >= _BATCH_BYTES or end in (first + _BATCH_PARTS, len(parts)):
            yield slice(first, end)
            first, size = end, 0


def work_through(
    work: Callable[[Sequence[Part]], Iterable[Result]], parts: Sequence[Part], jobs: int | None
) -> list[Result]:
    """On every core, with a line of progress now and then. `work` returns a little for each."""
    batches, due = list(_batches(parts)), 0.0

    def report(index: int, _: object) -> None:
        nonlocal due
        if (done := batches[index].stop) == len(parts) or time.monotonic() >= due:
            progress(f"[{done}/{len(parts)}] {printable(parts[done - 1].name)}")
            due = time.monotonic() + SECONDS_BETWEEN_LINES

    found = in_parallel(lambda batch: list(work(parts[batch])), batches, jobs, report)
    return [result for batch in found for result in batch]


def is_stack(weight: Weight) -> bool:
    """Of experts' matrices, and not a convolution."""
    return len(weight.shape) == 3 and bool(_OF_EXPERTS.search(weight.name))


def is_float_matrix(weight: Weight) -> bool:
    """Or a stack of them. Norms, biases and convolutions are not."""
    if not isinstance(weight, PlainWeight) or weight.dtype not in FLOAT_TYPES:
        return False
    is_matrix = len(weight.shape) == 2 and not weight.name.endswith("bias")
    return (is_matrix or is_stack(weight)) and weight.nbytes > 0


def _reason_to_leave_out(weight: Weight) -> str | None:
    """None for a matrix of floats, and for what holds no matrix, such as a norm or a bias."""
    if not isinstance(weight, PlainWeight):
        return "are quantised already"
    is_vector = sum(n > 1 for n in weight.shape) < 2 or weight.name.endswith("bias")
    if is_vector or is_float_matrix(weight):
        return None
    return "are neither a matrix of floats nor a stack of experts"


def tell_of_left_out(weights: Iterable[Weight], fate: str) -> list[str]:
    """A notice for each reason not to quantise some of them. It returns their names."""
    by_reason: dict[str | None, list[str]] = {}
    for each in weights:
        by_reason.setdefault(_reason_to_leave_out(each), []).append(each.name)
    by_reason.pop(None, None)
    for reason, names in by_reason.items():
        warn(f"{len(names)} tensor(s), such as {printable(names[0])}, {reason}, and {fate}")
    return [name for names in by_reason.values() for name in names]


def format_name(scheme: Scheme) -> str:
    if (scaling := scheme.scaling).scale_byte:
        dtype = f" {scheme.dtype}" * (len(scaling.formats) > 1)
        size = f" by {scheme.block_size}" * (scaling.takes_block_size and scheme.block_size != 32)
        return f"{scaling.name.upper()}{dtype}{size}"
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
