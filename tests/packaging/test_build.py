"""Make, compile.all, and what the headers ask of a toolchain."""

import platform
import re
import shutil

import pytest
from support import RISCV_CXX, ROOT, SMALL_TYPE, copy_checkout, in_sweep, llvm_tool, run, run_ok

from mxkit._gen.registry import BUILT_IN
from mxkit._run.kernel_types import kernel_types


@pytest.fixture
def tree(tmp_path):
    """A checkout with three TYPEs."""
    tree = copy_checkout(tmp_path / "a tree")
    table = tree / "drivers/types.mk"
    table.write_text(
        "".join(
            re.findall(
                r"(?m)^(?:TAIL_CUBLAS_FP8|DEQUANTIZE_NVFP4|FP8_CAST)\.row.*\n", table.read_text()
            )
        )
    )
    return tree


def test_one_table_feeds_make_and_the_runner():
    assert run_ok(["make", "types"], cwd=ROOT).split() == sorted(kernel_types())
    drivers = {path.stem.replace("_", "-") for path in (ROOT / "drivers/ops").glob("*.cpp")}
    assert drivers == {operator.name for operator in BUILT_IN if operator.in_tree}
    assert drivers == {kind.operator_name for kind in kernel_types().values()}


def test_res_check_runs_the_named_shape_on_four_pes():
    finished = run(
        ["make", f"TYPE={SMALL_TYPE}_4PE", "res_check=on", "PM=5", "PN=70", "VLEN=512"], cwd=ROOT
    )
    assert (
        finished.returncode == 0 and "4 PE" in finished.stdout and "--shape 5x70" in finished.stderr
    )
    assert "unknown TYPE" in run(["make", "TYPE=NO_SUCH"], cwd=ROOT).stderr


def test_a_changed_flag_or_header_rebuilds_what_it_affects(tree):
    def rebuilt(*variables):
        finished = run(["make", "TYPE=FP8_CAST", *variables], cwd=tree)
        assert finished.stdout == f"{tree}/build/user/FP8_CAST.elf\n", finished.stderr
        return re.findall(r"(?:CXX|LINK) \S*/(\S+)", finished.stderr)

    assert rebuilt()
    assert rebuilt() == []
    assert rebuilt("CXXFLAGS=-DNOTE='\"a b\"'") == ["FP8_CAST.o", "FP8_CAST.elf"] == rebuilt()
    (tree / "kernels/mxkit/nvfp4_quantize.hpp").touch()
    assert rebuilt() == []
    (tree / "kernels/mxkit/detail/rvv/encode.hpp").touch()
    assert rebuilt() == ["FP8_CAST.o", "FP8_CAST.elf"]


def test_another_board_and_an_embedded_profile_build_and_run(cli, tree):
    shutil.copytree(tree / "drivers/platform/baremetal", tree / "board")
    (tree / "board/hello.cpp").write_text(
        '#include "board.hpp"\nint hello = (mxkit::platform::print("my board"), 0);\n'
    )
    elf = run_ok(
        [
            "make",
            f"TYPE={SMALL_TYPE}",
            "PLATFORM=baremetal",
            "BOARD_DIR=board",
            "MARCH=rv64gc_zve32f",
        ],
        cwd=tree,
    ).strip()
    cli("gen --shape 9x70 --algo cublas -o case", expect=0)
    cli("exec case --platform baremetal --pe 2", ["--elf", elf], expect=0)
    cli("compare case", expect=0)
    cli("gen --shape 9x70 -o case", expect=0)
    assert "my board" in cli("exec case --platform baremetal", ["--elf", elf], expect=2).err


def test_compile_all_names_each_failure_even_when_the_last_build_works(tree):
    for name in ("dequantize", "fp8_cast"):
        (tree / f"drivers/ops/{name}.cpp").write_text("#error broken\n")
    finished = run([tree / "compile.all"])
    assert finished.returncode == 1
    assert re.findall("FAILED: (.*)", finished.stderr) == [
        f"{name} ({platform})"
        for platform in ("user", "baremetal")
        for name in ("DEQUANTIZE_NVFP4", "FP8_CAST")
    ]
    assert (tree / "build/baremetal/TAIL_CUBLAS_FP8.elf").exists()


@pytest.mark.parametrize(
    ("arguments", "value", "message"),
    [
        ("Format::e2m1, Rule::cublas", "float", "Rule::cublas takes e4m3 or e5m2"),
        ("Format::e4m3, Rule::dynamic_range", "float", "Rule::dynamic_range takes e2m1"),
        (
            "Format::e4m3, Rule::ocp, Round::floor",
            "float",
            "4-bit formats also take away and floor",
        ),
        ("Format::e4m3, Rule{6}", "float", "there is no such Format or Rule"),
        ("Format::e4m3", "double", "the input must be"),
    ],
)
def test_an_illegal_pairing_fails_to_compile_readably(arguments, value, message):
    source = (
        f'#include "mxkit/mx_quantize.hpp"\nusing namespace mxkit;\nauto f({value}* v) '
        f"{{ return mx_quantize_tail<{arguments}>(v, nullptr, nullptr, {{}}); }}"
    )
    errors = run([*RISCV_CXX, "-march=rv64gcv", "-fsyntax-only", "-xc++", "-"], input=source).stderr
    assert message in re.search("error: .*", errors)[0]


