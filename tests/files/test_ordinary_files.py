"""Files as simulators, debuggers and libraries really write them."""

import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, SMALL_TYPE, run_ok, script

import mxkit
from mxkit._files import hex_words


@pytest.fixture
def golden(cli):
    cli("gen --shape 4x64 --pattern normal -o case", expect=0)
    Path("s.hex").write_text(words(Path("case/scale_golden.bin").read_bytes(), 1))
    return Path("case/golden.bin").read_bytes()


def words(data, width, order=-1):
    return "".join(f"{data[at : at + width][::order].hex()}\n" for at in range(0, len(data), width))


def compare(cli, text, said="", *more, expect=0):
    Path("d.hex").write_text(text)
    return cli(f"compare case --actual d.hex{said} --actual scale=s.hex", *more, expect=expect)


def test_each_file_has_its_own_width(cli, golden):
    for said, more in (("", []), (",word-bits=256", []), ("", ["--word-bits=256"])):
        compare(cli, words(golden, 32), said, more)
    assert "needs 4 of 512" in compare(cli, words(golden, 32), ",word-bits=512", expect=2).err
    cli("gen --shape 3x40 --hex --word-bits 128 -o wide", expect=0)
    cli("gen --shape 3x40 -o same", expect=0)
    cli("compare same --actual wide/golden.hex --actual scale=wide/scale_golden.hex", expect=0)


def test_a_base_address_is_inferred_where_one_reading_fits(cli, golden):
    compare(cli, "@80000000\n" + words(golden, 1))
    compare(cli, "@20000000\n" + words(golden, 4))
    compare(cli, "xx\n" * 40 + words(golden, 1) + "xx\n" * 700)


def test_a_part_of_a_memory_is_taken_only_when_asked_for(cli, golden):
    memory = bytes(102) + golden + bytes(666)
    assert "offset=BYTES" in compare(cli, words(memory, 1), expect=2).err
    compare(cli, words(memory, 1), ",offset=102")
    compare(cli, words(memory, 8), ",offset=102,length=256")
    compare(cli, "@8000\n" + words(memory, 2), ",base=0x8033")
    compare(cli, words(memory, 1), ",offset=103", expect=1)
    assert "do not lie where" in compare(cli, words(memory, 1), ",offset=900", expect=2).err
    assert "not 'ofset'" in compare(cli, "00", ",ofset=1", expect=2).err
    Path("memory.bin").write_bytes(memory)
    cli("compare case --actual memory.bin,offset=102 --actual scale=s.hex", expect=0)
    assert "does not apply" in cli("compare case --actual memory.bin,base=1", expect=2).err


def test_byte_order_is_named_and_never_guessed_from_golden(cli, golden):
    big = words(golden, 4, order=1)
    assert "byte-order=big" in compare(cli, big, expect=1).out
    assert json.loads(compare(cli, big, "", "--json", expect=1).out)["kinds"] == ["byte-order"]
    compare(cli, big, ",byte-order=big")
    # The lines of `xxd -p`: the last one is short, which no little-endian word would be.
    compare(cli, words(golden, 30, order=1))


@pytest.mark.parametrize("piece", [7, 16, 61])
def test_pieces_may_end_anywhere(cli, golden, monkeypatch, piece):
    monkeypatch.setattr(hex_words, "_PIECE", piece)
    random = np.random.default_rng(piece)
    gaps = [" ", "\r\n", " // a /* b\n", "/* 1 * / \n @5 // **/", "\t/**/"]
    order = random.permutation(len(golden))
    text = "".join(f"@{at:x} {golden[at]:x}{random.choice(gaps)}" for at in order)
    compare(cli, text)
    line = text.count("\n") + 1
    assert f"line {line}: 'g'" in compare(cli, text + " g\n", expect=2).err
    assert f"line {line}: a /*" in compare(cli, text + "/*" + "\n" * 99, expect=2).err


