"""`pack` and `unpack` in the harness, and GGUF's blocks against the `gguf` package."""

import gguf
import numpy as np
import pytest
from models import fixture, weights
from support import script

import mxkit
from mxkit._gen.generate import generate
from mxkit._golden.gguf_blocks import GGUF_BLOCKS
from mxkit._golden.tensor import Tensor
from mxkit._run.device import Limits
from mxkit._run.machine import Machine
from mxkit._run.selection import Selector

KINDS = {"mx": "MXFP4", "nvfp4": "NVFP4"}
SCHEMES = [
    {"dtype": "e2m1"},
    {"dtype": "e3m2", "block_size": 96},
    {"scaling": "nvfp4"},
    {"scaling": "tensor"},
    {"tile": "16x48", "dtype": "int8", "scale_dtype": "bf16"},
    {"tile": "1x0"},
]


def random_blocks(scaling, n, k):
    size, nbytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[KINDS[scaling]]]
    return np.random.default_rng(0).integers(256, size=(n, k // size * nbytes), dtype=np.uint8)


@pytest.mark.parametrize(("scaling", "shared"), [("mx", 0xFF), ("nvfp4", 0x7F)])
def test_blocks_mean_what_gguf_says_but_for_the_last_scale_bytes(scaling, shared):
    blocks, block = random_blocks(scaling, 256, 128), GGUF_BLOCKS[KINDS[scaling]]
    scales = blocks.reshape(256, -1, block.nbytes)[..., : block.scales]
    scales[...] = np.arange(256)[:, None, None]
    scales[1:shared, 1:] -= np.arange(block.scales, dtype=np.uint8) % 2
    with np.errstate(over="ignore"):
        theirs = gguf.dequantize(blocks, gguf.GGMLQuantizationType[KINDS[scaling]])
    ours = mxkit.dequantize(block.read(Tensor.of(blocks, "uint8")))
    agree = (ours == theirs).all(axis=1)
    # In e4m3 the byte 0x80 is zero to both, whatever its sign.
    assert set(np.flatnonzero(agree)) == {*range(shared), 0x80}


@pytest.mark.parametrize("scaling", KINDS)
def test_blocks_pack_as_their_codes_do_and_come_back(scaling):
    blocks = random_blocks(scaling, 37, 192)
    packed = mxkit.golden("pack", input=blocks, scaling=scaling, gguf=True)
    assert list(packed.inputs) == ["data"] and np.array_equal(packed.inputs["data"], blocks)
    apart = GGUF_BLOCKS[KINDS[scaling]].read(Tensor.of(blocks, "uint8"))
    assert mxkit.compare(packed, mxkit.golden("pack", from_=apart).outputs)
    back = mxkit.golden("unpack", from_=packed, gguf=True)
    assert np.array_equal(back.inputs["data"], packed.outputs["data"])
    assert np.array_equal(back.outputs["data"], blocks)
    some = mxkit.golden("unpack", from_=packed, gguf=True, lookup=np.array([36, 0, 36]))
    assert np.array_equal(some.outputs["data"], blocks[[36, 0, 36]])


def test_a_real_files_blocks_are_the_input(cli):
    path = fixture("ggml-mxfp4")
    stored = next(e for e in gguf.GGUFReader(path).tensors if e.tensor_type.name == "MXFP4")
    cli(f"gen --op pack --gguf --input {path}:{stored.name} -o case", expect=0)
    assert np.array_equal(mxkit.Golden.load("case").inputs["data"], stored.data)
    shape = "x".join(map(str, stored.shape[::-1]))
    cli(f"gen --op pack --gguf --input case/input.bin --shape {shape} -o raw", expect=0)
    cli("gen --op unpack --gguf --from raw --hex --lookup 1 -o back", expect=0)
    assert np.array_equal(mxkit.Golden.load("back").outputs["data"], stored.data[1:2])


@pytest.mark.parametrize("options", SCHEMES, ids=str)
def test_unpack_undoes_pack_and_a_lookup_takes_rows(options):
    options = options | {"input": weights(70, 75, dtype=np.float32)}
    dense = {} if options.get("scaling") == "tensor" else {"scale_layout": "dense"}
    packed = mxkit.golden("pack", **options, **dense)
    whole = mxkit.golden("unpack", **options)
    assert np.array_equal(whole.inputs["data"], packed.outputs["data"])
    assert whole.outputs.keys() == packed.inputs.keys() and mxkit.compare(whole, packed.inputs)
    rows = np.array([69, 15, 16, 15])
    some = mxkit.golden("unpack", **options, lookup=rows).outputs
    assert np.array_equal(some["data"], packed.inputs["data"][rows])
    height = int(options.get("tile", "1x").split("x")[0])
    assert not dense or np.array_equal(some["scale"], packed.inputs["scale"][rows // height])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("pack --gguf --shape 2x48", "a multiple of 32"),
        ("unpack --gguf --scaling nvfp4 --shape 2x32", "a multiple of 64"),
        ("pack --gguf --dtype e4m3 --shape 2x32", "GGUF has blocks for"),
        ("pack --gguf --block-size 64 --shape 2x64", "GGUF has blocks for"),
        ("pack --gguf --axis 0 --shape 32x32", "run along rows"),
        ("unpack --scale-layout swizzled --shape 2x32", "always dense"),
        ("unpack --scaling mx --tile 1x32 --shape 2x32", "tiled"),
        ("unpack --lookup 0,2 --shape 2x32", "names row 2, but the last is 1"),
        ("unpack --lookup=-1 --shape 2x32", "row numbers"),
        ("unpack --lookup random-0 --shape 2x32", "row numbers"),
        ("unpack --k-padding 3 --shape 2x30", "contradicts K = 30"),
    ],
)
def test_bad_options_are_refused(cli, words, said):
    assert said in cli("gen -o case --op", words, expect=2).err


@pytest.mark.parametrize("op", ["pack", "unpack"])
def test_narrow_tiles_are_golden_only(cli, op):
    cli(f"gen --op {op} --tile 1x16 --dtype e2m1 --shape 2x32 -o case", expect=0)
    assert "lack --scaling tiled --dtype e2m1" in cli("exec case", expect=2).err


@pytest.mark.parametrize(
    ("words", "index", "said"),
    [
        ("pack --gguf", "1,17,3", "the scale of block 1"),
        ("unpack --dtype e2m1 --lookup 35", "0,33", "panel 1, row 18, column 3"),
        ("unpack --gguf --scaling nvfp4", "33,13", "k 17 (low nibble) and 25 in row 33"),
        ("unpack --gguf --scaling nvfp4", "33,13", "panel 1, row 10 and row 14, column 1"),
        ("unpack --gguf --scaling nvfp4", "0,38", "the scale of block 6"),
        ("unpack --tile 16x32 --lookup 35", "0,2 --output scale", "tile [2, 2]"),
    ],
)
def test_explain_says_where_a_byte_comes_from(cli, words, index, said):
    cli("gen --shape 40x128 -o case --op", words, expect=0)
    assert said in cli("explain case", index, expect=0).out


@pytest.mark.parametrize(
    ("words", "smallest"),
    [
        ("pack --gguf --scaling nvfp4 --shape 9x256", (1, 36)),
        ("unpack --dtype e4m3 --shape 9x250 --lookup random-7", (1, 26)),
        ("unpack --tile 4x48 --shape 8x288", (4, 96)),
    ],
)
def test_shrink_cuts_whole_blocks(cli, tmp_path, words, smallest):
    add_one = r"tr '\0-\377' '\1-\377\0'"
    body = f"for f in *golden.bin; do {add_one} <$f >${{f%golden.bin}}output.bin; done"
    cli("gen --pattern normal -o case --op", words, expect=0)
    cli("shrink case -o small --launcher", script(tmp_path / "wrong", body))
    small = mxkit.Golden.load("small")
    assert (small.inputs if words.startswith("pack") else small.outputs)["data"].shape == smallest


@pytest.mark.parametrize(
    ("given", "most"), [({}, (40, 100)), ({"gguf": True}, None), ({"shape": "2x96"}, None)], ids=str
)
def test_an_option_or_a_limit_leaves_only_gguf_cases_that_can_be_made(given, most):
    selector = Selector(["PACK", "UNPACK"], given, Machine(), Limits(max_shape=most))
    jobs = selector.jobs((e, case) for e in selector.kinds for case in selector.pairings(e, False))
    jobs = [job for job in jobs if job.options["gguf"]]
    assert len(jobs) >= 2
    for job in jobs:
        assert generate(job.options).recipe.gguf
