"""The quantisers of training: vendors' bytes, the kernels, and what the harness says of a dump."""

import json

import numpy as np
import pytest
from support import ROOT, check_kernel, copies

import mxkit

VECTORS = {
    each["name"]: each
    for each in json.loads((ROOT / "tests/vectors/training/index.json").read_text())
}
ARRAYS = dict(np.load(ROOT / "tests/vectors/training/vectors.npz"))
SERVED = [name for name in VECTORS if name.startswith(("dual", "square", "grouped", "hadamard"))]
ENDS = [10, 10, 75, 203, 230]
RECIPES = {
    "dual": {"op": "mx-dual", "shape": (70, 100)},
    "tiles": {"op": "mx-dual", "shape": (2, 70, 100), "scaling": "2d"},
    "along": {"op": "mx-quant", "shape": (230, 70), "group_ends": ENDS},
    "down": {"op": "mx-quant", "shape": (230, 70), "group_ends": ENDS, "axis": 0},
    "rotated": {"op": "nvfp4", "shape": (48, 40), "rotate": "hadamard"},
}


def case_of(name, without=(), **changes):
    flags = {key: value for key, value in VECTORS[name]["flags"].items() if key not in without}
    return mxkit.quantize(ARRAYS[f"{name}/input"], in_dtype="bf16", **flags | changes)


def vendors_bytes(name):
    return {output: ARRAYS[f"{name}/{output}"] for output in VECTORS[name]["outputs"]}


def assert_equal_but_for_padding(name, outputs):
    expected = vendors_bytes(name)
    assert outputs.keys() == expected.keys()
    for output, theirs in expected.items():
        differs = outputs[output].view(np.uint8).reshape(-1) != theirs
        if (name, output) == ("grouped-nontail", "scale"):
            # Ascend pads an odd number of blocks with 7F.
            assert set(theirs[differs]) == {0x7F} and not outputs[output].reshape(-1)[differs].any()
            report = mxkit.compare(case_of(name), expected)
            assert report and not report.match and "WITHIN TOLERANCE" in report.text()
        else:
            assert not differs.any(), output


@pytest.mark.parametrize("name", VECTORS)
def test_golden_gives_the_vendors_bytes(name):
    assert len(VECTORS) == 17
    assert_equal_but_for_padding(name, case_of(name).outputs)


@pytest.mark.parametrize("name", SERVED)
def test_the_kernels_give_them(name):
    case = case_of(name)
    for pe in (1, 3, 4):
        mxkit.assert_matches(case_of(name, without=("pad_byte",)), mxkit.run_kernel(case, pe=pe))


@pytest.mark.parametrize("name", sorted(VECTORS.keys() - SERVED))
def test_no_kernel_claims_what_only_golden_has(name):
    with pytest.raises(mxkit.MxkitError, match="golden"):
        mxkit.run_kernel(case_of(name))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hadamard", ["rotate"]),
        ("four-over-six-mse", ["scale_search"]),
        ("four-over-six-mae", ["scale_search", "search_error", "scale_max"]),
        ("transformer-engine-1x128", ["arithmetic"]),
        ("transformer-engine-1x128-pow2", ["arithmetic", "scale_round"]),
        ("deepgemm-1x128", ["arithmetic"]),
        ("deepgemm-1x128-pow2", ["arithmetic", "scale_round"]),
        ("dual-e5m2", ["algo"]),
    ],
)
def test_identify_finds_the_vendors_recipe(name, options):
    blind = case_of(name, without=options)
    dump = {key: value for key, value in vendors_bytes(name).items() if key in blind.outputs}
    assert not mxkit.compare(blind, dump)
    found = mxkit.identify(blind, dump)
    wanted = {option: str(VECTORS[name]["flags"][option]) for option in options}
    assert wanted in [{key: str(value) for key, value in each.items()} for each in found]


def test_identify_finds_flashinfers_order_of_operations():
    case, theirs = (
        mxkit.golden("nvfp4", shape=(64, 512), in_dtype="fp32", arithmetic=each)
        for each in ("transformer-engine", "flashinfer")
    )
    assert not mxkit.compare(case, theirs.outputs)
    assert {"arithmetic": "flashinfer"} in mxkit.identify(case, theirs.outputs)


