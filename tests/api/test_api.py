import enum
import json
import re
import sys
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from support import ROOT, SMALL_TYPE, check_kernel, copies, need_cycle_model, run, run_ok

import mxkit
from mxkit._api import keywords
from mxkit._gen.registry import BUILT_IN
from mxkit._golden.choices import built_in
from mxkit._golden.conventions import CONVENTIONS
from mxkit._golden.formats import FORMATS
from mxkit._options.type_names import LIBRARIES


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


UNNAMED = {
    "torch": {"e3m2", "e2m3", "e1m2"},
    "cutlass": {"e4m3fnuz", "e5m2fnuz", "e1m2"},
    "cuda": {"e4m3fnuz", "e5m2fnuz", "e1m2"},
    "onnx": {"e3m2", "e2m3", "e1m2"},
    "ml_dtypes": {"e1m2", "int8"},
    "jax": {"e1m2", "int8"},
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_names_map_both_ways(library):
    assert mxkit.type_name("fp4", "torch") == "torch.float4_e2m1fn_x2"
    for ours in [*(fmt.name for fmt in built_in(FORMATS.values())), "e8m0"]:
        if ours in UNNAMED.get(library, {"e1m2"}):
            with pytest.raises(mxkit.MxkitError, match=f"{library} has no name for {ours}"):
                mxkit.type_name(ours, library)
        else:
            assert mxkit.type_name(mxkit.type_name(ours, library)) == ours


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


ONES = np.ones((2, 4), np.float32)
CASE = mxkit.quantize(ONES)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (mxkit.Golden, "get a Golden from"),
        (lambda: mxkit.dequantize(ONES), "`quantized` needs a quantiser's result, not ndarray"),
        (lambda: mxkit.assert_matches(ONES, {}), "expected a Golden"),
        (lambda: mxkit.compare(CASE), "'data' is missing; give it with the others"),
        (lambda: mxkit.compare(CASE, (ONES,) * 3), "the case has values, scale"),
        (lambda: mxkit.compare(CASE, CASE.outputs, pe=4), "`pe` does not apply"),
        (lambda: mxkit.compare(CASE, CASE.outputs, accumulation="any"), "accumulation='any' is"),
        (lambda: CASE.save(f"{__file__}/below"), "Not a directory"),
        (
            lambda: mxkit.matmul(ONES, ONES, bias=np.arange(2, dtype=np.int32)),
            "`bias` holds signed integers",
        ),
        (lambda: mxkit.matmul(ONES, ONES, beta=1), "`beta` is not 0, so `c` is needed"),
        (lambda: mxkit.matmul(CASE, CASE, a_dtype="e5m2"), "a_dtype='e5m2' contradicts `a`"),
        (lambda: mxkit.matmul(CASE, mxkit.matmul(ONES, ONES)), "`b` needs a quantiser's result"),
        (lambda: mxkit.quantize(ONES, block_size=48), "must be 8, 16 or a multiple of 32"),
        (lambda: mxkit.quantize(ONES, algo="cublas", dtype="fp4"), "algo='cublas' takes `dtype`"),
        (lambda: mxkit.quantize(ONES, pattern="ties"), "the input comes from `values`"),
        (lambda: mxkit.quantize(ONES.astype(float)), "round it to with `in_dtype`"),
        (lambda: mxkit.quantize(ONES, amax=3), "`amax` does not apply to op='mx-quant'"),
        (lambda: mxkit.quantize(b"ab"), "needs `shape` and `in_dtype`"),
        (lambda: mxkit.quantize([[1.0], [1.0, 2.0]]), "is not an array"),
        (lambda: mxkit.golden("dequantize", from_=CASE, shape=(1,)), "`from_` gives the codes"),
        (lambda: mxkit.golden("nonesuch"), "`mxkit.load_plugin`"),
        (lambda: mxkit.run_kernel(CASE, pe=65), "`pe` must be"),
        (lambda: mxkit.run_kernel(mxkit.quantize(ONES, tiny="flush")), "lack tiny='flush'"),
        (lambda: mxkit.run(type=SMALL_TYPE, input=ONES), "`input` must be a path"),
        (lambda: mxkit.run(type=SMALL_TYPE, pe=[1, 99]), "`pe` must be"),
        (lambda: mxkit.run(type=SMALL_TYPE, typo=1), "`typo` does not apply"),
        (lambda: mxkit.shrink(CASE), "give the `elf`, `pe` and `vlen`"),
        (lambda: mxkit.explain(CASE, 0, output="scale"), "`output` must be one of data"),
    ],
)
def test_a_mistake_raises_mxkit_error_in_pythons_terms(mistake, message):
    with pytest.raises(mxkit.MxkitError, match=re.escape(message)) as raised:
        mistake()
    assert "--" not in str(raised.value)


