"""Outputs that a launcher wrote as hex, as simulators do."""

from pathlib import Path

import numpy as np

from mxkit._cases.directory import file_name
from mxkit._files.conversion import one_code_a_byte
from mxkit._files.placement import Placement
from mxkit._files.readmemh import read_hex
from mxkit._files.writing import Staged
from mxkit._golden.tensor import Tensors


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_ctime_ns) if path.is_file() else None


class HexOutputs:
    """Made before a run, so that a file which was there already never counts as its work."""

    def __init__(self, directory: Path, golden: Tensors) -> None:
        self._golden = golden
        self._paths = {name: directory / file_name(name, "output", "hex") for name in golden}
        self._before = {name: _stamp(path) for name, path in self._paths.items()}

    def written(self) -> dict[str, Path]:
        """Those that have no raw twin."""
        return {
            name: path
            for name, path in self._paths.items()
            if _stamp(path) not in (None, self._before[name])
            and not path.with_suffix(".bin").exists()
        }

    def convert(self) -> list[str]:
        """Writes their raw twins. Those cannot hold an unknown value, so that is a fault."""
        faults = []
        for name, path in self.written().items():
            spec = self._golden[name].spec
            dump = one_code_a_byte(read_hex(path, spec, None, Placement(), of_words=True), spec)
            Staged(path.with_suffix(".bin"), [dump.data]).publish()
            if dump.unknown is not None:
                offsets = np.flatnonzero(dump.unknown)
                faults.append(
                    f"unknown values (x or z): {len(offsets)} bytes of {path.name}, the first at "
                    f"offset {offsets[0]}"
                )
        return faults
