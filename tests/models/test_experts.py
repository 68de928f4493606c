"""Mixtures of experts in each layout, and matrices whose K may be either axis."""

import json

import numpy as np
import pytest
from models import E4M3, save, save_gguf, save_model, weights
from quantized import as_fp8, as_mxfp4, faults, verdicts

import mxkit

E, H, INNER = 3, 64, 96
GATE, UP, DOWN = weights(E, INNER, H), weights(E, INNER, H, seed=1), weights(E, H, INNER, seed=2)
FUSED = np.concatenate([GATE, UP], axis=1)
IN_TURNS = np.stack([GATE, UP], axis=2).reshape(FUSED.shape)
ROLES = {"gate": GATE, "up": UP, "down": DOWN}
MLP, MOE = "model.layers.0.mlp", "model.layers.0.block_sparse_moe"


def turned(stack):
    return stack.swapaxes(-1, -2).copy()


def one_by_one(module, *roles):
    pairs = zip(roles, (GATE, UP, DOWN), strict=True)
    return {f"{module}.experts.{at}.{role}.weight": e[at] for role, e in pairs for at in range(E)}


def stacks(gate_up, down, module=MLP):
    return {f"{module}.experts.gate_up_proj": gate_up, f"{module}.experts.down_proj": down}


LAYOUTS = {
    "qwen3_moe": one_by_one(MLP, "gate_proj", "up_proj", "down_proj"),
    "mixtral": one_by_one(MOE, "w1", "w3", "w2"),
    "olmoe": stacks(FUSED, DOWN),
    "qwen3_vl_moe": stacks(turned(FUSED), turned(DOWN), "model.language_model.layers.0.mlp"),
    "llama4": stacks(turned(FUSED), turned(DOWN), "language_model.model.layers.0.feed_forward"),
    "gpt_oss": stacks(turned(IN_TURNS), turned(DOWN)),
    "step3": {f"model.layers.0.moe.{n}_proj.weight": e for n, e in ROLES.items()},
    "granitemoe": {f"{MOE}.input_linear.weight": FUSED, f"{MOE}.output_linear.weight": DOWN},
}
"""The same experts, by the type of a model that stores them so."""
GGUF = {f"blk.0.ffn_{k}_exps.weight": e for k, e in ROLES.items()}
FUSED_GGUF = {"blk.0.ffn_gate_up_exps.weight": FUSED, "blk.0.ffn_down_exps.weight": DOWN}


def original_of(tmp_path, layout):
    if layout == "gguf":
        return save_gguf(tmp_path / "o.gguf", "qwen3moe", GGUF)
    return save_model(tmp_path / "o", LAYOUTS[layout], model_type=layout)


def in_mxfp4(tensors):
    parts = [as_mxfp4(*each) for each in tensors.items()]
    return {name: each for part in parts for name, each in part.items()}


def as_gpt_oss():
    tensors = {}
    for name, values in stacks(IN_TURNS, DOWN).items():
        codes, scales = as_mxfp4(name, values).values()
        tensors[f"{name}_blocks"] = codes.reshape(*values.shape[:2], -1, 16)
        tensors[f"{name}_scales"] = scales.reshape(*values.shape[:2], -1)
    return tensors


def as_mlx():
    tensors = {}
    for role, values in ROLES.items():
        codes, scales = as_mxfp4("", values).values()
        module = f"{MLP}.switch_mlp.{role}_proj"
        tensors |= {f"{module}.weight": codes.view(np.uint32), f"{module}.scales": scales}
    return tensors


