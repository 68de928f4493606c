"""Checkpoints for the tests, written without mxkit."""

import json
import struct
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
from support import ROOT

CHECKPOINTS = ROOT / "tests/checkpoints"
ORIGINAL = CHECKPOINTS / "original.safetensors"
LLAMA = CHECKPOINTS / "llama"
LAYERS = [f"model.layers.{number}.mlp.down_proj.weight" for number in range(3)]
BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
_TYPES = {
    "U8": np.uint8,
    "I8": np.int8,
    "U32": np.uint32,
    "I32": np.int32,
    "I64": np.int64,
    "F16": np.float16,
    "F32": np.float32,
    "F64": np.float64,
    "BF16": BF16,
    "F8_E4M3": E4M3,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}


def fixture(name):
    return next(CHECKPOINTS.glob(f"{name}.*"))


def load(path):
    data = Path(path).read_bytes()
    end = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:end])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(data[end:][slice(*each["data_offsets"])], _TYPES[each["dtype"]])
        .reshape(each["shape"])
        .copy()
        for name, each in header.items()
    }


def save(path, tensors, metadata=None):
    header, data = {"__metadata__": metadata} if metadata else {}, bytearray()
    for name, array in tensors.items():
        dtype = next(word for word, kind in _TYPES.items() if array.dtype == kind)
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)
    return Path(path)


def save_model(directory, tensors, shards=1, **config):
    """As the hub lays one out. Tensors are dealt to the shards in turn."""
    directory, names = Path(directory), list(tensors)
    files = [f"model-{at + 1:05}-of-{shards:05}.safetensors" for at in range(shards)]
    for at, file in enumerate(files if shards > 1 else ["model.safetensors"]):
        save(directory / file, {name: tensors[name] for name in names[at::shards]})
    if shards > 1:
        places = {name: files[at % shards] for at, name in enumerate(names)}
        (directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (directory / "config.json").write_text(json.dumps(config))
    return directory


def save_gguf(path, family, tensors, quantized=lambda name: False, **counts):
    """Those that are `quantized` become MXFP4, and the others fp32. `counts` are the writer's."""
    writer, kind = gguf.GGUFWriter(path, family), gguf.GGMLQuantizationType.MXFP4
    for key, count in counts.items():
        getattr(writer, f"add_{key}")(count)
    for name, values in tensors.items():
        values = np.ascontiguousarray(values, np.float32)
        if quantized(name):
            writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)


def config_of(directory):
    return json.loads(Path(directory, "config.json").read_text())


def weights(*shape, seed=0, dtype=BF16):
    return (np.random.default_rng(seed).standard_normal(shape) * 0.05).astype(dtype)


def raw(array):
    """Its bytes, to be edited in place."""
    return array.reshape(-1).view(np.uint8)


def e2m1_values(packed):
    """Low nibble first."""
    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(*packed.shape[:-1], -1)
    return codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32)


def tiny_llama(directory, tied=True, dtype=BF16):
    """Its weights are large, so that every part of the forward pass decides its tokens."""
    hidden, inner, keys, vocabulary = 96, 160, 32, 250
    shapes = {"model.embed_tokens": (vocabulary, hidden), "model.norm": (hidden,)}
    shapes |= {} if tied else {"lm_head": (vocabulary, hidden)}
    in_a_layer = {
        "input_layernorm": (hidden,),
        "post_attention_layernorm": (hidden,),
        **dict.fromkeys(("self_attn.q_proj", "self_attn.o_proj"), (hidden, hidden)),
        **dict.fromkeys(("self_attn.k_proj", "self_attn.v_proj"), (keys, hidden)),
        **dict.fromkeys(("mlp.gate_proj", "mlp.up_proj"), (inner, hidden)),
        "mlp.down_proj": (hidden, inner),
    }
    shapes |= {f"model.layers.{n}.{name}": s for n in range(2) for name, s in in_a_layer.items()}
    tensors = {
        f"{name}.weight": (4 * weights(*shape, seed=at, dtype=float) + (len(shape) == 1)).astype(
            dtype
        )
        for at, (name, shape) in enumerate(shapes.items())
    }
    sizes = {"hidden_size": hidden, "num_hidden_layers": 2, "num_attention_heads": 6}
    return save_model(directory, tensors, model_type="llama", vocab_size=vocabulary, **sizes)
