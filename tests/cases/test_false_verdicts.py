"""Ways in which a wrong result could pass, or a status could say the wrong thing."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import ROOT, SMALL_TYPE, run, script

import mxkit

MXKIT = ROOT / "scripts/mxkit"
COPY = "cp golden.bin output.bin; cp scale_golden.bin scale_output.bin"
ONE_CASE = f"run --type {SMALL_TYPE} --shard 1/43 --pe 1 --work-dir cases"


@pytest.fixture
def case(cli):
    cli("gen --shape 4x64 --pattern normal -o case", expect=0)
    return Path("case")


def launcher(body):
    return ["--launcher", str(script(Path("device").absolute(), body))]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def start(*words, **options):
    return subprocess.Popen([MXKIT, *words], stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("newline", [r"\n", r"\r\n", r"\r"])
def test_a_fault_counts_however_much_is_printed_after_it(cli, case, newline):
    device = launcher(f"printf 'boot{newline}fault: a race{newline}'; seq 100000; {COPY}")
    assert "fault: a race\n" in cli("exec case", device, expect=1).err
    cli("compare case", expect=1)
    cli("exec case", launcher(f"echo 'no fault: none'; {COPY}"), expect=0)


def test_a_trap_counts_though_the_launcher_loses_the_status(cli, case):
    device = launcher(f"{COPY}; echo 'trap: illegal instruction'; seq 100000")
    assert "illegal instruction" in cli("exec case", device, expect=2).err


def test_a_bound_does_not_excuse_a_fault(cli):
    cli("gen --op matmul --shape 2x2x32 -o case", expect=0)
    copy = "cp golden.bin output.bin; cp amax_golden.bin amax_output.bin"
    cli("exec case", launcher(f"{copy}; echo 'fault: a race'"), expect=1)
    cli("compare case --accumulation any", expect=1)


def heed_signals():
    """A background job inherits SIGINT ignored, and one under nohup SIGHUP."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize(
    ("verb", "at_once"), [("exec case", 1), (f"run --type {SMALL_TYPE} -j 2 --work-dir cases", 2)]
)
def test_children_end_with_mxkit_and_no_more_start(cli, case, verb, at_once, number):
    started = Path("started").absolute()
    started.touch()
    # `timeout` moves to a process group of its own.
    device = launcher(f"{COPY}; timeout 60 sleep 60 & echo $$ $! >>{started}; wait")
    process = start(*verb.split(), *device, preexec_fn=heed_signals)
    wait_until(lambda: len(started.read_text().splitlines()) == at_once)
    process.send_signal(number)
    # The pipe closes only when the workers have gone too.
    errors = process.communicate(timeout=30)[1]
    assert process.returncode == (2 if number == signal.SIGINT else -number)
    assert "Traceback" not in errors
    wait_until(lambda: not any(map(is_running, started.read_text().split())))
    assert len(started.read_text().splitlines()) == at_once
    for directory in [case] if at_once == 1 else Path("cases").iterdir():
        cli("compare", directory, expect=2)


def test_a_case_has_one_writer_and_is_not_judged_meanwhile(case):
    first = start("exec", "case", *launcher("touch began; until [ -e go ]; do sleep 0.05; done"))
    wait_until((case / "began").exists)
    verbs = ("compare case", "gen --shape 4x32 -o case")
    others = [start(*words.split(), stdout=subprocess.DEVNULL) for words in verbs]
    others.append(start("exec", "case", "--launcher", f"sh -c '{COPY}'"))
    for other in others:
        assert "waiting for another mxkit process" in other.stderr.readline()
    (case / "go").touch()
    assert "without writing output.bin" in first.communicate(timeout=30)[1]
    for other in others:
        other.communicate(timeout=30)
    assert [other.returncode for other in others[1:]] == [0, 0]


def test_a_launcher_may_call_mxkit_on_its_case(cli):
    device = launcher(f"{MXKIT} exec . && {MXKIT} compare .")
    cli(ONE_CASE, device, "--timeout 100", expect=0)


def test_gen_clears_away_what_a_killed_gen_left(cli, case):
    for name in (".mxkit-partial-0123456789ab", ".mxkit-partial-notes"):
        (case / name).touch()
    cli("gen --shape 4x32 -o case", expect=0)
    assert [path.name for path in case.glob(".mxkit-partial*")] == [".mxkit-partial-notes"]


