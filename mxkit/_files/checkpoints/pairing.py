"""Which stored tensors make up each weight, by the names that producers give them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mxkit._files.checkpoints.config import Config
from mxkit._files.checkpoints.schemes import FP8_TYPES, Mismatch, is_per_tensor, reading_of
from mxkit._files.checkpoints.weights import (
    FLOAT_TYPES,
    InterleavedWeight,
    PairedWeight,
    PlainWeight,
    TensorScale,
    UnusableWeight,
    Weight,
)
from mxkit._files.stored import Stored
from mxkit._golden.choices import Scaling
from mxkit._golden.conventions import split_nibbles
from mxkit._golden.formats import E2M1, ELEMENT_FORMATS
from mxkit._golden.quantized import Scheme
from mxkit._wording import listed

_PACKED, _BLOCKS = "_packed", ("_blocks", ".blocks")
_SCALES = ("_scale", "_scale_inv", "_scales", ".scales")
"""DeepSeek's `_scale_inv` multiplies, as the others do."""
_SCALES_OF_MODULE = ("scale", "scale_weight", "qscale_weight")
_MULTIPLIER, _DIVISOR = "_scale_2", "_global_scale"
_ZERO_POINT = "_zero_point"
_OF_INTEGERS = (_ZERO_POINT, "_shape", "_g_idx")
_OF_GPTQ = ("qzeros", "scales", "g_idx")
_UNREAD_SCALES = (".absmax", "_weight_scale", "_weight_scale_2")
"""bitsandbytes', and ModelOpt's for experts that are stored as [K, N]."""
_LIKE_A_SCALE = re.compile(r"scale|^SCB$")
_OF_ACTIVATIONS = re.compile(r"input|output|act|pre_quant|^[qkv]_|kv|prob|smooth")
_GGUF_BLOCKS = {
    "MXFP4": (Scheme(Scaling.MX, E2M1, nibbles=split_nibbles), 1),
    "NVFP4": (Scheme(Scaling.NVFP4, E2M1, nibbles=split_nibbles), 4),
}
"""The scheme, and how many blocks have their scales together."""
_NOT_CODES = (*FLOAT_TYPES, "BOOL", "I16", "I64", "U64", "C64")


def stem_of(name: str) -> str:
    """What the names of one weight's tensors all start with."""
    return re.sub(r"(\.weight)?[._](scale|scales|blocks)$|[._]?weight(_\w+)?$|_packed$", "", name)


def stems_of(name: str) -> set[str]:
    """Those of the weights that a tensor may belong to."""
    module, _, leaf = name.rpartition(".")
    return {stem_of(name)} | (set() if leaf == "bias" else {stem_of(module)})


def _scales_by_module(everything: Iterable[Stored]) -> dict[str, list[Stored]]:
    """Whatever may scale a module's weight, by the module's name with its dot."""
    found: dict[str, list[Stored]] = {}
    for each in everything:
        leaf = each.name.rpartition(".")[2]
        if _LIKE_A_SCALE.search(leaf) and not _OF_ACTIVATIONS.search(leaf):
            found.setdefault(each.name.removesuffix(leaf), []).append(each)
    return found


def _weight_name(name: str) -> str:
    for suffix in (_PACKED, *_BLOCKS):
        if name.endswith(suffix):
            return name.removesuffix(suffix)
    return re.sub(r"(^|\.)qweight$", r"\1weight", name)


