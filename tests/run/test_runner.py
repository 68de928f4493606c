"""The runner and the driver runtime: nothing passes by accident."""

import json
import os
import resource
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import ROOT, SMALL_TYPE, qemu, run, run_ok, script

import mxkit
from mxkit._cli.verbs import VERBS
from mxkit._run.build import Builder
from mxkit._run.machine import Machine
from mxkit._run.protocol import elf_arguments
from mxkit._run.selection import Selector

ONE_CASE = f"run --type {SMALL_TYPE} --shard 1/15 --pe 1 --work-dir cases"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("gen --shape 4x32 -o c --algo cublas --dtype fp4", "takes --dtype e4m3 or e5m2"),
        ("gen --shape 4x32 -o c --algo DYNAMIC_RANGE --dtype FP8", "takes --dtype e2m1"),
        ("gen --shape 4x32 -o c --round floor", "goes with e2m1 or e1m2"),
        ("gen --shape 4x32 -o c --amax-floor 1", "cublas only"),
        ("gen --shape 4x32 -o c --block-size 48", "multiple of 32"),
        ("gen --shape 4x32 -o c --axis 2", "out of range"),
        (
            "gen --shape 4x32 -o c --scaling 2d",
            "goes with --op dequantize, matmul, mx-dual, nvfp4, pack or unpack",
        ),
        ("gen --shape 4x32 -o c --op nvfp4 --amax nan", "not negative"),
        ("gen --shape 0x32 -o c", "would prove nothing"),
        ("gen -o c", "--shape"),
        ("gen --input absent.npy -o c", "no such file"),
        ("gen --op matmul --shape 2x2x2 --a-dtype fp4 -o c", "needs --scaling mx"),
        ("compare absent", "not a directory"),
        ("exec c --pe 65", "from 1 to 64"),
        ("run --type NO_SUCH", "unknown TYPE"),
        ("run --type TAIL_OCP_FP8 --algo cublas", "nothing selected"),
        ("run --algo cublas --dtype e2m1", "nothing selected"),
        ("run --preset ascend-device --algo ocp", "lack --tiny flush"),
        (f"run --type {SMALL_TYPE} --shard 1/999", "nothing selected"),
        (f"run --type {SMALL_TYPE}_4PE --pe 1", "contradicts --pe"),
        (f"run --type {SMALL_TYPE} --launcher true --pe 1,4", "is not told the number of PEs"),
        ("gen --op matmul --shape 2x2x2 --alpha -1e99 -o c", "finite fp32"),
        ("run --shard 0/2", "from 1 to N"),
        (f"run --type {SMALL_TYPE} --qemu /absent/qemu", "cannot find /absent/qemu"),
        (f"run --type {SMALL_TYPE} --qemu true", "does not run RVV"),
        (f"{ONE_CASE} --skip-gen", "has no case.json"),
    ],
)
def test_mistakes_give_status_2_and_a_message(cli, command, message):
    assert message in cli(command, expect=2).text
    assert not Path("c").exists()


def test_the_script_runs_from_anywhere_and_every_verb_has_an_example(cli, tmp_path):
    assert (
        run_ok([ROOT / "scripts/mxkit", "--version"], cwd=tmp_path)
        == f"mxkit {mxkit.__version__}\n"
    )
    for verb in VERBS:
        assert f"example:\n  mxkit {verb} " in cli(verb, "--help", expect=0).out


def test_exec_refuses_a_recipe_that_the_kernels_lack_and_an_elf_of_another_type(cli):
    cli("gen --shape 4x32 --round trunc -o case", expect=0)
    assert "lack --round trunc" in cli("exec case", expect=2).err
    cli("gen --shape 4x32 --dtype e2m1 -o case", expect=0)
    assert (
        "no kernel for dtype=e2m1"
        in cli("exec case --elf", Builder().build("TAIL_OCP_FP8"), expect=2).err
    )


