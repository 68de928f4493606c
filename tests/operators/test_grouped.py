"""Grouped products: golden, each way to give the experts, and the other commands."""

from itertools import pairwise

import numpy as np
import pytest
from models import E4M3, save, save_gguf, weights

import mxkit
from mxkit._gen.generate import generate
from mxkit._operators.common.case import case_of
from mxkit._operators.matmul.pairings import pairing
from mxkit._run.build import Builder
from mxkit._run.device import Limits
from mxkit._run.machine import Machine
from mxkit._run.protocol import elf_arguments
from mxkit._run.selection import Selector

ENDS = (3, 3, 8)
A = weights(8, 96, dtype=np.float32)
B = weights(3, 40, 96, seed=1, dtype=np.float32) * np.float32([1, 3, 0.01])[:, None, None]
BIAS, C = weights(3, 40, seed=2, dtype=np.float32), weights(8, 40, seed=3, dtype=np.float32)


def one_by_one(product):
    """The outputs of `product(expert)`, a plain product of all of A, in each expert's rows."""
    groups = enumerate(pairwise((0, *ENDS)))
    data = np.concatenate([product(at).outputs["data"][slice(*rows)] for at, rows in groups])
    return {"data": data, "amax": np.abs(data).max(keepdims=True).reshape(1)}


def options_of(name):
    return {key.replace("-", "_"): value for key, value in pairing(name).items()}


@pytest.mark.parametrize("storage", ["tail", "packed"])
@pytest.mark.parametrize(
    "name", ["mxfp4 by mxint8", "nvfp4 by nvfp4", "e4m3/16x32/bf16 by int8/2x32", "mxfp8 by fp16"]
)
def test_each_group_is_the_plain_product_by_its_own_expert(name, storage, tmp_path):
    options = options_of(name) | {"out_dtype": "fp32", "c": C, "beta": 0.5}
    case = mxkit.matmul(A, B, group_ends=ENDS, bias=BIAS, b_kernel=storage, **options)
    expected = one_by_one(lambda at: mxkit.matmul(A, B[at], bias=BIAS[at], **options))
    assert mxkit.compare(case, expected).match
    case.save(tmp_path, hex=True)
    assert mxkit.Golden.load(tmp_path).recipe == case.recipe
    assert mxkit.compare(tmp_path, expected).match


def test_each_nvfp4_expert_has_the_tensor_scale_of_its_own_amax():
    case = mxkit.matmul(A, B, group_ends="3,3,8", scaling="nvfp4")
    expected = np.abs(B).max(axis=(1, 2)) * np.float32(1 / 2688)
    assert np.array_equal(case.inputs["b_tensor_scale"], expected)
    assert case.inputs["group_ends"].tolist() == [3, 3, 8]


def test_a_nan_in_any_group_reaches_the_amax_and_an_empty_one_is_not_read():
    for expert, is_nan in enumerate((True, False, True)):
        bias = BIAS.copy()
        bias[expert, 7] = np.nan
        case = mxkit.matmul(A, B, group_ends=ENDS, scaling="mx", bias=bias)
        assert np.isnan(case.outputs["amax"][0]) == is_nan


@pytest.mark.parametrize(
    ("quantizer", "scheme"),
    [
        ({"dtype": "e2m1"}, {"scaling": "mx", "b_dtype": "e2m1"}),
        ({"scale_layout": "swizzled"}, {"scaling": "mx", "b_scale_layout": "swizzled"}),
        ({"op": "nvfp4", "outputs": "rowwise"}, {"scaling": "nvfp4"}),
        ({"op": "fp8-tiled", "tile": "16x32"}, {"scaling": "tiled", "tile": "16x32"}),
    ],
)
def test_experts_may_be_a_list_or_arrays_or_raw_files(quantizer, scheme, tmp_path):
    experts = [mxkit.quantize(each, **quantizer) for each in B]
    options = {"a_dtype": "fp32", "out_dtype": "fp32"}
    expected = one_by_one(lambda at: mxkit.matmul(A, experts[at], **options))
    options["group_ends"] = np.array(ENDS)
    assert mxkit.compare(mxkit.matmul(A, experts, **options), expected).match

    codes, scales = (
        np.stack([each.outputs[name] for each in experts]) for name in ("data", "scale")
    )
    options |= scheme | {"scale_b": [each.quantized.tensor_scale for each in experts]}
    assert mxkit.compare(mxkit.matmul(A, codes, b_scales=scales, **options), expected).match

    files = {"b": tmp_path / "b.bin", "b_scales": tmp_path / "scales.bin"}
    for path, array in zip(files.values(), (codes, scales), strict=True):
        array.tofile(path)
    case = mxkit.matmul(A, shape=(8, 40, 96), **files, **options)
    assert mxkit.compare(case, expected).match


