"""The cases and reports that users stored with release 1 still open."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, SMALL_TYPE

STORED = ROOT / "tests/stored/release-1"
CASES = sorted((STORED / "cases").iterdir())
MADE_BY = {
    "mx-quant": "--shape 3x70 --dtype e2m1 --seed 5 --pattern corners",
    "mx-quant-nontail": "--shape 70x5 --axis 0 --algo cublas --amax-floor 0.3 --in-dtype fp16 "
    "--preset ascend --pattern corners",
    "mx-quant-foreign": "--shape 3x71 --dtype e2m1 --in-dtype fp32 --pattern corners --round trunc "
    "--tiny flush --zero-sign drop --nibble-order split --overflow nan --subnormals flush "
    "--nonfinite skip-nan --amax-round bf16 --pad-byte 0x7f --hex",
    "nvfp4": "--op nvfp4 --shape 18x35 --scaling 2d --round stochastic --seed 4294967301 "
    "--scale-layout dense --pattern finite",
    "nvfp4-foreign": "--op nvfp4 --shape 3x35 --preset torchao --tensor-scale inverted "
    "--nibble-order high-first --amax 21 --pattern finite",
    "dequantize": f"--op dequantize --from {STORED}/cases/nvfp4 --out-dtype fp16",
    "dequantize-inf": "--op dequantize --shape 2x40 --amax inf --scale-layout dense",
    "matmul": "--op matmul --shape 3x5x70 --scaling mx --a-dtype e2m1 --b-dtype e5m2 --b-kernel "
    "nontail --alpha 0.3 --beta -1.5 --generate-bias --out-dtype e4m3 --scale-d 0.11 "
    "--pattern normal",
    "fp8-cast": "--op fp8-cast --shape 3x33 --genre nanoo --gradient --history-length 4 "
    "--generate-state --pattern finite",
    "fp8-dot": "--op fp8-dot --shape 3x4x33 --history-length 4 --generate-state --pattern normal",
}
each_case = pytest.mark.parametrize("stored", CASES, ids=lambda path: path.name)


def manifest(directory):
    return json.loads(Path(directory, "case.json").read_text())


def test_every_operator_of_release_1_has_a_case():
    operators = {"mx-quant", "nvfp4", "dequantize", "matmul", "fp8-cast", "fp8-dot"}
    assert {manifest(stored)["operator"] for stored in CASES} == operators


@each_case
def test_a_stored_case_opens_runs_and_is_explained(cli, stored):
    shutil.copytree(stored, "case")
    if stored.name.endswith("foreign"):
        for golden in stored.glob("*golden.bin"):
            shutil.copy(golden, Path("case", golden.name.replace("golden", "output")))
        assert "the case's own recipe" in cli("identify case", expect=0).out
    else:
        cli("exec case --pe 2", expect=0)
    assert cli("compare case", expect=0).out.endswith("\nMATCH\n")
    assert ": equal" in cli("explain case 1", expect=0).out


@each_case
def test_the_same_command_makes_the_same_files(cli, stored):
    cli("gen -o case", MADE_BY[stored.name], expect=0)
    before, now = manifest(stored), manifest("case")
    assert before["recipe"].items() <= now["recipe"].items()
    for key in ("operator", "seed", "inputs", "outputs", "sha256"):
        assert now[key] == before[key]


def test_stored_reports_are_replaced_by_ones_with_all_their_fields(cli):
    shutil.copytree(STORED / "reports", ".", dirs_exist_ok=True)
    before = json.loads(Path("run.json").read_text())
    cli("run --type NO_SUCH --junit run.xml", expect=2)
    assert not Path("run.xml").exists()
    cli(f"run --type {SMALL_TYPE} --shard 1/15 --pe 1 --work-dir cases --json run.json", expect=0)
    now = json.loads(Path("run.json").read_text())
    assert before.keys() <= now.keys() and before["runs"][0].keys() <= now["runs"][0].keys()
    cli(f"bench --type {SMALL_TYPE} --in-dtype bf16 --baseline baseline.json", expect=0)
