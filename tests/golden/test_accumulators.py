"""Golden's models of matrix units."""

import sys
import time
import tracemalloc

import numpy as np
import pytest
from support import ROOT, pick, script

import mxkit
from mxkit._golden.accumulators.plain_sums import groups
from mxkit._golden.product import accumulate

ROUNDINGS = ("trunc", "floor", "rint")
OPERANDS = [
    {"a_dtype": "e4m3", "b_dtype": "e5m2"},
    {"a_dtype": "e5m2fnuz", "b_dtype": "e4m3fnuz"},
    {"scaling": "mx", "a_dtype": "e5m2", "b_dtype": "e2m3"},
    {"scaling": "mx", "a_dtype": "e2m1", "b_dtype": "e2m1"},
    {"scaling": "nvfp4"},
    {"scaling": "mx", "a_dtype": "int8", "b_dtype": "e2m1", "block_size": 64},
    {"scaling": "mx", "a_dtype": "fp32", "b_dtype": "e4m3"},
    {"scaling": "mx", "a_dtype": "e4m3", "b_dtype": "e2m1", "block_size": 8},
]
NAMED = [("hopper", 0), ("ada", 0), ("cdna3", 1), *(("blackwell", each) for each in (0, 2, 3, 4))]
DATA = [
    {"pattern": "discriminate"},
    {"pattern": "heavy-tailed", "c_pattern": "zeros"},
    {"pattern": "corners", "c_pattern": "corners"},
    {"pattern": "tiny", "b_pattern": "normal", "c_pattern": "tiny"},
    {"pattern": "huge", "b_pattern": "normal", "c_pattern": "huge"},
    {"pattern": "normal", "b_plant": "rare-codes"},
]


def dot(a, b, **options):
    """One fp32 result, of values that e5m2 holds."""
    operands = {"a": np.float32([a]), "b": np.float32([b]), "a_dtype": "e5m2", "b_dtype": "e5m2"}
    return mxkit.golden("matmul", out_dtype="fp32", **operands | options).outputs["data"].item()


def fused(group, align_bits, **options):
    return {"accumulator": "fused", "group": group, "align_bits": align_bits} | options


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        # The products are 1.5 * 1.5 = 2.25 at place 0, then 3/16 and -5/16.
        (fused(4, 4), 2.125),
        (fused(4, 3), 2.25 + 1 / 8 - 2 / 8),
        (fused(4, 3, align_round="floor"), 2.25 + 1 / 8 - 3 / 8),
        (fused(4, 3, align_round="rint"), 2.25 + 2 / 8 - 2 / 8),
        # Alone in its group, 2.25 becomes a sum at place 1.
        (fused(1, 3), 2.25 + 0 - 1 / 4),
        (fused(1, 3, promote_every=1), 2.125),
        (fused(4, 4, sum_bits=3), 2),
        (fused(4, 4, sum_bits=3, sum_round="rint"), 2),
        (fused(2, 4, sum_bits=3, sum_round="rint"), 2.25),
        (fused(4, 4, beta=1, c=[[32.0]]), 34.125),
        (fused(4, 4, c_enters="start", c=[[32.0]]), 34),
    ],
)
def test_a_sum_worked_by_hand(options, expected):
    assert dot([1.5, 3 / 16, -5 / 16], [1.5, 1, 1], **options) == expected


def test_the_exact_sum_is_rounded_once():
    large, tie, tiny = 2.0**15, 2.0**-9, 2.0**-16
    assert dot([large, tie, tiny], [1, 1, tiny]) == large
    assert dot([large, tie, tiny], [1, 1, tiny], accumulator="exact") == large + 2 * tie
    assert dot([large, tiny, large], [large, tiny, -large], accumulator="exact") == tiny * tiny


def check_against_the_twin(random, seed, group, /, **options):
    k = pick(random, (1, 33, 64, 150))
    options |= {"c_enters": pick(random, ("end", "start")), "beta": 1, "out_dtype": "fp32"}
    if random.integers(2):
        options["promote_every"] = group * random.integers(1, 4)
    case = mxkit.golden("matmul", shape=(4, 5, k), seed=seed, **DATA[seed % len(DATA)], **options)
    product = case._case.reference.product()
    for index, fast in enumerate(accumulate(product).flat):
        one = product.one_result(index)
        start = 0.0 if one.start is None else one.start.item()
        with np.errstate(all="ignore"):
            *_, last = groups(one.a, one.b, start, one.accumulator)
        plain = np.float32(last.so_far if last.promoted is None else last.promoted)
        assert fast.tobytes() == plain.tobytes() or (np.isnan(fast) and np.isnan(plain)), index


@pytest.mark.parametrize("seed", range(42))
def test_every_accumulator_equals_its_plain_twin(seed):
    random, operands = np.random.default_rng(seed), OPERANDS[seed % len(OPERANDS)]
    of_blocks = operands.get("scaling") == "nvfp4"
    group = pick(random, (16, 48, 256) if of_blocks else (1, 3, 8, 32, 256))
    given = fused(group, pick(random, (0, 5, 13, 25, 46)), sum_bits=pick(random, (1, 13, 23)))
    given |= {name: pick(random, ROUNDINGS) for name in ("align_round", "sum_round")}
    check_against_the_twin(random, seed, group, **operands, **given)
    check_against_the_twin(random, seed, 7, **operands, accumulator="exact")
    unit, which = NAMED[seed % len(NAMED)]
    check_against_the_twin(random, seed, 64, **OPERANDS[which], accumulator=unit)


