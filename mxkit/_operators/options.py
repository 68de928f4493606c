"""Options: one description serves the command line, the Python API and `case.json`."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.limits import checked_shape
from mxkit._golden.formats import VALUE_FORMATS
from mxkit._golden.names import type_name
from mxkit._operators.case import Recipe


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    convert: Callable[[Any], Any]
    """Raises ValueError with what the value should be."""
    help: str
    choices: tuple[str, ...] = ()
    foreign: bool = False
    """Only golden has values other than the default."""

    def parse(self, value: object) -> Any:
        try:
            return self.convert(value)
        except ValueError as error:
            raise MxkitError(f"--{self.name} must be {error}, not '{value}'") from None
        except MxkitError as error:
            raise MxkitError(f"--{self.name}: {error}") from None


def normalized(value: object) -> str:
    return str(value).strip().lower().replace("_", "-")


def listed(words: Iterable[object]) -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} or {last}" if others else last


def choice(
    name: str,
    choices: Iterable[str],
    text: str,
    foreign: bool = False,
    spell: Callable[[object], str] = normalized,
) -> Option:
    """The first choice is the default."""
    legal = tuple(choices)

    def convert(value: object) -> str:
        if spell(value) not in legal:
            raise ValueError(listed(legal))
        return spell(value)

    return Option(name, legal[0], convert, text, legal, foreign)


def type_choice(name: str, choices: Iterable[str], text: str) -> Option:
    return choice(name, choices, text, spell=type_name)


def rounding(choices: Iterable[str]) -> Option:
    """Ascend calls `away` `round`."""
    return choice(
        "round",
        choices,
        "element rounding",
        spell=lambda value: {"round": "away"}.get(normalized(value), normalized(value)),
    )


def whole(low: int, high: int, multiple: int = 1) -> Callable[[object], int]:
    def convert(value: object) -> int:
        text = str(value).strip().lower()
        if re.fullmatch(r"[-+]?[0-9]{1,30}|0x[0-9a-f]{1,30}", text):
            number = int(text, 16 if text.startswith("0x") else 10)
            if low <= number <= high and number % multiple == 0:
                return number
        raise ValueError(
            f"a {'whole number' if multiple == 1 else f'multiple of {multiple}'} from {low} "
            f"to {high}"
        )

    return convert


def fp32(low: float = -math.inf, high: float = math.inf) -> Callable[[Any], float]:
    """A finite number, rounded to fp32 before its range is checked."""

    def convert(value: Any) -> float:
        try:
            with np.errstate(over="ignore"):
                number = float(np.float32(float(value)))
        except (ValueError, TypeError, OverflowError):
            number = math.nan
        if not (math.isfinite(number) and low <= number <= high):
            bounds = (
                f" from {low:g} to {high:g}"
                if high < math.inf
                else f" of at least {low:g}"
                if low > -math.inf
                else ""
            )
            raise ValueError(f"a finite fp32 number{bounds}")
        return number + 0.0 if low == 0 else number

    return convert


def _byte(value: object) -> int:
    """Decimal, or hexadecimal if it has a letter or starts with 0x."""
    text = str(value).strip().lower()
    return whole(0, 255)(
        f"0x{text}" if re.fullmatch(r"[0-9a-f]{1,2}", text) and not text.isdigit() else text
    )


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def parse_shape(value: object) -> tuple[int, ...]:
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    sizes = re.split(r"\s*[x,]\s*", text.strip().lower())
    if not all(re.fullmatch(r"[0-9]{1,30}", size) for size in sizes):
        raise ValueError("sizes joined by x, such as 512x256")
    return checked_shape([int(size) for size in sizes], text)


def parse_options(options: Iterable[Option], given: Mapping[str, object]) -> Recipe:
    return {
        option.name: option.parse(given[option.name]) if option.name in given else option.default
        for option in options
    }


def as_flags(options: Mapping[str, object]) -> list[str]:
    """Options as command-line words."""
    words = []
    for name, value in options.items():
        text = "x".join(map(str, value)) if isinstance(value, tuple) else str(value)
        if value is not False:
            words += (
                [f"--{name}"]
                if value is True
                else [f"--{name}={text}"]
                if text.startswith("-")
                else [f"--{name}", text]
            )
    return words


IN_DTYPE = type_choice(
    "in-dtype", VALUE_FORMATS, "input type; a file's own unless given, when it is rounded to this"
)
OUT_DTYPE = type_choice("out-dtype", VALUE_FORMATS, "result type")
SEED = Option("seed", 0, whole(0, 2**64 - 1), "seeds the pattern and stochastic rounding")
AXIS = Option("axis", -1, whole(-16, 15), "the axis that blocks run along")
BLOCK_SIZE = Option("block-size", 32, whole(32, 1024, 32), "elements in an MX block")
PAD_BYTE = Option("pad-byte", 0, _byte, "value of scale padding, such as 0x7f", foreign=True)
ZERO_SIGN = choice("zero-sign", ("keep", "drop"), "drop writes -0 as +0", foreign=True)
NIBBLE_ORDER = choice(
    "nibble-order",
    ("low-first", "high-first", "split"),
    "how 4-bit codes share bytes",
    foreign=True,
)
