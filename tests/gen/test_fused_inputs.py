"""Fused operators that end in any quantiser, and take integers or quantised inputs."""

import numpy as np
import pytest
from safetensors.numpy import save_file

import mxkit


def silu(x):
    return x / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("quantizer", "options"),
    [
        ("fp8-tiled", {"tile": "1x128"}),
        ("fp8-tiled", {"tile": "0x0", "dtype": "int8", "scale_dtype": "bf16"}),
        ("fp8-cast", {"generate_state": True, "history_length": 4}),
    ],
    ids=str,
)
def test_a_fused_operator_ends_in_a_float_scaled_quantizer(quantizer, options, tmp_path):
    case = mxkit.golden(
        mxkit.operator("act", quantizer=quantizer)(silu), shape=(64, 512), **options
    )
    case.save(tmp_path / "case")
    x = case.typed_inputs()["data"]
    exact, kernel, wrong = (
        mxkit.quantize(each.astype("f4"), op=quantizer, **options).outputs
        for each in (silu(x.astype("f8")), silu(x.astype("f4")), silu(x.astype("f4")) * 1.01)
    )
    assert mxkit.compare(tmp_path / "case", exact).match
    assert mxkit.compare(case, kernel, input_ulps=4) and not mxkit.compare(
        case, wrong, input_ulps=4
    )


def gather():
    rows = mxkit.Input("rows_in", "", lambda s: (5,), "int64", between=lambda s: (0, s[0] - 1))
    return mxkit.operator("gather", inputs=[rows], quantizer="mx-quant")(
        lambda x, rows_in: x[rows_in]
    )


def test_generated_integers_cover_their_range():
    case = mxkit.golden(gather(), shape=(9, 64))
    x, rows = case.typed_inputs().values()
    assert rows.dtype == np.int64 and (rows.min(), rows.max()) == (0, 8)
    assert mxkit.compare(case, mxkit.quantize(x[rows]).outputs).match


@pytest.mark.parametrize("dtype", ["int64", "int32", "uint8", "int8"])
def test_integers_come_from_any_file_of_them(dtype, tmp_path):
    rows, op = np.array([3, 0, 0, 8, 1], dtype), gather()
    np.save(tmp_path / "rows.npy", rows)
    save_file({"rows": rows}, tmp_path / "rows.safetensors")
    for source in (rows, rows.tolist(), tmp_path / "rows.npy", tmp_path / "rows.safetensors"):
        case = mxkit.golden(op, shape=(9, 64), rows_in=source)
        assert case.typed_inputs()["rows_in"].tolist() == rows.tolist()
    case.save(tmp_path / "case", hex=True)
    again = mxkit.golden(op, shape=(9, 64), rows_in=tmp_path / "case/rows_in_input.hex")
    assert mxkit.compare(tmp_path / "case", again.outputs).match
    with pytest.raises(mxkit.MxkitError, match="not integers"):
        mxkit.golden(op, shape=(9, 64), rows_in=np.ones(5, np.float32))


def test_the_main_input_may_be_a_products_integer_sums():
    sums = mxkit.Input("data", "", dtype="int32", between=(-(2**20), 2**20))
    factor = mxkit.Input("factor", "", lambda shape: shape[-1:], "fp32")
    op = mxkit.operator("rescale", inputs=[sums, factor], quantizer="fp8-tiled")(
        lambda x, factor: x * factor
    )

    def kernel(x, factor):
        assert x.dtype == np.int32
        return mxkit.quantize(x.astype("f4") * factor, op="fp8-tiled").outputs

    assert mxkit.check(kernel, op).match
    report = mxkit.check(lambda x, factor: kernel(x | 1, factor), op)
    assert not report and report.case.inputs["data"].size <= 128 * 128


@pytest.mark.parametrize(
    "scheme", [{"dtype": "e2m1"}, {"scaling": "nvfp4"}, {"tile": "1x128"}], ids=str
)
def test_a_quantized_input_reaches_the_reference_as_its_values(scheme, tmp_path):
    stored = mxkit.Input("data", "", quantized=scheme)
    op = mxkit.operator("requantize", inputs=[stored], outputs={"data": "fp32"})(lambda x: x)
    case = mxkit.golden(op, shape=(4, 256))
    case.save(tmp_path / "case")
    codes, scales, *factor = mxkit.Golden.load(tmp_path / "case").inputs.values()
    own = {"tensor_multiplier": factor[0]} if factor else {}
    quantized = mxkit.read_quantized(codes, scales, **scheme, **own)
    assert np.allclose(case.outputs["data"], mxkit.dequantize(quantized), rtol=2e-7, atol=0)
    assert case.outputs["data"].any()
    assert mxkit.compare(case, mxkit.golden(op, input=quantized).outputs).match


def test_a_declaration_that_cannot_hold_is_refused():
    for each, phrase in (
        (mxkit.Input("n", "", between=(0, 3)), "integer `dtype`"),
        (mxkit.Input("n", "", dtype="e4m3"), "declare codes with `quantized`"),
        (mxkit.Input("data", ""), "main input"),
    ):
        with pytest.raises(mxkit.MxkitError, match=phrase):
            mxkit.operator("bad", inputs=[each], quantizer="mx-quant")(silu)
