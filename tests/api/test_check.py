"""`cases` and `check`: a Python function held to the suite."""

import json
import pickle
import sys

import ml_dtypes
import numpy as np
import pytest
from support import ROOT, run_ok

import mxkit

E4M3, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
DENSE = {"scale_layout": "dense"}


def quantizer(**recipe):
    return lambda x: mxkit.quantize(x, **recipe).outputs


def mxfp8(x):
    """As a user would write it, for finite values in whole blocks."""
    blocks = x.astype(np.float64).reshape(*x.shape[:-1], -1, 32)
    maxima = abs(blocks).max(-1, keepdims=True)
    scales = 2.0 ** np.where(maxima > 0, np.frexp(maxima)[1] - 9, -127).clip(-127, 127)
    codes = (blocks / scales).clip(-448, 448).astype(E4M3).reshape(x.shape)
    return codes, scales[..., 0].astype(E8M0)


def test_an_independent_quantizer_passes_within_its_limits():
    report = mxkit.check(mxfp8, whole_blocks=True, finite=True, **DENSE)
    assert report.match and report.case is None and report.kinds == [] and len(report.ran) > 30
    assert min(report.left_out["reshaped"], report.left_out["made_finite"]) > 10
    assert f"{report.left_out['made_finite']} case(s) had their Inf" in report.text()
    assert json.loads(report.json())["left_out"] == report.left_out
    with np.errstate(all="ignore"):
        assert "nonfinite-block" in mxkit.check(mxfp8, whole_blocks=True, **DENSE).kinds
    assert "cannot reshape" in mxkit.check(mxfp8, finite=True, **DENSE).text()


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "e2m1", "axis": 0, "in_dtype": "fp32"},
        {"op": "nvfp4", "round": "stochastic"},
        {"op": "fp8-cast"},
        {"op": "fp8-dot"},
        {"op": "fp8-tiled", "tile": "1x128"},
        {"op": "dequantize", "dtype": "e2m1"},
        {"op": "dequantize", "scaling": "nvfp4"},
        {"op": "matmul", "scaling": "nvfp4", "beta": 0.5, "generate_bias": True},
        {"op": "matmul", "scaling": "mx", "group_ends": "3,3,8"},
        {"op": "pack"},
        {"op": "unpack"},
    ],
    ids=str,
)
def test_every_operator_has_cases_of_one_recipe_and_can_fail(options):
    cases = mxkit.cases(**options)
    assert len(set(map(str, cases))) == len(cases) > 8
    assert all(case.recipe == cases[0].recipe for case in cases)
    results = iter(cases)

    def replay(data, **further):
        case = next(results)
        assert ["data", *further] == list(case.inputs) and data.flags.writeable
        return tuple(case.outputs.values())

    assert mxkit.check(replay, **options).match
    assert not mxkit.check(lambda *_, **__: cases[0].outputs, max_runs=5, **options)


def test_the_function_gets_the_real_types():
    def types(**options):
        return {name: str(a.dtype) for name, a in mxkit.cases(**options)[0].typed_inputs().items()}

    assert types() == {"data": "bfloat16"} and types(in_dtype="fp32") == {"data": "float32"}
    assert types(op="dequantize", dtype="e2m1") == {
        "data": "float4_e2m1fn",
        "scale": "float8_e8m0fnu",
    }


@pytest.mark.parametrize("case", mxkit.cases(op="nvfp4", outputs="rowwise")[:3], ids=str)
def test_each_case_as_a_parameter(case):
    outputs = mxkit.quantize(case.inputs["data"], op="nvfp4", outputs="rowwise").outputs
    mxkit.assert_matches(case, tuple(outputs.values()))
    assert str(pickle.loads(pickle.dumps(case))) == str(case) and str(case)[0].isdigit()


def test_a_failure_is_shrunk_and_identified():
    report = mxkit.check(quantizer(round="away"))
    assert not report and report.status == 1 and report.kinds == ["ties"]
    assert report.identified == [{"round": "away"}] and "passes with round='away'" in report.text()
    small = report.case.inputs["data"]
    assert small.size <= 32 and np.count_nonzero(small) <= 2
    assert not mxkit.compare(report.case, quantizer(round="away")(small))


@pytest.mark.parametrize(
    "change",
    [
        {"algo": "rceil", "scale_layout": "swizzled"},
        {"dtype": "e5m2"},
        {"nan_fill": "zero", "tiny": "flush"},
    ],
    ids=str,
)
def test_what_identify_finds_holds_for_every_case(change):
    found = mxkit.check(quantizer(**change), max_runs=1).identified
    assert change in found and all(mxkit.check(quantizer(**change), **each) for each in found)


def test_a_recipe_that_fits_only_some_cases_is_no_cure():
    report = mxkit.check(
        lambda x: quantizer(round="away" if x.ndim == 2 else "trunc")(x), max_runs=1
    )
    assert report.identified == [] and "but not all cases have" in report.text()


def test_decoded_values_are_checked_and_identified():
    def fake(x, **recipe):
        return mxkit.dequantize(mxkit.quantize(x, **recipe))

    assert mxkit.check(fake).match and mxkit.check(fake).unchecked == ["data", "scale"]
    assert {"algo": "even"} in mxkit.check(lambda x: fake(x, algo="even")).identified
    assert not mxkit.check(lambda x: x, max_runs=1)


