import itertools
import json

import numpy as np
import pytest
from support import copies, in_sweep, pick, write_outputs

import mxkit
from mxkit._golden import scalings
from mxkit._golden.conventions import CONVENTIONS
from mxkit._golden.formats import FORMATS
from mxkit._golden.rules import RULES
from mxkit._operators.nvfp4.recipe import ROUND
from mxkit._options.conventions import options_for


def departures(scaling, nibbles=False):
    """The tables' entries, as the values of each keyword other than its default."""
    found = {} if nibbles else {"scale_layout": [each.name for each in scaling.layouts[1:]]}
    for each in CONVENTIONS:
        if scaling in each.scalings and bool(each.nibbles) == nibbles:
            found.setdefault(each.aspect.replace("-", "_"), []).append(each.name)
    return found


MX = departures(scalings.MX) | {
    "algo": [name for name, rule in RULES.items() if rule.formats is None][1:],
    "round": ["away", "ties-zero", "trunc"],
    "nan_fill": ["zero"],
    "pad_byte": [0x7F, 1],
}
FOUR_BITS = departures(scalings.MX, nibbles=True)
NVFP4 = departures(scalings.NVFP4) | departures(scalings.NVFP4, nibbles=True)
NVFP4 |= {"scaling": ["2d"], "round": ["stochastic", "trunc"], "amax": ["none"]}


def same_bytes(a, b):
    return all(
        a.outputs[name].tobytes() == b.outputs[name].tobytes()
        for name in b.outputs
        if name != "amax"
    )


@pytest.mark.parametrize(
    ("op", "name", "value"),
    [
        (op, name, value)
        for op, pool in (("mx-quant", MX | FOUR_BITS), ("nvfp4", NVFP4))
        for name, values in pool.items()
        for value in values
    ],
)
def test_each_entry_of_the_tables_changes_bytes_and_is_found(op, name, value):
    base = {"op": op, "shape": (75, 70), "in_dtype": "fp32", "pattern": "corners"}
    if op == "mx-quant":
        base |= {"axis": 0, "dtype": "e2m1" if name in FOUR_BITS else "e4m3"}
    elif value == "flashinfer":
        base |= {"pattern": "two-level"}
    else:
        base |= {"pattern": "discriminate" if name == "arithmetic" else "finite"}
    case, dump = mxkit.golden(**base), mxkit.golden(**base | {name: value})
    assert not same_bytes(case, dump)
    assert {name: value} in mxkit.identify(case, dump.outputs)


@pytest.mark.parametrize("seed", range(48))
def test_random_conventions_are_found(seed):
    random = np.random.default_rng(seed)
    pattern = pick(random, ["corners", "normal"])
    values = mxkit.golden(shape=(70, 75), seed=seed, in_dtype="fp32", pattern=pattern).inputs[
        "data"
    ]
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
        ({}, {"dtype": "int8"}),
        ({"dtype": "int8"}, {"dtype": "e5m2"}),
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
    [
        ("e2m1", "bf16", 0),
        in_sweep("e4m3", "fp32", -1),
        in_sweep("e5m2", "fp16", -1),
        in_sweep("e1m2", "bf16", -1),
        in_sweep("e1m2", "fp32", -1),
        in_sweep("int8", "fp32", -1),
    ],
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
    for values in itertools.product(*choices.values()):
        options = dict(zip(choices, values, strict=True))
        on_small, on_large = (
            tuple(
                array.tobytes() for array in mxkit.quantize(each, **base | options).outputs.values()
            )
            for each in (small, large)
        )
        first, expected = seen.setdefault(on_small, (options, hash(on_large)))
        assert expected == hash(on_large), f"{first} and {options}"


@pytest.mark.parametrize("in_dtype", ["bf16", "fp16", "fp32"])
def test_discriminate_separates_every_recipe_of_nvfp4(in_dtype):
    source = mxkit.golden("nvfp4", pattern="discriminate", in_dtype=in_dtype).inputs["data"]
    assert source.size < 4096
    choices = {each.name: each.choices for each in options_for(scalings.NVFP4)}
    choices |= {"scaling": ("1d", "2d"), "round": ROUND.choices, "amax": ("auto", "none")}
    seen = {}
    for values in itertools.product(*choices.values()):
        options = dict(zip(choices, map(str, values), strict=True))
        if (options["amax"], options["tensor-scale"]) != ("none", "inverted"):
            try:
                case = mxkit.quantize(source, op="nvfp4", in_dtype=in_dtype, **options)
            except mxkit.MxkitError:
                continue
            dump = b"".join(each.tobytes() for each in case.outputs.values())
            # These differ only in roundings, and the pattern's ties need an exact tensor scale.
            if options["arithmetic"] in ("mlx", "comfy-quants", "comfy-kitchen"):
                options["arithmetic"] = "mlx"
            if options["arithmetic"] == "flashinfer":
                options["arithmetic"] = "transformer-engine"
            assert seen.setdefault(dump, options) == options
    assert len(seen) > 100
