"""Each verb: its own arguments, and the call that they become. All return the exit status."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mxkit

Parser = argparse.ArgumentParser


def notify(message: str) -> None:
    if sys.stderr is not None:
        print(message, file=sys.stderr, flush=True)


def _show(report: mxkit.Report, as_json: bool = False) -> int:
    print(report.json().rstrip() if as_json else report.text())
    return report.status


def actual_by_name(words: list[str]) -> dict[str, str]:
    """`[NAME=]FILE` words by output name. No name means the data."""
    sources: dict[str, str] = {}
    for word in words:
        starts = (word[: cut.start()] for cut in re.finditer(r"[:,]|$", word))
        is_path = any("=" in start and os.path.exists(start) for start in starts)
        named = None if is_path else re.fullmatch(r"([A-Za-z][\w-]*)=(.+)", word)
        name, path = (named[1].lower().replace("-", "_"), named[2]) if named else ("data", word)
        if name in sources:
            raise mxkit.MxkitError(
                f"--actual gives the output '{name}' twice; write NAME=FILE for the others"
            )
        sources[name] = path
    return sources


def _argument(*flags: str, help: str, **style: Any) -> Callable[[Parser], object]:
    return lambda parser: parser.add_argument(*flags, help=help, **style)


_CASE = _argument("case", metavar="DIR", help="a case's directory, as `gen` writes it")
_OUTPUT = _argument("-o", "--output", required=True, metavar="DIR", help="the directory to write")
_MODEL = _argument(
    "model", metavar="MODEL", help="a model's directory, safetensors or GGUF file, index or export"
)
ACTUAL = _argument(
    "--actual",
    action="append",
    default=[],
    metavar="[NAME=]FILE",
    help="a file with your kernel's data, or with its output NAME; give one for each output",
)
_TYPES = _argument(
    "--type", action="append", help="a test program, such as NVFP4; repeat it, or omit it for all"
)
_JSON = _argument("--json", action="store_true", help="print the report as JSON")
_JSON_FILE = _argument(
    "--json", nargs="?", const="-", metavar="FILE", help="write JSON; without FILE, print it"
)
_HEX = _argument("--hex", action="store_true", help="also write each file as $readmemh text")
_PLOT = _argument("--plot", metavar="FILE.png", help="draw the mismatches and quantisation error")
_INDEX = _argument("index", metavar="INDEX", help="coordinates such as 3,17, or a flat index")
_WHICH = _argument("--output", metavar="NAME", help="the output to explain; by default the first")


def _gen(output: str, hex: bool, **options: Any) -> int:
    case = mxkit.golden(**options)
    case.save(output, hex=hex, word_bits=options.get("word_bits"))
    print(f"{Path(output)}: {case.summary()}")
    return 0


def _exec(case: str, **options: Any) -> int:
    report = mxkit.execute(case, **options)
    for fault in report.faults:
        notify(f"fault: {fault}")
    return _show(report)


def _compare(json: bool, **options: Any) -> int:
    report = mxkit.compare(**options)
    status = _show(report, json)
    if report.advice and not json:
        notify(report.advice)
    return status


def _run(json: str | None = None, **options: Any) -> int:
    to_file: dict[str, Any] = {} if json in (None, "-") else {"json": json}
    return _show(mxkit.run(**options, **to_file), json == "-")


def _explain(**options: Any) -> int:
    print(mxkit.explain(**options))
    return 0


def _shrink(**options: Any) -> int:
    print(mxkit.shrink(**options).text())
    return 0


def _reporting(function: Callable[..., mxkit.Report]) -> Callable[..., int]:
    return lambda json, **options: _show(function(**options), json)


class Verb(NamedTuple):
    call: Callable[..., int]
    arguments: tuple[Callable[[Parser], object], ...]
    """Those beyond `mxkit.list_options`."""
    summary: str
    examples: tuple[str, ...]
    makes_cases: bool = False
    """It takes `gen`'s options."""
    by_operator: bool = False
    """Most of its options belong to one operator or another."""


VERBS = {
    "gen": Verb(
        _gen,
        (_OUTPUT, _HEX),
        "write a case: a directory of inputs and reference (golden) outputs",
        (
            "--dtype e2m1 --shape 512x256 -o case",
            "--op nvfp4 --input weights.npy -o case",
            "--op matmul --scaling mx --shape 32x128x256 -o case",
        ),
        makes_cases=True,
        by_operator=True,
    ),
    "exec": Verb(
        _exec, (_CASE,), "build a kernel and run it on a case", ("case --pe 4 --vlen 128",)
    ),
    "compare": Verb(
        _compare,
        (_CASE, ACTUAL, _JSON, _PLOT),
        "compare a kernel's outputs with a case's golden ones, byte for byte",
        ("case --actual dump.hex --actual scale=scales.hex",),
    ),
    "run": Verb(
        _run,
        (_TYPES, _JSON_FILE),
        "check kernels on many cases: gen, exec and compare in one",
        ("--type TAIL_OCP_FP8 --pe 1,4", "--elf my_kernel.elf --dtype e2m1"),
        makes_cases=True,
    ),
    "identify": Verb(
        _reporting(mxkit.identify),
        (_CASE, ACTUAL, _JSON),
        "find the options under which golden would give your outputs",
        ("case --actual dump.bin --actual scale=scales.bin",),
    ),
    "explain": Verb(
        _explain,
        (_CASE, ACTUAL, _INDEX, _WHICH),
        "show how one output element is computed",
        ("case 3,17",),
    ),
    "shrink": Verb(
        _shrink,
        (_CASE, _OUTPUT),
        "cut a failing case down to a small one that still fails",
        ("case -o small --elf my_kernel.elf",),
    ),
    "bench": Verb(
        lambda **options: _show(mxkit.bench(**options)),
        (_TYPES,),
        "count a kernel's instructions, and model its cycles",
        ("--type TAIL_OCP_FP8 --json bench.json",),
        makes_cases=True,
    ),
    "audit": Verb(
        _reporting(mxkit.audit),
        (_MODEL, _JSON),
        "check a quantised model, tensor by tensor and as a whole",
        ("model-nvfp4 --original model",),
    ),
    "survey": Verb(
        _reporting(mxkit.survey),
        (_MODEL, _JSON),
        "show a model's quantisation error under each format and scale rule",
        ("model --plot survey.png",),
    ),
    "export": Verb(
        lambda **options: _show(mxkit.export(**options)),
        (_MODEL, _OUTPUT),
        "write a model's packed weights and a C header, for firmware",
        ("model --dtype e2m1 -o firmware",),
        by_operator=True,
    ),
    "probe": Verb(
        _reporting(mxkit.probe), (_JSON,), "report what this machine can build and run", ("--json",)
    ),
}
