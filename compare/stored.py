"""A stored quantised tensor, seen as a quantiser's outputs."""

from dataclasses import dataclass, replace

import numpy as np

from mxkit._compare.quantizers import Nvfp4Reference
from mxkit._compare.reference import Reference, Steps
from mxkit._compare.search import Findings, best
from mxkit._compare.searchable import error_counts
from mxkit._errors import MxkitError
from mxkit._golden import nvfp4
from mxkit._golden.choices import Scaling
from mxkit._golden.formats import FP32
from mxkit._golden.nvfp4 import Nvfp4Recipe
from mxkit._golden.quantized import (
    Quantized,
    as_one_tile,
    dense_scales,
    scale_tensor,
    unpacked_codes,
)
from mxkit._golden.tensor import Dumps, Tensor, Tensors, shape_text

TENSOR_SCALE = "tensor_scale"


def _scalar(value: float) -> Tensor:
    return Tensor.of(np.array([value], np.float32), FP32.name)


@dataclass(frozen=True)
class _StoredNvfp4Reference(Nvfp4Reference):
    """It has the tensor scale as one more output."""

    divides: bool
    is_weight: bool
    """A stored weight has only the rowwise output beside that."""

    def tensor_scale(self, recipe: Nvfp4Recipe) -> Tensors:
        amax = nvfp4.tensor_amax(self.source, recipe.amax)
        return {TENSOR_SCALE: _scalar(nvfp4.stored_factor(amax, recipe, self.divides))}

    def optional_outputs(self) -> list[str]:
        return ["amax", nvfp4.COLUMNWISE.codes, nvfp4.COLUMNWISE.scales] if self.is_weight else []

    def _outputs(self, recipe: Nvfp4Recipe) -> Tensors:
        return super()._outputs(recipe) | self.tensor_scale(recipe)

    def search(self, dumps: Dumps) -> Findings[Nvfp4Recipe]:
        blocks = {name: each for name, each in dumps.items() if name != TENSOR_SCALE}
        found, stored = super().search(blocks), {TENSOR_SCALE: dumps[TENSOR_SCALE]}
        matches = [
            each
            for each in found.matches
            if not error_counts(self.tensor_scale(each), stored)[TENSOR_SCALE]
        ]
        if found.matches and not matches:
            return Findings(nearest=best(((0, each) for each in found.matches), self.recipe))
        return Findings(matches, found.nearest)

    def search_further(self, dumps: Dumps) -> list[Nvfp4Recipe]:
        """Layers that are fused share a tensor scale, so it may not be this tensor's own."""
        stored = float(dumps[TENSOR_SCALE].data.view(np.float32)[0])
        if not 0 < stored < np.inf or not isinstance(self.recipe.amax, nvfp4.AmaxFrom):
            return []
        multiplier, divisor = (None, stored) if self.divides else (stored, None)
        recipe = replace(self.recipe, tensor_multiplier=multiplier, tensor_divisor=divisor)
        return replace(self, recipe=recipe).search(dumps).matches

    def steps(self, output: str, index: int) -> Steps:
        if output != TENSOR_SCALE:
            return super().steps(output, index)
        return [("use", f"it {'divides' if self.divides else 'multiplies'} the block scales")]


def takes_quantized(reference: Reference) -> bool:
    """Whether the outputs `data` and `scale` make a quantised tensor."""
    own = reference.quantized() if {"data", "scale"} <= reference.tensors.keys() else None
    return own is not None and own.scheme.has_blocks


def _scales_like(own: Quantized, stored: Quantized) -> Tensor:
    """In the layout or the type of `own`'s, where that changes none of them."""
    scheme, scales = own.scheme, scale_tensor(stored)
    if scheme.scaling is Scaling.TILED:
        narrowed = scales.converted(scheme.scale_dtype.name)
        was_widened = scales.dtype == FP32.name and np.array_equal(
            narrowed.values(), scales.values()
        )
        return narrowed if was_widened else scales
    if (blocking := scheme.blocking(own.shape)) != stored.scheme.blocking(own.shape):
        return scales
    padding = scale_tensor(own).bytes[scheme.scale_layout.padding(blocking)]
    laid_out = scheme.scale_layout.store(
        dense_scales(stored), blocking, int(padding.max(initial=0))
    )
    return Tensor.of(laid_out, scales.dtype)


def has_tensor_scale(reference: Reference) -> bool:
    return isinstance(reference, Nvfp4Reference)


def with_tensor_scale(
    reference: Reference, divides: bool = False, is_weight: bool = False
) -> Reference:
    """With one more output, for a reference that `has_tensor_scale`."""
    assert isinstance(reference, Nvfp4Reference)
    recipe = reference.recipe
    recipe = replace(recipe, outputs=nvfp4.Outputs.ROWWISE) if is_weight else recipe
    found = _StoredNvfp4Reference(
        reference.tensors,
        recipe,
        reference.source,
        divides,
        is_weight,
        unrounded=reference.unrounded,
    )
    return replace(found, tensors=found.tensors | found.tensor_scale(recipe))


def as_tensor_scale(
    reference: Reference, multiplier: float | None, divisor: float | None, is_weight: bool = False
) -> tuple[Reference, Tensors]:
    """What to compare a stored tensor scale with, and the output that it is."""
    stored = multiplier if divisor is None else divisor
    if stored is not None and has_tensor_scale(reference):
        wider = with_tensor_scale(reference, divisor is not None, is_weight)
        return wider, {TENSOR_SCALE: _scalar(stored)}
    if stored not in (None, 1):
        raise MxkitError(
            f"the actual tensor has a tensor scale of {stored:.9g}, which the case has no place for"
        )
    return reference, {}


def _format_of(quantized: Quantized) -> tuple[object, ...]:
    scheme, shape = quantized.scheme, quantized.shape
    return scheme.dtype, scheme.blocking(shape), scheme.tile.within(shape)


def as_outputs(
    reference: Reference, stored: Quantized, any_format: bool = False
) -> tuple[Reference, Tensors]:
    """What to compare it with, and its parts by output.

    How a file packs nibbles and lays out scales is the file's affair, so they become the case's.
    `any_format` lets a search take codes of another format, block or tile.
    """
    own = reference.quantized()
    assert own is not None
    if not stored.scheme.has_blocks:
        stored = as_one_tile(stored)
    contrast = (
        f"the actual tensor is {shape_text(stored.shape)} {stored.scheme}, but the case makes "
        f"{shape_text(own.shape)} {own.scheme}"
    )
    if (stored.shape, stored.scheme.scaling) != (own.shape, own.scheme.scaling):
        raise MxkitError(contrast)
    if _format_of(stored) != _format_of(own) and not any_format:
        raise MxkitError(f"{contrast}; make a case of that format, or let `identify` find one")
    codes = Tensor.from_codes(unpacked_codes(stored), stored.scheme.dtype.name, own.scheme.packing)
    outputs = {"data": codes, "scale": _scales_like(own, stored)}
    scales = stored.tensor_scale, stored.tensor_divisor
    reference, of_tensor = as_tensor_scale(reference, *scales, is_weight=True)
    return reference, outputs | of_tensor
