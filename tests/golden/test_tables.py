"""A new convention, format, rule, layout or file format takes one entry in one table."""

import json
import re
import sys
from dataclasses import fields, replace

import numpy as np
import pytest
from support import ROOT, copy_checkout, in_sweep, run

import mxkit
from mxkit._golden.cast import Casting, cast_plain
from mxkit._golden.formats import E4M3
from mxkit._operators.fp8_tiled.recipe import TiledRecipe
from mxkit._operators.matmul.recipe import MatmulRecipe
from mxkit._operators.mx.recipe import MxRecipe
from mxkit._operators.nvfp4.recipe import Nvfp4Recipe

DUMP = "--actual theirs/golden.bin --actual scale=theirs/scale_golden.bin"
NVFP4 = "--op nvfp4 --outputs rowwise --amax 70"


@pytest.fixture
def with_entry(tmp_path):
    """Puts an entry at the end of a table in a copy of the tree, and gives that tree's command."""
    tree = copy_checkout(tmp_path / "tree")

    def command(words, status=0):
        environment = {"PYTHONPATH": str(tree / "packaging/import-root")}
        finished = run(
            [sys.executable, "-m", "mxkit", *words.split()], cwd=tmp_path, env=environment
        )
        assert finished.returncode == status, finished.stdout + finished.stderr
        return finished.stdout + finished.stderr

    def add(file, table, entry):
        source = (tree / file).read_text()
        end = source.index("\n)", source.index(f"\n{table} = "))
        (tree / file).write_text(f"{source[:end]}\n    {entry},{source[end:]}")
        return command

    return add


def identified(command, base, change):
    command(f"gen {base} -o ours")
    command(f"gen {base} {change} -o theirs")
    assert "lack" in command("exec theirs", 2)
    command(f"compare ours {DUMP}", 1)
    return json.loads(command(f"identify ours {DUMP} --json"))["matches"][0]


@pytest.mark.parametrize(
    ("step", "op"),
    [
        in_sweep("maxima=lambda maxima: maxima * np.float32(1.25)", "mx-quant"),
        in_sweep("scales=lambda scales, maxima, fmt: np.maximum(scales, 100)", "mx-quant"),
        in_sweep(
            "scaled=lambda values, scales: np.where(scales % 2, values / 2, values)", "mx-quant"
        ),
        in_sweep("codes=lambda codes, fmt: codes ^ fmt.sign_bit", "mx-quant"),
        ("nibbles=lambda width: np.arange(width)[::-1]", "mx-quant"),
        ("scales=lambda scales, *_: scales | 1, codes=lambda codes, fmt: codes | 1", "mx-quant"),
        ("scales=lambda scales, *_: scales | 1, codes=lambda codes, fmt: codes | 1", "nvfp4"),
        in_sweep("magnitudes=lambda codes, *_: np.minimum(codes, 6)", "nvfp4"),
    ],
)
def test_a_convention(with_entry, tmp_path, step, op):
    entry = (
        'Convention("odd", "what the odd vendor does", aspect="quirk", usual="none", '
        f'presets=("cublas",), {step})'
    )
    command = with_entry("golden/conventions.py", "CONVENTIONS", entry)
    assert re.search(
        r"--quirk X(.|\n)*? odd +what the odd vendor does", command("gen --op mx-quant --help")
    )
    base = (
        "--shape 20x96 "
        + {"mx-quant": "--dtype e2m1", "nvfp4": "--op nvfp4 --outputs rowwise --amax 70"}[op]
    )
    assert identified(command, base, "--quirk odd") == {"quirk": "odd"}
    command("gen --op nvfp4 --shape 1x16 --preset cublas -o preset")
    assert json.loads((tmp_path / "preset/case.json").read_text())["recipe"]["quirk"] == "odd"


