"""`gen`, `exec` and `shrink`: the verbs that write cases."""

from dataclasses import fields, replace
from pathlib import Path

from mxkit._cases.directory import earlier_files, file_name, save_case
from mxkit._cases.generate import generate
from mxkit._cases.outputs import last_run
from mxkit._cli import arguments as common
from mxkit._cli.arguments import Arguments, Parser, notify
from mxkit._errors import MxkitError
from mxkit._operators.options import whole
from mxkit._operators.request import reader_for
from mxkit._run.check import check
from mxkit._run.execute import Machine, execute
from mxkit._run.shrink import shrink


def _keep_apart(source: Path, output: Path) -> None:
    if source.resolve() == output.resolve():
        raise MxkitError("-o names the source case, which would lose it; choose another directory")


def configure_gen(parser: Parser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="where the case goes"
    )
    parser.add_argument("--hex", action="store_true", help="also write each file as $readmemh text")
    common.add_gen_options(parser)


def run_gen(arguments: Arguments) -> int:
    given = common.gen_options(arguments)
    for name in ("from", "a-from", "b-from"):
        if name in given:
            _keep_apart(Path(given[name]), arguments.output)
    case = generate(given)
    save_case(case, arguments.output, notify, arguments.hex, reader_for(given).word_bits)
    outputs = ", ".join(f"{name} {tensor.spec}" for name, tensor in case.golden.items())
    print(f"{arguments.output}: {case.operator} of {case.inputs['data'].spec} gives {outputs}")
    return 0


def configure_exec(parser: Parser) -> None:
    common.add_case_argument(parser)
    common.add_machine_options(parser)


def run_exec(arguments: Arguments) -> int:
    case = common.case_of(arguments)
    faults = execute(
        case, arguments.directory, Machine(**common.machine_options(arguments)), notify
    )
    for fault in faults:
        notify(f"fault: {fault}")
    print(
        f"{arguments.directory}: wrote "
        f"{', '.join(file_name(name, 'output') for name in case.golden)}"
    )
    return 1 if faults else 0


def configure_shrink(parser: Parser) -> None:
    configure_exec(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="where the small case goes"
    )
    parser.add_argument(
        "--max-runs",
        type=common.checked(whole(1, 10**6)),
        default=400,
        metavar="N",
        help="default 400",
    )


def _failing_machine(arguments: Arguments) -> Machine:
    """That of the case's last `exec`, under the options given now."""
    given, recorded = common.machine_options(arguments), last_run(arguments.directory)
    known = {each.name for each in fields(Machine)}
    return replace(
        Machine(), **{name: value for name, value in recorded.items() if name in known} | given
    )


def run_shrink(arguments: Arguments) -> int:
    case, machine = common.case_of(arguments), _failing_machine(arguments)
    _keep_apart(arguments.directory, arguments.output)
    earlier_files(arguments.output, [file_name("data", "input"), file_name("data", "golden")])
    notify(f"shrinking under: exec {' '.join(machine.flags())}".strip())
    small = shrink(case, machine, arguments.max_runs, notify)
    save_case(small, arguments.output, notify)
    print(check(small, arguments.output, machine, None).detail)
    print(f"{arguments.output}: {small.inputs['data'].spec} still fails")
    return 0
