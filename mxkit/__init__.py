"""Golden data and checks for block-scaled low-precision kernels. See docs/python.md."""

from mxkit._api.checking import assert_matches, compare, explain, identify
from mxkit._api.functions import cases, check
from mxkit._api.generating import dequantize, golden, matmul, quantize, read_quantized
from mxkit._api.golden_case import Golden
from mxkit._api.listing import list_options
from mxkit._api.models import audit, export, survey
from mxkit._api.plugins import load_plugin, operator, round_to
from mxkit._api.running import (
    bench,
    discard_reports,
    execute,
    probe,
    run,
    run_kernel,
    shrink,
    sources,
)
from mxkit._errors import MxkitError
from mxkit._gen.fused.declaration import Input
from mxkit._golden.quantized import Quantized
from mxkit._options.option import Option
from mxkit._options.type_names import type_name
from mxkit._report import Report
from mxkit._wording import command_line

__version__ = "0.2.0"
__all__ = [
    "Golden",
    "Input",
    "MxkitError",
    "Option",
    "Quantized",
    "Report",
    "assert_matches",
    "audit",
    "bench",
    "cases",
    "check",
    "command_line",
    "compare",
    "dequantize",
    "discard_reports",
    "execute",
    "explain",
    "export",
    "golden",
    "identify",
    "list_options",
    "load_plugin",
    "matmul",
    "operator",
    "probe",
    "quantize",
    "read_quantized",
    "round_to",
    "run",
    "run_kernel",
    "shrink",
    "sources",
    "survey",
    "type_name",
]