@pytest.mark.sweep
def test_hex_takes_under_twice_its_decoded_size_plus_200_mb(tmp_path):
    run_ok([ROOT / "scripts/mxkit", "gen", "--shape=8192x4096", "--hex", "-o", tmp_path])
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    for name, copy in (("golden.hex", "codes.hex"), ("scale_golden.hex", "scales.hex")):
        shutil.copy(tmp_path / name, tmp_path / copy)
    dump = ["--actual", "codes.hex", "--actual", "scale=scales.hex"]
    command = [sys.executable, "-c", measure, ROOT / "scripts/mxkit", "compare", ".", *dump]
    assert (tmp_path / "golden.hex").stat().st_size > 100e6
    assert 1024 * int(run_ok(command, cwd=tmp_path).split()[-1]) < 2 * 8192 * 4096 + 200e6


@pytest.mark.parametrize(
    ("dtype", "said"),
    [
        ("float8_e5m2", ""),
        ("float8_e4m3fn", ",dtype=e4m3"),
        ("float8_e4m3fnuz", ",dtype=e4m3fnuz"),
        ("float4_e2m1fn", ",dtype=e2m1"),
        ("float6_e3m2fn", ",dtype=e3m2"),
    ],
)
def test_what_numpy_saves_of_ml_dtypes_is_an_input(cli, dtype, said):
    values = np.linspace(-3, 3, 64).astype(getattr(ml_dtypes, dtype)).reshape(2, 32)
    np.save("x.npy", values)
    cli(f"gen --input x.npy{said} -o case", expect=0)
    cli("gen --input x.npy -o bare", expect=2 if said else 0)
    assert mxkit.Golden.load("case").inputs["data"].tobytes() == values.astype("bfloat16").tobytes()


def test_a_sharded_checkpoint_a_pointer_and_a_mistyped_name(cli):
    names = {f"layers.{number}.weight": "part.safetensors" for number in range(5000)}
    Path("m.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
    gen = "gen -o case --input m.safetensors.index.json --tensor"
    assert "no file beside it" in cli(gen, "layers.7.weight", expect=2).err
    Path("part.safetensors").write_text("version https://git-lfs.github.com/spec/v1\nsize 5\n")
    assert "Git LFS pointer" in cli(gen, "layers.7.weight", expect=2).err
    assert "Git LFS pointer" in cli("gen -o case --input part.safetensors", expect=2).err
    safetensors.numpy.save_file({"layers.7.weight": np.ones((3, 32), "f4")}, "part.safetensors")
    assert "3x32 fp32" in cli(gen, "layers.7.weight", expect=0).out
    lines = cli(gen, "layer.4321.weight", expect=2).err.splitlines()
    assert lines[1].strip() == "layers.4321.weight" and len(lines) < 15


def test_a_launcher_may_write_hex(cli):
    cli("gen --shape 4x64 --hex --word-bits 64 -o case", expect=0)
    scales = "cp scale_golden.bin scale_output.bin"
    device = script(Path("device").absolute(), f"tail -n +2 golden.hex >output.hex; {scales}")
    for _ in range(2):
        cli("exec case --launcher", device, expect=0)
        cli("compare case", expect=0)
    script(device, f"sed '2s/^./x/' golden.hex >output.hex; {scales}")
    assert "unknown values" in cli("exec case --launcher", device, expect=1).err
    assert not list(Path("case").glob("*saved*"))
    Path("case/output.hex").write_text(Path("case/golden.hex").read_text())
    script(device, scales)
    assert "without writing output.bin" in cli("exec case --launcher", device, expect=2).err


def test_an_unsupported_case_is_skipped_and_never_passed(cli):
    copy = "cp golden.bin output.bin; cp scale_golden.bin scale_output.bin"
    refuse = "echo unsupported: one PE only; exit 77"
    device = script(Path("device").absolute(), f'{copy}; case "$*" in *pe=4*) {refuse};; esac')
    run = [
        f"run --type {SMALL_TYPE} --shard 1/20 --work-dir cases",
        ["--launcher", f"{device} {{args}}"],
    ]
    text = cli(*run, "--junit r.xml", expect=0).out
    assert "2 skipped as unsupported: one PE only\n4 passed, 0 failed, 2 skipped" in text
    assert len(ElementTree.parse("r.xml").findall(".//skipped")) == 2
    assert "0 passed" in cli(*run, "--pe 4", expect=2).out
    script(device, "echo 'fault: a race'; exit 77")
    assert "2 failed" in cli(*run, "--pe 1", expect=2).out
