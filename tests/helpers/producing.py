"""Has other people's libraries quantise and save a model, each by its own route.

`python producing.py PRODUCER FORMAT ORIGINAL OUTPUT`. A process serves one library, since
some of them change torch's global state.
"""

import json
import sys
from pathlib import Path


def _loaded(original, **options):
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(original, dtype=torch.bfloat16, **options)


def _quark_config(name):
    """One of its named schemes, or a format for weights that it has no name for."""
    from quark.torch import LLMTemplate
    from quark.torch.quantization.config import config as specs

    by_row, by_group = {"ch_axis": 0}, {"ch_axis": -1, "group_size": 32}
    unnamed = {
        "fp8_e5m2": (specs.FP8E5M2PerTensorSpec, {"observer_method": "min_max"}),
        "fp8_e5m2_row": (specs.FP8E5M2PerChannelSpec, by_row),
        "fp8_row_float32": (specs.FP8E4M3PerChannelSpec, by_row | {"scale_type": "float32"}),
        "fp4_group": (specs.FP4PerGroupSpec, by_group),
        "fp6_group": (specs.FP6E2M3PerGroupSpec, by_group),
    }
    config = LLMTemplate.get("llama").get_config("fp8" if name in unnamed else name)
    if name in unnamed:
        spec, options = unnamed[name]
        weight = spec(is_dynamic=False, **options).to_quantization_spec()
        config.global_quant_config = specs.QLayerConfig(weight=weight)
    return config


def quark(name, original, output):
    import torch
    from quark.torch import ModelQuantizer, export_safetensors

    quantizer = ModelQuantizer(_quark_config(name))
    tokens = torch.utils.data.DataLoader(torch.arange(16).reshape(1, 16))
    model = quantizer.quantize_model(_loaded(original), tokens)
    export_safetensors(ModelQuantizer.freeze(model), output)


def quark_f2f(name, original, output):
    """It calibrates nothing, so it can serve no static scale of an activation."""
    from quark.torch import ModelQuantizer

    config = _quark_config(name)
    config.global_quant_config.input_tensors = None
    ModelQuantizer(config).direct_quantize_checkpoint(original, output, device="cpu")


def torchao(name, original, output):
    import torch
    from torchao import quantization as q
    from torchao.prototype.mx_formats import inference_workflow as mx
    from torchao.prototype.mx_formats.config import ScaleCalculationMode
    from transformers import TorchAoConfig

    def in_blocks(dtype, rule="RCEIL"):
        return mx.MXDynamicActivationMXWeightConfig(
            activation_dtype=dtype, weight_dtype=dtype, scaling_mode=ScaleCalculationMode[rule]
        )

    configs = {
        "mxfp4": lambda: in_blocks(torch.float4_e2m1fn_x2),
        "mxfp4_floor": lambda: in_blocks(torch.float4_e2m1fn_x2, "FLOOR"),
        "mxfp8": lambda: in_blocks(torch.float8_e4m3fn),
        "mxfp8_e5m2": lambda: in_blocks(torch.float8_e5m2),
        "mxfp6_e2m3": lambda: in_blocks("fp6_e2m3"),
        "mxfp6_e3m2": lambda: in_blocks("fp6_e3m2"),
        "nvfp4": mx.NVFP4WeightOnlyConfig,
        "nvfp4_unscaled": lambda: mx.NVFP4WeightOnlyConfig(use_dynamic_per_tensor_scale=False),
        "fp8_row": q.Float8WeightOnlyConfig,
        "fp8": lambda: q.Float8WeightOnlyConfig(granularity=q.PerTensor()),
        "fp8_group": lambda: q.Float8WeightOnlyConfig(granularity=q.PerGroup(64)),
        "fp8_e5m2_row": lambda: q.Float8WeightOnlyConfig(weight_dtype=torch.float8_e5m2),
        "int8": lambda: q.Int8WeightOnlyConfig(version=2),
    }
    _loaded(original, quantization_config=TorchAoConfig(configs[name]())).save_pretrained(output)


def mlx(name, original, output):
    from mlx_lm import utils

    model, config = utils.load_model(Path(original))
    mode, _, scaled = name.partition("_")
    model, config = utils.quantize_model(model, config, None, None, mode, bool(scaled))
    utils.save_model(output, model)
    utils.save_config(config, Path(output, "config.json"))


def comfyui(name, original, output):
    """comfy-kitchen gives the tensors. ComfyUI is no package, so the markers are made here."""
    import torch
    from comfy_kitchen import tensor as layouts
    from safetensors.torch import load_file, save_file

    layout, options = {
        "nvfp4": (layouts.TensorCoreNVFP4Layout, {}),
        "mxfp8": (layouts.TensorCoreMXFP8Layout, {}),
        "float8_e4m3fn": (layouts.TensorCoreFP8Layout, {"dtype": torch.float8_e4m3fn}),
        "float8_e5m2": (layouts.TensorCoreFP8Layout, {"dtype": torch.float8_e5m2}),
    }[name]
    tensors = load_file(Path(original, "model.safetensors"))
    marker = json.dumps({"format": name}).encode()
    for weight in [each for each in tensors if each.endswith("_proj.weight")]:
        parts = layout.state_dict_tensors(*layout.quantize(tensors[weight], **options))
        tensors |= {weight + suffix: each.contiguous() for suffix, each in parts.items()}
        tensors[weight.removesuffix("weight") + "comfy_quant"] = torch.tensor(
            list(marker), dtype=torch.uint8
        )
    Path(output).mkdir(parents=True)
    save_file(tensors, Path(output, "model.safetensors"))


if __name__ == "__main__":
    producer, *words = sys.argv[1:]
    globals()[producer](*words)
