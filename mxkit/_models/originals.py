"""The floats that a quantised weight was made from, arranged as it is."""

from functools import cached_property

from mxkit._files.checkpoints.blob import PackedWeight
from mxkit._files.checkpoints.checkpoint import Checkpoint
from mxkit._files.checkpoints.gguf_file import interleaved_heads, llama_cpp_names
from mxkit._files.checkpoints.weights import (
    FLOAT_TYPES,
    PlainWeight,
    QuantizedWeight,
    UnusableWeight,
    Weight,
)
from mxkit._golden.tensor import Tensor, shape_text
from mxkit._models.parts import format_name, is_float_matrix, is_k_first, transposed


class NoOriginal(Exception):
    """Its argument says why."""


class OtherShape(Exception):
    """Its argument gives both shapes."""


def _regrouped(matrix: Tensor, heads: int, to_gguf: bool) -> Tensor:
    """llama.cpp's converter interleaves the two halves of each head's rows."""
    if not heads or matrix.shape[0] % (2 * heads):
        return matrix
    halves = (2, -1) if to_gguf else (-1, 2)
    rows = matrix.bits.reshape(heads, *halves, matrix.shape[-1]).swapaxes(1, 2)
    return Tensor.of(rows, matrix.dtype, matrix.shape)


def _is_finer(original: QuantizedWeight, weight: QuantizedWeight) -> bool:
    """An FP8 model may be the original of a 4-bit one, but nothing is its own original."""
    return original.scheme.dtype.bits > weight.scheme.dtype.bits


class Originals:
    def __init__(self, model: Checkpoint, original: Checkpoint) -> None:
        self._model, self._original = model, original

    @cached_property
    def _renamed(self) -> dict[str, str]:
        """From the model's names to the original's, where only one of them is a GGUF file."""
        ours, theirs = self._model.gguf_metadata, self._original.gguf_metadata
        if ours is not None and theirs is None:
            return llama_cpp_names(ours, list(self._original.weights))
        if theirs is not None and ours is None:
            names = llama_cpp_names(theirs, list(self._model.weights))
            return {own: converted for converted, own in names.items()}
        return {}

    def name_of(self, weight: Weight) -> str:
        is_known = weight.name in self._original.weights
        return weight.name if is_known else self._renamed.get(weight.name, weight.name)

    def missing(self) -> list[str]:
        """The original's matrices that the model lacks. An export has a stack as `NAME[0]` on."""
        held = {self.name_of(each).removesuffix("[0]") for each in self._model.weights.values()}
        matrices = filter(is_float_matrix, self._original.weights.values())
        return [each.name for each in matrices if each.name not in held]

    def _is_transposed(self, weight: QuantizedWeight, found: Weight) -> bool:
        usual = weight.original_is_transposed and isinstance(found, PlainWeight)
        usual |= isinstance(weight, PackedWeight) and is_k_first(self._original, found)
        return usual and found.part_shape[::-1] == weight.part_shape

    def values(self, weight: QuantizedWeight, expert: int | None) -> Tensor:
        name = self.name_of(weight)
        if (named := self._original.find(name)) is None:
            raise NoOriginal("the original has no tensor of this name")
        found, picked = named
        if isinstance(found, UnusableWeight):
            raise NoOriginal(f"in the original, {found.problem}")
        if isinstance(found, PlainWeight) and found.dtype not in FLOAT_TYPES:
            raise NoOriginal(f"the original holds {found.dtype}, not floats")
        if isinstance(found, QuantizedWeight) and not _is_finer(found, weight):
            raise NoOriginal(f"the original is quantised already, as {format_name(found.scheme)}")
        shape = found.shape if picked is None else found.part_shape
        if turned := self._is_transposed(weight, found):
            shape = (*shape[:-2], shape[-1], shape[-2])
        if shape != weight.shape:
            sizes = shape_text(weight.shape), shape_text(found.shape)
            raise OtherShape("it is {}, and the original is {}".format(*sizes))
        values = found.values(expert if picked is None else picked)
        if turned:
            return transposed(values)
        if name == weight.name:
            return values
        if (metadata := self._model.gguf_metadata) is not None:
            return _regrouped(values, interleaved_heads(metadata, weight.name), to_gguf=True)
        heads = interleaved_heads(self._original.gguf_metadata or {}, name)
        return _regrouped(values, heads, to_gguf=False)
