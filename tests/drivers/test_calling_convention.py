"""What a user's kernel is held to by default, shown on edited copies of examples/own_kernel."""

import json
import re
from pathlib import Path

import pytest
from support import ROOT, run_ok

from mxkit._files.writing import locked

SERVED = "--block-size 32 --scale-layout compact --nan-fill nan --work-dir cases -j 1"
FIRST_CASE = f"{SERVED} --shard 1/30"
LAUNCH = "my_kernel(values, codes, scales, shape.rows, shape.columns, pe);"
SCALE = "  const uint32_t scale ="
FIRST_REQUIREMENT = '  require("op"'
HALVED_BY_VXRM = """uint32_t halved = 0;
  asm volatile("vsetivli zero, 1, e32, m1, ta, ma; vmv.s.x v8, %1; vssrl.vi v8, v8, 1;"
               "vmv.x.s %0, v8" : "=r"(halved) : "r"(2 * exponent - 1) : "v8", "vl", "vtype");
  if (exponent != 0) exponent = halved;
"""
EDITS = {
    "as_it_is": (SCALE, SCALE),
    "sets_frm": (LAUNCH, f'{LAUNCH} asm volatile("fsrmi 4");'),
    "resets_frm": (LAUNCH, f'asm volatile("fsrmi 0"); {LAUNCH}'),
    "reads_vxrm": (SCALE, HALVED_BY_VXRM + SCALE),
    "asks_for_frm": (FIRST_REQUIREMENT, f"  try_rounding_modes();\n{FIRST_REQUIREMENT}"),
    "stores_a_register": (
        SCALE,
        'if (count == 32) asm volatile("vs1r.v v8, (%0)" : : "r"(codes) : "memory");\n' + SCALE,
    ),
    "changes_input": (SCALE, "const_cast<uint16_t*>(values)[0] ^= 0x8000;\n" + SCALE),
}


def edited(name, platform="user"):
    folder, (right, wrong) = ROOT / "build/gallery", EDITS[name]
    source = (ROOT / "examples/own_kernel/my_kernel.cpp").read_text()
    assert source.count(right) == 1
    with locked(folder):
        path, text = folder / f"own_{name}.cpp", source.replace(right, wrong)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        settings = [f"PROGRAMS={path.stem}", f"PLATFORM={platform}"]
        return (
            folder
            / run_ok(["make", "-s", "-f", "../../Makefile.common", *settings], cwd=folder).strip()
        )


def test_the_summary_names_the_checks_that_the_driver_did_not_ask_for(cli):
    text = cli("run --elf", edited("as_it_is"), FIRST_CASE, "--json r.json", expect=0).out
    (line,) = re.findall(
        "not checked, because the driver does not call these in run_case: .*", text
    )
    assert all(each in line for each in ("pitch_of", "try_unaligned_buffers", "try_rounding_modes"))
    runs = json.loads(Path("r.json").read_text())["runs"]
    assert {(each["pe"], each["vlen"]) for each in runs} == {
        (pe, vlen) for pe in (1, 3, 4) for vlen in (128, 256, 1024)
    }
    assert all(len(each["unchecked"]) == 3 for each in runs)
    cli("gen --shape 1x32 --pattern normal -o case", expect=0)
    asking = cli("exec case --elf", edited("asks_for_frm"), expect=0).out
    assert "pitch_of" in asking and "try_rounding_modes" not in asking
    assert "not checked" not in cli("exec case", expect=0).out


@pytest.mark.parametrize("platform", ["user", "baremetal"])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sets_frm", "did not restore frm: it was 0 at entry and 4 on return"),
        ("resets_frm", "did not restore frm: it was 3 at entry and 0 on return"),
        ("reads_vxrm", "changes when vxrm is not 0 at entry"),
    ],
)
def test_a_kernel_keeps_frm_and_ignores_vxrm(cli, name, message, platform):
    cli("gen --shape 4x64 --pattern normal -o case", expect=0)
    words = [f"exec case --platform {platform} --elf", edited(name, platform)]
    assert message in cli(*words, expect=1).err
    assert "all 256 bytes equal" in cli("compare case", expect=1).out


def test_a_kernel_works_on_long_vectors(cli):
    text = cli("run --elf", edited("stores_a_register"), FIRST_CASE, "--pe 1", expect=2).out
    assert "on 1 PE, VLEN 1024\n" in text and "2 passed, 1 failed" in text


def test_what_the_driver_asks_for_is_checked_at_any_size(cli):
    cli("gen --shape 1024x1536 -o big", expect=0)
    said = cli("exec big --elf", edited("asks_for_frm"), expect=1).err
    assert "changes when frm rounds up or down" in said


@pytest.mark.sweep
def test_the_further_passes_reuse_their_memory_on_bare_metal(cli):
    """Three times the input and five times the output are 16.5 MiB, beside the program's 5."""
    cli("gen --shape 1024x1536 -o big", expect=0)
    elf = edited("asks_for_frm", "baremetal")
    said = cli("exec big --platform baremetal --memory 24 --elf", elf, expect=1).err
    assert "changes when frm rounds up or down" in said


@pytest.mark.parametrize("has_supervisor", [False, True])
def test_the_hunt_for_a_write_fences_only_where_there_is_supervisor_mode(cli, has_supervisor):
    cpu = "rv64,v=true,vext_spec=v1.0" + ",s=false,u=false,h=false,mmu=false" * (not has_supervisor)
    board = f"qemu-system-riscv64 -cpu {cpu} -M virt -bios none -display none -semihosting"
    launcher = ["--launcher", board + " -d in_asm -D trace -kernel {elf} -append '{args}'"]
    cli("gen --shape 1x32 -o small", expect=0)
    said = cli(
        "exec small --platform baremetal --elf",
        edited("changes_input", "baremetal"),
        launcher,
        expect=1,
    ).err
    assert "the first write to input.bin" in said
    assert ("sfence" in Path("small/trace").read_text()) == has_supervisor
