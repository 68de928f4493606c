import json

import numpy as np
import pytest
from support import copies, pick, write_outputs

import mxkit
from mxkit._compare.search import combinations
from mxkit._golden.formats import FORMATS

MX = {
    "algo": ["rceil", "ceil", "even"],
    "round": ["away", "ties-zero", "trunc"],
    "scale_layout": ["interleaved", "dense", "swizzled"],
    "nan_fill": ["zero"],
    "tiny": ["flush"],
    "zero_sign": ["drop"],
    "overflow": ["nan"],
    "subnormals": ["flush"],
    "nonfinite": ["skip-nan"],
    "amax_round": ["bf16"],
    "pad_byte": [0x7F, 1],
}
FOUR_BITS = {"nibble_order": ["high-first", "split"]}
NVFP4 = FOUR_BITS | {
    "scaling": ["2d"],
    "arithmetic": ["torchao"],
    "tensor_scale": ["inverted"],
    "round": ["stochastic", "trunc"],
    "scale_layout": ["dense", "swizzled"],
    "amax": ["none"],
    "zero_sign": ["drop"],
}


def same_bytes(a, b):
    return all(
        a.outputs[name].tobytes() == b.outputs[name].tobytes()
        for name in b.outputs
        if name != "amax"
    )


@pytest.mark.parametrize("seed", range(48))
def test_random_conventions_are_found(seed):
    random = np.random.default_rng(seed)
    values = (
        mxkit.golden(
            shape=(70, 75), seed=seed, in_dtype="fp32", pattern=pick(random, ["corners", "normal"])
        )
        ._case.inputs["data"]
        .values()
    )
    if seed % 4 == 0:
        base, pool = {"op": "nvfp4"}, NVFP4
    else:
        base = {
            "dtype": pick(random, ["e4m3", "e5m2", "e2m1", "e2m1", "e3m2", "e4m3fnuz"]),
            "axis": seed % 2,
            "in_dtype": pick(random, ["bf16", "fp16", "fp32"]),
        }
        pool = MX | (FOUR_BITS if FORMATS[base["dtype"]].bits == 4 else {})
    drawn = {
        str(name): pick(random, pool[name])
        for name in random.choice(list(pool), random.integers(4), replace=False)
    }
    dump = mxkit.quantize(values, **base | drawn)
    matches = mxkit.identify(mxkit.quantize(values, **base), dump.outputs)
    assert drawn in matches or len(matches[0]) < len(drawn)
    assert [len(match) for match in matches] == sorted(map(len, matches))
    for match in [matches[0], matches[-1], *(pick(random, matches) for _ in range(5))]:
        assert same_bytes(mxkit.quantize(values, **base | match), dump), match


@pytest.mark.parametrize(
    ("base", "change"),
    [
        ({}, {"dtype": "e4m3fnuz"}),
        ({}, {"axis": 0}),
        ({}, {"block_size": 64}),
        ({}, {"algo": "cublas", "amax_floor": 100}),
        ({"dtype": "e2m1"}, {"algo": "dynamic-range", "dst_type_max": 7.3}),
    ],
)
def test_other_problems_and_continuous_options_are_found(base, change):
    values = np.random.default_rng(0).standard_normal((128, 256)).astype(np.float32)
    dump = mxkit.quantize(values, **base | change)
    simplest = mxkit.identify(mxkit.quantize(values, **base), dump.outputs)[0]
    assert set(simplest) == set(change) and same_bytes(
        mxkit.quantize(values, **base | simplest), dump
    )


@pytest.mark.parametrize("options", [{}, {"dtype": "e2m1"}, {"op": "nvfp4"}])
def test_noise_and_one_wrong_bit_match_nothing(options):
    case = mxkit.golden(shape=(33, 71), **options)
    random = np.random.default_rng(0)
    assert (
        mxkit.identify(
            case,
            {
                name: random.integers(256, size=array.nbytes, dtype=np.uint8)
                for name, array in case.outputs.items()
            },
        )
        == []
    )
    for name in case.outputs:
        outputs = copies(case)
        outputs[name].reshape(-1).view(np.uint8)[-1] ^= 0x10
        assert mxkit.identify(case, outputs) == []


def test_the_command_lists_matches_and_what_it_cannot_tell_apart(cli):
    cli("gen --shape 16x96 --dtype e2m1 --pattern normal -o case", expect=0)
    cli(
        "gen --input case/input.bin --shape 16x96 --in-dtype bf16 --dtype e2m1 --algo ceil "
        "--nibble-order high-first --scale-layout dense --hex -o theirs",
        expect=0,
    )
    dump = "--actual theirs/golden.hex --actual scale=theirs/scale_golden.hex"
    assert json.loads(cli("identify case --json", dump, expect=0).out)["matches"][0] == {
        "algo": "ceil",
        "scale-layout": "dense",
        "nibble-order": "high-first",
    }
    assert "--nan-fill nan, zero" in cli("identify case", dump, expect=0).out


def test_without_a_match_the_nearest_is_described(cli):
    cli("gen --shape 64x64 --pattern normal -o case", expect=0)
    outputs = copies(mxkit.golden(shape=(64, 64), pattern="normal", round="trunc"))
    outputs["data"][48:] = 0
    write_outputs("case", outputs)
    text = cli("identify case", expect=1).out
    assert "Nearest, and not a match: --round trunc" in text and "PE 3, if 4 PEs" in text


@pytest.mark.parametrize(
    ("dtype", "in_dtype", "axis"),
    [("e4m3", "fp32", -1), ("e2m1", "bf16", 0), ("e5m2", "fp16", -1), ("e1m2", "bf16", -1)],
)
def test_discriminate_separates_all_that_can_differ(dtype, in_dtype, axis):
    base = {"dtype": dtype, "in_dtype": in_dtype, "axis": axis}
    small, large = (
        mxkit.golden(**base, **source)._case.inputs["data"]
        for source in ({"pattern": "discriminate"}, {"shape": (159, 95)})
    )
    assert small.spec.size < 4096
    choices = {
        name: [mxkit.golden(shape=(1,)).recipe[name], *values]
        for name, values in MX.items()
        if name not in ("scale_layout", "pad_byte")
    }
    seen = {}
    for options in combinations(choices):
        on_small, on_large = (
            tuple(
                array.tobytes() for array in mxkit.quantize(each, **base | options).outputs.values()
            )
            for each in (small, large)
        )
        first, expected = seen.setdefault(on_small, (options, hash(on_large)))
        assert expected == hash(on_large), f"{first} and {options}"
