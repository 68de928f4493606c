"""Where the C++ sources are, where they are built, and the table of TYPEs among them."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._files.writing import locked
from mxkit._operators.case import Recipe
from mxkit._operators.options import normalized

_PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = (_PACKAGE / "_sources").is_dir()
SOURCES = _PACKAGE / "_sources" if _INSTALLED else _PACKAGE.parent


@cache
def build_root() -> Path:
    """Where Make runs: the checkout, or a copy of the installed sources in the user's cache.

    The copy is named after its contents, so versions do not meet, and lets Make use relative
    paths, which may lie under a directory with a space in its name.
    """
    if not _INSTALLED:
        return SOURCES
    running = hashlib.sha256()
    for path in sorted(path for path in SOURCES.rglob("*") if path.is_file()):
        running.update(str(path.relative_to(SOURCES)).encode() + path.read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = (home / "mxkit" / running.hexdigest()[:16]).absolute()
    with locked(root):
        if not (root / "complete").exists():
            shutil.copytree(SOURCES, root, dirs_exist_ok=True)
            (root / "complete").touch()
    return root


@dataclass(frozen=True)
class KernelType:
    name: str
    operator: str
    row: dict[str, str]

    def serves(self, operator: str, keys: Recipe) -> bool:
        return operator == self.operator and all(
            normalized(keys[key]) == value for key, value in self.row.items()
        )


@cache
def kernel_types() -> dict[str, KernelType]:
    rows = re.findall(
        r"^(\w+)\.row *:= *(\S+)(.*)$", (SOURCES / "drivers/types.mk").read_text(), re.MULTILINE
    )
    return {
        name: KernelType(
            name,
            operator,
            {key: normalized(value) for key, value in re.findall(r"(\w+)=(\S+)", rest)},
        )
        for name, operator, rest in rows
    }


def find_type(name: str) -> tuple[KernelType, int | None]:
    """The TYPE, and the PE count that a suffix such as `_4PE` asks for."""
    spelled = name.upper().replace("-", "_")
    suffix = re.search(r"_([1-9][0-9]?)PE$", spelled)
    base = spelled.removesuffix(suffix[0]) if suffix else spelled
    if base not in kernel_types():
        raise MxkitError(f"unknown TYPE '{name}'; the TYPEs are {', '.join(kernel_types())}")
    return kernel_types()[base], int(suffix[1]) if suffix else None