@pytest.mark.parametrize(
    ("name", "preset", "without"),
    [
        ("flashinfer", "flashinfer", ["arithmetic", "outputs"]),
        ("deepgemm-1x128", "deepgemm", ["arithmetic", "tile", "scale_round"]),
        ("transformer-engine-1x128-pow2", "transformer-engine", ["arithmetic", "scale_round"]),
        ("four-over-six-mae", "transformer-engine-4-over-6", ["scale_search", "scale_max"]),
    ],
)
def test_presets_give_their_vendors_bytes(name, preset, without):
    mxkit.assert_matches(case_of(name, without, preset=preset), vendors_bytes(name))


def test_any_padding_is_a_tolerance_that_covers_no_scale():
    theirs = vendors_bytes("grouped-nontail")
    assert not mxkit.compare(case_of("grouped-nontail", without=["pad_byte"]), theirs)
    case = case_of("grouped-nontail")
    assert mxkit.compare(case, case.outputs).match
    scales = theirs["scale"].copy()
    scales[0] += 1
    assert not mxkit.compare(case, theirs | {"scale": scales})


@pytest.mark.parametrize("scale_max", [448, 256])
def test_the_scale_search_lowers_the_error_and_decodes_under_its_own_range(scale_max):
    values = np.random.default_rng(1).standard_normal((64, 256), np.float32)
    plain, searched = (
        mxkit.quantize(values, "nvfp4", outputs="rowwise", **options)
        for options in ({}, {"scale_search": "4-over-6", "scale_max": scale_max})
    )
    errors = [np.square(mxkit.dequantize(each) - values).mean() for each in (plain, searched)]
    assert 0.7 < errors[1] / errors[0] < 0.95
    product = mxkit.matmul(
        np.eye(256, dtype=np.float32), searched, a_dtype="fp32", out_dtype="fp32"
    )
    assert np.allclose(product.outputs["data"].T, mxkit.dequantize(searched), rtol=1e-6)


def test_the_rotation_keeps_products_and_leaves_the_rowwise_output_alone():
    values = np.random.default_rng(2).standard_normal((32, 24), np.float32)
    plain, rotated = (
        mxkit.quantize(values, "nvfp4", **each) for each in ({}, {"rotate": "hadamard"})
    )
    for name in ("data", "scale", "amax"):
        assert np.array_equal(plain.outputs[name], rotated.outputs[name])
    out = rotated.outputs
    stored = mxkit.read_quantized(
        out["columnwise"],
        out["columnwise_scale"],
        shape=(24, 32),
        scaling="nvfp4",
        amax=out["columnwise_amax"],
    )
    columns = mxkit.dequantize(stored)
    assert np.abs(columns @ columns.T - values.T @ values).max() < 6


@pytest.mark.parametrize("name", RECIPES)
def test_a_case_is_saved_explained_and_diagnosed(cli, name):
    case = mxkit.golden(**RECIPES[name], pattern="normal")
    case.save("case")
    assert mxkit.compare(mxkit.Golden.load("case"), case.outputs).match
    for output in case.outputs:
        wrong = copies(case)
        wrong[output].view(np.uint8).flat[0] ^= 1
        report = mxkit.compare(case, wrong)
        assert [each.name for each in report.outputs if each.mismatches] == [output]
    for output in {"data", "columnwise"} & case.outputs.keys():
        steps = cli("explain case 0 --output", output, expect=0).out
        assert ("rotated" in steps) == (name == "rotated" and output == "columnwise")


@pytest.mark.parametrize("order", ["low-first", "high-first"])
def test_groups_of_nibbles_down_an_odd_number_of_columns_are_decoded_and_diagnosed(order):
    options = {"axis": 0, "dtype": "e2m1", "nibble_order": order, "group_ends": [3, 40]}
    case = mxkit.golden(shape=(40, 5), pattern="normal", **options)
    values = case.typed_inputs()["data"].astype(np.float32)
    assert np.abs(mxkit.dequantize(case) - values).max() <= 1
    assert not mxkit.compare(case, case.outputs | {"data": case.outputs["data"] ^ 0x11})
    with pytest.raises(mxkit.MxkitError, match="no groups whose blocks run down"):
        mxkit.golden("pack", from_=case)


@pytest.mark.parametrize("name", ["dual", "tiles", "along", "down"])
def test_identify_finds_another_rule(name):
    case = mxkit.golden(**RECIPES[name], in_dtype="fp32")
    options = {key: value for key, value in RECIPES[name].items() if key != "shape"}
    theirs = mxkit.quantize(case.inputs["data"], algo="even", **options)
    assert mxkit.identify(case, theirs.outputs)[0] == {"algo": "even"}


