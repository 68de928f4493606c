import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from models import CHECKPOINTS, LAYERS, ORIGINAL, fixture, load, save, save_model, weights
from support import ROOT, run, run_ok

import mxkit
from mxkit._golden.formats import ELEMENT_FORMATS

STORED = ROOT / "tests/stored/export-1"
LATEST = ROOT / "tests/stored/export-2"
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
LISTING = r"""
#include <stdio.h>
#include "weights.h"
static unsigned char blob[1 << 20];
int main(int count, char **words) {
  const size_t size = fread(blob, 1, sizeof blob, fopen(words[count - 1], "rb"));
  const char *problem = weights_check(blob, size);
  if (problem != NULL) return puts(problem), 1;
  for (size_t at = 0; at < WEIGHTS_TENSOR_COUNT; ++at) {
    const struct mxkit_export_tensor *t = weights_find(weights_tensors[at].name);
    for (const char *c = t->name; *c != 0; ++c) printf("%02x", (unsigned char)*c);
    printf(" %d %d %d %a\n", (int)t->offset, (int)t->rows, (int)t->columns, t->tensor_scale);
  }
  return weights_find("none") != NULL;
}
"""
VIEWING = r"""
#include <mxkit/export_view.hpp>
#include "weights.h"
mxkit::PackedView VIEW(const void *blob, const char *name) {
  const mxkit_export_tensor &entry = *weights_find(name);
#if WEIGHTS_FORMAT_VERSION == 1
  if (entry.scaling == MXKIT_EXPORT_TILED) return mxkit::export_view(blob, entry);
#else
  mxkit_export_tensor later = entry;
  later.packed_layout = static_cast<mxkit_export_layout>(1);
  if (mxkit_export_view(blob, later).layout != mxkit::PackedLayout{1}) return {};
#endif
  return mxkit_export_view(blob, entry);
}
"""
MULTIPLYING = r"""
#include <cstdio>
#include <mxkit/matmul.hpp>
mxkit::PackedView old_view(const void *, const char *), new_view(const void *, const char *);
static float blob[1 << 12], identity[64 * 64], d[64 * 3], work[1 << 14];
int main(int, char **words) {
  if (std::fread(blob, 1, sizeof blob, std::fopen(words[2], "rb")) == 0) return 1;
  const mxkit::PackedView b = (words[1][0] == 'o' ? old_view : new_view)(blob, words[3]);
  for (size_t at = 0; at < b.k; ++at) identity[at * (b.k + 1)] = 1;
  const mxkit::ValueView a{identity, mxkit::MatrixShape{b.k, b.k}};
  if (mxkit::matmul(a, b, {}, nullptr, d, nullptr, work) != mxkit::Status::ok) return 1;
  for (size_t at = 0; at < b.k * b.n; ++at) std::printf("%.9g ", d[at]);
}
"""


def bytes_of(export, entry):
    return export.blob.read_bytes()[entry["offset"] :][: entry["bytes"]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": "e2m1", "algo": "even"},
        {"dtype": "e2m3", "block_size": 64, "in_dtype": "fp16"},
        {"preset": "ggml"},
        {"op": "nvfp4", "scaling": "2d"},
        {"op": "nvfp4", "preset": "compressed-tensors"},
        {"op": "nvfp4", "amax": "none"},
    ],
    ids=str,
)
def test_matrices_are_what_gen_and_pack_make_and_the_rest_is_copied(tmp_path, options):
    tensors = {"w": weights(37, 75), "norm": weights(75), "steps": np.int64(7).reshape(())}
    export = mxkit.export(save(tmp_path / "m", tensors), tmp_path / "out", **options)
    index = {each["name"]: each for each in export.tensors}
    assert all(each["offset"] % 64 == 0 for each in index.values())
    for name in ("norm", "steps"):
        assert bytes_of(export, index[name]) == tensors[name].tobytes()
    case = mxkit.quantize(tensors["w"], **options)
    unscaled = {"tensor_scale": 1.0, "amax": 0.0, "tensor_divisor": None}
    packed = mxkit.golden("pack", from_=mxkit.Quantized(**vars(case.quantized) | unscaled))
    assert bytes_of(export, index["w"]) == packed.outputs["data"].tobytes()
    assert index["w"]["tensor_scale"] == case.quantized.tensor_scale
    assert "in_dtype" in options or mxkit.audit(export.blob, tmp_path / "m")


