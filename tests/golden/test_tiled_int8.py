"""int8 with float scales: golden against ggml's Q8_0, and the tools on its codes."""

import gguf
import numpy as np
import pytest
from support import copies

import mxkit

Q8_0 = gguf.GGMLQuantizationType.Q8_0
INT8 = {"op": "fp8-tiled", "dtype": "int8", "tile": "1x32"}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def test_tiles_of_1x32_are_q8_0_but_for_its_fp16_scale_and_its_ties():
    values = normal(2000, 32) * np.exp2(normal(2000, 1, seed=1))
    values[:2] = 0
    values[1, :4] = 127, 0.5, -2.5, 1.5
    ours = mxkit.quantize(values, **INT8).outputs
    blocks = gguf.quantize(values, Q8_0)
    steps, theirs = blocks[:, :2].copy().view(np.float16), blocks[:, 2:].view(np.int8)
    # Our code means code / 64, and a block of zeros has the scale 1.
    assert np.array_equal((ours["scale"][1:] / 64).astype(np.float16), steps[1:])
    assert (ours["scale"][0], steps[0]) == (1, 0)
    codes = ours["data"].view(np.int8)
    assert (codes[1, :4].tolist(), theirs[1, :4].tolist()) == ([127, 0, -2, 2], [127, 1, -3, 2])
    # ggml multiplies by a reciprocal, which can move a quotient across a tie.
    quotients = np.abs(values / (ours["scale"].astype(np.float64) / 64))
    is_tie = np.abs(quotients % 1 - 0.5) <= quotients * 2.0**-22
    assert is_tie.mean() < 1e-3 and np.array_equal(codes[~is_tie], theirs[~is_tie])


def test_a_product_is_as_accurate_as_with_q8_0_and_twice_as_accurate_as_with_mxint8():
    activations = normal(16, 1024)
    weights = mxkit.quantize(normal(64, 1024, seed=1), dtype="e2m1")
    exact_weights = mxkit.dequantize(weights).astype(np.float64)

    def squared_error(product):
        return np.square(product - activations @ exact_weights.T).sum()

    tiled, mx = (
        squared_error(mxkit.matmul(each, weights, out_dtype="fp32").outputs["data"])
        for each in (mxkit.quantize(activations, **INT8), mxkit.quantize(activations, dtype="int8"))
    )
    q8_0 = squared_error(gguf.dequantize(gguf.quantize(activations, Q8_0), Q8_0) @ exact_weights.T)
    assert mx > 2 * tiled and tiled == pytest.approx(q8_0, rel=0.05)


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_a_tile_that_is_not_finite_decodes_as_nan(special):
    values = -np.ones((1, 64), np.float32)
    values[0, 40] = special
    case = mxkit.quantize(values, **INT8)
    assert case.outputs["data"].tolist() == [[0x81] * 32 + [0x7F] * 32]
    assert np.isnan(mxkit.dequantize(case)).tolist() == [[False] * 32 + [True] * 32]


@pytest.mark.parametrize(
    "change", [{"round": "away"}, {"round": "trunc"}, {"arithmetic": "reciprocal"}, {"tile": "1x0"}]
)
def test_identify_names_what_a_device_does_otherwise(change):
    case = mxkit.golden(shape=(20, 256), pattern="float-scales", in_dtype="fp32", **INT8)
    theirs = mxkit.quantize(case.inputs["data"], **INT8 | change).outputs
    assert not mxkit.compare(case, theirs)
    assert mxkit.identify(case, theirs)[0] == change


def test_identify_finds_these_tiles_from_another_recipe():
    values = normal(4, 256)
    case = mxkit.quantize(values, op="fp8-tiled", tile="1x128")
    found = mxkit.identify(case, mxkit.quantize(values, **INT8).outputs)
    assert found[0] == {"dtype": "int8", "tile": "1x32"}


def test_compare_and_explain_read_negative_codes(cli):
    values = np.zeros((1, 32), np.float32)
    values[0, :3] = 127, -2.5, -0.4
    case = mxkit.quantize(values, **INT8)
    dump = copies(case)
    dump["data"][0, 2] = 0xFF
    assert "expected 0x00 (0), got 0xff (-0.015625)" in mxkit.compare(case, dump).text()
    case.save("c")
    text = cli("explain c 0,1", expect=0).out
    assert "its amax 127 / 1.984375" in text and "0xfe (-0.03125)" in text
