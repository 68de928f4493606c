"""Which stored tensors belong together, by the names that producers give them."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from mxkit._files.checkpoints.producers import GGML, PRODUCERS, UNKNOWN, Names, Producer
from mxkit._files.checkpoints.weights import TensorScale
from mxkit._files.stored import Stored

_OF_ACTIVATIONS = re.compile(
    r"input|output|(_weight_)?act(ivation)?_|pre_quant|kv_|prob|smooth|svdquant|[qkv]_"
    r"|scale_input|qscale_act"
)
"""What the last words of their names start with."""
_OTHER_CODES = re.compile(r"(^|\.)(qweight|weight(\._data)+)$")
"""GPTQ's and quanto's. mxkit does not read them, but knows which weight they stand for."""
_ALL_NAMES = [(producer, names) for producer in PRODUCERS for names in producer.names]
_CODES = list(dict.fromkeys(names.codes for _, names in _ALL_NAMES if names.codes != "*"))
_SCALES = sorted({names.scales for _, names in _ALL_NAMES if "*" in names.scales}, reverse=True)
"""Those with a prefix come first, or `*_scale` would take their tensors."""


def named_after(weight: str, template: str) -> str:
    """Empty if the weight can have no such tensor."""
    before, star, after = template.partition("*")
    if not star:
        return weight[: -len("weight")] + template if template and weight.endswith("weight") else ""
    module, dot, leaf = weight.rpartition(".")
    return f"{module}{dot}{before}{leaf}{after}"


def _weight_of(tensor: str, templates: Sequence[str]) -> tuple[str, str] | None:
    """The weight that it is named after by one of these, and that one."""
    for template in templates:
        before, _, after = template.partition("*")
        if tensor.endswith(after):
            module, dot, leaf = tensor.removesuffix(after).rpartition(".")
            if leaf.startswith(before):
                return module + dot + leaf.removeprefix(before), template
    return None


def scaled_weight(tensor: str) -> str | None:
    """The weight whose scales it is, if its name leaves no doubt that it is a weight's scales."""
    found = _weight_of(tensor, _SCALES)
    if found and found[0].endswith(("weight", "proj")):
        return found[0]
    return tensor.removesuffix("scales") + "weight" if tensor.endswith(".scales") else None


@dataclass(frozen=True)
class Family:
    """Codes, and the tensors that are named after them."""

    name: str
    """The weight's."""
    codes: Stored
    producer: Producer = UNKNOWN
    scales: Stored | None = None
    tensor_scale: TensorScale | None = None
    marker: Stored | None = None

    @property
    def members(self) -> tuple[Stored, ...]:
        of_tensor = self.tensor_scale.stored if self.tensor_scale else None
        return tuple(filter(None, (self.codes, self.scales, of_tensor, self.marker)))


class Families:
    def __init__(self, tensors: Mapping[str, Stored], named: Sequence[Producer]) -> None:
        """`named` are the producers that the model names."""
        self._tensors, self._sorted = tensors, sorted(tensors)
        self._names = sorted(_ALL_NAMES, key=lambda each: each[0] not in named)

    def _under(self, name: str, codes: Stored, producer: Producer, names: Names) -> Family:
        scales, of_tensor, marker = (
            self._tensors.get(named_after(name, each))
            for each in (names.scales, names.tensor_scale, names.marker)
        )
        tensor_scale = TensorScale(of_tensor, names.holds) if of_tensor else None
        return Family(name, codes, producer, scales, tensor_scale, marker)

    def of_blocks(self, blocks: Stored) -> Family:
        return self._under(blocks.name, blocks, GGML, *GGML.names)

    def of_codes(self, codes: Stored) -> Family:
        """Under the names that account for the most tensors."""
        usual = _OTHER_CODES.sub(r"\1weight", codes.name), "*"
        name, template = _weight_of(codes.name, _CODES) or usual
        found = (
            self._under(name, codes, producer, names)
            for producer, names in self._names
            if names.codes == template and named_after(name, names.scales) in self._tensors
        )
        return max(found, key=lambda each: len(each.members), default=Family(name, codes))

    def _starting(self, prefix: str) -> Iterator[str]:
        for at in range(bisect_left(self._sorted, prefix), len(self._sorted)):
            if not self._sorted[at].startswith(prefix):
                return
            yield self._sorted[at]

    def unexplained(self, family: Family) -> list[Stored]:
        """The other tensors that may bear on its values: all but biases and activations' scales."""
        name, own = family.name, {each.name for each in family.members}
        module = name.removesuffix("weight")
        prefixes = [module] if module != name else [name + "_", name + "."]
        found = []
        for prefix in prefixes:
            for other in self._starting(prefix):
                rest = other.removeprefix(prefix)
                is_near = "." not in rest or other.startswith(name) or (prefix and "scale" in rest)
                is_harmless = rest.endswith("bias") or _OF_ACTIVATIONS.match(rest)
                if is_near and other not in own and not is_harmless:
                    found.append(self._tensors[other])
        return found

    @cached_property
    def _a_scale_by_module(self) -> dict[str, Stored]:
        split = ((name.rpartition("."), each) for name, each in self._tensors.items())
        return {module: each for (module, _, leaf), each in split if "scale" in leaf}

    def scale_beside(self, codes: Stored) -> Stored | None:
        """Anything in their module that is called a scale."""
        found = self._a_scale_by_module.get(codes.name.rpartition(".")[0])
        return None if found is codes else found
