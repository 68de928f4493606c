"""Typed records whose fields are options. A recipe is one."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, NamedTuple, Self, cast

from mxkit._errors import MxkitError
from mxkit._golden.choices import Entry
from mxkit._golden.options import Given, Option, Plain, Value, plain
from mxkit._wording import listed, spell

Settings = dict[str, Any]
"""Checked values by option name. Only code that serves every kind of record handles these."""


def setting(option: Option[Value]) -> Value:
    """Declares a field that holds the option's value."""
    return field(default=option.default, metadata={"options": (option,), "several": False})


def departures(options: Iterable[Option[Value]]) -> tuple[Value, ...]:
    """Declares a field that holds the value of each of these options that is not at its default."""
    return field(default=(), metadata={"options": tuple(options), "several": True})


class _Field(NamedTuple):
    name: str
    options: tuple[Option[Any], ...]
    several: bool


def _declared_fields(kind: type) -> tuple[_Field, ...]:
    return tuple(_Field(each.name, **each.metadata) for each in fields(kind))


_fields_of: Callable[[type], tuple[_Field, ...]] = cache(_declared_fields)


@dataclass(frozen=True)
class Record:
    """No record holds an unknown choice, or settings that do not go together."""

    def __post_init__(self) -> None:
        for name, options, several in _fields_of(type(self)):
            legal = [each for option in options for each in option.choices]
            for value in getattr(self, name) if several else [getattr(self, name)]:
                if legal and value not in legal and value is not options[0].default:
                    raise MxkitError(
                        f"{spell(options[0].name)} must be {listed(legal)}, not {value!r}"
                    )
        self.check()

    def check(self) -> None:
        """Refuses settings that do not go together."""

    @classmethod
    def options(cls) -> tuple[Option[Any], ...]:
        return tuple(option for each in _fields_of(cls) for option in each.options)

    @classmethod
    def parse(cls, given: Given) -> Self:
        """Reads its own options from `given`, and ignores any others."""
        return cls._of({option.name: option.within(given) for option in cls.options()})

    @classmethod
    def _of(cls, settings: Settings) -> Self:
        values = {
            name: tuple(
                settings[option.name]
                for option in options
                if settings[option.name] is not option.default
            )
            if several
            else settings[options[0].name]
            for name, options, several in _fields_of(cls)
        }
        return cls(**values)

    def settings(self) -> Settings:
        found = {}
        for name, options, several in _fields_of(type(self)):
            held = getattr(self, name)
            for option in options:
                found[option.name] = (
                    next((each for each in held if each in option.choices), option.default)
                    if several
                    else held
                )
        return found

    def value_of(self, option: Option[Value]) -> Value:
        name = next(each.name for each in _fields_of(type(self)) if each.options[0] is option)
        return cast(Value, getattr(self, name))

    def as_options(self) -> dict[str, Plain]:
        """What `parse` takes, and what `case.json` holds."""
        return {name: plain(value) for name, value in self.settings().items()}

    def changed(self, settings: Settings) -> Self:
        return self._of(self.settings() | settings)

    def changes_from(self, other: Self) -> dict[str, Plain]:
        before = other.as_options()
        return {name: value for name, value in self.as_options().items() if value != before[name]}

    def variants(self, options: Iterable[Option[Any]]) -> Iterator[tuple[Settings, Self]]:
        """Each legal combination of these options' choices, and the record that has it."""
        choices = {option.name: option.choices for option in options}
        for values in itertools.product(*choices.values()):
            settings = dict(zip(choices, values, strict=True))
            try:
                variant = self.changed(settings)
            except MxkitError:
                continue
            yield settings, variant

    def foreign(self) -> Settings:
        """The settings that golden has and the built-in kernels do not."""
        settings = self.settings()
        return {
            option.name: value
            for option in self.options()
            if (value := settings[option.name]) != option.default
            and (option.foreign or (isinstance(value, Entry) and value.foreign))
        }
