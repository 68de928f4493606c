"""A faulty dump for each symptom, and dumps that must draw none."""

import json
from dataclasses import replace

import numpy as np
import pytest
import test_scale_faults
from support import copies, in_sweep, pick, write_outputs

import mxkit
from mxkit._compare.symptoms.evidence import Kind
from mxkit._golden.cast import encode
from mxkit._golden.formats import FP32, decode
from mxkit._golden.product import multiply

NORMAL = {"shape": (16, 128), "pattern": "normal"}
CORNERS = {"shape": (16, 128)}
FP4 = {"dtype": "e2m1"}
INT8 = {"dtype": "int8"}
PRODUCT = {"op": "matmul", "shape": (16, 24, 96), "scaling": "mx"}


def values_of(case):
    return case._case.inputs["data"].values().copy()


def requantized(case, values=None, **changes):
    return copies(
        mxkit.quantize(values_of(case) if values is None else values, **case.recipe | changes)
    )


def changed(name, change):
    def dump(case):
        outputs = copies(case)
        return outputs | {name: change(outputs[name])}

    return dump


def at(where, change):
    def damage(array):
        array[where] = change(array[where])
        return array

    return damage


def under_scales(rule):
    """Elements that are right for the scales that `rule` makes of the blocks' magnitudes."""

    def dump(case):
        blocks, dtype = values_of(case).reshape(16, -1, 32), case.recipe["dtype"]
        scales = rule(np.abs(blocks)).clip(0, 254).astype(np.uint8)
        finite = np.isfinite(blocks).all(-1)
        with np.errstate(all="ignore"):
            codes = encode(
                np.ldexp(blocks.astype(float), 127 - scales[..., None].astype(int)), dtype
            )
        ours = case._case.golden["data"].codes().reshape(blocks.shape)
        codes = np.where(finite[..., None], codes, ours).reshape(16, -1)
        return {"data": codes, "scale": np.where(finite, scales, 255).astype(np.uint8)}

    return dump


def field(values):
    return values.astype(np.float32).view(np.int32) >> 23


def with_scaled(change):
    """Golden's scales, and the codes of `change(values over their scales, values)`."""

    def dump(case):
        scales, values = case.outputs["scale"], values_of(case)
        with np.errstate(all="ignore"):
            scaled = np.ldexp(values.astype(float), 127 - scales.repeat(32, 1).astype(int))
            codes = encode(change(scaled, values), case.recipe["dtype"])
        return {
            "scale": scales,
            "data": np.where(scales.repeat(32, 1) == 255, case.outputs["data"], codes),
        }

    return dump


def keeping_bits(count):
    def truncate(scaled, _):
        mantissas, exponents = np.frexp(scaled)
        return np.ldexp(np.trunc(np.ldexp(mantissas, count)), exponents - count)

    return truncate


def unrounded_scales(case):
    blocks = values_of(case).reshape(16, -1, 16)
    codes = encode(blocks / (np.abs(blocks).max(-1, keepdims=True) / 6), "e2m1")
    return case.outputs | {"data": codes.reshape(16, -1)}


def with_a(change):
    def dump(case):
        product = case._case.reference.product()
        a = replace(product.a, codes=change(product.a.values.copy()).view(np.uint32), element=FP32)
        return {"data": multiply(replace(product, a=a), case.outputs["data"].shape)["data"].bits}

    return dump


def negative_zero_kept(case):
    lost = (case.outputs["data"] == 0) & np.signbit(values_of(case))
    return case.outputs | {"data": np.where(lost, np.uint8(0x80), case.outputs["data"])}


def sign_and_magnitude(codes):
    return np.where(codes < 0x80, codes, -codes | 0x80)


def through_bf16(scaled, _):
    return decode(encode(scaled, "bf16"), "bf16")


def one_code_misread(case):
    return {"data": np.where(case.inputs["data"] == 0x37, np.uint16(0x1234), case.outputs["data"])}


def as_option(**changes):
    return lambda case: requantized(case, **changes)


