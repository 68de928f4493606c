"""The TYPEs: the rows of the tables in drivers, and those that only a user's kernel can serve."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from mxkit._errors import MxkitError
from mxkit._gen.registry import all_operators, find_operator
from mxkit._golden.tensor import Shape
from mxkit._operators.common.operator import Operator, Recipe
from mxkit._operators.common.plans import Plan, Row
from mxkit._options.option import normalized
from mxkit._options.record import Settings
from mxkit._run.sources import SOURCES
from mxkit._wording import spell, spell_all


@dataclass(frozen=True)
class KernelType:
    name: str
    operator_name: str
    row: Row

    @property
    def operator(self) -> Operator[Any]:
        return find_operator(self.operator_name)

    @cached_property
    def plan(self) -> Plan:
        return self.operator.plan(self.row)

    def serves(self, recipe: Recipe, shape: Shape) -> bool:
        keys = self.operator.type_keys(recipe, shape)
        narrower = (kind for kind in types_of(self.operator) if kind.row.items() > self.row.items())
        return _has(keys, self.row) and not any(_has(keys, kind.row) for kind in narrower)


def _has(keys: Settings, row: Row) -> bool:
    return all(normalized(keys[key]) == value for key, value in row.items())


def _row(text: str) -> Row:
    return {key: normalized(value) for key, value in re.findall(r"(\w+)=(\S+)", text)}


def _table(file: str) -> dict[str, KernelType]:
    lines = re.findall(r"(?m)^(\w+)\.row *:= *(\S+)(.*)$", (SOURCES / "drivers" / file).read_text())
    return {name: KernelType(name, operator, _row(rest)) for name, operator, rest in lines}


@cache
def kernel_types() -> dict[str, KernelType]:
    """The built-in ones that are always checked."""
    return _table("types.mk")


@cache
def types_on_request() -> dict[str, KernelType]:
    """The built-in ones that are built only when something asks for them."""
    return _table("more_types.mk")


@cache
def _golden_only_types(operator_name: str) -> list[KernelType]:
    rows = find_operator(operator_name).golden_only_types()
    return [KernelType(name, operator_name, row) for name, row in rows.items()]


def types_of(operator: Operator[Any]) -> list[KernelType]:
    """With those that only a user's kernel can serve."""
    if operator.in_tree:
        built_in = (kernel_types() | types_on_request()).values()
        own = [kind for kind in built_in if kind.operator_name == operator.name]
        return own + _golden_only_types(operator.name)
    return [KernelType(operator.name.upper().replace("-", "_"), operator.name, {})]


def refuse_lacking(operator: Operator[Any], recipe: Recipe, shape: Shape) -> None:
    if lacking := operator.golden_only_settings(recipe, shape):
        raise MxkitError(
            f"the built-in kernels lack {spell_all(lacking)}, which only golden has. Run your own "
            f"kernel with {spell('elf')}, or give `compare` a dump"
        )


def type_for(operator: Operator[Any], recipe: Recipe, shape: Shape) -> KernelType:
    refuse_lacking(operator, recipe, shape)
    for kind in types_of(operator):
        if kind.serves(recipe, shape):
            return kind
    raise MxkitError(f"no TYPE of {operator.name} has a kernel for this recipe")


def find_type(name: str) -> tuple[KernelType, int | None]:
    """The TYPE, and the PE count that a suffix such as `_4PE` asks for."""
    spelled = name.upper().replace("-", "_")
    suffix = re.search(r"_([1-9][0-9]?)PE$", spelled)
    known = {kind.name: kind for each in all_operators().values() for kind in types_of(each)}
    if (kind := known.get(spelled.removesuffix(suffix[0]) if suffix else spelled)) is None:
        raise MxkitError(f"unknown TYPE '{name}'; the TYPEs are {', '.join(known)}")
    return kind, int(suffix[1]) if suffix else None
