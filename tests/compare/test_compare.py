"""`compare`, `explain` and the error bound."""

import json

import numpy as np
import pytest
from support import copies, write_outputs

import mxkit


def report(case, outputs):
    with pytest.raises(AssertionError) as failure:
        mxkit.assert_matches(case, outputs)
    return str(failure.value)


@pytest.mark.parametrize(
    ("dtype", "name", "bit"), [("e4m3", "scale", 1), ("e4m3", "data", 1), ("e2m1", "data", 0x10)]
)
def test_one_wrong_bit_in_a_large_tensor_fails(cli, dtype, name, bit):
    cli(f"gen --shape 512x256 --dtype {dtype} --pattern normal -o case", expect=0)
    outputs = copies(mxkit.Golden.load("case"))
    write_outputs("case", outputs)
    cli("compare case", expect=0)
    outputs[name][300, 5] ^= bit
    write_outputs("case", outputs)
    found = json.loads(cli("compare case --json", expect=1).out)
    (wrong,) = [output for output in found["outputs"] if not output["match"]]
    assert (found["match"], wrong["name"], wrong["mismatches"]) == (False, name, 1)
    assert wrong["first"][0]["index"] == [300, 11 if dtype == "e2m1" else 5]


def test_equal_nan_codes_pass_and_a_report_shows_input_codes_and_values():
    case = mxkit.quantize(np.float32([[np.nan, 1], [256, 3]]))
    mxkit.assert_matches(case, case.outputs)
    outputs = copies(case)
    outputs["data"][1, 1] += 1
    assert "[1, 1]: input 0x40400000 (3), expected 0x44 (3), got 0x45 (3.25)" in report(
        case, outputs
    )


@pytest.mark.parametrize(
    "change", [lambda data: data[:-1], lambda data: data + b"\0", lambda data: b""]
)
def test_a_wrong_length_never_passes(cli, tmp_path, change):
    cli("gen --shape 4x64 -o case", expect=0)
    write_outputs("case", mxkit.Golden.load("case").outputs)
    output = tmp_path / "case/output.bin"
    output.write_bytes(change(output.read_bytes()))
    assert "wrong length" in cli("compare case", expect=1).out
    assert "needs 256" in cli("compare case --actual case/output.bin", expect=2).err


def test_missing_outputs_and_edited_cases_cannot_pass(cli, tmp_path):
    cli("gen --shape 4x64 -o case", expect=0)
    assert "output.bin is missing" in cli("compare case", expect=2).err
    write_outputs("case", mxkit.Golden.load("case").outputs)
    for name in ("golden.bin", "output.bin"):
        (tmp_path / "case" / name).write_bytes(bytes(256))
    assert "a match proves nothing" in cli("compare case", expect=2).err
    with pytest.raises(mxkit.MxkitError, match="was changed"):
        mxkit.Golden.load("case")
    (tmp_path / "case/input.bin").write_bytes(bytes(512))
    assert "input.bin was changed" in cli("compare case", expect=2).err


def test_a_dump_is_not_completed_with_the_built_in_kernels_outputs(cli):
    cli("gen --shape 4x64 -o case", expect=0)
    cli("exec case", expect=0)
    assert "--actual scale=FILE" in cli("compare case --actual case/output.bin", expect=2).err


def zero(where):
    def damage(data):
        data[where] ^= 1
        return data

    return damage


@pytest.mark.parametrize(
    ("damage", "symptom"),
    [
        (zero(np.s_[16:32]), "that of PE 1, if 4 PEs divide"),
        (zero(np.s_[3::4]), "that of PE 3, if 4 PEs take rows in turn"),
        (zero(np.s_[:, 32:]), "only last blocks are wrong, which are short"),
        (lambda data: data & 0x0F, "only one nibble is wrong: the high one"),
        (lambda data: np.roll(data, 3), "3 byte(s) later"),
    ],
)
def test_symptoms_are_described(damage, symptom):
    case = mxkit.golden(shape=(64, 70), dtype="e2m1", pattern="normal")
    outputs = copies(case)
    assert symptom in report(case, outputs | {"data": damage(outputs["data"])})


