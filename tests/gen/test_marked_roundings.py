"""A tolerance behind a rounding to bf16 applies before that rounding."""

import ml_dtypes
import numpy as np
import pytest
from support import in_sweep

import mxkit

GAIN = mxkit.Input("weight", "the gain", shape=lambda shape: shape[-1:])


def unmarked(x):
    return np.asarray(x, "f4").astype(ml_dtypes.bfloat16).astype("f4")


def marked(x):
    return mxkit.round_to(x, "bf16")


def rms_norm(bf16):
    """In the type of x, with torch's two roundings."""
    return lambda x, weight: bf16(
        bf16(x * (1 / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6))) * weight
    )


def case_and_inputs(bf16, shape, quantizer="mx-quant", **options):
    norm = mxkit.operator("norm", inputs=[GAIN], quantizer=quantizer)(rms_norm(bf16))
    case = mxkit.golden(norm, shape=shape, **options)
    return case, [each.astype("f4") for each in case.typed_inputs().values()]


@pytest.mark.parametrize("rows", [256, in_sweep(1024)])
def test_a_right_rms_norm_passes_and_ties_away_from_zero_fail(rows):
    case, (x, weight) = case_and_inputs(marked, (rows, 4096))
    kernel = rms_norm(unmarked)
    wrong = mxkit.quantize(kernel(x.astype("f8"), weight), round="away").outputs
    right = mxkit.quantize(kernel(x, weight)).outputs
    assert (right["data"] != case.outputs["data"]).any()
    assert mxkit.compare(case, right, input_ulps=1)
    for ulps in (1, 64):
        report = mxkit.compare(case, wrong, input_ulps=ulps)
        assert not report and report.outputs[0].mismatches > 100 * rows and "ties" in report.kinds


@pytest.mark.parametrize(
    ("quantizer", "options"), [("nvfp4", {}), ("fp8-tiled", {"tile": "1x128"})], ids=str
)
def test_other_quantizers_behind_marks(quantizer, options):
    case, (x, weight) = case_and_inputs(marked, (128, 2048), quantizer, **options)
    result = rms_norm(unmarked)(x, weight)
    assert mxkit.compare(
        case, mxkit.quantize(result, op=quantizer, **options).outputs, input_ulps=2
    )
    once = unmarked(rms_norm(np.asarray)(x, weight))
    skipped = mxkit.quantize(once, op=quantizer, **options).outputs
    assert not mxkit.compare(case, skipped, input_ulps=64)


def test_a_tolerance_is_refused_where_a_rounding_is_not_marked():
    case, (x, _) = case_and_inputs(unmarked, (8, 256))
    assert mxkit.compare(case, case.outputs).match
    with pytest.raises(mxkit.MxkitError, match=r"fits bf16.*mxkit.round_to"):
        mxkit.compare(case, case.outputs, input_ulps=1)
    plain = mxkit.quantize(x)
    with pytest.raises(mxkit.MxkitError, match="mark its roundings"):
        mxkit.compare(plain, plain.outputs, input_ulps=1)


def test_a_bf16_input_of_an_mx_quantizer_has_no_slack():
    case, away = (mxkit.golden(shape=(8, 256), round=each) for each in ("rint", "away"))
    assert not mxkit.compare(case, away.outputs, input_ulps=1)


def test_round_to_rounds_through_fp32_and_keeps_the_shape():
    values = np.array([[1 + 2.0**-8 + 2.0**-40, 1 + 3 * 2.0**-8, 1e300]])
    assert mxkit.round_to(values, "bf16").tolist() == [[1, 1 + 2.0**-6, np.inf]]
    assert mxkit.round_to(np.float32([2049]), np.float16).dtype == np.float32
