"""`identify` on the dumps of matrix units."""

import json
import math
import time

import numpy as np
import pytest
from support import pick

import mxkit

ROUNDINGS = ("trunc", "floor", "rint")
USUAL = {"align_round": "trunc", "sum_bits": 23, "sum_round": "trunc", "c_enters": "end"}


def drawn(seed):
    random = np.random.default_rng(seed)
    group = pick(random, (2, 3, 4, 6, 8, 8, 12, 16, 16, 24, 32, 32, 64, 128))
    options = {"accumulator": "fused", "group": group, "align_bits": int(random.integers(8, 31))}
    options |= {name: pick(random, ROUNDINGS) for name in ("align_round", "sum_round")}
    options |= {"sum_bits": int(random.integers(8, 24)), "c_enters": pick(random, ("end", "start"))}
    return options | ({"promote_every": group * int(random.integers(1, 6))} if seed % 2 else {})


def behaviour(options):
    """Equal for two accumulators of e4m3 that give the same bytes on any input.

    A product is at most 1.875^2 times its place and the running sum under twice its own. With
    mantissa bits for all of their total, the sum is never rounded.
    """
    options = USUAL | options
    total_bits = math.floor(math.log2(1.875**2 * options["group"] + 2))
    if options["sum_bits"] >= options["align_bits"] + total_bits:
        options |= {"sum_bits": 23, "sum_round": "trunc"}
    return options


def identified(case_options, unit):
    dump = mxkit.golden("matmul", **case_options, **unit).outputs["data"]
    return mxkit.identify(mxkit.golden("matmul", **case_options), {"data": dump})


@pytest.mark.parametrize(
    "seed", [pytest.param(each, marks=[pytest.mark.sweep] * (each > 1)) for each in range(50)]
)
def test_discriminate_settles_a_random_accumulator(seed):
    found = identified({"pattern": "discriminate"}, drawn(seed))
    assert found and all(behaviour(each) == behaviour(drawn(seed)) for each in found)


@pytest.mark.parametrize(
    ("operands", "unit"),
    [
        ({"scaling": "nvfp4"}, {"accumulator": "blackwell", "c_enters": "start"}),
        ({"a_dtype": "e4m3fnuz", "b_dtype": "e5m2fnuz"}, {"accumulator": "cdna3"}),
    ],
)
def test_discriminate_names_a_unit(operands, unit):
    assert identified({"pattern": "discriminate"} | operands, unit)[0] == unit


def test_an_ordinary_dump_fails_the_bound_and_is_named(cli):
    product = "gen --op matmul --shape 64x64x256 --pattern normal --out-dtype fp32"
    cli(product, "-o case", expect=0)
    cli(product, "--accumulator hopper --promote-every 128 -o gpu", expect=0)
    dump = "case --actual gpu/golden.bin"
    assert "`identify` names" in cli("compare", dump, "--accumulation any", expect=1).out
    started = time.thread_time()
    report = json.loads(cli("identify --json", dump, expect=0).out)
    assert time.thread_time() - started < 30
    assert report["matches"] == [{"accumulator": "hopper", "promote-every": 128}]
    assert report["undecided"] == {}


def test_what_a_dump_leaves_open_is_said_and_every_match_is_one():
    case = {"shape": (8, 8, 32), "pattern": "normal", "out_dtype": "fp32"}
    unit = {"accumulator": "fused", "group": 8, "align_bits": 9, "align_round": "floor"}
    found = identified(case, unit)
    assert unit in found and {"sum_bits", "sum_round"} <= found.undecided.keys()
    assert not {"group", "align_bits", "align_round"} & found.undecided.keys()
    assert " to 23" in found.text()
    expected = mxkit.golden("matmul", **case, **unit).outputs["data"]
    for match in found:
        mxkit.assert_matches(mxkit.golden("matmul", **case, **match), {"data": expected})


def test_a_change_back_to_a_default_is_listed_and_a_wrong_sum_has_no_match():
    options = {"shape": (8, 8, 32), "pattern": "heavy-tailed", "out_dtype": "fp32"}
    case = mxkit.golden("matmul", **options, accumulator="ada", promote_every=16)
    dump = mxkit.golden("matmul", **options, accumulator="ada").outputs["data"].copy()
    assert mxkit.identify(case, {"data": dump})[0] == {"promote_every": None}
    dump.view(np.uint32)[7, 7] ^= 1 << 20
    assert not mxkit.identify(case, {"data": dump})
