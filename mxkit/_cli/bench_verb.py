"""`bench`: instructions and modelled cycles."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mxkit._bench import baseline
from mxkit._bench.llvm import CORES
from mxkit._bench.measure import profile
from mxkit._bench.suite import (
    PE_COUNTS,
    SUITES,
    Benchmark,
    benchmarks,
    count_instructions,
    is_product,
    run_benchmark,
)
from mxkit._cases.generate import generate
from mxkit._cli import arguments as common
from mxkit._cli.arguments import Arguments, Parser, notify
from mxkit._cli.run_verb import selected
from mxkit._errors import MxkitError
from mxkit._files.writing import Report
from mxkit._run.build import Builder
from mxkit._run.execute import Machine
from mxkit._run.reports import json_mark, json_report, table
from mxkit._run.runner import in_parallel
from mxkit._run.selection import Selector

_CAVEAT = "Cycles come from llvm-mca, which models neither caches nor branch misses."
_PROFILE_ROWS = 20


def configure(parser: Parser) -> None:
    common.add_selection_options(parser)
    parser.add_argument(
        "--suite",
        **common.one_of(*SUITES),
        default=SUITES[0],
        help="cliffs: awkward data and shapes; scaling: more shapes on 1 to 8 PEs",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures as JSON")
    parser.add_argument(
        "--profile",
        nargs="?",
        const="line",
        **common.one_of("line", "function"),
        help="show where the cycles go",
    )
    parser.add_argument(
        "--kernel-only", action="store_true", help="leave out the scalar twin and the scaling"
    )
    parser.add_argument(
        "--elf", metavar="FILE", help="measure your own ELF; it must call the marker functions"
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="FILE",
        help="only count instructions; fail if any count is over 3%% above this file's",
    )
    parser.add_argument(
        "--write-baseline",
        type=Path,
        metavar="FILE",
        help="only count instructions, and record them",
    )
    common.add_tool_options(parser)
    common.add_gen_options(parser)


def _built(builder: Builder, names: Sequence[str]) -> dict[str, Path]:
    built = {}
    for name, result in builder.build_all(names).items():
        if isinstance(result, MxkitError):
            raise result
        built[name] = result
    return built


def _benchmarks(arguments: Arguments) -> list[Benchmark]:
    machine = Machine(**common.machine_options(arguments)).anchored()
    machine.check_elf()
    kinds, given = selected(arguments, machine)
    jobs = Selector(given, machine.needs_built_in).jobs(
        (kind, options) for kind in kinds for options in benchmarks(kind, arguments.suite)
    )
    names = list(dict.fromkeys(job.kind.name for job in jobs))
    whole = not (
        arguments.profile or arguments.baseline or arguments.write_baseline or arguments.kernel_only
    )
    notify(f"building {len(names)} TYPE(s)")
    elves = _built(machine.builder, ["yardstick", *([] if machine.elf else names)])
    twins = (
        _built(Builder("user", "scalar", machine.compiler_dir), names)
        if whole and arguments.suite == "standard"
        else {}
    )
    # Products take long to model, so only the scaling suite runs them on several PEs.
    firsts = {job.kind.name: job for job in reversed(jobs) if not is_product(job.kind)}
    return [
        Benchmark(
            job,
            machine,
            Path(machine.elf or elves[job.kind.name]),
            elves["yardstick"],
            twins.get(job.kind.name),
            scaling=arguments.suite == "scaling"
            or (bool(twins) and firsts.get(job.kind.name) is job),
        )
        for job in jobs
    ]


def _cost_table(results: Sequence[dict[str, Any]], core: str) -> str:
    rows = [
        [f"{core}, VLEN {CORES[core]}", "instr", "cycles", "scalar", "x faster", "floor", "x floor"]
    ]
    for result in results:
        costs = result["cores"][core]
        kernel, floor = costs["kernel"]["cycles"], costs["floor"]["cycles"]
        twin = (
            [f"{costs['scalar']['cycles']:.1f}", f"{costs['scalar']['cycles'] / kernel:.1f}"]
            if "scalar" in costs
            else ["-", "-"]
        )
        rows.append(
            [
                result["name"],
                f"{costs['kernel']['instructions']:.3f}",
                f"{kernel:.3f}",
                *twin,
                f"{floor:.3f}",
                f"{kernel / floor:.2f}",
            ]
        )
    return table(rows)


def _scaling_table(results: Sequence[dict[str, Any]]) -> str:
    rows = [[f"busiest PE's cycles, {next(iter(CORES))}", *(f"{count} PE" for count in PE_COUNTS)]]
    for result in results:
        if "busiest_pe" in result:
            one, *more = (cost["cycles"] for cost in result["busiest_pe"].values())
            rows.append(
                [result["name"], f"{one:.3f}", *(f"1/{one / cycles:.2f}" for cycles in more)]
            )
    return table(rows) if len(rows) > 1 else ""


def _profiles(chosen: Sequence[Benchmark], by_function: bool) -> list[dict[str, Any]]:
    results = []
    for each in chosen:
        for core in CORES:
            costs = profile(generate(each.job.options), each.elf, each.machine, core, by_function)
            total = sum(cost.cycles for cost in costs.values())
            rows = [
                [
                    place,
                    f"{cost.instructions:.3f}",
                    f"{cost.cycles:.3f}",
                    f"{cost.cycles / total:.0%}",
                ]
                for place, cost in costs.items()
            ]
            print(
                table(
                    [
                        [f"{each.name} on {core}: {total:.3f} cycles", "instr", "cycles", "share"],
                        *rows[:_PROFILE_ROWS],
                    ]
                ),
                end="\n\n",
            )
            results.append(
                {
                    "name": each.name,
                    "core": core,
                    "profile": {place: asdict(cost) for place, cost in costs.items()},
                }
            )
    return results


def _run_baseline(arguments: Arguments) -> int:
    known = arguments.baseline and baseline.read_baseline(arguments.baseline)
    file = arguments.write_baseline and Report(arguments.write_baseline, json_mark("baseline"))
    counts = {
        name: count
        for each in in_parallel(count_instructions, _benchmarks(arguments), arguments.jobs)
        for name, count in each.items()
    }
    if file:
        file.write(json_report("baseline", {"instructions": counts}).encode())
    worse = baseline.regressions(counts, known) if arguments.baseline else []
    print(
        *worse,
        f"{len(counts)} kernels counted, {len(worse)} more than {baseline.TOLERANCE:.0%} worse",
        sep="\n",
    )
    return 1 if worse else 0


def run(arguments: Arguments) -> int:
    if arguments.baseline or arguments.write_baseline:
        return _run_baseline(arguments)
    file = arguments.json and Report(arguments.json, json_mark("bench"))
    chosen = _benchmarks(arguments)
    if arguments.profile:
        results = _profiles(chosen, arguments.profile == "function")
    else:
        results = []
        for result in in_parallel(run_benchmark, chosen, arguments.jobs):
            results.append(result)
            notify(f"[{len(results)}/{len(chosen)}] {result['name']}")
        print(
            *filter(
                None, [*(_cost_table(results, core) for core in CORES), _scaling_table(results)]
            ),
            sep="\n\n",
            end="\n\n",
        )
    print(
        "Figures are for each element, or each multiply-add of a product, whose floor is a "
        f"bare vfmacc loop.\n{_CAVEAT}"
    )
    if file:
        file.write(json_report("bench", {"caveat": _CAVEAT, "results": results}).encode())
    return 0
