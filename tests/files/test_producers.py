"""Reading each producer's files, and refusing what a file does not settle."""

import json

import ml_dtypes
import numpy as np
import pytest
from models import E4M3, LLAMA, config_of, load, save, save_model, weights
from quantized import as_fp8, as_modelopt_nvfp4, as_mxfp4, faults, verdicts

import mxkit

ORIGINAL = LLAMA / "original"
FOLDERS = sorted(each.name for each in LLAMA.glob("*-*"))
LAYER = "model.layers.0"
DOWN = f"{LAYER}.mlp.down_proj.weight"
REAL_FAULTS = {
    "torchao-fp8_row": [("not-finite", DOWN)],
    "quark-nvfp4_f2f": [
        ("fused-scales", f"{LAYER}.mlp.gate_proj.weight"),
        ("fused-scales", f"{LAYER}.self_attn.q_proj.weight"),
    ],
}
ONE = np.array(1, np.float32)


def tensors_of(folder):
    return load(LLAMA / folder / "model.safetensors")


def same_values(one, other):
    return np.array_equal(*map(mxkit.dequantize, (one, other)), equal_nan=True)


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_tensor_is_exact_under_its_producers_preset(folder):
    report = mxkit.audit(LLAMA / folder, ORIGINAL, jobs=1)
    assert len(report.tensors) >= 7 and set(verdicts(report)) == {"exact"}
    presets = json.loads(report.json())["summary"]["presets"]
    assert any(each.startswith(folder.split("-")[0]) for each in presets)
    assert faults(report) == REAL_FAULTS.get(folder, [])
    assert all(name in report.text() for _, name in faults(report))
    assert report.passed == mxkit.audit(LLAMA / folder, jobs=1).passed == (not report.faults)


@pytest.mark.parametrize("path", sorted(LLAMA.glob("*/decoded.npz")), ids=lambda p: p.parent.name)
def test_a_matrix_decodes_to_its_producers_own_values(path):
    expected, found = np.load(path)[DOWN], mxkit.dequantize(f"{path.parent}:{DOWN}")
    assert np.array_equal(np.isnan(found), np.isnan(expected))
    assert np.nan_to_num(found).tobytes() == np.nan_to_num(expected).tobytes()


@pytest.mark.parametrize(
    ("folder", "options"),
    [
        ("quark-mxfp4", {"preset": "quark"}),
        ("quark-nvfp4", {"preset": "quark", "op": "nvfp4"}),
        ("quark-nvfp4_f2f", {"preset": "quark-f2f", "op": "nvfp4"}),
        ("quark-fp8_row", {"preset": "quark", "op": "fp8-tiled"}),
        ("quark-fp8_row_f2f", {"preset": "quark-f2f", "op": "fp8-tiled"}),
        ("torchao-mxfp4", {"preset": "torchao-rceil", "dtype": "e2m1"}),
        ("torchao-nvfp4", {"preset": "torchao", "op": "nvfp4", "scale_layout": "swizzled"}),
        ("torchao-fp8_row", {"preset": "torchao", "op": "fp8-tiled"}),
        ("mlx-mxfp4", {"preset": "mlx", "dtype": "e2m1"}),
        ("mlx-mxfp8", {"preset": "mlx"}),
        ("mlx-nvfp4", {"preset": "mlx", "op": "nvfp4"}),
        ("comfyui-mxfp8", {"preset": "comfyui"}),
        ("comfyui-nvfp4", {"preset": "comfyui", "op": "nvfp4"}),
        ("comfyui-fp8", {"preset": "comfyui", "op": "fp8-tiled"}),
    ],
    ids=str,
)
def test_a_preset_gives_the_bytes_of_the_file(folder, options):
    case, module = mxkit.quantize(f"{ORIGINAL}:{DOWN}", **options), DOWN.removesuffix("weight")
    stored = {name.removeprefix(module): each for name, each in tensors_of(folder).items()}
    for output, names in (
        ("data", ("weight", "_weight_qdata")),
        ("scale", ("weight_scale", "_weight_scale", "scales")),
    ):
        assert (
            case.outputs[output].tobytes()
            == next(stored[n] for n in names if n in stored).tobytes()
        )
    assert mxkit.compare(case, {"data": f"{LLAMA / folder}:{DOWN}"})