@pytest.mark.parametrize("name", RECIPES)
def test_check_passes_a_right_function_and_shrinks_the_case_of_a_wrong_one(name):
    options = {key: value for key, value in RECIPES[name].items() if key != "shape"}

    def quantiser(**change):
        def function(values, group_ends=None):
            ends = {} if group_ends is None else {"group_ends": group_ends}
            return mxkit.quantize(values, **options | ends | change).outputs

        return function

    assert mxkit.check(quantiser(), **options)
    fault = {"round": "away"} if name != "rotated" else {"nibble_order": "high-first"}
    report = mxkit.check(quantiser(**fault), **options)
    assert not report and fault in report.identified
    assert report.case.inputs["data"].size <= 32 * 32


@pytest.mark.parametrize("name", RECIPES)
def test_the_scalar_back_end_and_bare_metal_agree(name):
    case = mxkit.golden(**RECIPES[name], **({} if name == "rotated" else {"algo": "ocp"}))
    check_kernel(case, backend="scalar", pe=3)
    check_kernel(case, platform="baremetal", pe=4)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--shape 9x32 --group-ends 5,4,9", "fall"),
        ("--shape 9x32 --group-ends 4,8", "ends at 8, but the input has 9 rows"),
        ("--shape 2x9x32 --group-ends 2", "takes a matrix"),
        ("--shape 9x32 --group-ends 9 --scale-layout dense", "the scale layout is swizzled"),
        ("--shape 9x64 --group-ends 9 --block-size 64", "--block-size 32 only"),
        ("--op mx-dual --shape 64", "needs rows and columns"),
        ("--op mx-dual --shape 64x64 --scaling 2d --block-size 64", "--block-size 32 only"),
        ("--op nvfp4 --shape 24x32 --rotate hadamard", "multiple of 16 rows"),
        ("--op nvfp4 --shape 16x32 --rotate hadamard --outputs rowwise", "only the columnwise"),
        ("--op nvfp4 --shape 16x32 --scale-max 256", "goes with --scale-search 4-over-6"),
        ("--op nvfp4 --shape 16x32 --scale-search 4-over-6 --scaling 2d", "does not go with"),
    ],
)
def test_a_recipe_that_means_nothing_is_refused(cli, tmp_path, words, cause):
    assert cause in cli("gen -o case", words, expect=2).err
    assert not (tmp_path / "case").exists()


@pytest.mark.parametrize(
    ("shape", "options", "left_out"),
    [
        ((37, 96), {"op": "nvfp4"}, "NVFP4_ROTATED"),
        ((96,), {"algo": "ocp", "dtype": "e4m3"}, "DUAL_OCP_FP8"),
    ],
)
def test_a_run_leaves_out_a_type_that_cannot_take_the_users_input(
    tmp_path, shape, options, left_out
):
    np.save(tmp_path / "x.npy", np.ones(shape, np.float32))
    report = mxkit.run(input=tmp_path / "x.npy", pe=1, **options)
    assert report and left_out in report.left_out


@pytest.mark.parametrize("words", ["TAIL_OCP_FP8 --group-ends 3,9", "NVFP4 --rotate hadamard"])
def test_a_plain_type_is_named_if_the_options_need_another(cli, words):
    message = f"--type {words.split()[0]} does not go with the other options"
    assert message in cli("run --type", words, expect=2).err


def test_a_fused_kernel_gets_the_ends_of_its_groups_and_is_shrunk_with_them():
    @mxkit.operator("doubled-by-expert", quantizer="mx-quant")
    def doubled(x):
        return 2 * x

    def kernel(x, group_ends, **options):
        values = 2 * x.astype(np.float32)
        return mxkit.quantize(values, axis=0, group_ends=group_ends, **options).outputs

    recipe = {"op": doubled, "axis": 0, "shape": (75, 8), "group_ends": [10, 10, 75]}
    assert mxkit.check(kernel, **recipe).match
    wrong = mxkit.check(lambda x, group_ends: kernel(x, group_ends, algo="ceil"), **recipe)
    assert not wrong and wrong.case.inputs["group_ends"][-1] == len(wrong.case.inputs["data"]) < 75
