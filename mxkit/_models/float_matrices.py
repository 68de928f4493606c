"""Which of a model's weights are matrices of floats, and so can be quantised."""

import re
from collections.abc import Iterable

from mxkit._files.checkpoints.weights import FLOAT_TYPES, PlainWeight, Weight
from mxkit._wording import printable, warn

_OF_EXPERTS = re.compile(r"expert|_exps|switch_mlp|\.moe\.|mlp[12]_weight|(input|output)_linear\.")


def is_stack(weight: Weight) -> bool:
    """Whether it is a stack of experts' matrices. A convolution has three dimensions too."""
    return len(weight.shape) == 3 and bool(_OF_EXPERTS.search(weight.name))


def is_float_matrix(weight: Weight) -> bool:
    """A stack of experts counts. Norms, biases and convolutions do not."""
    if not isinstance(weight, PlainWeight) or weight.dtype not in FLOAT_TYPES:
        return False
    is_matrix = len(weight.shape) == 2 and not weight.name.endswith("bias")
    return (is_matrix or is_stack(weight)) and weight.nbytes > 0


def _reason_to_leave_out(weight: Weight) -> str | None:
    """None for a matrix of floats, and for what holds no matrix, such as a norm or a bias."""
    if not isinstance(weight, PlainWeight):
        return "are quantised already"
    is_vector = sum(n > 1 for n in weight.shape) < 2 or weight.name.endswith("bias")
    if is_vector or is_float_matrix(weight):
        return None
    return "are neither a matrix of floats nor a stack of experts"


def warn_of_left_out(weights: Iterable[Weight], fate: str) -> list[str]:
    """Warns once for each reason not to quantise a weight, and returns those weights' names."""
    by_reason: dict[str | None, list[str]] = {}
    for each in weights:
        by_reason.setdefault(_reason_to_leave_out(each), []).append(each.name)
    by_reason.pop(None, None)
    for reason, names in by_reason.items():
        warn(f"{len(names)} tensor(s), such as {printable(names[0])}, {reason}, and {fate}")
    return [name for names in by_reason.values() for name in names]
