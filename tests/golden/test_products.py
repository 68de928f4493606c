"""Golden's products and packed weights, against literal readings of docs/numerics.md."""

import math
from fractions import Fraction

import numpy as np
import pytest
from support import copies, write_outputs

import mxkit
from mxkit._golden import product
from mxkit._golden.formats import FORMATS, decode
from mxkit._golden.tensor import Tensor
from mxkit._operators.matmul.pairings import pairing
from mxkit._run.kernel_types import type_for
from mxkit._run.machine import Machine
from mxkit._run.protocol import elf_arguments
from mxkit._run.selection import Selector

BLOCKS = {"mx": (32, "e8m0"), "nvfp4": (16, "e4m3")}
PAIRINGS = [
    *("fp8 by tensor:e5m2", "mx:e3m2 by mxfp8", "nvfp4 by nvfp4", "mxint8 by mxint8"),
    *("nvfp4 by mxint8", "mxfp8 by nvfp4", "mxfp4 by fp8", "fp8 by mxfp4"),
    *("mxfp4 by bf16", "nvfp4 by fp16", "mxint8 by fp32", "fp8 by fp32", "tensor:e5m2 by bf16"),
]


def keywords(name):
    return {key.replace("-", "_"): value for key, value in pairing(name).items()}


def fma(a, b, c=-0.0):
    """a * b + c in rationals, rounded once to fp32."""
    a, b, c = map(float, (a, b, c))
    if not math.isfinite(a * b + c) or not (exact := Fraction(a) * Fraction(b) + Fraction(c)):
        return a * b + c
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, -126) - 23)
    magnitude = float(round(abs(exact) / step) * step)
    return math.copysign(magnitude if magnitude < 2.0**128 else math.inf, exact)


