"""What a dump is held to: equal bytes, unless a tolerance is asked for."""

from dataclasses import dataclass, replace

import numpy as np

from mxkit._compare import random_stream
from mxkit._compare.allowance import Allowance, Terms
from mxkit._compare.bound import within_bound
from mxkit._compare.input_ulps import nearest_within, ulp_terms
from mxkit._compare.reference import Reference
from mxkit._errors import MxkitError
from mxkit._golden.choices import Choice
from mxkit._golden.tensor import Dumps
from mxkit._options.option import choice, optional, whole
from mxkit._options.record import Record, setting
from mxkit._wording import spell, spell_all


class Accumulation(Choice):
    FIXED = "fixed", "that of the case, so that the bytes must be equal"
    ANY = "any", "any order in fp32, within an error bound; this is a tolerance"


class RandomStream(Choice):
    FIXED = "fixed", "mxkit's own, so that the bytes must be equal"
    ANY = "any", "any that is fair; this is a tolerance"


ACCUMULATION = choice("accumulation", Accumulation, "the order in which a matrix multiply may sum")
INPUT_ULPS = optional(
    "input-ulps",
    "a tolerance instead of equal bytes: pass a scale or a code if some input within N fp32 ulps "
    "would give it",
    whole(0, 1 << 23),
    "N",
)
RANDOM_STREAM = choice("random-stream", RandomStream, "the random bytes of stochastic rounding")


@dataclass(frozen=True)
class Criterion(Record):
    accumulation: Accumulation = setting(ACCUMULATION)
    input_ulps: int | None = setting(INPUT_ULPS)
    random_stream: RandomStream = setting(RANDOM_STREAM)

    def check(self) -> None:
        if self.accumulation is Accumulation.ANY and (others := self._for_quantizers):
            bound = spell(ACCUMULATION.name, self.accumulation)
            raise MxkitError(f"give {bound} or {spell_all(others)}, not both")

    @property
    def _for_quantizers(self) -> dict[str, object]:
        found: dict[str, object] = {}
        if self.input_ulps is not None:
            found[INPUT_ULPS.name] = self.input_ulps
        return found | ({RANDOM_STREAM.name: self.random_stream} if self.takes_any_stream else {})

    @property
    def takes_any_stream(self) -> bool:
        return self.random_stream is RandomStream.ANY

    def _with_any_stream(self, reference: Reference, dumps: Dumps) -> Allowance:
        random_stream.require_stochastic(reference)
        nearest = nearest_within(reference, dumps, self.input_ulps or 0, any_stream=True)
        terms = Terms("tolerance", "any fair random stream", {"random_stream": "any"})
        if self.input_ulps is not None:
            terms = ulp_terms(self.input_ulps).joined(terms)
        if not all(np.array_equal(each.bytes, dumps[name].data) for name, each in nearest.items()):
            return Allowance(nearest, terms)
        views = reference.with_outputs(nearest).views
        given = [view for view in views if view.data_name in dumps]
        return Allowance(nearest, replace(terms, objections=list(random_stream.objections(given))))

    def allowance(self, reference: Reference, dumps: Dumps) -> Allowance | None:
        if self.accumulation is Accumulation.ANY:
            return within_bound(reference, dumps)
        if self.takes_any_stream:
            return self._with_any_stream(reference, dumps)
        if self.input_ulps is None:
            return None
        nearest = nearest_within(reference, dumps, self.input_ulps, any_stream=False)
        return Allowance(nearest, ulp_terms(self.input_ulps))


EQUAL_BYTES = Criterion()
