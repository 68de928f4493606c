"""From a fault to its line, and on to gdb."""

import re
import subprocess
import time

import pytest
from support import ROOT, run, run_ok

from mxkit._run import source_lines

GALLERY = (ROOT / "tests/gallery/faulty_kernel.cpp").read_text().splitlines()


def line_of(fault):
    (number,) = (at for at, line in enumerate(GALLERY, 1) if f'has("{fault}")' in line)
    return number


@pytest.mark.parametrize(
    ("fault", "platform", "status"),
    [
        ("reads_past_end", "user", 2),
        ("illegal_instruction", "user", 2),
        ("changes_input", "user", 1),
        ("clears_too_much", "user", 2),
        ("illegal_instruction", "baremetal", 2),
        ("changes_input", "baremetal", 1),
        ("writes_past_end", "baremetal", 1),
        ("writes_before_start", "baremetal", 1),
        ("clears_too_much", "baremetal", 1),
    ],
)
def test_a_fault_is_reported_with_its_line(cli, faulty, fault, platform, status):
    cli("gen --shape 8x64 -o case", expect=0)
    options = f"exec case --platform {platform} --pe 4 --elf"
    report = cli(options, faulty(fault, platform), expect=status).err
    assert re.search(rf"\n  in \w+ at \S*/faulty_kernel.cpp:{line_of(fault)}\n", report), report


def test_binutils_serve_where_llvm_is_missing(cli, faulty, monkeypatch):
    found = source_lines.programs_named
    monkeypatch.setattr(source_lines, "programs_named", lambda n: [] if "llvm" in n else found(n))
    source_lines._frames.cache_clear()
    cli("gen --shape 8x64 -o case", expect=0)
    report = cli("exec case --elf", faulty("writes_past_end"), expect=2).err
    assert f"faulty_kernel.cpp:{line_of('writes_past_end')}\n" in report


def test_a_stripped_elf_is_reported_without_lines(cli, faulty):
    run_ok(["riscv64-linux-gnu-strip", faulty("writes_past_end"), "-o", "stripped.elf"])
    cli("gen --shape 8x64 -o case", expect=0)
    report = cli("exec case --elf stripped.elf", expect=2).err
    assert "past the end of output.bin" in report and "\n  in " not in report


@pytest.mark.parametrize("platform", ["user", "baremetal"])
def test_gdb_shows_a_kernels_local_variables(cli, tmp_path, platform):
    mxkit, socket = ROOT / "scripts/mxkit", tmp_path / "gdb"
    build = [f"BUILD_DIR={tmp_path}/build", f"PLATFORM={platform}", f"MXKIT={ROOT}"]
    elf = run_ok(
        ["make", "-s", "CXXFLAGS=-O0 -g", *build], cwd=ROOT / "examples/own_kernel"
    ).strip()
    cli("gen --shape 2x32 --pattern normal -o case", expect=0)
    command = [mxkit, "exec", "case", "--platform", platform, "--elf", elf, "--gdb", "gdb"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiting:
        try:
            assert f"target remote {socket}" in waiting.stderr.readline()
            deadline = time.monotonic() + 30
            while not socket.exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            steps = [f"target remote {socket}", "tbreak to_e4m3", "continue", "up", "info locals"]
            words = [word for step in (*steps, "continue") for word in ("-ex", step)]
            shown = run(["gdb-multiarch", "-batch", "-nx", elf, *words]).stdout
            assert waiting.wait(30) == 0
        finally:
            waiting.kill()
    assert f"scale = {(tmp_path / 'case/scale_golden.bin').read_bytes()[0]}\n" in shown
    assert not socket.exists()
    cli("compare case", expect=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--gdb mine", "exists already"),
        ("--gdb gdb --launcher true", "--launcher replaces"),
        ("--gdb nowhere/gdb", "no such directory"),
        (f"--gdb {'x' * 120}", "at most 107 bytes"),
    ],
)
def test_a_socket_that_cannot_be_made_is_refused(cli, tmp_path, options, message):
    (tmp_path / "mine").write_text("kept")
    cli("gen --shape 2x32 -o case", expect=0)
    assert message in cli("exec case", options, expect=2).err
    assert (tmp_path / "mine").read_text() == "kept"
