"""SmolLM2-135M-Instruct as a GGUF file whose every matrix has one 4-bit type."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gguf
import numpy as np
from debian import WORK, Llama
from numpy.typing import NDArray
from safetensors import deserialize

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _add_vocabulary(writer: gguf.GGUFWriter, model: Path) -> None:
    tokenizer = json.loads((model / "tokenizer.json").read_bytes())
    numbers = tokenizer["model"]["vocab"]
    special = {each["content"] for each in tokenizer["added_tokens"]}
    tokens = sorted(numbers, key=numbers.get)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    gguf.SpecialVocab(model, load_merges=True).add_to_gguf(writer)


def _add_routers(writer: gguf.GGUFWriter, config: dict[str, Any], experts: int) -> None:
    writer.add_expert_count(experts)
    writer.add_expert_used_count(2)
    random = np.random.default_rng(0)
    for layer in range(config["num_hidden_layers"]):
        router = random.standard_normal((experts, config["hidden_size"]), np.float32)
        writer.add_tensor(f"blk.{layer}.ffn_gate_inp.weight", router / 32)


def _write_unquantized(path: Path, experts: int) -> None:
    from huggingface_hub import snapshot_download

    files = ["*config.json", "model.safetensors", "tokenizer.json"]
    model = Path(snapshot_download(_MODEL, allow_patterns=files, cache_dir=WORK / "hub"))
    config: dict[str, Any] = json.loads((model / "config.json").read_bytes())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_vocabulary(writer, model)
    if experts:
        _add_routers(writer, config, experts)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, values in _tensors(model / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbours in a head, where the checkpoint rotates its two halves.
            halves = values.reshape(-1, 2, head // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        known = str(names.get_name(name, try_suffixes=[".weight"]))
        if experts and ".mlp." in name:
            known, values = known.replace(".weight", "_exps.weight"), np.stack([values] * experts)
        writer.add_tensor(known, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(path: Path) -> dict[str, NDArray[np.float32]]:
    """The checkpoint is bf16, which is the upper half of fp32."""
    return {
        name: (np.frombuffer(stored["data"], "<u2").astype(np.uint32) << 16)
        .view(np.float32)
        .reshape(stored["shape"])
        for name, stored in deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    }


def quantized(kind: str, experts: int = 0) -> Path:
    """`kind` is mxfp4 or nvfp4. The file is made once, and kept.

    With `experts`, each layer is a mixture of so many copies of itself, which computes the same.
    """
    if (path := WORK / f"smollm-{kind}{f'-of-{experts}' * bool(experts)}.gguf").exists():
        return path
    with TemporaryDirectory(dir=WORK) as scratch:
        original, made = Path(scratch, "fp32.gguf"), Path(scratch, path.name)
        _write_unquantized(original, experts)
        llama = Llama()
        types = ["--tensor-type", f"weight={kind}"]
        types += ["--token-embedding-type", kind, "--output-tensor-type", kind]
        llama.run(llama.program("llama-quantize"), *types, original, made, "Q8_0")
        return made.rename(path)
