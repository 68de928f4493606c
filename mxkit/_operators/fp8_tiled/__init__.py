"""`fp8-tiled`. Its arithmetic is in golden/tiled.py."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mxkit._compare.reference import Rounded, Steps
from mxkit._compare.search import OptionTuple
from mxkit._compare.searchable import ListedReference
from mxkit._errors import MxkitError
from mxkit._files.conversion import as_scales
from mxkit._golden import delayed, scalings, tiled
from mxkit._golden.choices import Round
from mxkit._golden.conventions import Conventions
from mxkit._golden.formats import VALUE_FORMATS, Array, Format
from mxkit._golden.patterns.families import Target
from mxkit._golden.quantized import Quantized, from_stored, named_tensors, scale_tensor, slice_of
from mxkit._golden.tensor import Shape, Specs, Tensors, specs_of
from mxkit._golden.tiles import USUAL_TILES, Tile
from mxkit._operators.common.operator import INPUT, Operator, Source
from mxkit._operators.common.plans import Plan, Row
from mxkit._operators.common.request import Request
from mxkit._operators.fp8.recipe import ROUND
from mxkit._operators.fp8_tiled import cases
from mxkit._options import common
from mxkit._options.conventions import options_for
from mxkit._options.option import Given, normalized
from mxkit._options.presets import presets_of
from mxkit._options.record import Record, Settings, departures, setting
from mxkit._options.tiles import AS_INPUT, SCALE_DTYPE, TILE
from mxkit._wording import spell

_FORMATS = scalings.TILED.formats
_DTYPE = replace(
    common.type_option("dtype", _FORMATS, "the element format"),
    golden_only_values=tuple(fmt for fmt in _FORMATS if fmt.name not in cases.KERNEL_FORMATS),
)
_SCALES = Source(
    "scales", "the tiles' scales, in place of those that their maxima give (golden only)"
)


@dataclass(frozen=True)
class TiledRecipe(tiled.Recipe, Record):
    dtype: Format = setting(_DTYPE)
    in_dtype: Format = setting(common.IN_DTYPE)
    tile: Tile = setting(TILE)
    scale_dtype: Format = setting(SCALE_DTYPE)
    round: Round = setting(ROUND)
    conventions: Conventions = departures(options_for(scalings.TILED))

    @classmethod
    def parse(cls, given: Given) -> Self:
        if normalized(given.get(SCALE_DTYPE.name)) == AS_INPUT:
            given = {**given, SCALE_DTYPE.name: common.IN_DTYPE.within(given)}
        return super().parse(given)


@dataclass(frozen=True)
class TiledReference(ListedReference[TiledRecipe]):
    def _alternatives(self) -> dict[str, Iterable[Any]]:
        options: OptionTuple = (_DTYPE, SCALE_DTYPE, ROUND)
        found = {each.name: each.choices for each in (*options, *options_for(scalings.TILED))}
        return {**found, TILE.name: (*USUAL_TILES, Tile(1, 32))}

    def optional_outputs(self) -> list[str]:
        return ["scale"] if "scale" in self.inputs else []

    def quantized(self) -> Quantized:
        return from_stored(self.recipe.scheme, self.tensors["data"], self.tensors["scale"])

    def _tiles_of(self, elements: Array) -> Array:
        shape = self.inputs["data"].shape
        size, (row, column) = self.recipe.tile.within(shape), divmod(elements, shape[-1])
        across = self.recipe.tile.counts(shape)[1]
        return np.asarray(row // size.rows * across + column // size.columns)

    @np.errstate(all="ignore")
    def rounded(self, output: str, elements: Array) -> Rounded | None:
        if output != "data":
            return None
        source, scales = self.inputs["data"], self.tensors["scale"].values().reshape(-1)
        bits, own = source.bits.reshape(-1)[elements], scales[self._tiles_of(elements)]
        scaled = delayed.quotients(bits, source.dtype, own, self.recipe.conventions)
        return Rounded(bits, source.dtype, scaled.astype(np.float64))

    def steps(self, output: str, index: int) -> Steps:
        recipe, rounded = self.recipe, self.rounded(output, np.array([index]))
        tile = int(self._tiles_of(np.array(index))) if rounded else index
        how = "as given"
        if "scale" not in self.inputs:
            amax = tiled.tile_maxima(self.inputs["data"], recipe.scheme).flat[tile]
            how = f"from its amax {amax:.9g} / {recipe.dtype.largest:.9g}, in {recipe.scale_dtype}"
        scale = self.tensors["scale"].values().flat[tile]
        steps = [("scale", f"{scale:.9g} for tile {tile}, {how}")]
        return rounded.steps_around(steps, recipe.round, recipe.dtype) if rounded else steps


class Fp8Tiled(Operator[TiledRecipe]):
    name = "fp8-tiled"
    description = "quantise to FP8 or int8 with a float scale for each tile, row or tensor"
    recipe = TiledRecipe
    reference_type = TiledReference
    presets = presets_of(scalings.TILED)
    sources = (INPUT, _SCALES)

    def load(self, request: Request) -> tuple[TiledRecipe, Tensors]:
        element = TiledRecipe.parse(request.given).dtype
        tensor = request.main_input(-1, lambda source: Target(source, element, 32), "finite")
        given = request.given | {common.IN_DTYPE.name: tensor.dtype}
        recipe, what = TiledRecipe.parse(given), spell(_SCALES.name)
        if _SCALES.name not in request:
            return recipe, {"data": tensor}
        spec = recipe.scheme.scale_spec(tensor.shape)
        stored = request.reader.stored(given[_SCALES.name], spec, what)
        if stored.dtype in VALUE_FORMATS:
            recipe = TiledRecipe.parse({SCALE_DTYPE.name: stored.dtype} | given)
        spec = recipe.scheme.scale_spec(tensor.shape)
        return recipe, {"data": tensor, "scale": as_scales(stored, spec, what)}

    def outputs(self, recipe: TiledRecipe, inputs: Tensors) -> Tensors:
        self.output_specs(recipe, specs_of(inputs))
        quantized = tiled.quantize(inputs["data"], recipe, inputs.get("scale"))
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
            whole = tiled.quantize(inputs["data"], recipe, inputs["scale"])
            smaller["scale"] = scale_tensor(slice_of(whole, axis, window))
        return smaller

    def arguments(self, recipe: TiledRecipe, inputs: Specs) -> Settings:
        return super().arguments(recipe, inputs) | {"scales": "scale" in inputs}

    def plan(self, row: Row) -> Plan:
        return cases.PLAN


FP8_TILED = Fp8Tiled()
