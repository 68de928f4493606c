"""The record of what `exec` wrote into a case, which tells its outputs from anyone else's."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mxkit._files.writing import Staged, digest, has_digest, identity, move_aside
from mxkit._wording import Notify, printable_lines

_LEDGER = ".mxkit-exec.json"
_OUTPUT_NAME = re.compile(r"([a-z0-9_]+_)?output\.(bin|hex)")


def _read_ledger(directory: Path, key: str) -> dict[str, Any]:
    """Without a readable record, no output counts as ours."""
    try:
        return dict(json.loads((directory / _LEDGER).read_bytes())[key])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def has_own_outputs(directory: Path) -> bool:
    return bool(_read_ledger(directory, "sha256"))


def last_run(directory: Path) -> dict[str, Any]:
    """How `exec` last ran here. A record that came with a copied case names nothing to run."""
    run = _read_ledger(directory, "run")
    return run if run.pop("directory", None) == identity(directory) else {}


def recorded_faults(directory: Path) -> list[str]:
    """What the runtime saw in the run that wrote the present outputs."""
    hashes = _read_ledger(directory, "sha256")
    current = all(
        _OUTPUT_NAME.fullmatch(name) and has_digest(directory / name, hashes[name])
        for name in hashes
    )
    faults = _read_ledger(directory, "faults").values() if current else ()
    return [printable_lines(str(fault)) for fault in faults]


def _write_ledger(directory: Path, run: dict[str, Any], **entries: object) -> None:
    ledger = entries | {"run": run | {"directory": identity(directory)}}
    Staged(directory / _LEDGER, [json.dumps(ledger).encode()]).publish()


def record_start(directory: Path, run: dict[str, Any]) -> None:
    """If `record_run` never follows, the process was killed."""
    _write_ledger(directory, run, unfinished={"process": os.getpid()})


def was_cut_short(directory: Path) -> bool:
    return bool(_read_ledger(directory, "unfinished"))


def record_run(
    directory: Path, names: Iterable[str], run: dict[str, Any], faults: Iterable[str] = ()
) -> None:
    hashes = {name: digest(directory / name) for name in names if (directory / name).is_file()}
    _write_ledger(directory, run, sha256=hashes, faults=dict(enumerate(faults)))


def clear_outputs(directory: Path, names: Iterable[str], notify: Notify) -> None:
    """Removes those that `exec` wrote, and moves any others aside."""
    for name, expected in _read_ledger(directory, "sha256").items():
        if _OUTPUT_NAME.fullmatch(name) and has_digest(directory / name, expected):
            (directory / name).unlink()
    (directory / _LEDGER).unlink(missing_ok=True)
    for path in (directory / name for name in names):
        if os.path.lexists(path):
            notify(f"{path} was not written by `exec`; it is now {move_aside(path).name}")
