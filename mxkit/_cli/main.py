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
from mxkit._cli.verbs import ACTUAL, VERBS, Parser, Verb, actual_by_name, notify

CANNOT_RUN = 2
_VERB, _SOURCES = "the verb", "the sources"
"""Names that no option of a plugin can have."""


def _add_plugin(parser: Parser) -> None:
    text = "a Python file that declares an operator of your own; may be repeated"
    parser.add_argument("--plugin", action="append", metavar="FILE", help=text)


def _options_text(name: str, verb: Verb, op: str | None) -> str:
    """A verb whose options depend on the operator shows them only for one that is named."""
    groups = mxkit.list_options(name, op)
    if verb.by_operator and op is None:
        first = dict(list(groups.items())[:1])
        more = f"`mxkit {name} --op NAME --help` shows one operator's options, and those for files."
        return f"{options_help(first)}\n\n{more}"
    more = "\n\nAny option of `mxkit gen --help` narrows or overrides the cases."
    return options_help(groups) + more * (verb.makes_cases and not verb.by_operator)


def _configure(parser: Parser, name: str, verb: Verb) -> None:
    for add in verb.arguments:
        add(parser)
    _add_plugin(parser)
    parser.usage = f"{parser.format_usage().removeprefix('usage: ').rstrip()} [options]"
    borrowed = mxkit.list_options("gen") if verb.makes_cases and name != "gen" else {}
    add_options(parser, borrowed | mxkit.list_options(name))


def _parser(early: argparse.Namespace) -> Parser:
    examples = {
        name: [f"  mxkit {name} {each}" for each in verb.examples] for name, verb in VERBS.items()
    }
    statuses = "exit status: 0 success or match, 1 mismatch, 2 could not run"
    parser = Parser(
        prog="mxkit",
        description="RISC-V vector kernels for MX, NVFP4 and FP8, and a harness that checks\n"
        "such kernels byte for byte against reference (golden) outputs.",
        epilog="\n".join(["examples:", *(each[0] for each in examples.values()), "", statuses]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mxkit {mxkit.__version__}")
    parser.add_argument(
        "--sources",
        action="store_true",
        dest=_SOURCES,
        help="print the directory that holds Makefile.common and kernels/",
    )
    verbs = parser.add_subparsers(dest=_VERB, metavar="VERB")
    for name, verb in VERBS.items():
        subparser = verbs.add_parser(
            name,
            help=verb.summary,
            description="\n".join([verb.summary, "", "example:", *examples[name]]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        _configure(subparser, name, verb)
        if early.help and name == early.verb:
            text = _options_text(name, verb, early.op)
            subparser.epilog = text.replace("%(prog)", "%%(prog)")
    return parser


def _joined(words: Sequence[str]) -> list[str]:
    """`--alpha -1e-3` as one word, since argparse takes such a number for an option."""
    joined: list[str] = []
    for word in words:
        follows_flag = joined and re.fullmatch(r"--[a-z][a-z0-9-]*", joined[-1])
        if follows_flag and re.match(r"-\.?[0-9]", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _early_options(words: list[str]) -> argparse.Namespace:
    """Those that count before the parser is built, since plugins add options to it."""
    parser = Parser(prog="mxkit", add_help=False, allow_abbrev=False)
    _add_plugin(parser)
    early, rest = parser.parse_known_args(words)
    early.rest = rest
    parser.add_argument("-h", "--help", action="store_true")
    for name in ("--junit", "--json", "--op"):
        parser.add_argument(name, nargs="?")
    early.verb = next(iter(parser.parse_known_args(rest, early)[1]), None)
    return early


def _load_plugins(paths: list[str]) -> list[str]:
    """Gives the names of their operators."""
    files: dict[str, str] = {}
    for path in paths:
        for name in mxkit.load_plugin(path):
            if not os.path.samefile(files.setdefault(name, path), path):
                raise mxkit.MxkitError(f"both {files[name]} and {path} declare '{name}'")
    return list(files)


def _run(words: list[str]) -> int:
    early = _early_options(words)
    if early.verb == "run" and not early.help:
        # Before a mistyped flag or a broken plugin can leave an earlier success standing.
        mxkit.discard_reports(junit=early.junit, json=None if early.json == "-" else early.json)
    operators = _load_plugins(early.plugin or [])
    if len(operators) == 1 and early.verb == "gen":
        early.op = early.op or operators[0]
    parser = _parser(early)
    arguments = vars(parser.parse_args(early.rest))
    given = {name: value for name, value in arguments.items() if value is not None}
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
    if ACTUAL in verb.arguments:
        given["actual"] = actual_by_name(given["actual"])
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
