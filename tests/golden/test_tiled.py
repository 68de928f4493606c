"""FP8 with float scales."""

import ml_dtypes
import numpy as np
import pytest
from models import BF16, E4M3, weights

import mxkit


def spread(scales, shape, tile):
    rows, columns = (size or whole for size, whole in zip(tile, shape, strict=True))
    return scales.repeat(rows, axis=0).repeat(columns, axis=1)[: shape[0], : shape[1]]


@pytest.mark.parametrize("tile", [(1, 128), (128, 128), (1, 0), (0, 0), (3, 50)])
@pytest.mark.parametrize("scale_type", [np.float32, BF16])
def test_scales_and_codes_follow_the_definition(tile, scale_type):
    values = weights(130, 200, dtype=np.float32)
    values[:3] = 0
    rows, columns = (size or whole for size, whole in zip(tile, values.shape, strict=True))
    maxima = np.float32(
        [
            [np.abs(values[r : r + rows, c : c + columns]).max() for c in range(0, 200, columns)]
            for r in range(0, 130, rows)
        ]
    )
    scales = np.where(maxima == 0, 1, maxima / np.float32(448)).astype(scale_type)
    factors = spread(scales.astype(np.float32), values.shape, tile)
    codes = np.clip(values / factors, -448, 448).astype(E4M3)
    case = mxkit.quantize(values, op="fp8-tiled", tile=tile, scale_dtype=scale_type)
    assert mxkit.compare(case, {"data": codes, "scale": scales})
    assert np.array_equal(mxkit.dequantize(case), codes.astype(np.float32) * factors)
    read = mxkit.read_quantized(codes, scales, tile=tile, scale_dtype=scale_type)
    assert np.array_equal(mxkit.dequantize(read), mxkit.dequantize(case))


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_a_tile_that_is_not_finite_is_nan_throughout(special):
    values = np.ones((2, 8), np.float32)
    values[1, 5] = special
    codes, scales = mxkit.quantize(values, op="fp8-tiled", tile="1x4").outputs.values()
    assert np.isnan(scales).tolist() == [[False, False], [False, True]]
    assert codes.tolist() == [[0x7E] * 8, [0x7E] * 4 + [0x7F] * 4]


def test_given_scales_make_it_the_plain_cast():
    values = weights(4, 40, dtype=np.float32) * 1000
    case = mxkit.quantize(values, op="fp8-tiled", dtype="e5m2", tile="0x0", scales=np.float32([1]))
    assert mxkit.compare(case, {"data": values.astype(ml_dtypes.float8_e5m2)})


def test_a_part_of_a_product_spans_one_tile():
    a, b = (
        mxkit.quantize(weights(rows, 40, seed=rows), op="fp8-tiled", tile=tile)
        for rows, tile in ((3, (1, 16)), (5, (4, 16)))
    )
    x, w = (each.outputs["data"].view(E4M3).astype(np.float32) for each in (a, b))
    total = np.zeros((3, 5), np.float32)
    for at, first in enumerate(range(0, 40, 16)):
        part = np.zeros_like(total)
        for k in range(first, min(first + 16, 40)):
            part += np.outer(x[:, k], w[:, k])
        total += part * np.outer(a.outputs["scale"][:, at], b.outputs["scale"][:, at].repeat(4)[:5])
    case = mxkit.matmul(a, b, out_dtype="fp32")
    assert mxkit.compare(case, {"data": total})
    assert mxkit.compare(case, {"data": np.nextafter(total, 9)}, accumulation="any")


@pytest.mark.parametrize(
    "words",
    [
        "--op fp8-tiled --shape 5x300 --tile 2x128 --scale-dtype input --dtype e2m1",
        "--op dequantize --shape 5x300 --tile 2x128 --dtype e3m2",
        "--op matmul --shape 2x5x300 --scaling tiled --a-tile 1x16",
    ],
)
def test_its_cases_are_stored_explained_and_left_to_golden(cli, words):
    cli("gen -o c", words, expect=0)
    assert mxkit.compare("c", mxkit.Golden.load("c").outputs)
    cli("explain c 1,4", expect=0)
    assert "lack" in cli("exec c", expect=2).err


def test_the_built_in_kernel_refuses_given_scales(cli):
    values = weights(4, 40, dtype=np.float32)
    mxkit.quantize(values, op="fp8-tiled", tile="0x0", scales=np.float32([1])).save("c")
    assert "no kernel for scales=yes" in cli("exec c", expect=2).err


def test_identify_names_a_tile_and_an_arithmetic():
    values = weights(130, 256)
    theirs = mxkit.quantize(values, op="fp8-tiled", tile="1x128", round="trunc")
    found = mxkit.identify(mxkit.quantize(values, op="fp8-tiled"), theirs.outputs)
    assert found[0] == {"tile": "1x128", "round": "trunc"}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--op fp8-tiled --shape 4x32 --tile 128", "rows by columns"),
        ("--op fp8-tiled --shape 4x32 --dtype e1m2", "must be e4m3"),
        ("--op matmul --shape 1x4x32 --scaling mx --tile 1x32", "goes with --scaling tiled"),
        ("--op matmul --shape 1x4x32 --scaling tiled --b-kernel nontail", "tiled operand"),
        ("--op matmul --shape 1x4x32 --scaling tiled --accumulator hopper", "tiled"),
        ("--op matmul --scaling tiled --pattern discriminate", "tiled operand"),
        ("--op matmul --shape 1x4x300 --scaling tiled --a-tile 1x100", "must divide"),
    ],
)
def test_what_does_not_go_with_it_is_refused(cli, words, said):
    assert said in cli("gen -o c", words, expect=2).err