def test_compare_gives_a_report_that_is_true_only_for_a_match(tmp_path):
    case = mxkit.golden(shape=(8, 64), pattern="normal")
    assert mxkit.compare(case, case.outputs).match
    outputs = copies(case)
    outputs["data"][3, 5] ^= 1
    report = mxkit.compare(case, outputs, plot=tmp_path / "map.png")
    assert not report and not report.match and report.status == 1
    assert [(each.name, each.mismatches) for each in report.outputs] == [("data", 1), ("scale", 0)]
    assert report.outputs[0].first[0].index == [3, 5] and str(report).endswith("\nMISMATCH")
    assert json.loads(report.json())["outputs"][0]["mismatches"] == 1
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    assert "DIFFERS" in mxkit.explain(case, (3, 5), outputs) == mxkit.explain(case, 197, outputs)
    with pytest.raises(AssertionError, match="wrong length"):
        mxkit.assert_matches(case, case.outputs | {"data": case.outputs["data"][:1]})


def test_assert_matches_hides_its_frames_from_pytest(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import mxkit\ndef test_it():\n    case = mxkit.golden(shape=(1, 32))\n"
        "    mxkit.assert_matches(case, case.outputs | {'scale': [1, 0]})\n"
    )
    words = [sys.executable, "-m", "pytest", "-c", "/dev/null", "--rootdir", ".", "test_mine.py"]
    text = run(words, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}).stdout
    assert "test_mine.py:4: AssertionError" in text and "MISMATCH" in text
    assert "checking.py" not in text


@pytest.mark.parametrize(
    "options", [{"dtype": "e2m1"}, {"op": "nvfp4"}, {"op": "matmul"}, {"op": "fp8-cast"}]
)
def test_bytes_and_lists_serve_as_outputs(options):
    case = mxkit.golden(shape=(3, 34), pattern="normal", **options)
    for convert in (np.ndarray.tobytes, np.ndarray.tolist, lambda array: bytearray(array.data)):
        assert mxkit.compare(case, {name: convert(each) for name, each in case.outputs.items()})
        wrong = copies(case)
        wrong["data"].flat[1] ^= 1
        assert not mxkit.compare(case, {name: convert(each) for name, each in wrong.items()})
    assert not mxkit.compare(case, case.outputs | {"data": b""})


def test_a_list_is_never_rounded_or_wrapped_into_a_match():
    case = mxkit.matmul(np.float32([[1.5]]), np.float32([[2]]))
    assert mxkit.compare(case, {"data": [[3.0]], "amax": 3.0})
    assert mxkit.compare(case, {"data": [0x4040], "amax": [3.0]})
    for data, message in (([3.001], "no bf16 value"), ([0x14040], "do not fit in 16 bits")):
        with pytest.raises(mxkit.MxkitError, match=message):
            mxkit.compare(case, {"data": data, "amax": 3.0})


def test_one_element_arrays_serve_as_scalars_and_bytes_as_an_input():
    measured = mxkit.quantize(ONES * 3, op="nvfp4")
    given = mxkit.quantize(
        ONES * 3, op="nvfp4", amax=measured.outputs["amax"], seed=np.array([[7]])
    )
    assert (given.recipe["amax"], given.recipe["seed"]) == (3, 7)
    product = mxkit.matmul(ONES, ONES, alpha=np.float32([0.5]), generate_bias=np.array([False]))
    assert product.outputs["amax"] == 2
    raw = mxkit.quantize(ONES.tobytes(), shape=ONES.shape, in_dtype=np.float32)
    assert np.array_equal(raw.inputs["data"], ONES)
    with pytest.raises(ValueError, match="read-only"):
        raw.inputs["data"][0, 0] = 2


