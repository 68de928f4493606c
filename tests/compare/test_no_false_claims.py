"""`compare` and `identify` claim nothing about a dump that has nothing to do with the case."""

import numpy as np
import pytest
from support import in_sweep, pick

import mxkit
from mxkit._gen.registry import BUILT_IN

RECIPES = {
    "mx-quant": [{}, {"dtype": "e2m1"}, {"dtype": "int8", "axis": 0}, {"scale_layout": "swizzled"}],
    "mx-dual": [{}, {"dtype": "e2m1"}, {"scaling": "2d"}],
    "nvfp4": [{}, {"scaling": "2d", "scale_layout": "dense"}],
    "dequantize": [{}, {"scaling": "nvfp4"}],
    "matmul": [{}, {"scaling": "mx", "out_dtype": "e4m3"}],
    "fp8-cast": [{}],
    "fp8-dot": [{}],
    "pack": [{}, {"dtype": "e2m1"}],
    "fp8-tiled": [{}, {"tile": "1x32"}, {"tile": "1x32", "dtype": "int8"}],
    "unpack": [{}, {"dtype": "e2m1", "lookup": "random-9"}],
}
SHAPES = [(64, 256), (62, 64), (4, 64), (1, 32), (33, 70), (3, 1000)]
PATTERNS = ["normal", "normal", "heavy-tailed", "half-zero", "corners", "outliers"]


def unrelated_dumps(op, seed):
    """A case, and dumps in which all outputs or one are another tensor's, or random bytes."""
    random = np.random.default_rng(seed)
    shape = pick(random, SHAPES)
    shape = (*np.minimum(shape, 12), 32) if op in ("matmul", "fp8-dot") else shape
    options = pick(random, RECIPES[op]) | {"shape": shape, "pattern": pick(random, PATTERNS)}
    case, other = (mxkit.golden(op, seed=2 * seed + each, **options) for each in (0, 1))
    noise = {name: random.bytes(each.nbytes) for name, each in case.outputs.items()}
    one = pick(random, list(noise))
    whole = [other.outputs, noise]
    return case, whole + [case.outputs | {one: each[one]} for each in whole]


@pytest.mark.parametrize("seeds", [range(25), in_sweep(range(25, 500))], ids=["few", "many"])
@pytest.mark.parametrize("op", [each.name for each in BUILT_IN])
def test_compare_states_no_symptom(op, seeds):
    for seed in seeds:
        case, dumps = unrelated_dumps(op, seed)
        for dump in dumps:
            report = mxkit.compare(case, dump)
            assert not report.kinds, f"seed {seed}\n{report}"


@pytest.mark.parametrize("seeds", [range(1), in_sweep(range(1, 12))], ids=["few", "many"])
@pytest.mark.parametrize("op", [each.name for each in BUILT_IN])
def test_identify_offers_no_recipe(op, seeds):
    for seed in seeds:
        case, dumps = unrelated_dumps(op, seed)
        # Two tensors whose every tile has a NaN have the same bytes.
        for dump in (each for each in dumps[:2] if not mxkit.compare(case, each)):
            found = mxkit.identify(case, dump)
            assert not found and "None comes close" in found.text() and "=>" not in found.text(), (
                seed
            )


def test_zeros_of_the_other_sign_show_no_ratio():
    case, dumps = unrelated_dumps("dequantize", 314)
    assert not mxkit.compare(case, dumps[0]).kinds


def test_scales_of_the_same_distribution_are_not_the_right_ones_reordered():
    case, other = (mxkit.golden(shape=(64, 256), pattern="normal", seed=seed) for seed in (0, 1))
    assert not mxkit.compare(case, other.outputs).kinds


@pytest.mark.parametrize(
    ("rows", "wrong", "is_share"),
    [
        (62, [5], False),
        (64, [5], False),
        (8, [5], False),
        (124, [10, 11], False),
        (128, [10, 11], False),
        (248, range(4, 8), False),
        (12, range(4, 8), True),
        (256, range(16, 32), True),
    ],
)
def test_a_share_needs_several_rows_and_a_likely_number_of_pes(rows, wrong, is_share):
    case = mxkit.golden(shape=(rows, 64), pattern="normal")
    data = case.outputs["data"].copy()
    data[list(wrong)] ^= np.arange(1, 65, dtype=np.uint8)
    assert ("share" in mxkit.compare(case, case.outputs | {"data": data}).kinds) == is_share


def test_the_nearest_recipe_has_the_dumps_sizes():
    rows, whole = (
        mxkit.golden("fp8-tiled", tile=tile, shape=(32, 128), pattern="normal")
        for tile in ("1x128", "0x0")
    )
    dump = whole.outputs | {"scale": whole.outputs["scale"].repeat(32, 0)}
    assert "Nearest" not in mxkit.identify(rows, dump).text()
