"""One output's errors, as every kind of symptom needs them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mxkit._compare.differences import slot_codes, slot_elements
from mxkit._compare.reference import Reference
from mxkit._compare.symptoms.evidence import background, commonest
from mxkit._compare.views import BlockView
from mxkit._golden.formats import Array
from mxkit._golden.nibbles import STANDARD
from mxkit._golden.tensor import Dumps, Tensor


@dataclass(frozen=True)
class Errors:
    reference: Reference
    name: str
    dumps: Dumps
    slots: Array
    """All the wrong ones, or a sample."""
    count: int

    @property
    def golden(self) -> Tensor:
        return self.reference.tensors[self.name]

    @property
    def view(self) -> BlockView | None:
        return self.reference.view_of(self.name)

    @property
    def data(self) -> Array:
        """The actual output's bytes."""
        return self.dumps[self.name].data

    def elements_at(self, slots: Array) -> Array:
        packing = self.view.quantized.scheme.packing if self.view else STANDARD
        return slot_elements(slots, self.golden.spec, packing)

    @cached_property
    def elements(self) -> Array:
        """-1 for the nibble that fills an odd row."""
        return self.elements_at(self.slots)

    @cached_property
    def expected(self) -> Array:
        return slot_codes(self.golden.bytes, self.golden.spec, self.slots)

    @cached_property
    def actual(self) -> Array:
        return slot_codes(self.data, self.golden.spec, self.slots)

    @property
    def slot_count(self) -> int:
        return self.golden.bits.size * (2 if self.golden.spec.packed else 1)

    @cached_property
    def varied(self) -> Array:
        """A sample of the slots in which an unrelated tensor would differ too. It leaves out
        golden's commonest code, and with it any padding."""
        slots = background(self.slot_count, 1 << 15)
        codes = slot_codes(self.golden.bytes, self.golden.spec, slots)
        return np.asarray(slots[codes != commonest(codes)])

    @staticmethod
    def chance_of(picked: Array, least: float) -> float:
        """How often an unrelated dump's error would fit, given which of `varied` do."""
        return max(least, float(picked.mean())) if len(picked) else least
