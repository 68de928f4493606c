"""MX blocks of 8 and 16, which golden has and the kernels do not."""

import numpy as np
import pytest

import mxkit
from mxkit._golden.patterns.table import PATTERNS

SIZES = [8, 16]


def as_blocks_of_32(array, size):
    """Zeros change no block's scale, and no sum."""
    blocks = array.reshape(len(array), -1, size)
    return np.pad(blocks, ((0, 0), (0, 0), (0, 32 - size))).reshape(len(array), -1)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_small_block_is_a_usual_one_that_is_filled_with_zeros(size, pattern):
    options = {"dtype": "e5m2", "algo": "rceil", "in_dtype": "fp32", "scale_layout": "dense"}
    small = mxkit.golden(shape=(40, 96), pattern=pattern, block_size=size, **options)
    usual = mxkit.quantize(as_blocks_of_32(small.inputs["data"], size), **options)
    assert np.array_equal(small.outputs["scale"], usual.outputs["scale"])
    kept = usual.outputs["data"].reshape(-1, 32)[:, :size]
    assert np.array_equal(small.outputs["data"].reshape(-1, size), kept)
    values = mxkit.dequantize(usual).reshape(-1, 32)[:, :size]
    assert np.array_equal(mxkit.dequantize(small).reshape(-1, size), values, equal_nan=True)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("pattern", ["corners", "discriminate", "finite", "thresholds"])
@pytest.mark.parametrize("axis", [0, -1])
def test_ragged_cases_are_made_and_compared(size, pattern, axis):
    options = {"dtype": "e2m1", "block_size": size, "axis": axis, "scale_layout": "swizzled"}
    case = mxkit.golden(shape=(37, 43), pattern=pattern, **options)
    other = mxkit.quantize(case.inputs["data"], algo="ceil", **options)
    assert not mxkit.compare(case, other.outputs)
    assert {"algo": "ceil"} in mxkit.identify(case, other.outputs)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("b_kernel", ["tail", "packed"])
def test_a_products_parts_are_the_small_blocks(size, b_kernel):
    a, b = np.random.default_rng(size).standard_cauchy((2, 5, 80)).astype(np.float32)
    options = {"scaling": "mx", "b_dtype": "e2m1", "out_dtype": "fp32"}
    small = mxkit.matmul(a, b, block_size=size, b_kernel=b_kernel, **options)
    usual = mxkit.matmul(as_blocks_of_32(a, size), as_blocks_of_32(b, size), **options)
    assert small.outputs["data"].tobytes() == usual.outputs["data"].tobytes()


@pytest.mark.parametrize("size", SIZES)
def test_identify_finds_the_size(size):
    case = mxkit.golden(shape=(8, 64), pattern="heavy-tailed")
    device = mxkit.quantize(case.inputs["data"], block_size=size)
    assert mxkit.identify(case, device.outputs)[0] == {"block_size": size}


@pytest.mark.parametrize("options", ["", "--op dequantize", "--op pack --scaling mx"])
def test_the_kernels_refuse_them(cli, options):
    cli("gen --shape 4x64 --block-size 16 -o case", options, expect=0)
    assert "the built-in kernels lack --block-size 16" in cli("exec case", expect=2).err


@pytest.mark.parametrize("size", [0, 4, 24, 48, 1056, "x"])
def test_other_sizes_are_refused(size):
    with pytest.raises(mxkit.MxkitError, match="8, 16 or a multiple of 32"):
        mxkit.golden(shape=(4, 64), block_size=size)
