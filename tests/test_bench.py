import json
from pathlib import Path

import pytest
from support import ROOT, SMALL_TYPE, run_ok

import mxkit
from mxkit._bench import llvm
from mxkit._bench.measure import trace_case
from mxkit._run.build import Builder
from mxkit._run.machine import Machine

SMALL = f"bench --type {SMALL_TYPE} --in-dtype bf16 -j 1"


def test_the_table_has_the_twin_the_floor_and_the_scaling(cli):
    assert "neither caches nor branch misses" in cli(SMALL, "--json figures.json", expect=0).out
    (result,) = json.loads(Path("figures.json").read_text())["results"]
    for core, floor, target in (("spacemit-x60", 0.345, 2.2), ("sifive-p670", 0.128, 0.65)):
        costs = {name: cost["cycles"] for name, cost in result["cores"][core].items()}
        assert costs["floor"] == pytest.approx(floor, rel=0.03)
        assert costs["floor"] < costs["kernel"] <= target < costs["scalar"]
    assert result["busiest_pe"]["1"]["cycles"] / result["busiest_pe"]["4"]["cycles"] > 3.8


def test_windows_give_the_whole_streams_cycles_and_counts_repeat(monkeypatch):
    elf, case = (
        Builder().build(SMALL_TYPE),
        mxkit.golden(shape=(16, 1024), pattern="normal", algo="cublas")._case,
    )
    first, second = (sorted(trace_case(case, elf, Machine(pe=pe), "sifive-p670")) for pe in (4, 4))
    assert first == second and len(first) == 4
    whole = llvm.cycles(elf, first[0], "sifive-p670")
    monkeypatch.setattr(llvm, "_SETTINGS_IN_WINDOW", 200)
    assert llvm.cycles(elf, first[0], "sifive-p670") == pytest.approx(whole, rel=0.005)


def test_anyones_elf_is_profiled_by_line(cli, faulty):
    assert (
        "faulty_kernel.cpp:"
        in cli("bench --shape 2x64 --profile --elf", faulty("none"), expect=0).out
    )
    run_ok(["llvm-strip-22", faulty("none"), "-o", "stripped.elf"])
    assert (
        "mxkit_kernel_begin"
        in cli(("bench --shape 2x64 --kernel-only --elf stripped.elf"), expect=2).err
    )


def test_the_baseline_fails_a_kernel_that_got_worse(cli):
    cli(SMALL, "--write-baseline counts.json", expect=0)
    recorded = json.loads(Path("counts.json").read_text())
    ((name, count),) = recorded["instructions"].items()
    assert name in json.loads((ROOT / "benchmarks/baseline.json").read_text())["instructions"]
    for counts, status in (
        ({name: int(count / 1.029)}, 0),
        ({name: int(count / 1.031)}, 1),
        ({}, 1),
    ):
        Path("counts.json").write_text(json.dumps(recorded | {"instructions": counts}))
        cli(SMALL, "--baseline counts.json", expect=status)
