"""What each producer's configuration or metadata claims of a weight."""

import fnmatch
import itertools
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from mxkit._files.checkpoints.description import Description, Json, object_at
from mxkit._golden import scalings
from mxkit._golden.formats import E2M1, E4M3, ELEMENT_FORMATS, Format
from mxkit._golden.scalings import Scaling
from mxkit._golden.tiles import COLUMN, ROW, SQUARE, WHOLE, Tile
from mxkit._options.type_names import find_type
from mxkit._wording import printable


@dataclass(frozen=True)
class Claim:
    """What it leaves open, the tensors' names, types and shapes must settle."""

    dtype: Format | None = None
    scaling: Scaling | None = None
    block_size: int = 0
    tile: Tile | None = None
    scale_bytes: str = "e8m0"
    """The type of tiles' scales that are stored as plain bytes."""
    layouts: tuple[str, ...] = ()
    nibble_orders: tuple[str, ...] = ()
    """The possible layouts and nibble orders. Empty means the producer's usual ones."""
    has_tensor_scale: bool = False
    activation_scale: tuple[str, ...] = ()
    """The layer must have a tensor of one of these names."""
    unread: str = ""
    """The field that mxkit cannot follow, with its value."""

    def allows(self, scaling: Scaling) -> bool:
        return self.scaling in (None, scaling)


Claims: TypeAlias = Callable[[str], Sequence[Claim]]
"""From a weight's name to the claims that may be meant for it."""

_NVFP4 = Claim(E2M1, scalings.NVFP4, 16)
_MXFP4, _MXFP8 = (Claim(each, scalings.MX, 32) for each in (E2M1, E4M3))
_BY_NAME = {"nvfp4": _NVFP4, "mxfp4": _MXFP4, "mxfp8": _MXFP8}
_INPUT_SCALE = ("input_scale",)
_EITHER_LAYOUT = ("swizzled", "dense")
_LONGEST_MARKER = 1 << 16
_NUMBER = re.compile(r"(?:\w|\\)\.([0-9]+)(?=\\\.\w|\.\w)")
_MAY_SKIP_NUMBERS = re.compile(r"[|\[]|\)[?*{]|\(\?<?!")
_MOST_NUMBERS = 8
"""A model may have a pattern for each layer. One that spells out the number of a layer or an expert
is tried only on the names that have it."""


def unread(key: str, value: object) -> Claim:
    return Claim(unread=f"{key} {printable(repr(value)[:60])}")


def _layer(name: str) -> str:
    return name.removesuffix(".weight")


def _size(value: object) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"{value!r} is no size")
    return value


def _tile(sizes: Any) -> Tile:
    if isinstance(sizes, str):
        return Tile.parse(sizes)
    if not isinstance(sizes, list) or len(sizes) != 2:
        raise ValueError(f"a tile has two sizes, not {json.dumps(sizes)[:40]}")
    return Tile(*map(_size, sizes))


def _by_pattern(
    exact: dict[str, Claim], patterns: list[tuple[str, Claim]], others: list[Claim]
) -> Claims:
    """A layer's own entry, or that of the first regular expression that fits, or the others."""
    by_numbers: dict[tuple[str, ...], list[tuple[int, re.Pattern[str], Claim]]] = {}
    try:
        for rank, (pattern, claim) in enumerate(patterns):
            numbers = () if _MAY_SKIP_NUMBERS.search(pattern) else _NUMBER.findall(pattern)
            by_numbers.setdefault(tuple(numbers[:2]), []).append((rank, re.compile(pattern), claim))
    except re.error as error:
        raise ValueError(f"a pattern is not valid: {error}") from None

    def claims(name: str) -> Sequence[Claim]:
        layer = _layer(name)
        numbers = re.findall("[0-9]+", layer)[:_MOST_NUMBERS]
        keys = {each for count in range(3) for each in itertools.combinations(numbers, count)}
        tried = sorted(each for key in keys for each in by_numbers.get(key, ()))
        found = exact.get(layer) or next((c for _, each, c in tried if each.match(layer)), None)
        return [found] if found else others

    return claims


def _of_group(group: Json) -> Claim:
    weights, inputs = object_at(group, "weights"), object_at(group, "input_activations")
    if not weights:
        return Claim()
    if (kind := weights.get("type", "int")) != "float":
        return unread("weights.type", kind)
    if (dtype := {4: E2M1, 8: E4M3}.get(weights.get("num_bits", 8))) is None:
        return unread("weights.num_bits", weights["num_bits"])
    scale: tuple[str, ...] = ()
    if inputs and inputs.get("dynamic") is not True:
        is_grouped = inputs.get("strategy") == "tensor_group" or inputs.get("dynamic") == "local"
        scale = ("input_global_scale",) if is_grouped else _INPUT_SCALE
    claim, size = Claim(dtype, activation_scale=scale), weights.get("group_size")
    if size == -1:
        return replace(claim, tile=ROW)
    if size:
        return replace(claim, block_size=_size(size), tile=Tile(1, size) if dtype is E4M3 else None)
    if structure := weights.get("block_structure"):
        return replace(claim, tile=_tile(structure))
    return replace(claim, tile={"channel": ROW, "tensor": WHOLE}.get(weights.get("strategy", "")))