def test_the_format_comes_from_the_case_not_from_the_elfs_name(cli):
    os.symlink(Builder().build("TAIL_OCP_FP4"), "NONTAIL_CUBLAS_FP8.elf")
    cli("gen --shape 4x32 --dtype e2m1 -o case", expect=0)
    cli("exec case --elf NONTAIL_CUBLAS_FP8.elf", expect=0)
    cli("compare case", expect=0)


def test_an_earlier_runs_outputs_and_report_cannot_pass(cli):
    cli(ONE_CASE, "--junit report.xml", expect=0)
    cli(ONE_CASE, "--skip-gen", expect=0)
    assert (
        "without writing output.bin"
        in cli(ONE_CASE, ["--skip-gen", "--launcher", "true {elf}"], expect=2).out
    )
    cli("run --type NO_SUCH --junit report.xml", expect=2)
    assert not Path("report.xml").exists()


def test_a_launcher_gets_its_words_without_a_shell(cli, tmp_path):
    cli("gen --shape 4x32 -o", ["a case"], expect=0)
    script(
        tmp_path / "spy",
        'printf "%s\\n" "$PWD" "$@" > ../seen; cp golden.bin output.bin; cp scale_golden.bin '
        "scale_output.bin; exit $STATUS",
    )
    cli(
        ["exec", "a case", "--pe", "3", "--launcher", "./spy '$HOME x' --in={dir} {args}"], expect=0
    )
    seen = Path("seen").read_text().splitlines()
    assert (
        seen[:4] == [f"{tmp_path}/a case", "$HOME x", f"--in={tmp_path}/a case", "op=mx-quant"]
        and "pe=3" in seen
    )
    cli(["compare", "a case"], expect=0)
    cli(["exec", "a case", "--launcher", "env STATUS=1 ../spy"], expect=2)
    cli(["compare", "a case"], expect=2)


def test_the_runner_keeps_going_and_its_command_reproduces_a_failure(cli, faulty):
    result = cli(
        "run --elf",
        faulty("idle_pe"),
        "--shard 1/10 --pe 1,4 --vlen 128 -j 2 --work-dir cases",
        "--junit report.xml --json report.json",
        expect=1,
    )
    runs = json.loads(Path("report.json").read_text())["runs"]
    assert [(each["pe"], each["status"]) for each in runs] == [(1, "pass"), (4, "mismatch")] * 4
    assert "4 passed, 4 failed" in result.out and "[4/4]" in result.err
    assert len(ElementTree.parse("report.xml").findall(".//failure")) == 4
    gen, execute, compare = (shlex.split(step)[1:] for step in runs[1]["reproduce"].split(" && "))
    assert [cli(step).status for step in (gen, execute, compare)] == [0, 1, 1]


def test_compare_remembers_a_fault_that_left_equal_bytes(cli, faulty):
    cli("gen --shape 4x64 -o case", expect=0)
    cli("exec case --pe 2 --elf", faulty("every_pe_does_all"), expect=1)
    assert "written by two PEs" in cli("compare case", expect=1).out
    cli("exec case --pe 1 --elf", faulty("every_pe_does_all"), expect=0)
    cli("compare case", expect=0)
    assert "not an ELF" in cli("exec case --elf case/case.json", expect=2).err


def test_shards_divide_the_cases_and_a_suffix_sets_the_pes(cli):
    def cases(shard):
        runs = json.loads(
            cli(
                f"run --type {SMALL_TYPE}_4PE --in-dtype bf16 --vlen 128 -j 1 --work-dir "
                f"cases --json --shard {shard}",
                expect=0,
            ).out
        )["runs"]
        assert {each["pe"] for each in runs} == {4}
        return [each["case"] for each in runs]

    assert cases("1/2") + cases("2/2") == cases("1/1")


