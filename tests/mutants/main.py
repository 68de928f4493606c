"""`make mutants`: how many one-line faults in the kernels the default `mxkit run` catches.

It fails if a survivor is not in survivors.toml, or if too few of those that matter are caught.
"""

import argparse
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import programs
from mutations import RARE
from programs import PROGRAMS, Mutant, Program

from mxkit._compare.criterion import EQUAL_BYTES
from mxkit._errors import MxkitError
from mxkit._gen.generate import generate
from mxkit._gen.storage import save_case
from mxkit._operators.common.case import Case
from mxkit._report import table
from mxkit._run.check import Status, Trial
from mxkit._run.execute import work_of
from mxkit._run.machine import Machine, Platform
from mxkit._run.selection import Selector
from mxkit._run.suite import RunSettings, plan_tasks
from mxkit._run.workers import in_parallel

TARGET = 0.97


def _time_limit(case: Case[Any]) -> float:
    """A run takes under a tenth of this, and some mutants hang."""
    return 5 + 2e-5 * min(work_of(case), 1 << 21)


Runs = list[tuple[Trial, Machine]]


@dataclass(frozen=True)
class Result:
    mutant: Mutant
    caught: bool


def default_runs(program: Program, scratch: Path) -> Runs:
    """What `mxkit run --type ...` does, in its order."""
    machine = Machine()
    selector = Selector(program.types, {}, machine)
    if any(kind.plan.shared for kind in selector.kinds):
        # Naming a TYPE would bring in scenarios that the default run leaves to another.
        selector.types = ()
    runs = []
    for task in plan_tasks(selector, RunSettings(), machine, EQUAL_BYTES, build=False):
        case: Case[Any] = generate(task.job.options)
        save_case(case, directory := scratch / task.job.folder)
        runs += [
            (Trial(case, directory), replace(each, timeout=_time_limit(case)))
            for each in task.machines
        ]
    return runs


def passes(elf: Path, runs: Runs, platform: Platform = Platform.USER) -> bool:
    elf = programs.elf_for(platform, elf)
    return all(
        replace(trial, elf=elf).run(replace(on, platform=platform)).status is Status.PASS
        for trial, on in runs
    )


def _sample(program: Program, seed: int, original: bytes) -> Iterator[tuple[Mutant, Path]]:
    """Mutants that do not compile, or that compile to the same code, are no part of it."""
    left = program.sample
    for mutant in sorted(programs.candidates(program), key=lambda each: each.rank(seed)):
        if left or mutant.kind in RARE:
            elf = programs.build(program, mutant)
            if elf and elf.read_bytes() != original:
                left -= mutant.kind not in RARE
                yield mutant, elf


def _measure(seed: int, program: Program) -> list[Result]:
    with tempfile.TemporaryDirectory(prefix="mxkit-") as scratch:
        runs, original = default_runs(program, Path(scratch)), programs.build(program, None)
        if original is None or not all(passes(original, runs, on) for on in program.platforms):
            raise MxkitError(f"{program.name} fails before it is changed")
        results = []
        for mutant, elf in _sample(program, seed, original.read_bytes()):
            survives = any(passes(elf, runs, on) for on in program.platforms)
            results.append(Result(mutant, not survives))
            fate = "caught  " if results[-1].caught else "survived"
            print(fate, _described(mutant), file=sys.stderr, flush=True)
        return results


def _described(mutant: Mutant) -> str:
    return f"{mutant.program} {mutant.file}:{mutant.number}: {mutant.becomes}"


def _report(results: list[Result]) -> bool:
    listed = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())["survivor"]
    tallies: dict[str, Counter[str]] = {each.mutant.program: Counter() for each in results}
    for result in results:
        mutant, fate = result.mutant, "caught"
        if not result.caught:
            entries = (
                each
                for each in listed
                if mutant.program in each["programs"]
                and mutant.file.endswith(each["file"])
                and mutant.becomes in each["becomes"]
            )
            entry = next(entries, None)
            fate = "unlisted" if entry is None else "harmless" if entry["harmless"] else "missed"
            print(f"{fate}: {_described(mutant)}" + (f"\n  {entry['reason']}" if entry else ""))
        tallies[mutant.program][fate] += 1
    tallies["all"] = total = sum(tallies.values(), Counter[str]())
    fates = ("caught", "harmless", "missed", "unlisted")
    rows = [[name, *(str(each[fate]) for fate in fates)] for name, each in tallies.items()]
    print(f"\n{table([['program', *fates], *rows])}\n")
    harmful = total.total() - total["harmless"]
    share = total["caught"] / harmful
    print(
        f"{total.total()} mutants; caught {total['caught']} of the {harmful} that can change a "
        f"byte, {share:.1%} (target {TARGET:.0%})"
    )
    return share >= TARGET and not total["unlisted"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=7, help="survivors.toml is for seed 7")
    parser.add_argument("--type", action="append", help="only the programs with these TYPEs")
    given = parser.parse_args()
    chosen = [each for each in PROGRAMS if not given.type or set(given.type) & set(each.types)]
    if not chosen:
        parser.error(f"choose from {', '.join(name for each in PROGRAMS for name in each.types)}")
    programs.remove_stale_files()
    found = in_parallel(partial(_measure, given.seed), chosen, None)
    return 0 if _report([result for results in found for result in results]) else 1


if __name__ == "__main__":
    sys.exit(main())
