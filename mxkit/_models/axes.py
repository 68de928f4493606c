"""Which axis of a matrix is K.

It is the last, except under a few names that some models store as [K, N] and others as [N, K].
"""

import re
from collections.abc import Iterator
from functools import cached_property

from mxkit._errors import MxkitError
from mxkit._files.checkpoints.blob import PackedWeight
from mxkit._files.checkpoints.checkpoint import Checkpoint
from mxkit._files.checkpoints.weights import QuantizedWeight, UnusableWeight, Weight
from mxkit._options.option import optional_choice
from mxkit._wording import spell

K_AXIS = optional_choice(
    "k-axis", ("first", "last"), "where K is in GPT-2's layers and in stacks of experts"
)

_CONV1D = re.compile(r"(^|\.)(c_attn|q_attn|c_proj|c_fc2?)\.weight$")
_INTO_EXPERTS = re.compile(r"experts\.((gate_up|gate|up)_proj|fc1\.weight)$")
_OUT_OF_EXPERTS = re.compile(r"experts\.(down_proj|fc2\.weight|mlp\.w2)$")
_K_FIRST_TYPES = (
    *("gpt2", "openai-gpt", "imagegpt", "decision_transformer", "clvp"),
    *("gpt_oss", "llama4", "aria", "dbrx"),
)
"""What their `model_type` starts with."""
_TAKES_EITHER = "qwen3_vl_moe"
"""Its loader turns each stack that does not fit, so it takes a square one as it is."""


def has_either_order(weight: Weight) -> bool:
    patterns = _CONV1D, _INTO_EXPERTS, _OUT_OF_EXPERTS
    return len(weight.shape) in (2, 3) and any(each.search(weight.name) for each in patterns)


def _has_blocks_along_rows(weight: Weight) -> bool:
    """Such a weight cannot be turned without quantising it again."""
    return isinstance(weight, QuantizedWeight) and weight.scheme.scaling.scale_byte is not None


class Axes:
    def __init__(self, model: Checkpoint, given: str | None) -> None:
        self._model, self._given = model, given

    def _places_of_n(self, weight: Weight) -> Iterator[bool]:
        """For each size that the model gives away, whether N is the last axis."""
        name, (first, last), weights = weight.name, weight.shape[-2:], self._model.weights
        bias = weights.get(name.removesuffix("weight") + "bias") or weights.get(name + "_bias")
        hidden = self._model.description.count("hidden_size", "d_model")
        if first != last and bias and bias.shape[-1:] in ((first,), (last,)):
            yield bias.shape[-1] == last
        if first != last and hidden in (first, last) and not _CONV1D.search(name):
            yield (hidden == last) == bool(_OUT_OF_EXPERTS.search(name))
        down = weights.get(name.replace("gate_up_proj", "down_proj"))
        if name.endswith("gate_up_proj") and down and len(down.shape) == 3:
            inner, outer = down.shape[-2:]
            yield from [True] * ((first, last) == (outer, 2 * inner))
            yield from [False] * ((first, last) == (2 * outer, inner))

    @cached_property
    def _shown(self) -> dict[bool, set[bool]]:
        """What the shapes of all the model's Conv1D layers show, and those of all its stacks."""
        found: dict[bool, set[bool]] = {True: set(), False: set()}
        for each in filter(has_either_order, self._model.weights.values()):
            if not isinstance(each, UnusableWeight):
                found[bool(_CONV1D.search(each.name))].update(self._places_of_n(each))
        return found

    def _is_k_first(self, weight: Weight) -> bool | None:
        is_conv1d = bool(_CONV1D.search(weight.name))
        model_type = self._model.description.model_type
        shown = set(self._places_of_n(weight)) or self._shown[is_conv1d]
        if _has_blocks_along_rows(weight):
            return shown == {True}
        if self._given:
            return self._given == "first"
        is_square = weight.shape[-1] == weight.shape[-2]
        if len(shown) > 1 or (True in shown and is_square and model_type.startswith(_TAKES_EITHER)):
            return None
        if shown or model_type.startswith(_K_FIRST_TYPES):
            return shown != {False}
        # Conv1D always has a bias, so in another type of model these are linear layers.
        return False if is_conv1d and model_type else None

    def k_last(self, weight: Weight, otherwise_first: bool | None = None) -> Weight:
        """As [N, K]. Where the model does not settle that, `otherwise_first` may."""
        if not has_either_order(weight) or isinstance(weight, PackedWeight | UnusableWeight):
            return weight
        place = f"{weight.members[0].path}: {weight}"
        is_k_first = otherwise_first if (found := self._is_k_first(weight)) is None else found
        if is_k_first is None:
            raise MxkitError(
                f"{place}: models store this weight as [K, N] or as [N, K], and the file does not "
                f"say which; give {spell(K_AXIS.name)} first or last"
            )
        if is_k_first and _has_blocks_along_rows(weight):
            raise MxkitError(f"{place}: it is stored as [K, N], so its blocks do not run along K")
        return weight.turned() if is_k_first else weight
