"""Working through a model's weights in batches, on every core."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from mxkit._files.checkpoints.weights import Weight
from mxkit._models.matrices import SECONDS_BETWEEN_LINES
from mxkit._run.workers import in_parallel
from mxkit._wording import printable, progress

Result = TypeVar("Result")

_BATCH_BYTES, _BATCH_REFS = 1 << 19, 128
"""A worker gets small weights in batches of this size, and may quantise a batch in one call."""


class WeightRef(NamedTuple):
    """A weight, or one expert of it."""

    weight: Weight
    expert: int | None

    @property
    def name(self) -> str:
        return self.weight.expert_name(self.expert)


def refs_to(weights: Iterable[Weight]) -> list[WeightRef]:
    return [WeightRef(weight, expert) for weight in weights for expert in weight.experts]


def _batches(refs: Sequence[WeightRef]) -> Iterator[slice]:
    first = size = 0
    for end, (weight, expert) in enumerate(refs, 1):
        size += weight.members[0].nbytes // (1 if expert is None else weight.shape[0])
        if size >= _BATCH_BYTES or end in (first + _BATCH_REFS, len(refs)):
            yield slice(first, end)
            first, size = end, 0


def work_through(
    work: Callable[[Sequence[WeightRef]], Iterable[Result]],
    refs: Sequence[WeightRef],
    jobs: int | None,
) -> list[Result]:
    """Reports progress now and then. `work` gives one small result for each item of a batch."""
    batches, due = list(_batches(refs)), 0.0

    def report(index: int, _: object) -> None:
        nonlocal due
        if (done := batches[index].stop) == len(refs) or time.monotonic() >= due:
            progress(f"[{done}/{len(refs)}] {printable(refs[done - 1].name)}")
            due = time.monotonic() + SECONDS_BETWEEN_LINES

    found = in_parallel(lambda batch: list(work(refs[batch])), batches, jobs, report)
    return [result for batch in found for result in batch]
