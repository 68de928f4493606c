"""mxkit.h as a C programmer calls it: with half-filled structs, odd pointers and an export."""

import platform

import numpy as np
import pytest
from c_interface import Library
from models import save
from support import ROOT, run_ok

import mxkit

PROGRAM = """
#include <mxkit/mxkit.h>
#include <stdio.h>
#include <string.h>
%s
static float x[64], d[32], work[1 << 12], c = 100;
static uint8_t codes[32], scales[512] = {130};
static mxkit_tensor a = {{MXKIT_FP32, MXKIT_PER_TENSOR, 1, 32}, x};
static mxkit_tensor b = {{MXKIT_E4M3, MXKIT_MX, 1, 32}, codes, scales};
#define ODD(floats) (float*)((char*)(floats) + 1)
#define MULTIPLY(options, type, room) \\
  mxkit_matmul(MXKIT_MATMUL_KERNEL(fp32, any, stored), &a, &b, options, type, d, room, NULL)
#define WITH(...) MULTIPLY((&(mxkit_matmul_options){__VA_ARGS__}), MXKIT_FP32, work)
#define PACKED() \\
  mxkit_matmul(MXKIT_MATMUL_KERNEL(fp32, any, packed), &a, &b, NULL, MXKIT_FP32, d, work, NULL)
#define DEQUANTIZE() mxkit_dequantize(MXKIT_DEQUANTIZE_KERNEL(fp32), &b, d, 0, NULL)
int main(void) {
  mxkit_matmul_options o = MXKIT_MATMUL_DEFAULTS;
  for (int i = 0; i < 32; ++i) x[i] = 1, codes[i] = 0x38, d[i] = -1;
  %s;
  const mxkit_status status = %s;
  printf("%%d %%.9g", status == MXKIT_%s, d[0]);
}
"""
NVFP4 = "b.layout = (mxkit_layout){MXKIT_E2M1, MXKIT_NVFP4, 1, 32}; scales[0] = 0x40"
TILED = "b.layout.scaling = MXKIT_TILED; b.scales = NULL; b.tile_scales = &c"
UNNAMED = "b.layout = (mxkit_layout){.type = MXKIT_E4M3, .rows = 1, .columns = 32}"
UNWRITTEN = -1


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """A is 32 ones and B is 32 eights. It gives d[0], after a call that has this status."""
    folder = tmp_path_factory.mktemp("c")
    archive = Library("callers", ["matmul-fp32", "dequantize"]).archive

    def called(before, expression, status, head=""):
        source = PROGRAM % (head, before, expression, status)
        words = ["cc", "-std=c99", f"-I{ROOT}/kernels", "-xc", "-", "-xnone", archive, "-lm"]
        run_ok(words, input=source, cwd=folder)
        has_status, first = run_ok([folder / "a.out"]).split()
        assert has_status == "1"
        return np.float32(first)

    return called


@pytest.mark.parametrize(
    ("before", "expression", "status", "first"),
    [
        ("", "WITH(0)", "BAD_FACTOR", UNWRITTEN),
        ("", "WITH(.beta = 1, .c = &c, .scale_c = 1, .scale_d = 1)", "BAD_FACTOR", UNWRITTEN),
        ("", "WITH(.alpha = 1, .c = &c)", "BAD_FACTOR", UNWRITTEN),
        ("", "WITH(.alpha = 1, .beta = 1, .c = &c)", "OK", 356),
        ("o.alpha = 0, o.beta = 1, o.c = &c", "MULTIPLY(&o, MXKIT_FP32, work)", "OK", 100),
        ("o.scale_c = 0, o.beta = 1, o.c = &c", "MULTIPLY(&o, MXKIT_FP32, work)", "OK", 256),
        ("o.beta = 1, o.c = d", "MULTIPLY(&o, MXKIT_FP32, work)", "OK", 255),
        ("o.beta = 1, o.c = d", "MULTIPLY(&o, MXKIT_E4M3, work)", "BAD_OVERLAP", UNWRITTEN),
        (UNNAMED, "DEQUANTIZE()", "BAD_SCALING", UNWRITTEN),
        (UNNAMED, "WITH(.alpha = 1)", "BAD_SCALING", UNWRITTEN),
        (f"{UNNAMED}; b.scales = NULL", "DEQUANTIZE()", "OK", 1),
        (
            f"{UNNAMED}; b.scales = NULL; b.layout.storage = MXKIT_PACKED",
            "PACKED()",
            "BAD_SCALING",
            UNWRITTEN,
        ),
        ("a.scales = scales", "WITH(.alpha = 1)", "BAD_SCALING", UNWRITTEN),
        ("b.tile_scales = &c", "DEQUANTIZE()", "BAD_SCALING", UNWRITTEN),
        ("b.layout.tile_rows = 1", "DEQUANTIZE()", "BAD_SCALING", UNWRITTEN),
        (TILED, "WITH(.alpha = 1)", "OK", 3200),
        (f"{TILED}; b.tile_scales = ODD(x)", "WITH(.alpha = 1)", "BAD_OPTION", UNWRITTEN),
        ("a.layout.scaling = MXKIT_TILED", "WITH(.alpha = 1)", "BAD_OPTION", UNWRITTEN),
        ("b.amax = &c", "DEQUANTIZE()", "BAD_SCALING", UNWRITTEN),
        (f"{NVFP4}; codes[0] = 5; b.layout.block_size = 16", "DEQUANTIZE()", "OK", 6),
        (f"{NVFP4}; b.layout.block_size = 32", "DEQUANTIZE()", "BAD_BLOCK_SIZE", UNWRITTEN),
        ("", "WITH(.alpha = 1, .bias = ODD(x))", "BAD_OPTION", UNWRITTEN),
        ("", "WITH(.alpha = 1, .amax_d = ODD(d + 2))", "BAD_OPTION", UNWRITTEN),
        ("", "MULTIPLY(NULL, MXKIT_FP32, ODD(work))", "BAD_OPTION", UNWRITTEN),
        ("a.tensor_scale = ODD(x)", "WITH(.alpha = 1)", "BAD_OPTION", UNWRITTEN),
        (f"{NVFP4}; b.amax = ODD(x)", "DEQUANTIZE()", "BAD_OPTION", UNWRITTEN),
        ("b.data = memcpy(d + 24, codes, 32)", "DEQUANTIZE()", "BAD_OVERLAP", UNWRITTEN),
        ("b.tensor_scale = d + 31", "DEQUANTIZE()", "BAD_OVERLAP", UNWRITTEN),
        ("b.tensor_scale = work + 9", "WITH(.alpha = 1)", "BAD_OVERLAP", UNWRITTEN),
    ],
)
def test_a_call_is_right_or_refused(call, before, expression, status, first):
    assert call(before, expression, status) == first


