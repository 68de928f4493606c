"""Opening models, and using their quantised weights wherever a quantised tensor goes."""

import json
import pickle
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from models import (
    E4M3,
    LAYERS,
    ORIGINAL,
    e2m1_values,
    fixture,
    load,
    save,
    save_model,
    weights,
)
from support import check_kernel

import mxkit

NAME = LAYERS[1]
STORED = {
    "compressed-tensors-mxfp4": {"dtype": "e2m1"},
    "compressed-tensors-mxfp8": {},
    "compressed-tensors-nvfp4": {"op": "nvfp4"},
    "compressed-tensors-fp8-block": {"op": "fp8-tiled"},
    "compressed-tensors-fp8-row": {"op": "fp8-tiled", "tile": "1x0"},
    "modelopt-mxfp4": {},
    "modelopt-nvfp4": {"op": "nvfp4"},
}
"""The options that each file was made with, beside its preset."""


def decoded(tensors, name=NAME):
    """By the producers' own formulas."""
    codes, scales = tensors.get(f"{name}_packed", tensors.get(name)), tensors[f"{name}_scale"]
    values = e2m1_values(codes) if codes.dtype == np.uint8 else codes.astype(np.float32)
    if scales.dtype == np.uint8:
        scales = scales.view(ml_dtypes.float8_e8m0fnu)
    factors = scales.astype(np.float32) / tensors.get(f"{name}_global_scale", np.float32(1))
    factors *= tensors.get(f"{name}_scale_2", np.float32(1))
    return values * factors.repeat(values.shape[1] // factors.shape[1], axis=1)


def same_bits(found, expected):
    return found.shape == expected.shape and found.tobytes() == expected.tobytes()


def write_gguf(path, kind, data):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(["a", "bc"])
    writer.add_tensor("blk.0.ffn_up.weight", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("name", STORED)
def test_a_weight_is_decoded_multiplied_and_compared_by_its_name_alone(cli, name):
    source, expected = f"{fixture(name)}:{NAME}", decoded(load(fixture(name)))
    assert same_bits(mxkit.dequantize(source), expected)
    for option in ("--from", "--input"):
        cli("gen --op dequantize --out-dtype fp32 -o values", option, source, expect=0)
        assert Path("values/golden.bin").read_bytes() == expected.tobytes()

    a = weights(3, 256, dtype=np.float32)
    for option in ("b", "b_from"):
        product = mxkit.golden("matmul", a=a, a_dtype="fp32", out_dtype="fp32", **{option: source})
        np.testing.assert_allclose(product.outputs["data"], a @ expected.T, atol=1e-5)
    both = mxkit.matmul(source, source, out_dtype="fp32").outputs["data"]
    np.testing.assert_allclose(both, expected @ expected.T, atol=1e-4)

    preset = "modelopt" if name.startswith("modelopt") else "compressed-tensors"
    theirs = mxkit.quantize(f"{ORIGINAL}:{NAME}", preset=preset, **STORED[name])
    theirs.save("case")
    assert "MATCH" in cli("compare case --actual", source, expect=0).out
    assert mxkit.compare(theirs, mxkit.read_quantized(source))
    usual = STORED[name] | ({"dtype": "e2m1"} if name.endswith("mxfp4") else {})
    ours = mxkit.quantize(f"{ORIGINAL}:{NAME}", **usual)
    assert not mxkit.compare(ours, {"data": source})
    changes = mxkit.identify(ours, {"data": source})[0]
    assert mxkit.compare(mxkit.quantize(f"{ORIGINAL}:{NAME}", **usual | changes), {"data": source})


def test_the_kernels_take_a_checkpoints_weights():
    source = f"{fixture('modelopt-nvfp4')}:{NAME}"
    check_kernel(mxkit.golden("dequantize", from_=source))
    check_kernel(mxkit.matmul(weights(2, 256), source))
    report = mxkit.run(op="matmul", b=source, shape=(3, 24, 256), pe=1)
    assert report and "MATMUL_NVFP4" in report.text()


def test_a_stored_tensor_scale_is_never_ignored_in_silence(cli):
    path = fixture("modelopt-nvfp4")
    tensors, apart = load(path), f"{path}:{NAME} --scales {path}:{NAME}_scale"
    for more in ("", "--scaling nvfp4 --scale-layout dense"):
        cli(f"gen --op dequantize --out-dtype fp32 --input {apart} {more} -o c", expect=0)
        assert Path("c/golden.bin").read_bytes() == decoded(tensors).tobytes()
    said = cli(f"gen --op dequantize --input {path}:{NAME} --amax 3 -o c", expect=0).err
    assert "--amax replaces the tensor scale" in said
    codes = {"b": f"{path}:{NAME}", "b_scales": f"{path}:{NAME}_scale", "shape": (2, 24, 256)}
    assert mxkit.golden("matmul", **codes).recipe["scale_b"] == tensors[f"{NAME}_scale_2"]
    with pytest.warns(match="`scale_b` replaces"):
        replaced = mxkit.golden("matmul", b=codes["b"], shape=codes["shape"], scale_b=2)
    assert replaced.recipe["scale_b"] == 2
    assert "hold no tensor scale" in cli(f"gen --op pack --from {path}:{NAME} -o p", expect=0).err

    cli(f"gen --op nvfp4 --preset modelopt --input {ORIGINAL}:{NAME} --amax none -o q", expect=0)
    one_by_one = f"compare q --actual {apart.replace('scales ', 'actual scale=')}"
    assert "tensor_scale (1 fp32): 1 of 1" in cli(one_by_one, expect=1).out
    cli(f"gen --op nvfp4 --preset modelopt --input {ORIGINAL}:{NAME} -o q", expect=0)
    save("doubled", tensors | {f"{NAME}_scale_2": np.asarray(tensors[f"{NAME}_scale_2"] * 2)})
    assert (
        "tensor_scale (1 fp32): 1 of 1" in cli(f"compare q --actual doubled:{NAME}", expect=1).out
    )
    cli(f"identify q --actual doubled:{NAME}", expect=1)


def test_identify_finds_a_tensor_scale_that_is_another_tensors():
    values = weights(64, 256)
    theirs = mxkit.quantize(values, op="nvfp4", preset="compressed-tensors", tensor_divisor=1000)
    found = mxkit.identify(mxkit.quantize(values, op="nvfp4"), theirs.quantized)[0]
    assert found == {"arithmetic": "compressed-tensors", "tensor_divisor": 1000}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--op dequantize --input {w} --dtype e5m2", "contradicts"),
        ("--op dequantize --input {w} --shape 12x512", "contradicts"),
        ("--op matmul --shape 1x24x256 --b {w} --scaling nvfp4", "contradicts"),
        ("--op dequantize --from {w}x", "has no tensor"),
        ("--op dequantize --from {w}[0]", "has no experts"),
        ("--op dequantize --from {file}", "holds 3 tensors"),
        (f"--op dequantize --from {ORIGINAL}:{NAME}", "is not quantised"),
        ("--op dequantize --from gone.safetensors:w", "no such file"),
        ("--op dequantize --shape 2x32 --nibble-order split", "given apart, with --scales"),
    ],
)
def test_what_contradicts_the_file_is_refused(cli, words, said):
    file = fixture("compressed-tensors-mxfp8")
    assert said in cli("gen -o c", words.format(w=f"{file}:{NAME}", file=file), expect=2).err


