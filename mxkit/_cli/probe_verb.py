"""`probe`: tools, emulator and kernel capabilities."""

from mxkit._cli import arguments as common
from mxkit._cli.arguments import Arguments, Parser, notify
from mxkit._run.probe import Answer, probe
from mxkit._run.reports import json_report, table

_IMPLEMENTATIONS = ("rvv", "scalar", "golden")


def configure(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print the answers as JSON")
    common.add_tool_options(parser)


def _answer(answer: Answer) -> str:
    return (
        f"yes  {answer['detail']}"
        if answer["ok"]
        else f"no   {answer['reason']}. Remedy: {answer['remedy']}"
    )


def run(arguments: Arguments) -> int:
    notify("trying each tool and TYPE; the first time, that builds them all")
    found = probe(arguments.compiler_dir, arguments.qemu)
    if arguments.json:
        print(json_report("probe", found), end="")
        return 0
    groups = {"tools": "", "vlens": "VLEN ", "extensions": "ISA "}
    print(
        table(
            [
                [prefix + name, _answer(answer)]
                for group, prefix in groups.items()
                for name, answer in found[group].items()
            ],
            left=2,
        )
    )
    rows = [["TYPE", *_IMPLEMENTATIONS, "serves"]]
    reasons: dict[str, None] = {}
    for name, entry in found["types"].items():
        serves = "; ".join(
            f"{key} {'/'.join(map(str, values))}"
            for key, values in entry["options"].items()
            if "dtype" in key or key == "genre"
        )
        rows.append(
            [name, *("yes" if entry[each]["ok"] else "no" for each in _IMPLEMENTATIONS), serves]
        )
        reasons |= {
            _answer(entry[each]): None for each in _IMPLEMENTATIONS if not entry[each]["ok"]
        }
    print("", table(rows, left=5), *reasons, sep="\n")
    return 0
