"""Golden data and checks for block-scaled low-precision kernels. See docs/python.md."""

from mxkit._api import (
    Golden,
    assert_matches,
    dequantize,
    golden,
    identify,
    matmul,
    quantize,
    run_kernel,
)
from mxkit._errors import MxkitError
from mxkit._golden.names import type_name
from mxkit._run.probe import probe

__version__ = "0.1.0"
__all__ = [
    "Golden",
    "MxkitError",
    "assert_matches",
    "dequantize",
    "golden",
    "identify",
    "matmul",
    "probe",
    "quantize",
    "run_kernel",
    "type_name",
]