def test_a_scale_of_d_that_is_left_out_is_1(call):
    expression = "MULTIPLY(&(mxkit_matmul_options){.alpha = 1}, MXKIT_E4M3, work)"
    assert call("", expression, "OK").view(np.uint32) & 0xFF == 0x78


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets MXCSR")
def test_flushing_subnormals_changes_no_byte(call):
    expression = "(_mm_setcsr(0x9FC0), o.stride = DEQUANTIZE(), _mm_setcsr(0x1F80), o.stride)"
    assert call("scales[0] = 0", expression, "OK", "#include <xmmintrin.h>") == 2.0**-127


BLOB = "__attribute__((aligned(4))) static uint8_t blob[WEIGHTS_BYTES];"
TILES = (
    "b.layout.tile_rows = e->tile_rows; b.layout.tile_columns = e->tile_columns;"
    "if (e->tile_scales) b.tile_scales = blob + e->tile_scales"
)
BY_HAND = (
    "b = (mxkit_tensor){{e->type, e->scaling, e->rows, e->columns, MXKIT_PACKED}};"
    "b.data = blob + e->offset; b.layout.block_size = e->block_size;"
    f"b.tensor_scale = &e->tensor_scale; {TILES}"
)


@pytest.mark.filterwarnings("ignore:.*kernels cannot run")
@pytest.mark.parametrize(
    "how", [BY_HAND, "b = mxkit_export_operand(blob, e)"], ids=["copied", "made"]
)
@pytest.mark.parametrize(
    ("options", "status", "first"),
    [
        ({"dtype": "e2m1"}, "OK", 96),
        ({"block_size": 64}, "OK", 96),
        ({"op": "nvfp4"}, "OK", 96),
        ({"op": "fp8-tiled", "tile": "0x0"}, "OK", 96),
        ({"op": "fp8-tiled", "tile": "1x0"}, "OK", 96),
        ({"op": "fp8-tiled", "tile": "2x32", "dtype": "int8"}, "OK", 96),
        ({"op": "fp8-tiled", "tile": "1x16"}, "BAD_BLOCK_SIZE", UNWRITTEN),
    ],
)
def test_an_exports_entry_is_an_operand(call, tmp_path, how, options, status, first):
    model = save(tmp_path / "m", {"w": np.full((4, 32), 3, np.float32)})
    export = mxkit.export(model, tmp_path / "out", jobs=1, **options)
    head = f'#include "{export.header}"\n{BLOB}'
    read = f'fread(blob, 1, sizeof blob, fopen("{export.blob}", "rb"))'
    before = f"{read}; const struct mxkit_export_tensor* e = weights_tensors; {how}"
    assert call(before, "PACKED()", status, head) == pytest.approx(first, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "more", "status"),
    [
        ("mxfp4.weight", "", "OK"),
        ("divided.weight", "", "OK"),
        ("tiled.weight", TILES, "OK"),
        ("tiled.weight", "", "BAD_OPTION"),
        ("mxfp4.weight", "b.layout.packed_layout = 1", "BAD_LAYOUT"),
    ],
)
def test_an_entry_of_format_version_1_is_an_operand(call, name, more, status):
    stored = ROOT / "tests/stored/export-1"
    head = f'#include "{stored}/weights_with_operand.h"\n{BLOB}'
    before = (
        f'fread(blob, 1, sizeof blob, fopen("{stored}/weights.bin", "rb"));'
        f'const struct mxkit_export_tensor* e = weights_find("{name}");'
        f"b = mxkit_export_operand(blob, e); a.layout.columns = 64; {more}"
    )
    first = np.load(stored / "values.npz")[name][0, :32].sum() if status == "OK" else UNWRITTEN
    assert call(before, "PACKED()", status, head) == pytest.approx(first, rel=1e-5)
