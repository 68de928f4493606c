"""MXINT8: golden against gfloat, the kernels at its fine thresholds, and the tools on its codes."""

import gfloat
import numpy as np
import pytest
from gfloat.formats import format_info_mxint8, format_info_ocp_int8
from support import check_kernel, copies, write_outputs

import mxkit
from mxkit._golden.cast import cast
from mxkit._golden.formats import FORMATS, decode

INT8 = FORMATS["int8"]
RULES = ("ocp", "rceil", "ceil", "even")


def floats(*bits):
    return np.array(bits, np.uint32).view(np.float32)


def test_every_code_decodes_as_in_gfloat():
    theirs = [gfloat.decode_float(format_info_ocp_int8, code).fval for code in range(256)]
    assert decode(np.arange(256, dtype=np.uint8), "int8").tolist() == theirs


@pytest.mark.parametrize("in_dtype", ["bf16", "fp16", "fp32"])
def test_blocks_agree_with_gfloat_except_that_it_writes_minus_two(in_dtype):
    case = mxkit.golden(shape=(300, 32), dtype="int8", in_dtype=in_dtype, pattern="finite")
    theirs = []
    for block in case._case.inputs["data"].values().astype(np.float64):
        scale = gfloat.compute_scale_amax(format_info_ocp_int8.emax, block)
        theirs.append(list(gfloat.encode_block(format_info_mxint8, scale, block / scale)))
    scales, codes = np.hsplit(np.array(theirs), [1])
    assert np.array_equal(case.outputs["scale"][:, :1], scales)
    assert (codes == 0x80).any()
    assert np.array_equal(case.outputs["data"], np.where(codes == 0x80, 0x81, codes))


def test_the_cast_is_rint_and_a_clamp():
    upper = np.arange(1 << 18, dtype=np.uint32) << 14
    values = np.concatenate([upper, upper | 1, upper | 0x3FFF]).view(np.float32)
    real = ~np.isnan(values)
    expected = np.rint(values[real].astype(np.float64) * 64).clip(-127, 127)
    codes = cast(values, INT8).view(np.int8)
    assert np.array_equal(codes[real], expected)
    assert (codes[~real] == 0x7F).all()


@pytest.mark.parametrize(
    ("algo", "last_below"),
    [("ocp", 0x3FFFFFFF), ("rceil", 0x3FFE0001), ("ceil", 0x3F800000), ("even", 0x3FFEFFFF)],
)
def test_where_each_rule_turns(algo, last_below):
    case = mxkit.quantize(floats(last_below, last_below + 1)[:, None], dtype="int8", algo=algo)
    assert case.outputs["scale"][:, 0].tolist() == [127, 128]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("algo", RULES)
def test_fp32_maxima_around_every_turn_under_every_exponent(algo, axis):
    """Whole spans of them are ordinary, so they take the fast path."""
    turns = np.array([0, 0x3F0000, 0x400000, 0x7E0000, 0x7E8000, 0x7F0000])
    bits = (np.arange(255)[:, None, None] << 23) + turns[:, None] + np.arange(-2, 4)
    maxima = floats(*bits.clip(0).ravel())
    values = maxima[:, None] * np.linspace(-1, 1, 32, dtype=np.float32)
    check_kernel(mxkit.quantize(values if axis else values.T, dtype="int8", algo=algo, axis=axis))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("algo", ["ocp", "rceil", "even"])
def test_fp32_subnormals_too_small_for_bf16_still_round_up(algo, axis):
    values = floats(0x8000, 0x8001, 0x8000FFFF)[None]
    case = mxkit.quantize(values if axis else values.T, dtype="int8", algo=algo, axis=axis)
    assert case.outputs["data"].tobytes().hex() == "0001ff"
    check_kernel(case)


@pytest.mark.parametrize(
    "change", [{"round": "away"}, {"round": "trunc"}, {"algo": "even"}, {"tiny": "flush"}], ids=str
)
def test_identify_finds_conventions_in_fp32(change):
    base = {"shape": (64, 96), "dtype": "int8", "in_dtype": "fp32", "pattern": "corners"}
    found = mxkit.identify(mxkit.golden(**base), mxkit.golden(**base | change).outputs)
    assert found[0] == change


def test_explain_names_negative_neighbours(cli):
    case = mxkit.quantize(np.float32([1, -2.5 / 64, -0.25 / 64]), dtype="int8")
    case.save("case")
    write_outputs("case", copies(case))
    assert "0xfe (-0.03125) and 0xfd (-0.046875)" in cli("explain case 1", expect=0).out
    assert "0x00 (0) and 0xff (-0.015625)" in cli("explain case 2", expect=0).out


@pytest.mark.parametrize(("code", "allowed"), [(0xFD, True), (0xFF, False), (0x83, False)])
def test_input_ulps_allow_only_the_other_side_of_a_negative_tie(code, allowed):
    case = mxkit.quantize(np.float32([1.5, -2.5 / 64]), dtype="int8")
    outputs = copies(case)
    outputs["data"][1] = code
    assert bool(mxkit.compare(case, outputs, input_ulps=2)) == allowed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dtype int8 --algo cublas", "int8 goes with --algo ocp, rceil, ceil, even"),
        ("--dtype int8 --round floor", "int8 takes rint"),
        ("--dtype mxint8", "use int8"),
        ("--op dequantize --scaling nvfp4 --dtype int8", "e2m1"),
    ],
)
def test_what_it_does_not_go_with_is_refused(cli, options, message):
    assert message in cli("gen --shape 4x32 -o case", options, expect=2).err