@dataclass(frozen=True)
class _Family:
    """Codes, and the tensors that are named after them."""

    name: str
    codes: Stored
    scales: list[Stored]
    tensor_scales: list[TensorScale]
    others: list[Stored]
    unread: list[Stored]
    """Scales whose meaning mxkit does not know."""

    @staticmethod
    def of(
        codes: Stored, everything: Mapping[str, Stored], by_module: Mapping[str, list[Stored]]
    ) -> "_Family":
        name = _weight_name(codes.name)
        module = name.removesuffix("weight")

        def found(names: Iterable[str]) -> list[Stored]:
            return [everything[each] for each in dict.fromkeys(names) if each in everything]

        scales = found(name + suffix for suffix in _SCALES)
        leaves = _SCALES_OF_MODULE if module != name else ()
        beside = found([f"{name}.scale", *(module + leaf for leaf in leaves)])
        multipliers = found([name + _MULTIPLIER])
        if scales or codes.dtype in _GGUF_BLOCKS:
            multipliers += beside
        elif beside:
            scales = beside
        tensor_scales = [TensorScale(each, divides=False) for each in multipliers]
        tensor_scales += [TensorScale(each, divides=True) for each in found([name + _DIVISOR])]
        others = found(name + suffix for suffix in _OF_INTEGERS)
        if codes.name.endswith("qweight"):
            others += found(module + suffix for suffix in _OF_GPTQ)
        known = [codes, *scales, *(each.stored for each in tensor_scales), *others]
        unread = [each for each in by_module.get(module, ()) if each not in known]
        unread += found(name + suffix for suffix in _UNREAD_SCALES)
        return _Family(name, codes, scales, tensor_scales, others, unread)

    @property
    def fields(self) -> dict[str, Any]:
        of_tensor = [each.stored for each in self.tensor_scales]
        return {
            "name": self.name,
            "shape": self.codes.shape,
            "members": (self.codes, *self.scales, *of_tensor, *self.others, *self.unread),
            "tensor_scale": next(filter(self._fits, self.tensor_scales), None),
        }

    def _fits(self, scale: TensorScale) -> bool:
        experts = self.codes.shape[0] if len(self.codes.shape) > 2 else 1
        return scale.stored.dtype in FLOAT_TYPES and scale.stored.size in (1, experts)

    def unusable(self, problem: str, is_damaged: bool = True) -> Weight:
        return UnusableWeight(**self.fields, problem=problem, is_damaged=is_damaged)

    def check(self) -> None:
        for each in (self.scales, [scale.stored for scale in self.tensor_scales]):
            if len(each) > 1:
                raise Mismatch(f"either {listed(each)} could be its scale")
        for scale in self.tensor_scales:
            if not self._fits(scale):
                raise Mismatch(f"{scale.stored} is not one float for the tensor or for each expert")

    @property
    def producer(self) -> str:
        if self.codes.name.endswith(_PACKED) or any(each.divides for each in self.tensor_scales):
            return "compressed-tensors"
        return "modelopt" if self.codes.dtype == "uint8" else ""


def _paired(family: _Family, config: Config) -> Weight:
    codes, (scales,), shape = family.codes, family.scales, family.codes.shape
    by_block = codes.name.endswith(_BLOCKS) and len(shape) > 2
    if by_block:
        shape = (*shape[:-2], shape[-2] * shape[-1])
    zero_points = (each for each in family.others if each.name.endswith(_ZERO_POINT))
    reading = reading_of(codes, shape, scales, bool(family.tensor_scales), config)
    if reading is None or any(each.bytes().any() for each in zero_points):
        kind = "zero points" if reading else f"{scales.dtype} scales"
        return family.unusable(f"mxkit does not read {codes.dtype} codes with {kind}", False)
    weight = PairedWeight(
        **family.fields | {"shape": reading.shape},
        scheme=reading.scheme,
        scales=scales,
        producer=family.producer,
        original_is_transposed=by_block,
    )
    if is_per_tensor(reading.scheme, scales) and not family.tensor_scales:
        scheme = Scheme(Scaling.TENSOR, reading.scheme.dtype)
        return replace(weight, scheme=scheme, scales=None, tensor_scale=TensorScale(scales, False))
    return weight


