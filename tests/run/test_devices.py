"""What a device declares that it serves, and the cases that it then gets."""

import math
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, script

import mxkit
from mxkit._gen.generate import generate
from mxkit._run.device import Limits
from mxkit._run.machine import Machine
from mxkit._run.selection import Selector


def jobs(given, types=(), full=False, **limits):
    limits = Limits.parse({name.replace("_", "-"): value for name, value in limits.items()})
    selector = Selector(types, given, Machine(launcher="device"), limits)
    pairs = ((kind, each) for kind in selector.kinds for each in selector.pairings(kind, full))
    return [job.options for job in selector.jobs(pairs) if not job.declined]


@pytest.mark.parametrize("name", ["TAIL_OCP_FP8", "NONTAIL_OCP_FP4", "DEQUANTIZE_MX"])
def test_every_case_is_fitted_and_none_is_lost(name):
    fitted = jobs({"block-size": 16}, [name], whole_blocks=True, max_shape="40x100")
    free = jobs({"block-size": 16}, [name])
    assert {repr(each | {"shape": 0}) for each in fitted} == {
        repr(each | {"shape": 0}) for each in free
    }
    for options in fitted:
        shape = options["shape"]
        assert shape[options.get("axis", -1)] % 16 == 0
        assert math.prod(shape[:-1]) <= 40 and shape[-1] <= 100
        assert generate(options).inputs["data"].shape == shape


def test_products_and_nvfp4_have_their_own_blocks():
    for options in jobs({}, ["MATMUL_MX"], True, whole_blocks=True, max_shape=(4, 8, 2048)):
        m, n, k = options["shape"]
        assert m <= 4 and n <= 8 and k <= 2048 and k % options.get("block-size", 32) == 0
    fitted = jobs({}, ["NVFP4"], whole_blocks=True, max_shape="64x64")
    assert any(len(options["shape"]) == 3 for options in fitted)
    for options in fitted:
        assert options["shape"][-1] % 16 == options["shape"][-2] % 16 == 0


