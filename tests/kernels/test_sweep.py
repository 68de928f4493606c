"""Every finite 16-bit element under block maxima of every exponent, for every MX kernel."""

import numpy as np
import pytest

import mxkit
from mxkit._golden.formats import FORMATS
from mxkit._run.host import has_avx2
from mxkit._run.kernel_types import kernel_types

KERNELS = [
    kernel
    for kind in kernel_types().values()
    if kind.row.get("kernel") == "tail"
    for kernel in kind.plan.kernels
    if kernel["in-dtype"] != "fp32"
]


def every_element(source, block):
    """Blocks led by each exponent's largest value, holding every value of either sign up to it.

    Rules that round up give those the next scale, so each power of two leads a set too; there,
    values more than 40 binades down, far below any code, are not repeated. The lowest come last:
    after many of those, a kernel measures in another way.
    """
    blocks = []
    for field in reversed(range(2 * source.bias + 1)):
        top = ((field + 1) << source.mantissa_bits) - 1
        power = max(field << source.mantissa_bits, 1)
        for leader, lowest in ((top, 0), (power, max(0, power - (40 << source.mantissa_bits)))):
            magnitudes = np.arange(lowest, leader + 1, dtype=np.uint16)
            values = np.concatenate([magnitudes, magnitudes | source.sign_bit])
            body = np.resize(values, (-(-len(values) // (block - 1)), block - 1))
            blocks.append(np.column_stack([np.full(len(body), leader, np.uint16), body]))
    return np.concatenate(blocks)


@pytest.mark.sweep
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: "-".join(kernel.values()))
def test_every_element_under_every_exponent(kernel, tmp_path):
    blocks = every_element(FORMATS[kernel["in-dtype"]], 32)
    for bits, axis in ((blocks, 1), (blocks.T, 0)):
        case = mxkit.quantize(bits, axis=axis, **kernel)
        case.save(tmp_path)
        on_host = [{"platform": "host"}] * (axis == 1 and has_avx2())
        for machine in [{"vlen": 1024}, *on_host]:
            assert mxkit.execute(tmp_path, no_checks=True, **machine)
            mxkit.assert_matches(tmp_path)
    for path in tmp_path.glob("*.bin"):
        path.unlink()
