"""A quantiser's result, given as the floats that it decodes to."""

import ml_dtypes
import numpy as np
import pytest
from test_input_ulps import moved

import mxkit

SHAPE = (40, 150)
RECIPES = [
    {},
    {"dtype": "e2m1", "axis": 0, "scale_layout": "swizzled"},
    {"dtype": "int8", "block_size": 64},
    {"op": "nvfp4"},
    {"op": "nvfp4", "outputs": "columnwise", "scaling": "2d"},
    {"op": "nvfp4", "preset": "compressed-tensors"},
    {"op": "fp8-tiled", "tile": "16x32"},
    {"op": "fp8-cast", "generate_state": True},
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16, np.float16])
@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_right_values_match_and_one_wrong_bit_does_not(recipe, dtype):
    case = mxkit.golden(shape=SHAPE, **recipe)
    with np.errstate(over="ignore"):
        values = mxkit.dequantize(case).astype(dtype)
    report = mxkit.compare(case, {"values": values})
    assert report.match and report.unchecked == list(case.outputs), report.text()
    assert mxkit.compare(case, values).match and mxkit.identify(case, values)[0] == {}
    place = np.flatnonzero(np.isfinite(values) & (values != 0))[3]
    values.reshape(-1).view(f"u{values.itemsize}")[place] ^= 1 << 29 * (dtype is np.float64)
    assert mxkit.compare(case, values).outputs[0].mismatches == 1


@pytest.mark.parametrize(
    ("recipe", "change"),
    [
        ({}, {"algo": "rceil"}),
        ({}, {"dtype": "e2m1", "round": "away"}),
        ({"dtype": "e2m1"}, {"algo": "even", "round": "ties-zero", "zero_sign": "drop"}),
        ({}, {"block_size": 16}),
        ({}, {"axis": 0}),
        ({"op": "nvfp4"}, {"arithmetic": "torchao"}),
        ({"op": "nvfp4"}, {"amax": "none"}),
        ({"op": "fp8-tiled"}, {"tile": "1x128", "scale_dtype": "bf16"}),
        ({"op": "fp8-cast"}, {"genre": "nanoo"}),
    ],
    ids=str,
)
def test_identify_finds_the_recipe_behind_values(recipe, change):
    case = mxkit.golden(shape=SHAPE, **recipe)
    theirs = mxkit.dequantize(mxkit.quantize(case.inputs["data"], **recipe, **change))
    assert not mxkit.compare(case, theirs) and change in mxkit.identify(case, theirs)


def test_the_symptoms_are_those_of_the_codes_and_scales_behind_them():
    case = mxkit.golden(shape=(32, 256), pattern="normal", dtype="e2m1")
    for change, kind in (({"round": "away"}, "ties"), ({"algo": "ceil"}, "scale-offset")):
        theirs = mxkit.dequantize(mxkit.quantize(case.inputs["data"], dtype="e2m1", **change))
        assert kind in mxkit.compare(case, theirs).kinds
    assert mxkit.explain(case, 5, theirs) != mxkit.explain(case, 5)


def test_any_nan_stands_for_a_nan_and_for_nothing_else():
    case = mxkit.golden(shape=SHAPE)
    values = mxkit.dequantize(case).copy()
    is_nan = np.isnan(values)
    assert is_nan.any()
    values.view(np.uint32)[is_nan] = 0xFFFFFFFF
    assert mxkit.compare(case, values).match
    assert not mxkit.compare(case, np.where(is_nan, np.float32(0), values))
    assert not mxkit.compare(case, np.where(values == 0, np.float32("nan"), values))


def test_nvfp4_may_be_decoded_in_any_order_but_with_no_other_tensor_scale():
    case = mxkit.golden("nvfp4", shape=(32, 64), pattern="normal", scale_layout="dense")
    unscaled = mxkit.read_quantized(
        case.outputs["data"], case.outputs["scale"], amax="none", scale_layout="dense"
    )
    products, amax = mxkit.dequantize(unscaled), case.outputs["amax"]
    for values in (products * (amax / np.float32(2688)), products / (np.float32(2688) / amax)):
        assert mxkit.compare(case, values).match
    assert not mxkit.compare(case, products * (amax / np.float32(2688) * np.float32(1 + 2**-20)))


def test_outputs_beside_the_values_are_checked_too():
    case = mxkit.golden("nvfp4", shape=(16, 32))
    values = {"values": mxkit.dequantize(case)}
    assert mxkit.compare(case, values | case.outputs).unchecked == []
    assert not mxkit.compare(case, values | {"amax": case.outputs["amax"] * 2})
    assert not mxkit.identify(case, values | {"amax": case.outputs["amax"] * 2})


@pytest.mark.parametrize(
    "recipe", [{}, {"dtype": "e2m1", "algo": "rceil"}, {"op": "nvfp4"}, RECIPES[6]], ids=str
)
def test_a_tolerance_passes_the_values_of_what_it_would_pass(recipe):
    pattern = {"pattern": "finite"} if recipe.get("op") == "nvfp4" else {}
    values = mxkit.golden(shape=SHAPE, in_dtype="fp32", **pattern, **recipe).inputs["data"]
    case = mxkit.quantize(values, **recipe)
    for steps in (3, -3):
        near = mxkit.dequantize(mxkit.quantize(moved(values, steps), **recipe))
        report = mxkit.compare(case, near, input_ulps=3)
        assert report.passed and not report.match and report.outputs[0].tolerated, report.text()
    far = mxkit.dequantize(mxkit.quantize(moved(values, 200), **recipe))
    assert not mxkit.compare(case, far, input_ulps=3)


def test_files_of_values(cli):
    cli("gen --dtype e2m1 --shape 8x64 --pattern normal -o case", expect=0)
    values = mxkit.dequantize(mxkit.Golden.load("case"))
    np.save("v.npy", values)
    values.tofile("fp32.bin")
    values.astype(ml_dtypes.bfloat16).tofile("bf16.bin")
    for source in ("v.npy", "fp32.bin", "bf16.bin,dtype=bf16"):
        assert "MATCH" in cli(f"compare case --actual values={source}", expect=0).out
    cli("identify case --actual values=v.npy", expect=0)
    assert "1024 bytes" in cli("compare case --actual values=bf16.bin", expect=2).err
    np.save("bits.npy", values.view(np.uint32))
    assert "dtype=TYPE" in cli("compare case --actual values=bits.npy", expect=2).err
    np.save("wide.npy", values.astype(np.float64) * (1 + 1e-12))
    assert "fp32 does not hold" in cli("compare case --actual values=wide.npy", expect=2).err
    np.save("short.npy", values[1:])
    assert "is 7x64" in cli("compare case --actual values=short.npy", expect=2).err
    cli("gen --op matmul --shape 8x64x2 -o product", expect=0)
    assert "no output 'values'" in cli("compare product --actual values=v.npy", expect=2).err