def of_compressed_tensors(model: Description) -> Claims:
    sparsity = object_at(model.quantization, "sparsity_config").get("format", "dense")
    if sparsity != "dense":
        return lambda _: [unread("sparsity_config.format", sparsity)]
    exact: dict[str, Claim] = {}
    patterns, by_class = [], []
    # A group may also be a preset's name for a list of targets, which claims nothing here.
    for group in object_at(model.quantization, "config_groups").values():
        claim = _of_group(group) if isinstance(group, dict) else Claim()
        for target in (group.get("targets") if isinstance(group, dict) else group) or ["Linear"]:
            if target.startswith("re:"):
                patterns.append((target.removeprefix("re:"), claim))
            elif target[:1].isupper():
                by_class.append(claim)
            else:
                exact[target] = claim
    return _by_pattern(exact, patterns, by_class)


_MODELOPT = {
    "FP8": Claim(E4M3, tile=WHOLE, activation_scale=_INPUT_SCALE),
    "FP8_PER_CHANNEL_PER_TOKEN": Claim(E4M3, tile=ROW),
    "FP8_PB_WO": Claim(E4M3, tile=SQUARE),
    "MXFP8": _MXFP8,
    **dict.fromkeys(("MXFP4", "W4A16_MXFP4", "W4A8_MXFP4_MXFP8"), _MXFP4),
    "W4A8_MXFP4_FP8": replace(_MXFP4, activation_scale=_INPUT_SCALE),
    "W4A16_NVFP4": _NVFP4,
    **dict.fromkeys(
        ("NVFP4", "NVFP4_AWQ", "NVFP4_SVD"), replace(_NVFP4, activation_scale=_INPUT_SCALE)
    ),
    "W4A8_NVFP4_FP8": Claim(activation_scale=_INPUT_SCALE),
    **dict.fromkeys(("MIXED_PRECISION", "NONE"), Claim()),
}
"""By algorithm. Its `config_groups` call some integers floats, and some dynamic scales static."""


def of_modelopt(model: Description) -> Claims:
    def of_entry(entry: Json, key: str = "quant_algo") -> Claim:
        claim = _MODELOPT.get(str(entry.get(key)).upper()) or unread(key, entry[key])
        if claim.block_size and (size := entry.get("group_size")) not in (None, claim.block_size):
            return unread("group_size", size)
        # Only its export to one file, which puts the configuration there, may swizzle.
        may_swizzle = claim.scaling is scalings.NVFP4 and "quantization_config" in model.metadata
        return replace(claim, layouts=_EITHER_LAYOUT) if may_swizzle else claim

    section = model.quantization
    layers = {name: of_entry(each) for name, each in object_at(section, "quantized_layers").items()}
    usual = of_entry(section)
    of_experts = of_entry(section, "moe_quant_algo") if section.get("moe_quant_algo") else usual

    def claims(name: str) -> Sequence[Claim]:
        module = name
        while module and module not in layers:
            module = module.rpartition(".")[0]
        return [layers.get(module) or (of_experts if ".experts." in name else usual)]

    return claims


def _of_quark_stages(first: Json, *later: Json) -> Claim:
    name = str(first.get("dtype"))
    dtype = ELEMENT_FORMATS.get(re.sub("^fp[68]_", "", "e2m1" if name == "fp4" else name))
    if dtype is None or dtype.is_integer:
        return unread("weight.dtype", name)
    if len(later) > 1 or not all(each.get("is_scale_quant") for each in later):
        return unread("the second stage's dtype", later[-1].get("dtype"))
    scheme, is_along_k = first.get("qscheme"), first.get("ch_axis") != 0
    if scheme == "per_block":
        return Claim(dtype, scalings.TILED, tile=_tile(first.get("block_size")))
    if tile := {"per_tensor": WHOLE, "per_channel": COLUMN if is_along_k else ROW}.get(str(scheme)):
        return Claim(dtype, scalings.TILED, tile=tile)
    if scheme != "per_group" or not is_along_k:
        return unread("weight.qscheme and ch_axis", (scheme, first.get("ch_axis")))
    size = _size(first.get("group_size"))
    scale = later[0].get("dtype") if later else first.get("scale_format")
    if scale == "e8m0":
        return Claim(dtype, scalings.MX, size)
    if (scale, dtype, size) == ("fp8_e4m3", E2M1, _NVFP4.block_size):
        return _NVFP4
    if scale not in ("fp8_e5m3", "e5m3", "e4m3", "float32"):
        return unread("the scales' type and group_size", (scale, size))
    grouped = Claim(dtype, scalings.TILED, tile=Tile(1, size), scale_bytes="e5m3")
    return replace(grouped, has_tensor_scale=bool(later))


