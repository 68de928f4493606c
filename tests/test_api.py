import enum
import sys

import ml_dtypes
import numpy as np
import pytest
from support import ROOT, run_ok

import mxkit
from mxkit._golden.formats import FORMATS
from mxkit._golden.names import LIBRARIES


@pytest.mark.parametrize(
    "name",
    [
        "FP8",
        "torch.float8_e4m3fn",
        "Float8E4M3FN",
        "jnp.float8_e4m3fn",
        "CUDA_R_8F_E4M3",
        "TensorProto.FLOAT8E4M3FN",
        "F8_E4M3",
        ml_dtypes.float8_e4m3fn,
        np.dtype(ml_dtypes.float8_e4m3fn),
        type("Float8E4M3FN", (), {}),
        enum.Enum("cudaDataType", "CUDA_R_8F_E4M3").CUDA_R_8F_E4M3,
    ],
    ids=str,
)
def test_any_spelling_or_object_names_a_type(name):
    assert mxkit.golden(shape=(1,), dtype=name).recipe["dtype"] == "e4m3"


def test_names_map_both_ways():
    assert mxkit.type_name("fp4", "torch") == "torch.float4_e2m1fn_x2"
    missing = []
    for library in LIBRARIES:
        for ours in [*FORMATS, "e8m0"]:
            try:
                assert mxkit.type_name(mxkit.type_name(ours, library)) == ours
            except mxkit.MxkitError:
                missing.append(ours)
    assert missing.count("e1m2") == len(LIBRARIES) and "e4m3" not in missing


@pytest.mark.parametrize(
    ("name", "message"),
    [(ml_dtypes.float8_e4m3, "largest value of 240"), ("float8_e5m3", "near names: float8_e5m2")],
)
def test_look_alikes_are_refused(name, message):
    with pytest.raises(mxkit.MxkitError, match=message):
        mxkit.type_name(name)


def test_arrays_in_any_layout_are_copied_not_kept(tmp_path):
    values = np.arange(-64, 64, dtype=np.float32).reshape(2, 64) % 7
    case = mxkit.quantize(np.asfortranarray(values.astype(ml_dtypes.bfloat16)))
    assert case.recipe["in_dtype"] == "bf16" and np.array_equal(mxkit.dequantize(case), values)
    kept = mxkit.quantize(values)
    values[:] = 0
    kept.save(tmp_path)
    mxkit.assert_matches(mxkit.Golden.load(tmp_path), mxkit.run_kernel(kept))
    with pytest.raises(ValueError, match="read-only"):
        kept.outputs["data"][0, 0] = 1
    with pytest.raises(mxkit.MxkitError, match="'scale' is missing"):
        mxkit.assert_matches(kept, {"data": kept.outputs["data"]})


def test_mistakes_raise_mxkit_error_and_a_short_output_fails_the_assertion(tmp_path):
    values = np.ones((2, 4), np.float32)
    case = mxkit.quantize(values)
    (tmp_path / "file").touch()
    for mistake in (
        mxkit.Golden,
        lambda: mxkit.dequantize(values),
        lambda: mxkit.assert_matches(values, {}),
        lambda: case.save(tmp_path / "file/below"),
        lambda: mxkit.matmul(values, values, bias=np.arange(2, dtype=np.int32)),
    ):
        with pytest.raises(mxkit.MxkitError):
            mistake()
    with pytest.raises(AssertionError, match="wrong length"):
        mxkit.assert_matches(case, case.outputs | {"data": case.outputs["data"][:1]})


def test_importing_needs_numpy_alone():
    code = (
        "import sys, mxkit; mxkit.golden(shape=(1,), dtype='torch.float8_e5m2'); "
        "print(*sys.modules)"
    )
    assert not {"torch", "jax", "ml_dtypes", "matplotlib", "safetensors"} & set(
        run_ok([sys.executable, "-c", code], cwd=ROOT).split()
    )
