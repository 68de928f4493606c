"""From a model's stored tensors to its weights. Each tensor ends up in one weight."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from mxkit._files.checkpoints.claims import Claim, unread
from mxkit._files.checkpoints.description import Description, parsing
from mxkit._files.checkpoints.families import Families, Family, named_after, scaled_weight
from mxkit._files.checkpoints.producers import PRODUCERS, Holds
from mxkit._files.checkpoints.readings import Evidence, Reading, readings_of, the_only
from mxkit._files.checkpoints.storage import Storage
from mxkit._files.checkpoints.weights import (
    FLOAT_TYPES,
    InterleavedWeight,
    PairedWeight,
    PlainWeight,
    TensorScale,
    Trouble,
    Unusable,
    UnusableWeight,
    Weight,
)
from mxkit._files.stored import Stored
from mxkit._golden import scalings
from mxkit._golden.formats import ELEMENT_FORMATS, FP8_FORMATS, VALUE_FORMATS
from mxkit._golden.gguf_blocks import GGUF_BLOCKS
from mxkit._golden.layouts import LAYOUTS, Layout
from mxkit._golden.quantized import Scheme
from mxkit._golden.tensor import Spec

_FP8_TYPES = tuple(each.name for each in FP8_FORMATS)
_NOT_CODES = (*FLOAT_TYPES, "BOOL", "I64", "U64", "C64")
_HARMLESS = ("_shape", "_zero_point")
"""Beside codes that mxkit reads, as long as the zero points are 0."""


def _unusable(family: Family, why: Unusable, others: Sequence[Stored] = ()) -> Weight:
    return UnusableWeight(
        name=family.name,
        shape=family.codes.shape,
        members=(*family.members, *others),
        problem=str(why),
        trouble=why.trouble,
    )


def _unread(what: str) -> Unusable:
    return Unusable(f"mxkit does not read {what}", Trouble.UNREAD)


def _unread_scale(family: Family, scale: Stored | None) -> Unusable:
    return _unread(f"{family.codes.dtype} codes with the scale {scale}")


def _fields(family: Family, others: Sequence[Stored] = ()) -> dict[str, Any]:
    codes, scale = family.codes, family.tensor_scale
    experts = codes.shape[0] if len(codes.shape) > 2 else 1
    if scale and not (scale.stored.dtype in FLOAT_TYPES and scale.stored.size in (1, experts)):
        raise Unusable(f"{scale.stored} is not one float for the tensor or for each expert")
    return {
        "name": family.name,
        "shape": codes.shape,
        "members": (*family.members, *others),
        "tensor_scale": scale,
        "producer": family.producer,
    }


class _Pairing:
    def __init__(self, model: Description, given: Storage) -> None:
        self._model, self._given = model, given
        named = [each for each in PRODUCERS if each.is_named_in(model)]
        with parsing(model.source):
            self._claims = {each.name: each.claims(model) for each in named}
        self._has_unknown_method = bool(model.method) and not named
        self._finder = Families(model.tensors, named)
        found = [
            self._finder.of_blocks(each)
            if each.dtype in GGUF_BLOCKS
            else self._finder.of_codes(each)
            for each in model.tensors.values()
            if each.dtype not in _NOT_CODES
        ]
        claimed = {member.name for each in found for member in each.members[1:]}
        self._families = [each for each in found if each.codes.name not in claimed]

    def _claims_on(self, family: Family) -> Sequence[Claim]:
        """Its own producer's. Without one, those of any that the model names."""
        asked = [family.producer.name] if family.scales else list(self._claims)
        with parsing(f"what the model says of {family.codes}"):
            of_producers = (self._claims[name] for name in asked if name in self._claims)
            return [claim for claims in of_producers for claim in claims(family.name)]

    def _refuse_unread(self, family: Family) -> None:
        """For a weight that would otherwise be called damaged."""
        unknown = [unread("quant_method", self._model.method)] if self._has_unknown_method else []
        for claim in unknown or self._claims_on(family):
            if claim.unread:
                raise _unread(f"weights with {claim.unread}")

    def _readings(self, family: Family) -> tuple[Reading, ...]:
        codes, scales, shape = family.codes, family.scales, family.codes.shape
        assert scales
        if family.producer.has_block_axis and len(shape) > 2:
            shape = (*shape[:-2], shape[-2] * shape[-1])
        specs = Spec(codes.dtype, shape), Spec(scales.dtype, scales.shape)
        claims = tuple(self._claims_on(family))
        return readings_of(
            Evidence(*specs, bool(family.tensor_scale), family.producer, claims, self._given)
        )

    @cached_property
    def _proven_layouts(self) -> set[Layout]:
        """A weight whose scales are padded, or should be, shows which layout its model has."""
        found = set()
        for family in self._families:
            with suppress(Unusable):
                readings = self._readings(family) if family.scales and _is_matrix(family) else ()
                schemes = (each.scheme for each in readings)
                layouts = {each.scale_layout for each in schemes if not each.scaling.has_tiles}
                found |= layouts if len(layouts) == 1 else set()
        return found

    def _reading(self, family: Family) -> Reading:
        if not (readings := self._readings(family)):
            raise _unread_scale(family, family.scales)
        layouts = {each.scheme.scale_layout for each in readings}
        if len(layouts) > 1 and len(self._proven_layouts) == 1:
            readings = tuple(e for e in readings if e.scheme.scale_layout in self._proven_layouts)
        return the_only(readings)

    @cached_property
    def _has_scales(self) -> bool:
        return bool(self._claims) or any(each.scales for each in self._families)

    def _may_be_cast(self, family: Family) -> bool:
        """Whether FP8 without a scale is meant so, and has not lost its scale."""
        marks_layers = any(e.marks_each_layer and e.name in self._claims for e in PRODUCERS)
        is_marked = any(each.dtype for each in self._claims_on(family))
        return not self._has_scales or (marks_layers and not is_marked)

    @cached_property
    def _with_tensor_scales(self) -> set[str]:
        return {each.producer.name for each in self._families if each.tensor_scale}

    def _check_tensor_scale(self, family: Family, reading: Reading) -> None:
        producer = family.producer
        is_certain = (
            producer.name in self._claims
            or producer.name in self._with_tensor_scales
            or family.codes.name != family.name
        )
        is_usual = producer.needs_tensor_scale and reading.scheme.scaling.has_amax
        is_needed = reading.claim.has_tensor_scale or (is_usual and is_certain)
        if is_needed and not family.tensor_scale:
            raise Unusable(f"its tensor scale is missing, while {producer} stores one")

    def _paired(self, family: Family, unexplained: list[Stored]) -> Weight:
        scales, reading = family.scales, self._reading(family)
        assert scales
        own = [each for each in unexplained if each.name.endswith(_HARMLESS)]
        for each in unexplained:
            is_used = each.name.endswith("_zero_point") and each.bytes().any()
            if is_used or re.search("scale|g_idx", each.name.rpartition(".")[2]):
                raise _unread_scale(family, each)
        self._check_tensor_scale(family, reading)
        scheme, names = reading.scheme, reading.claim.activation_scale
        if "embed" in family.name:
            names = ()
        weight = PairedWeight(
            **_fields(family, own) | {"shape": reading.shape},
            scheme=replace(scheme, scale_layout=LAYOUTS["dense"]),
            scales=scales,
            layout=scheme.scale_layout,
            scale_bytes=reading.claim.scale_bytes,
            activation_scale=tuple(
                named_after(family.name, each) or f"{family.name}_{each}" for each in names
            ),
        )
        if weight.scale_bytes == "e5m3" and weight.tensor_scale:
            return replace(weight, tensor_scale=None, scale_of_scales=weight.tensor_scale)
        is_one_float = scales.dtype in VALUE_FORMATS and reading.scale_shape[-2:] == (1, 1)
        if is_one_float and scheme.dtype in FP8_FORMATS and not family.tensor_scale:
            of_tensor = TensorScale(scales, Holds.MULTIPLIER)
            scheme = Scheme(scalings.TENSOR, scheme.dtype)
            return replace(weight, scheme=scheme, scales=None, tensor_scale=of_tensor)
        return weight

    def _unscaled(self, family: Family, unexplained: list[Stored]) -> Weight | None:
        codes = family.codes
        if re.fullmatch(r"[IT]?Q[0-9]\w*", codes.dtype):
            raise _unread(f"{codes.dtype} codes")
        is_weight = codes.name != family.name or codes.name.endswith(("weight", "proj"))
        if not is_weight and codes.dtype in (*_FP8_TYPES, "int8", "uint8"):
            unexplained = unexplained or list(filter(None, [self._finder.scale_beside(codes)]))
        if not _is_matrix(family) or not (is_weight or unexplained) or scaled_weight(codes.name):
            return None
        self._refuse_unread(family)
        for each in unexplained:
            if not re.search(r"(_scale_2|_tensor_scale|global_scale|comfy_quant)$", each.name):
                raise _unread_scale(family, each)
        if codes.dtype in _FP8_TYPES and codes.name == family.name and self._may_be_cast(family):
            scheme = Scheme(scalings.TENSOR, ELEMENT_FORMATS[codes.dtype])
            return PairedWeight(**_fields(family), scheme=scheme)
        if self._has_scales or codes.name != family.name:
            raise Unusable("it has codes and no scales")
        raise _unread(f"{codes.dtype} codes without scales")

    def _weight(self, family: Family) -> Weight | None:
        """None for a tensor that is not quantised."""
        codes, unexplained = family.codes, self._finder.unexplained(family)
        try:
            if (block := GGUF_BLOCKS.get(codes.dtype)) and codes.size:
                scheme, together = block.scheme, block.scales
                return InterleavedWeight(**_fields(family), scheme=scheme, scales_together=together)
            if self._has_unknown_method and _is_matrix(family):
                self._refuse_unread(family)
            if not family.scales:
                return self._unscaled(family, unexplained)
            if _is_matrix(family):
                return self._paired(family, unexplained)
            self._refuse_unread(family)
            is_sound = codes.size > 0 and codes.dtype != "uint8" and family.scales.size == 1
            trouble = Trouble.UNREAD if is_sound else Trouble.DAMAGED
            raise Unusable(f"{codes} has scales, and is no matrix", trouble)
        except Unusable as why:
            return _unusable(family, why, unexplained)

    def _without_codes(self, name: str, scales: Stored) -> Weight:
        """For scales that no codes have claimed."""
        floats = self._model.tensors.get(name)
        family = Family(name, floats or scales, scales=scales if floats else None)
        try:
            if floats:
                raise _unread(f"floats with the scale {scales}")
            self._refuse_unread(family)
            raise Unusable(f"{scales} has no codes beside it")
        except Unusable as why:
            return _unusable(family, why, self._finder.unexplained(family))

    def weights(self) -> list[Weight]:
        weights: dict[str, Weight] = {}
        used: set[str] = set()

        def add(weight: Weight | None) -> None:
            if weight:
                weights[weight.members[0].name] = weight
                used.update(each.name for each in weight.members)

        # A weight comes before what may be its zero points or its scales.
        for family in sorted(self._families, key=lambda each: not each.name.endswith("weight")):
            add(None if family.codes.name in used else self._weight(family))
        for each in self._model.tensors.values():
            if each.name not in used and (name := scaled_weight(each.name)) and name not in used:
                add(self._without_codes(name, each))
        left = (each for each in self._model.tensors.values() if each.name not in used)
        plain = (PlainWeight(name=each.name, shape=each.shape, members=(each,)) for each in left)
        return [*weights.values(), *plain]


def _is_matrix(family: Family) -> bool:
    return len(family.codes.shape) > 1 and family.codes.size > 0


def pair(model: Description, given: Storage) -> list[Weight]:
    return _Pairing(model, given).weights()