def _of_quark_layer(layer: Json) -> Claim:
    weight, inputs = (
        each if isinstance(each := layer.get(key) or [], list) else [each]
        for key in ("weight", "input_tensors")
    )
    names = zip(inputs, ("input_scale", "input_scale_2"), strict=False)
    static = tuple(name for stage, name in names if stage.get("is_dynamic") is False)
    return replace(_of_quark_stages(*weight), activation_scale=static[-1:]) if weight else Claim()


def of_quark(model: Description) -> Claims:
    section = model.quantization
    layers = {k: _of_quark_layer(v) for k, v in object_at(section, "layer_quant_config").items()}
    patterns = [(fnmatch.translate(k), v) for k, v in layers.items() if set(k) & set("*?[")]
    by_class = object_at(section, "layer_type_quant_config").values()
    others = [_of_quark_layer(e) for e in (*by_class, object_at(section, "global_quant_config"))]
    return _by_pattern(layers, patterns, others)


def _of_torchao_tensor(tensor: Json) -> Claim:
    kind, data = tensor["_type"], object_at(tensor, "_data")
    parts = tensor.get("_tensor_data_names", ())
    layouts = ("swizzled" if data.get("is_swizzled_scales") else "dense",)
    if kind == "Float8Tensor":
        return Claim(E4M3, tile=_tile(data["block_size"][-2:]))
    if kind == "NVFP4Tensor":
        static = ("_*_act_per_tensor_scale",) * ("act_per_tensor_scale" in parts)
        scaled = "per_tensor_scale" in parts
        return replace(_NVFP4, layouts=layouts, has_tensor_scale=scaled, activation_scale=static)
    if kind != "MXTensor":
        return Claim() if kind == "Tensor" else unread("_type", kind)
    name = each["_data"] if isinstance(each := data["elem_dtype"], dict) else each
    if (dtype := ELEMENT_FORMATS.get(find_type(name.removeprefix("fp6_")) or "")) is None:
        return unread("elem_dtype", name)
    return Claim(dtype, scalings.MX, _size(data["block_size"]), layouts=layouts)


def of_torchao(model: Description) -> Claims:
    metadata = model.metadata
    return lambda name: [_of_torchao_tensor(json.loads(metadata[name]))] if name in metadata else []


def of_mlx(model: Description) -> Claims:
    def claims(name: str) -> Sequence[Claim]:
        own = model.quantization.get(_layer(name))
        entry = own if isinstance(own, dict) else model.quantization
        claim = _BY_NAME.get(mode := entry.get("mode", "affine")) or unread("mode", mode)
        return [replace(claim, has_tensor_scale=bool(entry.get("global_scale")))]

    return claims


def of_comfyui(model: Description) -> Claims:
    formats = _BY_NAME | dict.fromkeys(("float8_e4m3fn", "float8_e5m2"), Claim(E4M3, tile=WHOLE))
    listed = object_at(json.loads(model.metadata.get("_quantization_metadata", "{}")), "layers")

    def claims(name: str) -> Sequence[Claim]:
        marker = model.tensors.get(f"{_layer(name)}.comfy_quant")
        if marker and marker.nbytes <= _LONGEST_MARKER:
            kind = json.loads(marker.bytes().tobytes()).get("format")
            return [formats.get(kind) or unread("format", kind)]
        entry = listed.get(_layer(name), {})
        kind = entry.get("format") if isinstance(entry, dict) else entry
        claim = formats.get(str(kind)) or (unread("format", kind) if kind else Claim())
        # ModelOpt writes this list too, with its own nibble order and either layout.
        return [replace(claim, layouts=_EITHER_LAYOUT, nibble_orders=("high-first", "low-first"))]

    return claims


def of_fp8(model: Description) -> Claims:
    """Hugging Face's own methods, and DeepSeek's."""
    section, usual = model.quantization, _BY_NAME.get(model.method, Claim())
    if sizes := section.get("weight_block_size"):
        usual = Claim(E4M3, tile=_tile(sizes))
    if section.get("activation_scheme") == "static":
        usual = replace(usual, activation_scale=(*_INPUT_SCALE, "activation_scale", "qscale_act"))
    of_experts = _MXFP4 if model.config.get("expert_dtype") == "fp4" else usual

    def claims(name: str) -> Sequence[Claim]:
        # Its stacks have their scales along one axis or the other, in the same shape.
        if model.method == "fbgemm_fp8" and name.endswith("_proj"):
            return [unread("stacks of experts under the quant_method", model.method)]
        return [of_experts, usual] if ".experts." in name else [usual]

    return claims