def test_shards_indices_directories_and_the_hubs_cache_are_one_model(tmp_path):
    tensors = load(fixture("compressed-tensors-nvfp4"))
    model = save_model(tmp_path / "cache/snapshots/abc", dict(sorted(tensors.items())), shards=3)
    index = model / "model.safetensors.index.json"
    shard = model / json.loads(index.read_text())["weight_map"][f"{NAME}_packed"]
    for path in (model, index, shard, tmp_path / "cache"):
        assert same_bits(mxkit.dequantize(f"{path}:{NAME}"), decoded(tensors))
        assert mxkit.audit(path, ORIGINAL, jobs=1)
    shard.unlink()
    with pytest.raises(mxkit.MxkitError, match=shard.name):
        mxkit.audit(model)


def test_a_missing_shard_is_noticed_without_an_index(cli):
    save_model("m", load(fixture("modelopt-mxfp4")), shards=3)
    Path("m/model.safetensors.index.json").unlink()
    cli("audit m", expect=0)
    Path("m/model-00002-of-00003.safetensors").unlink()
    assert "lacks the shard model-00002-of-00003" in cli("audit m", expect=2).err
    # gpt-oss numbers its three shards from 0 to 2, of 2.
    for old, new in ((1, 0), (3, 1)):
        Path(f"m/model-{old:05}-of-00003.safetensors").rename(
            f"m/model-{new:05}-of-00002.safetensors"
        )
    assert "lacks the shard model-00002-of-00002" in cli("audit m", expect=2).err


