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


def _actual(words: list[str]) -> dict[str, str]:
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


def _case(parser: Parser) -> None:
    parser.add_argument("case", metavar="DIR", help="a case")


def _output(parser: Parser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="where the new case goes"
    )


def _model(parser: Parser) -> None:
    text = "a safetensors or GGUF file, an index, a model's directory or an export"
    parser.add_argument("model", metavar="MODEL", help=text)


def _directory(parser: Parser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="where the files go")


def _dump(parser: Parser) -> None:
    _case(parser)
    text = "an output from elsewhere, once for each"
    parser.add_argument("--actual", action="append", default=[], metavar="[NAME=]FILE", help=text)


def _json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def _types(parser: Parser) -> None:
    parser.add_argument(
        "--type", action="append", metavar="TYPE", help="may be repeated; by default all"
    )


def _hex(parser: Parser) -> None:
    parser.add_argument("--hex", action="store_true", help="also write each file as $readmemh text")


def _plot(parser: Parser) -> None:
    parser.add_argument(
        "--plot", metavar="FILE.png", help="draw the mismatches and the quantisation error"
    )


def _element(parser: Parser) -> None:
    parser.add_argument("index", metavar="INDEX", help="coordinates such as 3,17, or a flat index")
    parser.add_argument("--output", metavar="NAME", help="which output; by default the first")


def _json_file(parser: Parser) -> None:
    text = "write JSON; without FILE, print it instead of the table"
    parser.add_argument("--json", nargs="?", const="-", metavar="FILE", help=text)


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


def _compare(actual: list[str], json: bool, **options: Any) -> int:
    report = mxkit.compare(actual=_actual(actual), **options)
    status = _show(report, json)
    if report.advice and not json:
        notify(report.advice)
    return status


def _run(json: str | None = None, **options: Any) -> int:
    to_file: dict[str, Any] = {} if json in (None, "-") else {"json": json}
    return _show(mxkit.run(**options, **to_file), json == "-")


def _identify(actual: list[str], json: bool, **options: Any) -> int:
    return _show(mxkit.identify(actual=_actual(actual), **options), json)


def _explain(actual: list[str], **options: Any) -> int:
    print(mxkit.explain(actual=_actual(actual), **options))
    return 0


def _shrink(**options: Any) -> int:
    print(mxkit.shrink(**options).text())
    return 0


def _bench(**options: Any) -> int:
    return _show(mxkit.bench(**options))


def _probe(json: bool, **options: Any) -> int:
    return _show(mxkit.probe(**options), json)


def _audit(json: bool, **options: Any) -> int:
    return _show(mxkit.audit(**options), json)


def _survey(json: bool, **options: Any) -> int:
    return _show(mxkit.survey(**options), json)


def _export(**options: Any) -> int:
    return _show(mxkit.export(**options))


class Verb(NamedTuple):
    call: Callable[..., int]
    arguments: tuple[Callable[[Parser], None], ...]
    """Those beyond `mxkit.list_options`."""
    summary: str
    example: str
    makes_cases: bool = False
    """It takes `gen`'s options."""


VERBS = {
    "gen": Verb(
        _gen,
        (_output, _hex),
        "write a case: inputs and golden outputs",
        "--dtype e2m1 --shape 512x256 -o case",
        makes_cases=True,
    ),
    "exec": Verb(_exec, (_case,), "build a kernel and run it on a case", "case --pe 4 --vlen 128"),
    "compare": Verb(
        _compare,
        (_dump, _json, _plot),
        "compare every output with golden, byte for byte",
        "case --actual dump.hex --actual scale=scales.hex",
    ),
    "run": Verb(
        _run,
        (_types, _json_file),
        "gen, exec and compare over many cases",
        "--type TAIL_OCP_FP8 --pe 1,4",
        makes_cases=True,
    ),
    "identify": Verb(
        _identify,
        (_dump, _json),
        "find the conventions that reproduce the outputs",
        "case --actual dump.bin --actual scale=scales.bin",
    ),
    "explain": Verb(
        _explain, (_dump, _element), "show how one element's code came about", "case 3,17"
    ),
    "shrink": Verb(
        _shrink, (_case, _output), "cut a failing case down", "case -o small --elf my_kernel.elf"
    ),
    "bench": Verb(
        _bench,
        (_types,),
        "count instructions and modelled cycles",
        "--type TAIL_OCP_FP8 --json bench.json",
        makes_cases=True,
    ),
    "audit": Verb(
        _audit,
        (_model, _json),
        "check a quantised model, tensor by tensor and as a whole",
        "model-nvfp4 --original model",
    ),
    "survey": Verb(
        _survey,
        (_model, _json),
        "show a model's error under each format and rule",
        "model --plot survey.png",
    ),
    "export": Verb(
        _export,
        (_model, _directory),
        "write packed weights and a C header for firmware",
        "model --dtype e2m1 -o firmware",
    ),
    "probe": Verb(_probe, (_json,), "report what this machine can build and run", "--json"),
}
