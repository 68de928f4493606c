"""Groups of options that several verbs take."""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from mxkit._cases.directory import load_case
from mxkit._operators import OP, OPERATORS
from mxkit._operators.case import Case
from mxkit._operators.options import Option, choice, flag, whole
from mxkit._operators.request import CASE_SOURCES, FILE_SOURCES, READER_OPTIONS, SOURCE_OPTIONS
from mxkit._run.build import PLATFORMS
from mxkit._run.execute import Machine
from mxkit._run.processes import cpu_count

Value = TypeVar("Value")
Parser = argparse.ArgumentParser
Arguments = argparse.Namespace

_GEN_PREFIX = "gen:"


def notify(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def checked(convert: Callable[[str], Value]) -> Callable[[str], Value]:
    """An argparse type from a function that raises ValueError with what the value should be."""

    def parse(text: str) -> Value:
        try:
            return convert(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"must be {error}, not '{text}'") from None

    return parse


def one_of(*choices: str) -> dict[str, Any]:
    return {"type": checked(choice("", choices, "").convert), "metavar": "|".join(choices)}


def several(convert: Callable[[str], Value]) -> Callable[[str], list[Value]]:
    return checked(lambda text: list(dict.fromkeys(convert(part) for part in text.split(","))))


pe_count = whole(1, 64)


def vlen(text: str) -> int:
    if text.strip() not in [str(1 << power) for power in range(7, 17)]:
        raise ValueError("a power of two from 128 on")
    return int(text)


def _seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < 1e8:
        raise ValueError("a positive number of seconds")
    return value


def _add_option(group: Any, variants: list[Option]) -> None:
    """Operators may give one name different values; each checks its own."""
    first = variants[0]
    choices = dict.fromkeys(value for option in variants for value in option.choices)
    text = first.help + (f": {', '.join(choices)}" if choices else "")
    style: dict[str, Any] = (
        {"action": "store_const", "const": True} if first.convert is flag else {"metavar": "X"}
    )
    group.add_argument(f"--{first.name}", dest=_GEN_PREFIX + first.name, help=text, **style)


def add_reader_options(parser: Parser) -> None:
    for option in READER_OPTIONS:
        _add_option(parser, [option])


def add_gen_options(parser: Parser) -> None:
    sources = parser.add_argument_group("inputs")
    for table, metavar in ((FILE_SOURCES, "FILE"), (CASE_SOURCES, "DIR")):
        for name, text in table.items():
            sources.add_argument(f"--{name}", dest=_GEN_PREFIX + name, metavar=metavar, help=text)
    for option in SOURCE_OPTIONS:
        _add_option(sources, [option])
    presets = dict.fromkeys(name for operator in OPERATORS.values() for name in operator.presets)
    by_name = {
        "op": [OP],
        "preset": [choice("preset", presets, "a vendor's conventions, under any other options")],
    }
    for operator in OPERATORS.values():
        for option in (*operator.options, *operator.stimuli):
            if option not in SOURCE_OPTIONS:
                by_name.setdefault(option.name, []).append(option)
    recipe = parser.add_argument_group("recipe")
    for variants in by_name.values():
        _add_option(recipe, variants)


def gen_options(arguments: Arguments) -> dict[str, Any]:
    """Those that were given."""
    return {
        name.removeprefix(_GEN_PREFIX): value
        for name, value in vars(arguments).items()
        if name.startswith(_GEN_PREFIX) and value is not None
    }


def add_tool_options(parser: Any) -> None:
    parser.add_argument(
        "--compiler-dir",
        metavar="DIR",
        help="holds clang++ 19 or later; default: $COMPILER_DIR, then PATH",
    )
    parser.add_argument(
        "--qemu", metavar="FILE", help="the emulator for the platform; default: $QEMU, then PATH"
    )


def add_machine_options(parser: Parser, lists: bool = False) -> None:
    group = parser.add_argument_group("machine")
    if lists:
        group.add_argument(
            "--pe",
            dest="pe_counts",
            type=several(pe_count),
            metavar="N,N",
            help="PE counts; default 1,4",
        )
        group.add_argument(
            "--vlen",
            dest="vlens",
            type=several(vlen),
            metavar="N,N",
            help="default 128,256; the full suite adds 512 and 1024",
        )
    else:
        group.add_argument(
            "--pe", type=checked(pe_count), metavar="N", help="PEs, from 1 to 64; default 1"
        )
        group.add_argument("--vlen", type=checked(vlen), metavar="N", help="default 256")
    group.add_argument(
        "--platform", **one_of(*PLATFORMS), help="Linux under qemu-user, or no operating system"
    )
    group.add_argument(
        "--backend", **one_of("rvv", "scalar"), help="the RVV kernels or their scalar twins"
    )
    group.add_argument("--elf", metavar="FILE", help="your own ELF instead of a built-in kernel")
    group.add_argument(
        "--launcher",
        metavar="CMD",
        help="runs instead of QEMU, with {elf}, {dir} and {args} filled in",
    )
    group.add_argument(
        "--timeout",
        type=checked(_seconds),
        metavar="S",
        help="for each run; by default it grows with the case",
    )
    group.add_argument(
        "--memory",
        type=checked(whole(16, 1 << 20)),
        metavar="MIB",
        help="of the bare-metal machine; default 1024",
    )
    group.add_argument(
        "--no-checks",
        action="store_const",
        const=True,
        help="skip the runtime's second pass, for slow simulators",
    )
    group.add_argument(
        "--undisturbed",
        action="store_const",
        const=True,
        help="do not set agnostic tail and mask lanes to ones",
    )
    add_tool_options(group)


def machine_options(arguments: Arguments) -> dict[str, Any]:
    """Those that were given."""
    return {
        each.name: value
        for each in fields(Machine)
        if (value := getattr(arguments, each.name, None)) is not None
    }


def add_selection_options(parser: Parser) -> None:
    parser.add_argument(
        "--type", action="append", default=[], metavar="TYPE", help="may be repeated; default: all"
    )
    parser.add_argument(
        "-j",
        "--jobs",
        type=checked(whole(1, 1024)),
        default=cpu_count(),
        metavar="N",
        help="cases at once",
    )


def add_case_argument(parser: Parser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="a case")


def case_of(arguments: Arguments) -> Case:
    return load_case(arguments.directory)
