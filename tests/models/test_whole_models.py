"""What `audit` and `export` make of a model as a whole."""

import json
from pathlib import Path

import numpy as np
import pytest
from models import BF16, E4M3, LLAMA, config_of, load, save, save_gguf, save_model, weights
from quantized import as_fp8, as_modelopt_nvfp4, as_mxfp4, faults, verdicts

import mxkit

ORIGINAL, QUARK = LLAMA / "original", LLAMA / "quark-mxfp4"
LAYER, NORM, HEAD = "model.layers.0", "model.norm.weight", "lm_head.weight"
EMBEDDING, ONE = "model.embed_tokens.weight", np.array(1, np.float32)


def edited(path, source, changes, without=(), **config):
    tensors = load(source / "model.safetensors") | changes
    kept = {name: each for name, each in tensors.items() if not name.startswith(without)}
    return save_model(path, kept, **config_of(source) | config)


@pytest.mark.parametrize("name", [f"{LAYER}.mlp.up_proj.weight", NORM, HEAD, EMBEDDING])
def test_a_missing_tensor_fails(cli, name):
    edited("m", QUARK, {}, (name,))
    assert f"fault: {name}: only the original" in cli("audit m --original", ORIGINAL, expect=1).out
    report = json.loads(cli("audit m --json --original", ORIGINAL, expect=1).out)
    assert report["missing"] == [report["faults"][0]["tensor"]] == [name]


def test_one_shard_is_audited_by_itself_and_is_not_exported(cli):
    save_model("m", load(QUARK / "model.safetensors"), shards=3, **config_of(QUARK))
    shard = "m/model-00002-of-00003.safetensors"
    assert "in another shard" in cli("audit", shard, "--original", ORIGINAL, expect=0).out
    for _ in range(2):
        assert "one shard of several" in cli("export -o out", shard, expect=2).err
        Path("m/model.safetensors.index.json").unlink(missing_ok=True)
    assert not Path("out").exists()


def test_what_sound_models_leave_out_or_add_is_listed(tmp_path):
    optional = {
        f"{LAYER}.self_attn.rotary_emb.inv_freq": weights(16),
        "model.visual.blocks.0.qkv.weight": weights(4, 32),
        "model.visual.blocks.0.norm.weight": weights(32),
        "model.layers.1.eh_proj.weight": weights(4, 32),
    }
    original = edited(tmp_path / "o", ORIGINAL, optional)
    report = mxkit.audit(edited(tmp_path / "m", QUARK, {f"{LAYER}.k_scale": ONE}), original)
    body = json.loads(report.json())
    assert report and body["left_out"].keys() == optional.keys()
    assert body["extra"] == [f"{LAYER}.k_scale"]
    assert all(name in report.text() for name in (*optional, *body["extra"]))
    part = dict([optional.popitem() and optional.popitem()])
    report = mxkit.audit(edited(tmp_path / "m", QUARK, part), original)
    assert faults(report) == [("missing", "model.visual.blocks.0.qkv.weight")]


@pytest.mark.parametrize(
    ("ties", "original_ties", "is_equal", "passes"),
    [
        (True, True, True, True),
        (None, None, True, True),
        (False, False, True, False),
        (True, False, False, False),
        (None, None, False, False),
    ],
)
def test_only_a_tied_head_may_be_left_out(tmp_path, ties, original_ties, is_equal, passes):
    head = {HEAD: load(ORIGINAL / "model.safetensors")[EMBEDDING]} if is_equal else {}
    original = edited(tmp_path / "o", ORIGINAL, head, tie_word_embeddings=original_ties)
    model = edited(tmp_path / "m", QUARK, {}, (HEAD,), tie_word_embeddings=ties)
    assert faults(mxkit.audit(model, original)) == [("missing", HEAD)] * (not passes)


