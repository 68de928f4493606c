"""`fp8-tiled`. Its arithmetic is in golden/tiled.py."""

from mxkit._errors import MxkitError
from mxkit._files.conversion import as_scales
from mxkit._golden import scalings, tiled
from mxkit._golden.formats import VALUE_FORMATS
from mxkit._golden.patterns.families import Target
from mxkit._golden.quantized import named_tensors, scale_tensor, slice_of
from mxkit._golden.tensor import Shape, Specs, Tensors, specs_of
from mxkit._operators.common.operator import INPUT, Operator, Source
from mxkit._operators.common.plans import Plan, Row
from mxkit._operators.common.request import Request
from mxkit._operators.fp8_tiled import cases
from mxkit._operators.fp8_tiled.recipe import AMAX_FLOOR, TiledRecipe
from mxkit._operators.fp8_tiled.reference import TiledReference
from mxkit._options import common
from mxkit._options.presets import presets_of
from mxkit._options.record import Settings
from mxkit._options.tiles import SCALE_DTYPE
from mxkit._wording import spell

_SCALES = Source(
    "scales", "the tiles' scales, in place of those that their maxima give (golden only)"
)


class Fp8Tiled(Operator[TiledRecipe]):
    name = "fp8-tiled"
    description = "quantise to FP8 or int8 with a float scale for each tile, row or tensor"
    recipe = TiledRecipe
    reference_type = TiledReference
    presets = presets_of(scalings.TILED)
    sources = (INPUT, _SCALES)
    side_inputs = ("scale",)

    def load(self, request: Request) -> tuple[TiledRecipe, Tensors]:
        element = TiledRecipe.parse(request.given).dtype
        tensor = request.main_input(-1, lambda source: Target(source, element, 32), "finite")
        given = request.given | {common.IN_DTYPE.name: tensor.dtype}
        recipe, what = TiledRecipe.parse(given), spell(_SCALES.name)
        if _SCALES.name not in request:
            return recipe, {"data": tensor}
        request.forbid((AMAX_FLOOR.name,), f"{what} gives the scales")
        spec = recipe.scheme.scale_spec(tensor.shape)
        stored = request.reader.stored(given[_SCALES.name], spec, what)
        if stored.dtype in VALUE_FORMATS:
            recipe = TiledRecipe.parse({SCALE_DTYPE.name: stored.dtype} | given)
        spec = recipe.scheme.scale_spec(tensor.shape)
        return recipe, {"data": tensor, "scale": as_scales(stored, spec, what)}

    def outputs(self, recipe: TiledRecipe, inputs: Tensors) -> Tensors:
        self.output_specs(recipe, specs_of(inputs))
        data, scales = inputs["data"], inputs.get("scale")
        quantized = (
            tiled.cast_under(data, recipe, scales) if scales else tiled.quantize(data, recipe)
        )
        return named_tensors(quantized, "data", "scale")

    def output_specs(self, recipe: TiledRecipe, inputs: Specs) -> Specs:
        scheme, shape = recipe.scheme, inputs["data"].shape
        if inputs.get("scale") not in (None, scheme.scale_spec(shape)):
            raise MxkitError("the scales do not fit the input")
        return {"data": scheme.code_spec(shape), "scale": scheme.scale_spec(shape)}

    def grain(self, recipe: TiledRecipe, sizes: Shape, axis: int) -> int:
        return recipe.scheme.grain(sizes, axis)

    def cut(self, recipe: TiledRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
        smaller = super().cut(recipe, inputs, axis, window)
        if "scale" in inputs:
            whole = tiled.cast_under(inputs["data"], recipe, inputs["scale"])
            smaller["scale"] = scale_tensor(slice_of(whole, axis, window))
        return smaller

    def arguments(self, recipe: TiledRecipe, inputs: Specs) -> Settings:
        return super().arguments(recipe, inputs) | {"scales": "scale" in inputs}

    def plan(self, row: Row) -> Plan:
        return cases.PLAN


FP8_TILED = Fp8Tiled()
