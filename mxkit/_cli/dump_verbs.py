"""`compare`, `identify` and `explain`: the verbs that read outputs. They need no toolchain."""

from collections.abc import Iterable
from pathlib import Path

from mxkit._cases.directory import changed_golden_files, load_case
from mxkit._cases.outputs import has_own_outputs, recorded_faults
from mxkit._cli import arguments as common
from mxkit._cli.arguments import Arguments, Parser, notify
from mxkit._compare import plot
from mxkit._compare.bound import compare_any_order
from mxkit._compare.comparison import compare
from mxkit._compare.dumps import Dumps, parse_actual, read_dumps
from mxkit._compare.explain import explain
from mxkit._compare.identify import SEARCHES, identify, needed_outputs
from mxkit._errors import MxkitError
from mxkit._files.writing import Report
from mxkit._operators.case import Case
from mxkit._operators.request import reader_for
from mxkit._run.reports import json_report


def _configure(parser: Parser) -> None:
    common.add_case_argument(parser)
    parser.add_argument(
        "--actual",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="an output from elsewhere, once for each",
    )
    common.add_reader_options(parser)


def _dumps(
    arguments: Arguments,
    case: Case,
    required: Iterable[str] | None = None,
    any_layout: bool = False,
) -> Dumps:
    given = parse_actual(arguments.actual)
    # A dump is never completed with what `exec` left, which is another kernel's work.
    directory = None if given and has_own_outputs(arguments.directory) else arguments.directory
    return read_dumps(
        case, directory, given, reader_for(common.gen_options(arguments)), required, any_layout
    )


def configure_compare(parser: Parser) -> None:
    _configure(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE.png",
        help="draw the mismatches and the quantisation error",
    )
    parser.add_argument(
        "--accumulation",
        **common.one_of("fixed", "any"),
        help="any: hold a product to an error bound instead of to equal bytes",
    )


def run_compare(arguments: Arguments) -> int:
    case = load_case(arguments.directory, check_golden=False)
    picture = arguments.plot and Report(arguments.plot, plot.MARK)
    dumps = _dumps(arguments, case)
    faults = [] if arguments.actual else recorded_faults(arguments.directory)
    report = (
        compare_any_order(case, dumps)
        if arguments.accumulation == "any"
        else compare(case, dumps, faults)
    )
    for name in changed_golden_files(arguments.directory, case):
        if report.match:
            raise MxkitError(
                f"{name} was changed after the case was made, so a match proves nothing"
            )
        notify(f"{name} was changed after the case was made")
    print(
        json_report("compare", report.as_json()) if arguments.json else report.text() + "\n", end=""
    )
    if picture:
        picture.write(plot.draw(case, dumps))
    if not (report.match or faults or arguments.json) and case.operator in SEARCHES:
        notify(
            "`identify` looks for a convention that gives these bytes; `explain` follows one "
            "element."
        )
    return 0 if report.match else 1


def configure_identify(parser: Parser) -> None:
    _configure(parser)
    parser.add_argument("--json", action="store_true", help="list every match as JSON")


def run_identify(arguments: Arguments) -> int:
    case = common.case_of(arguments)
    found = identify(case, _dumps(arguments, case, needed_outputs(case), any_layout=True))
    print(
        json_report("identify", found.as_json()) if arguments.json else found.text() + "\n", end=""
    )
    return 0 if found.matches else 1


def configure_explain(parser: Parser) -> None:
    _configure(parser)
    parser.add_argument("index", metavar="INDEX", help="coordinates such as 3,17, or a flat index")
    parser.add_argument("--output", metavar="NAME", help="which output; default: the first")


def run_explain(arguments: Arguments) -> int:
    case = common.case_of(arguments)
    print(explain(case, _dumps(arguments, case, required=()), arguments.index, arguments.output))
    return 0