@pytest.mark.parametrize(
    ("entry", "base"),
    [
        ('aspect="nonfinite", usual="propagate", scalings=(scalings.MX,), codes=ODD', ""),
        ('aspect="tensor-scale", usual="normal", scalings=(scalings.NVFP4,), codes=ODD', NVFP4),
        in_sweep(
            'aspect="tensor-scale", usual="normal", nibbles=lambda n: np.arange(n)[::-1]', NVFP4
        ),
    ],
)
def test_a_convention_of_another_stage_under_an_existing_option(with_entry, entry, base):
    entry = entry.replace("ODD", "lambda codes, _: codes | 1")
    command = with_entry("golden/conventions.py", "CONVENTIONS", f'Convention("odd", {entry})')
    option = entry.split('"')[1]
    found = identified(command, f"--shape 16x64 --pattern normal {base}", f"--{option} odd")
    assert found == {option: "odd"}
    command(f"gen --shape 16x64 --pattern normal {base} -o theirs")
    assert "odd" not in command(f"identify ours {DUMP} --json")


def test_a_convention_cannot_name_an_unknown_preset(with_entry):
    entry = 'Convention("odd", aspect="quirk", usual="none", presets=("cublass",), skips_nan=True)'
    assert "'cublass'" in with_entry("golden/conventions.py", "CONVENTIONS", entry)("--help", 1)


def test_a_case_from_before_a_convention_still_opens(with_entry, cli):
    for name in ("ours", "theirs"):
        cli("gen --shape 2x32 -o", name, expect=0)
    entry = 'Convention("odd", aspect="quirk", usual="none", codes=lambda codes, _: codes | 1)'
    with_entry("golden/conventions.py", "CONVENTIONS", entry)(f"compare ours {DUMP}")


def test_a_format(with_entry):
    entry = (
        'Format("e3m4", exponent_bits=3, mantissa_bits=4, bias=3, largest_code=0x6F, '
        'nan_code=0x78, has_infinity=True, spellings="- - float8_e3m4 - - -", golden_only=True)'
    )
    command = with_entry("golden/formats.py", "ELEMENT_FORMATS", entry)
    assert "e3m4" in command("gen --op mx-quant --help")
    found = identified(command, "--shape 8x64 --pattern normal", "--dtype float8_e3m4")
    assert found == {"dtype": "e3m4"}
    command("gen --op matmul --a-from theirs --b-from ours -o product")


def test_a_rule(with_entry):
    entry = (
        'Rule("headroom", "ocp with a binade to spare", formula="{field} less {emax}, plus 1"'
        ", scales=lambda maxima, fmt, _: _exponent_after(maxima, 0, fmt) + 1, golden_only=True)"
    )
    command = with_entry("golden/rules.py", "RULES", entry)
    assert "ocp with a binade to spare" in command("gen --op mx-quant --help")
    assert identified(command, "--shape 8x64", "--algo headroom") == {"algo": "headroom"}
    assert "less 8, plus 1" in command("explain theirs 0")


def test_a_rule_with_a_parameter(with_entry):
    entry = (
        'Rule("spare", formula="", golden_only=True, parameter=Parameter("binades", "h", '
        "default=1.0, fit=lambda *_: (), tried=(3.0,)), "
        "scales=lambda top, fmt, n: _exponent_after(top, 0, fmt) + int(n))"
    )
    command = with_entry("golden/rules.py", "RULES", entry)
    found = identified(command, "--shape 8x64 --pattern normal", "--algo spare --binades 3")
    assert found == {"algo": "spare", "binades": 3}
    assert "goes with --algo spare" in command("gen --shape 1x32 --binades 3 -o c", 2)


def test_a_layout(with_entry, tmp_path):
    entry = 'Layout("columns", "block-major", order=(1, 0, 2), golden_only=True)'
    command = with_entry("golden/layouts.py", "LAYOUTS", entry)
    table = tmp_path / "tree/golden/scalings.py"
    table.write_text(table.read_text().replace('"shuffled"', '"shuffled", "columns"'))
    assert "block-major" in command("gen --op mx-quant --help")
    assert identified(command, "--shape 8x64", "--scale-layout columns") == {
        "scale-layout": "columns"
    }
    ours, theirs = (
        np.fromfile(tmp_path / name / "scale_golden.bin", "u1") for name in ("ours", "theirs")
    )
    assert np.array_equal(ours.reshape(8, 2).T, theirs.reshape(2, 8))


