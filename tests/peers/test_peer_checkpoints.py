"""Presets and `audit` against the producers themselves. `make test-peers` installs them."""

import shutil
import sys

import numpy as np
import pytest
from models import LLAMA, config_of, load, save_model, weights
from quantized import faults, verdicts
from support import ROOT, run_ok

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


@pytest.fixture(scope="module")
def original():
    from huggingface_hub import snapshot_download

    return snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        allow_patterns=["config.json", "model.safetensors"],
        cache_dir=ROOT / "build/llm/hub",
    )


@pytest.fixture
def produced(tmp_path):
    """The models are too large to keep."""

    def produce(producer, name, source):
        words = [
            sys.executable,
            ROOT / "tests/helpers/producing.py",
            producer,
            name,
            source,
            tmp_path / "m",
        ]
        run_ok(words, cwd=tmp_path, env={"OMP_NUM_THREADS": "1"})
        return tmp_path / "m"

    yield produce
    shutil.rmtree(tmp_path / "m", ignore_errors=True)


QUARK = (
    *("mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "nvfp4", "amdfp4", "amdfp4_g32", "fp4_group"),
    *("fp6_group", "fp8", "ptpc_fp8", "fp8_row_float32", "fp8_e5m2", "fp8_e5m2_row"),
)
FORMATS = {
    "quark": QUARK,
    "quark_f2f": (*QUARK, "amdfp4_global16", "amdfp4_global32"),
    "torchao": (
        *("mxfp4", "mxfp4_floor", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8", "mxfp8_e5m2"),
        *("nvfp4", "nvfp4_unscaled", "fp8", "fp8_row", "fp8_group", "fp8_e5m2_row"),
    ),
    "mlx": ("mxfp4", "mxfp8", "nvfp4"),
    "comfyui": ("nvfp4", "mxfp8", "float8_e4m3fn", "float8_e5m2"),
}


@pytest.mark.parametrize(
    ("producer", "name"), [(producer, name) for producer, own in FORMATS.items() for name in own]
)
def test_a_whole_model_is_exact_in_each_format(produced, original, producer, name):
    report = mxkit.audit(produced(producer, name, original), original, jobs=1)
    assert verdicts(report) == ["exact"] * (211 if producer == "mlx" else 210), report.text()
    own = producer.split("_")[0]
    assert all(any(preset.startswith(own) for preset in each["presets"]) for each in report.tensors)
    # From file to file, Quark gives each layer a tensor scale of its own.
    is_unshared = (producer, name) == ("quark_f2f", "nvfp4")
    assert {kind for kind, _ in faults(report)} == ({"fused-scales"} if is_unshared else set())


def test_quark_spoils_the_two_level_amdfp4_of_a_loaded_model(produced):
    """It stores the low byte of each scale's value, in place of its E5M3 code."""
    model, name = (
        produced("quark", "amdfp4_global16", LLAMA / "original"),
        "model.layers.0.mlp.up_proj.weight",
    )
    values, stored = (
        load(LLAMA / "original/model.safetensors")[name],
        load(model / "model.safetensors"),
    )
    maxima = np.abs(values.astype(np.float32)).reshape(len(values), -1, 16).max(axis=2)
    low_bytes = (maxima / (6 * stored[f"{name}_scale_2"])).astype(int) % 256
    assert np.mean(low_bytes == stored[f"{name}_scale"]) > 0.99
    assert set(verdicts(mxkit.audit(model, LLAMA / "original"))) == {"differs"}


@pytest.mark.parametrize(
    ("producer", "name"), [("quark", "int4_wo_32"), ("torchao", "int8"), ("mlx", "affine")]
)
def test_their_integer_formats_are_unchecked(produced, producer, name):
    report = mxkit.audit(produced(producer, name, LLAMA / "original"), LLAMA / "original")
    assert set(verdicts(report)) == {"unchecked"} and not report.faults and not report


@pytest.mark.parametrize(("producer", "name"), [("mlx", "nvfp4_scaled"), ("quark_f2f", "mxfp4")])
def test_a_mixture_of_experts_is_exact(produced, tmp_path, producer, name):
    tensors, block = load(LLAMA / "original/model.safetensors"), "model.layers.0.block_sparse_moe"
    for role, dense in (("w1", "gate"), ("w3", "up"), ("w2", "down")):
        shape = tensors.pop(f"model.layers.0.mlp.{dense}_proj.weight").shape
        tensors |= {
            f"{block}.experts.{n}.{role}.weight": weights(*shape, seed=n + len(tensors))
            for n in range(3)
        }
    tensors[f"{block}.gate.weight"] = weights(3, 128)
    config = config_of(LLAMA / "original") | {"model_type": "mixtral", "num_local_experts": 3}
    source = save_model(tmp_path / "o", tensors, **config)
    report = mxkit.audit(produced(producer, name, source), source)
    assert report and len(report.tensors) >= 10, report.text()


@pytest.mark.parametrize("scheme", ["MXFP4", "NVFP4"])
def test_a_whole_model_from_compressed_tensors_is_exact(tmp_path, original, scheme):
    from safetensors.torch import load_file, save_file

    stored = {}
    for name, weight in load_file(f"{original}/model.safetensors").items():
        parts = compressed(weight, scheme) if weight.ndim == 2 else {"weight": weight}
        stored |= {name.removesuffix("weight") + part: each for part, each in parts.items()}
    save_file(stored, tmp_path / "model.safetensors")
    report = mxkit.audit(tmp_path, original, unfused=True)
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
def test_modelopt_agrees_on_the_corners(tmp_path, in_dtype):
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