@pytest.mark.parametrize("folder", FOLDERS)
def test_an_export_keeps_the_values(tmp_path, folder):
    refusal = (
        "FP8 only" if "amdfp4" in folder else "damaged" if folder == "torchao-fp8_row" else None
    )
    if refusal:
        with pytest.raises(mxkit.MxkitError, match=refusal):
            mxkit.export(LLAMA / folder, tmp_path, jobs=1)
        assert not list(tmp_path.iterdir())
        return
    export = mxkit.export(LLAMA / folder, tmp_path, jobs=1)
    assert same_values(f"{export.blob}:{DOWN}", f"{LLAMA / folder}:{DOWN}")
    assert mxkit.audit(export.blob, LLAMA / folder, jobs=1)


@pytest.mark.parametrize("folder", ["mlx-mxfp4", "mlx-mxfp8", "mlx-nvfp4", "torchao-nvfp4"])
def test_names_and_shapes_settle_a_file_that_has_lost_its_description(tmp_path, folder):
    assert mxkit.audit(save(tmp_path / "m", tensors_of(folder)), ORIGINAL, jobs=1)


def test_fp6_without_its_configuration_needs_its_format(cli):
    save("m", tensors_of("quark-mxfp6_e3m2"))
    for words in ("audit m", "export m -o out", f"gen --op dequantize --from m:{DOWN} -o c"):
        assert "give --stored-dtype e2m3 or e3m2" in cli(words, expect=2).err
        cli(words, "--stored-dtype e3m2", expect=0)
    assert same_values(f"out:{DOWN}", f"{LLAMA}/quark-mxfp6_e3m2:{DOWN}")
    cli("audit m --stored-dtype e2m3 --original", ORIGINAL, expect=1)


def comfy_list(tensors, kind):
    layers = {
        n.removesuffix(".weight_scale"): {"format": kind} for n in tensors if n.endswith("_scale")
    }
    return {"_quantization_metadata": json.dumps({"format_version": "1.0", "layers": layers})}


def test_comfyuis_list_of_layers_does_not_settle_what_modelopt_may_have_written(cli):
    tensors = {n: e for n, e in tensors_of("comfyui-nvfp4").items() if "comfy_quant" not in n}
    save("m", tensors, comfy_list(tensors, "nvfp4"))
    said = cli("audit m", expect=2).err
    assert "--stored-nibble-order high-first or low-first" in said and "layout" not in said
    cli("audit m --stored-nibble-order high-first --original", ORIGINAL, expect=0)
    one = {name: each for name, each in tensors_of("comfyui-mxfp8").items() if "down_proj" in name}
    save("m", one, comfy_list(one, "mxfp8"))
    assert "--stored-scale-layout swizzled or dense" in cli("export m -o out", expect=2).err
    found = mxkit.dequantize(f"m:{DOWN}", stored_scale_layout="swizzled")
    assert np.array_equal(found, np.load(LLAMA / "comfyui-mxfp8/decoded.npz")[DOWN])


def test_modelopts_single_file_has_its_own_nibble_order_and_either_layout(cli):
    values = weights(128, 64)
    tensors = as_modelopt_nvfp4("l.weight", values)
    config = json.dumps({"quant_algo": "W4A16_NVFP4", "quant_method": "modelopt"})
    save("m", tensors, comfy_list(tensors, "nvfp4") | {"quantization_config": config})
    said = cli("audit m", expect=2).err
    assert "--stored-scale-layout" in said and "nibble" not in said
    cli("audit m --stored-scale-layout dense --original", save("o", {"l.weight": values}), expect=0)


def test_swizzled_scales_without_a_marker_are_not_called_damaged(cli):
    save("m", {n: e for n, e in tensors_of("comfyui-nvfp4").items() if "comfy_quant" not in n})
    assert "--stored-scale-layout swizzled" in cli("audit m", expect=2).err
    given = "--stored-scale-layout swizzled --stored-nibble-order high-first --unfused"
    cli("audit m --original", ORIGINAL, given, expect=0)


