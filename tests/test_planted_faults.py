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
    ("NVFP4", "rvv/philox.hpp", "static_cast<uint32_t>(seed >> 32)", "0U"),
    ("NVFP4", "walks/nvfp4_quantize.hpp", "* (1 / largest_value<Format::e2m1>)", "/ 6"),
    ("NVFP4", "rvv/nvfp4_scales.hpp", "fmul(scales,", "fmul(__riscv_vfmax(scales, 0x1p-6F, vl),"),
    ("NVFP4", "rvv/nvfp4_scales.hpp", "just_past, bits, bits, nudge", "just_past, bits, bits, 0"),
    ("NVFP4", "rvv/nvfp4_scales.hpp", "just_short, bits, bits, nudge", "just_short, bits, bits, 0"),
    ("FP8_CAST", "rvv/fp8_cast.hpp", "view<uint32_t>(quotients)", "view<uint32_t>(rough)"),
    ("FP8_CAST", "walks/fp8_cast.hpp", "row * rows.value_stride", "row * rows.columns"),
    ("FP8_CAST", "float_mode.hpp", '"fsrmi %0, 0"', '"frrm %0"'),
    (
        "MATMUL_FP8",
        "rvv/epilogue.hpp",
        "fadd(result, fmul(load_values<m2>(epilogue.c + at, 1, vl), epilogue.c_factor, vl), vl)",
        "fmul_add(result, epilogue.c_factor, load_values<m2>(epilogue.c + at, 1, vl), vl)",
    ),
    (
        "MATMUL_MX",
        "rvv/float_tile.hpp",
        r"vfmul.vf v4, v0, ft\row; vfmul.vv \sum, \sum, v4;",
        r"vfmul.vf \sum, \sum, ft\row; vfmul.vv \sum, \sum, v0;",
    ),
    (
        "MATMUL_FP8",
        "walks/matmul.hpp",
        "(options.alpha * tensor_scale_of(a)) * tensor_scale_of(b)",
        "options.alpha * (tensor_scale_of(a) * tensor_scale_of(b))",
    ),
]


# Each needs a build, so `make test` takes every fourth.
@pytest.mark.parametrize(
    ("kind", "file", "right", "wrong"),
    [each if at % 4 == 1 else in_sweep(*each) for at, each in enumerate(FAULTS)],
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