@pytest.mark.parametrize("path", sorted(CHECKPOINTS.glob("*-*")), ids=lambda path: path.stem)
def test_a_quantised_checkpoint_keeps_its_values(tmp_path, path):
    export = mxkit.export(path, tmp_path)
    names = [each["name"] for each in export.tensors if each["scaling"]]
    assert len(names) == 3
    for name in names:
        before, after = (mxkit.dequantize(f"{each}:{name}") for each in (path, export.blob))
        assert before.tobytes() == after.tobytes()
    assert mxkit.audit(tmp_path, ORIGINAL.with_suffix(path.suffix), jobs=1)


@pytest.mark.parametrize(("dtype", "tile"), [("e5m2", "16x32"), ("int8", "1x32"), ("int8", "0x0")])
def test_tiles_are_packed_codes_and_then_fp32_scales(tmp_path, dtype, tile):
    values, options = weights(37, 75), {"op": "fp8-tiled", "dtype": dtype, "tile": tile}
    export = mxkit.export(save(tmp_path / "m", {"w": values}), tmp_path / "out", **options)
    case, (entry,) = mxkit.quantize(values, **options), export.tensors
    panels = mxkit.golden("pack", from_=case).outputs["data"]
    assert entry["scaling"] == "tiled" and entry["tile_scales"] == entry["offset"] + panels.nbytes
    assert bytes_of(export, entry) == panels.tobytes() + case.outputs["scale"].tobytes()
    assert np.array_equal(mxkit.dequantize(f"{export.blob}:w"), mxkit.dequantize(case))
    assert mxkit.audit(export.blob, tmp_path / "m")


def test_which_floats_are_quantised(cli):
    def packed(words):
        said = cli("export -o out", words, expect=0).err
        data = Path("out/weights.bin").read_bytes()
        index = json.loads(data[struct.unpack_from("<Q", data, 24)[0] :])
        return {each["name"]: each["shape"] for each in index if each["scaling"]}, said

    experts = "mlp.experts.down_proj"
    floats = {"embed": weights(4, 32), "conv": weights(4, 2, 3), experts: weights(2, 64, 3)}
    save_model("floats", floats | {f"{experts}_bias": weights(2, 3)}, model_type="gpt_oss")
    of_experts = {f"{experts}[{at}]": [3, 64] for at in range(2)}
    assert packed("floats")[0] == {"embed": [4, 32]} | of_experts
    assert packed("floats --keep emb*,embed")[0] == of_experts
    assert mxkit.audit("out", "floats")
    save("mixed", load(fixture("modelopt-nvfp4")) | {"embed": floats["embed"]})
    assert set(packed("mixed")[0]) == set(LAYERS)
    found, said = packed("mixed --dtype e2m1")
    assert set(found) == {"embed", *LAYERS} and "keep their values" in said
    assert "2 tensor(s) have tiles" in packed("floats --op fp8-tiled --tile 1x48")[1]
    for tile in ("128x128", "1x32", "0x0"):
        assert "cannot run" not in packed(f"floats --op fp8-tiled --tile {tile}")[1]
    assert mxkit.audit("out", "floats")


