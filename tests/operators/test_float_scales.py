"""Products with float scales: which ones the kernels serve, and the scales that cases can hold."""

import numpy as np
import pytest
from models import weights

import mxkit
from mxkit._gen.generate import generate
from mxkit._operators.matmul.pairings import name_of, pairing
from mxkit._run.kernel_types import type_for


def case_for(name, shape=(2, 5, 100), **options):
    given = {key.replace("_", "-"): value for key, value in options.items()}
    return generate({"op": "matmul", "shape": shape} | pairing(name) | given)


def type_of(case):
    return type_for(case.operator, case.recipe, case.inputs["data"].shape).name


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [
        ("e4m3/128x128 by e5m2/1x32/bf16", {}, "MATMUL_TILED"),
        ("e4m3/1x100 by e4m3/1x101", {}, "MATMUL_TILED"),
        ("int8/1x0 by e4m3/1x0", {}, "MATMUL_INT8"),
        ("nvfp4 by int8/1x32", {}, "MATMUL_MIXED"),
        ("e4m3/0x0 by fp32", {}, "MATMUL_MIXED"),
        ("e4m3/5x64/fp16 by mxint8", {"b_kernel": "packed"}, "MATMUL_PACKED"),
    ],
)
def test_each_pairing_has_a_type(name, options, kind):
    case = case_for(name, **options)
    assert type_of(case) == kind and name_of(case.recipe) == name


@pytest.mark.parametrize(
    ("name", "options", "lacking"),
    [
        ("e2m1/1x32 by mxint8", {}, "scaling='tiled', b_dtype='e2m1'"),
        ("mxfp4 by e3m2/1x32", {}, "a_scaling='tiled', a_dtype='e3m2'"),
        ("e4m3/1x99 by fp32", {}, "tile='1x99'"),
        ("e4m3/1x16 by mxfp8", {"a_kernel": "nontail"}, "tile='1x16'"),
    ],
)
def test_narrow_codes_and_odd_widths_are_golden_only(name, options, lacking):
    with pytest.raises(mxkit.MxkitError, match=f"lack {lacking}, which only golden has"):
        type_of(case_for(name, **options))


def test_packed_weights_keep_their_scales_beside_the_panels():
    a, b = weights(2, 100), mxkit.quantize(weights(40, 100, seed=1), op="fp8-tiled", tile="16x64")
    stored, packed = (mxkit.matmul(a, b, b_kernel=each) for each in ("tail", "packed"))
    assert packed.inputs["b"].shape == (2, 128, 32)
    assert np.array_equal(packed.inputs["b"][1, :100, :8].T, b.outputs["data"][32:])
    assert np.array_equal(packed.inputs["b_scale"], b.outputs["scale"])
    assert mxkit.compare(stored, packed.outputs).match


@pytest.mark.parametrize(("dtype", "normal"), [("fp32", -126), ("bf16", -126), ("fp16", -14)])
def test_rare_scales_are_of_every_kind(dtype, normal):
    case = case_for(f"e4m3/2x32/{dtype} by fp32", (1, 80, 96), b_plant="rare-scales")
    scales = case.inputs["b_scale"].values()
    finite = abs(scales[np.isfinite(scales)])
    assert np.isnan(scales).any() and {np.inf, -np.inf, 0} <= set(scales.flat)
    assert ((finite > 0) & (finite < 2.0**normal)).any() and finite.max() > 2.0 ** (1 - normal)
    assert (scales[np.isfinite(scales)] < -0.01).any()


def test_spread_and_ladder_scales_have_their_exponents_and_long_mantissas():
    spread, ladder = (
        case_for("e4m3/16x32 by fp32", (1, 128, 96), b_plant=plant).inputs["b_scale"]
        for plant in ("scale-spread", "scale-ladder")
    )
    assert 2.0**-47 <= spread.values().min() < 2.0**-40 < 2.0**40 < spread.values().max() < 2.0**48
    exponents = np.frexp(ladder.values())[1] - 1
    assert exponents.tolist() == [[each] * 3 for each in (50, 50, -50, -50, 51, 51, -51, -51)]
    assert (spread.bits & 1).any() and (ladder.bits & 1).any()