@pytest.mark.parametrize(
    ("machine", "types", "given", "expected"),
    [
        ({}, [], {}, {"MX", "INT8", "NVFP4", "TILED"}),
        ({"launcher": "sim {elf}"}, [], {}, {"MX", "INT8", "NVFP4", "TILED"}),
        ({"launcher": "sim {elf}"}, [], {"dtype": "int8"}, {"INT8", "TILED"}),
        ({"launcher": "sim"}, [], {}, {"MX"}),
        ({"elf": "mine"}, [], {}, {"MX"}),
        ({"elf": "mine"}, [], {"dtype": "int8"}, {"INT8"}),
        ({"elf": "mine"}, ["DEQUANTIZE_MX", "DEQUANTIZE_INT8"], {}, {"MX", "INT8"}),
    ],
)
def test_every_type_is_run_or_named_as_left_out(machine, types, given, expected):
    selector = Selector(types, {"op": "dequantize"} | given, Machine.parse(machine))
    jobs = selector.jobs(
        (kind, options) for kind in selector.kinds for options in selector.pairings(kind, True)
    )
    assert {job.kind.name.removeprefix("DEQUANTIZE_") for job in jobs} == expected
    left_out = {name.removeprefix("DEQUANTIZE_") for name in selector.left_out}
    assert left_out == (set() if types else {"MX", "INT8", "NVFP4", "TILED"} - expected)


def test_own_input_gets_its_sqnr(cli):
    values = np.random.default_rng(0).standard_normal((40, 70)).astype(np.float32)
    np.save("x.npy", values)
    text = cli("run --input x.npy --algo ocp --dtype e4m3 -j 1 --work-dir cases", expect=0).out
    noise = values - mxkit.dequantize(mxkit.quantize(values))
    assert (
        f"{10 * np.log10((values**2).sum() / (noise**2).sum()):.2f}" in text
        and "NONTAIL_OCP_FP8" in text
    )


