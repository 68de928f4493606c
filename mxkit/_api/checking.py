"""Holding outputs to golden. None of this needs a compiler or an emulator."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, SupportsIndex, TypeAlias, Unpack

from mxkit._api.calls import file_errors, only
from mxkit._api.golden_case import Golden, directory_of, homes_of, inside
from mxkit._api.keywords import CompareOptions, Data, PathLike, ReaderOptions
from mxkit._cases.access import is_lent, reading
from mxkit._cases.directory import file_name
from mxkit._cases.dumps import read_dumps, refuse_golden_itself, refuse_other_types
from mxkit._cases.given_outputs import by_name, by_output
from mxkit._cases.outputs import has_own_outputs, recorded_faults, was_cut_short
from mxkit._compare import comparison
from mxkit._compare import explain as explanation
from mxkit._compare import identify as identification
from mxkit._compare import plot as plotting
from mxkit._compare.comparison import Comparison
from mxkit._compare.criterion import EQUAL_BYTES, INPUT_ULPS, Criterion
from mxkit._compare.decoded.decoder import Decoded
from mxkit._compare.decoded.given import split_values
from mxkit._compare.decoded.recovery import recovered
from mxkit._compare.device_bytes import under_nan_code, under_pad_byte
from mxkit._compare.identify import Identification
from mxkit._compare.reference import Reference
from mxkit._compare.searchable import SearchableReference
from mxkit._errors import MxkitError
from mxkit._files.reader import Reader
from mxkit._files.writing import ReportFile
from mxkit._gen.storage import load_case, open_case
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Dumps
from mxkit._operators.common.case import Case
from mxkit._options.common import PAD_BYTE
from mxkit._options.nan_code import NAN_CODE
from mxkit._options.option import Given
from mxkit._wording import spell

Actual: TypeAlias = Mapping[str, Data | Quantized] | tuple[Data, ...] | Data | Quantized


@dataclass(frozen=True)
class _Outputs:
    """Where a case's actual outputs are to be found."""

    case: Case[Any]
    directory: Path | None
    actual: Mapping[str, object]
    reader: Reader
    reference: Reference
    is_search: bool

    @staticmethod
    def of(
        case: Case[Any], source: object, given: object, options: Given, is_search: bool = False
    ) -> "_Outputs":
        """`source` is the `Golden` or the directory that gave the case."""
        reader = Reader.parse(options)
        reference = under_nan_code(case.reference, NAN_CODE.within(options))
        reference = under_pad_byte(reference, PAD_BYTE.said(options))
        actual = {} if given is None else by_name(reference, given)
        for home in homes_of(source):
            refuse_golden_itself(home, actual.values())
        reference, actual = by_output(reference, actual, reader, any_format=is_search)
        return _Outputs(case, directory_of(source), actual, reader, reference, is_search)

    def read(self, required: Collection[str] | None = None, any_layout: bool = False) -> Dumps:
        actual = self.actual
        if required is None and actual:
            required = self.case.golden.keys() - self.reference.optional_outputs()
        # A dump is never completed with what `exec` left, which is another kernel's work.
        apart = actual and self.directory and has_own_outputs(self.directory)
        directory = None if apart else self.directory
        dumps = read_dumps(self.reference, directory, actual, self.reader, required, any_layout)
        if not self.is_search:
            refuse_other_types(self.reference, dumps)
        if self.directory:
            self._check_origin(self.directory, actual, dumps)
        return dumps

    def _check_origin(self, directory: Path, actual: Mapping[str, object], dumps: Dumps) -> None:
        if dumps and not actual and was_cut_short(directory) and not is_lent(directory):
            raise MxkitError(
                f"the last run in {directory} was killed, so its outputs prove nothing; run it "
                "again"
            )
        own = [directory / file_name(name, "output") for name in dumps if name not in actual]
        refuse_golden_itself(directory, own)

    def faults(self) -> list[str]:
        return recorded_faults(self.directory) if self.directory and not self.actual else []


