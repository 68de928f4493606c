"""The kernels' cheaper stand-ins for exact operations, on every 16-bit value under many scales."""

import numpy as np
import pytest

import mxkit
from mxkit._golden.cast import cast, encode
from mxkit._golden.formats import E2M1, FLT_MAX, FORMATS, FP8_FORMATS, decode
from mxkit._golden.nvfp4 import element_factors, scale_bytes
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe

pytestmark = pytest.mark.sweep

HALVES = ("bf16", "fp16")
RECIPE = Nvfp4Recipe.parse({})
EXTREME_AMAXES = [1e-45, 1e-38, 7.9e-36, 1e-34, 2.0**-100, 6e-8, 65504.0, 1e37, float(FLT_MAX)]


def amaxes(count, seed):
    """Real ones are values of the tensor, and so have few bits: those make exact ties."""
    random = np.random.default_rng(seed)
    bits = random.choice([3, 8, 8, 11, 24], count)
    mantissas = np.floor(np.ldexp(1 + random.random(count), bits - 1))
    return np.ldexp(mantissas, random.integers(-6, 12, count) - bits).tolist()


def check(case, directory, vlen=1024):
    case.save(directory)
    assert mxkit.execute(directory, vlen=vlen, no_checks=True)
    mxkit.assert_matches(directory)


def finite_magnitudes(dtype):
    source = FORMATS[dtype]
    bits = np.arange((2 * source.bias + 1) << source.mantissa_bits, dtype=np.uint16)
    return bits, decode(bits, dtype)


