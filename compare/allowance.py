"""What a tolerance hands to the comparator."""

from dataclasses import dataclass, field, replace

import numpy as np

from mxkit._compare.symptoms.evidence import Symptom
from mxkit._golden.formats import Array, Format
from mxkit._golden.tensor import Tensors


@dataclass(frozen=True)
class Terms:
    """How a report names a tolerance."""

    noun: str
    """As in `WITHIN BOUND`."""
    description: str
    figures: dict[str, object]
    """For JSON."""
    lines: list[str] = field(default_factory=list)
    objections: list[Symptom] = field(default_factory=list)
    """What is wrong with the outputs as a whole. With any, allowed bytes do not pass."""

    def joined(self, other: "Terms") -> "Terms":
        """With the description and the figures of a second tolerance."""
        both = f"{self.description} and {other.description}"
        return replace(self, description=both, figures=self.figures | other.figures)


@dataclass(frozen=True)
class Allowance:
    """A tolerance passes nothing. It says which bytes the dump must equal in place of golden."""

    nearest: Tensors
    """Each output that it covers: the dump's value where that is allowed, else one that is."""
    terms: Terms


def ordinals(bits: Array, fmt: Format) -> Array:
    """Codes as integers in the order of their values. -0 is -1, just below +0."""
    magnitudes = fmt.unsigned(bits).astype(np.int64)
    return np.where(bits & fmt.sign_bit, -magnitudes if fmt.is_integer else ~magnitudes, magnitudes)
