"""What every public function does with its arguments and its errors."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mxkit._errors import MxkitError
from mxkit._options.option import Option
from mxkit._wording import spell


@contextmanager
def file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f"{error.filename}: {error.strerror}" if error.filename else error
        raise MxkitError(str(place)) from error


def by_option_name(keywords: Mapping[str, object]) -> dict[str, object]:
    return {name.rstrip("_").replace("_", "-"): value for name, value in keywords.items()}


def take(given: dict[str, object], options: Iterable[Option[Any]]) -> dict[str, object]:
    """Moves these options out of `given`. None stands for an option's default."""
    taken = {option.name: given.pop(option.name, None) for option in options}
    return {name: value for name, value in taken.items() if value is not None}


def only(keywords: Mapping[str, object], options: Iterable[Option[Any]]) -> dict[str, object]:
    """By option name. Any keyword that is none of these options is refused."""
    given = by_option_name(keywords)
    taken = take(given, options)
    for name in given:
        raise MxkitError(f"{spell(name)} does not apply here")
    return taken