@np.errstate(all="ignore")
def under_every_scale(dtype, amax, binades):
    """For each scale byte, every value of so many binades up to the largest that gets it. Where
    that one saturates and so takes the general path, also up to the largest that does not."""
    bits, values = finite_magnitudes(dtype)
    scales = scale_bytes(values, amax, RECIPE)
    fits = values * element_factors(amax, RECIPE)[scales] < 7
    last_of_scale = np.diff(scales, append=255) != 0
    blocks = []
    for leader in bits[last_of_scale | (fits & ~np.append(fits[1:], True))].tolist():
        own = bits[max(0, leader - (binades << FORMATS[dtype].mantissa_bits)) : leader + 1]
        # Whole runs, so that no block shares the path of another leader's.
        body = np.resize(np.concatenate([own, own | 0x8000]), (-(-len(own) // 240) * 32, 15))
        blocks.append(np.column_stack([np.full(len(body), leader, np.uint16), body]))
    return np.concatenate(blocks)


def check_nvfp4(blocks, directory, **options):
    check(mxkit.quantize(blocks, op="nvfp4", outputs="rowwise", **options), directory)
    check(mxkit.quantize(blocks.T, op="nvfp4", outputs="columnwise", **options), directory)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("amax", [*EXTREME_AMAXES, 2688.0, *amaxes(3, 0)])
def test_nvfp4_of_every_value_under_every_scale(amax, dtype, tmp_path):
    check_nvfp4(under_every_scale(dtype, amax, 256), tmp_path, in_dtype=dtype, amax=amax)


@pytest.mark.usefixtures("with_zvfh")
@pytest.mark.parametrize("amax", [6e-8, 4.5, 65504.0])
def test_nvfp4_of_every_fp16_value_by_zvfh(amax, tmp_path):
    check_nvfp4(under_every_scale("fp16", amax, 256), tmp_path, in_dtype="fp16", amax=amax)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("amax", [1e-38, 4.5, 1e37])
def test_stochastic_nvfp4_of_every_value_with_odds(amax, dtype, tmp_path):
    blocks = under_every_scale(dtype, amax, 20)
    check_nvfp4(blocks, tmp_path, in_dtype=dtype, amax=amax, round="stochastic")


@np.errstate(all="ignore")
def rounded_twice(dtype, amax):
    """The magnitudes that some scale would give another code, were its factor not moved."""
    values = finite_magnitudes(dtype)[1]
    scaled = values * element_factors(amax, RECIPE)[:127, None]
    scaled = scaled[(scaled > 0.2) & (scaled < 0.8)]
    again = scaled * np.float32(2.0**-126) * np.float32(2.0**126)
    return scaled[cast(again, E2M1) != cast(scaled, E2M1)]


@pytest.mark.parametrize("dtype", HALVES)
def test_nvfp4_of_every_value_with_a_code_under_many_tensor_scales(dtype, tmp_path):
    at_risk = set()
    for amax in amaxes(200 if dtype == "bf16" else 40, 1):
        blocks = under_every_scale(dtype, amax, 6)
        options = {"in_dtype": dtype, "amax": amax, "outputs": "rowwise", "scale_layout": "dense"}
        check(mxkit.quantize(blocks, op="nvfp4", **options), tmp_path)
        at_risk |= set(rounded_twice(dtype, amax).round(2).tolist())
    assert at_risk == {0.25, 0.75}, "both kinds of moved factor were met"


def check_every_code_under_every_scale(dtype, block, directory, **options):
    """A row of 512 for each scale byte, so that a row's path is its own."""
    width = FORMATS[dtype].bits
    codes = np.tile(np.arange(512 * width // 8).astype(np.uint8), (256, 1))
    scales = np.arange(256, dtype=np.uint8)[:, None].repeat(512 // block, axis=1)
    given = {"input": codes, "scales": scales, "shape": (256, 512), "scale_layout": "dense"}
    case = mxkit.golden("dequantize", dtype=dtype, out_dtype="bf16", **given, **options)
    for vlen in (128, 1024):
        check(case, directory, vlen)


@pytest.mark.parametrize("dtype", ["e4m3", "e5m2", "e2m1"])
def test_mx_dequantises_every_code_under_every_scale(dtype, tmp_path):
    check_every_code_under_every_scale(dtype, 32, tmp_path)


def test_nvfp4_dequantises_every_code_under_many_tensor_scales(tmp_path):
    # Under these the least and the largest scale reach the ends of the integer path's range.
    edges = np.float32([2688 * 2.0**-116, 6 * 2.0**125, float(FLT_MAX) / 448])
    near = [np.float32(each * np.float32(by)) for each in edges for by in (0.5, 0.999, 1, 1.001)]
    for amax in [*EXTREME_AMAXES, *map(float, near), *amaxes(100, 2)]:
        check_every_code_under_every_scale("e2m1", 16, tmp_path, scaling="nvfp4", amax=amax)


@pytest.mark.parametrize("dtype", [*(each.name for each in FP8_FORMATS), "int8"])
def test_integer_lanes_multiply_every_code_by_floats_of_every_exponent(dtype, tmp_path):
    """A row for each factor. The short vectors leave few codes beside a NaN, which go scalar."""
    random = np.random.default_rng(4)
    mantissas = [
        0,
        1,
        0x7FFFFF,
        0x400000,
        0x2AAAAB,
        0x8000,
        0x1000,
        *random.integers(2**23, size=9),
    ]
    scales = (np.arange(512)[:, None] << 23 | mantissas).astype(np.uint32).view(np.float32)
    codes = np.tile(np.arange(256, dtype=np.uint8), (scales.size, 1))
    given = {"input": codes, "scales": scales.reshape(-1, 1), "shape": codes.shape, "tile": "1x0"}
    for out in (*HALVES, "fp32"):
        mxkit.golden("dequantize", dtype=dtype, out_dtype=out, **given).save(tmp_path)
        assert mxkit.execute(tmp_path, march="rv64gc_zve32x", vlen=64, no_checks=True)
        mxkit.assert_matches(tmp_path)


def near_every_tie(element, scale):
    """fp32 values within four ulps of each code and midpoint, times the scale."""
    steps = np.ldexp(np.arange(32.0, 64.0), np.arange(-25, 13)[:, None]).ravel()
    with np.errstate(over="ignore"):
        bits = (steps[steps < 2 * element.largest] * scale).astype(np.float32).view(np.int32)
    return np.clip(bits[:, None] + np.arange(-4, 5), 0, 0x7F7FFFFF).astype(np.uint32).ravel()


@pytest.mark.parametrize("element", FP8_FORMATS[:4], ids=lambda each: each.name)
@pytest.mark.parametrize("dtype", [*HALVES, "fp32"])
def test_the_cast_of_every_value_under_many_scales(dtype, element, tmp_path):
    edges = [element.largest * 2.0**power * by for power in (-64, 64) for by in (0.999, 1, 1.001)]
    genre = {"genre": "nanoo" if "fnuz" in element.name else "ocp"}
    for peak in [*EXTREME_AMAXES, *edges, *amaxes(40, 3)]:
        if dtype == "fp32":
            values = near_every_tie(element, peak / element.largest).view(np.float32)
        else:
            values = np.arange(1 << 16).astype(np.uint16)
        options = genre | {"gradient": "e5m2" in element.name, "history_peak": peak}
        check(mxkit.quantize(values[None], op="fp8-cast", in_dtype=dtype, **options), tmp_path)


TILE_FORMATS = [*FP8_FORMATS, FORMATS["int8"]]


@pytest.mark.parametrize("dtype", ["e4m3", "e4m3fnuz", "int8"])
def test_the_float_scale_of_every_fp32_mantissa(dtype, tmp_path):
    """The other formats' largest values have the mantissa of e4m3's."""
    maxima = (np.arange(1 << 23, dtype=np.uint32) | 0x3F800000).view(np.float32)
    check(mxkit.quantize(maxima[None], op="fp8-tiled", dtype=dtype, tile="1x1"), tmp_path)


@pytest.mark.parametrize("element", TILE_FORMATS, ids=lambda each: each.name)
@pytest.mark.parametrize("dtype", [*HALVES, "fp32"])
def test_tiles_of_every_value_under_many_maxima(dtype, element, tmp_path):
    """A row for each maximum, which is one tile."""
    edges = [element.largest * 2.0**power * by for power in (-64, 64) for by in (0.99, 1, 1.01)]
    rows = []
    for peak in [*EXTREME_AMAXES, *edges, *amaxes(40, 4)]:
        leader = min(int(encode(np.float32([peak]), dtype)[0]), FORMATS[dtype].largest_code)
        if dtype == "fp32":
            steps = np.arange(0, 127, 0.5) / 64 * peak / element.largest
            near = steps.astype(np.float32).view(np.int32)[:, None] + np.arange(-4, 5)
            ties = near.clip(0) if element.is_integer else near_every_tie(element, steps[128])
            bits = np.resize(np.append(leader, ties), 1 << 14)
        else:
            bits = np.arange(1 << 15)
        bits = np.minimum(bits, leader).astype(FORMATS[dtype].storage)
        rows.append(np.concatenate([bits, bits | FORMATS[dtype].sign_bit]))
    values = np.stack(rows).view(np.float32) if dtype == "fp32" else np.stack(rows)
    options = {"op": "fp8-tiled", "dtype": element.name, "in_dtype": dtype, "tile": "1x0"}
    check(mxkit.quantize(values, **options), tmp_path)