MODELS = {
    "gguf": lambda path: save_gguf(path / "m.gguf", "qwen3moe", GGUF, bool),
    "fused gguf": lambda path: save_gguf(path / "m.gguf", "qwen35moe", FUSED_GGUF, bool),
    "one by one": lambda path: save(path / "m", in_mxfp4(LAYOUTS["qwen3_moe"])),
    "granite": lambda path: save(path / "m", in_mxfp4(LAYOUTS["granitemoe"])),
    "gpt-oss": lambda path: save(path / "m", as_gpt_oss()),
    "mlx": lambda path: save(path / "m", as_mlx()),
}


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        (model, layout)
        for model in MODELS
        for layout in (*LAYOUTS, "gguf")
        if model in ("gguf", "one by one", "mlx")
        or (layout == "gpt_oss") == (model == "gpt-oss")
        or layout in ("mixtral", "gguf")
    ],
)
def test_any_layout_is_audited_against_any_other(tmp_path, model, layout):
    report = mxkit.audit(MODELS[model](tmp_path), original_of(tmp_path, layout), jobs=1)
    assert report, report.text()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_swapped_or_missing_experts_fail(tmp_path, layout):
    original, (gate, up, down) = original_of(tmp_path, layout), GGUF
    swapped = save_gguf(tmp_path / "m.gguf", "qwen3moe", GGUF | {gate: UP, up: GATE}, bool)
    assert verdicts(mxkit.audit(swapped, original, jobs=1)) == ["exact", "differs", "differs"]
    for tensors in (GGUF | {down: DOWN[:-1]}, {gate: GATE, down: DOWN}):
        report = mxkit.audit(save_gguf(tmp_path / "m.gguf", "qwen3moe", tensors, bool), original)
        assert {kind for kind, _ in faults(report)} == {"missing"} and not report


def test_a_fused_shared_expert_is_matched_with_its_halves(tmp_path):
    shared = "model.layers.0.shared_mlp"
    floats = {f"{shared}.input_linear.weight": FUSED[0], f"{shared}.output_linear.weight": DOWN[0]}
    tensors = {name.replace("exps", "shexp"): each[0] for name, each in GGUF.items()}
    model = save_gguf(tmp_path / "m.gguf", "granitemoe", tensors, bool)
    assert mxkit.audit(model, save(tmp_path / "o", floats), jobs=1)


def test_gpt_oss_in_gguf_has_the_codes_and_biases_of_its_original(tmp_path):
    biases = weights(E, 2 * INNER)
    original = save(tmp_path / "o", as_gpt_oss() | {f"{MLP}.experts.gate_up_proj_bias": biases})
    values = mxkit.dequantize(f"{original}:{MLP}.experts.gate_up_proj")
    tensors = {
        "blk.0.ffn_down_exps.weight": mxkit.dequantize(f"{original}:{MLP}.experts.down_proj")
    }
    for at, role in enumerate(("gate", "up")):
        tensors[f"blk.0.ffn_{role}_exps.weight"] = values[:, at::2].copy()
        tensors[f"blk.0.ffn_{role}_exps.bias"] = biases[:, at::2].copy()

    def audited():
        model = save_gguf(tmp_path / "m.gguf", "gpt-oss", tensors, lambda name: "weight" in name)
        return mxkit.audit(model, original, jobs=1)

    assert audited()
    tensors["blk.0.ffn_up_exps.bias"][1, 5] = 1
    tensors["blk.0.ffn_up_exps.weight"][2, 5] *= 2
    assert verdicts(report := audited()) == ["exact", "exact", "differs"]
    assert faults(report) == [("changed", "blk.0.ffn_up_exps.bias[1]")]


@pytest.mark.parametrize("layout", [*LAYOUTS, "gguf"])
def test_experts_are_exported_and_surveyed_along_k(tmp_path, layout):
    original = original_of(tmp_path, layout)
    export = mxkit.export(original, tmp_path / "out", dtype="e2m1", jobs=1)
    assert all(each["scaling"] for each in export.tensors)
    name = next(
        e["name"]
        for e in export.tensors
        if e["shape"] == (H, INNER) and "2" in e["name"].replace("w2", "")
    )
    expected = mxkit.dequantize(mxkit.quantize(DOWN[2], dtype="e2m1"))
    assert np.array_equal(mxkit.dequantize(f"{export.blob}:{name}"), expected)
    assert mxkit.audit(export.blob, original, jobs=1)
    signal = noise = 0
    for values in (GATE, UP, DOWN):
        exact = values.astype(float)
        signal += np.square(exact).sum()
        noise += np.square(exact - mxkit.dequantize(mxkit.quantize(values, dtype="e2m1"))).sum()
    found = {each["name"]: each["sqnr"] for each in mxkit.survey(original, jobs=1).formats}
    assert found["MX e2m1 ocp"] == pytest.approx(10 * np.log10(signal / noise))


