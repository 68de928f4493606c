"""Cores other than rv64gcv. `make test-toolchains` runs every TYPE on them."""

import json
import re

import pytest
from support import RISCV_CXX, ROOT, SMALL_TYPE, in_sweep, run, run_ok

import mxkit
from mxkit._run.build import Builder
from mxkit._run.execute import command_for
from mxkit._run.kernel_types import kernel_types
from mxkit._run.machine import Machine, Platform
from mxkit._run.profile import Profile
from mxkit._run.protocol import elf_arguments
from mxkit._run.qemu import offers_other_vl

SMALLEST = "rv32imafc_zve32x"


@pytest.mark.parametrize(
    ("march", "platform", "selection"),
    [
        (SMALLEST, "baremetal", f"--type {SMALL_TYPE} --in-dtype fp16"),
        ("rv32imafc_zve32f", "baremetal", "--type FP8_CAST --shard 1/4"),
        ("rv64gc_zve32x", "user", "--type NONTAIL_DYNAMIC_RANGE_FP4 --in-dtype bf16"),
        ("rv64gc_zve32x", "user", "--type DEQUANTIZE_NVFP4 --shard 1/3"),
        in_sweep(SMALLEST, "baremetal", "--op dequantize"),
        in_sweep("rv64gc_zve32x", "user", "--type MATMUL_INT8 --type MATMUL_PACKED"),
    ],
)
def test_an_embedded_core_gives_the_same_bytes(cli, monkeypatch, march, platform, selection):
    monkeypatch.setenv("MXKIT_MARCH", march)
    text = cli("run", selection, f"--platform {platform} --pe 3 -j 1 --json", expect=0).out
    assert {each["vlen"] for each in json.loads(text)["runs"]} >= {64, 256}


def test_a_machine_must_suit_its_profile(cli):
    cli("gen --shape 9x70 --algo cublas -o case", expect=0)
    assert "promises a VLEN of 128" in cli("exec case --vlen 64 --march rv64gcv", expect=2).err
    assert "--platform baremetal" in cli(f"exec case --march {SMALLEST}", expect=2).err
    on_board = f"exec case --march {SMALLEST} --platform baremetal"
    assert "does not fit 32 bits" in cli(on_board, "--memory 4096", expect=2).err
    assert "an ISA string" in cli("exec case --march x86", expect=2).err
    assert "at most 1024" in cli(on_board, "--vlen 2048", expect=2).err
    assert Machine.parse({"march": "rv64gcv_zvl512b"}).vlen == 512
    assert Profile.parse("rv64i_m_a_f_d_c_v") == Profile.parse("rv64gcv")
    assert Profile.parse("rv64gc_zve32f_zve64x").has_vector_floats
    assert Machine(vlen=64).profile == Profile(64, "zve32f", 64, ())
    assert Profile.parse("rv32imac_zve64x_zvl256b_zbb") == Profile(32, "zve64x", 256, ("zbb",))


@pytest.mark.parametrize(
    ("rows", "columns"), [(1 << 32, 32), ((1 << 32) + 2, 32), (1 << 16, 1 << 16), (1 << 25, 32)]
)
def test_a_driver_refuses_sizes_that_do_not_fit_32_bits(cli, tmp_path, rows, columns):
    cli("gen --shape 2x32 --algo cublas -o case", expect=0)
    case = mxkit.Golden.load("case")._case
    machine = Machine(platform=Platform.BAREMETAL, march=SMALLEST)
    sizes = {"rows": rows, "columns": columns}
    arguments = [
        f"{key}={sizes.get(key, value)}"
        for key, value in (each.split("=") for each in elf_arguments(case, machine))
    ]
    elf = Builder.of(machine).build(SMALL_TYPE)
    finished = run(command_for(machine, elf, tmp_path / "case", arguments), cwd="case")
    assert finished.returncode == 2
    assert "too large to address in 32 bits" in finished.stdout + finished.stderr


def test_a_kernel_refuses_sizes_that_do_not_fit_32_bits():
    """Its check is a constant expression, so the compiler can answer for the core."""
    source = """#include "mxkit/mx_quantize.hpp"
    using namespace mxkit;
    constexpr float value = 0;
    constexpr Status with(size_t rows) {
      return detail::check_call(MatrixShape{rows, 65536}, Format::e4m3, Pe{}, "", &value);
    }
    static_assert(with(8191) == Status::ok && with(8192) == Status::bad_option);
    static_assert(with(65536) == Status::bad_option);"""
    run_ok([*compiler_for(SMALLEST, "ilp32f"), "-fsyntax-only", "-xc++", "-"], input=source)


