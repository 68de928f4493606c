"""The paths that only some builds and some cores take."""

import re

import numpy as np
import pytest
from support import in_sweep, llvm_tool, run_ok

import mxkit
from mxkit._api.golden_case import inside
from mxkit._bench import llvm
from mxkit._bench.trace import trace
from mxkit._gen.storage import scratch_directory
from mxkit._run.build import Builder
from mxkit._run.machine import Machine
from mxkit._run.protocol import elf_arguments

# Each TYPE that converts fp16 in a way of its own, and the options that reach that conversion.
CONVERTING = {
    "NVFP4": "--in-dtype fp16",
    "TAIL_OCP_FP8": "--in-dtype fp16",
    "DEQUANTIZE_MX": "--out-dtype fp16",
    "MATMUL_MIXED": "--a-dtype fp16 --out-dtype fp16",
}


def fp16_conversions(kind):
    listing = run_ok([llvm_tool("objdump"), "-d", "--mattr=+v", Builder().build(kind)])
    return listing.count("vfwcvt.f.f.v") + listing.count("vfncvt.f.f.w")


@pytest.mark.parametrize(
    ("kind", "suite"),
    [
        ("TAIL_OCP_FP8", "smoke"),
        ("DEQUANTIZE_MX", "smoke"),
        *(in_sweep(kind, "full") for kind in CONVERTING),
    ],
)
def test_fp16_by_zvfh(kind, suite, cli, request):
    assert fp16_conversions(kind) == 0
    request.getfixturevalue("with_zvfh")
    assert fp16_conversions(kind) > 0
    cli(f"run --type {kind} --suite {suite} -j 1 --work-dir cases", CONVERTING[kind], expect=0)


@pytest.mark.parametrize(
    ("flags", "gathers", "widths"),
    [
        ("-DMXKIT_CORE=sifive_x280", False, {1, 0}),
        ("-DMXKIT_CORE=spacemit_x60", True, {1}),
        in_sweep("-DMXKIT_CORE=spacemit_a100", True, {1, -1}),
        in_sweep("-DMXKIT_SLOW_GATHERS=0", True, {1, 0, -1}),
        in_sweep("-DMXKIT_SLOW_GATHERS=1", False, {1, 0, -1}),
    ],
)
def test_a_build_for_one_core_has_its_loops_and_runs_on_any(
    flags, gathers, widths, cli, monkeypatch, tmp_path
):
    monkeypatch.setenv("MXKIT_CXXFLAGS", flags)
    monkeypatch.setenv("MXKIT_BUILD_DIR", str(tmp_path / "build"))
    elf = Builder().build("MATMUL_NVFP4")
    listing = run_ok([llvm_tool("objdump"), "-dC", "--mattr=+v", elf])
    assert ("vrgather.vv" in listing) == gathers
    assert {int(each) for each in re.findall(r"Slice<(-?\d)>", listing)} == widths
    for rows in (1, 13):
        options = f"--shape {rows}x40x300 --pattern normal --pe 1 --vlen 128,512,1024"
        cli("run --type MATMUL_NVFP4 -j 1 --work-dir cases", options, expect=0)


@pytest.mark.parametrize(
    ("vlen", "lmul", "gathers"), [(256, "m1", True), (512, "mf2", False), (1024, "mf4", True)]
)
def test_a_panel_takes_no_more_of_a_register_than_it_fills(vlen, lmul, gathers):
    options = {"scaling": "mx", "b_dtype": "e2m1", "a_dtype": "int8", "b_kernel": "packed"}
    case = inside(mxkit.golden("matmul", shape=(1, 32, 64), pattern="normal", **options))
    elf, machine = Builder().build("MATMUL_PACKED"), Machine(vlen=vlen, no_checks=True)
    with scratch_directory(case) as scratch:
        (executed,) = trace(elf, elf_arguments(case, machine), scratch, machine)
    lines = llvm._assembly(elf, np.array(executed))
    in_force, of_products = None, set()
    for line in map(lines.get, executed):
        in_force = line.split(", ")[3] if line.startswith("vset") else in_force
        if line.startswith("vwmacc.vx"):
            of_products.add(in_force)
    assert of_products == {lmul}
    assert any(line.startswith("vrgather.vv") for line in lines.values()) == gathers
