"""What a dump is held to: equal bytes, unless a tolerance is asked for."""

from dataclasses import dataclass

from mxkit._compare.allowance import Allowance
from mxkit._compare.bound import within_bound
from mxkit._compare.input_ulps import within_ulps
from mxkit._compare.reference import Reference
from mxkit._errors import MxkitError
from mxkit._golden.choices import Choice
from mxkit._golden.tensor import Dumps
from mxkit._options.option import choice, optional, whole
from mxkit._options.record import Record, setting
from mxkit._wording import spell


class Accumulation(Choice):
    FIXED = "fixed", "that of the case, so that the bytes must be equal"
    ANY = "any", "any order in fp32, within an error bound; this is a tolerance"


ACCUMULATION = choice("accumulation", Accumulation, "the order in which a matrix multiply may sum")
INPUT_ULPS = optional(
    "input-ulps",
    "a tolerance instead of equal bytes: pass a scale or a code if some input within N fp32 ulps "
    "would give it",
    whole(0, 1 << 23),
    "N",
)


@dataclass(frozen=True)
class Criterion(Record):
    accumulation: Accumulation = setting(ACCUMULATION)
    input_ulps: int | None = setting(INPUT_ULPS)

    def check(self) -> None:
        if self.accumulation is Accumulation.ANY and self.input_ulps is not None:
            bound = spell(ACCUMULATION.name, self.accumulation)
            raise MxkitError(f"give {bound} or {spell(INPUT_ULPS.name)}, not both")

    def allowance(self, reference: Reference, dumps: Dumps) -> Allowance | None:
        if self.accumulation is Accumulation.ANY:
            return within_bound(reference, dumps)
        return None if self.input_ulps is None else within_ulps(reference, dumps, self.input_ulps)


EQUAL_BYTES = Criterion()