def literal_sum(a, b, of_a, of_b):
    """`of_a` and `of_b` are each a block size and a line's scales, or None."""
    sizes = [each[0] for each in (of_a, of_b) if each]
    total, size = 0.0, min(sizes, default=len(a))
    for first in range(0, len(a), size):
        part = 0.0
        for k in range(first, min(first + size, len(a))):
            part = fma(a[k], b[k], part)
        sa, sb = (each[1][first // each[0]] if each else 1 for each in (of_a, of_b))
        total = fma(fma(part, fma(sa, sb)), 1, total) if sizes else part
    return total


def literal_product(case, scalings):
    inputs, recipe = case._case.inputs, case.recipe
    a, b = inputs["data"].values(), inputs["b"].values()

    def scales(side, scaling, line):
        if scaling in BLOCKS:
            return BLOCKS[scaling][0], inputs[f"{side}_scale"].values()[line]
        return None

    result = np.empty((len(a), len(b)), np.float32)
    for i, j in np.ndindex(result.shape):
        total = literal_sum(a[i], b[j], scales("a", scalings[0], i), scales("b", scalings[1], j))
        total = fma(fma(fma(recipe["alpha"], recipe["scale_a"]), recipe["scale_b"]), total)
        if recipe["beta"]:
            addend = fma(fma(recipe["beta"], recipe["scale_c"]), case.inputs["c"][i, j])
            total = fma(fma(total, 1, addend), 1, case.inputs["bias"][j])
        result[i, j] = total
    return Tensor.from_values(result, "fp32")


@pytest.mark.parametrize("name", PAIRINGS)
@pytest.mark.parametrize(
    "data",
    [
        {
            "pattern": "heavy-tailed",
            "alpha": 0.3,
            "beta": 1.7,
            "scale_c": 0.9,
            "generate_bias": True,
        },
        {"pattern": "tiny", "b_pattern": "normal"},
        {"pattern": "huge", "b_pattern": "heavy-tailed"},
        {"pattern": "normal", "a_plant": "scale-range", "b_plant": "rare-codes"},
    ],
    ids=["ordinary", "tiny", "huge", "planted"],
)
def test_a_product_equals_exact_arithmetic_rounded_step_by_step(name, data):
    options = keywords(name) | data | {"shape": (3, 4, 70), "out_dtype": "fp32"}
    case = mxkit.golden("matmul", **options)
    expected = literal_product(case, (options["a_scaling"], options["scaling"]))
    assert case.outputs["data"].tobytes() == expected.bits.tobytes()
    assert np.array_equal(case.outputs["amax"][0], np.abs(expected.values()).max(), equal_nan=True)
    packed = mxkit.golden("matmul", b_kernel="packed", **options)
    assert "b_scale" not in packed.inputs and mxkit.compare(case, packed.outputs)


def test_a_fused_step_is_not_rounded_twice():
    """Each product is half an ulp of the sum, and a little more or less than float64 keeps."""
    random = np.random.default_rng(0)
    places = random.integers(-140, 100, 500)
    total = np.ldexp(random.uniform(1, 2, 500) * random.choice([-1, 1], 500), places)
    total = total.astype(np.float32)
    # (1 + e)(1 - e) = 1 - e^2, and 641 * 6700417 = 2^32 + 1.
    for a, b in ((1 + 2.0**-20, 1 - 2.0**-20), (641 * 2.0**-10, 6700417 * 2.0**-22)):
        half_ulps = np.spacing(total).astype(np.float64) * random.choice([-0.5, 0.5], 500)
        of_a, of_b = np.float32(a * half_ulps * 2.0**40), np.float32(b * 2.0**-40)
        expected = np.float32([fma(x, of_b, c) for x, c in zip(of_a, total, strict=True)])
        assert np.array_equal(product.fused_multiply_add(of_a, of_b, total), expected)
        twice = np.float32(of_a.astype(np.float64) * float(of_b) + total)
        assert (twice != expected).sum() > 100


def test_the_result_does_not_depend_on_how_golden_cuts_it_up(monkeypatch):
    options = keywords("nvfp4 by mxint8") | {"shape": (9, 11, 70), "out_dtype": "fp32"}
    whole = mxkit.golden("matmul", **options)
    monkeypatch.setattr(product, "_MOST_DECODED", 4 * 70)
    monkeypatch.setattr(product, "CHUNK", 8)
    assert mxkit.compare(whole, mxkit.golden("matmul", **options).outputs)


def literal_panels(codes, scales, bits, block, unit):
    n, k = codes.shape
    padded_k, stream = -(-k // unit) * unit, []

    def code(column, at):
        return int(codes[column, at]) if column < n and at < k else 0

    for first in range(0, n, 32):
        columns = range(first, first + 32)
        for at in range(0, padded_k, 2 if bits == 4 else 1):
            if block and at % block == 0:
                stream += [scales[c, at // block] if c < n else 0 for c in columns]
            stream += [code(c, at) | (code(c, at + 1) << 4 if bits == 4 else 0) for c in columns]
    return bytes(stream)


@pytest.mark.parametrize(
    ("options", "block", "unit"),
    [
        ({"dtype": "e2m1"}, 32, 32),
        ({"dtype": "e3m2", "block_size": 64}, 64, 32),
        ({"dtype": "e2m1", "block_size": 96, "axis": 0}, 96, 32),
        ({"scaling": "nvfp4"}, 16, 16),
        ({"scaling": "tensor", "dtype": "e5m2", "axis": 0}, 0, 32),
    ],
)
def test_the_packed_layout(options, block, unit):
    case = mxkit.golden("pack", shape=(71, 135), pattern="normal", poison_padding=True, **options)
    codes, scales = case._case.inputs["data"].codes(), case.inputs.get("scale")
    if "axis" in options:
        codes, scales = codes.T, None if scales is None else scales[0].T
    bits = FORMATS[case.recipe["dtype"]].bits
    assert case.outputs["data"].tobytes() == literal_panels(codes, scales, bits, block, unit)


@pytest.mark.parametrize("options", [{"dtype": "e2m1", "axis": 0}, {"op": "nvfp4"}])
def test_a_packed_b_is_what_pack_writes_and_is_stored(options, tmp_path):
    values = np.random.default_rng(0).standard_normal((70, 70)).astype(np.float32)
    weights = mxkit.quantize(values, **options)
    case = mxkit.matmul(values[:2], weights, a_dtype="bf16", b_kernel="packed")
    case.save(tmp_path, hex=True)
    stored, packed = mxkit.Golden.load(tmp_path), mxkit.golden("pack", from_=weights)
    assert np.array_equal(stored.inputs["b"], packed.outputs["data"])
    assert (tmp_path / "b_input.bin").read_bytes() == packed.outputs["data"].tobytes()
    assert mxkit.compare(stored, mxkit.matmul(values[:2], weights, a_dtype="bf16").outputs)


def test_a_plain_a_is_rounded_to_its_type_and_not_divided():
    a, b = np.float32([[1 + 2**-10, 3]]), np.float32([[1, 2]])
    for dtype, first in (("bf16", 1), ("fp16", 1 + 2**-10)):
        case = mxkit.matmul(a, b, a_dtype=dtype, scale_a=4, out_dtype="fp32")
        assert list(case.inputs) == ["data", "b"]
        assert case.outputs["data"][0, 0] == 4 * (first + 6)


def test_quantisers_results_settle_both_scalings():
    values = np.random.default_rng(0).standard_normal((5, 70)).astype(np.float32)
    a, b = mxkit.quantize(values, dtype="int8"), mxkit.quantize(values, op="nvfp4")
    case = mxkit.matmul(a, b, out_dtype="fp32")
    assert (case.recipe["a_scaling"], case.recipe["scaling"]) == ("mx", "nvfp4")
    expected = mxkit.dequantize(a).astype(np.float64) @ mxkit.dequantize(b).T
    assert np.allclose(case.outputs["data"], expected, rtol=0, atol=1e-4)
    assert mxkit.matmul(a, values).recipe["scaling"] == "mx"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--a-dtype bf16 --a-scaling mx", "--a-dtype bf16 leaves A unquantised"),
        ("--a-dtype fp16 --a-kernel nontail", "--a-kernel does not apply"),
        ("--a-dtype fp32 --a-scales codes.npy", "--a-scales does not apply"),
        ("--a-dtype bf16 --a codes.npy", "--a holds codes"),
        ("--b-dtype bf16", "--b-dtype must be"),
        ("--a-kernel packed", "--a-kernel must be tail or nontail"),
        ("--b-dtype int8", "int8 needs --scaling mx"),
        ("--scaling nvfp4 --a-dtype int8", "--a-scaling gives A a scaling of its own"),
        ("--scaling mx --a-scaling tensor --a-dtype int8", "int8 needs --a-scaling mx"),
        ("--a-scaling nvfp4 --a-scale-layout compact", "--a-scaling nvfp4 takes the scale layout"),
        ("--a-scaling nvfp4 --a-kernel nontail", "NVFP4 blocks run along rows"),
        ("--scaling nvfp4 --a-dtype bf16 --block-size 64", "--block-size goes with"),
        ("--op pack", "must have two dimensions"),
        ("--op pack --scaling nvfp4 --axis 0", "NVFP4 blocks run along rows"),
        ("--op pack --out-dtype fp32", "does not apply to --op pack"),
    ],
)
def test_options_that_do_not_go_together_are_refused(cli, options, message):
    np.save("codes.npy", np.zeros((2, 32), np.uint8))
    assert message in cli("gen --op matmul --shape 2x2x32 -o case", options, expect=2).err


def test_operands_of_different_k_are_refused_before_padding_hides_it():
    with pytest.raises(mxkit.MxkitError, match="their K differ"):
        mxkit.matmul(np.ones((1, 30)), np.ones((1, 31)), b_kernel="packed")


@pytest.mark.parametrize(
    ("options", "kind", "sent"),
    [
        ({"scaling": "mx", "a_scaling": "mx"}, "MATMUL_MX", []),
        ({"scaling": "mx", "b_dtype": "int8"}, "MATMUL_INT8", []),
        ({"scaling": "mx", "a_dtype": "bf16", "a_scaling": "tensor"}, "MATMUL_MIXED", []),
        (keywords("nvfp4 by mxint8"), "MATMUL_MIXED", ["a-scaling=mx"]),
        (keywords("mxfp4 by fp8") | {"b_kernel": "packed"}, "MATMUL_PACKED", ["a-scaling=tensor"]),
    ],
)
def test_a_case_finds_its_type_and_names_a_scaling_only_if_it_differs(options, kind, sent):
    case = mxkit.golden("matmul", shape=(1, 1, 1), **options)._case
    assert type_for(case.operator, case.recipe, (1, 1)).name == kind
    assert [word for word in elf_arguments(case, Machine()) if "a-scaling" in word] == sent


@pytest.mark.parametrize(
    ("given", "kinds"),
    [
        ({}, {"MATMUL_FP8"}),
        ({"scaling": "mx", "b-dtype": "int8"}, {"MATMUL_INT8"}),
        ({"a-dtype": "bf16"}, {"MATMUL_MIXED"}),
        ({"a-scaling": "mx"}, {"MATMUL_MIXED"}),
        ({"b-kernel": "packed"}, {"MATMUL_PACKED"}),
    ],
)
def test_someones_own_kernel_gets_only_the_products_that_it_asks_for(given, kinds):
    selector = Selector([], {"op": "matmul"} | given, Machine(elf="mine"))
    jobs = selector.jobs(
        (kind, options) for kind in selector.kinds for options in selector.pairings(kind, True)
    )
    assert {job.kind.name for job in jobs} == kinds
    assert {job.options.get("a-scaling") for job in jobs} == {given.get("a-scaling")}


@pytest.mark.parametrize("name", ["nvfp4 by mx:e5m2", "mxfp4 by fp32", "fp8 by fp32"])
def test_a_mixed_product_is_explained_bounded_and_diagnosed(name):
    options = keywords(name) | {"shape": (8, 40, 96), "out_dtype": "fp32", "b_kernel": "packed"}
    case = mxkit.golden("matmul", pattern="outliers", **options)
    lines = mxkit.explain(case, 5).splitlines()
    last_step = [line for line in lines if "so far" in line][-1]
    total = next(line for line in lines if line.startswith("  sum"))
    assert f" {last_step.split()[-1]}: 96 products" in total
    p = case._case.reference.product()
    a, b = (each.under_block_scales() * each.scale for each in (p.a, p.b))
    reordered, short = (np.float32(a[:, ks] @ b[:, ks].T) for ks in (slice(None), slice(80)))
    assert not mxkit.compare(case, {"data": reordered})
    assert mxkit.compare(case, {"data": reordered}, accumulation="any")
    assert not mxkit.compare(case, {"data": short}, accumulation="any")
    assert "leaves out k from 80 to 95" in mxkit.compare(case, {"data": short}).text()


def test_wrong_packed_bytes_are_placed(cli):
    cli("gen --op pack --shape 40x70 --dtype e2m1 --pattern normal -o case", expect=0)
    outputs = copies(mxkit.Golden.load("case"))
    outputs["data"][1, 17] ^= 1
    write_outputs("case", outputs)
    assert "[1, 17, 0]: expected 0x" in cli("compare case --plot map.png", expect=1).out
    assert "the scale of block 1" in cli("explain case 1,17,2", expect=0).out
    assert "k 34 (low nibble) and 35" in cli("explain case 1,19,2", expect=0).out
    assert "No known convention" in cli("identify case", expect=1).out


def test_edits_reach_what_no_quantiser_writes():
    def b_of(name, edit):
        options = keywords(name) | {"shape": (1, 70, 96), "pattern": "normal"}
        return mxkit.golden("matmul", b_plant=edit, **options).inputs

    assert {0, 254, 255} <= set(b_of("mxfp4 by bf16", "rare-scales")["b_scale"].flat)
    assert {0x01, 0x7F, 0xB9} <= set(b_of("nvfp4 by bf16", "rare-scales")["b_scale"].flat)
    assert np.ptp(b_of("mxfp4 by bf16", "scale-range")["b_scale"]) == 254
    assert {0x7F, 0x80} == set(b_of("mxint8 by bf16", "largest")["b"].flat)
    values = decode(b_of("tensor:e5m2 by bf16", "rare-codes")["b"], "e5m2")
    assert np.isinf(values).any() and np.isnan(values).any() and (values == 2.0**-16).any()


def test_someones_own_operands_and_shapes_meet_only_the_types_that_take_them(cli):
    def kinds(given):
        selector = Selector([], given, Machine())
        jobs = selector.jobs(
            (kind, options) for kind in selector.kinds for options in selector.pairings(kind, False)
        )
        return {job.kind.name for job in jobs}

    assert kinds({"a": "a.bin", "b": "b.bin", "scaling": "tensor"}) == {"MATMUL_FP8"}
    assert "PACK" in kinds({"shape": "2x64"}) - kinds({"shape": "2x2x64"})
