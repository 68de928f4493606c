"""Writing `vxrm` flushes the P670's pipeline, so no inner loop may do it."""

import re
from collections import Counter
from functools import cache

import pytest
from support import in_sweep, llvm_tool, run_ok

from mxkit._bench.measure import trace_case
from mxkit._gen.generate import generate
from mxkit._run.execute import find_elf
from mxkit._run.machine import Machine

ELEMENTS_FOR_EACH_WRITE = 256
"""At the P670's VLEN no step has more than 128 elements, and most have 16 or 32."""
TYPES = ("bf16", "fp16", "fp32")


@cache
def writers(elf):
    listing = run_ok([llvm_tool("objdump"), "-d", "--no-show-raw-insn", "--mattr=+v", elf])
    found = re.findall(r"\n *([0-9a-f]+):\s+csr\w+\s.*\b(?:vxrm|vcsr)\b", listing)
    return [int(address, 16) for address in found]


def writes_and_elements(words, march=None):
    """A product's elements are those of D."""
    given = dict(word.split("=") for word in words.split())
    case = generate({"shape": "32x512", "pattern": "normal"} | given)
    machine = Machine(march=march)
    elf = find_elf(case, machine)
    (trace,) = trace_case(case, elf, machine, "sifive-p670")
    executed = Counter(trace)
    counted = case.golden if given.get("op") in ("matmul", "dequantize") else case.inputs
    return sum(executed[address] for address in writers(elf)), counted["data"].bits.size


def test_the_writes_of_a_kernel_that_rounds_are_seen():
    assert writes_and_elements("dtype=e4m3 algo=cublas in-dtype=fp32")[0] >= 2


@pytest.mark.parametrize(
    "words",
    [
        *(f"dtype=e4m3 algo=cublas in-dtype={each}" for each in TYPES),
        "dtype=e4m3 algo=cublas in-dtype=fp32 axis=0",
        "dtype=e4m3 algo=cublas in-dtype=fp32 pattern=nonfinite",
        "dtype=e2m1 algo=ocp in-dtype=fp32 round=away",
        "dtype=e2m1 algo=ocp in-dtype=fp16 round=floor",
        "dtype=int8 algo=ocp in-dtype=fp32",
        *(f"op=nvfp4 in-dtype={each} amax=4.5 outputs=rowwise" for each in ("bf16", "fp32")),
        *(f"op=nvfp4 in-dtype={each} amax=4.5 outputs=columnwise" for each in ("bf16", "fp32")),
        *(f"op=fp8-cast in-dtype={each}" for each in TYPES),
        "op=fp8-cast history-peak=1e-20",
        "op=fp8-tiled",
        "op=fp8-tiled tile=1x32 in-dtype=fp32 scale-dtype=bf16",
        "op=fp8-tiled tile=1x32 dtype=int8 scale-dtype=fp16",
        "op=fp8-tiled tile=0x1",
        *(f"op=dequantize scaling=mx dtype=e4m3 out-dtype={each}" for each in TYPES[:2]),
        "op=dequantize scaling=mx dtype=e4m3 axis=0",
        "op=dequantize scaling=mx dtype=int8",
        *(f"op=dequantize scaling=nvfp4 out-dtype={each}" for each in TYPES[:2]),
        "op=dequantize scaling=tiled tile=1x128",
    ],
)
def test_no_step_writes_vxrm(words):
    writes, elements = writes_and_elements(words)
    assert writes * ELEMENTS_FOR_EACH_WRITE <= elements


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "e4m3"])
def test_no_row_of_a_product_writes_vxrm(dtype):
    """A step is at most one row of a panel of 32 columns."""
    words = f"op=matmul scaling=tensor shape=64x64x32 out-dtype={dtype}"
    writes, elements = writes_and_elements(words)
    assert writes * 2 * 32 <= elements


@pytest.mark.parametrize("dtype", ["fp16", in_sweep("fp32")])
def test_no_step_writes_vxrm_without_vector_floats(dtype):
    words = f"dtype=e2m1 algo=dynamic-range axis=0 in-dtype={dtype}"
    writes, elements = writes_and_elements(words, "rv64gc_zve32x")
    assert writes * ELEMENTS_FOR_EACH_WRITE <= elements