def test_the_header_is_c_keeps_names_as_text_and_checks_its_blob(tmp_path):
    names = ['a"); */ \\', "??/\n#error", "é\x1b1", "${name}"]
    model = save(tmp_path / "m", {name: weights(2 + at, 32) for at, name in enumerate(names)})
    export = mxkit.export(model, tmp_path, op="nvfp4")
    (tmp_path / "list.c").write_text(LISTING)
    run_ok(["gcc", "-std=c99", *STRICT, "list.c", "-o", "list"], cwd=tmp_path)
    lines = run_ok([tmp_path / "list", export.blob]).splitlines()
    for line, each in zip(lines, export.tensors, strict=True):
        name, *sizes, scale = line.split()
        assert bytes.fromhex(name).decode() == each["name"]
        assert list(map(int, sizes)) == [each["offset"], *each["shape"]]
        assert float.fromhex(scale) == each["tensor_scale"]

    data, other = export.blob.read_bytes(), mxkit.export(model, tmp_path / "other").blob
    for changed, in_c, in_python in (
        (data[:100] + bytes([data[100] ^ 1]) + data[101:], "damaged", "CRC-32"),
        (data[:-1], "truncated", "truncated"),
        (data[:8] + b"\3" + data[9:], "format version", "format version 3"),
        (other.read_bytes(), "another blob", None),
    ):
        export.blob.write_bytes(changed)
        assert in_c in run([tmp_path / "list", export.blob]).stdout
        if in_python:
            with pytest.raises(mxkit.MxkitError, match=in_python):
                mxkit.audit(export.blob)


def test_two_headers_go_together_in_cpp_and_name_the_kernels_formats(tmp_path):
    for name in ("one", "two"):
        mxkit.export(ORIGINAL, tmp_path, name=name, jobs=1)
    checks = (
        f"static_assert(int(MXKIT_EXPORT_{name.upper()}) == int(mxkit::Format::{name}));"
        for name in ELEMENT_FORMATS
    )
    source = '#include "one.h"\n#include "two.h"\n' + "\n".join(checks)
    words = [
        "g++",
        "-std=c++20",
        *STRICT,
        f"-I{ROOT}/kernels",
        "-I.",
        "-fsyntax-only",
        "-xc++",
        "-",
    ]
    run_ok(words, cwd=tmp_path, input=source)


@pytest.mark.parametrize("name", ["weights.bin", "weights.h"])
def test_only_an_earlier_export_is_replaced(cli, name):
    for _ in range(2):
        cli("export -o out", ORIGINAL, expect=0)
    assert "the model itself" in cli("export out -o out", expect=2).err
    Path("out", name).write_text("mine")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert "will not be replaced" in cli("export -o out --dtype e2m1", ORIGINAL, expect=2).err
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize("op", ["mx-quant", "nvfp4", "fp8-tiled"])
def test_floats_that_are_not_finite_are_refused(cli, op, value):
    tensors = load(ORIGINAL)
    tensors[LAYERS[1]][3, 40] = value
    assert f"In {LAYERS[1]}, " in cli("export -o out --op", op, save("m", tensors), expect=2).err
    assert not list(Path("out").iterdir())


def test_a_damaged_tensor_is_refused_and_the_earlier_export_stays(cli):
    tensors = load(fixture("modelopt-mxfp4"))
    assert "damaged" not in cli("export -o out", save("m", tensors), expect=0).err
    tensors[f"{LAYERS[1]}_scale"].flat[0] = 0xFF
    assert "scales are NaN" in cli("export -o out", save("m", tensors), expect=2).err
    assert mxkit.audit("out")