def test_a_head_that_was_tied_must_be_the_embedding_and_be_there_once_untied(tmp_path):
    original = edited(tmp_path / "o", ORIGINAL, {}, (HEAD,), tie_word_embeddings=True)
    assert faults(mxkit.audit(QUARK, original)) == [("changed", HEAD)]
    model = edited(tmp_path / "m", QUARK, {}, (HEAD,))
    assert faults(mxkit.audit(model, original)) == [("missing", HEAD)]


def test_a_quantised_original_may_have_gone_through_bf16(tmp_path):
    names = [f"mlp.{each}_proj.weight" for each in ("gate", "up")]
    parts = [as_fp8(name, weights(8, 64, seed=at), "1x0") for at, name in enumerate(names)]
    original = save(tmp_path / "o", parts[0] | parts[1])
    for dtype in (BF16, np.float32):
        values = [mxkit.dequantize(f"{original}:{name}").astype(dtype) for name in names]
        amax = float(np.abs(values).max())
        made = [as_modelopt_nvfp4(*each, amax=amax) for each in zip(names, values, strict=True)]
        assert mxkit.audit(save(tmp_path / "m", made[0] | made[1]), original)


def test_fp8_in_a_layer_that_comfyui_has_not_marked_is_a_cast(tmp_path):
    cast = {EMBEDDING: load(ORIGINAL / "model.safetensors")[EMBEDDING].astype(E4M3)}
    tensors = load(LLAMA / "comfyui-fp8/model.safetensors") | cast
    assert mxkit.audit(save(tmp_path / "m", tensors), ORIGINAL, jobs=1)
    del tensors[f"{LAYER}.mlp.up_proj.weight_scale"]
    assert "no scales" in mxkit.audit(save(tmp_path / "m", tensors), jobs=1).text()


def test_a_stack_needs_its_activation_scales_too(tmp_path):
    name, config = "experts.down_proj", {"quant_method": "fp8", "activation_scheme": "static"}
    stack = {key: np.stack([each] * 2) for key, each in as_fp8(name, weights(4, 32)).items()}
    for scales, is_sound in (([1, 2], True), ([1, 0], False), (None, False)):
        own = {f"{name}_activation_scale": np.float32(scales)} if scales else {}
        model = save_model(tmp_path, stack | own, quantization_config=config)
        assert mxkit.audit(model).passed == is_sound


def test_a_quantised_head_is_checked_against_the_embedding_that_it_was_tied_to(tmp_path):
    values = weights(8, 64)
    model = save(tmp_path / "m", {EMBEDDING: values} | as_mxfp4(HEAD, values))
    assert mxkit.audit(model, save(tmp_path / "o", {EMBEDDING: values}))


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda x: x * 2, "changed"),
        (lambda x: np.nextafter(x.astype(np.float32), np.float32(9)), "changed"),
        (lambda x: x[:-1], "changed"),
        (lambda x: x + 1, "changed"),
        (lambda x: x.astype(np.int32), "changed"),
        (lambda x: np.full_like(x, np.inf), "changed"),
        (lambda x: np.where(np.arange(len(x)) == 5, np.nan, x).astype(BF16), "not-finite"),
        (lambda x: x.astype(np.float16), None),
        (lambda x: x.astype(np.float32)[None], None),
        (lambda x: x.astype(np.float64), None),
    ],
)
def test_floats_may_be_cast_and_not_changed(cli, change, kind):
    edited("m", QUARK, {NORM: change(load(ORIGINAL / "model.safetensors")[NORM])})
    assert faults(mxkit.audit("m", ORIGINAL)) == [(kind, NORM)] * bool(kind)
    cli("audit m", expect=int(kind == "not-finite"))
    cli("export m -o out", expect=2 * (kind == "not-finite"))


def test_a_cast_may_go_by_way_of_bf16_and_may_not_overflow(tmp_path):
    values, matrix = weights(64, dtype=np.float32) * 1e7, weights(2, 32)
    original = save(tmp_path / "o", {"n": values, "l.weight": matrix, "ids": np.arange(3)})
    with np.errstate(over="ignore"):
        casts = values.astype(BF16).astype(np.float32), values.astype(np.float16)
    for cast, ids, expected in zip(casts, (0, 1), ([], ["ids", "n"]), strict=True):
        tensors = as_mxfp4("l.weight", matrix) | {"n": cast, "ids": np.arange(3) + ids}
        report = mxkit.audit(save(tmp_path / "m", tensors), original)
        assert faults(report) == [("changed", name) for name in expected]


