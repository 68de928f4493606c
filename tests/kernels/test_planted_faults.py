"""One-line faults in the real kernels, each of which the default cases must catch."""

import sys

import pytest
from support import ROOT, in_sweep

sys.path.append(str(ROOT / "tests/mutants"))
import main as mutants
import programs
from mutations import Kind, mutations

SPAN_AMAX = ("rvv/amax.hpp", "for_each_step(count, step,", "for_each_step(count - 1, step,")
FAULTS = [
    ("NVFP4", *SPAN_AMAX),
    ("FP8_CAST", *SPAN_AMAX),
    ("NVFP4", "nvfp4/rvv_philox.hpp", "static_cast<uint32_t>(seed >> 32)", "0U"),
    ("NVFP4", "nvfp4/loop.hpp", "* (1 / largest_value<Format::e2m1>)", "/ 6"),
    ("NVFP4", "nvfp4/rvv_scales.hpp", "fmul(scales,", "fmul(__riscv_vfmax(scales, 0x1p-6F, vl),"),
    ("NVFP4", "nvfp4/rvv_scales.hpp", "just_past, bits, bits, nudge", "just_past, bits, bits, 0"),
    ("NVFP4", "nvfp4/rvv_scales.hpp", "just_short, bits, bits, nudge", "just_short, bits, bits, 0"),
    (
        "FP8_CAST",
        "rvv/quotients.hpp",
        "return fmul_add(rough, divisor.reciprocal,",
        "return fmul_add(rough, 0.0F,",
    ),
    ("FP8_CAST", "fp8/loop.hpp", "row * rows.value_stride", "row * rows.columns"),
    ("FP8_CAST", "float_mode.hpp", '"fsrmi %0, 0"', '"frrm %0"'),
    (
        "MATMUL_FP8",
        "matmul/rvv.hpp",
        "fadd(result, fmul(load_values<m2>(epilogue.c + at, 1, vl), epilogue.c_factor, vl), vl)",
        "fmul_add(result, epilogue.c_factor, load_values<m2>(epilogue.c + at, 1, vl), vl)",
    ),
    (
        "MATMUL_MX",
        "matmul/rvv/float_tile.hpp",
        r"vfmul.vf v4, v0, ft\row; vfmul.vv \sum, \sum, v4;",
        r"vfmul.vf \sum, \sum, ft\row; vfmul.vv \sum, \sum, v0;",
    ),
    (
        "MATMUL_FP8",
        "matmul/call.hpp",
        "(options.alpha * tensor_scale_of(a)) * tensor_scale_of(b)",
        "options.alpha * (tensor_scale_of(a) * tensor_scale_of(b))",
    ),
]
MODERATE = "matmul/rvv/scales.hpp"
MATMUL, SIDES = "matmul/loop.hpp", "matmul/sides.hpp"
IN_THIN_PLACES = [
    # A PE count that is no power of two.
    ("PACK", "partition.hpp", "count / pe.count;", "count >> __builtin_ctz(pe.count);"),
    # Fields of a view.
    ("MATMUL_MX", "scale_map.hpp", "(padded_blocks_ / 4))", "ceil_div(blocks_, 4))"),
    ("DEQUANTIZE_MX", "scale_map.hpp", "(padded_blocks_ / 4))", "ceil_div(blocks_, 4))"),
    ("MATMUL_MX", "scale_map.hpp", "((block / 2) * post_stride_)", "((block / 2) * post_)"),
    ("PACK", "scale_map.hpp", "((block / 2) * post_stride_)", "((block / 2) * post_)"),
    ("DEQUANTIZE_MX", "scale_map.hpp", "line / post_ * post_stride_", "line / post_ * post_"),
    (
        "MATMUL_MX",
        "operands.hpp",
        "return operand.tensor_scale;",
        "return scheme_of(operand).scaling == Scaling::mx ? 1 : operand.tensor_scale;",
    ),
    ("MATMUL_NVFP4", "operands.hpp", "if (operand.amax != 0)", "if (false)"),
    (
        "DEQUANTIZE_MX",
        "dequantize/loop.hpp",
        "{{view.tensor_scale, 1}}",
        "{{S == Scaling::mx ? 1 : view.tensor_scale, 1}}",
    ),
    ("DEQUANTIZE_MX", "dequantize/rvv_spans.hpp", "in_order[0] == 1", "in_order[1] == 1"),
    ("DEQUANTIZE_MX", "dequantize/rvv_spans.hpp", "if (pays && (!by", "if (pays || (!by"),
    # Offsets and counters past 16 or 20 bits.
    ("MATMUL_FP8", "matmul/call.hpp", ".stride = greater(", ".stride = 0xFFF & greater("),
    (
        "MATMUL_NVFP4",
        SIDES,
        "map.along_line(column, block)",
        "map.along_line(column, block % 256)",
    ),
    (
        "MATMUL_INT8",
        MATMUL,
        "{band.begin + panel.rows.begin,",
        "{(band.begin + panel.rows.begin) % 65536,",
    ),
    (
        "NONTAIL_OCP_FP4",
        "mx/loop.hpp",
        "(strip.first_row * shape.value_stride)",
        "(strip.first_row * shape.value_stride % 65536)",
    ),
    (
        "TAIL_OCP_FP4",
        "mx/loop.hpp",
        "(row * shape.value_stride)",
        "(row * shape.value_stride % (1 << 20))",
    ),
    (
        "NVFP4",
        "nvfp4/rvv_philox.hpp",
        "splat(static_cast<uint32_t>(counter + first),",
        "splat(static_cast<uint16_t>(counter + first),",
    ),
    ("PACK", "pack/loop.hpp", "column = panel * panel_width", "column = panel % 256 * panel_width"),
    (
        "DEQUANTIZE_NVFP4",
        "dequantize/loop.hpp",
        "(row * shape.value_stride) + first",
        "(row * shape.value_stride % (1 << 20)) + first",
    ),
    (
        "FP8_CAST",
        "fp8/rvv.hpp",
        "(values + first, length, divisor,",
        "(values + (first % (1 << 20)), length, divisor,",
    ),
    # Two rare things together.
    ("MATMUL_MX", MATMUL, "|| group.begin != 0 ||", "||"),
    ("MATMUL_MX", MATMUL, "totals += count * sums_a_row(sizes_)", "totals += count * panel_width"),
    (
        "TAIL_OCP_FP4",
        "short_rows.hpp",
        "each < rows;",
        "each < rows && row + each + 1 != shape.rows;",
    ),
    ("DEQUANTIZE_MX", "scale_map.hpp", "_ == blocks_ ? bytes()", "_ != blocks_ ? bytes()"),
    ("TAIL_OCP_FP4", "scale_map.hpp", "ceil_div(count - done,", "ceil_div(count + done,"),
    ("TAIL_OCP_FP4", "scale_map.hpp", "done + (lines * blocks)", "done - (lines * blocks)"),
    ("NONTAIL_OCP_FP4", "scale_map.hpp", "((line / 128) *", "((line / 127) *"),
    ("MATMUL_PACKED", SIDES, "block_ != 0 && block_ ==", "block_ != 0 || block_ =="),
    (
        "MATMUL_FP8",
        "rvv/encode.hpp",
        "__riscv_vmfne(values, values, vl)",
        "__riscv_vmfne(fmul(values, 0.0F, vl), 0.0F, vl)",
    ),
    ("FP8_CAST", "fp8/loop.hpp", "uint32_t mine = 0;", "uint32_t mine = 1;"),
    # Each side of a shortcut's guard.
    ("MATMUL_MX", MODERATE, "moderate_exponent = 50", "moderate_exponent = 64"),
    ("MATMUL_MX", MODERATE, "2 * moderate_exponent, vl", "3 * moderate_exponent, vl"),
    (
        "MATMUL_MX",
        MODERATE,
        "power_of_two(moderate_exponent)",
        "power_of_two(2 * moderate_exponent)",
    ),
    (
        "MATMUL_MX",
        MODERATE,
        "power_of_two(-moderate_exponent)",
        "power_of_two(-2 * moderate_exponent)",
    ),
    (
        "MATMUL_MIXED",
        MODERATE,
        "a_scale_type == ScaleType::e4m3",
        "b_scale_type == ScaleType::e4m3",
    ),
    (
        "MATMUL_MIXED",
        MODERATE,
        "a_scale_type == ScaleType::floats",
        "a_scale_type == ScaleType::none",
    ),
    ("MATMUL_MIXED", "matmul/rvv/dispatch.hpp", "Length == span_unit || Digits == 1", "true"),
    ("FP8_CAST", "rvv/quotients.hpp", "lowest_moderate = 0x1p-64F", "lowest_moderate = 0x1p-121F"),
    ("FP8_CAST", "rvv/quotients.hpp", "&& scale <= highest_moderate", ""),
    ("DEQUANTIZE_TILED", "dequantize/loop.hpp", " || first != kept_column", ""),
    ("DEQUANTIZE_TILED", "dequantize/loop.hpp", " && grid.stride == grid.across", ""),
    ("DEQUANTIZE_TILED", "dequantize/loop.hpp", "round_up(row + 1, ", "row + ("),
    ("DEQUANTIZE_TILED", "dequantize/rvv.hpp", "/ each) + 1", "/ each)"),
    ("DEQUANTIZE_MX", "dequantize/rvv_decoders.hpp", "least_normal / 4", "least_normal / 8"),
    ("DEQUANTIZE_NVFP4", "dequantize/rvv_spans.hpp", "(2 * index) + 1", "(2 * index)"),
]


