"""Measuring one case of one TYPE in every way that `bench` reports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mxkit._bench import products
from mxkit._bench.llvm import CORES
from mxkit._bench.measure import cores_of, measure, measure_scalar, profile, trace_case, yardstick
from mxkit._bench.quantizers import ROWS, QuantizerRow
from mxkit._errors import MxkitError
from mxkit._gen.generate import generate
from mxkit._operators.common.operator import Unit
from mxkit._operators.common.plans import BenchSuite, Options
from mxkit._operators.matmul.table import bare_loop
from mxkit._run.build import Builder
from mxkit._run.kernel_types import KernelType
from mxkit._run.machine import Backend, Machine, Platform
from mxkit._run.selection import Job, Selector
from mxkit._wording import progress

PE_COUNTS = (1, 2, 4, 8)


@dataclass(frozen=True)
class Benchmark:
    job: Job
    machine: Machine
    elf: Path
    yardstick_elf: Path
    scalar_elf: Path | None
    scaling: bool
    in_products_table: bool = False
    quantizer_row: QuantizerRow | None = None

    @property
    def name(self) -> str:
        if self.quantizer_row:
            return self.quantizer_row.title
        options = self.job.options
        shape = options.get("shape", "")
        dtype = options.get("in-dtype") or options.get("out-dtype")
        words = [
            products.title(options) if self.in_products_table else dtype,
            self.in_products_table
            and "group-ends" in options
            and options.get("b-kernel") == "packed"
            and "packed",
            "x".join(map(str, shape)) if isinstance(shape, tuple) else shape,
            options.get("pattern") != "normal" and options.get("pattern"),
            options.get("gguf") and f"gguf {options['scaling']}",
            "lookup" in options and "lookup",
            not self.in_products_table and "tile" in options and f"tile {options['tile']}",
            "block-size" in options and f"block {options['block-size']}",
        ]
        return " ".join([self.job.kind.name, *(str(word) for word in words if word)])


def _built(builder: Builder, kinds: Sequence[KernelType]) -> dict[str, Path]:
    built = {}
    for name, result in builder.build_types(kinds).items():
        if isinstance(result, MxkitError):
            raise result
        built[name] = result
    return built


def _plan_quantizers(selector: Selector, machine: Machine) -> list[Benchmark]:
    as_built = machine.elf or machine.backend is Backend.SCALAR
    # A core may lack an extension, and an embedded profile has no place for one.
    as_built = as_built or not machine.on_qemu or machine.profile.vectors != "v"
    rows = [row for row in ROWS if not (as_built and row.extension)]
    chosen = [(row, job) for row in rows if (job := selector.job_for(row.options))]
    if not chosen:
        raise MxkitError("nothing selected: no row of the quantisers' table has these options")
    yardstick_elf, planned = Builder.of(machine).build("yardstick"), {}
    for extension in {row.extension for row, _ in chosen}:
        own = [(row, job) for row, job in chosen if row.extension == extension]
        kinds = list({job.kind.name: job.kind for _, job in own}.values())
        core = machine
        if extension and extension not in machine.profile.others:
            core = replace(machine, march=f"{machine.chosen_march or 'rv64gcv'}_{extension}")
        built = {} if machine.elf else _built(Builder.of(core), kinds)
        for row, job in own:
            elf = Path(machine.elf or built[job.kind.name])
            planned[row.title] = Benchmark(
                job, core, elf, yardstick_elf, None, scaling=False, quantizer_row=row
            )
    return [planned[row.title] for row, _ in chosen]


def plan_benchmarks(
    selector: Selector, suite: BenchSuite, machine: Machine, kernel_only: bool
) -> list[Benchmark]:
    """It builds what they need."""
    if suite is BenchSuite.QUANTIZERS:
        return _plan_quantizers(selector, machine)
    of_products = suite is BenchSuite.PRODUCTS
    candidates = (
        (kind, options)
        for kind in selector.kinds
        for options in kind.operator.benchmarks(kind.plan, suite)
    )
    jobs = selector.jobs(candidates)
    kinds, builder = list({job.kind.name: job.kind for job in jobs}.values()), Builder.of(machine)
    progress(f"building {len(kinds)} TYPE(s)")
    yardstick_elf, built = builder.build("yardstick"), {} if machine.elf else _built(builder, kinds)
    whole = suite is BenchSuite.STANDARD and not kernel_only
    with_twins = [kind for kind in kinds if whole and kind.operator.in_tree]
    twins = _built(replace(builder, backend=Backend.SCALAR), with_twins)
    # Matrix multiplies take long to model, so only the scaling suite runs them on several PEs.
    firsts = {
        job.kind.name: job for job in reversed(jobs) if job.kind.operator.unit is Unit.ELEMENT
    }

    def shows_scaling(job: Job) -> bool:
        """A board may have few cores, so there it must be asked for."""
        if kernel_only or not machine.on_qemu:
            return False
        is_first = whole and firsts.get(job.kind.name) is job
        return is_first or (of_products and products.runs_on_several_pes(job.options))

    planned = [
        Benchmark(
            job,
            machine,
            Path(machine.elf or built[job.kind.name]),
            yardstick_elf,
            twins.get(job.kind.name),
            scaling=suite is BenchSuite.SCALING or shows_scaling(job),
            in_products_table=of_products,
        )
        for job in jobs
    ]
    if suite is BenchSuite.STANDARD and not (selector.types or selector.given or machine.elf):
        planned += _plan_quantizers(selector, machine)
        if whole:
            table = plan_benchmarks(selector, BenchSuite.PRODUCTS, machine, kernel_only)
            planned += [each for each in table if products.is_headline(each.job.options)]
    return planned


def _small_twin(job: Job) -> Options:
    """The scalar twin takes dozens of instructions an element at any size, so it gets less data."""
    operator = job.kind.operator
    files = ["tensor", *(each.name for each in operator.sources if each.replaces_pattern)]
    kept = {name: value for name, value in job.options.items() if name not in files}
    return operator.reconciled(kept | {"shape": operator.twin_shape(kept)}, {})


def run_benchmark(benchmark: Benchmark) -> dict[str, Any]:
    job, machine, elf = benchmark.job, benchmark.machine, benchmark.elf
    case, unit = generate(job.options), job.kind.operator.unit
    recipe = case.recipe.as_options()
    if unit is Unit.ELEMENT:
        floor_type = str(recipe.get("in-dtype") or recipe.get("out-dtype", "bf16"))
    else:
        floor_type = bare_loop(recipe) if machine.profile.has_vector_floats else "vwmacc"
    twin = {}
    if scalar_elf := benchmark.scalar_elf:
        # The host is quick, and its branch predictor would learn a small case by heart.
        is_whole = machine.platform is Platform.HOST
        twin = measure_scalar(case if is_whole else generate(_small_twin(job)), scalar_elf, machine)
    cores: dict[str, Any] = {}
    for core in cores_of(machine):
        cores[core] = entry = {"kernel": measure(case, elf, machine, core)}
        if twin:
            entry["scalar"] = twin[core]
        entry["floor"] = yardstick(benchmark.yardstick_elf, machine, core, floor_type)
    result = {
        "name": benchmark.name,
        "type": job.kind.name,
        "options": job.options,
        "unit": unit.value,
        "cores": cores,
    }
    if benchmark.in_products_table:
        result["product"] = products.place_in_table(case, floor_type)
    if row := benchmark.quantizer_row:
        result["quantizer"] = {"extension": row.extension}
    if benchmark.scaling:
        core = next(iter(cores))
        result["busiest_pe"] = {
            str(count): cores[core]["kernel"]
            if count == machine.pe
            else measure(case, elf, replace(machine, pe=count), core)
            for count in PE_COUNTS
        }
    return result


def profile_benchmark(benchmark: Benchmark, by_function: bool) -> list[dict[str, Any]]:
    case, results = generate(benchmark.job.options), []
    for core in CORES:
        costs = profile(case, benchmark.elf, benchmark.machine, core, by_function)
        results.append({"name": benchmark.name, "core": core, "profile": costs})
    return results


def count_instructions(benchmark: Benchmark) -> dict[str, Any]:
    """What the baseline records: exact counts at the first core's VLEN, with no cycle model."""
    case = generate(benchmark.job.options)
    traces = trace_case(case, benchmark.elf, benchmark.machine, next(iter(CORES)))
    return {"name": benchmark.name, "instructions": max(map(len, traces))}
