"""scripts/setup on pretended systems, and finding tools by what they can do."""

import os
import re
import shutil

import pytest
from support import CLANG, ROOT, run, run_ok, script

import mxkit
from mxkit._bench.llvm import cycle_model

DEBIAN_12 = {
    "make": "4.3",
    "clang-19": "1:19.1.7",
    "lld-19": "1:19.1.7",
    "g++-riscv64-linux-gnu": "4:12.2.0",
    "qemu-user": "1:7.2",
    "qemu-system-misc": "1:7.2",
}
WITH_GCC_14 = {"make": "4.4", "g++-riscv64-linux-gnu": "4:14.2.0", "qemu-user": "1:10.0"}
WITH_GCC_14 |= {"qemu-system-misc": "1:10.0", "qemu-system-riscv": "1:10.0"}


def setup_on(tmp_path, offered, *purposes, user=1000):
    """On a system with no compiler or emulator, whose apt-get only takes notes."""
    for name in ("bash", "sh", "sed", "dirname", "readlink", "make", "dpkg"):
        (tmp_path / name).symlink_to(shutil.which(name))
    if offered:
        script(tmp_path / "apt-get", f'echo "$*" >>{tmp_path}/asked')
        answers = "".join(
            f"'^{name.replace('+', '[+]')}$') echo Candidate: {version};;"
            for name, version in offered.items()
        )
        script(tmp_path / "apt-cache", f'case "$2" in {answers} esac')
    # Bash takes EUID from the environment if it is there.
    settings = {"PATH": str(tmp_path), "EUID": str(user), "MXKIT_COMPILER": "", "QEMU": ""}
    return run([ROOT / "scripts/setup", *purposes], env=settings)


@pytest.mark.parametrize(
    ("offered", "packages"),
    [
        (DEBIAN_12, "clang-19 lld-19 g++-riscv64-linux-gnu qemu-user qemu-system-misc"),
        (WITH_GCC_14, "g++-riscv64-linux-gnu qemu-user qemu-system-riscv"),
    ],
)
def test_without_the_right_to_install_it_prints_one_command(tmp_path, offered, packages):
    finished = setup_on(tmp_path, offered, "toolchain", "emulator", "baremetal")
    assert finished.returncode == 2 and not (tmp_path / "asked").exists()
    assert re.search(f"sudo sh -c '.*recommends {re.escape(packages)}'", finished.stderr)


def test_on_a_system_that_it_cannot_serve_it_installs_nothing(tmp_path):
    older = {"make": "4.3", "g++-riscv64-linux-gnu": "4:11.2.0", "qemu-user": "1:7.2"}
    finished = setup_on(tmp_path, older, "toolchain", "emulator", user=0)
    assert finished.returncode == 2 and (tmp_path / "asked").read_text() == "update\n"
    assert "clang 19, GCC 14 or later" in finished.stderr and "qemu" not in finished.stderr


def test_without_apt_it_lists_what_is_needed(tmp_path):
    finished = setup_on(tmp_path, {}, "emulator")
    assert finished.returncode == 2 and "qemu-riscv64, from QEMU 7.2 or later" in finished.stderr


def test_any_compiler_that_works_is_accepted(tmp_path):
    vendors = script(tmp_path / "vendor-c++", f'exec {CLANG} "$@"')
    script(tmp_path / "apt-get", "exit 99")
    path = f"{tmp_path}:{os.environ['PATH']}"
    run_ok([ROOT / "scripts/setup", "toolchain"], env={"MXKIT_COMPILER": vendors, "PATH": path})
    assert run_ok(["sh", ROOT / "drivers/find-compiler.sh", vendors]) == f"clang {vendors}\n"


def test_the_cycle_model_is_found_by_what_it_can_do(tmp_path, monkeypatch):
    find = cycle_model.__wrapped__
    monkeypatch.setenv("PATH", str(tmp_path))
    script(tmp_path / "llvm-mca-22", "exit 1")
    with pytest.raises(mxkit.MxkitError, match="spacemit-x60"):
        find()
    able = script(tmp_path / "llvm-mca", "echo Total Cycles: 5")
    assert find() == str(able)
