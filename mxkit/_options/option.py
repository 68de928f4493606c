"""Options. One description serves the command line, Python, `case.json` and an ELF's arguments."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.choices import Entry
from mxkit._wording import listed, spell

Value = TypeVar("Value")
Given: TypeAlias = Mapping[str, object]
"""The user's options by name, before they are checked."""
Plain: TypeAlias = bool | int | float | str | None
"""An option's value as JSON holds it."""


@dataclass(frozen=True)
class Option(Generic[Value]):
    """A named setting. It takes one of `choices`, or else a value of the default's type."""

    name: str
    default: Value
    help: str
    choices: tuple[Value, ...] = ()
    _: KW_ONLY
    metavar: str = "X"
    convert: Callable[[Any], Value] | None = None
    """Parses a value in another way. It raises ValueError with what the value should be."""
    golden_only: bool = False
    """The built-in kernels have only the default."""
    golden_only_values: tuple[Value, ...] = ()
    """The built-in kernels have all values but these."""

    @property
    def meanings(self) -> dict[str, str]:
        """Each choice's word, and what it does where the word does not say."""
        return {str(each): self._meaning(each) for each in self.choices}

    def _meaning(self, value: Value) -> str:
        is_marked = not self.golden_only and self.kernels_lack(value)
        return str(getattr(value, "description", "")) + " (golden only)" * is_marked

    def kernels_lack(self, value: Value) -> bool:
        if value in self.golden_only_values or (isinstance(value, Entry) and value.golden_only):
            return True
        return self.golden_only and value != self.default

    def parse(self, value: object) -> Value:
        try:
            return self._converted(scalar(value))
        except ValueError as error:
            raise MxkitError(f"{spell(self.name)} must be {error}, not '{value}'") from None
        except MxkitError as error:
            raise MxkitError(f"{spell(self.name)}: {error}") from None

    def _converted(self, value: object) -> Value:
        if self.convert is not None:
            return self.convert(value)
        if self.choices:
            return pick(self.choices, value)
        return cast(Value, _BY_TYPE.get(type(self.default), _text)(value))

    def within(self, given: Given) -> Value:
        """Its value among the given options, or its default."""
        return self.parse(given[self.name]) if self.name in given else self.default

    def said(self, given: Given) -> Value | None:
        """Its value among the given options, or None."""
        return self.parse(given[self.name]) if self.name in given else None


def scalar(value: object) -> object:
    """The element of a NumPy or torch array that has only one."""
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple) and hasattr(value, "item") and math.prod(shape) == 1:
        return value.item()
    return value


def plain(value: object) -> Plain:
    """JSON has no Inf, so that is a word too."""
    if value is None or (isinstance(value, bool | int | float) and value != math.inf):
        return value
    return str(value)


def normalized(value: object) -> str:
    return str(value).strip().lower().replace("_", "-")


def pick(choices: tuple[Value, ...], value: object) -> Value:
    for each in choices:
        if normalized(each) == normalized(value):
            return each
    raise ValueError(listed(choices))


def choice(
    name: str, choices: Iterable[Value], text: str, word: Callable[[object], str] = normalized
) -> Option[Value]:
    """The first choice is the default. `word` turns other spellings into a choice's own."""
    legal = tuple(choices)
    return Option(name, legal[0], text, legal, convert=lambda value: pick(legal, word(value)))


def number(name: str, default: Value, convert: Callable[[Any], Value], text: str) -> Option[Value]:
    return Option(name, default, text, metavar="N", convert=convert)


def optional(
    name: str, text: str, convert: Callable[[Any], Value], metavar: str = "X"
) -> Option[Value | None]:
    """It has no value unless it is given."""
    return Option(name, None, text, metavar=metavar, convert=convert)


def optional_choice(name: str, choices: Iterable[Value], text: str) -> Option[Value | None]:
    return Option(name, None, text, tuple(choices))


def path_option(name: str, text: str, metavar: str = "FILE") -> Option[Path | None]:
    return optional(name, text, lambda value: Path(str(value)), metavar)


def golden_only(option: Option[Value]) -> Option[Value]:
    """The option, marked as one of which the built-in kernels have only the default."""
    return replace(option, golden_only=True)


def whole(low: int, high: int, multiple: int = 1) -> Callable[[object], int]:
    def convert(value: object) -> int:
        text = str(value).strip().lower()
        if re.fullmatch(r"[-+]?[0-9]{1,30}|0x[0-9a-f]{1,30}", text):
            found = int(text, 16 if text.startswith("0x") else 10)
            if low <= found <= high and found % multiple == 0:
                return found
        kind = "whole number" if multiple == 1 else f"multiple of {multiple}"
        raise ValueError(f"a {kind} from {low} to {high}")

    return convert


def fp32(low: float = -math.inf, high: float = math.inf) -> Callable[[Any], float]:
    """A finite number, rounded to fp32 before its range is checked."""

    def convert(value: Any) -> float:
        try:
            with np.errstate(over="ignore"):
                found = float(np.float32(float(value)))
        except (ValueError, TypeError, OverflowError):
            found = math.nan
        if math.isfinite(found) and low <= found <= high:
            return found + 0.0 if low == 0 else found
        if high < math.inf:
            raise ValueError(f"a finite fp32 number from {low:g} to {high:g}")
        raise ValueError("a finite fp32 number" + (f" of at least {low:g}" * (low > -math.inf)))

    return convert


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        raise ValueError("one string")
    return str(value)


_BY_TYPE: dict[type, Callable[[Any], object]] = {
    bool: lambda value: pick((True, False), value),
    int: whole(-(2**63), 2**63 - 1),
    float: fp32(),
}
