"""What `mxkit bench` measures for each TYPE."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mxkit._bench.llvm import CORES
from mxkit._bench.measure import measure, trace_case, yardstick
from mxkit._cases.generate import generate
from mxkit._operators import OPERATORS
from mxkit._operators.case import Recipe
from mxkit._run.execute import Machine
from mxkit._run.selection import Job
from mxkit._run.sources import KernelType

SUITES = ("standard", "cliffs", "scaling")
PE_COUNTS = (1, 2, 4, 8)
_OPERATOR_OPTIONS: dict[str, Recipe] = {"nvfp4": {"outputs": "rowwise", "amax": 4.5}}
_CLIFFS: list[Recipe] = [
    {"pattern": "half-zero"},
    {"pattern": "heavy-tailed"},
    {"shape": (2048, 32)},
    {"shape": (704, 96)},
    {"shape": (1000, 1000)},
]


def is_product(kind: KernelType) -> bool:
    return "b" in OPERATORS[kind.operator].sources


def benchmarks(kind: KernelType, suite: str) -> Iterator[Recipe]:
    """The TYPE's first format, in each input or output type."""
    kernels = OPERATORS[kind.operator].plan(kind.row).kernels
    base = kernels[0] | {"pattern": "normal"} | _OPERATOR_OPTIONS.get(kind.operator, {})
    if kind.row.get("kernel") == "nontail":
        base["axis"] = 0
    if is_product(kind):
        yield from (
            base | {"shape": (m, 128, 256)}
            for m in {"standard": (128, 1), "scaling": (128,)}.get(suite, ())
        )
    elif suite == "standard":
        key = "in-dtype" if "in-dtype" in base else "out-dtype"
        yield from (
            base | {"shape": (64, 1024), key: dtype}
            for dtype in dict.fromkeys(kernel[key] for kernel in kernels)
        )
    elif suite == "cliffs":
        yield from (base | {"shape": (64, 1024)} | cliff for cliff in _CLIFFS)
    else:
        shapes = [(512, 256), (4096, 32), (32, 4096), *([] if "axis" in base else [(1, 131072)])]
        blocks = [{"block-size": 32}, {"block-size": 128}] if kind.operator == "mx-quant" else [{}]
        yield from (base | {"shape": shape} | block for shape in shapes for block in blocks)


@dataclass(frozen=True)
class Benchmark:
    job: Job
    machine: Machine
    elf: Path
    yardstick_elf: Path | None = None
    scalar_elf: Path | None = None
    scaling: bool = False

    @property
    def name(self) -> str:
        options = self.job.options
        shape = options.get("shape", "")
        words = [
            options.get("in-dtype") or options.get("out-dtype"),
            "x".join(map(str, shape)) if isinstance(shape, tuple) else shape,
        ]
        words += [
            options.get("pattern") != "normal" and options.get("pattern"),
            "block-size" in options and f"block {options['block-size']}",
        ]
        return " ".join([self.job.kind.name, *(str(word) for word in words if word)])


def _small_twin(job: Job) -> Recipe:
    """The scalar twin takes dozens of instructions an element at any size, so it gets less data."""
    kept = {
        name: value
        for name, value in job.options.items()
        if name not in ("input", "tensor", "a", "b")
    }
    if not is_product(job.kind):
        return kept | {"shape": (32, 64)}
    return kept | {"shape": (1 if kept.get("shape") == (1, 128, 256) else 16, 16, 64)}


def run_benchmark(benchmark: Benchmark) -> dict[str, Any]:
    job, machine, elf = benchmark.job, benchmark.machine, benchmark.elf
    case, product = generate(job.options), is_product(job.kind)
    cores: dict[str, Any] = {}
    for core in CORES:
        cores[core] = entry = {"kernel": asdict(measure(case, elf, machine, core))}
        if benchmark.scalar_elf:
            entry["scalar"] = asdict(
                measure(generate(_small_twin(job)), benchmark.scalar_elf, machine, core)
            )
        if benchmark.yardstick_elf:
            dtype = None if product else case.recipe.get("in-dtype") or case.recipe["out-dtype"]
            entry["floor"] = asdict(
                yardstick(benchmark.yardstick_elf, replace(machine, pe=1), core, dtype)
            )
    result = {
        "name": benchmark.name,
        "type": job.kind.name,
        "options": job.options,
        "unit": "multiply-add" if product else "element",
        "cores": cores,
    }
    if benchmark.scaling:
        core = next(iter(CORES))
        result["busiest_pe"] = {
            str(count): asdict(measure(case, elf, replace(machine, pe=count), core))
            for count in PE_COUNTS
        }
    return result


def count_instructions(benchmark: Benchmark) -> dict[str, int]:
    """What the baseline records: exact counts at the first core's VLEN, with no cycle model."""
    case = generate(benchmark.job.options)
    return {
        benchmark.name: max(
            map(len, trace_case(case, benchmark.elf, benchmark.machine, next(iter(CORES))))
        )
    }