@pytest.mark.parametrize(
    ("variables", "abi"),
    [
        ("MARCH=rv32i2p1_m2p0_a2p1_f2p2_c2p0_zve32x1p0", "ilp32f"),
        ("MARCH=rv64i_m_a_f_d_c_v", "lp64d"),
        ("MARCH=rv32imac_zicsr_zifencei_zve32x", "ilp32"),
        ("MARCH=rv32imafc_zve32x MABI=ilp32", "ilp32"),
    ],
)
def test_make_picks_the_abi(variables, abi):
    show = ["make", "-f", "Makefile.common", "--eval", "show: ; @echo $(MXKIT_FLAGS)", "show"]
    assert f"-mabi={abi}" in run_ok([*show, *variables.split()], cwd=ROOT).split()


def test_a_core_without_vectors_does_not_pass_for_one_with_them(cli, monkeypatch):
    monkeypatch.setattr(Builder, "build_types", lambda *_: {"PACK": mxkit.MxkitError("not built")})
    assert "only the scalar twins" in cli("run --type PACK --march rv64gc -j 1").err


def compiler_for(march, abi):
    return [*RISCV_CXX, f"-march={march}", f"-mabi={abi}", f"-I{ROOT}/drivers/platform/stubs"]


@pytest.mark.parametrize(("march", "has_floats"), [("rv64gc_zve32x", 0), ("rv64gc_zve32f", 1)])
def test_capabilities_say_what_uses_vectors(march, has_floats):
    source = f"""#include "mxkit/capabilities.hpp"
    using namespace mxkit;
    static_assert(uses_rvv && uses_rvv_floats == {has_floats});
    static_assert(vectorizes_matmul(Format::int8, Format::e2m1));
    static_assert(vectorizes_matmul(Format::e4m3, Format::e2m1) == {has_floats});"""
    run_ok([*compiler_for(march, "lp64d"), "-fsyntax-only", "-xc++", "-"], input=source)


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ("--type NONTAIL_DYNAMIC_RANGE_FP4 --in-dtype bf16", 2 * 64 * 1024),
        ("--type DEQUANTIZE_NVFP4 --out-dtype bf16", 64 * 1024),
        ("--type DEQUANTIZE_NVFP4 --out-dtype fp16", 5 * 64 * 1024),
        in_sweep("--type DEQUANTIZE_MX --out-dtype fp32 --axis 0", 2 * 64 * 1024),
        in_sweep("--type DEQUANTIZE_TILED --out-dtype bf16", 3 * 64 * 1024),
        in_sweep("--type TAIL_OCP_FP8 --in-dtype fp32", 3 * 64 * 1024),
        in_sweep("--type MATMUL_PACKED --shape 1x256x1024", 2 * 256 * 1024),
    ],
)
def test_without_vector_floats_the_work_is_still_in_vectors(cli, options, most):
    """The scalar twins take dozens of instructions an element, and ten a multiply-add."""
    cli("bench --march rv64gc_zve32x -j 1 --write-baseline counts.json", options, expect=0)
    with open("counts.json") as file:
        assert 0 < min(json.load(file)["instructions"].values()) < most


def test_probe_says_what_uses_vectors(cli, monkeypatch):
    kinds = {name: kernel_types()[name] for name in [SMALL_TYPE, "FP8_CAST", "DEQUANTIZE_TILED"]}
    monkeypatch.setattr("mxkit._run.probe.kernel_types", lambda: kinds)
    monkeypatch.setattr("mxkit._run.probe._serves", lambda *_: "not tried")
    monkeypatch.setattr(Builder, "build_types", lambda *_: dict.fromkeys(kinds))
    text = cli("probe --march rv64gc_zve32x", expect=0).out
    assert re.search(f"{SMALL_TYPE} .* all but rare blocks", text)
    assert re.search("DEQUANTIZE_TILED .* all but rare blocks", text)
    assert re.search("FP8_CAST .* none ", text) and re.search("VLEN 64 +yes .*elen=32", text)


def test_the_full_suite_catches_a_kernel_that_assumes_the_longest_vl(cli, faulty):
    elf = faulty("assumes_longest_vl")
    options = "--shape 4x88 --pattern normal --in-dtype bf16 --dtype e4m3 --algo ocp --pe 1 -j 1"
    cli("run --elf", elf, options, expect=0)
    if not offers_other_vl(Machine()):
        assert "QEMU 10 can" in cli("run --other-vl --elf", elf, options, expect=2).text
        pytest.skip("this QEMU cannot pick the other legal vl")
    text = cli("run --suite full --elf", elf, options, expect=1).out
    assert "depends on which legal vl" in text and "--other-vl" in text
