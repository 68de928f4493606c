"""Reading tensors and dumps as people save them, and never losing a file."""

import errno
import io
import json
import os
import pickle
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import mxkit
from mxkit._files.reader import Reader

VALUES = np.random.default_rng(0).standard_normal((3, 5)).astype(ml_dtypes.bfloat16)
BITS = VALUES.view(np.uint16)
WORDS = [f"{word:04x}" for word in BITS.flat]
SHAPED = "--shape 3x5 --in-dtype bf16"


def read(cli, *options):
    cli("gen -o case --input", *options, expect=0)
    assert json.loads(Path("case/case.json").read_text())["inputs"]["data"]["shape"] == [3, 5]
    return Path("case/input.bin").read_bytes()


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def npz(save=np.savez, **arrays):
    stream = io.BytesIO()
    save(stream, **arrays)
    return stream.getvalue()


@pytest.mark.parametrize(
    "array",
    [
        BITS,
        BITS.view("V2"),
        VALUES,
        BITS.astype(">u2"),
        np.asfortranarray(BITS),
    ],
)
def test_bf16_in_npy_however_it_is_stored(cli, array):
    Path("x.npy").write_bytes(npy(array))
    assert read(cli, "x.npy") == BITS.tobytes()


def test_floats_keep_their_type_unless_one_is_given(cli):
    np.save("x.npy", np.asfortranarray(VALUES.astype(">f4")))
    assert read(cli, "x.npy") == VALUES.astype("<f4").tobytes()
    assert read(cli, "x.npy --in-dtype torch.bfloat16") == BITS.tobytes()
    np.save("x.npy", VALUES.astype(np.float64))
    assert "--in-dtype" in cli("gen -o case --input x.npy", expect=2).err
    assert read(cli, "x.npy --in-dtype bf16") == BITS.tobytes()


@pytest.mark.parametrize("name", ["x.npz", "x.safetensors"])
def test_several_tensors_are_listed_and_picked(cli, name):
    fp8 = VALUES.astype(ml_dtypes.float8_e4m3fn)
    tensors = {"first": VALUES, "second": VALUES.astype(np.float16)}
    Path(name).write_bytes(
        npz(np.savez_compressed, **tensors)
        if name == "x.npz"
        else safetensors.numpy.save(tensors | {"fp8": fp8}, {"a": "b"})
    )
    assert "first\n" in cli("gen -o case --input", name, expect=2).err
    assert "no tensor 'third'" in cli("gen -o case --tensor third --input", name, expect=2).err
    assert read(cli, name, "--tensor first") == BITS.tobytes()
    assert read(cli, f"{name}:second") == tensors["second"].tobytes()
    if name != "x.npz":
        assert read(cli, f"{name}:fp8") == fp8.astype(ml_dtypes.bfloat16).tobytes()


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(WORDS).encode(),
        " ".join(WORDS).upper().encode(),
        "\r\n\r\n".join(WORDS).encode("utf-8-sig"),
        "\r".join(WORDS).encode("utf-16"),
        "".join(f"0x{word}\n" for word in WORDS).encode(),
        "".join(f"{word[:2]}_{word[2:]}\t// caf\xe9 /* {word}\n" for word in WORDS).encode(
            "latin-1"
        ),
        f"/* two\nlines */ @a {' '.join(WORDS[10:])}\n@0_0\n{'/**/'.join(WORDS[:10])}\n".encode(),
    ],
)
def test_hex_as_people_save_it(cli, content):
    Path("x.hex").write_bytes(content)
    assert read(cli, "x.hex", SHAPED) == BITS.tobytes()


@pytest.mark.parametrize("word_bits", ["", "--word-bits 64"])
def test_a_case_written_as_hex_reads_back(cli, word_bits):
    Path("x.bin").write_bytes(BITS.tobytes())
    cli("gen --input x.bin --dtype fp4 --hex -o first", SHAPED, word_bits, expect=0)
    assert Path("first/input.hex").read_text().split("\n")[1] == (
        "".join(WORDS[3::-1]) if word_bits else WORDS[0]
    )
    assert read(cli, "first/input.hex", SHAPED, word_bits) == BITS.tobytes()
    shutil.copytree("first", "copy")
    cli(
        "compare first --actual copy/golden.hex --actual scale=copy/scale_golden.hex",
        word_bits,
        expect=0,
    )


def test_one_archive_may_hold_every_output(cli):
    cli("gen --shape 3x40 -o case", expect=0)
    outputs = mxkit.Golden.load("case").outputs
    np.savez("both.npz", **outputs)
    safetensors.numpy.save_file(outputs, "both.safetensors")
    for name in ("both.npz", "both.safetensors"):
        cli("compare case --actual", name, expect=0)


