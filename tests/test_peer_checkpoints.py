"""Presets and `audit` against the producers themselves. `make test-peers` installs them."""

import numpy as np
import pytest
from support import ROOT

import mxkit

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]


def compressed(weight, scheme_name):
    """A linear layer's stored tensors, by compressed-tensors' own steps."""
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import preset_name_to_scheme
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    scheme, state = preset_name_to_scheme(f"{scheme_name}A16", ["Linear"]), {"weight": weight}
    if scheme_name == "NVFP4":
        state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
    blocks = weight.unflatten(1, (-1, scheme.weights.group_size))
    state["weight_scale"], _ = calculate_qparams(
        blocks.amin(-1), blocks.amax(-1), scheme.weights, state.get("weight_global_scale")
    )
    kind = "mxfp8-quantized" if scheme_name == "MXFP8" else f"{scheme_name.lower()}-pack-quantized"
    return BaseCompressor.get_value_from_registry(kind).compress(state, scheme)


def corners(in_dtype, **options):
    import torch

    values = mxkit.golden(shape=(128, 256), in_dtype=in_dtype, **options).inputs["data"]
    tensor = torch.from_numpy(values.copy())
    return tensor.view(torch.bfloat16) if in_dtype == "bf16" else tensor


def without_underflow(weight):
    """The presets do not model the sign of an MXFP4 quotient that underflows to zero."""
    blocks = weight.double().abs().unflatten(1, (-1, 32))
    return weight * (blocks >= blocks.amax(-1, keepdim=True) * 2.0**-126).flatten(1)


def assert_exact(tmp_path, weight, stored, preset):
    from safetensors.torch import save_file

    save_file({"weight": weight}, tmp_path / "original")
    save_file({name: each.contiguous() for name, each in stored.items()}, tmp_path / "model")
    report = mxkit.audit(tmp_path / "model", tmp_path / "original")
    assert report and preset in report.tensors[0]["presets"], report.text()


@pytest.mark.parametrize("scheme", ["MXFP4", "NVFP4"])
def test_a_whole_model_from_compressed_tensors_is_exact(tmp_path, scheme):
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file, save_file

    original = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        allow_patterns=["config.json", "model.safetensors"],
        cache_dir=ROOT / "build/llm/hub",
    )
    stored = {}
    for name, weight in load_file(f"{original}/model.safetensors").items():
        parts = compressed(weight, scheme) if weight.ndim == 2 else {"weight": weight}
        stored |= {name.removesuffix("weight") + part: each for part, each in parts.items()}
    save_file(stored, tmp_path / "model.safetensors")
    report = mxkit.audit(tmp_path, original)
    assert report and len(report.tensors) == 211, report.text()
    assert all("compressed-tensors" in each["presets"] for each in report.tensors)


@pytest.mark.parametrize("in_dtype", ["bf16", "fp32"])
@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        ("MXFP4", {"dtype": "e2m1", "pattern": "finite"}),
        ("MXFP8", {"pattern": "finite"}),
        ("NVFP4", {"op": "nvfp4"}),
    ],
)
def test_compressed_tensors_agrees_on_the_corners(tmp_path, scheme, options, in_dtype):
    weight = corners(in_dtype, **options)
    weight = without_underflow(weight) if scheme == "MXFP4" else weight
    assert_exact(tmp_path, weight, compressed(weight, scheme), "compressed-tensors")


@pytest.mark.parametrize("in_dtype", ["bf16", "fp32"])
def test_modelopt_agrees_on_the_corners(tmp_path, monkeypatch, in_dtype):
    # ModelOpt needs this decorator to be imported, and torch 2.16 has dropped it.
    monkeypatch.setattr("torch.jit.script", lambda function: function, raising=False)
    from modelopt.torch.quantization.qtensor import MXFP4QTensor, NVFP4QTensor

    weight = corners(in_dtype, op="nvfp4")
    codes, scale, of_tensor = NVFP4QTensor.quantize(weight, 16)
    stored = {"weight": codes._quantized_data, "weight_scale": scale, "weight_scale_2": of_tensor}
    assert_exact(tmp_path, weight, stored, "modelopt")
    weight = without_underflow(corners(in_dtype, dtype="e2m1", pattern="finite"))
    codes, scale = MXFP4QTensor.quantize(weight, 32)
    assert_exact(
        tmp_path, weight, {"weight": codes._quantized_data, "weight_scale": scale}, "modelopt"
    )


def test_gguf_agrees_on_the_corners():
    import gguf

    case = mxkit.golden(shape=(128, 256), in_dtype="fp32", preset="ggml", pattern="finite")
    blocks = gguf.quantize(case.inputs["data"], gguf.GGMLQuantizationType.MXFP4).reshape(-1, 17)
    mxkit.assert_matches(case, {"data": np.array(blocks[:, 1:]), "scale": np.array(blocks[:, 0])})
