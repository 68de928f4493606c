"""Packages that only some commands need."""

import importlib
import subprocess
import sys
from pathlib import Path

from mxkit._errors import MxkitError

_CHECKOUT = Path(__file__).resolve().parents[1]


def _imports(module: str) -> bool:
    importlib.invalidate_caches()
    try:
        importlib.import_module(module)
    except ImportError:
        return False
    return True


def require(module: str, package: str, extra: str, what: str) -> None:
    """Makes sure that `module` imports. A checkout's own environment gets the extra installed."""
    if _imports(module):
        return
    if Path(sys.prefix).resolve() == (_CHECKOUT / "build/venv").resolve():
        subprocess.run([_CHECKOUT / "scripts/setup", extra], stdin=subprocess.DEVNULL, check=False)
    if not _imports(module):
        raise MxkitError(
            f"{what} needs {package}: pip install 'mxkit[{extra}]', or scripts/setup {extra} in a "
            "checkout"
        )