def _outputs(
    case: object, actual: Actual | None, options: Mapping[str, object], is_search: bool = False
) -> _Outputs:
    given, directory = only(options, Reader.options()), directory_of(case)
    opened = load_case(directory) if directory else inside(case)
    return _Outputs.of(opened, case, actual, given, is_search)


def _as_stored(reference: Reference, dumps: Dumps) -> Dumps:
    """With the nearest codes and scales in place of decoded values."""
    values, others = split_values(reference, dumps)
    if values is None:
        return dumps
    return recovered(Decoded.of(reference.views[0], values), values).dumps() | others


def _advice(case: Case[Any], criterion: Criterion) -> str:
    hints = []
    if isinstance(case.reference, SearchableReference):
        hints.append(
            "`identify` looks for a convention that gives these bytes; `explain` follows one "
            "element."
        )
    if criterion == EQUAL_BYTES and case.operator.is_fused:
        hints.append(f"{spell(INPUT_ULPS.name)} allows for rounding in a fused step.")
    return " ".join(hints)


def _compare(
    case: object,
    actual: Actual | None,
    options: Mapping[str, object],
    plot: PathLike | None = None,
    any_layout: bool = False,
) -> Comparison:
    given = only(options, (*Criterion.options(), NAN_CODE, PAD_BYTE, *Reader.options()))
    criterion, directory = Criterion.parse(given), directory_of(case)
    opened, edited = open_case(directory) if directory else (inside(case), [])
    picture = plot and ReportFile(Path(plot), plotting.MARK)
    outputs = _Outputs.of(opened, case, actual, given)
    dumps = outputs.read(any_layout=any_layout)
    report = comparison.compare(outputs.reference, dumps, outputs.faults(), criterion)
    for path in edited:
        problem = f"{path.name} was changed after the case was made"
        if report.passed:
            raise MxkitError(f"{problem}, so a match proves nothing")
        report = replace(report, faults=[*report.faults, f"{problem}; generate it again"])
    if picture:
        picture.write(plotting.draw(outputs.reference, _as_stored(outputs.reference, dumps)))
    if report.passed or report.faults:
        return report
    return replace(report, advice=_advice(opened, criterion))


def compare(
    case: Golden | PathLike,
    actual: Actual | None = None,
    *,
    plot: PathLike | None = None,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """The verdict on a case's outputs, which is true only if they pass.

    `actual` is a dict of outputs, a tuple in the case's order, one array or a quantised tensor.
    Without it, they are those in the case's directory.
    """
    with file_errors(), reading(directory_of(case)):
        return _compare(case, actual, options, plot)


def assert_matches(
    case: Golden | PathLike, actual: Actual | None = None, **options: Unpack[CompareOptions]
) -> None:
    """Raises AssertionError, with the comparator's report, unless `compare` would pass."""
    __tracebackhide__ = True
    with file_errors(), reading(directory_of(case)):
        report = _compare(case, actual, options, any_layout=True)
    if not report.passed:
        raise AssertionError(report.text())


def identify(
    case: Golden | PathLike, actual: Actual | None = None, **options: Unpack[ReaderOptions]
) -> Identification:
    """A list of the changes of options that reproduce the outputs exactly, simplest first."""
    with file_errors(), reading(directory_of(case)):
        outputs = _outputs(case, actual, options, is_search=True)
        reference = outputs.reference
        dumps = outputs.read(reference.needed_to_search(), any_layout=True)
    return identification.identify(reference, dumps)


def explain(
    case: Golden | PathLike,
    index: SupportsIndex | Sequence[SupportsIndex] | str,
    actual: Actual | None = None,
    *,
    output: str | None = None,
    **options: Unpack[ReaderOptions],
) -> str:
    """How one element came about, beside its actual value if there is one.

    `index` is coordinates or a flat index into `output`, which is the first by default.
    """
    with file_errors(), reading(directory_of(case)):
        outputs = _outputs(case, actual, options)
        dumps, opened = _as_stored(outputs.reference, outputs.read(required=())), outputs.case
    return explanation.explain(outputs.reference, opened.operator.name, dumps, index, output)