# Each needs a build, so `make test` takes only some.
@pytest.mark.parametrize(
    ("kind", "file", "right", "wrong"),
    [each if at % 4 == 1 else in_sweep(*each) for at, each in enumerate(FAULTS)]
    + [each if at % 9 == 0 else in_sweep(*each) for at, each in enumerate(IN_THIN_PLACES)],
)
def test_the_default_cases_catch(kind, file, right, wrong, tmp_path, monkeypatch):
    for name in ("BUILD_DIR", "CXXFLAGS", "LDFLAGS"):
        monkeypatch.setenv(f"MXKIT_{name}", "")
    file, program = f"mxkit/detail/{file}", programs.Program((kind,), 0)
    lines = enumerate((programs.KERNELS / file).read_text().splitlines(), 1)
    ((number, line),) = [(number, line) for number, line in lines if right in line]
    elf = programs.build(
        program, programs.Mutant(kind, file, number, Kind.OPERATOR, line.replace(right, wrong))
    )
    assert elf is not None, "it does not compile"
    assert not mutants.passes(elf, mutants.default_runs(program, tmp_path))


def test_every_kind_of_mutation_is_made():
    line = "if (a < 2) sync(); x = fadd(y, fmul(z, w, vl), vl) + narrow<ties_even>(x);  // a + b"
    assert {kind for kind, _ in mutations(line)} == set(Kind)
    assert all("//" not in changed for _, changed in mutations(line))


def test_the_lines_of_inline_assembly_are_mutated(monkeypatch):
    for name in ("BUILD_DIR", "CXXFLAGS", "LDFLAGS"):
        monkeypatch.setenv(f"MXKIT_{name}", "")
    changed = [each.becomes for each in programs.candidates(programs.Program(("FP8_DOT",), 0))]
    assert any("vfmadd.vf" in line for line in changed)
    assert not any("vwmaccu.vx" in line for line in changed), "it has no integer loop"