def test_strided_results_and_reused_buffers():
    buffer = np.empty(1 << 20, np.uint8)

    def kernel(x):
        codes, scales = quantizer()(x).values()
        x[...] = 0
        out = buffer[: codes.size].reshape(codes.shape)
        out[...] = codes
        return out.view(E4M3), np.asfortranarray(scales)

    assert mxkit.check(kernel).match


@pytest.mark.parametrize("error", [ValueError, SystemExit])
def test_an_exception_is_a_failure_with_its_traceback(error):
    def kernel(x):
        if x.shape[-1] > 100:
            raise error(0)
        return quantizer()(x)

    report = mxkit.check(kernel)
    assert not report and "Traceback" in report.text() and "raise error" in report.text()
    assert report.case.inputs["data"].shape == (1, 128) and 0 < len(report.failed) < len(report.ran)


@pytest.mark.parametrize(
    ("result", "phrase"),
    [
        (lambda outputs: None, "returned None"),
        (lambda outputs: {}, "'data' is missing"),
        (lambda outputs: outputs["data"], "'scale' is missing"),
        (lambda outputs: (*outputs.values(), 1), "there are 3 outputs"),
        (lambda outputs: outputs | {"other": 1}, "no output 'other'"),
        (lambda outputs: outputs | {"data": outputs["data"].reshape(-1)[1:]}, "wrong length"),
    ],
)
def test_a_result_that_is_not_the_outputs_fails(result, phrase):
    report = mxkit.check(lambda x: result(quantizer()(x)), max_runs=3)
    assert not report and phrase in report.text()


def test_shapes_are_fitted_to_what_is_served_while_shrinking_too():
    def serves(shape):
        return len(shape) == 2 and shape[0] % 4 == 0 and shape[1] % 128 == 0

    def kernel(x):
        assert serves(x.shape)
        return quantizer(round="away")(x)

    report = mxkit.check(kernel, serves=serves)
    assert "Traceback" not in report.text() and report.case.inputs["data"].shape == (4, 128)
    limited = mxkit.cases(max_shape=(16, 64))
    assert all(case.inputs["data"].size <= 16 * 64 for case in limited)
    assert {case.inputs["data"].shape for case in mxkit.cases(shape=(3, 40))} == {(3, 40)}


def test_a_check_in_which_no_case_ran_does_not_pass():
    report = mxkit.check(quantizer(), serves=lambda shape: False)
    assert not report and "no case ran" in report.text() and report.left_out["no_shape"] > 30
    assert not mxkit.check(quantizer(), shape=(3, 40), whole_blocks=True)
    with pytest.raises(mxkit.MxkitError, match="no case to give"):
        mxkit.cases(serves=lambda shape: False)


def test_bad_options_are_errors_and_no_verdict():
    for options, phrase in (
        ({"algo": "nearest"}, "`algo` must be"),
        ({"tile": "1x32"}, "does not apply"),
        ({"axis": 7}, "out of range"),
        ({"arrays": "jax"}, "numpy or torch"),
        ({"device": "cuda"}, "arrays='torch'"),
        ({"serves": (1, 32)}, "a function of the shape"),
        ({"random_stream": "any"}, "round='stochastic'"),
    ):
        with pytest.raises(mxkit.MxkitError, match=phrase):
            mxkit.check(quantizer(), **options)
    with pytest.raises(mxkit.MxkitError, match="your function first"):
        mxkit.check("mx-quant")


def test_another_random_stream_needs_one_case_that_can_tell():
    recipe = {"op": "nvfp4", "outputs": "rowwise", "round": "stochastic"}
    theirs = quantizer(**recipe, seed=5)
    report = mxkit.check(theirs, random_stream="any", **recipe)
    assert report.passed and not report.match and "WITHIN TOLERANCE" in report.text()
    small = mxkit.check(theirs, random_stream="any", shape=(1, 16), **recipe)
    assert not small and small.kinds == ["too-small"]
    nearest = quantizer(**recipe | {"round": "rint"})
    report = mxkit.check(nearest, random_stream="any", max_runs=1, **recipe)
    assert report.kinds == ["unfair"] and report.identified == [{"round": "rint"}]


def test_a_fused_operator_is_told_which_tolerance_would_pass():
    def gated(x, gate):
        return x / (1 + np.exp(-x)) * gate

    op = mxkit.operator("gated", inputs=[mxkit.Input("gate", "")], quantizer="fp8-tiled")(gated)

    def kernel(x, gate):
        return quantizer(op="fp8-tiled")(gated(x.astype("f4"), gate.astype("f4")))

    with np.errstate(over="ignore"):
        assert "could explain it: input_ulps=" in mxkit.check(kernel, op, max_runs=1).text()
        assert mxkit.check(kernel, op, input_ulps=4)


def test_it_needs_neither_torch_nor_any_program():
    program = (
        "import sys, mxkit\n"
        "assert mxkit.check(lambda x: mxkit.quantize(x).outputs)\n"
        "assert 'torch' not in sys.modules"
    )
    run_ok([sys.executable, "-c", program], env={"PATH": "", "PYTHONPATH": str(ROOT)})
