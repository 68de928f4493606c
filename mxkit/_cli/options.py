"""A verb's options, as `mxkit.list_options` gives them, for argparse and for `--help`."""

import argparse
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import mxkit

Groups = Mapping[str, Sequence[mxkit.Option[Any]]]

_SHORT_FLAGS = {"jobs": ["-j"]}
_WHEN_BARE = {"profile": "line"}
"""What an option means without a value."""
_HELP_COLUMN, _WIDTH = 26, 100


def _is_flag(option: mxkit.Option[Any]) -> bool:
    return isinstance(option.default, bool)


def add_options(parser: argparse.ArgumentParser, groups: Groups) -> None:
    """Values stay words: operators may give one name different values, and each checks its own."""
    variants: dict[str, list[mxkit.Option[Any]]] = {}
    for options in groups.values():
        for option in options:
            variants.setdefault(option.name, []).append(option)
    for name, alike in variants.items():
        style: dict[str, Any] = {}
        if all(option.default is False for option in alike):
            style = {"action": "store_const", "const": True}
        elif name in _WHEN_BARE or any(map(_is_flag, alike)):
            style = {"nargs": "?", "const": _WHEN_BARE.get(name, True)}
        flags = [*_SHORT_FLAGS.get(name, []), f"--{name}"]
        parser.add_argument(*flags, help=argparse.SUPPRESS, **style)


def _entry(label: str, text: str) -> Iterator[str]:
    indent = " " * _HELP_COLUMN
    if len(label) > _HELP_COLUMN - 2:
        yield label
        label = ""
    first = label.ljust(_HELP_COLUMN)
    style: dict[str, Any] = {"subsequent_indent": indent, "break_on_hyphens": False}
    yield from textwrap.wrap(text, _WIDTH, initial_indent=first, **style) or [label]


def _described(option: mxkit.Option[Any]) -> Iterator[str]:
    flags = ", ".join([*_SHORT_FLAGS.get(option.name, []), f"--{option.name}"])
    meanings, text = option.meanings, option.help
    explained = any(meanings.values())
    if meanings and not explained:
        text += f": {', '.join(meanings)}"
    if isinstance(option.default, float):
        text += f" (default {option.default:g})"
    elif not isinstance(option.default, bool | tuple | None):
        text += f" (default {option.default})"
    yield from _entry(
        f"  {flags}" + ("" if option.default is False else f" {option.metavar}"), text
    )
    for word, meaning in meanings.items() if explained else ():
        yield from _entry(f"      {word}", meaning)


def options_help(groups: Groups) -> str:
    sections = (
        "\n".join([f"{title}:", *(line for option in options for line in _described(option))])
        for title, options in groups.items()
    )
    return "\n\n".join(sections)
