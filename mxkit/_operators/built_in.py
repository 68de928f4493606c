"""The table of built-in operators."""

from typing import Any

from mxkit._compare import derivations
from mxkit._compare.quantizers import MxReference, Nvfp4Reference
from mxkit._compare.tiled import TiledReference
from mxkit._golden import delayed, dequantize, matmul, mx, nvfp4, pack, tiled
from mxkit._golden.choices import Scaling
from mxkit._golden.presets import presets_of
from mxkit._operators import drivers
from mxkit._operators.inputs import delayed as delayed_inputs
from mxkit._operators.inputs import dequantize as dequantize_inputs
from mxkit._operators.inputs import matmul as matmul_inputs
from mxkit._operators.inputs import pack as pack_inputs
from mxkit._operators.inputs import quantizers as quantizer_inputs
from mxkit._operators.inputs import tiled as tiled_inputs
from mxkit._operators.parts import Model, Operator
from mxkit._operators.plans import delayed as delayed_plans
from mxkit._operators.plans import dequantize as dequantize_plans
from mxkit._operators.plans import matmul as matmul_plans
from mxkit._operators.plans import mx as mx_plans
from mxkit._operators.plans import nvfp4 as nvfp4_plans
from mxkit._operators.plans import pack as pack_plans
from mxkit._operators.plans import tiled as tiled_plans

MX_QUANT = Operator[mx.MxRecipe](
    "mx-quant",
    "MX quantisation",
    mx.MxRecipe,
    quantizer_inputs.MX,
    Model(
        mx.outputs,
        mx.output_specs,
        lambda outputs, recipe, inputs: MxReference(outputs, recipe, inputs["data"]),
    ),
    drivers.MX,
    mx_plans.MX,
    presets_of(Scaling.MX),
)
NVFP4 = Operator[nvfp4.Nvfp4Recipe](
    "nvfp4",
    "NVFP4 quantisation of a tensor and its transpose",
    nvfp4.Nvfp4Recipe,
    quantizer_inputs.NVFP4,
    Model(
        nvfp4.outputs,
        nvfp4.output_specs,
        lambda outputs, recipe, inputs: Nvfp4Reference(outputs, recipe, inputs["data"]),
    ),
    drivers.NVFP4,
    nvfp4_plans.NVFP4,
    presets_of(Scaling.NVFP4),
)
DEQUANTIZE = Operator[dequantize.DequantizeRecipe](
    "dequantize",
    "MX, NVFP4 or tiled FP8 back to values",
    dequantize.DequantizeRecipe,
    dequantize_inputs.DEQUANTIZE,
    Model(dequantize.outputs, dequantize.output_specs, derivations.DequantizeReference),
    drivers.DEQUANTIZE,
    dequantize_plans.DEQUANTIZE,
)
MATMUL = Operator[matmul.MatmulRecipe](
    "matmul",
    "D = alpha * A * B^T + beta * C + bias",
    matmul.MatmulRecipe,
    matmul_inputs.MATMUL,
    Model(matmul.outputs, matmul.output_specs, derivations.MatmulReference),
    drivers.MATMUL,
    matmul_plans.MATMUL,
)
PACK = Operator[pack.PackRecipe](
    "pack",
    "quantised weights into the panels of a packed B",
    pack.PackRecipe,
    pack_inputs.PACK,
    Model(pack.outputs, pack.output_specs, derivations.PackReference),
    drivers.PACK,
    pack_plans.PACK,
)
FP8_CAST = Operator[delayed.CastRecipe](
    "fp8-cast",
    "a per-tensor FP8 cast with delayed scaling",
    delayed.CastRecipe,
    delayed_inputs.CAST,
    Model(delayed.cast_outputs, delayed.cast_specs, derivations.CastReference),
    drivers.CAST,
    delayed_plans.CAST,
    presets_of(Scaling.TENSOR),
)
FP8_DOT = Operator[delayed.DotRecipe](
    "fp8-dot",
    "two such casts and their product",
    delayed.DotRecipe,
    delayed_inputs.DOT,
    Model(delayed.dot_outputs, delayed.dot_specs, derivations.DotReference),
    drivers.DOT,
    delayed_plans.DOT,
    presets_of(Scaling.TENSOR),
)
FP8_TILED = Operator[tiled.TiledRecipe](
    "fp8-tiled",
    "FP8 with a float scale for each tile, row or tensor; golden only",
    tiled.TiledRecipe,
    tiled_inputs.TILED,
    Model(tiled.outputs, tiled.output_specs, TiledReference),
    drivers.TILED,
    tiled_plans.TILED,
    presets_of(Scaling.TILED),
)

BUILT_IN: tuple[Operator[Any], ...] = (
    MX_QUANT,
    NVFP4,
    DEQUANTIZE,
    MATMUL,
    FP8_CAST,
    FP8_DOT,
    PACK,
    FP8_TILED,
)
"""The first is the default."""
