"""The references of the block quantisers, which can also search for a dump's conventions."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

from mxkit._compare.search import Findings, Recipe, best
from mxkit._compare.search_mx import search_mx
from mxkit._compare.search_nvfp4 import search_nvfp4
from mxkit._compare.searchable import SearchableReference, error_counts
from mxkit._compare.views import BlockView, MxView, Nvfp4View
from mxkit._golden import mx, nvfp4
from mxkit._golden.dequantize import dequantize
from mxkit._golden.formats import FP32, Array
from mxkit._golden.layouts import layouts_of
from mxkit._golden.quantized import Quantized, from_stored
from mxkit._golden.tensor import Dumps, Spec, Tensor, Tensors


@dataclass(frozen=True)
class BlockReference(SearchableReference[Recipe]):
    source: Tensor
    """The values that are quantised."""

    @abstractmethod
    def _search_blocks(self, dumps: Dumps) -> Findings[Recipe]:
        """`dumps` has every view's codes at the right size, and its scales at any."""

    def needed_to_search(self) -> list[str]:
        """Any other output is checked if it is there: a kernel that was given amax writes none."""
        return [name for view in self.views for name in (view.data_name, view.scale_name)]

    def search(self, dumps: Dumps) -> Findings[Recipe]:
        if not all(dumps[view.data_name].fits(view.data.spec) for view in self.views):
            return Findings()
        findings = self._search_blocks(dumps)
        others = {name: dump for name, dump in dumps.items() if not self.view_of(name)}
        spoiled = any(dump.unknown is not None for dump in dumps.values())
        if findings.matches and (spoiled or any(error_counts(self.tensors, others).values())):
            return Findings(nearest=best(((0, each) for each in findings.matches), self.recipe))
        return findings

    def quantized(self) -> Quantized:
        return self.views[0].quantized

    def restored(self) -> tuple[Tensor, Array]:
        return self.source, dequantize(self.quantized(), FP32).values()

    def other_layouts(self, output: str) -> dict[str, Spec]:
        view = self.view_of(output)
        if view is None or output != view.scale_name:
            return {}
        scheme = view.quantized.scheme
        specs = {
            layout.name: replace(scheme, scale_layout=layout).scale_spec(view.data.shape)
            for layout in layouts_of(scheme.scaling)
        }
        return {name: spec for name, spec in specs.items() if spec.size != view.scales.spec.size}


@dataclass(frozen=True)
class MxReference(BlockReference[mx.MxRecipe]):
    @cached_property
    def views(self) -> list[BlockView]:
        quantized = from_stored(self.recipe.scheme, self.tensors["data"], self.tensors["scale"])
        return [MxView("data", "scale", self.source, quantized, self.recipe)]

    def _search_blocks(self, dumps: Dumps) -> Findings[mx.MxRecipe]:
        return search_mx(self.source, self.recipe, dumps)

    def _outputs(self, recipe: mx.MxRecipe) -> Tensors:
        return mx.outputs(recipe, {"data": self.source})


@dataclass(frozen=True)
class Nvfp4Reference(BlockReference[nvfp4.Nvfp4Recipe]):
    def __post_init__(self) -> None:
        if "amax" in self.tensors:
            measured = {"amax": self.tensors["amax"].values()}
            object.__setattr__(self, "unrounded", measured | dict(self.unrounded))

    @cached_property
    def views(self) -> list[BlockView]:
        recipe, tensors = self.recipe, self.tensors
        measured = recipe.amax is nvfp4.AmaxFrom.AUTO
        amax = float(tensors["amax"].values()[0]) if measured else nvfp4.given_amax(recipe.amax)
        views: list[BlockView] = []
        for way in recipe.directions:
            stored = from_stored(recipe.scheme, tensors[way.codes], tensors[way.scales], amax)
            result = nvfp4.as_decoded(stored, recipe)
            views.append(Nvfp4View(way.codes, way.scales, self.source, result, recipe, way, amax))
        return views

    def restored(self) -> tuple[Tensor, Array]:
        source, values = super().restored()
        transposed = self.recipe.directions[0].transposed
        return source, values.T.reshape(source.shape) if transposed else values

    def _search_blocks(self, dumps: Dumps) -> Findings[nvfp4.Nvfp4Recipe]:
        return search_nvfp4(self.source, self.recipe, dumps)

    def _outputs(self, recipe: nvfp4.Nvfp4Recipe) -> Tensors:
        return nvfp4.outputs(recipe, {"data": self.source})