@pytest.mark.parametrize("leaf", ["scale", "scale_weight", "qscale_weight"])
def test_a_scale_that_is_named_after_the_module_is_applied(tmp_path, leaf):
    codes = (weights(8, 32) * 100).astype(E4M3)
    tensors = {"w.weight": codes, f"w.{leaf}": np.float32([0.25]), "w.input_scale": np.float32([9])}
    model = save_model(tmp_path, tensors, shards=2)
    for path in (model, model / "model-00001-of-00002.safetensors"):
        assert same_bits(mxkit.dequantize(f"{path}:w.weight"), codes.astype(np.float32) / 4)


@pytest.mark.parametrize(
    ("name", "dtype", "scale"),
    [
        ("w.weight", E4M3, "w.dequant_scale"),
        ("w.weight", E4M3, "w.weight_s"),
        ("w.weight", E4M3, "w.weight_factor"),
        ("w.weight", E4M3, "w.weight_output_scale"),
        ("w.weight", E4M3, "w.quantizer.scale"),
        ("w.codes", E4M3, "w.scale_of_them"),
        ("w.weight._data", E4M3, "w.weight._scale"),
        ("w.weight", np.uint32, "w.scales"),
        ("w.weight", np.uint8, "w.weight.absmax"),
        ("w.weight", np.int8, "w.SCB"),
        ("w.up_proj", E4M3, "w.up_proj_weight_scale"),
    ],
)
def test_a_scale_that_mxkit_cannot_read_is_not_ignored(cli, name, dtype, scale):
    save("m", {name: np.ones((4, 32), dtype), scale: np.float32([2])})
    assert "NOT CHECKED: 1 unchecked" in cli("audit m", expect=1).out
    for words in ("export m -o out", f"gen --op dequantize --from m:{name} -o c"):
        assert f"with the scale {scale}" in cli(words, expect=2).err


@pytest.mark.parametrize("shape", [(16, 1), (1, 16)])
def test_a_square_matrix_may_have_scales_by_row_or_by_column(tmp_path, shape):
    codes, scales = (weights(16, 16) * 100).astype(E4M3), np.arange(1, 17, dtype=np.float32)
    path = save(tmp_path / "m", {"w.weight": codes, "w.weight_scale": scales.reshape(shape)})
    assert same_bits(mxkit.dequantize(path), codes.astype(np.float32) * scales.reshape(shape))


def test_doubles_are_read(tmp_path):
    values = weights(2, 32, dtype=np.float32)
    path = save(tmp_path / "m.safetensors", {"w": values.astype(float)})
    assert same_bits(mxkit.quantize(path, in_dtype="fp32").inputs["data"], values)


