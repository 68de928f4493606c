"""What someone asked `gen` for, and getting the input tensors out of it."""

from collections.abc import Callable, Mapping
from typing import Any

from mxkit._errors import MxkitError
from mxkit._files.reader import FILE_FORMATS, Reader
from mxkit._golden import patterns
from mxkit._golden.tensor import Tensor
from mxkit._operators.case import Case
from mxkit._operators.options import IN_DTYPE, SEED, Option, choice, parse_shape, whole

SHAPE = Option("shape", None, parse_shape, "such as 512x256; MxNxK for a product")
PATTERN = choice("pattern", patterns.PATTERNS, "generated input")
READER_OPTIONS = (
    Option("tensor", None, str, "which tensor, from a file that holds several"),
    Option("word-bits", None, whole(4, 4096, 4), "bits in a hex word; one element unless given"),
    choice("file-format", FILE_FORMATS, "how to read a file whose name and contents leave it open"),
)
SOURCE_OPTIONS = (SHAPE, PATTERN, SEED, *READER_OPTIONS)

FILE_SOURCES = {
    "input": "the input: .npy, .npz, .safetensors, raw or hex",
    "scales": "the scales of --input",
    "a": "operand [M, K]: floats, or codes as uint8",
    "b": "operand [N, K]",
    "a-scales": "block scales of the codes in --a",
    "b-scales": "block scales of the codes in --b",
    "c": "[M, N], scaled by --beta; not read when that is 0",
    "bias": "[N]",
}
CASE_SOURCES = {
    "from": "the quantisation case to decode",
    "a-from": "take A and its scales from this quantisation case",
    "b-from": "take B likewise; it may be a non-tail [K, N] one",
    "state": "the previous step's case",
}


def reader_for(given: Mapping[str, object]) -> Reader:
    return Reader(
        *(
            option.parse(given[option.name]) if option.name in given else None
            for option in READER_OPTIONS
        )
    )


class Request:
    """`given` holds only what was said. Files may be arrays instead; cases are already loaded."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = dict(given)
        self.reader = reader_for(given)
        self.shape: tuple[int, ...] | None = self.parsed(SHAPE)
        self.pattern: str | None = self.parsed(PATTERN)
        self.in_dtype: str | None = self.parsed(IN_DTYPE)
        self.seed: int = self.parsed(SEED) or 0

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def parsed(self, option: Option) -> Any:
        return option.parse(self.given[option.name]) if option.name in self.given else None

    def case(self, name: str, *operators: str) -> Case:
        case: Case = self.given[name]
        if case.operator not in operators:
            raise MxkitError(
                f"--{name} needs a case of {' or '.join(operators)}, not of {case.operator}"
            )
        return case

    def forbid(self, names: tuple[str, ...], reason: str) -> None:
        for name in names:
            if name in self:
                raise MxkitError(f"--{name} does not apply: {reason}")

    def generated(
        self,
        shape: tuple[int, ...],
        axis: int,
        target: patterns.Target,
        default: str,
        stream: int = 0,
    ) -> Tensor:
        return patterns.generate(
            self.pattern or default, shape, axis, target, patterns.seeded(self.seed, stream)
        )

    def main_input(
        self, axis: int, target_for: Callable[[str], patterns.Target], default: str
    ) -> Tensor:
        """From `--input`, or generated for the target that the input's type leads to."""
        if "input" in self:
            self.forbid(("pattern",), "the input comes from --input")
            tensor = self.reader.values(self.given["input"], self.shape, self.in_dtype, "the input")
            check_axis(axis, tensor.shape)
            return tensor
        self.forbid(("tensor",), "there is no --input")
        target = target_for(self.in_dtype or IN_DTYPE.default)
        shape = self.shape
        if shape is None and self.pattern == "discriminate":
            shape = patterns.discriminating_shape(target, tail=axis % 2 == 1)
        if shape is None:
            raise MxkitError("give --input FILE, or --shape for a generated input")
        check_axis(axis, shape)
        return self.generated(shape, axis, target, default)


def check_axis(axis: int, shape: tuple[int, ...]) -> None:
    if not -len(shape) <= axis < len(shape):
        raise MxkitError(
            f"--axis {axis} is out of range for a tensor with {len(shape)} dimension(s)"
        )