@pytest.mark.parametrize(
    "quantizer",
    [
        {"dtype": "e2m1", "scale_layout": "swizzled"},
        {"axis": 1},
        {"op": "fp8-tiled", "tile": "8x32"},
    ],
)
def test_one_quantised_tensor_may_hold_all_experts(quantizer):
    stack = B.swapaxes(1, 2) if "axis" in quantizer else B
    options = {"a_dtype": "fp32", "out_dtype": "fp32"}
    alone = quantizer | ({"axis": 0} if "axis" in quantizer else {})
    expected = one_by_one(lambda at: mxkit.matmul(A, mxkit.quantize(stack[at], **alone), **options))
    case = mxkit.matmul(A, mxkit.quantize(stack, **quantizer), group_ends=ENDS, **options)
    assert mxkit.compare(case, expected).match


def test_a_checkpoints_stack_of_experts_keeps_each_ones_scales(tmp_path):
    name = "blk.0.ffn_up_exps.weight"
    gguf = save_gguf(tmp_path / "m.gguf", "qwen3moe", {name: B}, lambda name: True)
    tensors = {"w.weight": (B * 100).astype(E4M3), "w.weight_scale": np.float32([0.5, 3, 0.01])}
    options = {"a_dtype": "fp32", "out_dtype": "fp32"}
    for weight in (f"{gguf}:{name}", f"{save(tmp_path / 'm.safetensors', tensors)}:w.weight"):
        expected = one_by_one(lambda at, of=weight: mxkit.matmul(A, f"{of}[{at}]", **options))
        assert mxkit.compare(mxkit.matmul(A, weight, group_ends=ENDS, **options), expected).match
        with pytest.raises(mxkit.MxkitError, match="is 3x40x96, but `group_ends` has 2 group"):
            mxkit.matmul(A, weight, group_ends=(3, 8), **options)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        *(
            (f"--group-ends={ends}", "never fall")
            for ends in ("5,3,8", "3,,8", "-1,8", "0", "2.5,8")
        ),
        ("--group-ends 3,7", "must end at A's number of rows, 8, and not at 7"),
        ("--group-ends 3,9 --a a.npy", "must end at A's number of rows, 8, and not at 9"),
        ("--scale-b 1,2", "--group-ends is not given"),
        ("--group-ends 3,3,8 --scale-b 1,2", "has 2 numbers"),
        ("--group-ends 3,3,8 --scale-b 1,nan,2", "finite"),
        ("--group-ends 3,3,8 --scaling nvfp4 --scale-b 1,2,3", "a tensor scale of its own"),
        ("--group-ends 3,8 --b b.npy", "--b is 3x40x96, but --group-ends has 2 group(s)"),
        ("--group-ends 3,8 --bias bias.npy", "--bias is 3x40, but the result needs 2x40"),
        (
            "--group-ends 3,8 --scale-b 1,2 --accumulator exact --c-enters start",
            "--scale-b 1, not 2",
        ),
    ],
)
def test_bad_groups_are_refused(cli, words, said):
    for name, array in {"a": A, "b": B, "bias": BIAS}.items():
        np.save(name, array)
    assert said in cli("gen -o c --op matmul --shape 8x40x96", words, expect=2).err


@pytest.mark.parametrize(
    ("b", "said"),
    [
        (lambda: [mxkit.quantize(B[0]), mxkit.quantize(B[1])], "has 2 weights"),
        (lambda: [mxkit.quantize(B[0, :n]) for n in (40, 40, 39)], "expert 2 is"),
        (lambda: [mxkit.quantize(B[0], dtype=f) for f in ("e4m3", "e5m2", "e4m3")], "expert 1 is"),
        (lambda: mxkit.quantize(B, axis=0), "blocks run from one expert to the next"),
        (lambda: mxkit.quantize(B, op="fp8-tiled"), "tiles of 128x128 run from one expert"),
    ],
)
def test_experts_that_do_not_fit_are_refused(b, said):
    with pytest.raises(mxkit.MxkitError, match=said):
        mxkit.matmul(A, b(), group_ends=ENDS, a_dtype="fp32")


def test_explain_and_the_bound_follow_the_elements_own_expert():
    options = {"scaling": "mx", "scale_b": (2, 5, 7), "bias": BIAS, "out_dtype": "fp32"}
    case = mxkit.matmul(A, B, group_ends=ENDS, **options)
    data, text = case.outputs["data"], mxkit.explain(case, (3, 5), case.outputs)
    for words in ("2, which has rows 3..7", "scale-b 7", f"{BIAS[2, 5]:.9g}", f"{data[3, 5]:.9g},"):
        assert words in text
    assert mxkit.compare(case, {"data": np.nextafter(data, 9)}, accumulation="any")
    late = mxkit.matmul(A, B, group_ends=(4, 4, 8), **options)
    assert not mxkit.compare(case, {"data": late.outputs["data"]}, accumulation="any")