def test_a_named_unit_writes_its_own_nan_and_blackwell_ignores_a_scales_sign():
    nan = {"a": [[np.nan]], "b": [[1.0]]}
    for out, own, usual in (("fp32", 0x7FFFFFFF, 0x7FC00000), ("bf16", 0x7FFF, 0x7FC0)):
        for options, bits in (({"accumulator": "ada"}, own), (fused(16, 13), usual)):
            result = mxkit.golden("matmul", out_dtype=out, **nan, **options).outputs["data"]
            assert int.from_bytes(result.tobytes(), "little") == bits
    one = np.uint8([[2]])
    negated = {"a": one, "b": one, "a_scales": np.uint8([[0xB8]]), "b_scales": np.uint8([[0x38]])}
    negated |= {"a_scale_layout": "dense", "b_scale_layout": "dense", "shape": (1, 1, 1)}
    negated |= {"scale_a": 1, "scale_b": 1}
    for options, expected in (({"accumulator": "blackwell"}, 1), (fused(64, 35), -1)):
        case = mxkit.golden("matmul", scaling="nvfp4", out_dtype="fp32", **negated, **options)
        assert case.outputs["data"].item() == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--accumulator hopper --scaling mx", "it takes per-tensor e4m3 or e5m2"),
        ("--accumulator cdna3", "it takes per-tensor e4m3fnuz or e5m2fnuz"),
        ("--accumulator blackwell --scaling mx --block-size 64", "MXFP4 in blocks of 32"),
        ("--accumulator fused --group 8", "needs --group and --align-bits"),
        ("--accumulator ada --sum-bits 20", "--sum-bits goes with --accumulator fused only"),
        ("--promote-every 64", "--promote-every needs another --accumulator"),
        ("--accumulator hopper --promote-every 48", "a multiple of the group, 32"),
        ("--accumulator exact --c-enters start --alpha 2", "needs --alpha 1, not 2"),
        ("--accumulator fused --group 8 --align-bits 9 --scaling nvfp4", "a multiple of 16"),
        (
            "--accumulator fused --group 16 --align-bits 9 --scaling nvfp4 --a-dtype bf16",
            "NVFP4 for both operands or for neither",
        ),
    ],
)
def test_what_does_not_go_together_is_refused(cli, options, cause):
    assert cause in cli("gen --op matmul --shape 2x2x64 -o case", options, expect=2).err


def test_explain_shows_each_groups_place_and_losses(cli):
    np.save("a.npy", np.float32([[1.5, 3 / 16, -5 / 16]]))
    np.save("b.npy", np.float32([[1.5, 1, 1]]))
    unit = "--accumulator fused --group 2 --align-bits 3"
    cli("gen --op matmul --a a.npy --b b.npy -o case", unit, expect=0)
    words = " ".join(cli("explain case 0,0", expect=0).out.split())
    assert (
        "k 0..1 highest place 0, so multiples of 2^-3; so far 2.375 "
        "k 1: 0.1875 at place -3 lost 0.0625 "
        "k 2..2 highest place 1, so multiples of 2^-2; so far 2 "
        "the running sum: 2.375 at place 1 lost 0.125 k 2: -0.3125 at place -2 lost -0.0625"
    ) in words
    assert "the built-in kernels lack --accumulator fused" in cli("exec case", expect=2).err


def test_the_runner_holds_a_simulator_to_its_accumulator(cli, tmp_path):
    (tmp_path / "hopper.py").write_text(
        "import struct, sys, mxkit\n"
        "told = dict(word.split('=') for word in sys.argv[1:])\n"
        "given = {name: told[name.replace('_', '-')] for name in ('a_dtype', 'b_dtype')}\n"
        "given |= {'a': 'input.bin', 'b': 'b_input.bin', 'shape': [told[x] for x in 'mnk']}\n"
        "(beta,) = struct.unpack('>f', bytes.fromhex(told['beta'][2:]))\n"
        "given |= {'c': 'c_input.bin', 'beta': beta}\n"
        "options = {'accumulator': 'hopper', 'out_dtype': 'fp32'}\n"
        "for name, each in mxkit.golden('matmul', **given, **options).outputs.items():\n"
        "    each.tofile('output.bin' if name == 'data' else 'amax_output.bin')\n"
    )
    device = script(
        tmp_path / "device",
        f'PYTHONPATH="{ROOT}" exec "{sys.executable}" "{tmp_path}/hopper.py" "$@"',
    )
    run = "run --op matmul --out-dtype fp32 --shard 1/24 --pe 1 -j 1 --work-dir cases --launcher"
    assert "1 passed" in cli(run, [f"{device} {{args}}"], "--accumulator hopper", expect=0).out
    assert "1 failed" in cli(run, [f"{device} {{args}}"], "--accumulator ada", expect=1).out


@pytest.mark.sweep
@pytest.mark.parametrize(
    "options",
    [
        *({"accumulator": unit} | OPERANDS[which] for unit, which in NAMED[1:]),
        {"accumulator": "exact", "scaling": "mx"},
        fused(4, 20, align_round="rint"),
    ],
    ids=str,
)
def test_512_cubed_takes_under_10_seconds_and_500_mb(options):
    tracemalloc.start()
    started = time.thread_time()
    mxkit.golden("matmul", shape=(512, 512, 512), pattern="normal", **options)
    seconds, peak = time.thread_time() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seconds < 10 and peak < 400e6
