import json
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, SMALL_TYPE, llvm_tool, need_cycle_model, run_ok

import mxkit
from mxkit._bench import llvm, products, suite
from mxkit._bench.measure import trace_case
from mxkit._bench.quantizers import QuantizerRow
from mxkit._operators.matmul import table
from mxkit._run.build import Builder
from mxkit._run.machine import Machine

SMALL = f"bench --type {SMALL_TYPE} --in-dtype bf16 -j 1"


def test_the_table_has_the_twin_the_floor_and_the_scaling(cli):
    need_cycle_model()
    assert "neither caches nor branch misses" in cli(SMALL, "--json figures.json", expect=0).out
    (result,) = json.loads(Path("figures.json").read_text())["results"]
    limits = {
        "spacemit-x60": (0.345, 2.2),
        "sifive-p670": (0.128, 0.65),
        "sifive-x280": (0.079, 2.4),
    }
    assert list(result["cores"]) == list(limits)
    for core, (floor, target) in limits.items():
        costs = {name: cost["cycles"] for name, cost in result["cores"][core].items()}
        assert costs["floor"] == pytest.approx(floor, rel=0.03)
        assert costs["floor"] < costs["kernel"] <= target < costs["scalar"]
    assert result["busiest_pe"]["1"]["cycles"] / result["busiest_pe"]["4"]["cycles"] > 3.8


def test_windows_give_the_whole_streams_cycles_and_counts_repeat(monkeypatch):
    need_cycle_model()
    elf, case = (
        Builder().build(SMALL_TYPE),
        mxkit.golden(shape=(16, 1024), pattern="normal", algo="cublas")._case,
    )
    first, second = (sorted(trace_case(case, elf, Machine(pe=pe), "sifive-p670")) for pe in (4, 4))
    assert first == second and len(first) == 4
    in_windows = llvm.cycles(elf, first[0], "sifive-p670")
    assert len(list(llvm._windows(elf, first[0]))) > 1
    monkeypatch.setattr(llvm, "_SETTINGS_IN_WINDOW", len(first[0]))
    assert in_windows == pytest.approx(llvm.cycles(elf, first[0], "sifive-p670"), rel=0.005)


def test_anyones_elf_is_profiled_by_line(cli, faulty):
    need_cycle_model()
    assert (
        "faulty_kernel.cpp:"
        in cli("bench --shape 2x64 --profile --elf", faulty("none"), expect=0).out
    )
    run_ok([llvm_tool("strip"), faulty("none"), "-o", "stripped.elf"])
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


def test_the_products_table_has_bare_loops_and_several_pes(cli, monkeypatch):
    need_cycle_model()
    row = ("fp8 by fp8", (1, 128, 32))
    for module in (table, products):
        monkeypatch.setattr(module, "HEADLINE", [row])
        monkeypatch.setattr(module, "ON_SEVERAL_PES", row)
        monkeypatch.setattr(module, "SERIES", [("fp8 by fp8", (2, 128, 32))])
    monkeypatch.setattr(table, "GROUPED", [("fp8 by fp8", (3, 128, 32), "2,2,3")])
    monkeypatch.setattr(table, "_WITH_OUTLIERS", ())
    out = cli("bench --suite products -j 1 --json figures.json", expect=0).out
    found = {
        each["product"]["storage"]: each
        for each in json.loads(Path("figures.json").read_text())["results"]
        if each["product"]["shape"][0] == 1
    }
    assert [found[each]["type"] for each in ("packed", "stored")] == ["MATMUL_PACKED", "MATMUL_FP8"]
    packed, stored = (
        " / ".join(f"{core['kernel']['cycles']:.3f}" for core in found[each]["cores"].values())
        for each in ("packed", "stored")
    )
    cells = f"{packed} {stored} vfmacc 0.12"
    assert f"fp8 by fp8 1x128x32 normal {cells}" in " ".join(out.split())
    assert "fp8 by fp8 2x128x32 normal" in " ".join(out.split())
    assert "4 PE" in out
    one, two, both = (
        [core["kernel"]["cycles"] for core in each["cores"].values()]
        for rows in (1, 2, 3)
        for each in json.loads(Path("figures.json").read_text())["results"]
        if each["product"]["shape"][0] == rows and each["product"]["storage"] == "packed"
    )
    apart = (np.array(one) + 2 * np.array(two)) / 3
    cells = " ".join(" / ".join(f"{x:.3f}" for x in each) for each in (both, apart, both / apart))
    assert f"fp8 by fp8 3x128x32 2,2,3 packed {cells}" in " ".join(out.split())


def test_the_quantisers_table_builds_each_row_as_it_says(cli, monkeypatch):
    need_cycle_model()
    options = {"op": "dequantize", "shape": (2, 256), "dtype": "e4m3", "out-dtype": "fp16"}
    rows = [
        QuantizerRow("plain", options),
        QuantizerRow("extended", options, "zvfh"),
    ]
    monkeypatch.setattr(suite, "ROWS", rows)
    out = cli("bench --suite quantizers -j 1 --json figures.json", expect=0).out
    plain, extended = (
        [core["kernel"]["cycles"] for core in each["cores"].values()]
        for each in json.loads(Path("figures.json").read_text())["results"]
    )
    assert extended[0] < 0.85 * plain[0]
    words = " ".join(out.split())
    assert "plain {:.3f} / {:.3f} / {:.3f} ".format(*plain) in words
    assert "extended {:.3f} / {:.3f} / {:.3f} ".format(*extended) in words
    assert "nothing selected" in cli("bench --suite quantizers --type PACK", expect=2).err


@pytest.mark.parametrize(
    ("kind", "options", "value"),
    [
        ("TAIL_OCP_FP8", {}, 1e-39),
        ("TAIL_CUBLAS_FP8", {"algo": "cublas"}, np.nan),
        ("NONTAIL_OCP_FP8", {"axis": 0}, np.inf),
        ("NVFP4", {"op": "nvfp4", "amax": 4.5}, np.inf),
        ("FP8_CAST", {"op": "fp8-cast", "history_peak": 4.5}, np.nan),
        ("DEQUANTIZE_MX", {}, np.nan),
    ],
)
def test_a_rare_block_slows_only_its_neighbours(kind, options, value):
    def instructions(place):
        values = np.random.default_rng(0).standard_normal((64, 512)).astype(np.float32)
        values[place] = value
        bits = (values.view(np.uint32) >> 16).astype(np.uint16)
        case = mxkit.quantize(bits, in_dtype="bf16", **options)
        if kind == "DEQUANTIZE_MX":
            case = mxkit.golden("dequantize", from_=case, out_dtype="bf16")
        return len(trace_case(case._case, Builder().build(kind), Machine(), "sifive-p670")[0])

    block = np.s_[:32, 300] if "axis" in options else np.s_[5, 64:96]
    none, one, every = map(instructions, (np.s_[:0], block, np.s_[:]))
    assert 0 < one - none < (every - none) / 16


def test_products_are_measured_on_someones_own_files(cli):
    need_cycle_model()
    random = np.random.default_rng(0)
    for name, lines in (("a", 1), ("b", 32)):
        np.save(name, random.standard_normal((lines, 64)).astype(np.float32))
    own = "--a a.npy --b b.npy --a-dtype int8 --scaling mx"
    rows = cli("bench --suite products -j 1 --b-dtype e2m1", own, expect=0).out.splitlines()[1:]
    assert rows[0].split()[:5] == ["mxfp4", "by", "mxint8", "1x32x64", "yours"]
    assert rows[0].count(" / ") == 6 and "vwmacc" in rows[0] and rows[1].startswith("Cycles")