def test_a_file_format(with_entry, tmp_path):
    entry = (
        'FileFormat("csv", suffixes=(".csv",), read=lambda wanted: Tensor.from_values('
        'np.loadtxt(wanted.path, np.float32, delimiter=","), "fp32"))'
    )
    command = with_entry("mxkit/_files/formats.py", "FILE_FORMATS", entry)
    assert "raw, hex or csv" in command("gen --op mx-quant --help")
    (tmp_path / "x.csv").write_text("1,2,3\n4,5,6\n")
    assert "2x3 fp32" in command("gen --input x.csv -o case")


@pytest.mark.parametrize(
    ("recipe", "field"),
    [
        (MxRecipe(), "algo"),
        (MxRecipe(), "round"),
        (MxRecipe(), "nan_fill"),
        (MxRecipe(), "scale_layout"),
        (Nvfp4Recipe(), "block_shape"),
        (MatmulRecipe(), "scaling"),
    ],
)
def test_an_unknown_value_is_an_error_in_golden(recipe, field):
    with pytest.raises(mxkit.MxkitError, match="not 'nonesuch'"):
        replace(recipe, **{field: "nonesuch"})


def test_an_unknown_rounding_does_not_fall_through():
    with pytest.raises(KeyError):
        cast_plain(np.ones(1), E4M3, Casting("nonesuch"))


@pytest.mark.parametrize("kind", [MxRecipe, Nvfp4Recipe, TiledRecipe])
def test_goldens_defaults_are_those_of_the_options(kind):
    """Generated operands are quantised under golden's, and a case under the options'."""
    plain = next(each for each in kind.__mro__ if each.__module__.startswith("mxkit._golden"))
    assert vars(plain()) == {each.name: getattr(kind(), each.name) for each in fields(plain)}


@pytest.mark.parametrize(
    ("row", "scale_bytes"),
    [
        ('scale_byte="e8m0", block_size=16', 4),
        ('scale_byte="e4m3", block_size=32, has_amax=True', 2),
    ],
)
def test_a_scaling(with_entry, tmp_path, row, scale_bytes):
    entry = (
        f'Scaling("odd", "an odd one", formats=(E2M1,), layouts=_layouts("dense"), {row}, '
        "golden_only=True)"
    )
    command = with_entry("golden/scalings.py", "SCALINGS", entry)
    assert "an odd one (golden only)" in command("gen --op matmul --help")
    values = np.tile(np.float32([6, -3, 1.5, 0.5]), 16)[None] * 448
    np.save(tmp_path / "x.npy", values if "amax" in row else values / 448)
    command("gen --op dequantize --scaling odd --input x.npy --out-dtype fp32 -o back")
    assert (tmp_path / "back/scale_input.bin").stat().st_size == scale_bytes
    restored = np.fromfile(tmp_path / "back/golden.bin", np.float32)
    assert np.array_equal(restored, np.load(tmp_path / "x.npy")[0])
    command("gen --op matmul --scaling odd --a x.npy --b x.npy --out-dtype fp32 -o product")
    assert np.fromfile(tmp_path / "product/golden.bin", np.float32) == restored @ restored
    command("gen --op pack --scaling odd --shape 3x64 -o packed")
    assert "lack --scaling odd" in command("exec packed", 2)


def test_an_operator_is_one_module(with_entry, tmp_path):
    command = with_entry("golden/layouts.py", "LAYOUTS", 'Layout("unused")')
    page = (ROOT / "docs/architecture.md").read_text()
    (module,) = re.findall(r'(?ms)^```py\n("""`negate`.*?)^```', page)
    (tmp_path / "tree/mxkit/_operators/negate.py").write_text(module)
    assert "flip the sign" in command("gen --help")
    command("gen --op negate --shape 3x5 --in-dtype fp32 -o case")
    given, golden = (np.fromfile(tmp_path / f"case/{n}.bin", "u4") for n in ("input", "golden"))
    assert np.array_equal(given ^ 1 << 31, golden)
