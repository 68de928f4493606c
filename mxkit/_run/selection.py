"""Which cases a `run` or a `bench` consists of."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from mxkit._errors import MxkitError
from mxkit._gen.generate import OtherOperatorsOption, expand, generate, settled_options
from mxkit._gen.registry import find_operator
from mxkit._operators.common.operator import Operator, Recipe, Source
from mxkit._operators.common.plans import Options
from mxkit._operators.common.request import B_PATTERN, SHAPE, Request
from mxkit._options import type_names
from mxkit._options.common import IN_DTYPE
from mxkit._options.option import Given, scalar
from mxkit._run.device import NO_LIMITS, Limits, Unserved
from mxkit._run.kernel_types import (
    KernelType,
    find_type,
    kernel_types,
    refuse_lacking,
    types_of,
    types_on_request,
)
from mxkit._run.machine import PE, Machine
from mxkit._wording import as_words, spell


@dataclass(frozen=True)
class Job:
    kind: KernelType
    options: Options
    is_extra: bool = False
    """It runs on few machines."""
    pe: int | None = None
    """The PE count that such a case is aimed at, if it has one."""
    declined: str = ""
    """Why the device does not support it, if its limits say so."""

    @property
    def label(self) -> str:
        shown = {name: value for name, value in self.options.items() if name not in ("op", "algo")}
        return " ".join(as_words(shown))

    @property
    def folder(self) -> str:
        digest = hashlib.sha256(json.dumps(self.options, sort_keys=True).encode())
        return f"{self.kind.name}-{digest.hexdigest()[:10]}"


def _as_written(given: Given, sources: Sequence[Source]) -> Options:
    """As a command would have them, with absolute paths, so that one can reproduce each case."""
    written: Options = {}
    for name, value in given.items():
        if any(source.name == name for source in sources):
            if not isinstance(value, str | os.PathLike):
                raise MxkitError(f"{spell(name)} must be a path here, so that runs can be repeated")
            written[name] = os.path.abspath(value)
        elif isinstance(value, tuple | list):
            written[name] = tuple(map(scalar, value))
        elif isinstance(single := scalar(value), str | int | float):
            written[name] = single
        elif isinstance(value, np.ndarray):
            written[name] = tuple(value.tolist())
        else:
            written[name] = type_names.find_type(value) or str(value)
    return written


def _mismatched(type_name: str) -> MxkitError:
    return MxkitError(f"{spell('type', type_name)} does not go with the other options")


def _for_own_kernel(given: Options, own_data: bool) -> tuple[list[KernelType], Options]:
    """Without a TYPE, someone's own kernel is taken to serve `gen`'s defaults and no more."""
    operator, expanded = expand(given)
    recipe = operator.recipe.parse(expanded).as_options()
    kinds = [kind for kind in types_of(operator) if kind.plan.needs.items() <= recipe.items()]
    if "axis" not in given:
        kinds = [kind for kind in kinds if not kind.plan.direction] or kinds
    pinned: Options = {name: recipe[name] for name in kinds[0].plan.kernels[0]}
    if own_data:
        pinned.pop(IN_DTYPE.name, None)
    return kinds, pinned | given


class Selector:
    """Lays the user's options over each TYPE's cases, and keeps those that still belong to it."""

    def __init__(
        self, types: Sequence[str], given: Given, machine: Machine, limits: Limits = NO_LIMITS
    ) -> None:
        self.types, self.limits, built_in = types, limits, machine.needs_build
        self.operator = find_operator(given["op"]) if "op" in given else None
        self.kinds = list({kind.name: kind for kind, _ in map(find_type, types)}.values())
        if not types and self.operator and not self.operator.in_tree:
            self.kinds = types_of(self.operator)
        self.on_request = [] if self.kinds or not built_in else list(types_on_request().values())
        """TYPEs to fall back on."""
        self.kinds = self.kinds or list(kernel_types().values())
        sources = [source for kind in self.kinds for source in kind.operator.sources]
        self.given, self.built_in = _as_written(given, sources), built_in
        self.own_data = any(each.replaces_pattern and each.name in given for each in sources)
        if not (types or built_in):
            self.kinds, self.given = _for_own_kernel(self.given, self.own_data)
        request = Request(self.given)
        self.shape = request.shape
        if weight := request.reader.quantized(request.given.get("input")):
            self.shape = self.shape or weight.shape
        elif "input" in request and "scales" not in request:
            source, reader = request.given["input"], request.reader
            self.shape = reader.values(source, self.shape, request.in_dtype, "the input").shape
        self._refusals: list[MxkitError] = []
        self.left_out: list[str] = []
        """Once there are jobs, the TYPEs that were in question and got none."""
        self._settled = cache(lambda name: settled_options({"op": name} | self.given))

    def _fitted(self, kind: KernelType, options: Options) -> Options:
        """The TYPE's case without what the user's own shape or data replaces."""
        dropped = ["shape", "pattern", B_PATTERN.name, IN_DTYPE.name] if self.own_data else []
        if not (self.types or self.built_in):
            # A driver that does not look for an optional argument cannot decline it.
            own = kind.operator.recipe.options()
            dropped += [each.name for each in own if each.default is None]
        if "preset" in self.given:
            dropped += expand({"op": kind.operator_name, "preset": self.given["preset"]})[1]
        fitted = {name: value for name, value in options.items() if name not in dropped}
        if self.shape is not None and "axis" in fitted and kind.plan.axis_follows_shape:
            fitted["axis"] = max(len(self.shape) - 2, 0)
        fitted |= self._settled(kind.operator_name)
        merged: Options = {"op": kind.operator_name} | fitted | self.given
        merged = kind.operator.reconciled(merged, self.given)
        # A command says nothing of a False, which would leave such a flag on.
        flags = (each.name for each in kind.operator.recipe.options() if each.default is True)
        return merged | {name: "false" for name in flags if merged.get(name) is False}

    def _within_limits(self, operator: Operator[Any], recipe: Recipe, options: Options) -> Options:
        if self.own_data:
            case = generate(options)
            sizes = operator.sizes(case.recipe, case.inputs)
            self.limits.check_shape(operator, case.recipe, sizes)
        elif self.shape:
            self.limits.check_shape(operator, recipe, self.shape)
        elif shape := SHAPE.said(options):
            options = options | {SHAPE.name: self.limits.fitted(operator, recipe, shape)}
            options = operator.reconciled(options, self.given)
            self.limits.check_shape(operator, recipe, options[SHAPE.name])
        return options

    def _job(self, kind: KernelType, options: Options) -> tuple[str, Job] | None:
        """What makes the job distinct, and the job; or None if the user's options rule it out."""
        if self.operator and self.operator is not kind.operator:
            return None
        declined = ""
        try:
            options = self._fitted(kind, options)
            operator, expanded = expand(options)
            recipe = operator.recipe.parse(expanded)
            operator.check(expanded)
            if shape := self.shape or SHAPE.said(options):
                operator.check_shape(recipe, shape)
            shape = shape or (1, 1)
            if self.built_in:
                refuse_lacking(operator, recipe, shape)
            if not kind.serves(recipe, shape):
                if self.types:
                    self._refusals.insert(0, _mismatched(kind.name))
                return None
            if self.limits != NO_LIMITS:
                options = self._within_limits(operator, recipe, options)
        except Unserved as error:
            declined = str(error)
        except MxkitError as error:
            self._refusals.append(error)
            return None
        rest = {name: value for name, value in options.items() if name not in recipe.as_options()}
        distinct = kind.name, recipe.as_options(), sorted(rest.items())
        return repr(distinct), Job(kind, options, declined=declined)

    def job_for(self, options: Options) -> Job | None:
        """A whole case under the first of the TYPEs that serves it."""
        kinds = (
            kind for kind in self.kinds + self.on_request if kind.operator_name == options["op"]
        )
        return next((found[1] for kind in kinds if (found := self._job(kind, options))), None)

    def jobs(
        self,
        candidates: Iterable[tuple[KernelType, Options]],
        extras: Iterable[tuple[KernelType, Options]] = (),
        fallbacks: Iterable[tuple[KernelType, Options]] = (),
    ) -> list[Job]:
        """In the order of their TYPEs. `fallbacks` serve if no candidate does."""
        distinct = dict(found for each in candidates if (found := self._job(*each)))
        distinct = distinct or dict(found for each in fallbacks if (found := self._job(*each)))
        for kind, options in extras:
            of_case = {name: value for name, value in options.items() if name != PE.name}
            if found := self._job(kind, of_case):
                extra = replace(found[1], is_extra=True, pe=options.get(PE.name))
                distinct.setdefault(found[0], extra)
        if not distinct:
            # That an option is another operator's says least about what is wrong.
            reason = min(
                self._refusals,
                key=lambda error: isinstance(error, OtherOperatorsOption),
                default="no TYPE has these options",
            )
            raise MxkitError(f"nothing selected: {reason}")
        by_type: dict[str, list[Job]] = {}
        for job in distinct.values():
            by_type.setdefault(job.kind.name, []).append(job)
        jobs = list(itertools.chain(*by_type.values()))
        if all(job.declined for job in jobs):
            raise MxkitError(f"nothing selected: {jobs[0].declined}")
        self.left_out = [name for name in self._in_question() if name not in by_type]
        return jobs

    def _in_question(self) -> Iterable[str]:
        if self.types:
            return (kind.name for kind in self.kinds)
        operator = self.operator or (None if self.built_in else find_operator())
        return (name for name, kind in kernel_types().items() if operator in (None, kind.operator))

    def _follows(self, kind: KernelType, full: bool) -> bool:
        """Whether the run has the TYPE that leads, and may spend less on this one."""
        return not (kind.plan.leads or full or self.types or self.given or not self.built_in)

    def extras(self, kind: KernelType, full: bool) -> Iterator[Options]:
        """The cases that run on few machines. A shape of the user's would defeat a plan's."""
        plan = kind.plan
        if self._follows(kind, full):
            yield from (kernel | plan.scenarios[0] for kernel in plan.kernels[1:])
        elif not (self.own_data or self.shape):
            yield from (plan.kernels[0] | each for each in plan.extra)

    def pairings(self, kind: KernelType, full: bool) -> Iterator[Options]:
        plan = kind.plan
        called_for = [each for name in self.given for each in plan.with_option.get(name, ())]
        if self.own_data:
            yield from (kernel | plan.direction for kernel in plan.kernels[: None if full else 1])
        elif full:
            scenarios = [*called_for, *plan.scenarios, *plan.shared]
            yield from (a | b for a, b in itertools.product(plan.kernels, scenarios))
            yield from plan.further
        else:
            yield from (plan.kernels[0] | scenario for scenario in called_for)
            # Every kernel meets the first scenario; the others are dealt out in turn.
            kernels = plan.kernels[: 1 if self._follows(kind, full) else None]
            yield from (kernel | plan.scenarios[0] for kernel in kernels)
            asked_for = self.types or self.given
            others = plan.scenarios[1:] if asked_for or not plan.brief else []
            for turn, scenario in enumerate([*others, *(plan.shared if asked_for else ())]):
                yield plan.kernels[(5 * turn) % len(plan.kernels)] | scenario


def shard_of(jobs: Sequence[Job], index: int, count: int) -> list[Job]:
    """Shards are contiguous, so that each builds few TYPEs. `index` counts from 1."""
    chosen = list(jobs[(index - 1) * len(jobs) // count : index * len(jobs) // count])
    if not chosen:
        raise MxkitError(f"nothing selected: shard {index}/{count} of {len(jobs)} case(s) is empty")
    return chosen