two_too_low = changed("scale", lambda scales: np.maximum(scales, 2) - 2)
GALLERY = [
    ("sign", NORMAL | INT8, changed("data", sign_and_magnitude), "two's complement"),
    ("sign", NORMAL | INT8, with_scaled(lambda scaled, _: abs(scaled)), "only signs"),
    ("negative-zero", CORNERS | INT8, negative_zero_kept, "-0 became -2"),
    ("ties", CORNERS | INT8, as_option(round="away"), "halfway"),
    ("sticky-bit", CORNERS | INT8 | {"in_dtype": "fp32"}, with_scaled(keeping_bits(12)), "sticky"),
    ("double-rounding", NORMAL | INT8 | {"in_dtype": "fp32"}, with_scaled(through_bf16), "twice"),
    ("scale-offset", NORMAL | FP4, two_too_low, "off by -2"),
    ("scale-offset", CORNERS | FP4, two_too_low, "off by -2"),
    ("clipped", NORMAL | FP4, under_scales(lambda m: field(m.max(-1) / 6)), "of 64 blocks"),
    ("clipped", CORNERS | FP4, under_scales(lambda m: field(m.max(-1) / 6)), "of 64 blocks"),
    ("unrounded-scale", NORMAL | {"op": "nvfp4"}, unrounded_scales, "before it was rounded"),
    ("scale-order", NORMAL, as_option(scale_layout="shuffled"), "'shuffled'"),
    ("scale-order", {"shape": (256, 256)}, as_option(scale_layout="shuffled"), "'shuffled'"),
    ("scale-order", NORMAL, changed("scale", lambda scales: scales.T.copy()), "transposed"),
    ("scale-order", CORNERS, changed("scale", lambda scales: scales[::-1].copy()), "other places"),
    ("missing-k", PRODUCT, with_a(at(np.s_[:, 64:], np.zeros_like)), "leaves out k from 64 to 95"),
    (
        "missing-k",
        PRODUCT | {"shape": (8, 8, 4096), "out_dtype": "fp32", "pattern": "normal"},
        with_a(at(np.s_[:, 1234], np.zeros_like)),
        "leaves out k from 1234 to 1234",
    ),
    ("missing-k", PRODUCT, with_a(at(np.s_[:, 32:64], lambda a: 2 * a)), "repeats k from 32 to 63"),
    ("subnormal-input", PRODUCT, with_a(lambda a: a * (abs(a) >= 2**-6)), "read as zero"),
    (
        "subnormal-input",
        PRODUCT | {"scaling": "tensor"},
        with_a(lambda a: a * (abs(a) >= 2**-6)),
        "as zero",
    ),
    ("ratio", PRODUCT, lambda _: mxkit.golden(**PRODUCT, scale_b=0.655).outputs, "0.655 times"),
    (
        "negative-zero",
        CORNERS | {"op": "fp8-cast", "genre": "nanoo"},
        negative_zero_kept,
        "-0 became NaN",
    ),
    ("stuck-bit", CORNERS, changed("data", lambda data: data & 0xFB), "bit 2 is stuck at 0 ("),
    (
        "stuck-bit",
        NORMAL,
        changed("data", at(np.s_[:, 13::32], lambda c: c | 2)),
        "at 1 in lane 13",
    ),
    ("lane", NORMAL, changed("data", at(np.s_[:, 5::16], np.invert)), "5 of each word of 16"),
    (
        "lane",
        {"shape": (16, 1024)},
        under_scales(lambda m: field(m[..., :31].max(-1)) - 8),
        "ignores lane 31",
    ),
    ("sticky-bit", NORMAL, with_scaled(keeping_bits(5)), "sticky bit"),
    (
        "subnormal-input",
        CORNERS | {"pattern": "tiny"},
        with_scaled(lambda s, v: s * (abs(v) >= 2.0**-126)),
        "read as zero",
    ),
    ("one-code", {"op": "dequantize", "shape": (64, 128)}, one_code_misread, "0x37"),
    ("byte-order", NORMAL, changed("data", lambda data: data.view("u4").byteswap()), "words of 4"),
    ("unwritten", NORMAL, changed("data", at(np.s_[3], lambda _: 0xA5)), "poison"),
    ("nibble", NORMAL | FP4, as_option(nibble_order="high-first"), "swapped"),
    ("shifted", NORMAL, changed("data", lambda data: np.roll(data, -8)), "8 byte(s) earlier"),
    ("transposed", NORMAL, changed("data", lambda data: data.T.copy()), "128 rows of 16"),
    ("share", NORMAL, changed("data", at(np.s_[4:8], np.invert)), "PE 1, if 4 PEs"),
    ("padding", {"shape": (16, 96)}, as_option(pad_byte=7), "only padding"),
    ("last-block", NORMAL, changed("data", at(np.s_[:, 96:], np.invert)), "last blocks"),
    ("nonfinite-block", {"shape": (64, 128)}, as_option(nan_fill="zero"), "Inf or a NaN"),
    ("tiny-block", {"shape": (64, 256)}, as_option(tiny="flush"), "tiny blocks"),
    ("wrong-scale", NORMAL, as_option(algo="ceil"), "the scale that was written"),
    ("sign", NORMAL, changed("data", lambda data: data ^ 0x80), "only signs"),
    ("overflow", CORNERS, as_option(overflow="nan"), "saturate"),
    ("ties", NORMAL, as_option(round="away"), "only ties"),
    (
        "double-rounding",
        CORNERS | {"in_dtype": "fp32"},
        with_scaled(lambda s, _: decode(encode(s, "bf16"), "bf16")),
        "twice",
    ),
    ("subnormal-result", CORNERS, as_option(subnormals="flush"), "subnormal results"),
]