def test_a_nan_that_the_original_has_too_is_no_fault_of_the_weight(tmp_path):
    values = weights(2, 32)
    values[0] = np.nan
    made = mxkit.quantize(values, scale_layout="dense").outputs
    model = save(
        tmp_path / "m", {"l.weight": made["data"].view(E4M3), "l.weight_scale": made["scale"]}
    )
    assert mxkit.audit(model, save(tmp_path / "o", {"l.weight": values}))


@pytest.mark.parametrize(
    "layers",
    [
        ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        ("mlp.gate_proj", "mlp.up_proj"),
        ("mlp.experts.0.w1", "mlp.experts.0.w3"),
        ("self_attn.q_a_proj", "self_attn.kv_a_proj_with_mqa"),
    ],
    ids=lambda layers: layers[0],
)
def test_layers_that_servers_fuse_must_share_a_tensor_scale(cli, layers):
    original = {f"{LAYER}.{name}.weight": weights(4, 32, seed=at) for at, name in enumerate(layers)}
    save("o", original)
    for options, status in (({"amax": 1}, 0), ({}, 1)):
        parts = [as_modelopt_nvfp4(*each, **options) for each in original.items()]
        save("m", {name: each for part in parts for name, each in part.items()})
        shown = cli("audit m --original o", expect=status).out
    assert all(f"{name} has " in shown for name in original) and f"{len(layers)} exact" in shown
    cli("audit m", expect=1)
    cli("audit m --original o --unfused", expect=0)
    cli("export m -o out", expect=0)


def grouped(inputs):
    group = {"weights": {"type": "float", "num_bits": 8}, "input_activations": inputs}
    return {
        "quant_method": "compressed-tensors",
        "config_groups": {"g": group | {"targets": ["re:l"]}},
    }


@pytest.mark.parametrize(
    ("config", "needed"),
    [
        ({"quant_method": "modelopt", "quant_algo": "FP8"}, "input_scale"),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "input_scale"),
        ({"quant_method": "modelopt", "quant_algo": "W4A16_NVFP4"}, None),
        ({"quant_method": "fp8", "activation_scheme": "static"}, "input_scale"),
        ({"quant_method": "fp8", "activation_scheme": "dynamic"}, None),
        (grouped({"dynamic": False, "strategy": "tensor"}), "input_scale"),
        (grouped({"dynamic": "local", "strategy": "tensor_group"}), "input_global_scale"),
        (grouped({"dynamic": True, "strategy": "token"}), None),
        (grouped(None), None),
        (config_of(LLAMA / "quark-nvfp4")["quantization_config"], "input_scale_2"),
    ],
)
def test_an_activation_scale_that_the_configuration_calls_for_must_be_usable(cli, config, needed):
    is_nvfp4 = "fp4" in json.dumps(config).lower()
    tensors = (as_modelopt_nvfp4 if is_nvfp4 else as_fp8)("l.weight", weights(4, 32))
    for value in (None, 0, -1, np.inf, np.nan, 0.5):
        scale = {} if value is None or not needed else {f"l.{needed}": ONE * np.float32([value])}
        save_model("m", tensors | scale, quantization_config=config)
        is_faulty = bool(needed) and value != 0.5
        assert (("activation-scale", f"l.{needed}") in faults(mxkit.audit("m"))) == is_faulty
        cli("export m -o out", expect=2 * is_faulty)


def test_a_model_of_which_nothing_is_decoded_does_not_pass(cli):
    assert "NOT CHECKED: no quantised tensor" in cli("audit", ORIGINAL, expect=1).out


