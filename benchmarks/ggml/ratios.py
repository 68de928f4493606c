"""`make bench-ggml`: the back end's speed over ggml's own, in wall time on this machine."""

import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

import smollm
from debian import (
    AVX2_BUILD,
    ROOT,
    Llama,
    build_back_end,
    build_program,
    cpu_build_in,
)

_ROUNDS = 7
_PROMPT, _GENERATED = 512, 128
"""Tokens, as llama-bench has them by default."""


class Row(NamedTuple):
    """Each side's speed in each round."""

    theirs: list[float]
    ours: list[float]
    unit: str

    def cells(self) -> list[str]:
        """A ratio is of one round, since a shared machine's speed drifts between rounds."""
        speeds = (median(each) for each in (self.theirs, self.ours))
        ratios = [ours / theirs for theirs, ours in zip(self.theirs, self.ours, strict=True)]
        return [
            *(f"{each:.0f}" if each >= 100 else f"{each:.3g}" for each in speeds),
            f"{median(ratios):.2f}",
            f"{min(ratios):.1f} to {max(ratios):.1f}",
        ]


def time_operations(llama: Llama, timer: Path) -> tuple[str, dict[str, Row]]:
    """With the name of the CPU back end that ggml loaded."""
    finished = llama.run(timer)
    rows = {}
    for line in map(json.loads, finished.stdout.splitlines()):
        unit = "elements/ns" if line["name"].startswith("Quantising") else "multiply-adds/ns"
        theirs, ours = (
            [line["units"] / time for time in side] for side in zip(*line["rounds"], strict=True)
        )
        rows[line["name"]] = Row(theirs, ours, unit)
    return cpu_build_in(finished.stderr), rows


def tokens_a_second(llama: Llama, model: Path) -> dict[str, float]:
    work = "-p", _PROMPT, "-n", _GENERATED, "-t", "1,2", "-r", 1
    finished = llama.run(llama.program("llama-bench"), "-m", model, *work, "-o", "json")
    if ("loaded mxkit backend" in finished.stderr) != (llama.back_end is not None):
        raise RuntimeError(f"the back end did not load:\n{finished.stderr}")
    return {
        f"{'prompt' if each['n_prompt'] else 'generation'}, {each['n_threads']} thread"
        + "s" * (each["n_threads"] > 1): each["avg_ts"]
        for each in json.loads(finished.stdout)
    }


def time_model(llama: Llama, kind: str) -> dict[str, Row]:
    model, sides = smollm.quantized(kind), (replace(llama, back_end=None), llama)
    rounds = []
    for number in range(1, _ROUNDS + 1):
        print(f"llama-bench, {kind}: round {number} of {_ROUNDS}", file=sys.stderr, flush=True)
        rounds.append([tokens_a_second(side, model) for side in sides])
    return {
        f"SmolLM2-135M in {kind.upper()}, {work}": Row(
            [theirs[work] for theirs, _ in rounds],
            [ours[work] for _, ours in rounds],
            "tokens/s",
        )
        for work in rounds[0][0]
    }


def report(llama: Llama, build: str, rows: dict[str, Row]) -> None:
    reading = rows.pop("reading")
    rows |= time_model(llama, "mxfp4") | time_model(llama, "nvfp4")
    print(f"\nBeside ggml's `{build}` build:\n")
    print("| Work | Unit | ggml | mxkit | Ratio | Its range |\n|---|---|---|---|---|---|")
    for name, row in rows.items():
        print(f"| {' | '.join([name, row.unit, *row.cells()])} |")
    layer, bytes_only = (
        4096 * 14336 / median(each) / 1e6 for each in (reading.ours, reading.theirs)
    )
    print(
        f"\nThe 1x4096x14336 product takes {layer:.2f} ms, and only reading its weights takes "
        f"{bytes_only:.2f} ms.",
        flush=True,
    )


def main() -> None:
    any_build = Llama(back_end=build_back_end("amd64"))
    timer = build_program(ROOT / "benchmarks/ggml/products.cpp")
    about = Path("/proc/cpuinfo").read_text()
    name, family = (re.findall(rf"{key}\s*: (.*)", about)[0] for key in ("model name", "family"))
    print(f"{name}, family {family}, {os.cpu_count()} CPUs. Medians of runs taken in turns.")
    for llama in (replace(any_build, cpu_build=AVX2_BUILD), any_build):
        build, rows = time_operations(llama, timer)
        if llama is not any_build and build != AVX2_BUILD:
            raise RuntimeError(f"ggml loaded an installed build, {build}, in place of {AVX2_BUILD}")
        if llama is not any_build or build != AVX2_BUILD:
            report(llama, build, rows)


if __name__ == "__main__":
    main()
