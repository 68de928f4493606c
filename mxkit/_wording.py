"""Messages for whoever is calling: Python hears of keyword arguments, a shell of flags."""

import keyword
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Notify: TypeAlias = Callable[[str], None]
"""Tells the user something that is not a result."""

_shell: ContextVar[Notify | None] = ContextVar("shell", default=None)
_argument_names: ContextVar[Mapping[str, str] | None] = ContextVar("arguments", default=None)


@contextmanager
def command_line(notify: Notify) -> Iterator[None]:
    """Inside, errors and reports spell options as flags, and progress and notices go to `notify`.

    Outside, they name Python's arguments, progress goes to the logger `mxkit`, and notices are
    warnings.
    """
    token = _shell.set(notify)
    try:
        yield
    finally:
        _shell.reset(token)


@contextmanager
def arguments_named(names: Mapping[str, str]) -> Iterator[None]:
    """For a function that takes these options under names of its own."""
    token = _argument_names.set(names)
    try:
        yield
    finally:
        _argument_names.reset(token)


def progress(message: str) -> None:
    (_shell.get() or logging.getLogger("mxkit").info)(message)


def warn(message: str) -> None:
    (_shell.get() or warnings.warn)(message)


def silently(_: str) -> None:
    """A `Notify` for work in a scratch directory."""


def either(*, shell: str, python: str) -> str:
    return shell if _shell.get() else python


def keyword_of(name: str) -> str:
    word = name.replace("-", "_")
    return f"{word}_" if keyword.iskeyword(word) else word


def spell(name: str, value: object = None) -> str:
    """An option, with a value if one is given: `--algo ocp`, or `algo='ocp'`."""
    if _shell.get():
        return f"--{name}" if value is None else " ".join(as_words({name: value}))
    word = (_argument_names.get() or {}).get(name) or keyword_of(name)
    if value is None:
        return f"`{word}`"
    return f"{word}={value if isinstance(value, int | float | tuple) else str(value)!r}"


def spell_all(options: Mapping[str, object]) -> str:
    return either(shell=" ", python=", ").join(spell(*each) for each in options.items())


def as_words(options: Mapping[str, object]) -> list[str]:
    """Options as the words of a command, whoever is calling."""
    words = []
    for name, value in options.items():
        text = "x".join(map(str, value)) if isinstance(value, tuple) else str(value)
        if value is True:
            words.append(f"--{name}")
        elif value is not False:
            words += [f"--{name}={text}"] if text.startswith("-") else [f"--{name}", text]
    return words


def printable(text: str) -> str:
    """Text from a file, without anything that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def printable_lines(text: str) -> str:
    """`printable` for text of several lines, which may have tabs and any line ending."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)


def listed(words: Iterable[object]) -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} or {last}" if others else last


def some_of(names: Sequence[str], most: int) -> str:
    """The first few names, and how many more there are."""
    more = [f"and {len(names) - most} more"] * (len(names) > most)
    return ", ".join([*map(printable, names[:most]), *more])
