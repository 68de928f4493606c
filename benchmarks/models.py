"""Times `audit`, `survey` and `export` on many tiny tensors, and weighs them on one huge tensor.

It prints a table of docs/performance.md. It needs 4 GB in the directory that it is given.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import mxkit

_MXKIT = [sys.executable, "-m", "mxkit"]
_VERBS = {
    "audit": "audit {0}/model",
    "audit --original": "audit {0}/model --original {0}/original",
    "survey": "survey {0}/original",
    "export of floats": "export {0}/original --dtype e2m1 -o {0}/out",
    "export of codes": "export {0}/model -o {0}/out",
}
_TYPES = {"uint8": "U8", "uint16": "BF16"}
_HUGE_ROWS, _HUGE_REPEATS, _HUGE_COLUMNS = 1024, 144, 4096


def _save(path: Path, tensors: dict[str, NDArray[np.generic]], repeats: int) -> None:
    """Each tensor's rows are written so many times."""
    header, end = {}, 0
    for name, array in tensors.items():
        start, end = end, end + repeats * array.nbytes
        shape = repeats * len(array), array.shape[1]
        dtype = _TYPES[array.dtype.name]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(header).encode()
    with path.open("wb") as stream:
        stream.write(len(text).to_bytes(8, "little") + text)
        stream.writelines(each.tobytes() for each in tensors.values() for _ in range(repeats))


def _write(directory: Path, matrices: int, shape: tuple[int, int], repeats: int = 1) -> None:
    """A mixture of 128 experts a layer, in bf16 and in MXFP4."""
    case = mxkit.golden(shape=shape, pattern="normal", preset="quark")
    names = [f"layers.{n // 128}.mlp.experts.{n % 128}.down_proj.weight" for n in range(matrices)]
    parts = {"": case.outputs["data"], "_scale": case.outputs["scale"]}
    _save(directory / "original", dict.fromkeys(names, case.inputs["data"].view("u2")), repeats)
    _save(directory / "model", {n + end: e for n in names for end, e in parts.items()}, repeats)


def _runs(directory: Path) -> Iterator[tuple[str, float, float]]:
    """Each verb, its seconds, and the peak of its largest process in MB."""
    for verb, words in _VERBS.items():
        start, command = time.monotonic(), [*_MXKIT, *words.format(directory).split()]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"{' '.join(command)} failed")
        yield verb, time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as name:
        directory = Path(name)
        # First, while this process is small: a child's peak starts from its parent's.
        _write(directory, 1, (_HUGE_ROWS, _HUGE_COLUMNS), _HUGE_REPEATS)
        for verb, seconds, peak in _runs(directory):
            print(f"1.2 GB, {verb}: {seconds:.0f} s, {peak:.0f} MB")
        for matrices in (10_000, 100_000):
            _write(directory, matrices, (4, 32))
            for verb, seconds, _ in _runs(directory):
                print(f"{matrices} matrices, {verb}: {1000 * seconds / matrices:.2f} ms each")


if __name__ == "__main__":
    main()
