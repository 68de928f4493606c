"""The operators: each one's options, inputs, outputs and runner cases, over its golden function."""

from mxkit._operators.base import Operator
from mxkit._operators.dequantize import Dequantize
from mxkit._operators.fp8 import Fp8Cast, Fp8Dot
from mxkit._operators.matmul import Matmul
from mxkit._operators.mx_quant import MxQuant
from mxkit._operators.nvfp4 import Nvfp4
from mxkit._operators.options import choice

OPERATORS: dict[str, Operator] = {
    operator.name: operator
    for operator in (MxQuant(), Nvfp4(), Dequantize(), Matmul(), Fp8Cast(), Fp8Dot())
}
OP = choice("op", OPERATORS, "operator")
