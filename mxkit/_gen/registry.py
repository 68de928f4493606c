"""Every operator by name: the built-in ones, and those that plugins declare."""

import hashlib
import importlib
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from mxkit import _operators
from mxkit._errors import MxkitError
from mxkit._operators.common.operator import Operator
from mxkit._operators.mx import MX_QUANT
from mxkit._options.option import normalized
from mxkit._wording import either, listed, spell, warn

ENTRY_POINTS = "mxkit.operators"


def _discovered() -> Iterator[Operator[Any]]:
    """Every instance of `Operator` that a module or package of `_operators` has."""
    for module in pkgutil.iter_modules(_operators.__path__, f"{_operators.__name__}."):
        names = vars(importlib.import_module(module.name))
        yield from (each for each in names.values() if isinstance(each, Operator))


BUILT_IN = tuple(dict.fromkeys((MX_QUANT, *_discovered())))
"""The first is the default."""
_built_in = {operator.name: operator for operator in BUILT_IN}
_declared: dict[str, Operator[Any]] = {}
_files: dict[str, Path] = {}


def register(operator: Operator[Any]) -> None:
    """A later declaration of a name replaces an earlier one, as when a file is loaded again."""
    if operator.name in _built_in:
        raise MxkitError(f"'{operator.name}' is a built-in operator; choose another name")
    _declared[operator.name] = operator
    _files.pop(operator.name, None)


def plugin_file(operator: Operator[Any]) -> Path | None:
    """The file that it was loaded from, which a command must name to have it."""
    return _files.get(operator.name)


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Whatever a plugin raises, an exit included, is its own failure and never a verdict."""
    try:
        yield
    except MxkitError as error:
        raise MxkitError(f"{what}: {error}") from error
    except (Exception, SystemExit) as error:
        ours = str(Path(__file__).parent)
        frames = traceback.extract_tb(error.__traceback__)
        last_of_ours = max(at for at, frame in enumerate(frames) if frame.filename.startswith(ours))
        lines = traceback.format_list(frames[last_of_ours + 1 :])
        lines += traceback.format_exception_only(error)
        raise MxkitError(f"{what} failed:\n{''.join(lines).rstrip()}") from error


def load_file(path: Path) -> list[Operator[Any]]:
    """Runs the file, with its directory on the import path, and gives what it declared."""
    if not path.is_file():
        raise MxkitError(f"the plugin {path} is not a file")
    whole, before = path.resolve(), dict(_declared)
    module = ModuleType(f"mxkit_plugin_{hashlib.sha256(bytes(whole)).hexdigest()[:8]}")
    module.__file__ = str(whole)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(whole.parent))
    try:
        with users_code(f"the plugin {path}"):
            exec(compile(whole.read_bytes(), whole, "exec"), vars(module))
    finally:
        sys.path.remove(str(whole.parent))
    found = [each for name, each in _declared.items() if before.get(name) is not each]
    if not found:
        raise MxkitError(f"the plugin {path} declares no operator; see `mxkit.operator`")
    _files.update(dict.fromkeys((each.name for each in found), whole))
    return found


@cache
def _load_entry_points() -> None:
    """A broken package must not take every command with it, nor displace a file that was named."""
    from importlib.metadata import entry_points  # Slow to import, and seldom needed from Python.

    explicit, files = dict(_declared), dict(_files)
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            with users_code(f"the installed plugin '{entry.name}'"):
                entry.load()
        except MxkitError as error:
            warn(str(error))
    _declared.update(explicit)
    _files.update(files)


def all_operators() -> dict[str, Operator[Any]]:
    _load_entry_points()
    return _built_in | _declared


def find_operator(name: object = BUILT_IN[0].name) -> Operator[Any]:
    word = normalized(name)
    if found := _built_in.get(word) or all_operators().get(word):
        return found
    load = either(shell=f"{spell('plugin')} FILE", python="`mxkit.load_plugin`")
    raise MxkitError(
        f"there is no operator '{name}': {spell('op')} is {listed(all_operators())}, and {load} "
        "brings in one of your own"
    )