def test_unknown_digits_are_reported_at_their_coordinates(cli):
    np.save("x.npy", np.float32([[0, 0, 6, 0], [0, 0, 0, 6]]))
    cli("gen --input x.npy --dtype fp4 -o case", expect=0)
    dump = f"case --actual d.hex --actual scale={shutil.copy('case/scale_golden.bin', 's.bin')}"
    Path("d.hex").write_text("0 0 7 0 0 0 0 7\n")
    cli("compare", dump, expect=0)
    Path("d.hex").write_text("00 z7 00 70\n")
    assert (
        "[0, 3]: input 0x00000000 (0), expected 0x0 (0), got an unknown value"
        in cli("compare", dump, expect=1).out
    )
    cli("identify", dump, expect=1)


def with_header(old, new):
    return npy(BITS).replace(old, new.ljust(len(old)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.bin", BITS.tobytes()[:-1], "holds 29 bytes, but 3x5 bf16 needs 30"),
        ("x.bin", b"", "is empty"),
        ("x.dump", b"1 2 3 4 5 6 7 8 9 a b c d e f\n", "does not say what it holds"),
        ("x.dump", b"// from the simulator\n1 2 3 4\n", "does not say what it holds"),
        ("x.hex", " ".join(WORDS[:-1]).encode(), "holds 14 words, but 3x5 bf16 needs 15"),
        ("x.hex", BITS.tobytes().hex().encode() + b"\r\n\x1a", "as `xxd -p` writes them"),
        ("x.hex", " ".join(WORDS).encode()[:-1], "looks truncated"),
        ("x.hex", "\n".join([*WORDS[:-1], "12g4"]).encode(), "line 15: '12g4' is not a hex word"),
        ("x.hex", " ".join([*WORDS[:-1], "12345"]).encode(), "wider than a word of 16 bits"),
        ("x.hex", " ".join([*WORDS[:-1], "xxxx"]).encode(), "[2, 4] is unknown"),
        ("x.hex", b"@ffffffffff 0", "up to address @ffffffffff"),
        ("x.hex", b"0 /* 1", "never closed"),
        ("x.npy", npy(BITS)[:-2], "truncated: its header promises 30 bytes"),
        ("x.npy", npy(np.array([{}])), "never loads"),
        ("x.npy", pickle.dumps(BITS), "not a .npy file"),
        ("x.npy", npy(BITS).replace(b"NUMPY\1\0", b"NUMPY\1\7"), "unknown version"),
        ("x.npy", npy(np.zeros((0, 3), np.float32)), "empty"),
        ("x.npy", npy(np.zeros((1,) * 17, np.float32)), "17 dimensions"),
        ("x.npy", with_header(b"(3, 5), }" + b" " * 20, b"(9999999, 9999999), }"), "limit of 2^36"),
        ("x.npy", with_header(b"(3, 5), }" + b" " * 20, b"(99999, 99999), }"), "truncated"),
        ("x.safetensors", (1 << 40).to_bytes(8, "little") + b"{}", "header claims"),
        ("x.safetensors", safetensors.numpy.save({"x": VALUES})[:-1], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_cause(cli, name, content, message):
    Path(name).write_bytes(content)
    assert message in cli("gen -o case --input", name, SHAPED, expect=2).err
    assert not Path("case").exists()


def test_raw_codes_are_not_taken_for_text(tmp_path):
    """Every 6-bit code is an ASCII character, and 10 is a newline."""
    codes, path = np.arange(32, dtype=np.uint8), tmp_path / "codes.dump"
    codes.tofile(path)
    found = mxkit.read_quantized(path, bytes([127, 0]), dtype="e2m3", shape=(1, 32))
    assert np.array_equal(found.codes[0], codes)


def test_a_large_npy_file_is_held_only_once(tmp_path):
    values = np.zeros((2048, 2048), np.float32)
    np.savez_compressed(tmp_path / "packed.npz", values)
    np.save(tmp_path / "big-endian.npy", values.astype(">f4"))
    for path in tmp_path.iterdir():
        tracemalloc.start()
        Reader().stored(path, None, "the input")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.5 * values.nbytes, path.name


def test_codes_from_a_npy_file_can_be_edited(tmp_path):
    np.save(path := tmp_path / "codes.npy", np.zeros((1, 32), np.uint8))
    assert mxkit.read_quantized(path, bytes([127, 0]), dtype="e4m3").codes.flags.writeable


def outside_reading(name, content):
    if name == "x.safetensors":
        (tensor,) = safetensors.numpy.load(content).values()
        return tensor
    # A zip has checksums, so one that is read at all must give the original.
    return VALUES.astype(np.float16) if name == "x.npz" else np.load(io.BytesIO(content))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.safetensors", "x.hex", "x.bin"])
def test_damaged_files_are_refused_or_read_as_they_now_stand(name, tmp_path):
    array = VALUES.astype(np.float16)
    text = "".join(f"{word:04x}\n" for word in array.view(np.uint16).flat).encode()
    clean = {
        "x.npy": npy(array),
        "x.npz": npz(np.savez_compressed, x=array),
        "x.safetensors": safetensors.numpy.save({"x": array}),
        "x.hex": text,
        "x.bin": array.tobytes(),
    }[name]
    given = {"shape": (3, 5), "in_dtype": "fp16"} if name in ("x.hex", "x.bin") else {}
    random, refused = np.random.default_rng(0), 0
    for _ in range(600):
        at, junk = random.integers(len(clean)), random.bytes(random.integers(1, 3))
        content = (
            clean[:at],
            clean[:at] + junk + clean[at:],
            clean[:at] + junk + clean[at + len(junk) :],
            clean[:at] + clean[at + 1 :],
        )[random.integers(4)]
        (tmp_path / name).write_bytes(content)
        try:
            found = mxkit.quantize(tmp_path / name, **given)._case.inputs["data"].bits
        except mxkit.MxkitError as error:
            assert str(error)
            refused += 1
            continue
        if name == "x.hex":
            words = content.decode("latin-1").replace("_", "").removesuffix("\x1a").split()
            assert found.reshape(-1).tolist() == [int(word, 16) for word in words]
        else:
            theirs = (
                np.frombuffer(content, np.float16)
                if name == "x.bin"
                else outside_reading(name, content)
            )
            assert found.tobytes() == theirs.astype(theirs.dtype.newbyteorder("<")).tobytes()
    assert refused > 300


def test_a_zip_that_claims_more_than_it_can_hold_is_refused(cli):
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy(BITS))
        archive.filelist[0].file_size = 1 << 31
    assert "more than the file can hold" in cli("gen -o case --input x.npz", expect=2).err


def test_a_damaged_manifest_is_refused(cli):
    cli("gen --shape 2x40 -o case", expect=0)
    cli("exec case", expect=0)
    manifest = json.loads(Path("case/case.json").read_text())
    damaged = [
        manifest | {key: junk}
        for key in manifest
        if key not in ("seed", "origin")
        for junk in (None, [], {"x": 1}, "y", 99)
    ]
    damaged += [
        manifest | {"recipe": manifest["recipe"] | {key: junk}}
        for key in manifest["recipe"]
        for junk in ({}, [], "y", -99, "ceil", 7)
    ]
    for each in damaged:
        Path("case/case.json").write_text(json.dumps(each))
        assert "case.json" in cli("compare case", expect=2).err


def test_a_manifests_key_order_does_not_matter(cli):
    cli("gen --op nvfp4 --shape 2x40 -o case", expect=0)
    before = cli("explain case 3", expect=0).out
    Path("case/case.json").write_text(
        json.dumps(json.loads(Path("case/case.json").read_text()), sort_keys=True)
    )
    assert cli("explain case 3", expect=0).out == before


def test_gen_replaces_only_its_own_files(cli):
    Path("mine").mkdir()
    for name in ("input.bin", "case.json"):
        Path("mine", name).write_text("precious")
        assert "will not be replaced" in cli("gen --shape 2x32 -o mine", expect=2).err
        assert Path("mine", name).read_text() == "precious"
    cli("gen --op nvfp4 --shape 2x32 -o case", expect=0)
    cli("exec case", expect=0)
    Path("case/golden.bin").write_text("edited")
    Path("case/output.bin").write_text("a dump")
    before = Path("case/input.bin").read_bytes()
    cli("gen --input case/input.bin --shape 2x32 --in-dtype bf16 -o case", expect=0)
    assert Path("case/input.bin").read_bytes() == before
    assert sorted(path.name for path in Path("case").iterdir()) == [
        "case.json",
        "golden.bin",
        "golden.bin.saved-1",
        "input.bin",
        "output.bin.saved-1",
        "scale_golden.bin",
    ]
    assert "source case" in cli("gen --op dequantize --from case -o ./case", expect=2).err
    Path("case/output.bin").write_text("another")
    cli("exec case", expect=0)
    cli("exec case", expect=0)
    assert sorted(path.read_text() for path in Path("case").glob("output.bin.*")) == [
        "a dump",
        "another",
    ]


@pytest.mark.parametrize(
    "command", ["run --junit", "run --json", "bench --json", "compare case --plot"]
)
def test_a_report_does_not_replace_another_file(cli, command):
    cli("gen --shape 2x32 -o case", expect=0)
    Path("thesis").write_text("precious")
    assert "not an earlier report" in cli(command, "thesis", expect=2).err
    assert Path("thesis").read_text() == "precious"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_long_hex_words_under_an_unknown_suffix_are_not_read_as_raw(cli, encoding):
    text = (("3f80" * 8 + "\n") * 16).encode(encoding)
    text += b"\n" * (len(text) % 2)
    Path("x.dump").write_bytes(text)
    said = cli(f"gen --input x.dump --shape {len(text) // 2} --in-dtype bf16 -o case", expect=2)
    assert "does not say what it holds" in said.err


def test_a_lock_that_fails_for_another_reason_is_an_error(tmp_path, monkeypatch):
    def fail_with(number):
        def flock(*_):
            raise OSError(number, os.strerror(number))

        monkeypatch.setattr("fcntl.flock", flock)

    fail_with(errno.ENOLCK)
    mxkit.golden(shape=(1, 32)).save(tmp_path / "without-locks")
    fail_with(errno.EIO)
    with pytest.raises(mxkit.MxkitError, match="Input/output error"):
        mxkit.golden(shape=(1, 32)).save(tmp_path / "broken")
