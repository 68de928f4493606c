"""Another device's random stream, and its code for NaN."""

import json

import numpy as np
import pytest
from support import copies, in_sweep, write_outputs

import mxkit
from mxkit._golden import nvfp4

STOCHASTIC = {"op": "nvfp4", "outputs": "rowwise", "round": "stochastic"}


@pytest.fixture(scope="module")
def case():
    return mxkit.golden(shape=(64, 256), pattern="normal", **STOCHASTIC)


def with_stream(case, monkeypatch, stream):
    """`stream` gives a byte for each of the elements' numbers."""
    with monkeypatch.context() as patch:
        patch.setattr(nvfp4, "random_bytes", lambda elements, *_: stream(elements).astype(np.uint8))
        return copies(mxkit.quantize(case.inputs["data"], **STOCHASTIC))


@pytest.mark.parametrize("seeds", [range(20), in_sweep(range(20, 2000))], ids=["few", "many"])
def test_any_fair_stream_passes_and_never_matches(case, monkeypatch, seeds):
    for seed in seeds:
        random = np.random.default_rng(seed)
        theirs = with_stream(case, monkeypatch, lambda at, r=random: r.integers(256, size=at.shape))
        report = mxkit.compare(case, theirs, random_stream="any")
        assert report.passed and not report.match and not mxkit.compare(case, theirs)
    assert "WITHIN TOLERANCE" in mxkit.compare(case, case.outputs, random_stream="any").text()


@pytest.mark.parametrize(
    "stream",
    [
        *(lambda at, byte=byte: np.full(at.shape, byte) for byte in (0, 1, 77, 128, 255)),
        lambda at: np.random.default_rng(0).integers(128, size=at.shape),
        lambda at: np.random.default_rng(0).integers(4, size=at.shape) * 64,
        lambda at: np.random.default_rng(0).integers(256, size=at.shape) * (at % 16 != 5),
    ],
)
def test_a_stuck_or_biased_stream_fails(case, monkeypatch, stream):
    report = mxkit.compare(case, with_stream(case, monkeypatch, stream), random_stream="any")
    assert not report and report.kinds == ["unfair"] and "OUTSIDE TOLERANCE" in report.text()


@pytest.mark.parametrize(("rounding", "phrase"), [("rint", "to nearest"), ("trunc", "truncates")])
def test_a_fixed_rounding_fails_as_codes_and_as_values(case, rounding, phrase):
    theirs = mxkit.quantize(case.inputs["data"], **STOCHASTIC | {"round": rounding})
    for actual in (theirs.outputs, mxkit.dequantize(theirs)):
        report = mxkit.compare(case, actual, random_stream="any")
        assert not report and phrase in report.text()


def test_scales_must_be_exact_and_codes_neighbours(case):
    for name, place, change in (("scale", (3, 2), 1), ("data", (5, 9), 4)):
        theirs = copies(case)
        theirs[name][place] ^= change
        assert not mxkit.compare(case, theirs, random_stream="any")


def test_a_value_that_has_a_code_must_get_it():
    values = np.random.default_rng(0).standard_normal((64, 256)).clip(-5, 5).astype(np.float32)
    values[:, ::16], values[0, 1] = 6, 2
    case = mxkit.quantize(values, amax="none", **STOCHASTIC)
    theirs = copies(case)
    assert mxkit.compare(case, theirs, random_stream="any") and theirs["data"][0, 0] == 0x47
    theirs["data"][0, 0] = 0x57
    assert not mxkit.compare(case, theirs, random_stream="any")


def test_a_small_case_says_so_and_does_not_pass(cli):
    cli("gen --op nvfp4 --round stochastic --shape 2x32 --pattern normal -o case", expect=0)
    write_outputs("case", mxkit.Golden.load("case").outputs)
    assert "too small to tell" in cli("compare case --random-stream any", expect=1).out
    found = json.loads(cli("compare case --random-stream any --json", expect=1).out)
    assert (found["kinds"], found["within_tolerance"]) == (["too-small"], False)
    cli("gen --op nvfp4 --shape 2x32 -o nearest", expect=0)
    write_outputs("nearest", mxkit.Golden.load("nearest").outputs)
    assert "--round stochastic" in cli("compare nearest --random-stream any", expect=2).err


@pytest.mark.parametrize(
    ("options", "ours", "theirs"),
    [
        ({"shape": (48, 96), "dtype": "e5m2"}, 0x7F, 0x7E),
        ({"shape": (48, 96)}, 0x7F, 0xFF),
        ({"op": "fp8-cast", "shape": (8, 96), "gradient": True, "pattern": "corners"}, 0x7F, 0x7E),
        ({"op": "fp8-tiled", "shape": (9, 400), "tile": "1x32", "pattern": "corners"}, 0x7F, 0xFF),
        ({"op": "dequantize", "shape": (64, 256)}, 0x7FC0, 0x7FFF),
    ],
    ids=str,
)
def test_a_device_may_declare_its_nan_code(options, ours, theirs):
    case = mxkit.golden(**options)
    dump = copies(case)
    is_nan = dump["data"] == ours
    assert is_nan.any()
    dump["data"][is_nan] = theirs
    assert not mxkit.compare(case, dump) and mxkit.compare(case, dump, nan_code=theirs).match
    assert mxkit.compare(mxkit.golden(**options, nan_code=hex(theirs)), dump).match
    assert not mxkit.compare(case, case.outputs, nan_code=theirs)
    assert mxkit.identify(case, dump)[0] == {"nan_code": theirs}
    dump["data"].flat[np.flatnonzero(~is_nan)[0]] = theirs
    assert not mxkit.compare(case, dump, nan_code=theirs)


def test_a_nan_code_must_be_a_nan(cli):
    cli("gen --shape 48x96 --dtype e5m2 --nan-code 0x7e -o device", expect=0)
    cli("gen --shape 48x96 --dtype e5m2 -o case", expect=0)
    dump = "case --actual device/golden.bin --actual scale=device/scale_golden.bin"
    cli(f"compare {dump} --nan-code 0x7e", expect=0)
    assert "is inf and not a NaN" in cli(f"compare {dump} --nan-code 0x7c", expect=2).err
    assert "has no NaN" in cli("gen --shape 2x32 --dtype e2m1 --nan-code 7 -o x", expect=2).err
