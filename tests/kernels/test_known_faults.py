"""Arithmetic that other implementations have got wrong: golden and the kernels, on known bytes."""

import numpy as np
import pytest
from support import check_kernel, f32

import mxkit

TIES = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6]
FP4 = {"dtype": "e2m1"}
CUBLAS = {"algo": "cublas"}
ROWS = {
    "amax is not rounded to bf16": ([1.9990234375], {"in_dtype": "fp16"}, "77", "7E"),
    "no floating log2": ([f32(0x447FFFFF)], {}, "80", "7E"),
    "at the threshold": ([448], CUBLAS, "7F", "7E"),
    "one ulp above it": ([f32(0x43E00001)], CUBLAS, "80", "76"),
    "subnormal edge of the rule": ([f32(0x04600001)], CUBLAS, "00", "7E"),
    "subnormals and -0": ([256, 2**-10, 0.0015, 15 * 2**-10, -0.0], {}, "7F", "78 00 01 08 80"),
    "overflow saturates": ([464, 465, 511], {}, "7F", "7E 7E 7E"),
    "rounded once, with carry": ([256, f32(0x3F880001), 1.97], {}, "7F", "78 39 40"),
    "NaN that is not first": ([1, np.nan], CUBLAS, "FF", "7F" * 32),
    "Inf": ([np.inf, 1], FP4, "FF", "77" * 16),
    "tiny block": ([2.0**-120, 2.0**-127, 2.0**-133], {}, "00", "70 38 08"),
    "ties to even": (TIES, FP4, "7F", "20 42 64 76"),
    "ties away": (TIES, FP4 | {"round": "away"}, "7F", "21 43 65 77"),
    "floor": (TIES, FP4 | {"round": "floor"}, "7F", "10 32 54 76"),
    "low nibble first": ([0.5, 6], FP4, "7F", "71"),
    "negative zero nibble": ([6, -0.1], FP4, "7F", "87"),
}


def hex_of(array):
    return array.tobytes().hex().upper()


@pytest.mark.parametrize("row", ROWS)
def test_one_block(row):
    values, options, scale, data = ROWS[row]
    block = np.zeros(32, np.float32)
    block[: len(values)] = values
    case = mxkit.quantize(block, scale_layout="dense", **options)
    assert hex_of(case.outputs["scale"]) == scale
    assert hex_of(case.outputs["data"]) == data.replace(" ", "").ljust(
        2 * case.outputs["data"].size, "0"
    )
    check_kernel(case)
    for other in (
        mxkit.quantize(np.stack([block, block], 1), axis=0, **options),
        mxkit.quantize(block, block_size=1024, **options),
    ):
        assert hex_of(other.outputs["scale"])[:2] == scale
        check_kernel(other)


@pytest.mark.parametrize(
    ("algo", "scales"),
    [("ocp", "7F7F7F"), ("dynamic-range", "7F8080"), ("ceil", "808080"), ("even", "7F7F80")],
)
def test_one_format_has_four_scale_rules(algo, scales):
    case = mxkit.quantize(
        np.float32([[5], [6.5], [7]]), algo=algo, dtype="e2m1", scale_layout="dense"
    )
    assert hex_of(case.outputs["scale"]) == scales
    check_kernel(case)


@pytest.mark.parametrize(
    ("dtype", "scales", "data"),
    [("e4m3", "7778", "78" * 32 + "7C"), ("e2m1", "7D7E", "66" * 16 + "07")],
)
def test_a_short_last_block_is_kept(dtype, scales, data):
    case = mxkit.quantize(np.float32([1] * 32 + [3]), dtype=dtype)
    assert (hex_of(case.outputs["scale"]), hex_of(case.outputs["data"])) == (scales, data)
    check_kernel(case)


