"""A new convention, format, rule, layout or file format takes one entry in one table."""

import json
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import copy_checkout, in_sweep, run

import mxkit
from mxkit._golden.cast import Casting, cast_plain
from mxkit._golden.formats import E4M3
from mxkit._golden.matmul import MatmulRecipe
from mxkit._golden.mx import MxRecipe
from mxkit._golden.nvfp4 import Nvfp4Recipe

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
        'Convention("odd", "what the odd vendor does", option="quirk", usual="none", '
        f'presets=("cublas",), {step})'
    )
    command = with_entry("golden/conventions.py", "CONVENTIONS", entry)
    assert re.search(r"--quirk X(.|\n)*? odd +what the odd vendor does", command("gen --help"))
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
        ('option="nonfinite", usual="propagate", scalings=(Scaling.MX,), codes=ODD', ""),
        ('option="tensor-scale", usual="normal", scalings=(Scaling.NVFP4,), codes=ODD', NVFP4),
        in_sweep(
            'option="tensor-scale", usual="normal", nibbles=lambda n: np.arange(n)[::-1]', NVFP4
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
    entry = 'Convention("odd", option="quirk", usual="none", presets=("cublass",), skips_nan=True)'
    assert "'cublass'" in with_entry("golden/conventions.py", "CONVENTIONS", entry)("--help", 1)


def test_a_case_from_before_a_convention_still_opens(with_entry, cli):
    for name in ("ours", "theirs"):
        cli("gen --shape 2x32 -o", name, expect=0)
    entry = 'Convention("odd", option="quirk", usual="none", codes=lambda codes, _: codes | 1)'
    with_entry("golden/conventions.py", "CONVENTIONS", entry)(f"compare ours {DUMP}")


def test_a_format(with_entry):
    entry = (
        'Format("e3m4", exponent_bits=3, mantissa_bits=4, bias=3, largest_code=0x6F, '
        'nan_code=0x78, has_infinity=True, spellings="- - float8_e3m4 - - -", foreign=True)'
    )
    command = with_entry("golden/formats.py", "ELEMENT_FORMATS", entry)
    assert "e3m4" in command("gen --help")
    found = identified(command, "--shape 8x64 --pattern normal", "--dtype float8_e3m4")
    assert found == {"dtype": "e3m4"}
    command("gen --op matmul --a-from theirs --b-from ours -o product")


def test_a_rule(with_entry):
    entry = (
        'Rule("headroom", "ocp with a binade to spare", formula="{field} less {emax}, plus 1"'
        ", scales=lambda maxima, fmt, _: _exponent_after(maxima, 0, fmt) + 1, foreign=True)"
    )
    command = with_entry("golden/rules.py", "RULES", entry)
    assert "ocp with a binade to spare" in command("gen --help")
    assert identified(command, "--shape 8x64", "--algo headroom") == {"algo": "headroom"}
    assert "less 8, plus 1" in command("explain theirs 0")


def test_a_rule_with_a_parameter(with_entry):
    entry = (
        'Rule("spare", formula="", foreign=True, parameter=Parameter(Option("binades", 1.0, "h"), '
        "lambda *_: (), (3.0,)), scales=lambda top, fmt, n: _exponent_after(top, 0, fmt) + int(n))"
    )
    command = with_entry("golden/rules.py", "RULES", entry)
    found = identified(command, "--shape 8x64 --pattern normal", "--algo spare --binades 3")
    assert found == {"algo": "spare", "binades": 3}
    assert "goes with --algo spare" in command("gen --shape 1x32 --binades 3 -o c", 2)


def test_a_layout(with_entry, tmp_path):
    entry = (
        'Layout("columns", "block-major", scalings=(Scaling.MX,), order=(1, 0, 2), foreign=True)'
    )
    command = with_entry("golden/layouts.py", "LAYOUTS", entry)
    assert "block-major" in command("gen --help")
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
    assert "raw, hex or csv" in command("gen --help")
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
