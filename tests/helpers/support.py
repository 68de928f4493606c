import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import mxkit
from mxkit._bench.llvm import cycle_model
from mxkit._run.llvm_tools import programs_named

ROOT = Path(__file__).resolve().parents[2]
CLANG = subprocess.run(
    ["sh", ROOT / "drivers/find-compiler.sh", "clang", os.environ.get("COMPILER_DIR", "")],
    capture_output=True,
    text=True,
).stdout[len("clang ") : -1]
RISCV_CXX = [CLANG, "--target=riscv64-linux-gnu", "-std=c++20", f"-I{ROOT}/kernels"]
SMALL_TYPE = "TAIL_CUBLAS_FP8"


def llvm_tool(tool):
    return programs_named(f"llvm-{tool}")[0]


def need_cycle_model():
    """Skips the rest of a test where there is none."""
    try:
        cycle_model()
    except mxkit.MxkitError as error:
        pytest.skip(f"{os.environ['PYTEST_CURRENT_TEST'].split()[0]}: {error}")


def qemu(vlen=128):
    return [
        "qemu-riscv64",
        "-cpu",
        f"rv64,v=true,vext_spec=v1.0,vlen={vlen},rvv_ta_all_1s=true,rvv_ma_all_1s=true",
    ]


def run(words, **options):
    """Without the settings of the Make and the pytest that run the tests."""
    outer = "MAKE", "MFLAGS", "PYTEST_"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(outer)}
    return subprocess.run(
        list(map(str, words)),
        capture_output=True,
        text=True,
        timeout=500,
        env=environment | options.pop("env", {}),
        **options,
    )


def run_ok(words, **options):
    finished = run(words, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def copy_checkout(to):
    left_out = shutil.ignore_patterns("build", ".git", "tests", "__pycache__")
    shutil.copytree(ROOT, to, symlinks=True, ignore=left_out)
    return to


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def f32(bits):
    return np.uint32(bits).view(np.float32)


def pick(random, choices):
    return choices[random.integers(len(choices))]


def in_sweep(*values):
    """Parameters that only `make sweep` takes."""
    return pytest.param(*values, marks=pytest.mark.sweep)


def check_kernel(case, **machine):
    mxkit.assert_matches(case, mxkit.run_kernel(case, **machine))


def write_outputs(directory, outputs):
    for name, array in outputs.items():
        array.tofile(Path(directory, "output.bin" if name == "data" else f"{name}_output.bin"))


def copies(case):
    return {name: array.copy() for name, array in case.outputs.items()}
