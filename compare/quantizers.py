"""What the references of the block quantisers share."""

from abc import abstractmethod
from dataclasses import dataclass, replace

from mxkit._compare.search import Findings, Recipe, best
from mxkit._compare.searchable import SearchableReference, error_counts
from mxkit._compare.views import BlockView
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Dumps, Spec, Tensor


def other_scale_specs(view: BlockView) -> dict[str, Spec]:
    scheme = view.quantized.scheme
    specs = {
        layout.name: replace(scheme, scale_layout=layout).scale_spec(view.data.shape)
        for layout in scheme.scaling.layouts
    }
    return {name: spec for name, spec in specs.items() if spec.size != view.scales.spec.size}


@dataclass(frozen=True)
class BlockReference(SearchableReference[Recipe]):
    @property
    def source(self) -> Tensor:
        """The values that are quantised."""
        return self.inputs["data"]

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

    def other_layouts(self, output: str) -> dict[str, Spec]:
        view = self.view_of(output)
        return other_scale_specs(view) if view and output == view.scale_name else {}