@pytest.mark.parametrize("batch", [(), (2, 3), (2, 1, 3)])
@pytest.mark.parametrize("scaling", ["tensor", "mx", "nvfp4"])
def test_batched_activations_are_the_rows_of_one_product(batch, scaling, tmp_path):
    random = np.random.default_rng(0)
    a, b, c = (
        random.standard_normal(shape, np.float32) for shape in ((*batch, 70), (5, 70), (*batch, 5))
    )
    options = {"scaling": scaling, "beta": 0.5, "out_dtype": "fp32"}
    case = mxkit.matmul(a, b, c=c, **options)
    flat = mxkit.matmul(a.reshape(-1, 70), b, c=c.reshape(-1, 5), **options).outputs["data"]
    assert np.array_equal(case.outputs["data"], flat.reshape(*batch, 5))
    case.save(tmp_path)
    check_kernel(mxkit.Golden.load(tmp_path), pe=2)
    assert mxkit.compare(case, case.outputs, accumulation="any")
    assert "70 products" in mxkit.explain(case, (*(0 for _ in batch), 4))
    check_kernel(mxkit.golden("fp8-dot", a=a, b=b))


@pytest.mark.parametrize(
    ("recipe", "scheme"),
    [
        ({"dtype": "e2m1", "nibble_order": "split"}, None),
        ({"dtype": "e3m2", "scale_layout": "swizzled", "block_size": 64}, "the same"),
        ({"op": "nvfp4", "amax": 5}, {"amax": 5}),
        ({"op": "fp8-cast", "generate_state": True}, None),
    ],
)
def test_one_quantized_type_goes_from_quantisers_and_files_to_the_rest(recipe, scheme, tmp_path):
    values = np.random.default_rng(0).uniform(-2, 2, (2, 3, 70)).astype(np.float32)
    case = mxkit.quantize(values, **recipe)
    found = case.quantized
    if scheme:
        case.save(tmp_path)
        files = (tmp_path / name for name in ("golden.bin", "scale_golden.bin"))
        found = mxkit.read_quantized(
            *files, shape=values.shape, **recipe if scheme == "the same" else scheme
        )
        assert found.scheme == case.quantized.scheme
    assert isinstance(found, mxkit.Quantized) and found.shape == values.shape
    assert np.array_equal(found.codes, case.outputs["data"])
    restored = mxkit.dequantize(found)
    assert (
        np.array_equal(restored, mxkit.dequantize(case)) and np.abs(restored - values).max() < 0.6
    )
    weights = mxkit.quantize(values[0], **recipe).quantized
    product = mxkit.matmul(found, weights, out_dtype="fp32")
    assert np.allclose(product.outputs["data"], restored @ mxkit.dequantize(weights).T, atol=1e-3)
    check_kernel(product)


def test_run_shrink_and_bench_from_python(faulty, tmp_path, caplog):
    few = {"shard": (1, 39), "pe": [1, 4], "vlen": 128, "work_dir": tmp_path / "cases", "jobs": 1}
    with caplog.at_level("INFO", "mxkit"):
        report = mxkit.run(elf=faulty("none"), dtype=ml_dtypes.float8_e4m3fn, **few)
    assert report and [run.pe for run in report.runs] == [1, 4] and "[1/1] pass" in caplog.text
    report = mxkit.run(elf=faulty("scale_rounds_up"), json=tmp_path / "run.json", **few)
    assert not report and report.status == 1 and "the bytes of algo='ceil'" in report.text()
    assert (tmp_path / "run.json").read_text() == report.json()

    small = mxkit.shrink(mxkit.golden(shape=(4, 96)), elf=faulty("scale_rounds_up"))
    assert small.case.inputs["data"].shape == (1, 32) and "scale explains" in small.failure

    need_cycle_model()
    (result,) = mxkit.bench(
        type=SMALL_TYPE, in_dtype="bf16", shape=[4, 256], kernel_only=True
    ).results
    assert 1 < result["cores"]["spacemit-x60"]["kernel"]["cycles"] < 10