def test_compare_names_terms_that_every_group_lacks():
    options = {"a_dtype": "fp32", "scaling": "mx", "group_ends": ENDS, "out_dtype": "fp32"}
    short = mxkit.matmul(A * (np.arange(96) < 64), B, **options)
    report = mxkit.compare(mxkit.matmul(A, B, **options), short.outputs)
    assert "leaves out k from 64 to 95" in report.text()


@pytest.mark.parametrize("change", [{"scale_b": 1.0}, {"accumulator": "hopper"}])
def test_identify_finds_a_missing_scale_and_an_accumulator(change):
    options = {"shape": (8, 6, 64), "group_ends": ENDS, "scale_b": "2,4,8", "out_dtype": "fp32"}
    options |= {"b": (B[:, :6, :64] * 400).astype(E4M3), "pattern": "normal"}
    theirs = mxkit.golden("matmul", **options | change)
    assert change in mxkit.identify(mxkit.golden("matmul", **options), theirs.outputs)


@pytest.mark.parametrize(
    ("axis", "window", "ends"),
    [
        (0, slice(2, None), (1, 1, 6)),
        (0, slice(3), (3, 3)),
        (0, slice(4, 6), (2,)),
        (1, slice(16, None), ENDS),
    ],
)
@pytest.mark.parametrize("name", ["nvfp4 by mxint8", "e4m3/16x32 by bf16"])
def test_a_cut_case_gives_that_part_of_the_result(name, axis, window, ends):
    options = {"op": "matmul", "shape": (8, 40, 96), "group-ends": ENDS, "b-kernel": "packed"}
    case = generate(pairing(name) | options | {"generate-bias": True, "beta": 0.5})
    recipe = case.operator.cut_recipe(case.recipe, axis, window)
    inputs = case.operator.cut(case.recipe, case.inputs, axis, window)
    assert recipe.ends == tuple(inputs["group_ends"].bits) == ends
    assert recipe.expert_scales == tuple(inputs["b_tensor_scale"].values())
    part = case_of(case.operator, recipe, inputs, 0, {}).golden["data"].bits
    assert np.array_equal(part, case.golden["data"].bits[(slice(None),) * axis + (window,)])


def test_shrink_drops_the_experts_that_do_not_matter():
    fails_from_two_experts = (
        "sh -c 'cp golden.bin output.bin; cp amax_golden.bin amax_output.bin; "
        "[ $(wc -c <group_ends_input.bin) -lt 8 ] || printf fail >amax_output.bin'"
    )
    case = mxkit.golden("matmul", shape=(12, 4, 64), group_ends="2,4,9,12", scaling="nvfp4")
    small = mxkit.shrink(case, launcher=fails_from_two_experts).case
    assert small.recipe["group_ends"] == "1,2" and small.inputs["b"].shape == (2, 1, 8)


def test_a_thousand_experts_run_on_bare_metal_with_short_arguments():
    ends = np.arange(1, 1001) // 100
    case = mxkit.golden("matmul", shape=(10, 2, 16), group_ends=ends, **options_of("nvfp4 by bf16"))
    assert len(" ".join(elf_arguments(case._case, Machine()))) < 1000
    mxkit.assert_matches(case, mxkit.run_kernel(case, platform="baremetal", pe=3))


def test_a_plain_types_elf_refuses_groups(cli):
    cli("gen -o c --op matmul --shape 1x1x1 --b-kernel packed --group-ends 1", expect=0)
    assert "experts=1" in cli("exec c --elf", Builder().build("MATMUL_PACKED"), expect=2).err


@pytest.mark.parametrize(
    ("given", "limits"),
    [
        ({"shape": "5x3x32"}, Limits()),
        ({"group-ends": (2, 5)}, Limits()),
        ({}, Limits(False, (5, 3, 32))),
    ],
)
def test_the_runner_fits_groups_and_rows_to_each_other(given, limits):
    selector = Selector(["MATMUL_GROUPED"], given, Machine(), limits)
    (kind,) = selector.kinds
    jobs = selector.jobs((kind, each) for each in selector.pairings(kind, False))
    assert len(jobs) > len(kind.plan.kernels)
    for job in jobs[:: len(jobs) // 4]:
        assert generate(job.options).golden["data"].shape[0] <= 5


def test_someones_own_weights_are_left_to_the_plain_types(tmp_path):
    np.save(tmp_path / "b", B[0])
    selector = Selector(
        (), {"op": "matmul", "shape": "8x40x96", "b": tmp_path / "b.npy"}, Machine()
    )
    selector.jobs(
        (kind, each) for kind in selector.kinds for each in selector.pairings(kind, False)
    )
    assert "MATMUL_GROUPED" in selector.left_out and "MATMUL_MX" not in selector.left_out