def test_the_gallery_has_every_kind():
    elsewhere = {kind for kind, *_ in test_scale_faults.GALLERY} | {"unfair", "too-small"}
    assert {kind for kind, *_ in GALLERY} | elsewhere == set(Kind)


@pytest.mark.parametrize(
    ("kind", "options", "dump", "phrase"), GALLERY, ids=[e[0] for e in GALLERY]
)
def test_a_fault_is_named(kind, options, dump, phrase):
    case = mxkit.golden(**options)
    report = mxkit.compare(case, dump(case))
    assert kind in json.loads(report.json())["kinds"] and phrase in report.text(), report.text()


def test_a_symptom_tolerates_a_few_exceptions_and_counts_them():
    case = mxkit.golden(**NORMAL)
    dump = requantized(case, round="away")
    ties = int((dump["data"] != case.outputs["data"]).sum())
    dump["data"].flat[np.flatnonzero(dump["data"] == case.outputs["data"])[:3]] ^= 0x40
    assert f"codes ({ties} of {ties + 3} errors)" in mxkit.compare(case, dump).text()


CASES = [
    NORMAL,
    CORNERS,
    NORMAL | FP4,
    CORNERS | FP4,
    NORMAL | {"op": "nvfp4"},
    CORNERS | {"op": "nvfp4"},
    CORNERS | {"op": "dequantize"},
    CORNERS | {"op": "fp8-cast", "genre": "nanoo"},
    PRODUCT,
    {"op": "fp8-dot", "shape": (8, 12, 40), "history_length": 4},
]


# For a product, `identify` has millions of accumulators to rule out.
@pytest.mark.parametrize(
    ("options", "seeds"),
    [
        *((options, range(1 if options is PRODUCT else 5)) for options in CASES),
        *(in_sweep(options, range(1 if options is PRODUCT else 5, 20)) for options in CASES),
    ],
)
def test_a_few_random_errors_draw_no_symptom_and_no_guess(options, seeds):
    for seed in seeds:
        random, case = np.random.default_rng(seed), mxkit.golden(**options, seed=seed)
        dump = copies(case)
        data = dump[pick(random, ["data", "data", *dump])].reshape(-1).view(np.uint8)
        for place in random.choice(len(data), min(len(data), random.integers(1, 9)), replace=False):
            data[place] ^= pick(random, [1, 1 << random.integers(8), random.integers(1, 256)])
        found = json.loads(mxkit.identify(case, dump).json())
        assert mxkit.compare(case, dump).kinds == [], seed
        assert found["matches"] == [] and found["nearest"]["options"] == {}, seed


