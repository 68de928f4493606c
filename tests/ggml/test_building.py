"""Building the back end, and its check of the CPU. Neither needs ggml."""

import pytest
from support import RISCV_CXX, ROOT, qemu, run, run_ok

from mxkit._run.host import is_x86_64

ASKING = """#include <cstdio>
#include "examples/ggml/cpu.hpp"
int main() {
  const char* lacking = mxkit::ggml::what_the_cpu_lacks();
  struct sigaction now{};
  sigaction(SIGILL, nullptr, &now);
  std::puts(lacking != nullptr ? lacking : "nothing");
  return now.sa_handler == SIG_DFL ? 0 : 1;
}"""


def asking_program(tmp_path, *compiler):
    program = tmp_path / "ask"
    run_ok([*compiler, "-O2", "-static", f"-I{ROOT}", "-xc++", "-", "-o", program], input=ASKING)
    return program


def test_a_risc_v_core_needs_vectors(tmp_path):
    program = asking_program(tmp_path, *RISCV_CXX, "-march=rv64gc", "-fuse-ld=lld")
    assert run_ok([*qemu(), program]) == "nothing\n"
    assert "RVV 1.0" in run_ok(["qemu-riscv64", "-cpu", "rv64,v=false", program])


@pytest.mark.skipif(not is_x86_64(), reason="g++ builds for another machine")
def test_an_x86_core_needs_avx2(tmp_path):
    program = asking_program(tmp_path, "g++", "-march=x86-64")
    assert run_ok(["qemu-x86_64", "-cpu", "Haswell", program]) == "nothing\n"
    for cpu in ("IvyBridge", "Haswell,-fma"):
        assert "AVX2" in run_ok(["qemu-x86_64", "-cpu", cpu, program])


@pytest.mark.parametrize(("header", "reason"), [(None, "is no source tree"), ("", "is too old")])
def test_a_folder_that_will_not_do_is_refused(tmp_path, header, reason):
    tree = tmp_path / "my llama.cpp"
    (tree / "ggml/src").mkdir(parents=True)
    if header is not None:
        (tree / "ggml/src/ggml-backend-impl.h").write_text(header)
    finished = run(["make", "-C", ROOT, "ggml-backend", f"GGML_DIR={tree}"])
    assert finished.returncode != 0 and reason in finished.stderr and str(tree) in finished.stderr