@pytest.mark.parametrize(("shape", "tile"), [((100, 96), "80x80"), ((64, 256), "1x36")])
def test_a_tile_that_is_not_a_usual_one_must_be_given(cli, shape, tile):
    values = weights(*shape)
    save("m", as_fp8("l.weight", values, tile))
    for words in ("audit m", "export m -o out", "gen --op dequantize --from m -o c"):
        assert "give --stored-tile" in cli(words, expect=2).err
    cli("audit m --stored-tile", tile, "--original", save("o", {"l.weight": values}), expect=0)


def test_scales_that_fit_two_usual_tiles_are_refused(cli):
    save("m", {"l.weight": np.ones((2, 256), E4M3), "l.weight_scale": np.float32([1, 2])})
    assert "--stored-tile 1x256 or 2x128" in cli("audit m", expect=2).err
    assert mxkit.dequantize("m", stored_tile="128x128")[0, 128] == 2


def test_quarks_overrides_give_each_layer_its_format(tmp_path):
    config, tensors = config_of(LLAMA / "quark-mxfp4"), tensors_of("quark-mxfp4")
    for folder, pattern, part in (
        ("quark-mxfp6_e3m2", "*self_attn*", "self_attn"),
        ("quark-fp8_row", DOWN.removesuffix(".weight"), "down_proj"),
    ):
        own = config_of(LLAMA / folder)["quantization_config"]["global_quant_config"]
        config["quantization_config"]["layer_quant_config"][pattern] = own
        tensors |= {name: each for name, each in tensors_of(folder).items() if part in name}
    report = mxkit.audit(save_model(tmp_path, tensors, **config), ORIGINAL, jobs=1)
    assert report
    assert {each["format"] for each in report.tensors} == {"MX e2m1", "MX e3m2", "e4m3 by row"}


def test_mlxs_overrides_give_each_layer_its_format(tmp_path):
    config, tensors = config_of(LLAMA / "mlx-mxfp4"), tensors_of("mlx-mxfp4")
    config["quantization"]["lm_head"] = {"mode": "mxfp8", "bits": 8, "group_size": 32}
    tensors |= {name: each for name, each in tensors_of("mlx-mxfp8").items() if "lm_head" in name}
    assert mxkit.audit(save_model(tmp_path, tensors, **config), ORIGINAL, jobs=1)


def test_modelopts_mixed_precision(tmp_path):
    original = {f"{name}.weight": weights(32, 64, seed=at) for at, name in enumerate("abcd")}
    mx = mxkit.quantize(original["c.weight"], preset="modelopt", dtype="e4m3").outputs
    tensors = as_modelopt_nvfp4("a.weight", original["a.weight"])
    tensors |= as_fp8("b.weight", original["b.weight"]) | as_fp8(
        "d.weight", original["d.weight"], "1x0"
    )
    tensors |= {"c.weight": mx["data"].view(E4M3), "c.weight_scale": mx["scale"]}
    tensors |= {"a.input_scale": ONE, "b.input_scale": ONE}
    algorithms = "NVFP4", "FP8", "MXFP8", "FP8_PER_CHANNEL_PER_TOKEN"
    layers = {name: {"quant_algo": each} for name, each in zip("abcd", algorithms, strict=True)}
    section = {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}
    static = {"type": "float", "num_bits": 8, "dynamic": False}
    groups = {"group_0": {"weights": static, "input_activations": static, "targets": ["b", "d"]}}
    config = section | {"quant_method": "modelopt", "config_groups": groups}
    original = save(tmp_path / "o", original)
    assert mxkit.audit(save_model(tmp_path / "m", tensors, quantization_config=config), original)
    del tensors["b.input_scale"]
    older = save_model(tmp_path / "older", tensors)
    (older / "hf_quant_config.json").write_text(json.dumps({"quantization": section}))
    assert faults(mxkit.audit(older, original)) == [("activation-scale", "b.input_scale")]


