import json
import shutil

import pytest
from support import script

import mxkit
from mxkit._run.kernel_types import kernel_types


@pytest.fixture(autouse=True)
def one_type(monkeypatch):
    monkeypatch.setattr("mxkit._run.probe.kernel_types", lambda: {"NVFP4": kernel_types()["NVFP4"]})


def test_a_whole_toolchain_serves_everything(cli):
    found = json.loads(cli("probe --json", expect=0).out)
    assert all(answer["ok"] for group in ("tools", "vlens") for answer in found[group].values())
    assert all(found["types"]["NVFP4"][each]["ok"] for each in ("rvv", "scalar", "golden"))
    assert found["extensions"]["v"]["ok"] and found["extensions"]["zbb"]["ok"]


def test_no_compiler(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MXKIT_BUILD_DIR", str(tmp_path / "build"))
    found = mxkit.probe(compiler_dir=str(tmp_path))
    assert (
        "no clang++" in found["tools"]["compiler"]["reason"]
        and "clang-19" in found["types"]["NVFP4"]["rvv"]["remedy"]
    )
    assert found["vlens"]["512"]["ok"] and found["types"]["NVFP4"]["golden"]["ok"]


def test_no_tools_at_all(cli, monkeypatch):
    monkeypatch.setenv("PATH", "/absent")
    text = cli("probe", expect=0).out
    assert "make is not installed" in text and "cannot find qemu-riscv64" in text


@pytest.mark.parametrize(
    "body",
    [
        f'shift 2; exec {shutil.which("qemu-riscv64")} -cpu rv64,v=false "$@"',
        "exit 0",
        "kill -SEGV $$",
    ],
)
def test_a_qemu_without_vectors_or_a_broken_one(tmp_path, body):
    found = mxkit.probe(qemu=str(script(tmp_path / "qemu", body)))
    assert (
        found["tools"]["compiler"]["ok"]
        and "does not run RVV" in found["tools"]["emulator"]["reason"]
    )
    assert not any(
        answer["ok"]
        for answer in [
            *found["vlens"].values(),
            *found["extensions"].values(),
            found["types"]["NVFP4"]["rvv"],
        ]
    )


def test_the_tools_and_each_type_are_reported_as_they_become_known(cli):
    printed = cli("probe", expect=0).err.splitlines()
    # Another test may be building at the same time.
    lines = [line for line in printed if not line.startswith("waiting for another mxkit")]
    assert [line.split()[0] for line in lines[:5]] == [
        "compiler:",
        "emulator:",
        "baremetal:",
        "host:",
        "building",
    ]
    assert "[1/1] rvv NVFP4: yes" in lines and "[1/1] scalar NVFP4: yes" in lines


def test_per_tensor_matmul_uses_no_vectors_without_vector_floats(monkeypatch):
    kinds = {name: kernel_types()[name] for name in ("MATMUL_FP8", "MATMUL_MX")}
    monkeypatch.setattr("mxkit._run.probe.kernel_types", lambda: kinds)
    types = mxkit.probe(compiler="missing", qemu="missing", march="rv64gc_zve32x")["types"]
    assert types["MATMUL_FP8"]["vectors"] == "none"
    assert "4-bit" in types["MATMUL_MX"]["vectors"]
