"""From words to a verb's call, and from errors to exit statuses."""

import argparse
import contextlib
import io
import os
import re
import sys
import traceback
from collections.abc import Sequence

import mxkit
from mxkit._cli.ending import orderly_ending
from mxkit._cli.options import add_options, options_help
from mxkit._cli.verbs import VERBS, Parser, Verb, notify

CANNOT_RUN = 2
_VERB, _SOURCES = "the verb", "the sources"
"""Names that no option of a plugin can have."""


def _add_plugin(parser: Parser) -> None:
    text = "a Python file that declares an operator of your own; may be repeated"
    parser.add_argument("--plugin", action="append", metavar="FILE", help=text)


def _configure(parser: Parser, name: str, verb: Verb) -> None:
    for add in verb.arguments:
        add(parser)
    _add_plugin(parser)
    parser.usage = f"{parser.format_usage().removeprefix('usage: ').rstrip()} [options]"
    own = mxkit.list_options(name)
    borrowed = mxkit.list_options("gen") if verb.makes_cases and name != "gen" else {}
    add_options(parser, borrowed | own)
    more = "\n\nAny option of `mxkit gen --help` narrows or overrides the cases." * bool(borrowed)
    parser.epilog = options_help(own).replace("%(prog)", "%%(prog)") + more


def _parser() -> Parser:
    examples = {name: f"  mxkit {name} {verb.example}" for name, verb in VERBS.items()}
    statuses = "exit status: 0 success or match, 1 mismatch, 2 could not run"
    parser = Parser(
        prog="mxkit",
        description="RISC-V vector kernels for block-scaled numbers, proved byte for byte.",
        epilog="\n".join(["examples:", *examples.values(), "", statuses]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mxkit {mxkit.__version__}")
    parser.add_argument(
        "--sources",
        action="store_true",
        dest=_SOURCES,
        help="print the directory of Makefile.common and kernels/",
    )
    verbs = parser.add_subparsers(dest=_VERB, metavar="VERB")
    for name, verb in VERBS.items():
        subparser = verbs.add_parser(
            name,
            help=verb.summary,
            description=f"{verb.summary}\n\nexample:\n{examples[name]}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        _configure(subparser, name, verb)
    return parser


def _joined(words: Sequence[str]) -> list[str]:
    """`--alpha -1e-3` as one word, since argparse takes such a number for an option."""
    joined: list[str] = []
    for word in words:
        if (
            joined
            and re.fullmatch(r"--[a-z][a-z0-9-]*", joined[-1])
            and re.match(r"-\.?[0-9]", word)
        ):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _load_plugins(words: list[str]) -> tuple[list[str], list[str]]:
    """They come first, since they add options. Gives their operators, and the other words."""
    parser = Parser(prog="mxkit", add_help=False, allow_abbrev=False)
    _add_plugin(parser)
    arguments, rest = parser.parse_known_args(words)
    files: dict[str, str] = {}
    for path in arguments.plugin or ():
        for name in mxkit.load_plugin(path):
            if not os.path.samefile(files.setdefault(name, path), path):
                raise mxkit.MxkitError(f"both {files[name]} and {path} declare '{name}'")
    return list(files), rest


def _discard_reports(words: list[str]) -> None:
    """Before a mistyped flag or a broken plugin can leave an earlier success standing."""
    parser = Parser(prog="mxkit run", add_help=False, allow_abbrev=False)
    _add_plugin(parser)
    parser.add_argument("-h", "--help", action="store_true")
    for name in ("--junit", "--json"):
        parser.add_argument(name, nargs="?")
    given, rest = parser.parse_known_args(words)
    if rest[:1] == ["run"] and not given.help:
        mxkit.discard_reports(junit=given.junit, json=None if given.json == "-" else given.json)


def _run(words: list[str]) -> int:
    _discard_reports(words)
    operators, rest = _load_plugins(words)
    parser = _parser()
    given = {
        name: value for name, value in vars(parser.parse_args(rest)).items() if value is not None
    }
    if given.pop(_SOURCES):
        print(mxkit.sources())
        return 0
    if _VERB not in given:
        parser.print_help(sys.stderr)
        return CANNOT_RUN
    verb = VERBS[given.pop(_VERB)]
    if operators and verb.makes_cases and not given.keys() & {"op", "type"}:
        if len(operators) > 1:
            raise mxkit.MxkitError(f"choose one of {', '.join(operators)} with --op")
        given["op"] = operators[0]
    return verb.call(**given)


def _problem(error: BaseException) -> str:
    if isinstance(error, mxkit.MxkitError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "this case does not fit in memory"
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    return f"this is a bug in mxkit:\n{traceback.format_exc().rstrip()}"


def _status(words: Sequence[str]) -> int:
    """Whatever goes wrong gives status 2. Python would exit with 1, which means a mismatch here."""
    try:
        if sys.stdout is None:
            raise mxkit.MxkitError("the standard output is closed")
        with mxkit.command_line(notify):
            status = _run(_joined(words))
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        pass
    except (Exception, KeyboardInterrupt) as error:
        with contextlib.suppress(OSError):
            notify(f"mxkit: {_problem(error)}")
    return CANNOT_RUN


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with orderly_ending():
        return _status(sys.argv[1:] if words is None else words)
