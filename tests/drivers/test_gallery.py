"""Faulty kernels: the default cases catch each one, with a message that points at its cause."""

import json
import re
import shutil

import pytest

ARITHMETIC = {
    "scale_off_by_one": ("", r"every wrong scale is off by \+1"),
    "scale_rounds_up": ("", "exactly the bytes of --algo ceil"),
    "amax_to_bf16": ("--in-dtype fp16", "exactly the bytes of --amax-round bf16"),
    "floating_log2": ("--in-dtype fp32", "the wrong scale explains this block"),
    "threshold_off_by_ulp": (
        "--in-dtype fp32 --algo cublas",
        "the wrong scale explains this block",
    ),
    "subnormals_flushed": ("", "only subnormal results are wrong(.|\n)*--subnormals flush"),
    "zero_sign_lost": ("", "only the sign of zero is wrong(.|\n)*--zero-sign drop"),
    "overflow_to_nan": ("", "they must saturate(.|\n)*--overflow nan"),
    "rounded_twice": ("--in-dtype fp32", "as if they were rounded twice"),
    "max_drops_nan": ("", "only blocks with an Inf or a NaN are wrong"),
    "tiny_block_flushed": ("", "only tiny blocks are wrong(.|\n)*--tiny flush"),
    "ties_away": ("--dtype e2m1", "only ties are wrong(.|\n)*--round away"),
    "nibbles_swapped": ("--dtype e2m1", "nibbles of every byte are swapped(.|\n)*high-first"),
}
STRUCTURAL = {
    "short_block_dropped": (1, "only last blocks are wrong, which are short"),
    "padding_skipped": (1, "never written: .* of scale_output.bin(.|\n)*only padding bytes"),
    "idle_pe": (1, "share: that of PE 2, if 4 PEs"),
    "assumes_four_pes": (1, "depends on the PE count: it passes with 4"),
    "every_pe_does_all": (1, "written by two PEs, 0 and 1"),
    "assumes_vlen_256": (1, "depends on VLEN: it passes at 256"),
    "agnostic_tail": (1, "depends on the tail policy"),
    "changes_input": (1, "changed its input: 1 byte of input.bin, the first at offset 1"),
    "stride_ignored": (1, "output.bin changes when rows have gaps"),
    "assumes_alignment": (1, "output.bin changes when buffers have only their element's"),
    "frm_not_restored": (1, "did not restore frm"),
    "waits_too_often": (1, "called the barrier 1 time.*at most 0"),
    "reads_past_end": (2, "past the end of input.bin"),
    "reads_before_start": (2, "before the start of input.bin, at offset -1"),
    "writes_past_end": (2, "past the end of output.bin"),
    "writes_before_start": (2, "before the start of scale_output.bin"),
    "illegal_instruction": (2, "illegal instruction on PE"),
}
FIRST_CASES = "--shard 1/13 --pe 1,4 --vlen 128 -j 1 --work-dir cases"


@pytest.mark.parametrize(
    "options", ["", "--dtype e2m1", "--in-dtype fp32 --algo cublas --amax-floor 0"]
)
def test_without_a_fault_the_kernel_passes(cli, faulty, options):
    cli(
        "run --elf",
        faulty("none"),
        "-j 1 --pe 4 --vlen 256 --max-shape 200x5000 --work-dir cases",
        options,
        expect=0,
    )


@pytest.mark.parametrize("fault", ARITHMETIC)
def test_an_arithmetic_fault_is_named_and_shrinks_to_one_block(cli, faulty, fault, tmp_path):
    options, message = ARITHMETIC[fault]
    result = cli(
        "run --elf",
        faulty(fault),
        "--shard 1/39 --pe 1 --vlen 128 --work-dir cases",
        options,
        expect=1,
    )
    assert re.search(message, result.out), result.out
    (case,) = (tmp_path / "cases").iterdir()
    cli("shrink", case, "-o small --max-runs 100", expect=0)
    assert json.loads((tmp_path / "small/case.json").read_text())["inputs"]["data"]["shape"] == [
        1,
        32,
    ]
    assert sum(byte != 0 for byte in (tmp_path / "small/input.bin").read_bytes()) <= 8
    cli("compare small", expect=1)


@pytest.mark.parametrize("fault", STRUCTURAL)
def test_a_structural_fault_is_named(cli, faulty, fault):
    status, message = STRUCTURAL[fault]
    result = cli("run --elf", faulty(fault), FIRST_CASES, expect=status)
    assert re.search(message, result.out), result.out


def test_a_kernel_that_does_not_set_frm_is_named(cli, faulty):
    options = "--in-dtype fp32 --algo cublas"
    result = cli("run --elf", faulty("frm_not_set"), FIRST_CASES, options, expect=1)
    assert "output.bin changes when frm rounds up or down" in result.out


def test_shrink_runs_nothing_that_a_copied_case_names(cli, faulty):
    cli("gen --shape 2x64 -o case", expect=0)
    cli("exec case --elf", faulty("scale_off_by_one"), expect=0)
    shutil.copytree("case", "copy")
    assert "nothing to shrink" in cli("shrink copy -o small", expect=2).err


def test_a_hang_is_named(cli, faulty):
    assert (
        "a hang"
        in cli(
            "run --elf",
            faulty("hangs"),
            "--shard 1/39 --pe 4 --vlen 128 --timeout 1 --work-dir cases",
            expect=2,
        ).out
    )


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("writes_past_end", 1, "a write past the end of output.bin"),
        ("writes_before_start", 1, "a write before the start of scale_output.bin"),
        ("every_pe_does_all", 1, "written by two PEs"),
        ("illegal_instruction", 2, r"illegal instruction on PE \(hart\) 3 at pc 0x8000"),
    ],
)
def test_bare_metal_names_faults_too(cli, faulty, fault, status, message):
    cli("gen --shape 8x64 -o case", expect=0)
    assert re.search(
        message,
        cli(
            "exec case --platform baremetal --pe 4 --elf", faulty(fault, "baremetal"), expect=status
        ).err,
    )
