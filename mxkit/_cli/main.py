"""The verbs, and turning errors into exit statuses."""

import argparse
import os
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mxkit import __version__
from mxkit._cli import bench_verb, case_verbs, dump_verbs, probe_verb, run_verb
from mxkit._cli.arguments import Arguments, Parser, notify
from mxkit._errors import MxkitError
from mxkit._run.sources import SOURCES

CANNOT_RUN = 2


class Verb(NamedTuple):
    configure: Callable[[Parser], None]
    run: Callable[[Arguments], int]
    summary: str
    example: str


VERBS = {
    "gen": Verb(
        case_verbs.configure_gen,
        case_verbs.run_gen,
        "write a case: inputs and golden outputs",
        "--dtype e2m1 --shape 512x256 -o case",
    ),
    "exec": Verb(
        case_verbs.configure_exec,
        case_verbs.run_exec,
        "build a kernel and run it on a case",
        "case --pe 4 --vlen 128",
    ),
    "compare": Verb(
        dump_verbs.configure_compare,
        dump_verbs.run_compare,
        "compare every output with golden, byte for byte",
        "case --actual dump.hex --actual scale=scales.hex",
    ),
    "run": Verb(
        run_verb.configure,
        run_verb.run,
        "gen, exec and compare over many cases",
        "--type TAIL_OCP_FP8 --pe 1,4",
    ),
    "identify": Verb(
        dump_verbs.configure_identify,
        dump_verbs.run_identify,
        "find the conventions that reproduce the outputs",
        "case --actual dump.bin --actual scale=scales.bin",
    ),
    "explain": Verb(
        dump_verbs.configure_explain,
        dump_verbs.run_explain,
        "show how one element's code came about",
        "case 3,17",
    ),
    "shrink": Verb(
        case_verbs.configure_shrink,
        case_verbs.run_shrink,
        "cut a failing case down",
        "case -o small --elf my_kernel.elf",
    ),
    "bench": Verb(
        bench_verb.configure,
        bench_verb.run,
        "count instructions and modelled cycles",
        "--type TAIL_OCP_FP8 --json bench.json",
    ),
    "probe": Verb(
        probe_verb.configure, probe_verb.run, "report what this machine can build and run", "--json"
    ),
}


def _parser() -> Parser:
    examples = "\n".join(f"  mxkit {name} {verb.example}" for name, verb in VERBS.items())
    parser = Parser(
        prog="mxkit",
        description="RISC-V vector kernels for block-scaled numbers, proved byte for byte.",
        epilog=(
            f"examples:\n{examples}\n\nexit status: 0 success or match, 1 mismatch, 2 could not run"
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mxkit {__version__}")
    parser.add_argument(
        "--sources", action="store_true", help="print the directory of Makefile.common and kernels/"
    )
    verbs = parser.add_subparsers(dest="verb", metavar="VERB")
    for name, verb in VERBS.items():
        description = f"{verb.summary}\n\nexample:\n  mxkit {name} {verb.example}"
        subparser = verbs.add_parser(
            name,
            help=verb.summary,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        verb.configure(subparser)
        if len(subparser.format_usage()) > 300:
            subparser.usage = (
                f"mxkit {name} {'DIR ' if name in ('exec', 'shrink') else ''}[options]"
            )
    return parser


def _joined(words: Sequence[str]) -> list[str]:
    """`--alpha -1e-3` as one word, since argparse takes such a number for an option."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"--[a-z-]+", joined[-1]) and re.match(r"-\.?[0-9]", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def main(words: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(_joined(sys.argv[1:] if words is None else words))
    if arguments.sources:
        print(SOURCES)
        return 0
    if arguments.verb is None:
        parser.print_help(sys.stderr)
        return CANNOT_RUN
    try:
        status = VERBS[arguments.verb].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except MxkitError as error:
        notify(f"mxkit: {error}")
    except OSError as error:
        notify(
            f"mxkit: {error.filename}: {error.strerror}" if error.filename else f"mxkit: {error}"
        )
    except MemoryError:
        notify("mxkit: this case does not fit in memory")
    except KeyboardInterrupt:
        notify("mxkit: interrupted")
    except Exception:
        # Python would exit with 1, which means a mismatch here.
        notify(f"{traceback.format_exc()}mxkit: this is a bug in mxkit")
    else:
        return status
    return CANNOT_RUN