def test_skip_gen_notices_a_changed_input(cli):
    command = f"run --type {SMALL_TYPE} --input w.npy --pe 1 --work-dir cases"
    np.save("w.npy", np.ones((2, 32), np.float32))
    cli(command, expect=0)
    cli(command, "--skip-gen", expect=0)
    np.save("w.npy", np.full((2, 32), 3, np.float32))
    assert "w.npy has changed" in cli(command, "--skip-gen", expect=2).out


@pytest.mark.parametrize("verb", ["compare", "identify"])
@pytest.mark.parametrize("after", ["", ",offset=0", ",length=256"])
def test_a_golden_file_is_refused_as_an_output(cli, case, verb, after):
    Path("link").symlink_to(case / "golden.bin")
    os.link(case / "golden.bin", "hard")
    scales = f"--actual scale={shutil.copy(case / 'scale_golden.bin', 'scales')}"
    for name in ("case/golden.bin", "link", "hard"):
        said = cli(f"{verb} case --actual {name}{after} {scales}", expect=2).err
        assert "is the case's own golden.bin" in said
    cli(f"{verb} case --actual {shutil.copy('hard', 'copy')}{after} {scales}", expect=0)


def test_python_refuses_the_golden_files_of_a_case_that_it_loaded_or_saved(case):
    saved = mxkit.golden(shape=(4, 64))
    saved.save("saved")
    for golden, home in ((mxkit.Golden.load(case), "case"), (saved, "saved")):
        with pytest.raises(mxkit.MxkitError, match="the case's own scale_golden"):
            mxkit.compare(golden, golden.outputs | {"scale": Path(home, "scale_golden.bin")})


def test_a_link_to_golden_is_no_output(cli, case):
    (case / "output.bin").symlink_to("golden.bin")
    os.link(case / "scale_golden.bin", case / "scale_output.bin")
    assert "would prove nothing" in cli("compare case", expect=2).err
    linking = launcher(COPY.replace("cp", "ln -s"))
    assert "would prove nothing" in cli(ONE_CASE, linking, expect=2).out
    cli("exec case", launcher(COPY), expect=0)
    assert cli("compare case", expect=0).err == ""


@pytest.mark.parametrize("mistake", ["--pe x", "--no-such-flag", "--plugin absent.py", "--type"])
def test_no_mistake_leaves_an_earlier_report(cli, mistake):
    reports = "--junit r.xml --json r.json"
    cli(ONE_CASE, reports, launcher(COPY), expect=0)
    cli("run --help", reports, expect=0)
    assert len(list(Path().glob("r.*"))) == 2
    cli("run", reports, mistake, expect=2)
    assert not list(Path().glob("r.*"))


def test_two_reports_cannot_share_a_file(cli):
    assert "the same file" in cli(ONE_CASE, "--junit r --json ./r", expect=2).err


@pytest.mark.parametrize(
    "command",
    [
        "compare absent 2>/dev/full",
        "compare absent 2>&-",
        "compare case >&-",
        "compare case >/dev/full",
        "compare --no-such-flag 2>/dev/full",
    ],
)
def test_a_stream_that_cannot_be_written_is_no_mismatch(cli, case, command):
    cli("exec case", launcher(COPY), expect=0)
    finished = run(["sh", "-c", f"{MXKIT} {command}"])
    assert (finished.returncode, finished.stdout) == (2, "") and "Traceback" not in finished.stderr


def test_reports_of_a_launcher_claim_no_vlen_and_stay_well_formed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    device = launcher(r"printf '\357\277\277 \033[31m'; exit 1")[1]
    latin = os.fsdecode(b"caf\xe9")
    options = {"type": SMALL_TYPE, "shard": "1/15", "launcher": device, "work_dir": latin}
    report = mxkit.run(**options, junit="r.xml")
    assert "VLEN" not in report.text() and json.loads(report.json())["runs"][0]["vlen"] is None
    entry = ElementTree.parse("r.xml").find(".//testcase")
    assert "vlen" not in entry.get("name") and "caf?" in entry.find("error").text


