"""Shrinking a case on which a program fails."""

from dataclasses import replace
from functools import partial
from typing import Any

from mxkit._cases.companions import Companions
from mxkit._compare.criterion import Criterion
from mxkit._errors import MxkitError
from mxkit._gen.storage import scratch_directory
from mxkit._golden.tensor import shape_text
from mxkit._operators.common.case import Case
from mxkit._run.check import Status, Trial, Verdict
from mxkit._run.device import whole_block
from mxkit._run.execute import Crash, find_elf
from mxkit._run.failure import Signs, signs_of
from mxkit._run.machine import Machine
from mxkit._run.shrinker import MAX_RUNS, Shrinker
from mxkit._wording import progress, silently, spell


def _refuse_unshrinkable(shrinker: Shrinker[Verdict]) -> None:
    verdict = shrinker.result
    if verdict.status is Status.PASS:
        raise MxkitError(
            f"the case passes, so there is nothing to shrink; give the {spell('elf')}, "
            f"{spell('pe')} and {spell('vlen')} that fail"
        )
    if verdict.status is not Status.MISMATCH and verdict.crash is None:
        raise MxkitError(verdict.detail)
    if verdict.crash is Crash.EXIT and shrinker.fails_on_anything():
        raise MxkitError(
            "the run fails in this way whatever its input, so the kernel may never have "
            f"started: {verdict.detail}"
        )


def shrink(
    case: Case[Any],
    companions: Companions,
    machine: Machine,
    criterion: Criterion,
    budget: int,
    whole_blocks: bool,
) -> tuple[Case[Any], Verdict]:
    grain = partial(whole_block, case.operator) if whole_blocks else case.operator.grain
    with scratch_directory() as scratch:
        first = Trial(case, scratch, find_elf(case, machine), criterion)

        def run(candidate: Case[Any]) -> tuple[Verdict, Signs]:
            companions.save(candidate.contents, scratch, silently)
            trial = replace(first, case=candidate)
            verdict = trial.run(machine)
            return verdict, signs_of(trial, verdict)

        shrinker = Shrinker(case, run, grain, budget)
        _refuse_unshrinkable(shrinker)
        shrinker.shrink()
    before = case.operator.sizes(case.recipe, case.inputs)
    stopped = f"; {spell(MAX_RUNS.name)} stopped it early" if shrinker.runs_left <= 0 else ""
    progress(
        f"{shape_text(before)} -> {shape_text(shrinker.sizes)} with {shrinker.values_left()} "
        f"non-zero value(s), in {budget - shrinker.runs_left} runs{stopped}"
    )
    return shrinker.case, shrinker.result