def _weight_of(family: _Family, config: Config, expects_scales: bool) -> Weight | None:
    """None for a tensor that is not quantised."""
    codes = family.codes
    is_matrix = len(codes.shape) > 1 and codes.size > 0
    is_named_a_weight = codes.name != family.name or codes.name.endswith("weight")
    if family.unread:
        problem = f"mxkit does not read {codes.dtype} codes with the scale {family.unread[0]}"
        return family.unusable(problem, False)
    if codes.dtype in _GGUF_BLOCKS and codes.size:
        family.check()
        scheme, together = _GGUF_BLOCKS[codes.dtype]
        return InterleavedWeight(
            **family.fields, scheme=scheme, scales_together=together, producer="ggml"
        )
    if family.scales and is_matrix:
        family.check()
        return _paired(family, config)
    if family.scales and is_named_a_weight:
        is_sound = codes.size > 0 and codes.dtype != "uint8" and family.scales[0].size == 1
        return family.unusable(f"{codes} has scales, and is no matrix", not is_sound)
    if family.others or re.fullmatch(r"[IT]?Q[0-9]\w*", codes.dtype):
        return family.unusable(f"mxkit does not read {codes.dtype} codes", False)
    if not (is_matrix and is_named_a_weight and codes.dtype in ("uint8", *FP8_TYPES)):
        return None
    if expects_scales or codes.name != family.name:
        raise Mismatch("it has codes and no scales")
    if codes.dtype in FP8_TYPES:
        scheme = Scheme(Scaling.TENSOR, ELEMENT_FORMATS[codes.dtype])
        return PairedWeight(**family.fields, scheme=scheme)
    return None


def _without_codes(left: Mapping[str, Stored]) -> Iterator[Weight]:
    for each in left.values():
        named = re.fullmatch(r"(.*weight)_scale(_inv)?|(.*proj)_scales", each.name, re.DOTALL)
        if named and (name := named[1] or named[3]) not in left:
            problem = f"{each} has no codes beside it"
            yield UnusableWeight(
                name=name, shape=each.shape, members=(each,), problem=problem, is_damaged=True
            )
        else:
            yield PlainWeight(name=each.name, shape=each.shape, members=(each,))


def _lacks_tensor_scale(weight: Weight, weights: Iterable[Weight], config: Config) -> Weight:
    """NVFP4 may do without one, unless its producer always stores one or other weights have."""
    if not isinstance(weight, PairedWeight) or weight.scheme.scaling is not Scaling.NVFP4:
        return weight
    is_expected = weight.producer == "compressed-tensors" or any(
        name in config.method for name in ("compressed-tensors", "modelopt")
    )
    other = next((each for each in weights if each.tensor_scale), None)
    if weight.tensor_scale or not (other or is_expected):
        return weight
    reason = f"{other} has one" if other else "its producer always stores one"
    problem = f"its tensor scale is missing, while {reason}"
    return UnusableWeight(
        name=weight.name,
        shape=weight.shape,
        members=weight.members,
        problem=problem,
        is_damaged=True,
    )


def pair(everything: Mapping[str, Stored], config: Config) -> list[Weight]:
    """Every stored tensor ends up in one weight."""
    by_module = _scales_by_module(everything.values())
    families = [
        _Family.of(each, everything, by_module)
        for each in everything.values()
        if each.dtype not in _NOT_CODES
    ]
    expects_scales = bool(config.method) or any(each.scales for each in families)
    claimed = {member.name for each in families for member in each.fields["members"][1:]}
    weights: list[Weight] = []
    for family in (each for each in families if each.codes.name not in claimed):
        try:
            weights += filter(None, [_weight_of(family, config, expects_scales)])
        except Mismatch as mismatch:
            weights.append(family.unusable(str(mismatch)))
    nvfp4 = [
        w for w in weights if isinstance(w, PairedWeight) and w.scheme.scaling is Scaling.NVFP4
    ]
    used = {member.name for each in weights for member in each.members}
    left = {name: each for name, each in everything.items() if name not in used}
    checked = (_lacks_tensor_scale(each, nvfp4, config) for each in weights)
    return [*checked, *_without_codes(left)]
