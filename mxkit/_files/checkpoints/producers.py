"""The table of producers: how each is recognised, and how it names and stores a weight."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from mxkit._files.checkpoints import claims as said
from mxkit._files.checkpoints.claims import Claims
from mxkit._files.checkpoints.description import Description
from mxkit._golden.choices import Entry


class Holds(Enum):
    """What a stored tensor scale is."""

    MULTIPLIER = auto()
    DIVISOR = auto()
    AMAX = auto()


class Names(NamedTuple):
    """In these, `*` is the last word of the weight's name. One without it replaces `weight`."""

    codes: str
    scales: str
    tensor_scale: str = ""
    holds: Holds = Holds.MULTIPLIER
    marker: str = ""


@dataclass(frozen=True, kw_only=True)
class Producer(Entry):
    names: tuple[Names, ...]
    is_named_in: Callable[[Description], object] = lambda model: False
    claims: Callable[[Description], Claims] = lambda model: lambda name: ()
    """It is asked only of a model that names this producer."""
    presets: tuple[str, ...] = ()
    """Those that have its arithmetic."""

    code_types: tuple[str, ...] = ("uint8",)
    """The integer types in which it packs codes."""
    packs: tuple[str, ...] = ("e2m1", "e2m3", "e3m2")
    """The formats that those may hold."""
    packs_sixes: bool = True
    """Four 6-bit codes share three bytes. Otherwise each has a byte."""
    nibble_order: str = "low-first"
    layouts: tuple[str, ...] = ("dense",)
    has_block_axis: bool = False
    """Its codes have one more axis, for the bytes of a block."""
    has_untyped_e4m3: bool = False
    """It stores NVFP4's scales as plain bytes."""

    marks_each_layer: bool = False
    """So FP8 in a layer that it has not marked is a plain cast."""
    needs_tensor_scale: bool = False
    """Its NVFP4 always has one."""
    is_for_fusing: bool = False
    """Its files are made for servers that join some layers under one NVFP4 tensor scale."""


def _has_method(*methods: str) -> Callable[[Description], bool]:
    return lambda model: model.method in methods


_TWO_LEVELS = Names("*", "*_scale", "*_scale_2")

PRODUCERS = (
    Producer(
        "ModelOpt",
        names=(_TWO_LEVELS,),
        is_named_in=lambda model: model.method.startswith("modelopt")
        or "quant_algo" in model.quantization,
        claims=said.of_modelopt,
        presets=("modelopt",),
        needs_tensor_scale=True,
        is_for_fusing=True,
    ),
    Producer(
        "compressed-tensors",
        names=tuple(
            Names(codes, "*_scale", "*_global_scale", Holds.DIVISOR) for codes in ("*_packed", "*")
        ),
        is_named_in=lambda model: model.method in ("compressed-tensors", "sparseml")
        or (not model.method and "config_groups" in model.quantization),
        claims=said.of_compressed_tensors,
        presets=("compressed-tensors",),
        needs_tensor_scale=True,
        is_for_fusing=True,
    ),
    Producer(
        "Quark",
        names=(_TWO_LEVELS,),
        is_named_in=_has_method("quark"),
        claims=said.of_quark,
        presets=("quark", "quark-f2f", "quark-float32"),
        needs_tensor_scale=True,
        is_for_fusing=True,
    ),
    Producer(
        "torchao",
        names=(Names("_*_qdata", "_*_scale", "_*_per_tensor_scale"),),
        is_named_in=lambda model: model.method == "torchao" or "tensor_names" in model.metadata,
        claims=said.of_torchao,
        presets=("torchao-rceil", "torchao-0.18", "torchao"),
        packs_sixes=False,
        layouts=("swizzled", "dense"),
    ),
    Producer(
        "MLX",
        names=(Names("*", "scales", "global_scale", Holds.AMAX),),
        is_named_in=lambda model: {"bits", "group_size"} <= model.quantization.keys()
        and (not model.method or "mode" in model.quantization),
        claims=said.of_mlx,
        presets=("mlx",),
        code_types=("uint32",),
        packs=("e2m1", "e4m3"),
        has_untyped_e4m3=True,
    ),
    Producer(
        "ComfyUI",
        names=(_TWO_LEVELS._replace(marker="comfy_quant"), Names("*", "scale_weight")),
        is_named_in=lambda model: "_quantization_metadata" in model.metadata
        or any(name.endswith(".comfy_quant") for name in model.tensors),
        claims=said.of_comfyui,
        presets=("comfyui", "comfyui-quants"),
        nibble_order="high-first",
        layouts=("swizzled",),
        marks_each_layer=True,
        needs_tensor_scale=True,
    ),
    Producer(
        "DeepSeek",
        names=tuple(
            Names("*", scales)
            for scales in ("*_scale_inv", "scale", "*.scale", "*_scale", "qscale_weight")
        ),
        is_named_in=lambda model: model.method in ("fp8", "fbgemm_fp8", "mxfp8", "nvfp4")
        or (not model.method and "weight_block_size" in model.quantization),
        claims=said.of_fp8,
        code_types=("uint8", "int8"),
    ),
    Producer(
        "gpt-oss",
        names=(Names("*_blocks", "*_scales"), Names("*.blocks", "*.scales")),
        is_named_in=_has_method("mxfp4"),
        claims=said.of_fp8,
        has_block_axis=True,
    ),
)
"""Where several have a weight's names, the first that the model names has it, or else the first."""

GGML = Producer("ggml", names=(Names("*", "", "scale"),), presets=("ggml",))
"""Its blocks hold their own scales."""
UNKNOWN = Producer("", names=())