def test_a_transpose_is_described_and_noise_is_not():
    case = mxkit.golden(shape=(64, 96), pattern="normal")
    assert "transposed" in report(case, case.outputs | {"data": case.outputs["data"].T})
    noise = np.random.default_rng(0).integers(256, size=(64, 96), dtype=np.uint8)
    assert "=>" not in report(case, case.outputs | {"data": noise})


def test_explain_follows_an_element_to_its_nibble(cli):
    np.save("x.npy", np.float32([[0] * 40, [0] * 32 + [1, -5, 12] + [0] * 5]))
    cli("gen --input x.npy --dtype fp4 -o case", expect=0)
    assert "no actual output yet" in cli("explain case 1,33", expect=0).out
    write_outputs("case", mxkit.quantize(np.load("x.npy"), dtype="fp4", round="away").outputs)
    text = cli("explain case 1,33", expect=0).out
    for step in (
        "0xc0a00000 (-5)",
        "amax 12 at [1, 34]",
        "130 minus emax 2",
        "-2.5",
        "0xc (-2) and 0xd (-3)",
        "a tie",
        "byte 36 of data, high nibble",
        "actual 0xd (-3): DIFFERS",
    ):
        assert step in text
    assert cli("explain case 73", expect=0).out == text
    assert "outside" in cli("explain case 2,0", expect=2).err


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ("--op nvfp4 --scaling 2d --round stochastic --shape 20x40", "block      [0, 0]..[15, 15]"),
        ("--op dequantize --shape 4x64", "product"),
        (
            "--op matmul --shape 3x4x40 --scaling mx --beta 1 --generate-bias",
            "40 products in rising k",
        ),
        ("--op fp8-cast --shape 4x64 --generate-state", "1 / (448 /"),
        ("--op fp8-dot --shape 3x4x40", "scale-a 1"),
    ],
)
def test_every_operator_explains_and_plots(cli, tmp_path, options, step):
    cli("gen -o case", options, expect=0)
    outputs = copies(mxkit.Golden.load("case"))
    outputs["data"].reshape(-1).view(np.uint8)[0] ^= 1
    write_outputs("case", outputs)
    assert step in cli("explain case 1,2", expect=0).out
    cli("compare case --plot map.png", expect=1)
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("scaling", ["tensor", "mx", "nvfp4"])
def test_the_bound_accepts_other_orders_and_rejects_real_faults(cli, scaling):
    cli(
        "gen --op matmul --shape 8x9x200 --out-dtype fp32 --alpha 0.3 --a-dtype "
        f"{'e2m1' if scaling == 'nvfp4' else 'e5m2'} --pattern heavy-tailed --scaling "
        f"{scaling} -o case",
        expect=0,
    )
    p = mxkit.Golden.load("case")._case.reference.product()
    a, b = (
        each.values
        * (1 if scaling == "tensor" else each.block_scales.repeat(each.block_size, 1)[:, :200])
        for each in (p.a, p.b)
    )
    terms = a[:, None] * b

    def verdict(sums, *options):
        result = sums * (
            np.float32(p.epilogue.alpha) * np.float32(p.a.scale) * np.float32(p.b.scale)
        )
        write_outputs("case", {"data": result, "amax": np.abs(result).max(keepdims=True)})
        return cli("compare case", *options)

    backwards = terms[..., ::-1].cumsum(-1)[..., -1]
    # These NVFP4 sums are exact in any order.
    assert verdict(backwards).status == (scaling != "nvfp4")
    for sums in (backwards, terms.sum(-1)):
        result = verdict(sums, "--accumulation any")
        assert (
            result.status == 0
            and "a bound, not a byte-for-byte match" in result.out
            and "ulps" in result.out
        )
    assert verdict(terms[..., :-1].sum(-1), "--accumulation any").status == 1
    terms[0, :, :16] *= 2
    assert verdict(terms.sum(-1), "--accumulation any").status == 1