def test_another_format_than_the_cases_is_named(cli):
    cli(f"gen --dtype e5m2 --input {ORIGINAL}:{NAME} -o c", expect=0)
    said = cli(f"compare c --actual {fixture('compressed-tensors-mxfp8')}:{NAME}", expect=2).err
    assert "is 24x256 mx e4m3" in said and "makes 24x256 mx e5m2" in said
    assert "for the whole model" in cli(f"audit {ORIGINAL}:{NAME}", expect=2).err


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"quantization": "fp8"}, ""),
        ({"quantization_config": [1]}, "quantization_config is not an object"),
        ({"quantization_config": {"weight_block_size": [1, 2, 3]}}, "a tile has two sizes"),
    ],
)
def test_odd_configurations(cli, config, said):
    save_model("m", {"w": weights(2, 32)}, **config)
    assert said in cli("audit m", expect=2 if said else 1).err


def test_deepseeks_scales_multiply_and_its_configuration_gives_the_tile(tmp_path):
    codes, scales = weights(100, 96).astype(E4M3), np.float32([[1, 2], [3, 5]])
    tensors = {"w.weight": codes, "w.weight_scale_inv": scales}
    for size in (64, 80):
        config = {"quant_method": "fp8", "weight_block_size": [size, size]}
        model = save_model(tmp_path / str(size), tensors, quantization_config=config)
        factors = np.kron(scales, np.ones((size, size), np.float32))[:100, :96]
        assert same_bits(mxkit.dequantize(f"{model}:w.weight"), codes.astype(np.float32) * factors)
    config["weight_block_size"] = [32, 32]
    report = mxkit.audit(save_model(tmp_path / "32", tensors, quantization_config=config))
    assert not report and "which needs 4x3" in report.text()


def test_one_scale_for_the_tensor_is_a_per_tensor_operand(tmp_path):
    codes = (weights(8, 32) * 100).astype(E4M3)
    path = save(tmp_path / "m", {"w.weight": codes, "w.weight_scale": np.float32([0.3])})
    expected = codes.astype(np.float32) * np.float32(0.3)
    case = mxkit.golden("dequantize", from_=path, out_dtype="fp32")
    assert same_bits(case.outputs["data"], expected)
    recipe = mxkit.matmul(weights(2, 32), f"{path}:w.weight").recipe
    assert (recipe["scaling"], recipe["scale_b"]) == ("tensor", np.float32(0.3))


def test_one_expert_or_all(tmp_path):
    random = np.random.default_rng(0)
    blocks = random.integers(256, size=(3, 5, 2, 16), dtype=np.uint8)
    scales = random.integers(120, 130, size=(3, 5, 2), dtype=np.uint8)
    path = save(tmp_path / "m", {"up_proj_blocks": blocks, "up_proj_scales": scales})
    expected = np.ldexp(e2m1_values(blocks), scales[..., None].astype(int) - 127).reshape(3, 5, 64)
    assert same_bits(mxkit.dequantize(f"{path}:up_proj"), expected)
    assert same_bits(mxkit.dequantize(f"{path}:up_proj[2]"), expected[2])
    assert mxkit.matmul(weights(1, 64), f"{path}:up_proj[1]").outputs["data"].shape == (1, 5)
    with pytest.raises(mxkit.MxkitError, match="has 3 experts"):
        mxkit.dequantize(f"{path}:up_proj[3]")


def test_packed_fp6(cli):
    case = mxkit.quantize(weights(4, 64), dtype="e2m3", scale_layout="dense")
    words = (case.outputs["data"].reshape(-1, 4).astype("<u4") << [0, 6, 12, 18]).sum(axis=1)
    packed = words.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3].reshape(4, 48)
    save("m", {"w.weight_packed": packed, "w.weight_scale": case.outputs["scale"]})
    assert "give --stored-dtype e2m3 or e3m2" in cli("audit m", expect=2).err
    assert same_bits(mxkit.dequantize("m", stored_dtype="e2m3"), mxkit.dequantize(case))
    assert mxkit.compare(case, case.outputs | {"data": packed})