@pytest.mark.parametrize(
    ("options", "dump"),
    [(CORNERS | FP4, two_too_low), (NORMAL | {"op": "nvfp4"}, unrounded_scales)],
)
def test_identify_makes_no_guess_that_explains_little_or_spoils_an_output(options, dump):
    case = mxkit.golden(**options)
    found = mxkit.identify(case, dump(case))
    assert found == [] and "None comes close" in found.text() and "Nearest" not in found.text()


def test_identify_warns_of_clipping_and_sums_up_many_matches():
    case = mxkit.golden(shape=(4, 128), pattern="normal", **FP4)
    found = mxkit.identify(case, case.outputs)
    assert len(found) > 100 and found.simplest == [{}] and found.undecided["nan_fill"]
    case = mxkit.golden(**NORMAL | FP4)
    clipping = under_scales(lambda m: field(m.max(-1) / 6))
    assert "are clipped" in mxkit.identify(case, clipping(case)).text()


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ({"op": "dequantize", "shape": (8, 64), "pattern": "normal"}, {"out_dtype": "fp16"}),
        ({"op": "dequantize", "shape": (64, 64), "scaling": "nvfp4"}, {"scale_sign": "ignore"}),
        (PRODUCT | {"alpha": 0.3, "beta": 2}, {"alpha": 1.0}),
        ({"op": "fp8-cast", "shape": (8, 64), "generate_state": True}, {"arithmetic": "flax"}),
        ({"op": "fp8-cast", "shape": (8, 64)}, {"round": "trunc", "zero_sign": "drop"}),
        ({"op": "fp8-dot", "shape": (8, 8, 64)}, {"subnormals": "flush"}),
    ],
)
def test_identify_serves_every_operator(options, change):
    theirs = {"data": mxkit.golden(**options | change).outputs["data"].tobytes()}
    assert mxkit.identify(mxkit.golden(**options), theirs)[0] == change


def test_a_dump_may_lack_what_only_we_write_and_the_report_says_so(cli):
    cli("gen --op matmul --shape 4x4x32 -o case", expect=0)
    data = mxkit.Golden.load("case").outputs["data"]
    np.save("d.npy", data)
    assert "amax: not checked" in cli("compare case --actual d.npy", expect=0).out
    cli("compare case --actual d.npy --accumulation any", expect=0)
    write_outputs("case", {"data": data})
    assert "amax_output.bin is missing" in cli("compare case", expect=2).err
    cast = mxkit.golden("fp8-cast", shape=(2, 8))
    assert mxkit.compare(cast, {"data": cast.outputs["data"]}).unchecked == ["scale", "history"]
    with pytest.raises(mxkit.MxkitError, match="'data' is missing"):
        mxkit.compare(cast, {"scale": cast.outputs["scale"]})


@pytest.mark.parametrize("scaling", ["tensor", "mx", "nvfp4"])
def test_explain_shows_a_sum_block_by_block(scaling):
    lines = mxkit.explain(mxkit.golden("matmul", shape=(1, 1, 70), scaling=scaling), 0).splitlines()
    blocks = [line for line in lines if "so far" in line]
    assert len(blocks) == (5 if scaling == "nvfp4" else 3) and "k 64..69" in blocks[-1]
    assert f"{blocks[-1].split()[-1]}: 70 products" in "".join(lines)


def test_rounding_noise_is_not_taken_for_a_missing_term():
    unit = {"pattern": "discriminate", "scaling": "mx", "block_size": 16, "beta": 0, "group": 8}
    case, device = (
        mxkit.golden("matmul", accumulator="fused", align_bits=bits, **unit) for bits in (20, 19)
    )
    report = mxkit.compare(case, device.outputs)
    assert not report and "missing-k" not in report.kinds


def test_scales_that_are_all_zero_have_no_offset():
    case = mxkit.golden(shape=(48, 288))
    report = mxkit.compare(case, case.outputs | {"scale": np.zeros_like(case.outputs["scale"])})
    assert not report and "scale-offset" not in report.kinds