@pytest.mark.parametrize("experts", ["fp4", "nvfp4"])
def test_deepseek_v4(tmp_path, experts):
    expert, dense = "layers.0.ffn.experts.0.w2.weight", "layers.0.attn.wo.weight"
    values, codes = weights(64, 256), (weights(130, 256) * 100).astype(E4M3)
    powers = np.ldexp(np.float32(1), [[-3, 2], [0, 5]])
    tensors = {dense: codes, "layers.0.attn.wo.scale": powers.astype(ml_dtypes.float8_e8m0fnu)}
    section = {"quant_method": "fp8", "scale_fmt": "ue8m0", "weight_block_size": [128, 128]}
    if experts == "fp4":
        packed, scales = as_mxfp4("", values).values()
        scales = scales.view(ml_dtypes.float8_e8m0fnu)
        tensors |= {expert: packed.view(np.int8), expert.replace("weight", "scale"): scales}
        case = mxkit.quantize(values, dtype="e2m1")
    else:
        tensors |= as_modelopt_nvfp4(expert, values) | {
            expert.replace("weight", "input_scale"): ONE
        }
        section |= {"quant_algo": "MIXED_PRECISION", "moe_quant_algo": "NVFP4"}
        case = mxkit.quantize(values, op="nvfp4", preset="modelopt")
    model = save_model(tmp_path / "m", tensors, expert_dtype="fp4", quantization_config=section)
    assert mxkit.audit(model) and mxkit.export(model, tmp_path / "out")
    expected = codes.astype(np.float32) * np.kron(powers, np.ones((128, 128), np.float32))[:130]
    for path in (model, tmp_path / "out"):
        assert same_values(f"{path}:{expert}", case)
        assert np.array_equal(mxkit.dequantize(f"{path}:{dense}"), expected)


def test_a_group_size_of_minus_one_is_a_row(tmp_path):
    values = weights(8, 64)
    group = {"targets": ["Linear"], "weights": {"type": "float", "num_bits": 8, "group_size": -1}}
    config = {"quant_method": "compressed-tensors", "config_groups": {"g": group}}
    model = save_model(
        tmp_path / "m", as_fp8("l.weight", values, "1x0"), quantization_config=config
    )
    assert mxkit.audit(model, save(tmp_path / "o", {"l.weight": values}))


@pytest.mark.parametrize(
    ("pattern", "fits"),
    [
        (r"layers\.12\.experts\.3\.w1$", True),
        (r".*layers.12.experts.*", True),
        (r".*experts.3.w", True),
        (r"layers.1.*", True),
        (r"layers\.(7\.a|12\.e)", True),
        (r"layers\.1\.experts", False),
        (r"layers.12.experts.4.w1", False),
    ],
)
def test_a_pattern_picks_its_layers_whether_or_not_it_spells_their_numbers(tmp_path, pattern, fits):
    config = integers(128)
    config["config_groups"]["g"]["targets"] = [f"re:{pattern}"]
    tensors = as_fp8("layers.12.experts.3.w1.weight", weights(4, 32))
    assert mxkit.audit(save_model(tmp_path, tensors, quantization_config=config)).passed != fits


def integers(size):
    group = {"targets": ["Linear"], "weights": {"type": "int", "num_bits": 4, "group_size": size}}
    return {"quant_method": "compressed-tensors", "config_groups": {"g": group}}


