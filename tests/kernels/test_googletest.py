"""The C++ tests in tests/kernels, which `make test` builds."""

import platform
import re

import pytest
from support import ROOT, qemu, run, run_ok

BUILT = ROOT / "build/googletest"
SOURCES = "".join(path.read_text() for path in (ROOT / "tests/kernels").glob("*_test.cpp"))
WRITTEN = {".".join(name) for name in re.findall(r"TEST\((\w+),\s+(?!DISABLED_)(\w+)\)", SOURCES)}
# Both sanitizers need a memory map that wide address randomisation can spoil.
FIXED_ADDRESSES = ["setarch", platform.machine(), "-R"]
FIXED_ADDRESSES = FIXED_ADDRESSES if run([*FIXED_ADDRESSES, "true"]).returncode == 0 else []
PROGRAMS = {name: [*FIXED_ADDRESSES, BUILT / name / "tests"] for name in ("address", "thread")}
PROGRAMS |= {
    f"riscv-{vlen}": [*qemu(vlen), BUILT / "riscv/tests"] for vlen in (128, 256, 512, 1024)
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_test_that_is_written_runs_and_passes(name):
    ended = re.findall(r"(?m)^\[ +(?:OK|SKIPPED) \] (\S+) \(", run_ok(PROGRAMS[name]))
    assert set(ended) == WRITTEN and len(WRITTEN) > 20


@pytest.mark.parametrize(
    ("name", "test", "finding"),
    [
        ("address", "Mx.DISABLED_ScalesTooShort", "heap-buffer-overflow"),
        ("thread", "Meeting.DISABLED_Skipped", "data race"),
    ],
)
def test_the_sanitizers_catch_a_planted_fault(name, test, finding):
    finished = run([*PROGRAMS[name], "--gtest_also_run_disabled_tests", f"--gtest_filter={test}"])
    assert finished.returncode != 0 and finding in finished.stderr
