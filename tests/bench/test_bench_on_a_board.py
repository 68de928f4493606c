"""`mxkit bench --launcher`. QEMU and scripts stand in for the board."""

import json
import re
import shlex
import struct
from pathlib import Path

from support import SMALL_TYPE, qemu, script

from mxkit._run.build import Builder

BENCH = f"bench --type {SMALL_TYPE} --in-dtype bf16 --shape 4x256 --kernel-only"


def bench(cli, launcher, *more, expect=0):
    return cli(BENCH, ["--launcher", f"{launcher} {{elf}} {{args}}"], *more, expect=expect)


def reported():
    (result,) = json.loads(Path("figures.json").read_text())["results"]
    return result["cores"]["measured"]["kernel"]


def board_that_prints(tmp_path, counts):
    return script(tmp_path / "board", f"echo counts: {counts} emulated=0")


def test_the_runtime_itself_notices_an_emulator(cli, tmp_path):
    disguised = script(tmp_path / "board", f'exec {shlex.join(qemu())} "$@"')
    text = bench(cli, disguised).out
    assert "these figures mean nothing" in text and re.search(f"{SMALL_TYPE}.* [0-9.]+ ", text)


def test_counters_are_read_on_a_32_bit_core_without_linux(cli):
    board = "qemu-system-riscv32 -cpu rv32,v=true,vext_spec=v1.0 -M virt -bios none -nographic"
    launcher = ["--launcher", f"{board} -semihosting -kernel {{elf}} -append '{{args}}'"]
    core = "--platform baremetal --march rv32imafc_zve32x"
    cli(BENCH, core, launcher, "--json figures.json", expect=0)
    assert reported()["cycles"] > 0 and reported()["emulated"]


def test_a_real_cores_counts_are_given_for_each_element(cli, tmp_path):
    text = bench(cli, board_that_prints(tmp_path, "cycles=2560 instructions=512 nanoseconds=0")).out
    assert re.search(rf"{SMALL_TYPE} bf16 4x256 +0\.500 +2\.500 ", text)
    assert "the core's own counters" in text and "mean nothing" not in text
    simulator = board_that_prints(tmp_path, "cycles=5122 instructions=5120 nanoseconds=0")
    assert "mean nothing" in bench(cli, simulator).out


def test_it_takes_the_timer_where_linux_forbids_the_counters(cli, tmp_path):
    """Reading a machine-mode counter traps under Linux, as a forbidden `rdcycle` does."""
    code = original = Builder().build(SMALL_TYPE).read_bytes()
    for register in range(32):
        rdcycle, of_machine = (
            struct.pack("<I", number << 20 | 0x2073 | register << 7) for number in (0xC00, 0xB00)
        )
        code = code.replace(rdcycle, of_machine)
    assert code != original
    (forbidden := tmp_path / "forbidden.elf").write_bytes(code)
    forbidden.chmod(0o755)
    bench(cli, shlex.join(qemu()), "--json figures.json --elf", forbidden)
    assert reported()["cycles"] is None and reported()["nanoseconds"] > 0

    text = bench(cli, board_that_prints(tmp_path, "cycles=0 instructions=0 nanoseconds=2048")).out
    assert re.search(r"instr +ns .*\n.* - +2\.000 ", text) and "perf_user_access" in text


def test_a_launcher_that_gives_no_counts_is_an_error(cli, tmp_path):
    assert "no whole line of counts" in bench(cli, "true", expect=2).err
    still = board_that_prints(tmp_path, "cycles=0 instructions=0 nanoseconds=0")
    assert "stands still" in bench(cli, still, expect=2).err
    assert "{args}" in cli(BENCH, ["--launcher", "true {elf}"], expect=2).err
    assert "takes none of" in bench(cli, "true", "--profile", expect=2).err