@pytest.mark.parametrize(
    ("verbs", "typed", "beside"),
    [
        (["gen"], keywords.GoldenOptions, {"op"}),
        (["exec"], keywords.MachineOptions, {"gdb"}),
        (["compare"], keywords.CompareOptions, set()),
        (["gen", "run"], keywords.RunOptions, set()),
        (["gen", "bench"], keywords.BenchOptions, set()),
    ],
)
def test_every_keyword_has_a_type_and_every_type_an_option(verbs, typed, beside):
    """A convention needs only its entry, so one may go without a type."""
    command = (
        f"import mxkit; groups = [g for verb in {verbs} for g in mxkit.list_options(verb).values()]"
        "; print(*(option.name for group in groups for option in group))"
    )
    options = set(run_ok([sys.executable, "-c", command], cwd=ROOT).split()) - beside
    names = {name.rstrip("_").replace("_", "-") for name in typed.__annotations__}
    assert names - {"type", "json"} <= options <= names | {each.aspect for each in CONVENTIONS}


def test_help_is_short_and_shows_one_operators_options_on_request(cli):
    brief = cli("gen --help", expect=0).out
    assert len(brief.splitlines()) <= 48 and "--alpha" not in brief
    assert "mxkit gen --op nvfp4" in brief and all(each.name in brief for each in BUILT_IN)
    shown = {each.name: cli("gen --help --op", each.name, expect=0).out for each in BUILT_IN}
    assert "--alpha" in shown["matmul"] and "--alpha" not in shown["mx-quant"]
    assert " 1d " in shown["nvfp4"] and " 1d " not in shown["matmul"]
    assert all("--file-format" in each and "discriminate" in each for each in shown.values())
    assert "--amax " in cli("export --op nvfp4 --help", expect=0).out
    assert "there is no operator 'nvfp8'" in cli("gen --op nvfp8 --help", expect=2).err
    for options in mxkit.list_options("gen").values():
        texts = [option.help + str(option.meanings) for option in options]
        assert all(option.help for option in options) and len(set(texts)) == len(texts)


def test_importing_needs_numpy_alone():
    code = (
        "import sys, mxkit; mxkit.golden(shape=(1,), dtype='torch.float8_e5m2'); "
        "print(*sys.modules)"
    )
    assert not {"torch", "jax", "ml_dtypes", "matplotlib", "safetensors"} & set(
        run_ok([sys.executable, "-c", code], cwd=ROOT).split()
    )


def test_every_consumer_agrees_on_a_tensor_scale():
    ones = np.ones((1, 32), np.float32)
    doubled = replace(mxkit.quantize(ones).quantized, tensor_scale=2.0)
    assert mxkit.dequantize(doubled)[0, 0] == 2
    assert mxkit.matmul(doubled, doubled, out_dtype="fp32").outputs["data"][0, 0] == 128
    decoded = mxkit.golden("dequantize", from_=doubled, out_dtype="fp32")
    assert decoded.outputs["data"][0, 0] == 2
    mxkit.assert_matches(decoded, mxkit.run_kernel(decoded))
    nvfp4 = mxkit.quantize(ones, op="nvfp4").quantized
    for refused, message in (
        (lambda: replace(nvfp4, tensor_scale=2.0), "must be 0 unless"),
        (lambda: replace(doubled, scales=doubled.scales[:0]), "`scales` must be an array"),
        (lambda: mxkit.matmul(doubled, mxkit.quantize(ones, block_size=64)), "one block size"),
        (lambda: mxkit.run_kernel(mxkit.quantize(ones), launcher=["true"]), "one string"),
    ):
        with pytest.raises(mxkit.MxkitError, match=message):
            refused()


def test_scales_may_be_given_as_their_values():
    case = mxkit.quantize(np.ones((1, 32), np.float32), scale_layout="dense")
    assert mxkit.compare(case, case.outputs | {"scale": [2.0**-8]})
    assert not mxkit.compare(case, case.outputs | {"scale": [2.0**-7]})
    with pytest.raises(mxkit.MxkitError, match="no e8m0 value"):
        mxkit.compare(case, case.outputs | {"scale": [1.5 * 2.0**-8]})