@pytest.mark.parametrize(
    ("dtype", "scale", "values"),
    [
        ("e4m3", 0x7F, [1, 448, np.nan, -0.0]),
        ("e4m3fnuz", 0x7F, [0.5, 224, 240, np.nan]),
        ("e4m3", 0x00, [f32(0x00400000), 448 * 2.0**-127, np.nan, -0.0]),
        ("e4m3", 0xFF, [np.nan] * 4),
    ],
)
def test_decoding_keeps_genres_and_edge_scales_apart(dtype, scale, values):
    codes = np.uint8([0x38, 0x7E, 0x7F, 0x80])
    case = mxkit.golden(
        "dequantize", input=codes, scales=np.uint8([scale, 0]), dtype=dtype, out_dtype="fp32"
    )
    assert hex_of(case.outputs["data"]) == hex_of(np.float32(values))
    check_kernel(case)


@pytest.mark.parametrize(("amax", "scale"), [(5.25, "78"), ("none", "30")])
def test_the_nvfp4_tensor_scale(amax, scale):
    case = mxkit.quantize(np.float32([3, 1.5, -0.5]), op="nvfp4", amax=amax, scale_layout="dense")
    assert (hex_of(case.outputs["scale"]), hex_of(case.outputs["data"])) == (scale, "570A")
    check_kernel(case)


@pytest.mark.parametrize("axis", [0, 1])
def test_the_largest_floor_turns_fp16_into_zeros(axis):
    values = np.float16([[1, -65504], [-1, 65504]])
    case = mxkit.quantize(values, algo="cublas", amax_floor=3.4e38, axis=axis, scale_layout="dense")
    assert (hex_of(case.outputs["scale"]), hex_of(case.outputs["data"])) == ("F7F7", "00808000")
    check_kernel(case)


@pytest.mark.parametrize("columns", [96, 192])
def test_non_tail_shapes_that_tiles_got_wrong(columns):
    check_kernel(mxkit.golden(shape=(96, columns), axis=0), pe=4)


@pytest.mark.parametrize(
    ("options", "flushes"),
    [
        ({}, True),
        ({"algo": "cublas"}, False),
        ({"algo": "dynamic-range", "dtype": "e2m1", "dst_type_max": 7}, True),
        ({"algo": "dynamic-range", "dtype": "e2m1", "dst_type_max": 8}, False),
    ],
)
def test_ascends_device_flushes_tiny_blocks_under_some_rules_only(options, flushes):
    case = mxkit.quantize(
        np.full((1, 32), 2.0**-126, np.float32), preset="ascend-device", **options
    )
    assert case.outputs["scale"][0, 0] == 0 and case.outputs["data"].any() != flushes


def test_torchao_0_18_on_a_tiny_block_an_infinity_and_a_threshold():
    def first_bytes(value, **options):
        values = np.full((1, 32), value, np.float32)
        outputs = mxkit.quantize(values, preset="torchao-0.18", **options).outputs
        return outputs["scale"][0, 0], outputs["data"][0, 0]

    assert first_bytes(2.0**-120) == (0, 0x68)
    assert first_bytes(np.inf)[0] == 0xF7
    assert first_bytes(7168.0005, algo="rceil")[0] == 0x83


@pytest.mark.parametrize(
    "options",
    [
        {"op": "nvfp4", "shape": (16, 128)},
        {"op": "fp8-cast", "shape": (16, 128), "in_dtype": "fp16", "gradient": True},
        {"op": "fp8-dot", "shape": (9, 9, 4096), "out_dtype": "fp16"},
        *(
            {"op": "matmul", "shape": (9, 9, 4096), "scaling": each, "out_dtype": "fp16"}
            for each in ("tensor", "mx", "nvfp4")
        ),
    ],
)
def test_default_patterns_stay_finite(options):
    case = mxkit.golden(**options)._case
    assert all(
        np.isfinite(each.values()).all() for each in (*case.inputs.values(), *case.golden.values())
    )


def test_the_default_nvfp4_input_has_subnormal_scales_and_ends_in_its_amax():
    case = mxkit.golden("nvfp4", shape=(16, 128), scale_layout="dense")
    assert ((case.outputs["scale"] > 0) & (case.outputs["scale"] < 8)).sum() > 10
    magnitudes = case.inputs["data"].reshape(-1) & 0x7FFF
    assert magnitudes[-1] > magnitudes[:-1].max()
