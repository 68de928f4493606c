"""What converters do to a tensor's values, beyond renaming and quantising it."""

import re
from typing import NamedTuple

import numpy as np

from mxkit._files.checkpoints.checkpoint import Checkpoint
from mxkit._golden.formats import FP32
from mxkit._golden.tensor import Tensor
from mxkit._models.matrices import Matrix

_ROTARY = re.compile(r"blk\.[0-9]+\.attn_([qk])\.(weight|bias)")
_REORDERS = dict.fromkeys(("llama", "minicpm", "baichuan"), True)
_REORDERS |= dict.fromkeys(("qwen2", "qwen2moe", "qwen3", "qwen3moe", "olmoe"), False)
"""Whether llama.cpp's converter interleaves the halves of each head. Others may go either way."""
_ADDS_ONE = ("gemma", "gemma2", "gemma3", "nemotron")
"""Their norms multiply by one more than their weights, and the converter stores that sum."""
_MAY_ADD_ONE = ("gemma", "plamo", "qwen3next", "qwen35")
_MLX_MAY_ADD_ONE = ("qwen3_next", "qwen3_5")
"""Both hold prefixes of the names of models."""
_SLACK_OF_EXP = 2.0**-20


class Source(NamedTuple):
    """What a tensor may have been made from."""

    matrix: Matrix
    complaint: str = ""
    """What is wrong, if it was."""
    slack: float = 0.0
    """The relative error that the converter's own arithmetic may have."""


def _heads(gguf: Checkpoint, other: Checkpoint, side: str) -> int:
    """k has as many as q unless the model says otherwise."""
    keys, configured = ["attention.head_count"], ["num_attention_heads"]
    if side == "k":
        keys.insert(0, "attention.head_count_kv")
        configured.insert(0, "num_key_value_heads")
    count = gguf.gguf_count(*keys)
    return other.description.count(*configured) if count is None else count


def _in_both_orders(matrix: Matrix, heads: int, family: str, to_gguf: bool) -> list[Source]:
    if heads <= 0 or matrix.shape[0] % (2 * heads):
        return [Source(matrix)]
    halves = (2, -1) if to_gguf else (-1, 2)
    moved = matrix.picked(np.arange(matrix.shape[0]).reshape(heads, *halves).swapaxes(1, 2).ravel())
    if (reorders := _REORDERS.get(family)) is None:
        return [Source(matrix), Source(moved)]
    right, wrong = (moved, matrix) if reorders else (matrix, moved)
    needs = "needs the halves of each head" + (" interleaved" if reorders else " left apart")
    return [
        Source(right),
        Source(wrong, f"its rows are in the wrong order: for {family}, llama.cpp {needs}"),
    ]


def _with_one_added(matrix: Matrix, family: str, sign: int) -> list[Source]:
    def added(values: Tensor) -> Tensor:
        return Tensor.of(values.values() + np.float32(sign), FP32.name)

    complaint = f"for {family}, llama.cpp needs 1 added to it" * (family in _ADDS_ONE)
    return [Source(matrix.changed(added)), Source(matrix, complaint)]


@np.errstate(all="ignore")
def _decay(logarithms: Tensor) -> Tensor:
    return Tensor.of(-np.exp(logarithms.values()), FP32.name)


def as_converted(
    matrix: Matrix, model: Checkpoint, name: str, original: Checkpoint, original_name: str
) -> list[Source]:
    """The likeliest first."""
    to_gguf, from_gguf = (each.gguf_metadata is not None for each in (model, original))
    if to_gguf == from_gguf:
        family = model.description.model_type * (model.description.metadata.get("format") == "mlx")
        may_add = name.endswith("norm.weight") and family.startswith(_MLX_MAY_ADD_ONE)
        return _with_one_added(matrix, family, 1) if may_add else [Source(matrix)]
    gguf, other, name = (model, original, name) if to_gguf else (original, model, original_name)
    family = gguf.gguf_family
    if side := _ROTARY.fullmatch(name):
        return _in_both_orders(matrix, _heads(gguf, other, side[1]), family, to_gguf)
    if name.endswith("norm.weight") and (family in _ADDS_ONE or family.startswith(_MAY_ADD_ONE)):
        return _with_one_added(matrix, family, 1 if to_gguf else -1)
    if name.endswith(".ssm_a") and to_gguf:
        return [Source(matrix.changed(_decay), slack=_SLACK_OF_EXP)]
    return [Source(matrix)]
