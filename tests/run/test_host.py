"""`--platform host`: the AVX2 back end, and the runtime's checks without an emulator."""

import pytest
from support import ROOT, SMALL_TYPE, llvm_tool, run_ok

import mxkit
from mxkit._run.build import Builder
from mxkit._run.host import has_avx2
from mxkit._run.kernel_types import kernel_types
from mxkit._run.machine import Machine

pytestmark = pytest.mark.skipif(not has_avx2(), reason="this CPU lacks AVX2")

DRIVER = """#include <cfenv>
#include "mxkit/driver_arguments.hpp"
#include "mxkit/mx_quantize.hpp"
void mxkit::driver::run_case() {
  const MatrixShape shape{2, 64};
  const Bf16* values = input<Bf16>(128);
  std::uint8_t* codes = output(128);
  std::uint8_t* scales = output(4, "scale");
  launch([&](Pe pe) {
    FAULT;
    return mx_quantize_tail<Format::e4m3>(values, codes, scales, shape, {}, pe);
  });
}
"""


def host_elf(name, **options):
    return Builder.of(Machine.parse({"platform": "host", **options})).build(name)


def test_the_whole_suite_passes():
    report = mxkit.run(platform="host")
    assert report, report.text()
    assert {(run.type, run.pe, run.vlen) for run in report.runs} == {
        (name, pe, None) for name in kernel_types() for pe in (1, 3, 4)
    }


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        (SMALL_TYPE, "vcvtps2dq"),
        ("FP8_TILED", "vdivps"),
        ("DEQUANTIZE_NVFP4", "vpsrlvd"),
        ("PACK", "vpunpckhbw"),
        ("MATMUL_GROUPED", "vpmaddubsw"),
    ],
)
def test_the_programs_have_the_avx2_kernels(name, instruction):
    assert instruction in run_ok([llvm_tool("objdump"), "-d", host_elf(name)])


def test_the_scalar_back_end_runs_on_any_x86_64():
    assert mxkit.run(platform="host", backend="scalar", type=SMALL_TYPE, shape=(3, 70))
    assert "ymm" not in run_ok([llvm_tool("objdump"), "-d", host_elf(SMALL_TYPE, backend="scalar")])


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("", None),
        ("static_cast<volatile std::uint8_t*>(codes)[128] = 0", "past the end of output.bin"),
        ("*static_cast<volatile int*>(nullptr) = 0", "mine.cpp:10"),
        ("std::fesetround(FE_TONEAREST)", "did not restore frm"),
        ("if (pe.index == 1) codes[0] = 1", "fault"),
    ],
)
def test_the_runtime_checks_a_driver_of_your_own(tmp_path, fault, finding):
    (tmp_path / "mine.cpp").write_text(DRIVER.replace("FAULT", fault))
    make = ["make", "-s", "-j2", "-f", ROOT / "Makefile.common", "PROGRAMS=mine", "PLATFORM=host"]
    elf = tmp_path / run_ok(make, cwd=tmp_path).strip()
    case = {"dtype": "e4m3", "in_dtype": "bf16", "shape": (2, 64), "pattern": "normal"}
    case |= {"block_size": 32, "scale_layout": "compact", "nan_fill": "nan"}
    report = mxkit.run(platform="host", elf=elf, type="TAIL_OCP_FP8", pe=2, **case)
    assert report.passed == (finding is None) and (finding or "") in report.text(), report.text()


@pytest.mark.parametrize("verb", ["run", "exec case"])
@pytest.mark.parametrize("option", ["--vlen 512", "--march rv64gcv", "--qemu x", "--other-vl"])
def test_an_option_for_risc_v_is_refused(cli, verb, option):
    cli("gen --shape 1x32 -o case", expect=0)
    refusal = cli(verb, "--platform host", option, expect=2).err
    assert f"{option.split()[0]} is for RISC-V" in refusal


def test_an_elf_for_another_machine_is_refused(cli):
    cli("gen --shape 1x32 -o case", expect=0)
    for_risc_v = Builder().build(SMALL_TYPE)
    assert (
        "not an ELF for x86-64" in cli("exec case --platform host --elf", for_risc_v, expect=2).err
    )
    assert "not an ELF for RISC-V" in cli("exec case --elf", host_elf(SMALL_TYPE), expect=2).err


def test_a_cpu_without_avx2_is_told_of_the_scalar_back_end(cli, monkeypatch):
    monkeypatch.setattr("mxkit._run.machine.has_avx2", lambda: False)
    assert "--backend scalar" in cli("run --platform host", expect=2).err


def test_bench_gives_nanoseconds(cli):
    report = mxkit.bench(platform="host", type=SMALL_TYPE)
    for result in report.results:
        costs = result["cores"]["measured"]
        assert set(costs) == {"kernel", "scalar", "floor"}
        assert all(each["nanoseconds"] > 0 and not each["emulated"] for each in costs.values())
    assert report.results and "from the timer" in report.text()
    assert "--profile" in cli("bench --platform host --profile", expect=2).err
