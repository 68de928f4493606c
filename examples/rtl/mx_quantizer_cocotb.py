"""A cocotb test that takes its input and its verdict from mxkit. Run this file to simulate it."""

import sys
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

import mxkit

BLOCK = 8


@cocotb.test()
async def corners_match_golden(dut: Any) -> None:
    case = mxkit.golden(shape=(64, 64), pattern="corners", block_size=BLOCK, scale_layout="dense")
    Clock(dut.clk, 2).start()
    await FallingEdge(dut.clk)
    codes, scales = b"", b""
    for block in case.inputs["data"].reshape(-1, BLOCK):
        dut.values.value = int.from_bytes(block.tobytes(), "little")
        await FallingEdge(dut.clk)
        codes += dut.codes.value.to_bytes(byteorder="little")
        scales += dut.scale.value.to_bytes(byteorder="little")
    mxkit.assert_matches(case, {"data": codes, "scale": scales})


def simulate(build_dir: str) -> bool:
    here, runner, top = Path(__file__), get_runner("icarus"), "mx_quantizer"
    sources = [here.with_name(name) for name in ("mx_rounding.sv", f"{top}.sv")]
    runner.build(
        sources=sources,
        hdl_toplevel=top,
        parameters={"BLOCK": BLOCK},
        build_dir=build_dir,
        timescale=("1ns", "1ns"),
        always=True,
    )
    tests, failures = get_results(runner.test(test_module=here.stem, hdl_toplevel=top))
    return tests > 0 and failures == 0


if __name__ == "__main__":
    sys.exit(not simulate(sys.argv[1] if len(sys.argv) > 1 else "build/cocotb"))
