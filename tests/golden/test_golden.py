"""Golden's operators against slow, literal readings of docs/numerics.md."""

import math
from fractions import Fraction

import numpy as np
import pytest
from support import pick

import mxkit
from mxkit._golden import mx, nvfp4
from mxkit._golden.blocks import Blocking
from mxkit._golden.cast import code_position
from mxkit._golden.formats import ELEMENT_FORMATS, FORMATS, VALUE_FORMATS, decode
from mxkit._golden.layouts import LAYOUTS
from mxkit._golden.nibbles import Packing
from mxkit._golden.patterns.table import PATTERNS
from mxkit._golden.philox import philox, random_bytes
from mxkit._operators.mx.cases import _NONTAIL_SCENARIOS
from mxkit._operators.mx.recipe import MxRecipe

MX_LAYOUTS = ["compact", "interleaved", "dense", "swizzled"]


def literal_offset(layout, blocking, p, j, c):
    n, post = blocking.blocks, blocking.post
    even, i = n + n % 2, p * post + c
    return {
        "compact": (p * even + j) * post + c,
        "interleaved": ((p * even // 2 + j // 2) * post + c) * 2 + j % 2,
        "dense": (p * n + j) * post + c,
        "swizzled": ((i // 128) * math.ceil(n / 4) + j // 4) * 512
        + (i % 32) * 16
        + (i % 128) // 32 * 4
        + j % 4,
    }[layout]


@pytest.mark.parametrize("seed", range(40))
def test_the_chunked_quantiser_equals_the_plain_one(seed, monkeypatch):
    monkeypatch.setattr("mxkit._golden.blocks.CHUNK", 256)
    random = np.random.default_rng(seed)
    shape = tuple(int(size) for size in random.integers(1, [4, 75, 40]))[seed % 3 :]
    dtype, layout = pick(random, list(ELEMENT_FORMATS)), pick(random, MX_LAYOUTS)
    rounding = pick(random, ["rint", "away", "floor" if FORMATS[dtype].bits == 4 else "trunc"])
    options = {
        "algo": pick(random, ["ocp", "rceil", "ceil", "even"]),
        "dtype": dtype,
        "round": rounding,
        "scale_layout": layout,
        "pad_byte": 0x7F,
    }
    options |= {"axis": int(random.integers(len(shape))), "block_size": pick(random, [32, 64])}
    case = mxkit.golden(
        shape=shape, seed=seed, in_dtype=pick(random, list(VALUE_FORMATS)), **options
    )._case
    recipe = case.recipe
    blocking = recipe.scheme.blocking(shape)
    values = case.inputs["data"].values().reshape(blocking.shape)
    codes, scales = (
        np.empty(blocking.shape, np.uint8),
        np.full(case.golden["scale"].spec.nbytes, 0x7F, np.uint8),
    )
    for p, j, c in np.ndindex(blocking.dense_shape):
        where = p, slice(j * blocking.block, (j + 1) * blocking.block), c
        amax = (values[where].view(np.uint32) & 0x7FFFFFFF).max(keepdims=True)
        scale = mx.scale_bytes(amax.view(np.float32), recipe)
        scales[literal_offset(layout, blocking, p, j, c)] = scale[0]
        codes[where] = mx.element_codes_plain(values[where], scale, recipe)
    assert np.array_equal(case.golden["data"].codes().reshape(blocking.shape), codes)
    assert np.array_equal(case.golden["scale"].bytes, scales)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=str)
def test_gathering_undoes_laying_out(layout):
    blocking = Blocking(3, 150, 50, 32)
    dense = np.arange(750).reshape(blocking.dense_shape)
    assert np.array_equal(layout.gather(layout.store(dense, blocking), blocking), dense)
    stored = layout.store(dense, blocking, -1).reshape(-1)
    assert np.array_equal(layout.blocks_at(np.arange(len(stored)), blocking), stored)
    assert np.array_equal(layout.padding(blocking), stored < 0)
    assert stored[layout.offset_of(333, blocking)] == 333


@pytest.mark.parametrize(
    ("order", "packed"),
    [("low-first", "21436507"), ("high-first", "12345670"), ("split", "31427506")],
)
def test_nibble_orders(order, packed):
    codes = np.arange(1, 8, dtype=np.uint8)[None]
    packing = Packing(MxRecipe.parse({"dtype": "fp4", "nibble-order": order}).scheme.nibbles, 4)
    assert packing.pack(codes).tobytes().hex() == packed
    assert np.array_equal(packing.unpack(packing.pack(codes), 7), codes)
    columns = packing.columns(np.arange(8), 7)
    assert np.array_equal(columns[packing.places(np.arange(7), 7)], np.arange(7))
    assert np.count_nonzero(columns < 0) == 1


@pytest.mark.parametrize(
    ("values", "option", "scale", "data"),
    [
        ([2.0**-120, -(2.0**-121)], {"tiny": "flush"}, 0x00, "0080"),
        ([256, 17, 19], {"round": "ties-zero"}, 0x7F, "785859"),
        ([256, 17, 19.9], {"round": "trunc"}, 0x7F, "785859"),
        ([256, 17], {"round": "away"}, 0x7F, "7859"),
        ([256, -0.0, -1e-9], {"zero_sign": "drop"}, 0x7F, "780000"),
        ([464, 465], {"overflow": "nan"}, 0x7F, "7e7f"),
        ([65000], {"overflow": "nan", "dtype": "e5m2"}, 0x7F, "7c"),
        ([256, -0.01, 2**-6], {"subnormals": "flush"}, 0x7F, "788008"),
        ([256, np.nan], {"nonfinite": "skip-nan"}, 0x7F, "787f"),
        ([-np.inf, 2.0**127], {"nonfinite": "skip-nan"}, 0xFE, "fe38"),
        ([1.9990234375], {"amax_round": "bf16"}, 0x78, "78"),
        ([1, 0], {"algo": "cublas", "amax_floor": 448}, 0x7F, "3800"),
        ([0, 0], {"algo": "cublas", "amax_floor": 448}, 0x00, "0000"),
        ([8], {"algo": "dynamic-range", "dtype": "e2m1", "dst_type_max": 8}, 0x7F, "07"),
        ([12.000001], {"algo": "dynamic-range", "dtype": "e2m1", "dst_type_max": 12}, 0x80, "07"),
    ],
)
def test_each_option_does_what_it_says(values, option, scale, data):
    outputs = mxkit.quantize(np.float32(values), **option).outputs
    assert (outputs["scale"].flat[0], outputs["data"].tobytes().hex()) == (scale, data)


def test_philox_gives_the_published_known_answers():
    for counter, key, words in [
        ([0] * 4, 0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 4, 2**64 - 1, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            0x299F31D0A4093822,
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ]:
        assert philox(np.array([counter]), key)[0].tolist() == words
    assert random_bytes(np.arange(5), 0, 0).tobytes().hex() == "d5e827668d"


def test_exactly_floor_of_256_f_bytes_round_away():
    grid = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    for value in np.random.default_rng(0).uniform(0, 6, 200).astype(np.float32):
        lower = max(code for code in range(7) if grid[code] <= value)
        fraction = (Fraction(float(value)) - Fraction(grid[lower])) / Fraction(
            grid[lower + 1] - grid[lower]
        )
        codes = nvfp4.cast_stochastically(np.full(256, -value), np.arange(256, dtype=np.uint8))
        assert (codes.astype(int) - 8 - lower).tolist() == sorted(
            [1] * (away := int(256 * fraction)) + [0] * (256 - away)
        )


def test_torchao_arithmetic_clamps_small_scales():
    values = np.float32([[6] * 16 + [1e-9] * 16])
    scales = [
        mxkit.quantize(values, op="nvfp4", arithmetic=name).outputs["scale"][0, :2].tolist()
        for name in ("transformer-engine", "torchao")
    ]
    assert scales == [[0x7E, 0x00], [0x7E, 0x08]]


@pytest.mark.parametrize("recipe", [{"dtype": "e2m3", "scale_layout": "swizzled"}, {"op": "nvfp4"}])
def test_a_product_of_cases_is_that_of_their_dequantised_values(recipe):
    a, b = (
        mxkit.golden(shape=(rows, 70), pattern="normal", seed=rows, **recipe) for rows in (5, 9)
    )
    expected = mxkit.dequantize(a).astype(np.float64) @ mxkit.dequantize(b).T
    assert np.allclose(
        mxkit.matmul(a, b, out_dtype="fp32").outputs["data"], expected, rtol=0, atol=1e-4
    )


def test_a_non_tail_b_is_the_transposed_tail_one():
    values = np.random.default_rng(0).standard_normal((9, 70)).astype(np.float32)
    a = mxkit.quantize(values[:3])
    products = [
        mxkit.matmul(a, b).outputs["data"]
        for b in (mxkit.quantize(values), mxkit.quantize(values.T, axis=0))
    ]
    assert np.array_equal(*products)


def test_delayed_scaling_keeps_its_scale_through_an_unusable_history():
    state, scales = {}, []
    for peak in (7, np.inf, 1, 1, 1):
        case = mxkit.quantize(np.float32([peak]), op="fp8-cast", history_length=2, **state)
        state = {"state": case}
        scales.append(float(case.outputs["scale"][0]))
    assert scales == [1, 1 / 64, 1 / 64, 1 / 64, float(1 / np.float32(448))]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_seed_fixes_a_pattern(pattern):
    inputs = [
        mxkit.golden(shape=(9, 70), pattern=pattern, seed=seed).inputs["data"].tobytes()
        for seed in (1, 1, 2)
    ]
    assert inputs[0] == inputs[1]
    assert inputs[0] != inputs[2] or pattern == "discriminate"


@pytest.mark.parametrize("dtype", ELEMENT_FORMATS)
def test_the_default_cases_have_a_lone_block_of_the_least_value(dtype):
    (lone,) = [each for each in _NONTAIL_SCENARIOS if each["shape"][1:] == (1,)]
    options = {name.replace("-", "_"): value for name, value in lone.items()}
    bits = mxkit.golden(**options, dtype=dtype)._case.inputs["data"].bits
    assert 1 in (bits.reshape(-1, 32) & 0x7FFF).max(axis=1)


@pytest.mark.parametrize("in_dtype", VALUE_FORMATS)
def test_the_default_pattern_reaches_the_corners(in_dtype):
    case = mxkit.golden(shape=(512, 256), in_dtype=in_dtype, scale_layout="dense")._case
    bits, source = case.inputs["data"].bits.reshape(-1, 32), FORMATS[in_dtype]
    values, scales = decode(bits, in_dtype), case.golden["scale"].bytes
    assert np.isnan(values).any(axis=0).all() and np.isinf(values).any(axis=0).all()
    assert (bits == source.sign_bit).all(axis=1).any() and (bits == 0).all(axis=1).any()
    maxima = (bits & (source.sign_bit - 1)).max(axis=1)
    threshold = 3 << (source.mantissa_bits - 2)
    assert {threshold - 1, threshold, threshold + 1} <= set(maxima % (1 << source.mantissa_bits))
    assert (
        source.largest_code in maxima
        and ((maxima > 0) & (maxima >> source.mantissa_bits == 0)).any()
    )
    finite = scales != 0xFF
    position = code_position(
        np.ldexp(np.abs(values[finite]).astype(float), 127 - scales[finite, None].astype(int)),
        FORMATS["e4m3"],
    )
    assert set(np.arange(0.5, 126)) <= set(position.flat) and (position > 126.5).any()
