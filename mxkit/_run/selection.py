"""Which cases a `run` or a `bench` consists of."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mxkit._cases.generate import expand
from mxkit._errors import MxkitError
from mxkit._operators import OP, OPERATORS
from mxkit._operators.case import Recipe
from mxkit._operators.options import IN_DTYPE, as_flags
from mxkit._operators.request import Request, check_axis
from mxkit._run.sources import KernelType, kernel_types

_OWN_DATA = ("input", "a", "b", "from", "a-from", "b-from")


@dataclass(frozen=True)
class Job:
    kind: KernelType
    options: Recipe
    """`gen`'s."""

    @property
    def label(self) -> str:
        shown = {name: value for name, value in self.options.items() if name not in ("op", "algo")}
        return " ".join(as_flags(shown))

    @property
    def folder(self) -> str:
        digest = hashlib.sha256(json.dumps(self.options, sort_keys=True).encode())
        return f"{self.kind.name}-{digest.hexdigest()[:10]}"


class Selector:
    """Lays the user's options over a TYPE's cases, and keeps those that still belong to it."""

    def __init__(self, given: Mapping[str, Any], built_in: bool) -> None:
        self.given, self.built_in = dict(given), built_in
        request = Request(given)
        self.shape = request.shape
        self.own_data = any(name in given for name in _OWN_DATA)
        if "input" in given and "scales" not in given:
            self.shape = request.reader.values(
                given["input"], request.shape, request.in_dtype, "the input"
            ).shape
        self.refusals: list[str] = []

    def _fitted(self, kind: KernelType, options: Recipe) -> Recipe:
        """The TYPE's case without what the user's own shape or data replaces."""
        dropped = ("shape", "pattern", IN_DTYPE.name) if self.own_data else ()
        fitted = {name: value for name, value in options.items() if name not in dropped}
        if self.shape is not None and "axis" in fitted:
            fitted["axis"] = max(len(self.shape) - 2, 0)
        if "preset" in self.given:
            preset = expand({"op": kind.operator, "preset": self.given["preset"]})[1]
            fitted = {name: value for name, value in fitted.items() if name not in preset}
        return {"op": kind.operator} | fitted | self.given

    def job(self, kind: KernelType, options: Recipe) -> tuple[Job, str] | None:
        """The job and what makes it distinct, or None if the user's options rule it out."""
        if OP.parse(self.given.get("op", kind.operator)) != kind.operator:
            return None
        try:
            options = self._fitted(kind, options)
            operator, expanded = expand(options)
            recipe = operator.parse(expanded)
            shape = self.shape or options.get("shape", (1, 1))
            check_axis(recipe.get("axis", -1), shape)
            if not kind.serves(operator.name, operator.type_keys(recipe, len(shape))):
                return None
            if self.built_in and (lacking := operator.lacking(recipe)):
                raise MxkitError(
                    f"the built-in kernels lack {' '.join(as_flags(lacking))}; give --elf"
                )
        except MxkitError as error:
            self.refusals.append(str(error))
            return None
        inputs = [
            options.get(name)
            for name in ("pattern", "seed", *(each.name for each in operator.stimuli))
        ]
        return Job(kind, options), f"{kind.name}{recipe}{shape}{inputs}"

    def jobs(self, candidates: Iterable[tuple[KernelType, Recipe]]) -> list[Job]:
        distinct = {
            found[1]: found[0] for kind, options in candidates if (found := self.job(kind, options))
        }
        if not distinct:
            reasons = [
                reason for reason in self.refusals if "does not apply to --op" not in reason
            ] or self.refusals
            raise MxkitError(
                f"nothing selected: {reasons[0] if reasons else 'no TYPE has these options'}"
            )
        return list(distinct.values())

    def pairings(self, kind: KernelType, full: bool) -> Iterator[Recipe]:
        plan = OPERATORS[kind.operator].plan(kind.row)
        if self.own_data:
            axis = {name: value for name, value in plan.situations[0].items() if name == "axis"}
            yield from (kernel | axis for kernel in (plan.kernels if full else plan.kernels[:1]))
        elif full:
            yield from (
                kernel | situation
                for kernel, situation in itertools.product(plan.kernels, plan.situations)
            )
        else:
            # Every kernel meets the first situation, the richest; the others are dealt out in turn.
            yield from (kernel | plan.situations[0] for kernel in plan.kernels)
            yield from (
                plan.kernels[(5 * turn) % len(plan.kernels)] | situation
                for turn, situation in enumerate(plan.situations[1:])
            )


def for_own_kernel(given: Mapping[str, Any]) -> tuple[list[KernelType], Recipe]:
    """Without a TYPE, someone's own kernel is taken to serve `gen`'s defaults and no more."""
    operator, expanded = expand(given)
    recipe = operator.parse(expanded)
    kinds = [kind for kind in kernel_types().values() if kind.operator == operator.name]
    if "axis" not in given:
        kinds = [kind for kind in kinds if kind.row.get("kernel") != "nontail"]
    pinned = {name: recipe[name] for name in operator.plan(kinds[0].row).kernels[0]}
    if any(name in given for name in _OWN_DATA):
        pinned.pop(IN_DTYPE.name, None)
    return kinds, pinned | dict(given)


def shard_of(jobs: Sequence[Job], index: int, count: int) -> list[Job]:
    """Shards are contiguous, so that each builds few TYPEs. `index` counts from 1."""
    chosen = list(jobs[(index - 1) * len(jobs) // count : index * len(jobs) // count])
    if not chosen:
        raise MxkitError(f"nothing selected: shard {index}/{count} of {len(jobs)} case(s) is empty")
    return chosen
