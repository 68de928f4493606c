"""An operator from outside mxkit's tables: RMSNorm, fused with MXFP8 quantisation.

mxkit run --plugin rmsnorm_mxfp8.py --input-ulps 8
"""

import numpy as np
from numpy.typing import NDArray

import mxkit

Floats = NDArray[np.float64]


@mxkit.operator(
    "rmsnorm-mxfp8",
    inputs=[mxkit.Input("weight", "the gain of each column", shape=lambda shape: shape[-1:])],
    options=[mxkit.Option("epsilon", 1e-6, "added to each row's mean square")],
    quantizer="mx-quant",
    defaults={"scale_layout": "dense"},
    driver="rmsnorm_mxfp8.cpp",
    cases=[
        {"shape": (48, 288)},
        # The usual epsilon is too small to show whether a kernel adds it.
        {"shape": (7, 96), "epsilon": 0.25},
        {"shape": (5, 1301), "pattern": "heavy-tailed"},
        {"shape": (2, 9, 64), "pattern": "zeros"},
        {"shape": (3, 2100), "block_size": 128},
        {"shape": (1, 1)},
    ],
)
def rmsnorm(values: Floats, weight: Floats, epsilon: float) -> Floats:
    """RMSNorm along the rows, then MXFP8."""
    mean_square = np.mean(values**2, axis=-1, keepdims=True)
    return np.asarray(values / np.sqrt(mean_square + epsilon) * weight)
