"""Inputs whose meaning mxkit could only guess. Each is read right, or refused."""

import json
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from models import LAYERS, ORIGINAL
from support import ROOT, run

import mxkit
from mxkit._golden.formats import FORMATS

ONE = np.ones((1, 32), np.float32)


@pytest.fixture(autouse=True)
def in_a_fresh_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(message):
    return pytest.raises(mxkit.MxkitError, match=message)


def product(a, b=ONE, **options):
    return mxkit.matmul(a, b, out_dtype="fp32", **options).outputs["data"].item()


@pytest.mark.parametrize("name", ["float8_e4m3fnuz", "float8_e5m2fnuz", "float4_e2m1fn"])
def test_untyped_bytes_need_their_type(name):
    np.save("v.npy", np.full((1, 32), 2, getattr(ml_dtypes, name)))
    for source in ("v.npy", np.load("v.npy")):
        for call in (
            mxkit.quantize,
            product,
            lambda x: product(x, in_dtype="bf16"),
            lambda x: mxkit.golden("fp8-dot", a=x, b=ONE),
            lambda x: mxkit.read_quantized(x, np.uint8([[127, 0]])),
        ):
            with refused("bytes of no known type"):
                call(source)
    assert mxkit.dequantize(mxkit.quantize(f"v.npy,dtype={name}"))[0, 0] == 2
    scaled = {"a_scaling": "mx", "a_scales": np.uint8([[127, 0]])}
    assert (
        product("v.npy", a_dtype=name, **scaled) == product(f"v.npy,dtype={name}", **scaled) == 64
    )


def test_signed_integers_are_bits_only_when_their_type_is_named():
    bits = np.full((1, 32), 3, ml_dtypes.bfloat16).view(np.int16)
    safetensors.numpy.save_file({"x": bits}, "x.safetensors")
    np.save("x.npy", bits)
    gated = mxkit.operator(
        "gated",
        inputs=[mxkit.Input("gate", "")],
        quantizer="mx-quant",
        defaults={"in_dtype": "bf16"},
    )(lambda x, gate: x * gate)
    for source in (bits, "x.npy", "x.safetensors"):
        for call in (
            mxkit.quantize,
            product,
            lambda x: product(x, a_dtype="e4m3"),
            lambda x: mxkit.quantize(x, op="fp8-cast"),
            lambda x: mxkit.quantize(x, op=gated),
            lambda x: mxkit.quantize(ONE, op=gated, gate=x),
            lambda x: mxkit.golden("dequantize", input=x),
            lambda x: mxkit.matmul(ONE, ONE.repeat(32, 0), c=x, beta=1),
        ):
            with refused("signed integers"):
                call(source)
        assert mxkit.dequantize(mxkit.quantize(source, in_dtype="bf16"))[0, 0] == 3
        assert product(source, a_dtype="bf16") == 96
    assert mxkit.dequantize(mxkit.quantize("x.npy,dtype=bf16"))[0, 0] == 3
    assert product(bits.view(np.uint16)) == product(bits.view("V2")) == 96


def test_signed_bytes_are_codes_only_when_their_format_is_named():
    codes, scales = np.full((1, 32), 64, np.int8), np.int8([[127, 0]])
    with refused("signed integers.*`a_dtype`"):
        product(codes)
    with refused("`a_scales` holds signed"):
        product(codes, a_scaling="mx", a_dtype="int8", a_scales=scales)
    assert product(codes, a_scaling="mx", a_dtype="int8", a_scales=scales.view(np.uint8)) == 32


@pytest.mark.parametrize(("value", "harm"), [(1000, "saturate"), (1e-4, "be subnormal or zero")])
def test_floats_that_fp8_cannot_hold_need_a_scale_and_are_told_one(value, harm):
    with refused(harm) as refusal:
        product(ONE * value)
    scale = float(str(refusal.value).rpartition("scale_a=")[2])
    assert product(ONE * value, scale_a=scale) == pytest.approx(32 * value)
    with refused("scale_b="):
        product(ONE, ONE * value)
    with refused("divide it by"):
        mxkit.golden("pack", input=ONE * value, scaling="tensor")
    assert product(ONE * value, scale_a=1) in (32 * 448, 0)
    assert product(ONE * 448) == 32 * 448 and product(ONE * 0) == 0


def test_an_option_that_the_product_would_ignore_is_refused():
    c = np.float32([[100]])
    for options in ({"c": c}, {"c_pattern": "normal"}, {"scale_c": 2}):
        with refused("needs `beta`"):
            product(ONE, **options)
    assert product(ONE, c=c, beta=1) == 132 and product(ONE, c=c, beta=0) == 32
    with refused("no such file"):
        product(ONE, c="absent.npy", beta=0)
    with refused("only an FP8 result"):
        product(ONE, scale_d=0.5)


def test_a_stored_case_with_an_ignored_scale_d_still_opens_and_runs(monkeypatch):
    with monkeypatch.context() as release:
        release.setattr("mxkit._operators.matmul.FP8_FORMATS", FORMATS.values())
        mxkit.matmul(ONE, ONE, scale_d=0.5, out_dtype="fp32").save("case")
    assert mxkit.Golden.load("case").recipe["scale_d"] == 0.5
    assert mxkit.execute("case") and mxkit.compare("case")


