"""Typed records whose fields are options. A recipe is one."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from functools import cache, cached_property
from typing import Any, Self, cast

from mxkit._errors import MxkitError
from mxkit._options.option import Given, Option, Plain, Value, plain
from mxkit._wording import listed, spell

Settings = dict[str, Any]
"""Checked values by option name. Only code that serves every kind of record handles these."""


def setting(option: Option[Value]) -> Value:
    """Declares a field that holds the option's value."""
    return field(default=option.default, metadata={"options": (option,), "holds": _Holds.ONE})


def departures(options: Iterable[Option[Value]]) -> tuple[Value, ...]:
    """Declares a field that holds the value of each of these options that is not at its default."""
    return field(default=(), metadata={"options": tuple(options), "holds": _Holds.DEPARTURES})


def all_of(options: Sequence[Option[Value]]) -> tuple[Value, ...]:
    """Declares a field that holds the values of all these options, in their order."""
    defaults = tuple(option.default for option in options)
    return field(default=defaults, metadata={"options": tuple(options), "holds": _Holds.ALL})


class _Holds(Enum):
    ONE = auto()
    DEPARTURES = auto()
    ALL = auto()


@dataclass(frozen=True)
class _Field:
    """Its lookups are cached, because `identify` makes tens of thousands of records."""

    name: str
    options: tuple[Option[Any], ...]
    holds: _Holds

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(option.name for option in self.options)

    @cached_property
    def legal(self) -> list[Any]:
        return [each for option in self.options for each in option.choices]

    @cached_property
    def _places(self) -> dict[int, int]:
        return {id(each): at for at, option in enumerate(self.options) for each in option.choices}

    def allows(self, value: object) -> bool:
        if not self.legal or id(value) in self._places or value is self.options[0].default:
            return True
        return self.holds is not _Holds.DEPARTURES and value in self.legal

    def held(self, settings: Settings) -> object:
        if self.holds is _Holds.ONE:
            return settings[self.options[0].name]
        return tuple(
            settings[option.name]
            for option in self.options
            if self.holds is _Holds.ALL or settings[option.name] is not option.default
        )

    def values(self, held: Any) -> Sequence[Any]:
        """One for each option."""
        if self.holds is _Holds.DEPARTURES:
            values = [option.default for option in self.options]
            for each in reversed(held):
                values[self._places[id(each)]] = each
            return values
        return [held] if self.holds is _Holds.ONE else tuple(held)


def _declared_fields(kind: type) -> tuple[_Field, ...]:
    return tuple(_Field(each.name, **each.metadata) for each in fields(kind) if each.metadata)


_fields_of: Callable[[type], tuple[_Field, ...]] = cache(_declared_fields)


@dataclass(frozen=True)
class Record:
    """No record holds an unknown choice, or settings that do not go together."""

    def __post_init__(self) -> None:
        for each in _fields_of(type(self)):
            held = getattr(self, each.name)
            for value in (held,) if each.holds is _Holds.ONE else held:
                if not each.allows(value):
                    option = spell(each.options[0].name)
                    raise MxkitError(f"{option} must be {listed(each.legal)}, not {value!r}")
        self.check()

    def check(self) -> None:
        """Refuses settings that do not go together."""

    @classmethod
    def options(cls) -> tuple[Option[Any], ...]:
        return tuple(option for each in _fields_of(cls) for option in each.options)

    @classmethod
    def parse(cls, given: Given) -> Self:
        """Reads its own options from `given`, and ignores any others."""
        settings = {option.name: option.within(given) for option in cls.options()}
        return cls(**{each.name: each.held(settings) for each in _fields_of(cls)})

    def settings(self) -> Settings:
        return dict(self._settings)

    @cached_property
    def _settings(self) -> Settings:
        found: Settings = {}
        for each in _fields_of(type(self)):
            found.update(zip(each.names, each.values(getattr(self, each.name)), strict=True))
        return found

    def value_of(self, option: Option[Value]) -> Value:
        return cast(Value, self._settings[option.name])

    def as_options(self) -> dict[str, Plain]:
        """What `parse` takes and `case.json` holds. An option without a value is left out."""
        return {name: value for name, value in self._plain.items() if value is not None}

    @cached_property
    def _plain(self) -> dict[str, Plain]:
        return {name: plain(value) for name, value in self._settings.items()}

    def changed(self, settings: Settings) -> Self:
        merged = self._settings | settings
        touched = (e for e in _fields_of(type(self)) if not settings.keys().isdisjoint(e.names))
        return replace(self, **{each.name: each.held(merged) for each in touched})

    def changes_from(self, other: Self) -> dict[str, Plain]:
        return {name: value for name, value in self._plain.items() if value != other._plain[name]}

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

    def golden_only_settings(self) -> Settings:
        """The settings that golden has and the built-in kernels do not."""
        values = ((option, self._settings[option.name]) for option in self.options())
        return {option.name: value for option, value in values if option.kernels_lack(value)}