def test_fp8_that_is_stored_as_k_by_n_is_turned_for_an_export(tmp_path):
    tensors = {}
    for name, stack in LAYOUTS["qwen3_vl_moe"].items():
        parts = [as_fp8(name, each, "32x16", "_scale_inv") for each in stack]
        tensors |= {key: np.stack([each[key] for each in parts]) for key in parts[0]}
    config = {"quant_method": "fp8", "weight_block_size": [32, 16]}
    model = save_model(tmp_path / "m", tensors, quantization_config=config)
    export = mxkit.export(model, tmp_path / "out")
    found = mxkit.dequantize(f"{export.blob}:{name}[1]")
    assert np.array_equal(found, mxkit.dequantize(f"{model}:{name}[1]").T)
    for each in (model, export.blob):
        assert mxkit.audit(each, original_of(tmp_path, "qwen3_vl_moe"), jobs=1)


def test_experts_may_share_one_float_scale(tmp_path):
    name = f"{MOE}.output_linear.weight"
    codes, scale = as_fp8(name, DOWN.reshape(-1, INNER)).values()
    model = save(tmp_path / "m", {name: codes.reshape(DOWN.shape), f"{name}_scale": scale[0]})
    assert codes.dtype == E4M3 and mxkit.audit(model, save(tmp_path / "o", {name: DOWN}))


GPT2 = {"h.0.attn.c_attn.weight": weights(H, 3 * H), "h.0.attn.c_proj.weight": weights(H, H)}
SQUARE = stacks(weights(E, H, H), weights(E, H // 2, H))


@pytest.mark.parametrize(
    ("tensors", "config", "is_k_first"),
    [
        (GPT2, {"model_type": "gpt2"}, True),
        (GPT2 | {"h.0.attn.c_attn.bias": weights(3 * H)}, None, True),
        (GPT2 | {"h.0.attn.c_attn.bias": weights(H)}, {"model_type": "gpt2"}, False),
        (GPT2, {"model_type": "exaone"}, False),
        (GPT2, None, None),
        (stacks(turned(FUSED), turned(DOWN)), None, True),
        (SQUARE, {"model_type": "llama4"}, True),
        (SQUARE, {"model_type": "qwen3_vl_moe"}, None),
        ({"a.experts.down_proj": turned(DOWN)}, {"text_config": {"hidden_size": H}}, True),
        ({"a.experts.down_proj": DOWN}, {"hidden_size": H}, False),
        ({"a.experts.down_proj": DOWN}, None, None),
    ],
)
def test_k_is_settled_or_asked_for(cli, tensors, config, is_k_first):
    model = (
        save("gpt2.safetensors", tensors) if config is None else save_model("m", tensors, **config)
    )
    if is_k_first is None:
        for words in ("export -o out", "survey"):
            assert "give --k-axis first or last" in cli(words, model, expect=2).err
        cli("survey --k-axis last", model, expect=0)
    cli("export -o out", model, "--k-axis first" * (is_k_first is None), expect=0)
    for name, values in tensors.items():
        if values.ndim > 1:
            name, values = (f"{name}[0]", values[0]) if values.ndim == 3 else (name, values)
            expected = mxkit.quantize(values if is_k_first is False else turned(values))
            assert np.array_equal(mxkit.dequantize(f"out:{name}"), mxkit.dequantize(expected))


def test_blocks_that_run_along_n_are_not_exported(cli):
    name = "h.0.attn.c_attn.weight"
    save("m", as_mxfp4(name, GPT2[name]) | {"h.0.attn.c_attn.bias": weights(3 * H)})
    assert "blocks do not run along K" in cli("export m -o out", expect=2).err


def test_survey_names_what_it_leaves_out(cli):
    save(
        "m", {"w": weights(2, 32), "conv": weights(4, 2, 3)} | as_mxfp4("q.weight", weights(2, 32))
    )
    found = cli("survey m --json", expect=0)
    assert json.loads(found.out)["left_out"] == ["conv", "q.weight"]
    assert "such as conv" in found.err and "such as q.weight" in found.err
    assert "2 other tensor(s)" in cli("survey m", expect=0).out