def test_a_failure_halfway_leaves_the_earlier_export(cli):
    cli("export -o out", ORIGINAL, expect=0)
    before, tensors = set(Path("out").iterdir()), load(fixture("modelopt-nvfp4"))
    tensors[f"{LAYERS[2]}_scale_2"].fill(np.inf)
    assert "not finite" in cli("export -o out", save("m", tensors), expect=2).err
    assert set(Path("out").iterdir()) == before and mxkit.audit("out", ORIGINAL)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--axis 0", "always run along K"),
        ("--block-size 16", "kernels do not support"),
        ("--op matmul", "must be mx-quant, nvfp4 or fp8-tiled"),
        ("--op nvfp4 --algo even", "does not apply"),
        ("--keep nothing*", "matches no matrix"),
        ("--name ../up", "a letter"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(cli, words, said):
    assert said in cli("export -o out", ORIGINAL, words, expect=2).err
    assert not Path("out").exists()


def with_first_entry(stored, **fields):
    """A blob that is sound but for these fields."""
    data = (stored / "weights.bin").read_bytes()
    start = struct.unpack_from("<Q", data, 24)[0]
    index = json.loads(data[start:])
    rest = data[64:start] + json.dumps([index[0] | fields, *index[1:]]).encode()
    sizes = struct.pack("<IQ", zlib.crc32(rest), 64 + len(rest))
    Path("b.bin").write_bytes(data[:12] + sizes + data[24:64] + rest)
    return "b.bin"


def test_an_index_that_lies_is_refused(cli):
    for key, value in (("offset", 1 << 40), ("shape", [99, 99]), ("scaling", "x"), ("dtype", 3)):
        assert (
            "damaged index" in cli("audit", with_first_entry(STORED, **{key: value}), expect=2).err
        )


@pytest.mark.parametrize("verb", ["audit", "export -o out", "gen --op unpack -o case --input"])
def test_a_later_layout_is_refused_by_name(cli, verb):
    later = with_first_entry(LATEST, packed_layout="panels-of-128", bytes=4608, lanes=128)
    assert "divided.weight is packed as 'panels-of-128'" in cli(verb, later, expect=2).err


@pytest.mark.parametrize("stored", [STORED, LATEST], ids=lambda path: path.name)
def test_a_stored_export_still_opens_and_is_written_the_same(tmp_path, stored):
    for name, expected in np.load(STORED / "values.npz").items():
        assert mxkit.dequantize(f"{stored}:{name}").tobytes() == expected.tobytes()
    again = mxkit.export(stored, tmp_path / "again", jobs=1)
    assert again.blob.read_bytes() == (LATEST / "weights.bin").read_bytes()
    old = (stored / "weights.bin").read_bytes()
    tensors = slice(64, struct.unpack_from("<Q", old, 24)[0])
    assert again.blob.read_bytes()[tensors] == old[tensors]
    for each in again.tensors:
        assert each["packed_layout"] == ("panels-of-32" if each["scaling"] else None)
    (tmp_path / "list.c").write_text(LISTING)
    run_ok(["gcc", "-std=c99", *STRICT, f"-I{stored}", "list.c", "-o", "list"], cwd=tmp_path)
    run_ok([tmp_path / "list", stored / "weights.bin"])


def test_both_versions_run_in_one_program_but_not_in_one_file(tmp_path):
    new = mxkit.export(STORED, tmp_path, jobs=1)
    compile_cpp = ["g++", "-std=c++20", *STRICT, f"-I{ROOT}/kernels"]
    for name, folder in (("old", STORED), ("new", tmp_path)):
        words = [f"-I{folder}", f"-DVIEW={name}_view", "-c", "-xc++", "-", "-o", f"{name}.o"]
        run_ok([*compile_cpp, *words], input=VIEWING, cwd=tmp_path)
    run_ok([*compile_cpp, "old.o", "new.o", "-xc++", "-"], input=MULTIPLYING, cwd=tmp_path)
    for version, blob in (("old", STORED / "weights.bin"), ("new", new.blob)):
        for name, expected in np.load(STORED / "values.npz").items():
            found = run_ok([tmp_path / "a.out", version, blob, name]).split()
            np.testing.assert_allclose(np.float32(found), expected.T.reshape(-1), rtol=2e-7)

    mxkit.export(STORED, tmp_path, name="second", jobs=1)
    headers = [f'#include "{each}"' for each in (STORED / "weights.h", tmp_path / "second.h")]
    for both in (headers, headers[::-1]):
        finished = run(["gcc", "-fsyntax-only", "-xc", "-"], input="\n".join(both))
        assert finished.returncode and "two format versions" in finished.stderr