def test_a_launcher_is_given_nothing_beyond_its_file(cli, tmp_path):
    (tmp_path / "unit.toml").write_text(
        "\ufeffwhole_blocks = true\r\nmax-shape = [4, 64]\r\npe = 1\r\n"
        'block-size = 8\r\ndtype = "e5m2"'
    )
    launcher = script(
        tmp_path / "device",
        f'echo "$@" >>{tmp_path}/calls\ncp golden.bin output.bin\n'
        "cp scale_golden.bin scale_output.bin",
    )
    options = "run --device unit.toml --dtype e4m3 -j 1 --work-dir cases --launcher"
    cli(options, [f"{launcher} {{args}}"], expect=0)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert len(calls) >= 8
    for call in (dict(word.split("=") for word in line.split()) for line in calls):
        assert (call["pe"], call["block-size"], call["dtype"]) == ("1", "8", "e4m3")
        assert int(call["rows"]) <= 4 and int(call["columns"]) in range(8, 65, 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            "--whole-blocks --shape 3x40",
            "does not support 3x40; the nearest shape that it supports is 3x64",
        ),
        ("--max-shape 2x64 --input x.npy", "does not support 3x40"),
        ("--whole-blocks --max-shape 8x31", "no room for a block of"),
        ("--max-shape 8x8x8", "--max-shape must be ROWSxCOLUMNS"),
        ("--op matmul --max-shape 8x8", "--max-shape must be MxNxK"),
        ("--op matmul --whole-blocks --shape 2x4x4x32", "--shape must be MxNxK"),
        ("--device missing.toml", "missing.toml: No such file"),
    ],
)
def test_what_cannot_be_fitted_is_refused(cli, options, message):
    np.save("x.npy", np.ones((3, 40), np.float32))
    assert message in cli("run --launcher true", options, expect=2).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"max-shape = 4x4", "is not TOML"),
        ("pe = 1".encode("utf-16"), "is not TOML in UTF-8"),
        (b'launcher = "true"', "cannot declare 'launcher'"),
        (b'input = "x.npy"', "cannot declare 'input'"),
        (b"[dtype]\nname = 1", "cannot declare 'dtype'"),
        (b"block-size = 8\nblock_size = 16", "gives block-size twice"),
        (b"whole-blocks = 2", "--whole-blocks must be"),
        (b"pe = " + b"[" * 5000, "is not TOML"),
        (b"#" * 70000, "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_declaration_is_refused(cli, tmp_path, text, message):
    (tmp_path / "unit.toml").write_bytes(text)
    assert message in cli("run --launcher true --device unit.toml", expect=2).err


@pytest.mark.parametrize(
    ("unit", "faults"),
    [
        ({"accumulator": "hopper"}, {"group": 32, "align-bits": 12, "sum-bits": 13}),
        ({"accumulator": "blackwell"}, {"group": 32, "align-bits": 24}),
        ({"accumulator": "blackwell"}, {"group": 32, "align-bits": 25, "align-round": "floor"}),
        (
            {"accumulator": "ada"},
            {"group": 16, "align-bits": 13, "sum-bits": 13, "sum-round": "rint"},
        ),
    ],
)
def test_the_default_cases_tell_near_accumulators_apart(cli, tmp_path, unit, faults):
    """Even with the default result, which is bf16."""
    chosen = jobs({"op": "matmul"} | unit)
    assert any(options["shape"][2] == 4096 for options in chosen)
    device = generate(chosen[0] | {"accumulator": "fused"} | faults)
    for name, file in (("data", "output.bin"), ("amax", "amax_output.bin")):
        device.golden[name].bytes.tofile(tmp_path / file)
    launcher = script(tmp_path / "device", f"cp {tmp_path}/*output.bin .")
    report = mxkit.run(
        op="matmul", launcher=str(launcher), shard=(1, len(chosen)), work_dir="cases", **unit
    )
    (cause,) = (line for line in report.runs[0].detail.splitlines() if "exactly the bytes" in line)
    assert report.status == 1
    assert all(f"{name}={value!r}".replace("-", "_") in cause for name, value in faults.items())


def test_the_examples_declarations_select_cases():
    for name, least in (("mx_quantizer", 10), ("mx_dot", 25)):
        declaration = ROOT / f"examples/rtl/{name}.toml"
        report = mxkit.run(device=declaration, launcher="sh -c 'exit 77'", jobs=1)
        assert len(report.runs) >= least
        assert {run.status for run in report.runs} == {"skipped"}


def test_cases_that_cannot_be_fitted_are_counted_as_skipped(cli):
    options = "--whole-blocks --max-shape 4x512 --pe 1 -j 1 --work-dir cases --junit r.xml"
    copy = "sh -c 'cp golden.bin output.bin; cp scale_golden.bin scale_output.bin'"
    text = cli("run", options, ["--launcher", copy], expect=0).out
    assert "1 skipped as unsupported: --max-shape has no room for a block of 1024" in text
    assert text.endswith("0 failed, 1 skipped\n") and 'skipped="1"' in Path("r.xml").read_text()


def failing_device(tmp_path):
    """It logs its arguments, and writes a first output of zeros."""
    steps = [
        f'echo "$@" >>{tmp_path}/calls',
        'for name in *golden.bin; do cp "$name" "${name%golden.bin}output.bin"; done',
        "tr '\\1-\\377' '\\0' <golden.bin >output.bin",
    ]
    return [f"{script(tmp_path / 'device', chr(10).join(steps))} {{args}}"]


def test_a_diagnosis_keeps_to_the_declared_pe_count(cli, tmp_path):
    (tmp_path / "unit.toml").write_text("pe = 1")
    options = "run --device unit.toml --shard 1/9 --work-dir cases --launcher"
    cli(options, failing_device(tmp_path), expect=1)
    assert "pe=4" not in (tmp_path / "calls").read_text()


def test_shrink_keeps_nvfp4s_blocks_whole(cli, tmp_path):
    cli("gen --op nvfp4 --shape 32x32 --pattern normal -o case", expect=0)
    options = "shrink case -o small --max-runs 12 --whole-blocks --launcher"
    assert "16x16" in cli(options, failing_device(tmp_path), expect=0).out
    calls = (tmp_path / "calls").read_text().splitlines()
    assert all(" rows=16 " in each or " rows=32 " in each for each in calls)