@pytest.mark.parametrize("march", ["rv64gc", "rv64gcv"])
@pytest.mark.parametrize("driver", ["nvfp4", "dequantize", "matmul", "fp8_cast"])
def test_unsafe_math_flags_reach_no_arithmetic(march, driver):
    """In LLVM's IR, an instruction's liberties come between its name and its type."""
    flags = ["-ffast-math", "-fno-finite-math-only", f"-march={march}", f"-I{ROOT}/drivers"]
    flags.append("-DMXKIT_TYPE_operands=mixed")
    code = run_ok(
        [*RISCV_CXX, *flags, "-S", "-emit-llvm", "-o-", ROOT / f"drivers/ops/{driver}.cpp"]
    )
    assert set(re.findall(r"= f(?:add|sub|mul|div) (\w+)", code)) == {"float"}


def test_clang_refuses_finite_math():
    words = ["-ffinite-math-only", "-fsyntax-only", ROOT / "kernels/mxkit/detail/float_mode.hpp"]
    assert "changes result bytes" in run([*RISCV_CXX, *words]).stderr


def test_gcc_refuses_unsafe_math():
    words = [
        "g++",
        "-freciprocal-math",
        "-fsyntax-only",
        ROOT / "kernels/mxkit/detail/float_mode.hpp",
    ]
    assert "changes result bytes" in run(words).stderr


@pytest.mark.parametrize("march", ["rv64gcv", in_sweep("rv64imafc_zve32f")])
def test_kernels_need_no_library_and_little_stack(march):
    """No heap, exceptions, RTTI, libm or writable globals; most under 4 KiB of stack."""
    most_kib = {"dual-bf16-e4m3": 5, "nvfp4-rotated": 8}
    lines = run_ok([ROOT / "benchmarks/footprint", march]).splitlines()[1:]
    assert len(lines) >= 9
    for line in lines:
        name, code, data, stack, *needs = line.split()
        assert int(code) > 1000 and int(data) == 0 and int(stack) > 0, line
        assert int(stack) < 1024 * most_kib.get(name, 4), line
        assert set(needs) <= {"memcpy", "memset"}, line


def test_a_long_build_reports_its_progress(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MXKIT_BUILD_DIR", str(tmp_path / "fresh"))
    assert (
        "built 1 of 1" in cli("run --type PACK --shape 2x32 --pe 1 --work-dir cases", expect=0).err
    )


def test_the_inline_assembly_leaves_no_symbol_behind(tmp_path):
    source = """#include <mxkit/matmul.hpp>
    using namespace mxkit;
    extern int waits;
    Status product(const QuantizedView& a, const PackedView& b, float* d, float* work) {
      ++waits;
      constexpr FixedScheme of_a{Scaling::mx, Format::int8}, of_b{Scaling::mx, Format::e2m1};
      return matmul<of_a, of_b>(a, b, {}, nullptr, d, nullptr, work);
    }"""
    words = [*RISCV_CXX, "-march=rv64gcv", "-O2", "-c", "-xc++", "-", "-o", "product.o"]
    run_ok(words, input=source, cwd=tmp_path)
    symbols = run_ok([llvm_tool("nm"), "product.o"], cwd=tmp_path)
    assert re.search(r"(?m) U waits$", symbols) and not re.search(r"(?mi)^\w+ a (?!\.L)", symbols)
    headers = "".join(path.read_text() for path in (ROOT / "kernels").rglob("*.hpp"))
    assert not re.search(r"\.(set|equ) (?!\.L)", headers)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets MXCSR")
@pytest.mark.parametrize("as_cpu", ["", "#undef __x86_64__"], ids=["x86-64", "any other"])
def test_a_caller_that_flushes_subnormals_gets_the_same_bytes(tmp_path, as_cpu):
    source = f"""#include <xmmintrin.h>
    #include <bit>
    #include <cfenv>
    #include <concepts>
    #include <cstdint>
    #include <optional>
    #include <utility>
    {as_cpu}
    #include <mxkit/dequantize.hpp>
    int main() {{
      const std::uint8_t code = 0x38, scales[2] = {{}};
      float value = 0;
      const unsigned flushing = _mm_getcsr() | 0x8040;
      _mm_setcsr(flushing);
      const auto status = mxkit::mx_dequantize<mxkit::Format::e4m3>(
          &code, scales, &value, mxkit::MatrixShape{{1, 1}});
      return status != mxkit::Status::ok || std::bit_cast<std::uint32_t>(value) != 0x400000 ||
             (_mm_getcsr() & ~0x3FU) != (flushing & ~0x3FU);
    }}"""
    run_ok(["g++", "-std=c++20", f"-I{ROOT}/kernels", "-xc++", "-"], input=source, cwd=tmp_path)
    run_ok([tmp_path / "a.out"])