BYTES, WORDS = np.ones((8, 64), np.uint8), np.ones((8, 16), np.int32)
UNREAD = {
    "weights.type 'int'": (
        integers(128),
        {"weight": np.ones((8, 128), np.int8), "weight_scale": np.ones((8, 1), E4M3)},
    ),
    "compressed-tensors's weights": (
        integers(-1),
        {"weight_packed": WORDS, "weight_scale": weights(8, 1), "weight_shape": np.int64([8, 128])},
    ),
    "quant_algo 'W4A8_AWQ'": (
        {"quant_method": "modelopt", "quant_algo": "W4A8_AWQ"},
        {"weight": BYTES, "weight_scale": weights(8, 1), "weight_scale_2": ONE},
    ),
    "quant_method 'gptq'": (
        {"quant_method": "gptq", "bits": 4, "group_size": 128},
        {"qweight": WORDS, "qzeros": WORDS[:1], "scales": weights(1, 8), "g_idx": WORDS[0]},
    ),
    "quant_method 'new'": (
        {"quant_method": "new"},
        {"weight": BYTES, "weight_scale": BYTES[:, :4]},
    ),
    "mode 'affine'": (
        {"bits": 4, "group_size": 64},
        {"weight": WORDS.view(np.uint32), "scales": weights(8, 2), "biases": weights(8, 2)},
    ),
    "format 'int8_tensorwise'": (
        {},
        {
            "weight": np.ones((8, 128), np.int8),
            "weight_scale": ONE,
            "comfy_quant": np.frombuffer(b'{"format": "int8_tensorwise"}', np.uint8),
        },
    ),
    "'fbgemm_fp8'": (
        {"quant_method": "fbgemm_fp8"},
        {"down_proj": np.ones((2, 8, 8), E4M3), "down_proj_scale": np.ones((2, 8, 1), np.float32)},
    ),
    "no configuration says": ({}, {"weight": BYTES, "weight_scale": BYTES[:, :8]}),
    "floats with the scale": ({}, {"weight": weights(8, 128), "weight_scale": ONE}),
    "with the scale l.weight_zero_point": (
        {},
        as_fp8("weight", weights(8, 128)) | {"weight_zero_point": ONE},
    ),
}


@pytest.mark.parametrize("said", UNREAD)
def test_what_mxkit_cannot_read_is_not_called_damaged_and_does_not_pass(cli, said):
    config, parts = UNREAD[said]
    save_model("m", {f"l.{name}": each for name, each in parts.items()}, quantization_config=config)
    save("o", {"l.down_proj" if "down_proj" in parts else "l.weight": weights(8, 128)})
    for words in ("audit m", "audit m --original o"):
        shown = cli(words, expect=1).out
        assert said in shown and "1 unchecked; 0 not quantised" in shown
        assert "damage" not in shown.lower() and "fault" not in shown
    assert said in cli("export m -o out", expect=2).err


@pytest.mark.parametrize("folder", ["quark-nvfp4", "torchao-nvfp4", "mlx-nvfp4", "comfyui-nvfp4"])
def test_a_weight_that_lacks_any_one_of_its_tensors_does_not_pass(tmp_path, folder):
    tensors, path = tensors_of(folder), LLAMA / folder
    config = config_of(path) if (path / "config.json").exists() else {}
    start = (path / "model.safetensors").read_bytes()
    metadata = json.loads(start[8 : 8 + int.from_bytes(start[:8], "little")]).get("__metadata__")
    for name in (each for each in tensors if "down_proj" in each and "comfy_quant" not in each):
        save_model(tmp_path, {}, **config)
        save(
            tmp_path / "model.safetensors",
            {n: e for n, e in tensors.items() if n != name},
            metadata,
        )
        assert "DAMAGED" in mxkit.audit(tmp_path, jobs=1).text(), name


@pytest.mark.parametrize("folder", ["quark-nvfp4", "torchao-mxfp4", "mlx-mxfp4"])
def test_no_odd_value_in_a_configuration_gives_a_traceback(cli, folder):
    def places(holder):
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            yield holder, key
            yield from places(holder[key]) if isinstance(holder[key], dict | list) else ()

    config, random = config_of(LLAMA / folder), np.random.default_rng(0)
    tensors = {name: each for name, each in tensors_of(folder).items() if "k_proj" in name}
    for holder, key in list(places(config)):
        before, odd = holder[key], [None, -1, 0, "x", [], [1], {}, {"a": 1}, True, 2**70]
        holder[key] = odd[random.integers(len(odd))]
        save_model("m", tensors, **config)
        assert "bug in mxkit" not in cli("audit -j1 m").err, (key, holder[key])
        holder[key] = before
