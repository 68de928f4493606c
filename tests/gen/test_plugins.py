"""Operators from outside: every verb serves them, and a plugin's mistakes are named."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, copies, need_cycle_model, run, script, write_outputs

import mxkit
from mxkit._gen import registry

EXAMPLE = ROOT / "examples/own_operator"
PLUGIN = ["--plugin", EXAMPLE / "rmsnorm_mxfp8.py"]
GATED = """
import mxkit

@mxkit.operator(
    "gated",
    inputs=[mxkit.Input("gate_1", "a gate", lambda shape: (*shape[:-1], 1), dtype="fp32")],
    options=[
        mxkit.Option("bias", -0.5, "added first"),
        mxkit.Option("mode", "relu", "the activation", choices=("relu", "none")),
        mxkit.Option("gradient", 2, "a count, though a built-in operator has a flag of this name"),
    ],
    quantizer=%r,
    outputs={"row_sum": "fp32"},
)
def gated(values, gate_1, bias, mode, gradient):
    result = (values + bias).clip(0 if mode == "relu" else -1e30) * gate_1 * gradient
    return {"data": result, "row_sum": result.sum(-1)}
"""


@pytest.fixture
def with_fault(tmp_path):
    def plant(right, wrong):
        mine = shutil.copytree(EXAMPLE, tmp_path / "mine")
        source = (mine / "rmsnorm_mxfp8.cpp").read_text()
        assert right in source
        (mine / "rmsnorm_mxfp8.cpp").write_text(source.replace(right, wrong))
        return ["--plugin", mine / "rmsnorm_mxfp8.py"]

    return plant


def test_every_verb_serves_the_example(cli, monkeypatch):
    assert "added to each row's mean square" in cli("gen --help", PLUGIN, expect=0).out
    random = np.random.default_rng(0)
    values, weight = random.standard_normal((6, 96)), random.uniform(0.5, 2, 96)
    np.savez("layer.npz", x=values, g=weight)
    given = "--input layer.npz --tensor x --in-dtype bf16 --weight layer.npz:g --epsilon 1e-3"
    cli("gen -o case", given, PLUGIN, expect=0)
    expected = values / np.sqrt((values**2).mean(1, keepdims=True) + 1e-3) * weight
    assert np.allclose(mxkit.dequantize("case"), expected, rtol=0.14, atol=0.01)
    cli("exec case --pe 3 --platform baremetal", PLUGIN, expect=0)
    cli("compare case --input-ulps 8 --plot map.png", PLUGIN, expect=0)
    assert "scale rule ocp" in cli("explain case 2,40", PLUGIN, expect=0).out
    assert "own recipe" in cli("identify case", PLUGIN, expect=0).out
    cli("gen --op matmul --a-from case --b-from case -o product", PLUGIN, expect=0)
    assert "SQNR" in cli("run --input-ulps 8 --work-dir cases", given, PLUGIN, expect=0).out
    monkeypatch.setattr("mxkit._run.probe.kernel_types", dict)
    assert json.loads(cli("probe --json", PLUGIN, expect=0).out)["types"]["RMSNORM_MXFP8"]["rvv"][
        "ok"
    ]
    need_cycle_model()
    assert "RMSNORM_MXFP8 bf16 4x256" in cli("bench --shape 4x256 --kernel-only", PLUGIN).out


def test_a_right_fused_kernel_needs_the_tolerance_on_a_large_case(cli):
    large = "run --shape 256x4096 --shard 1/5 --pe 1 --vlen 256 --no-checks --work-dir cases"
    assert "--input-ulps 1 passes" in cli(large, PLUGIN, expect=1).out
    cli(large, PLUGIN, "--skip-gen --input-ulps 4 --json run.json --junit run.xml", expect=0)
    found = json.loads(Path("run.json").read_text())
    assert (found["match"], found["within_tolerance"]) == (False, True)
    assert "all within tolerance" in found["runs"][0]["detail"]
    assert "--input-ulps 4" in Path("run.xml").read_text()


def test_a_fault_is_described_by_block_reproduced_and_shrunk(cli, with_fault):
    plugin = with_fault("problem.weights + first", "problem.weights")
    found = json.loads(
        cli("run --input-ulps 8 --pe 4 --vlen 128 --work-dir cases --json", plugin, expect=1).out
    )
    failed = [each for each in found["runs"] if each["status"] == "mismatch"]
    assert len(failed) == 2 and ", block [0, 1" in failed[0]["detail"]
    steps = [shlex.split(step)[1:] for step in failed[0]["reproduce"].split(" && ")]
    assert [cli(step).status for step in steps] == [0, 0, 1]
    cli("shrink", steps[1][1], "-o small --input-ulps 8 --max-runs 40", plugin, expect=0)
    inputs = mxkit.Golden.load("small").inputs
    assert (
        inputs["data"].shape == (1, *inputs["weight"].shape)
        and 1024 < inputs["weight"].size <= 1056
    )
    cli("compare small --input-ulps 8", plugin, expect=1)


def test_a_fused_kernels_convention_is_identified(cli, with_fault):
    plugin = with_fault(
        "mx_quantize_tile<Format::e4m3>", "mx_quantize_tile<Format::e4m3, Rule::ceil>"
    )
    text = cli("run --shard 1/6 --pe 1 --vlen 128 --work-dir cases", plugin, expect=1).out
    assert "exactly the bytes of --algo ceil" in text


@pytest.mark.parametrize("quantizer", ["mx-quant", "nvfp4"])
def test_further_outputs_options_and_a_launcher(cli, tmp_path, quantizer):
    Path("gated.py").write_text(GATED % quantizer)
    plugin = "--plugin gated.py"
    cli("gen --shape 3x40 --mode none --gradient 3 --bias -1e-2 --hex -o case", plugin, expect=0)
    assert "declares no driver" in cli("exec case", plugin, expect=2).err
    device = 'echo "$@" > ../seen; for f in *golden.bin; do cp $f ${f%golden.bin}output.bin; done'
    launcher = ["--launcher", f"{script(tmp_path / 'device', device)} {{args}}"]
    cli("exec case", plugin, launcher, expect=0)
    assert "bias=0xbc23d70a mode=none gradient=3" in Path("seen").read_text()
    assert cli("compare case", plugin, expect=0).out.endswith("\nMATCH\n")
    cli("run --bias 0.25 --work-dir cases", plugin, launcher, expect=0)

    case = mxkit.Golden.load("case")
    assert case.inputs["gate_1"].shape == (3, 1) and case.recipe["mode"] == "none"
    outputs = copies(case)
    outputs["row_sum"].view(np.uint32)[1] += 2
    write_outputs("case", outputs)
    assert [cli("compare case --input-ulps", n, plugin).status for n in (1, 2)] == [1, 0]
    assert "DIFFERS" in cli("explain case 1 --output row_sum", plugin, expect=0).out


def test_an_operator_declared_in_python_without_a_quantiser():
    @mxkit.operator("square", outputs={"data": "e5m2"}, defaults={"in_dtype": "fp16"})
    def square(values):
        return values**2

    case = mxkit.quantize(np.float32([3, -0.5]), op=square)
    assert square(3) == 9 and case.recipe == {"op": "square", "in_dtype": "fp16"}
    assert case.outputs["data"].tolist() == [0x48, 0x34]
    assert not mxkit.compare(case, {"data": [0x49, 0x34]})
    assert mxkit.compare(case, {"data": [0x49, 0x34]}, input_ulps=1)
    assert not mxkit.compare(case, {"data": [0x48, 0x35]}, input_ulps=1000)


def test_a_case_runs_no_code_and_goes_stale_with_its_reference(cli):
    Path("gated.py").write_text(GATED % "mx-quant")
    cli("gen --shape 3x40 -o case --plugin gated.py", expect=0)
    write_outputs("case", mxkit.Golden.load("case").outputs)
    registry._declared.clear()
    assert "--plugin FILE" in cli("compare case", expect=2).err
    Path("gated.py").write_text(GATED.replace("* gradient", "* 3") % "mx-quant")
    assert (
        "no longer gives the golden outputs" in cli("compare case --plugin gated.py", expect=2).err
    )


def test_an_entry_point_needs_no_flag_and_a_broken_one_spoils_nothing_else(tmp_path):
    (tmp_path / "gated_ops.py").write_text(GATED % "mx-quant")
    (info := tmp_path / "gated_ops-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: gated-ops\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[mxkit.operators]\nbroken = absent\ngated = gated_ops\n"
    )
    words = [sys.executable, "-m", "mxkit", "gen", "--op", "gated", "--shape", "2x32", "-o", "case"]
    finished = run(words, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)})
    assert finished.returncode == 0 and "row_sum (2 fp32)" in finished.stdout
    assert "'broken' failed" in finished.stderr


def declared(arguments, body="return values"):
    return f"import mxkit\n@mxkit.operator({arguments})\ndef f(values, **_):\n    {body}\n"


MX = '"x", quantizer="mx-quant"'


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "declares no operator"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("def (", "SyntaxError"),
        (declared('"matmul", quantizer="nvfp4"'), "is a built-in operator"),
        (declared('"My Op", quantizer="nvfp4"'), "cannot name an operator"),
        (declared('"x"'), "give a `quantizer`"),
        (
            declared('"x", quantizer="mxfp8"'),
            "must be mx-quant, mx-dual, nvfp4, fp8-tiled or fp8-cast",
        ),
        (declared(f'{MX}, options=[mxkit.Option("axis", 1, "")]'), "'axis' is taken"),
        (declared(f'{MX}, options=[mxkit.Option("pe", 1, "")]'), "'pe' is taken"),
        (declared(f'{MX}, options=[mxkit.Option("note", "a b", "")]'), "needs a number"),
        (declared(f'{MX}, inputs=[mxkit.Input("w", "", dtype="e4m3")]'), "bf16, fp16 or fp32"),
        (declared(f'{MX}, inputs=[mxkit.Input("w", "", lambda shape: shape[5])]'), "IndexError"),
        (declared(f'{MX}, defaults={{"dtyp": "e2m1"}}'), "`defaults` has 'dtyp'"),
        (declared(f'{MX}, defaults={{"algo": "dynamic-range"}}'), "takes --dtype e2m1"),
        (
            declared(
                f'{MX}, outputs={{"scale": "fp32"}}', "return dict(data=values, scale=values)"
            ),
            "already has an output scale",
        ),
        (declared(MX, "return 1 / 0"), "line 4, in f"),
        (declared(MX, "return values.astype(int)"), "must be an array of floats"),
        (declared(MX, "return values[:0]"), "empty"),
        (declared(MX, "return {'y': values}"), "must give a dict with data, not y"),
        (declared(MX) + declared('"y", quantizer="nvfp4"'), "choose one of x, y with --op"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_plugins_mistake_is_named(cli, source, message):
    Path("mine.py").write_text(source)
    with_frames = ("SystemExit", "SyntaxError", "IndexError", "line 4, in f")
    error = cli("gen --plugin mine.py --shape 2x32 -o case", expect=2).err
    assert message in error and not Path("case").exists()
    assert ("File " in error) <= (message in with_frames)


def declare(function=lambda values, **_: values, **more):
    return mxkit.operator("mine", **{"quantizer": "mx-quant"} | more)(function)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            {"cases": [{"shape": (4, 64)}, {"shape": (4, 64), "bta": 2}]},
            "case 2 .* no option 'bta'",
        ),
        ({"cases": [{"shape": (4, 64), "algo": "cublas", "dtype": "e2m1"}]}, "case 1 .* takes"),
        ({"cases": {"shape": (4, 64)}}, "a list of dicts"),
        ({"inputs": ["gate"]}, "a list of mxkit.Input"),
        ({"inputs": [mxkit.Input("gate", "", (64,))]}, "must be a function"),
        ({"outputs": ["y"]}, "must be a dict"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(mistake, message):
    with pytest.raises(mxkit.MxkitError, match=message):
        declare(**mistake)


def test_a_doubtful_result_is_named():
    for function in (lambda values: (values, values), lambda values: None):
        with pytest.raises(mxkit.MxkitError, match="an array, or a dict"):
            mxkit.golden(declare(function), shape=(2, 32))
    with pytest.raises(mxkit.MxkitError, match="finite inputs into NaN"):
        mxkit.golden(declare(lambda values: np.log(values)), shape=(2, 32))
    case = mxkit.golden(declare(quantizer=None, outputs={"y": "fp32"}), shape=(2, 32))
    with pytest.raises(mxkit.MxkitError, match="given twice"):
        mxkit.compare(case, {"y": bytes(256), "data": case.outputs["y"]})


@pytest.mark.parametrize("axis", [0, -1])
def test_run_takes_a_declared_case_as_written(tmp_path, axis):
    mine = declare(options=[mxkit.Option("on", True, "")], cases=[{"shape": (4, 8), "axis": axis}])
    report = mxkit.run(op=mine, on=False, shape=(4, 64), launcher="true", work_dir=tmp_path)
    words = " ".join(shlex.split(report.runs[0].reproduce)).replace("=", " ")
    assert f"--axis {axis} " in words and "--on false " in words


def test_names_that_could_clash_on_the_command_line(cli):
    Path("one.py").write_text((GATED % "mx-quant").replace("bias", "sources"))
    cli("gen --plugin one.py --plugin ./one.py --shape 2x32 --sources 3 -o case", expect=0)
    assert mxkit.Golden.load("case").recipe["sources"] == 3
    shutil.copy("one.py", "two.py")
    assert "both one.py and two.py" in cli("gen --plugin one.py --plugin two.py", expect=2).err


def test_an_option_may_be_called_actual(cli):
    Path("one.py").write_text((GATED % "mx-quant").replace("bias", "actual"))
    cli("gen --plugin one.py --shape 2x32 --actual 3 -o case", expect=0)
    assert mxkit.Golden.load("case").recipe["actual"] == 3
