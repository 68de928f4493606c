"""The programs in examples/, and the examples in the manual."""

import re
import sys

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn
from support import RISCV_CXX, ROOT, qemu, run_ok

from mxkit._files.writing import locked

BUILT = ROOT / "build/examples"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def make(*words):
    with locked(BUILT):
        run_ok(["make", *words], cwd=ROOT / "examples")


def test_the_ported_cublaslt_call_gives_cublaslts_column_major_result(tmp_path):
    make("cublaslt_fp8")
    text = run_ok([*qemu(), BUILT / "cublaslt_fp8.elf"])
    m, n, k = 32, 16, 48
    a, b = (
        (np.arange(k * size) * step).astype(float8_e4m3fn).reshape((k, size), order="F")
        for size, step in ((m, 2.0**-9), (n, 2.0**-10))
    )
    d = a.astype(float).T @ b.astype(float) + np.arange(-16, 16)[:, None]
    codes, amax = text.split("// amax")
    assert bytes.fromhex(codes) == d.astype(float8_e4m3fn).tobytes(order="F")
    assert np.float32(amax) == abs(d).max()


@pytest.mark.parametrize("platform", ["user", "baremetal"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("double_buffer", "--scale-layout dense --shape 7x9000 --shard 1/3"), ("own_convert", "")],
)
def test_the_hardware_examples_match_golden(cli, name, options, platform):
    make(f"PLATFORM={platform}")
    cli(
        f"run --platform {platform} --pe 4 --vlen 256 -j 1 --work-dir cases --elf",
        BUILT / platform / f"{name}.elf",
        options,
        expect=0,
    )


def test_weights_go_through_both_kernels():
    text = run_ok(
        [sys.executable, ROOT / "examples/weights_matmul.py"], env={"PYTHONPATH": str(ROOT)}
    )
    mxfp8, mxfp4, nvfp4 = map(float, re.findall(r"0\.\d+", text))
    assert 0.01 < mxfp8 < 0.06 < nvfp4 < mxfp4 < 0.2


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run(page, tmp_path, installed_path):
    """`sh`, `python`, `cpp` and `c` blocks run here. `console` ones are long or install things."""
    work = tmp_path / "work"
    work.mkdir()
    for name in ("examples", "tests"):
        (work / name).symlink_to(ROOT / name)
    printed = run_ok(["bash", "-e", "-c", "\n".join(blocks(page, "sh"))], cwd=work)
    printed += run_ok(["python", "-c", "\n".join(blocks(page, "python"))], cwd=work)
    for block in blocks(page, "cpp"):
        run_ok(
            [
                *RISCV_CXX,
                f"-I{ROOT}/drivers",
                "-march=rv64gcv",
                "-Wall",
                "-Werror",
                "-fsyntax-only",
                "-xc++",
                "-",
            ],
            input=block,
        )
    for block in blocks(page, "c"):
        strictly = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only"]
        run_ok(["cc", *strictly, f"-I{ROOT}/kernels", "-xc", "-"], input=block)
    for line in "".join(blocks(page, "text")).splitlines():
        assert line.strip(" .") in printed
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()
