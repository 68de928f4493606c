"""The three quantisers that weights are made by, behind one call."""

from typing import Any, TypeAlias

from mxkit._golden import mx, nvfp4, tiled
from mxkit._golden.choices import Scaling
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Tensor
from mxkit._operators.built_in import FP8_TILED, MX_QUANT, NVFP4
from mxkit._operators.parts import Operator

WeightRecipe: TypeAlias = mx.MxRecipe | nvfp4.Nvfp4Recipe | tiled.TiledRecipe
QUANTIZERS: dict[Scaling, Operator[Any]] = {
    Scaling.MX: MX_QUANT,
    Scaling.NVFP4: NVFP4,
    Scaling.TILED: FP8_TILED,
}
PLAIN_STORAGE = {"scale-layout": "dense", "nibble-order": "low-first", "outputs": "rowwise"}
"""The options that say where bytes go, and not what they are."""


def amax_for(values: Tensor, recipe: WeightRecipe) -> float:
    return nvfp4.tensor_amax(values, recipe.amax) if isinstance(recipe, nvfp4.Nvfp4Recipe) else 0.0


def quantize(values: Tensor, recipe: WeightRecipe, amax: float) -> Quantized:
    """`amax` is NVFP4's, and is that of the whole tensor if `values` is only its first rows."""
    if isinstance(recipe, nvfp4.Nvfp4Recipe):
        return nvfp4.quantize(values, amax, recipe, nvfp4.ROWWISE)
    if isinstance(recipe, mx.MxRecipe):
        return mx.quantize(values, recipe)
    return tiled.quantize(values, recipe)
