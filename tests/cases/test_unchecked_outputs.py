"""A dump that has more to say than its codes: a tensor scale, a type, further tensors."""

import ml_dtypes
import numpy as np
import pytest
from models import LAYERS, ORIGINAL, fixture, load, save

import mxkit

NAME = LAYERS[1]


@pytest.fixture(autouse=True)
def in_a_fresh_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(message):
    return pytest.raises(mxkit.MxkitError, match=message)


@pytest.mark.parametrize("verb", ["compare", "identify"])
@pytest.mark.parametrize(("factor", "status"), [(1, 0), (100, 1)])
def test_a_checkpoints_tensor_scale_is_compared_though_its_parts_come_one_by_one(
    cli, verb, factor, status
):
    tensors = load(fixture("modelopt-nvfp4"))
    save("off", tensors | {f"{NAME}_scale_2": np.asarray(tensors[f"{NAME}_scale_2"] * factor)})
    cli(f"gen --op nvfp4 --preset modelopt --amax 2.4375 --input {ORIGINAL}:{NAME} -o nv", expect=0)
    cli(f"{verb} nv --actual off:{NAME} --actual scale=off:{NAME}_scale", expect=status)


def test_a_checkpoints_fp8_scale_is_compared_with_a_casts():
    case = mxkit.golden("fp8-cast", shape=(4, 32), pattern="normal", history_peak=3)
    codes = case.outputs["data"].view(ml_dtypes.float8_e4m3fn)
    for factor in (1, 2):
        save("m", {"w.weight": codes, "w.weight_scale": case.outputs["scale"] * factor})
        assert mxkit.compare(case, {"data": "m:w.weight"}).passed == (factor == 1)


@pytest.mark.parametrize("amax", ["auto", 3.0])
def test_an_archives_tensor_scale_is_compared(amax):
    case = mxkit.golden("nvfp4", shape=(16, 32), pattern="normal", amax=amax)
    right = np.float32([case.quantized.tensor_scale])
    for dump in ({"data": "d.npz"}, {name: f"d.npz:{name}" for name in case.outputs}):
        for factor in (1, 100):
            np.savez("d.npz", **case.outputs, tensor_scale=factor * right)
            assert mxkit.compare(case, dump).passed == (factor == 1)
    assert not mxkit.identify(case, {"data": "d.npz"})
    np.savez("d.npz", **case.outputs, global_scale=right)
    with refused(r"lacks tensor_scale, and its other tensors \(global_scale\)"):
        mxkit.compare(case, {"data": "d.npz"})
    np.savez("d.npz", **case.outputs, input=case.inputs["data"])
    assert mxkit.compare(case, {"data": "d.npz"})


@pytest.mark.parametrize(
    ("op", "shape", "lacking"),
    [("matmul", (2, 4, 32), "amax"), ("fp8-cast", (2, 32), "scale, history")],
)
def test_an_output_under_another_name_is_not_passed_over(op, shape, lacking):
    case = mxkit.golden(op, shape=shape)
    np.savez("d.npz", data=case.outputs["data"], theirs=np.float32([-1]))
    with refused(rf"lacks {lacking}, and its other tensors \(theirs\)"):
        mxkit.compare(case, {"data": "d.npz"})
    assert mxkit.compare(case, {"data": "d.npz:data"}).unchecked == lacking.split(", ")


def test_an_archive_gives_every_output_that_it_has_whatever_its_name_or_its_company():
    case = mxkit.golden("fp8-cast", shape=(2, 32))
    with open("dump.out", "wb") as file:
        np.savez(file, **case.outputs | {"history": case.outputs["history"] + 1})
    with refused("the suffix of dump.out does not say"):
        mxkit.compare(case, {"data": "dump.out"})
    for more in ({}, {"scale": case.outputs["scale"]}):
        report = mxkit.compare(case, {"data": "dump.out"} | more, file_format="npz")
        assert [each.name for each in report.outputs if not each.passed] == ["history"]


def test_a_dump_of_another_format_is_refused_and_identify_takes_it():
    case = mxkit.golden(shape=(4, 64), pattern="normal")
    other = mxkit.quantize(case.inputs["data"], dtype="e5m2")
    for outputs in (case.outputs, other.outputs):
        dump = outputs | {"data": outputs["data"].view(ml_dtypes.float8_e5m2)}
        with refused("is e5m2, but the case makes e4m3"):
            mxkit.compare(case, dump)
    with refused("is 4x64 mx e5m2"):
        mxkit.compare(case, other.quantized)
    assert (
        mxkit.identify(case, dump)[0]
        == mxkit.identify(case, other.quantized)[0]
        == {"dtype": "e5m2"}
    )
    assert mxkit.compare(
        case, case.outputs | {"data": case.outputs["data"].view(ml_dtypes.float8_e4m3fn)}
    )


@pytest.mark.parametrize(
    ("function", "pattern", "message"),
    [
        (np.sqrt, "normal", "into NaN"),
        (np.sqrt, "nonfinite", "into NaN"),
        (lambda x: np.log(np.maximum(x, 0)), "normal", "into Inf in every block"),
    ],
)
def test_a_reference_that_hides_its_blocks_makes_no_case(function, pattern, message):
    hiding = mxkit.operator("hiding", quantizer="mx-quant")(lambda x: function(x))
    with refused(message):
        mxkit.golden(hiding, shape=(4, 64), pattern=pattern)
    assert mxkit.quantize(np.ones((4, 64), np.float32), op=hiding).outputs["scale"].max() < 0xFF