def test_quoted_arguments_stay_one_word(cli, case):
    device = launcher(f"echo $# >../count; {COPY}")[1]
    cli("exec case", ["--launcher", f"{device} -append '{{args}}'"], expect=0)
    assert Path("count").read_text() == "2\n"


def python_device(body):
    """It copies golden, and `body` may then spoil `codes`, given the input's `bits`."""
    Path("device.py").write_text(
        "import sys\n"
        "bits = memoryview(open('input.bin', 'rb').read()).cast('H').tolist()\n"
        "codes = bytearray(open('golden.bin', 'rb').read())\n"
        f"{body}\n"
        "open('output.bin', 'wb').write(codes)\n"
        "open('scale_output.bin', 'wb').write(open('scale_golden.bin', 'rb').read())\n"
    )
    return ["--launcher", f"{sys.executable} -S {Path('device.py').absolute()}"]


@pytest.fixture
def one_bad_value(cli):
    values = np.ones((4, 64), np.float32)
    values[2, 40] = 3
    np.save("x.npy", values)
    cli("gen --input x.npy --in-dtype bf16 --hex --word-bits 64 -o case", expect=0)
    return 0x4040


@pytest.mark.parametrize("device", ["false", "true", "sh -c 'echo no licence; exit 3'"])
def test_shrink_refuses_a_launcher_that_never_runs_the_kernel(cli, case, device):
    assert "whatever its input" in cli("shrink case -o s", ["--launcher", device], expect=2).err
    assert not Path("s").exists()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("codes[bits.index(BAD)] ^= 0x10", "codes[0] = 0x55"),
        ("codes[bits.index(BAD)] ^= 0x10", "print('fault: a race')"),
        ("sys.exit(5)", "sys.exit(6)"),
        ("print('trap: illegal instruction at 0x10')", "print('trap: misaligned load at 0x10')"),
    ],
)
def test_shrink_keeps_to_the_failure_that_it_began_with(cli, one_bad_value, first, second):
    body = f"BAD = {one_bad_value}\nif BAD in bits: {first}\nelif len(bits) < 256: {second}"
    cli("shrink case -o small", python_device(body), expect=0)
    bits = mxkit.Golden.load("small").inputs["data"]
    assert bits.shape == (1, 32) and bits[bits != 0].tolist() == [one_bad_value]


def test_shrink_brings_the_files_that_a_launcher_reads(cli, one_bad_value):
    Path("case/gamma_input.bin").write_bytes(b"mine")
    body = (
        "assert open('gamma_input.bin').read() == 'mine'\n"
        "assert '64 bits' in open('input.hex').read()\n"
        f"if {one_bad_value} in bits: codes[0] ^= 0x80"
    )
    assert "data (" in cli("shrink case -o small", python_device(body), expect=0).out
    Path("small/gamma_input.bin").write_bytes(b"other")
    assert "will not be replaced" in cli("shrink case -o small", python_device(body), expect=2).err


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("--op dequantize --shape 5x70 --dtype e2m1 --poison-padding", 32),
        ("--op dequantize --shape 3x70x5 --axis 1 --scale-layout swizzled", 32),
        ("--op matmul --shape 5x7x70 --beta 1 --generate-bias", 1),
        ("--op matmul --shape 5x7x70 --scaling mx --a-kernel nontail --a-dtype e2m1", 32),
        ("--op matmul --shape 5x7x70 --scaling nvfp4", 16),
        ("--op matmul --shape 5x7x70 --scaling nvfp4 --a-dtype bf16 --b-kernel packed", 16),
        ("--op pack --shape 5x70 --dtype e2m1", 32),
        ("--op fp8-dot --shape 5x7x70 --history-length 2", 1),
    ],
)
def test_shrink_serves_every_operator(cli, options, size):
    cli("gen -o case", options, expect=0)
    copy = 'for each in *golden.bin; do cp $each "${each%golden.bin}output.bin"; done'
    device = launcher(f"{copy}; tr '\\001-\\377' Z <golden.bin >output.bin")
    cli("shrink case -o small --max-runs 60", device, expect=0)
    small = mxkit.Golden.load("small")._case.inputs["data"]
    assert small.spec.size <= size
    cli("compare small", expect=1)
