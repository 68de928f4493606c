"""Each kind of `pip install`, and `make install`, used from outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, copy_checkout, in_sweep, run, run_ok

from mxkit import __version__

PROGRAM = """#include <mxkit/mxkit.hpp>
int main() {
  const float value = 3;
  std::uint8_t code = 0, scales[2];
  const auto status = mxkit::mx_quantize_tail<mxkit::Format::e4m3>(&value, &code, scales, {1, 1});
  return status != mxkit::Status::ok || code != 0x7C;
}
"""
PROGRAM_IN_C = """#include <mxkit/mxkit.h>
int main(void) {
  const float value = 3;
  const mxkit_layout one = {.type = MXKIT_E3M2, .scaling = MXKIT_MX, .rows = 1, .columns = 1};
  uint8_t code = 0, scales[2];
  const mxkit_mx_kernel* kernel = MXKIT_MX_KERNEL(fp32, e3m2, ocp, rint, tail);
  return mxkit_mx_quantize(kernel, &value, 0, &one, &code, scales, NULL, NULL) || code != 0x1E;
}
"""


PIP = [sys.executable, "-m", "pip", "--quiet", "--no-cache-dir", "--disable-pip-version-check"]


def install(tmp_path, kind):
    """The directory of the new environment's programs. Only an editable source stays."""
    source = copy_checkout(tmp_path / "source")
    if kind == "git":
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            run_ok(["git", *words], cwd=source)
        requirement = [f"git+file://{source}"]
    elif kind == "editable":
        requirement = ["--editable", source]
    else:
        run_ok([sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", tmp_path], cwd=source)
        requirement = list(tmp_path.glob("mxkit-*"))
    run_ok([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"])
    run_ok(
        [*PIP, "--python", tmp_path / "venv/bin/python", "install", "--no-compile", *requirement]
    )
    if kind != "editable":
        shutil.rmtree(source)
    return tmp_path / "venv/bin"


@pytest.mark.parametrize("kind", ["wheel", *map(in_sweep, ("sdist", "git", "editable"))])
def test_pip_install_gives_a_working_command(tmp_path, kind):
    programs = install(tmp_path, kind)
    mxkit, empty = programs / "mxkit", tmp_path / "empty"
    empty.mkdir()

    command = [
        "env",
        f"XDG_CACHE_HOME={tmp_path}/a cache",
        mxkit,
        "run",
        "--type",
        "FP8_CAST",
        "--shard",
        "1/5",
    ]
    for process in [
        subprocess.Popen(command, cwd=empty, stdout=subprocess.PIPE, text=True) for _ in range(2)
    ]:
        assert " passed, 0 failed" in process.communicate()[0] and process.returncode == 0
    assert not list(empty.iterdir())
    sources = run_ok([*command[:3], "--sources"]).strip()
    assert os.access(f"{sources}/examples/launcher.sh", os.X_OK)
    dump = "--actual d/golden.bin --actual scale=d/scale_golden.bin"
    for words in (
        "gen --shape 4x40 -o c",
        "gen --shape 4x40 -o d",
        f"compare c {dump}",
        f"identify c {dump}",
        "explain c 0",
    ):
        run_ok([mxkit, *words.split()], cwd=empty, env={"PATH": "/absent"})
    for name in ("golden", "compare"):
        assert (
            "No module named"
            in run([programs / "python", "-c", f"import {name}"], cwd=empty).stderr
        )


def test_the_example_operator_passes_from_a_wheel_and_fails_with_a_fault(tmp_path):
    programs, mine = install(tmp_path, "wheel"), tmp_path / "my operator"
    shutil.copytree(ROOT / "examples/own_operator", mine)
    options = {"cwd": tmp_path, "env": {"XDG_CACHE_HOME": str(tmp_path / "cache")}}
    check = [programs / "mxkit", "run", "--input-ulps", "8"]
    plugin = ["--plugin", mine / "rmsnorm_mxfp8.py"]
    text = run_ok([*check, *plugin], **options)
    assert "WITHIN TOLERANCE" in text and text.endswith("54 passed, 0 failed\n")

    kernel = mine / "rmsnorm_mxfp8.cpp"
    kernel.write_text(
        kernel.read_text().replace("mean, epsilon, 1", "mean, 1e-6F + 0 * epsilon, 1")
    )
    finished = run([*check, *plugin], **options)
    assert finished.returncode == 1 and "OUTSIDE TOLERANCE" in finished.stdout
    assert "--epsilon 0.25" in finished.stdout and "45 passed, 9 failed" in finished.stdout


@pytest.fixture
def prefix(tmp_path):
    run_ok(["make", "install", f"PREFIX={tmp_path}/prefix"], cwd=ROOT)
    (tmp_path / "main.cpp").write_text(PROGRAM)
    return tmp_path / "prefix"


def test_pkg_config_and_makefile_common(prefix, tmp_path):
    def ask(option):
        return run_ok(
            ["pkg-config", option, "mxkit"], env={"PKG_CONFIG_PATH": f"{prefix}/share/pkgconfig"}
        ).split()

    run_ok(["g++", "-std=c++20", *ask("--cflags"), "main.cpp"], cwd=tmp_path)
    run_ok([tmp_path / "a.out"])
    shutil.copy(ROOT / "examples/own_kernel/my_kernel.cpp", tmp_path)
    (tmp_path / "Makefile").write_text(
        f"PROGRAMS := my_kernel\ninclude {ask('--variable=makefile')[0]}\n"
    )
    assert run_ok(["make"], cwd=tmp_path) == "build/user/my_kernel.elf\n"


def test_cmake(prefix, tmp_path):
    lines = [
        "cmake_minimum_required(VERSION 3.20)",
        "project(user CXX)",
        "find_package(mxkit 0.1 REQUIRED)",
        "add_executable(user main.cpp)",
        "target_link_libraries(user mxkit::kernels)",
    ]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    run_ok(["cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}"], cwd=tmp_path)
    run_ok(["cmake", "--build", "out"], cwd=tmp_path)
    run_ok([tmp_path / "out/user"])


def test_cmake_builds_the_c_library_for_a_project_in_c(prefix, tmp_path):
    lines = [
        "cmake_minimum_required(VERSION 3.20)",
        "project(user C)",
        "set(MXKIT_C_PARTS mx-e3m2)",
        "find_package(mxkit REQUIRED COMPONENTS c)",
        "add_executable(user main.c)",
        "target_link_libraries(user mxkit::c)",
    ]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    (tmp_path / "main.c").write_text(PROGRAM_IN_C)
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}"]
    run_ok(["cmake", "-B", "out", "-DCMAKE_BUILD_TYPE=Debug", *settings], cwd=tmp_path)
    run_ok(["cmake", "--build", "out"], cwd=tmp_path)
    run_ok([tmp_path / "out/user"])
    assert len(list(tmp_path.glob("out/mxkit-c/*.cpp"))) == 1


def test_installing_again_keeps_an_edited_file(prefix):
    run_ok(["make", "install", f"PREFIX={prefix}"], cwd=ROOT)
    (prefix / "include/mxkit/types.hpp").write_text("edited")
    assert "was changed" in run(["make", "install", f"PREFIX={prefix}"], cwd=ROOT).stderr
    assert (prefix / "include/mxkit/types.hpp").read_text() == "edited"


@pytest.mark.parametrize(
    ("request_", "problem"),
    [
        ("REQUIRED COMPONENTS kernels OPTIONAL_COMPONENTS nosuch", None),
        ("REQUIRED COMPONENTS nosuch", "no component 'nosuch'"),
        (f"0.0.1...{__version__} REQUIRED", None),
        ("0.0.1...<9 REQUIRED", None),
        (f"0.0.1...<{__version__} REQUIRED", "version range"),
        ("0.0.1...0.0.5 REQUIRED", "version range"),
        ("9 REQUIRED", "requested version"),
    ],
)
def test_cmake_finds_only_what_was_asked_for(prefix, tmp_path, request_, problem):
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(user NONE)"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join([*lines, f"find_package(mxkit {request_})"]))
    finished = run(["cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}"], cwd=tmp_path)
    assert bool(finished.returncode) == bool(problem), finished.stderr
    assert (problem or "") in " ".join(finished.stderr.split())
