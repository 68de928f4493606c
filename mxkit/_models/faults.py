"""What is wrong with a model as a server would load it, beyond the bytes of any one weight."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mxkit._files.checkpoints.checkpoint import Checkpoint
from mxkit._files.checkpoints.weights import PlainWeight, QuantizedWeight
from mxkit._golden.choices import Choice
from mxkit._models.experts import Experts
from mxkit._models.names import LAYER, plain_name
from mxkit._wording import printable

_FUSED = (
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
    ("w1", "w3"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
)
_FUSED_WITH = {name: group for group in _FUSED for name in group}
_IMPLIED = {
    "v_proj": (("q_proj", "k_proj"), ("k_proj", "q_proj")),
    "gate_proj": (("up_proj", "down_proj"), ("down_proj", "up_proj")),
    "w1": (("w3", "w2"),),
}
"""A module that has the key and the first of a pair has the second too."""
_MOST_LAYERS = 10_000


class Kind(Choice):
    MISSING = "missing", "a tensor that the model needs is not there"
    NOT_FINITE = "not-finite", "a tensor holds a NaN, or decodes to one"
    CHANGED = "changed", "a tensor that was not quantised has other values than the original's"
    FUSED_SCALES = "fused-scales", "layers that servers fuse have tensor scales that differ"
    ACTIVATION_SCALE = "activation-scale", "one that the configuration calls for is unusable"


class Fault(NamedTuple):
    kind: Kind
    tensor: str
    problem: str

    def __str__(self) -> str:
        return f"{printable(self.tensor)}: {self.problem}"


def fused_with(model: Checkpoint, weight: QuantizedWeight) -> list[QuantizedWeight]:
    """The NVFP4 weights that servers join with it, itself among them."""
    parent, dot, layer = weight.name.removesuffix(".weight").rpartition(".")
    found = (
        model.weights.get(f"{parent}{dot}{each}.weight") for each in _FUSED_WITH.get(layer, ())
    )
    return [
        each for each in found if isinstance(each, QuantizedWeight) and each.scheme.scaling.has_amax
    ]


def in_fused_scales(model: Checkpoint) -> Iterator[Fault]:
    for weight in model.quantized:
        fused = fused_with(model, weight)
        if len(fused) < 2 or fused[0] is not weight or not weight.producer.is_for_fusing:
            continue
        for expert in weight.experts:
            scales = {str(each): each.stored_number(expert) for each in fused}
            if len(set(scales.values())) > 1:
                said = ", ".join(f"{name} has {scale:.9g}" for name, scale in scales.items())
                problem = f"servers fuse these layers under one tensor scale, but {said}"
                yield Fault(Kind.FUSED_SCALES, weight.expert_name(expert), problem)
                break


def in_activation_scales(model: Checkpoint) -> Iterator[Fault]:
    for weight in model.quantized:
        if not (names := weight.activation_scale):
            continue
        found = next((model.weights[each] for each in names if each in model.weights), None)
        if found is None:
            problem = "the configuration calls for this activation scale, and it is missing"
            yield Fault(Kind.ACTIVATION_SCALE, names[0], problem)
        elif isinstance(found, PlainWeight) and found.holds_floats:
            values = found.values(None).values() if found.nbytes else np.zeros(1)
            if len(wrong := values[~((values > 0) & (values < np.inf))]):
                problem = f"this activation scale is {wrong[0]:g}"
                yield Fault(Kind.ACTIVATION_SCALE, found.name, problem)


def _in_layers(model: Checkpoint, count: int) -> Iterator[Fault]:
    numbered = [each for name in model.weights if (each := LAYER.search(name))]
    # A vision tower numbers its layers too.
    own = [each for each in numbered if LAYER.match(plain_name(each.string))] or numbered
    held = {int(each[1]) for each in own}
    for number in (each for each in range(min(count, _MOST_LAYERS)) if own and each not in held):
        name = f"{own[0].string[: own[0].start(1)]}{number}"
        yield Fault(Kind.MISSING, name, f"the model has {count} layers, and no tensor of this one")


def _in_modules(model: Checkpoint) -> Iterator[Fault]:
    for name, weight in model.weights.items():
        module, _, leaf = name.removesuffix(".weight").rpartition(".")
        if name.endswith(".weight") and 0 in weight.shape:
            yield Fault(Kind.MISSING, name, "it is empty")
        for second, third in _IMPLIED.get(leaf, ()):
            second, third = (f"{module}.{each}.weight" for each in (second, third))
            if second in model.weights and third not in model.weights:
                yield Fault(Kind.MISSING, third, "the layers beside it need it")


def _in_experts(model: Checkpoint) -> Iterator[Fault]:
    count = model.description.count("num_local_experts", "num_experts", "n_routed_experts")
    for place, held in Experts(model).held.items():
        example = next(iter(held.values()))
        is_configured = count and place.layer.startswith("layers.")
        numbers = range(count) if is_configured else range(min(held), max(held))
        if (absent := next((each for each in numbers if each not in held), None)) is not None:
            name = re.sub(
                r"(?<=experts\.)[0-9]+(?=\.)|(?<=\[)[0-9]+(?=\]$)", str(absent), example.name
            )
            yield Fault(Kind.MISSING, name, "the layer lacks this expert")


def in_structure(model: Checkpoint) -> Iterator[Fault]:
    """What the model itself shows to be missing."""
    if model.is_one_shard:
        return
    count = model.gguf_count("block_count") or model.description.count(
        "num_hidden_layers", "n_layer"
    )
    # A search of architectures may leave a layer without tensors.
    if count and "block_configs" not in model.description.config:
        yield from _in_layers(model, count)
        yield from _in_modules(model)
    yield from _in_experts(model)
