"""One call of a user's function: the arrays that it gets, and what becomes of its result."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from mxkit._cases.dumps import read_dumps, refuse_other_types
from mxkit._cases.given_outputs import by_name, by_output
from mxkit._compare.comparison import Comparison, judged
from mxkit._compare.criterion import Criterion
from mxkit._compare.expectation import Expectation, expectation
from mxkit._compare.reference import Reference
from mxkit._compare.symptoms.evidence import Kind
from mxkit._errors import MxkitError
from mxkit._files.arrays import as_numpy, as_torch
from mxkit._files.reader import Reader
from mxkit._golden.choices import Choice
from mxkit._golden.tensor import Dumps, Tensors
from mxkit._operators.common.case import Case
from mxkit._options.option import choice
from mxkit._run.failure import Signs, signs_in, without_quantities
from mxkit._wording import spell


class Library(Choice):
    NUMPY = "numpy", "NumPy arrays, with the types of ml_dtypes"
    TORCH = "torch", "torch tensors"


ARRAYS = choice("arrays", Library, "what the function takes")


@dataclass(frozen=True)
class Arrays:
    library: Library
    device: object = None

    def __post_init__(self) -> None:
        if self.device is not None and self.library is not Library.TORCH:
            raise MxkitError(f"{spell('device')} goes with {spell(ARRAYS.name, Library.TORCH)}")

    def of(self, tensors: Tensors) -> dict[str, Any]:
        """Copies, which the function may change."""
        if self.library is Library.NUMPY:
            return {name: as_numpy(each) for name, each in tensors.items()}
        return {name: as_torch(each, self.device or "cpu") for name, each in tensors.items()}


@dataclass(frozen=True)
class Outcome:
    case: Case[Any]
    criterion: Criterion
    reference: Reference
    dumps: Dumps = field(default_factory=dict)
    error: str = ""
    """A traceback, or why the result cannot be read. There are no dumps then."""
    raised: tuple[object, ...] = ()
    """The exception's type, and where it was raised."""

    @cached_property
    def problem(self) -> str:
        """What keeps its bytes from being compared."""
        try:
            refuse_other_types(self.reference, self.dumps)
        except MxkitError as error:
            return str(error).partition(";")[0]
        return self.error

    @cached_property
    def expected(self) -> Expectation:
        return expectation(self.reference, self.dumps, self.criterion)

    @property
    def is_too_small(self) -> bool:
        """To tell whether its rounding is fair."""
        return any(each.kind is Kind.TOO_SMALL for each in self.expected.objections)

    @cached_property
    def failed(self) -> bool:
        if self.problem or self.expected.has_errors:
            return True
        return any(each.kind is not Kind.TOO_SMALL for each in self.expected.objections)

    @cached_property
    def comparison(self) -> Comparison | None:
        return None if self.problem else judged(self.expected)

    @property
    def signs(self) -> Signs:
        if self.problem:
            return frozenset([self.raised or without_quantities(self.problem)])
        return signs_in(self.expected) if self.failed else frozenset()


def _traceback(error: BaseException) -> str:
    """From the function's own frame on."""
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


@dataclass(frozen=True)
class Caller:
    function: Callable[..., object]
    arrays: Arrays
    criterion: Criterion

    def __call__(self, case: Case[Any]) -> Outcome:
        inputs, own = self.arrays.of(case.inputs), case.reference
        try:
            result = self.function(inputs.pop("data"), **inputs)
            if result is None:
                return Outcome(case, self.criterion, own, error="the function returned None")
        except (Exception, SystemExit) as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            raised = type(error), last.filename, last.lineno
            return Outcome(case, self.criterion, own, error=_traceback(error), raised=raised)
        try:
            reference, actual = by_output(own, by_name(own, result), Reader(), any_format=False)
            required = case.golden.keys() - reference.optional_outputs()
            dumps = read_dumps(reference, None, actual, Reader(), required, any_layout=True)
        except MxkitError as error:
            return Outcome(case, self.criterion, own, error=str(error))
        except RuntimeError as error:
            # A GPU reports a kernel's fault only once its results are read.
            return Outcome(case, self.criterion, own, error=f"reading its results failed: {error}")
        # The function may use its buffers again.
        kept = {name: replace(each, data=each.data.copy()) for name, each in dumps.items()}
        return Outcome(case, self.criterion, reference, kept)
