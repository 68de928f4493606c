"""The paths that only a build with an extension has."""

import pytest
from support import in_sweep, llvm_tool, run_ok

from mxkit._run.build import Builder

# Each TYPE that converts fp16 in a way of its own, and the options that reach that conversion.
CONVERTING = {
    "NVFP4": "--in-dtype fp16",
    "TAIL_OCP_FP8": "--in-dtype fp16",
    "DEQUANTIZE_MX": "--out-dtype fp16",
    "MATMUL_MIXED": "--a-dtype fp16 --out-dtype fp16",
}


def fp16_conversions(kind):
    listing = run_ok([llvm_tool("objdump"), "-d", "--mattr=+v", Builder().build(kind)])
    return listing.count("vfwcvt.f.f.v") + listing.count("vfncvt.f.f.w")


@pytest.mark.parametrize(
    ("kind", "suite"),
    [
        ("TAIL_OCP_FP8", "smoke"),
        ("DEQUANTIZE_MX", "smoke"),
        *(in_sweep(kind, "full") for kind in CONVERTING),
    ],
)
def test_fp16_by_zvfh(kind, suite, cli, request):
    assert fp16_conversions(kind) == 0
    request.getfixturevalue("with_zvfh")
    assert fp16_conversions(kind) > 0
    cli(f"run --type {kind} --suite {suite} -j 1 --work-dir cases", CONVERTING[kind], expect=0)
