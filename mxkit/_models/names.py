"""Which tensor of one file is which of another, where a converter has renamed them."""

import re
from collections import Counter
from collections.abc import Collection

from mxkit._files.checkpoints.checkpoint import Checkpoint

_WRAPPERS = re.compile(r"^((model|language_model|transformer|diffusion_model|backbone|thinker)\.)+")
_FEED_FORWARD = re.compile(r"\.(block_sparse_moe|feed_forward|ffn)(?=\.|$)")
LAYER = re.compile(r"(?:^|\.)(?:layers|h|blk)\.([0-9]{1,4})\.")


def plain_name(name: str) -> str:
    """Without the words that libraries add or change as they load and save a model."""
    return _FEED_FORWARD.sub(".mlp", _WRAPPERS.sub("", name)).replace(".router.layer.", ".router.")


def _as_in_gguf(family: str, names: Collection[str]) -> dict[str, str]:
    """From Hugging Face's names to those that llama.cpp's converter gives them."""
    from gguf import MODEL_ARCH_NAMES, get_tensor_name_map

    architecture = next((each for each, name in MODEL_ARCH_NAMES.items() if name == family), None)
    if architecture is None:
        return {}
    layers = (int(found[1]) for name in names if (found := LAYER.search(name)))
    table = get_tensor_name_map(architecture, max(layers, default=0) + 1)
    renamed = {}
    for name in names:
        short = _WRAPPERS.sub("", name).replace("_correction_bias", "_correction.bias")
        tried = (name, short, f"model.{short}", f"transformer.{short}")
        mapped = (table.get_name(each, (".weight", ".bias")) for each in tried)
        if new := next(filter(None, mapped), None):
            renamed[name] = new
    return renamed


def _keys(model: Checkpoint, other: Checkpoint, names: Collection[str]) -> dict[str, str]:
    """By a key that both files give one tensor. Names that would share a key have none."""
    if model.gguf_metadata is None and other.gguf_metadata is not None:
        keys = _as_in_gguf(other.gguf_family, names)
    else:
        keys = {name: plain_name(name) for name in names}
    counts = Counter(keys.values())
    return {key.removesuffix(".weight"): name for name, key in keys.items() if counts[key] == 1}


def counterparts(model: Checkpoint, original: Checkpoint) -> dict[str, str]:
    """From the model's names to the original's, for those that it has one by one."""
    same = model.weights.keys() & original.weights.keys()
    ours = _keys(model, original, model.weights.keys() - same)
    theirs = _keys(original, model, original.weights.keys() - same)
    return {name: name for name in same} | {ours[key]: theirs[key] for key in ours.keys() & theirs}