@pytest.mark.parametrize(
    ("names", "config", "absent"),
    [
        (["layers.0.a", "layers.2.a"], {"num_hidden_layers": 3}, "layers.1"),
        (["layers.0.a", "visual.layers.1.a"], {"num_hidden_layers": 2}, "layers.1"),
        (["h.0.q_proj", "h.0.v_proj"], {"n_layer": 1}, "h.0.k_proj.weight"),
        (["h.0.experts.0.w2", "h.0.experts.2.w2"], {}, "h.0.experts.1.w2.weight"),
        (["layers.0.experts.0.w2"], {"num_experts": 2}, "layers.0.experts.1.w2.weight"),
    ],
)
def test_a_model_may_show_by_itself_that_it_is_incomplete(cli, names, config, absent):
    parts = [as_mxfp4(f"{name}.weight", weights(2, 32)) for name in names]
    save_model("m", {name: each for part in parts for name, each in part.items()}, **config)
    assert faults(mxkit.audit("m")) == [("missing", absent)]
    assert absent in cli("export m -o out", expect=2).err and not Path("out").exists()


def as_llama_cpp(reorders):
    """The one-layer Llama under GGUF's names."""
    names = {EMBEDDING: "token_embd", HEAD: "output", NORM: "output_norm"}
    in_layer = {"input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm"}
    in_layer |= {f"mlp.{each}_proj": f"ffn_{each}" for each in ("gate", "up", "down")}
    in_layer |= {f"self_attn.{each[0]}_proj": f"attn_{each}" for each in ("q", "k", "v", "output")}
    names |= {f"{LAYER}.{old}.weight": f"blk.0.{new}" for old, new in in_layer.items()}
    tensors = {f"{names[n]}.weight": e for n, e in load(ORIGINAL / "model.safetensors").items()}
    for name in ("blk.0.attn_q.weight", "blk.0.attn_k.weight") * reorders:
        tensors[name] = tensors[name].reshape(-1, 2, 16, 128).swapaxes(1, 2).reshape(-1, 128)
    return tensors


@pytest.mark.parametrize(
    ("family", "reorders", "is_right"),
    [
        ("llama", True, True),
        ("llama", False, False),
        ("minicpm", True, True),
        ("qwen3", False, True),
        ("qwen3", True, False),
        ("granite", True, True),
        ("granite", False, True),
    ],
)
def test_llama_cpps_transforms_are_no_change(tmp_path, family, reorders, is_right):
    tensors, heads = as_llama_cpp(reorders), {"head_count": 4, "head_count_kv": 2}
    model = save_gguf(tmp_path / "m.gguf", family, tensors, lambda name: "attn_q" in name, **heads)
    report = mxkit.audit(model, ORIGINAL, jobs=1)
    assert report.passed == is_right and ("wrong order" not in report.text()) == is_right
    assert faults(report) == [("changed", "blk.0.attn_k.weight")] * (not is_right)
    floats = save_gguf(tmp_path / "o.gguf", family, tensors, **heads)
    assert mxkit.audit(QUARK, floats, jobs=1).passed == is_right


@pytest.mark.parametrize(
    ("family", "names", "transform"),
    [
        ("gemma", (NORM, "output_norm.weight"), lambda x: x + 1),
        ("mamba", ("backbone.layers.0.mixer.A_log", "blk.0.ssm_a"), lambda x: -np.exp(x)),
    ],
)
def test_what_llama_cpp_folds_into_a_tensor_must_be_there(tmp_path, family, names, transform):
    matrix, values = weights(2, 32), weights(32)
    original = save(tmp_path / "o", {EMBEDDING: matrix, names[0]: values})
    for stored, expected in (
        (transform(values.astype("f4")), []),
        (values, [("changed", names[1])]),
    ):
        tensors = {"token_embd.weight": matrix, names[1]: stored}
        model = save_gguf(tmp_path / "m.gguf", family, tensors, lambda name: "embd" in name)
        report = mxkit.audit(model, original, jobs=1)
        assert verdicts(report) == ["exact"] and faults(report) == expected