def test_nvfp4_codes_need_their_tensor_scale():
    case = mxkit.quantize(ONE * 0.02, op="nvfp4")
    codes, scales, amax = (case.outputs[name] for name in ("data", "scale", "amax"))
    with refused("need their tensor scale"):
        mxkit.read_quantized(codes, scales, scaling="nvfp4")
    for said, expected in ((amax, 0.02), ("none", 2688)):
        found = mxkit.dequantize(mxkit.read_quantized(codes, scales, amax=said))
        assert found[0, 0] == pytest.approx(expected)
    operand = {"b_scales": scales, "scaling": "nvfp4", "a_dtype": "fp32"}
    with refused("need their tensor scale: give `scale_b`"):
        product(ONE, codes, **operand)
    assert product(ONE, codes, scale_b=case.quantized.tensor_scale, **operand) == pytest.approx(
        0.64
    )


@pytest.mark.parametrize("count", [1, 8, 15, 60, 61])
def test_xxds_output_is_read_in_its_order_or_refused(count):
    data = np.arange(1, count + 1, dtype=np.float16).tobytes()
    Path("x.hex").write_text(data.hex("\n", -30) + "\n")

    def read(said="", size=count):
        case = mxkit.quantize(f"x.hex{said}", shape=(1, size), in_dtype="fp16")
        return case.inputs["data"].tobytes()

    if count == 61:
        assert read() == data
    else:
        with refused("byte-order=big"):
            read()
    assert read(",byte-order=big") == data
    if count > 15:
        with refused("byte-order=big"):
            read(",offset=2", count - 1)
        assert read(",offset=2,byte-order=big", count - 1) == data[2:]


def test_a_word_that_its_file_or_its_user_calls_a_word_is_one():
    Path("x.hex").write_text("40003c00\n")
    Path("y.hex").write_text("// memory\n40003c00\n")
    for source in ("x.hex,word-bits=32", "x.hex,byte-order=little", "y.hex"):
        assert mxkit.quantize(source, shape=(1, 2), in_dtype="fp16").inputs["data"].tolist() == [
            [1, 2]
        ]


def contents(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def test_saving_a_case_loses_nothing_that_it_was_read_from(cli):
    cli("gen --shape 4x64 --hex -o own", expect=0)
    cli("gen --op fp8-cast --shape 4x64 -o step", expect=0)
    Path("link.bin").symlink_to("own/input.bin")
    before, raw = contents("own"), {"shape": (1, 64), "in_dtype": "bf16"}
    for made in (
        mxkit.golden("dequantize", from_="own"),
        mxkit.golden("pack", from_=mxkit.Golden.load("own")),
        mxkit.quantize("own/input.bin,offset=0", **raw),
        mxkit.quantize("link.bin,offset=0", **raw),
        mxkit.quantize("own/input.hex", shape=(4, 64), in_dtype="bf16"),
    ):
        with refused("would lose"):
            made.save("own")
    cli("gen --input own/input.bin,offset=0 --shape 1x64 --in-dtype bf16 -o own", expect=2)
    cli("gen --op fp8-cast --shape 4x64 --seed 1 --state step -o step", expect=2)
    assert contents("own") == before
    cli("gen --input own/input.bin --shape 4x64 --in-dtype bf16 --dtype e2m1 -o own", expect=0)
    assert contents("own")["input.bin"] == before["input.bin"]


@pytest.mark.parametrize("name", ["m,lr=3.safetensors", "lr=3.safetensors", "a:b.safetensors"])
def test_a_files_own_name_may_have_any_signs(cli, name):
    shutil.copy(ORIGINAL, name)
    cli(f"gen --input {name}:{LAYERS[1]} -o named", expect=0)
    case = mxkit.Golden.load("named")
    assert np.array_equal(
        case.inputs["data"], mxkit.quantize(f"{ORIGINAL}:{LAYERS[1]}").inputs["data"]
    )
    safetensors.numpy.save_file(case.outputs, name)
    cli(f"compare named --actual {name}:data --actual scale={name}:scale", expect=0)


@pytest.mark.parametrize(("encoding", "name"), [("ascii", "café"), ("latin-1", "模型")])
def test_what_the_terminal_cannot_print_is_escaped(encoding, name):
    words = [ROOT / "scripts/mxkit", "gen", "--shape", "4x64", "-o", name]
    finished = run(words, env={"PYTHONIOENCODING": encoding})
    assert finished.returncode == 0 and finished.stdout.startswith(ascii(name)[1:-1])


@pytest.mark.parametrize(("start", "status"), [("", 1), ("fault: ", 3), ("unsupported: ", 77)])
def test_a_launchers_text_cannot_act_on_the_terminal(cli, start, status):
    copy = "cp golden.bin output.bin; cp scale_golden.bin scale_output.bin"
    printing = rf"printf \"{start}\033[2J\302\233\aboom\""
    device = ["--launcher", f'sh -c "{copy}; {printing}; exit {status}"']
    cli("gen --shape 4x64 -o case", expect=0)
    said = cli("exec case", device).text
    assert r"\x1b[2J\x9b\x07boom" in said
    said += cli("compare case").text
    said += cli("run --shape 4x64 --shard 1/9 --pe 1 --work-dir cases --json r.json", device).text
    said += "".join(each["detail"] for each in json.loads(Path("r.json").read_text())["runs"])
    assert said.replace("\n", "").isprintable()