@pytest.mark.parametrize("order", ["high-first", "split"])
def test_codes_may_come_in_another_nibble_order(order):
    ours, theirs = (
        mxkit.quantize(weights(4, 70), dtype="e2m1", nibble_order=each)
        for each in ("low-first", order)
    )
    codes, scales = theirs.outputs.values()
    found = mxkit.read_quantized(codes, scales, dtype="e2m1", shape=(4, 70), nibble_order=order)
    assert same_bits(found.codes, ours.outputs["data"])
    options = {"scaling": "mx", "b_dtype": "e2m1", "nibble_order": order}
    product = mxkit.matmul(weights(1, 70), codes, b_scales=scales, **options)
    assert same_bits(product.inputs["b"], ours.outputs["data"])


def test_amds_shuffled_scales():
    values = weights(300, 9 * 32) * np.ldexp(1.0, np.arange(9 * 32) // 32).astype(np.float32)
    dense, shuffled = (
        mxkit.quantize(values, dtype="e2m1", scale_layout=each) for each in ("dense", "shuffled")
    )
    padded = np.pad(dense.outputs["scale"], ((0, 212), (0, 7))).reshape(16, 2, 16, 2, 2, 4)
    assert shuffled.outputs["scale"].tobytes() == padded.transpose(0, 3, 5, 2, 4, 1).tobytes()
    assert same_bits(mxkit.dequantize(shuffled), mxkit.dequantize(dense))


@pytest.mark.parametrize(("kind", "width", "scales"), [("MXFP4", 17, 1), ("NVFP4", 36, 4)])
def test_gguf_blocks_decode_as_the_gguf_package_has_them(tmp_path, kind, width, scales):
    kind, random = gguf.GGMLQuantizationType[kind], np.random.default_rng(0)
    blocks = random.integers(256, size=(6, 2, width), dtype=np.uint8)
    blocks[..., :scales] = random.integers(1, 127, size=(6, 2, scales))
    path = write_gguf(tmp_path / "m.gguf", kind, blocks.reshape(6, -1))
    assert np.array_equal(mxkit.dequantize(path), gguf.dequantize(blocks.reshape(6, -1), kind))


def test_a_gguf_type_that_mxkit_lacks_is_unchecked_and_not_exported(cli):
    kind = gguf.GGMLQuantizationType.Q8_0
    write_gguf("m.gguf", kind, gguf.quantize(weights(2, 32, dtype=np.float32), kind))
    assert "does not read Q8_0" in cli("audit m.gguf", expect=1).out
    assert "does not read Q8_0" in cli("export m.gguf -o out", expect=2).err


@pytest.mark.parametrize("name", ["modelopt-nvfp4", "ggml-mxfp4"])
@pytest.mark.parametrize("verb", ["audit", "survey", "export -o out"])
def test_a_truncated_file_cannot_be_used(cli, name, verb):
    data, path = fixture(name).read_bytes(), Path(fixture(name).name)
    for size in (0, 3, 20, 200, len(data) // 2, len(data) - 40):
        path.write_bytes(data[:size])
        assert path.name in cli(verb, path, expect=2).err
    assert "truncated" in cli(verb, path, expect=2).err and not Path("out").exists()


@pytest.mark.parametrize("name", ["modelopt-nvfp4", "ggml-mxfp4"])
def test_no_damage_to_a_header_gives_a_traceback(cli, name):
    random, path = np.random.default_rng(0), Path(fixture(name).name)
    for _ in range(40):
        data = bytearray(fixture(name).read_bytes())
        data[random.integers(320)] = random.choice([0, 1, 0x31, 0x39, 0xFF])
        path.write_bytes(data)
        assert cli("audit -j1", path).status in (0, 1, 2)


def test_nothing_is_unpickled_and_no_index_leaves_its_directory(cli):
    Path("model").mkdir()
    Path("model/pytorch_model.bin").write_bytes(pickle.dumps([1]))
    for path in ("model", "model/pytorch_model.bin"):
        assert "unpickles nothing" in cli("audit", path, expect=2).err
    save("outside.safetensors", {"w": weights(2, 32)})
    index = {"weight_map": {"w": "../outside.safetensors"}}
    Path("model/model.safetensors.index.json").write_text(json.dumps(index))
    assert "outside" in cli("survey model", expect=2).err