def test_compiler_dir_reaches_make(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MXKIT_BUILD_DIR", str(tmp_path / "build"))
    script(
        tmp_path / "clang++",
        '[ "$1" = --version ] || { echo "error: the chosen compiler" >&2; exit 1; }',
    )
    assert "the chosen compiler" in cli(ONE_CASE, "--compiler-dir .", expect=2).out


@pytest.fixture
def driver(tmp_path):
    case = mxkit.golden(shape=(64, 64), algo="cublas")
    case.save(tmp_path)
    words = [*qemu(), Builder().build(SMALL_TYPE), *elf_arguments(case._case, Machine(pe=4))]
    return lambda *more, **options: run([*words, *more], cwd=tmp_path, **options)


def test_a_driver_refuses_a_short_file_and_bad_arguments(driver, tmp_path):
    for argument, message in (
        ("rows=65", "holds 8192 bytes, but its shape and type need 8320"),
        ("pe=0", "not from 1 to 64"),
        ("rows=x", "not a whole number"),
        ("block-size=33", "multiple of 32"),
    ):
        finished = driver(argument)
        assert finished.returncode == 2 and message in finished.stderr
    assert not list(tmp_path.glob("*output*"))


def test_a_failed_write_leaves_no_output(driver, tmp_path):
    finished = driver(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert finished.returncode == 2 and "cannot write output.bin" in finished.stderr
    (tmp_path / "scale_output.bin").mkdir()
    assert "cannot write scale_output.bin" in driver().stderr
    assert [path.name for path in tmp_path.glob("*output*")] == ["scale_output.bin"]


@pytest.mark.parametrize(
    "kind",
    [
        SMALL_TYPE,
        "NONTAIL_OCP_FP4",
        "NVFP4",
        "DEQUANTIZE_NVFP4",
        "MATMUL_MX",
        "FP8_CAST",
        "FP8_DOT",
    ],
)
def test_bare_metal(cli, kind):
    cli(
        f"run --type {kind} --platform baremetal --shard 1/5 --vlen 128 -j 1 --work-dir cases",
        expect=0,
    )


def test_bare_metal_says_when_the_machine_is_too_small(cli):
    cli("gen --shape 2048x2048 --pattern normal --algo cublas -o case", expect=0)
    assert (
        "too large for this machine's memory"
        in cli("exec case --platform baremetal --memory 16", expect=2).err
    )
    cli("gen --shape 70x32 --algo cublas -o case", expect=0)
    cli("exec case --platform baremetal --pe 64", expect=0)
    board = (
        "qemu-system-riscv64 -M virt -cpu rv64,v=true -smp 2 -bios none -nographic -nic none "
        "-semihosting -kernel {elf} -append ' {args}'"
    )
    assert (
        "asks for 4 PEs and the machine has 2"
        in cli("exec case --platform baremetal --pe 4", ["--launcher", board], expect=2).err
    )


@pytest.mark.sweep
@pytest.mark.parametrize("options", ["--dtype e4m3", "--dtype e2m1 --axis 0", "--op nvfp4"])
def test_memory_stays_under_twice_the_input_plus_200_mb(tmp_path, options):
    def peak(words, status):
        measure = (
            "import resource, subprocess, sys; print(subprocess.run(sys.argv[1:]).returncode, "
            "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        found, kilobytes = run_ok(
            [sys.executable, "-c", measure, ROOT / "scripts/mxkit", *words.split()], cwd=tmp_path
        ).split()[-2:]
        assert int(found) == status
        return int(kilobytes) * 1024

    random = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", random.integers(0x4000, size=(40960, 4096), dtype=np.uint16))
    limit = 2 * (tmp_path / "x.npy").stat().st_size + 200e6
    assert peak(f"gen --input x.npy -o case {options}", 0) < limit
    for golden in (tmp_path / "case").glob("*golden.bin"):
        golden.with_name(golden.name.replace("golden", "output")).write_bytes(
            random.bytes(golden.stat().st_size)
        )
    assert peak("compare case", 1) < limit


def test_an_error_ends_a_worker_that_swallows_its_stop():
    program = """if True:
    import time
    from mxkit._run.workers import in_parallel

    def work(index):
        try:
            time.sleep((0.3, 60)[index])
        except SystemExit:
            return
        raise KeyError("the first item's error")

    in_parallel(work, [0, 1], 2)
    """
    words = ["timeout", "20", sys.executable, "-c", program]
    assert "the first item's error" in run(words, env={"PYTHONPATH": str(ROOT)}).stderr


def test_a_worker_obeys_sigterm():
    """A pool that has lost one worker ends the others with it, and then waits for them."""
    program = """if True:
    import signal
    from mxkit._run.workers import in_parallel

    in_parallel(lambda _: signal.raise_signal(signal.SIGTERM), [0, 1], 2)
    """
    words = ["timeout", "--signal=KILL", "20", sys.executable, "-c", program]
    assert "a worker was killed" in run(words, env={"PYTHONPATH": str(ROOT)}).stderr


def test_an_error_ends_workers_that_are_between_items():
    """A stop that is sent only once is lost in about one pool in twenty."""
    program = """if True:
    from mxkit._run.workers import in_parallel

    for turn in range(150):
        try:
            in_parallel(lambda index: 1 // (index - 3), range(4 + turn % 40), 2 + turn % 3)
        except ZeroDivisionError:
            print(turn)
    """
    words = ["timeout", "--signal=KILL", "30", sys.executable, "-c", program]
    assert len(run(words, env={"PYTHONPATH": str(ROOT)}).stdout.split()) == 150


def test_many_failures_are_reported_briefly_and_end_with_their_causes(cli, faulty):
    text = cli(
        "run --pe 4 --vlen 128 -j 1 --work-dir cases --json run.json --elf",
        faulty("ties_away"),
        expect=1,
    ).out
    runs = json.loads(Path("run.json").read_text())["runs"]
    failed = [run for run in runs if run["status"] == "mismatch"]
    assert text.count("reproduce: ") == 3 < len(failed) == text.count("MISMATCH TAIL_OCP_FP8")
    assert f"{len(failed)} of {len(runs)} FAILED" in text
    assert "\ncause: these are exactly the bytes of --round away" in text.split("FAILED")[-1]


def test_exec_says_whose_kernel_it_ran(cli, faulty):
    cli("gen --shape 2x32 -o case", expect=0)
    assert "the built-in kernel wrote output.bin" in cli("exec case", expect=0).out
    elf = faulty("ties_away")
    assert f"{elf} wrote output.bin" in cli("exec case --elf", elf, expect=0).out
