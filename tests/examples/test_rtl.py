"""The SystemVerilog examples with faults planted in them. `make rtl` runs them as they are."""

import re
import shutil
import sys

import pytest
from support import ROOT, run, run_ok

pytestmark = pytest.mark.sweep

EXAMPLES = ROOT / "examples/rtl"
DOT_FAULTS = {
    "flushed subnormals": (
        ("mx_dot.sv", "{code[6:3] != 0, code[2:0]}", "code[6:3] != 0 ? {1'b1, code[2:0]} : 0"),
        "subnormal codes of both operands were read as zero",
    ),
    "a dropped last product": (
        (
            "mx_dot_tb.sv",
            "restart = first",
            "if (first + GROUP == 4096) a[GROUP*8-1-:8] = 0;\nrestart = first",
        ),
        r"--shape 4x5x4096 .*\n(  .*\n)*    => the sum leaves out k from 4095 to 4095",
    ),
    "one kept bit too few": (
        ("mx_dot_tb.sv", "ALIGN_BITS  = 24", "ALIGN_BITS  = 23"),
        "exactly the bytes of --align-bits 23\n",
    ),
    "a wrong rounding of the terms": (
        ("mx_dot_tb.sv", "mx_rounding::TRUNC", "mx_rounding::FLOOR"),
        "exactly the bytes of --align-round floor\n",
    ),
    "a wrong rounding of the sum": (
        ("mx_dot_tb.sv", "mx_rounding::RINT", "mx_rounding::TRUNC"),
        "exactly the bytes of --sum-round trunc\n",
    ),
}


def make(goal, tmp_path, *edits):
    folder = shutil.copytree(EXAMPLES, tmp_path / "rtl", ignore=shutil.ignore_patterns("build"))
    for name, old, new in edits:
        text = (folder / name).read_text()
        assert text.count(old) == 1
        (folder / name).write_text(text.replace(old, new))
    tools = [f"MXKIT={ROOT}/scripts/mxkit", f"PYTHON={sys.executable}"]
    paths = {
        "CCACHE_DIR": f"{ROOT}/build/rtl/ccache",
        "PYTHONPATH": f"{ROOT}/packaging/import-root",
    }
    return run(["make", goal, *tools], cwd=folder, env=paths)


@pytest.mark.parametrize("fault", DOT_FAULTS)
def test_the_default_cases_name_a_fault_of_the_dot_unit(fault, tmp_path):
    edit, message = DOT_FAULTS[fault]
    finished = make("dot", tmp_path, edit)
    assert finished.returncode != 0
    assert re.search(message, finished.stdout), finished.stdout + finished.stderr


def test_other_parameters_give_that_accumulator(tmp_path):
    edits = [
        ("mx_dot_tb.sv", "GROUP       = 8", "GROUP       = 16"),
        ("mx_dot.toml", "group = 8", "group = 16"),
        ("mx_dot_tb.sv", "SUM_BITS    = 23", "SUM_BITS    = 13"),
        ("mx_dot.toml", "sum-bits = 23", "sum-bits = 13"),
        ("mx_dot_tb.sv", "mx_rounding::RINT", "mx_rounding::FLOOR"),
        ("mx_dot.toml", '"rint"', '"floor"'),
        ("mx_dot_tb.sv", "mx_rounding::TRUNC", "mx_rounding::RINT"),
        ("mx_dot.toml", '"trunc"', '"rint"'),
    ]
    finished = make("dot", tmp_path, *edits)
    assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("quantizer", "exactly the bytes of --round away"),
        ("cocotb", "only ties are wrong"),
        ("dpi", "gives .* not"),
    ],
)
def test_each_way_in_catches_ties_that_round_away(goal, message, tmp_path):
    finished = make(goal, tmp_path, ("mx_rounding.sv", "|| kept[0]", "|| 1'b1"))
    assert finished.returncode != 0
    assert re.search(message, finished.stdout), finished.stdout + finished.stderr


@pytest.mark.parametrize("unit", ["mx_quantizer", "mx_dot"])
def test_the_units_synthesise_without_latches(unit):
    steps = [
        f"read_verilog -sv mx_rounding.sv {unit}.sv",
        f"synth -top {unit} -run :fine",
        "check -assert",
        "select -assert-none t:$dlatch",
        "select -assert-any t:$*dff*",
    ]
    run_ok(["yosys", "-q", "-p", "; ".join(steps)], cwd=EXAMPLES)
