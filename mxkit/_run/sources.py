"""Where the C++ sources are, and where they are built."""

import hashlib
import os
import shutil
from functools import cache
from pathlib import Path

from mxkit._files.writing import locked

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
