"""The cases that `run` and `bench` give an operator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from mxkit._golden.choices import Choice
from mxkit._golden.formats import Format

Options: TypeAlias = dict[str, Any]
"""`gen`'s options by name, as someone would write them."""
Row: TypeAlias = Mapping[str, str]
"""The keys of one TYPE in drivers/types.mk."""


@dataclass(frozen=True)
class Plan:
    """The runner's cases for one TYPE. The full suite takes every kernel in every scenario."""

    kernels: list[Options]
    """Each reaches a different instantiation."""
    scenarios: list[Options]
    """Shapes, patterns and run-time options, the most searching first."""
    axis_follows_shape: bool = True
    """A scenario's axis only says "non-tail", so under another shape it is the last but one."""
    brief: bool = False
    """Other TYPEs run the same loops, so the smoke suite stops after the first scenario, unless
    this one is asked for."""

    shared: Sequence[Options] = ()
    """More scenarios, which another TYPE has too. The smoke suite takes them as a brief plan's."""
    further: Sequence[Options] = ()
    """Whole cases, which only the full suite has."""
    extra: Sequence[Options] = ()
    """Cases for the first kernel, which run on few machines as they are large or many: sizes past
    16 and 20 bits, rare things two at a time, and values beside a shortcut's guard. A
    large one names under `pe` the one PE count that the built-in kernels run it on."""
    leads: bool = True
    """If not, another TYPE has the same loops. Unless this one is asked for, the smoke suite then
    leaves out its extra cases, and runs its later kernels on few machines."""
    changes_with_vlen: bool = False
    """Its inner loops have forms of their own for long vectors, which the smoke suite then gives
    every case but the large ones."""
    needs: Options = field(default_factory=dict)
    """Without a TYPE, someone's own kernel gets these cases only if it asks for these options."""
    with_option: Mapping[str, Sequence[Options]] = field(default_factory=dict)
    """More scenarios, for a run that is given the option of that name."""

    @property
    def direction(self) -> Options:
        """The option that makes a matrix non-tail, for a TYPE that needs it."""
        return {name: value for name, value in self.scenarios[0].items() if name == "axis"}


class BenchSuite(Choice):
    STANDARD = "standard", "every TYPE with each input type"
    CLIFFS = "cliffs", "data and shapes that take the slow paths"
    SCALING = "scaling", "more shapes, on 1 to 8 PEs"
    QUANTIZERS = "quantizers", "the usual calls of each quantiser and dequantiser"
    PRODUCTS = "products", "matrix multiplies, with weights packed and as stored"


def has_format(row: Row, fmt: Format) -> bool:
    """An integer format has TYPEs of its own, whose rows name it."""
    return row["dtype"] == fmt.name if "dtype" in row else not fmt.is_integer
