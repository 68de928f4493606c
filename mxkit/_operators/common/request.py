"""What someone asked `gen` for, and getting input tensors out of it."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from mxkit._errors import MxkitError
from mxkit._files.conversion import Unnamed
from mxkit._files.limits import checked_shape
from mxkit._files.reader import Reader
from mxkit._golden.formats import Format
from mxkit._golden.patterns.families import Target
from mxkit._golden.patterns.table import PATTERNS, generate_pattern
from mxkit._golden.tensor import Shape, Spec, Tensor
from mxkit._operators.common.stacks import Member
from mxkit._options.common import IN_DTYPE, SEED, check_axis
from mxkit._options.option import Given, Option, optional, optional_choice, pick
from mxkit._options.record import Settings
from mxkit._wording import spell


def _shape(value: object) -> Shape:
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    sizes = re.split(r"\s*[x,]\s*", text.strip().lower())
    if not all(re.fullmatch(r"[0-9]{1,30}", size) for size in sizes):
        raise ValueError("sizes such as 512x256")
    return checked_shape([int(size) for size in sizes], text)


SHAPE = optional(
    "shape", "the input's shape, such as 512x256, or MxNxK for a matrix multiply", _shape, "SHAPE"
)
PATTERN = optional_choice(
    "pattern", PATTERNS.values(), "what a generated input holds; each operator has its own default"
)


_PATTERN_NAMED = partial(pick, tuple(PATTERNS.values()))
B_PATTERN = optional(
    "b-pattern", "the pattern of a generated B, if it differs from A's", _PATTERN_NAMED
)
C_PATTERN = optional(
    "c-pattern",
    "the pattern of a generated C; by default C is normally distributed",
    _PATTERN_NAMED,
)
COMMON_OPTIONS: tuple[Option[Any], ...] = (SHAPE, PATTERN, SEED, *Reader.options())


class Request:
    """`given` holds only what was said. Files may be arrays instead; cases are already loaded."""

    def __init__(self, given: Given) -> None:
        self.given = dict(given)
        self.reader = Reader.parse(given)
        self.shape, self.pattern = SHAPE.said(given), PATTERN.said(given)
        self.in_dtype, self.seed = IN_DTYPE.said(given), SEED.within(given)

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def forbid(self, names: tuple[str, ...], reason: str) -> None:
        for name in names:
            if name in self:
                raise MxkitError(f"{spell(name)} does not apply: {reason}")

    def settled(self, options: tuple[Option[Any], ...], found: Settings, source: str) -> "Request":
        """With what a case or a typed file says. An option that contradicts it is refused."""
        for option in options:
            if option.name in found and option.said(self.given) not in (None, found[option.name]):
                raise MxkitError(
                    f"{spell(option.name, self.given[option.name])} contradicts {source}, which "
                    f"has {found[option.name]}"
                )
        return Request(self.given | found)

    def read(self, name: str, spec: Spec | None) -> Tensor:
        """The tensor that this option gives, as its file has it."""
        if isinstance(source := self.given[name], Member):
            return source.read(self.reader, spec, spell(name))
        return self.reader.stored(source, spec, spell(name))

    def stored(self, name: str, spec: Spec | None, format_option: str | None = None) -> Tensor:
        """`read`, with its type known. `format_option` is the one that names its codes."""
        found = self.read(name, spec)
        if isinstance(found, Unnamed):
            naming = format_option if found.dtype == "uint8" else IN_DTYPE.name
            if naming not in self.given:
                raise found.refusal(spell(name), naming)
        return found

    def generated(
        self, shape: Shape, axis: int, target: Target, default: str, stream: int = 0
    ) -> Tensor:
        pattern = self.pattern or PATTERNS[default]
        return generate_pattern(pattern, shape, axis, target, self.seed, stream)

    def main_input(self, axis: int, target_for: Callable[[Format], Target], default: str) -> Tensor:
        """From the input's file, or generated for the target that the input's type leads to."""
        if "input" in self:
            self.forbid(("pattern",), f"the input comes from {spell('input')}")
            tensor = self.reader.values(self.given["input"], self.shape, self.in_dtype, "the input")
            check_axis(axis, tensor.shape)
            return tensor
        self.forbid(("tensor",), f"there is no {spell('input')}")
        target, shape = target_for(self.in_dtype or IN_DTYPE.default), self.shape
        if shape is None and self.pattern and self.pattern.own_shape:
            shape = self.pattern.own_shape(target, axis % 2 == 1)
        if shape is None:
            raise MxkitError(f"give {spell('input')}, or {spell('shape')} for a generated input")
        return self.generated(shape, axis, target, default)
