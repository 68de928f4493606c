"""`--input-ulps` passes what a nearby input gives, and nothing else."""

import json

import numpy as np
import pytest
from support import copies, write_outputs

import mxkit

RECIPES = [
    {},
    {"dtype": "e2m1", "algo": "even", "nibble_order": "split", "round": "floor"},
    {"dtype": "e5m2fnuz", "algo": "rceil", "axis": 0, "scale_layout": "swizzled", "pad_byte": 3},
    {"algo": "cublas", "amax_floor": 0.3, "overflow": "nan", "nonfinite": "skip-nan"},
    {"dtype": "e4m3fnuz", "overflow": "nan", "tiny": "flush"},
    {"op": "nvfp4"},
    {"op": "nvfp4", "scaling": "2d", "round": "stochastic", "amax": 3},
]


def moved(values, steps):
    """Each finite value so many fp32 values on, counting both zeros."""
    bits = values.view(np.int32).astype(np.int64)
    order = np.clip(np.where(bits < 0, ~(bits & 0x7FFFFFFF), bits) + steps, ~0x7F7FFFFF, 0x7F7FFFFF)
    result = np.where(order < 0, ~order | 0x80000000, order).astype(np.uint32).view(np.float32)
    return np.where(np.isfinite(values), result, values)


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
@pytest.mark.parametrize("ulps", [1, 5, 70000])
def test_whatever_a_nearby_input_gives_passes_and_a_farther_one_fails(recipe, ulps):
    pattern = "finite" if "op" in recipe else "corners"
    values = mxkit.golden(shape=(70, 75), in_dtype="fp32", pattern=pattern, **recipe).inputs["data"]
    case, random = mxkit.quantize(values, **recipe), np.random.default_rng(ulps)
    for steps in (ulps, -ulps, random.integers(-ulps, ulps + 1, values.shape)):
        outputs = mxkit.quantize(moved(values, steps), **recipe).outputs
        report = mxkit.compare(case, outputs, input_ulps=ulps)
        assert report.passed and not report.match, report.text()
        assert sum(each.tolerated for each in report.outputs) > 0
        assert not mxkit.compare(case, outputs, input_ulps=0)
    farther = mxkit.quantize(moved(values, 40 * ulps), **recipe).outputs
    assert not mxkit.compare(case, farther, input_ulps=ulps // 8)


@pytest.mark.parametrize("algo", ["ocp", "ceil", "rceil"])
@pytest.mark.parametrize("top", [256, 448])
def test_exactly_the_pairs_that_some_input_gives_pass(algo, top):
    """By brute force, on a maximum at a threshold and an element at a tie."""
    values, recipe = np.float32([top, 17]), {"algo": algo, "scale_layout": "dense"}
    case = mxkit.quantize(moved(values, np.array([-1, 2])), **recipe)
    for ulps in (0, 1, 2, 3):
        steps = range(-ulps, ulps + 1)
        nearby = (moved(case.inputs["data"], np.array([a, b])) for a in steps for b in steps)
        outputs = [mxkit.quantize(each, **recipe).outputs for each in nearby]
        possible = {(int(each["scale"][0, 0]), *each["data"].tolist()) for each in outputs}
        tried = {
            (scale, first, second)
            for scale in (126, 127, 128, 129)
            for first in (0x70, 0x76, 0x77, 0x78, 0x7E)
            for second in (0x50, 0x51, 0x58, 0x59, 0x60, 0x61)
        }
        passing = {
            (scale, *data)
            for scale, *data in tried
            if mxkit.compare(case, {"data": data, "scale": [scale]}, input_ulps=ulps)
        }
        assert passing == possible


def test_an_allowed_scale_needs_the_codes_that_go_with_it():
    case = mxkit.quantize(np.float32([256, 3]))
    lower = mxkit.quantize(moved(np.float32([256, 3]), np.array([-1, 0]))).outputs
    assert mxkit.compare(case, lower, input_ulps=1)
    assert not mxkit.compare(case, case.outputs | {"scale": lower["scale"]}, input_ulps=1)
    assert not mxkit.compare(case, lower | {"scale": case.outputs["scale"]}, input_ulps=1)
    assert not mxkit.compare(case, lower | {"scale": [lower["scale"][0, 0], 1]}, input_ulps=1)


def test_the_rows_of_a_tile_must_agree_on_their_scale():
    values = np.full((2, 16), 6 * 1.0625, np.float32)
    recipe = {"op": "nvfp4", "scaling": "2d", "outputs": "rowwise", "amax": "none"}
    low, high = (mxkit.quantize(moved(values, step), **recipe) for step in (-2, 2))
    mixed = copies(low)
    mixed["scale"][1] = high.outputs["scale"][1]
    assert mxkit.compare(low, high.outputs, input_ulps=4)
    assert not mxkit.compare(low, mixed, input_ulps=4)


def test_the_verdict_never_says_match_and_a_fault_still_fails(cli, faulty):
    cli("gen --shape 4x64 -o case", expect=0)
    write_outputs("case", mxkit.Golden.load("case").outputs)
    text = cli("compare case --input-ulps 2", expect=0).out
    assert "MATCH" not in text and "WITHIN TOLERANCE (a tolerance of 2 input ulp" in text
    found = json.loads(cli("compare case --input-ulps 2 --json", expect=0).out)
    assert (found["match"], found["within_tolerance"], found["input_ulps"]) == (False, True, 2)
    cli("exec case --pe 2 --elf", faulty("every_pe_does_all"), expect=1)
    assert "OUTSIDE TOLERANCE" in cli("compare case --input-ulps 2", expect=1).out
    cli("gen --op matmul --shape 2x2x2 -o product", expect=0)
    write_outputs("product", mxkit.Golden.load("product").outputs)
    assert "for the quantisers" in cli("compare product --input-ulps 2", expect=2).err
    assert "not both" in cli("compare product --input-ulps 2 --accumulation any", expect=2).err
