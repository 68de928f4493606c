"""`unpack`. The layout of packed weights is in golden/panels.py."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mxkit._compare.reference import Steps
from mxkit._compare.searchable import ListedReference
from mxkit._errors import MxkitError
from mxkit._golden.formats import Array
from mxkit._golden.gguf_blocks import gguf_block_of
from mxkit._golden.panels import Column, look_up, pack, unpack
from mxkit._golden.patterns.table import seeded
from mxkit._golden.quantized import Quantized, scale_tensor, slice_of
from mxkit._golden.tensor import PANEL, Shape, Specs, Tensor, Tensors, specs_of
from mxkit._operators.common.case import Case
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._operators.common.plans import BenchSuite, Options, Plan, Row
from mxkit._operators.common.quantized import GIVEN_NIBBLES
from mxkit._operators.common.request import Request
from mxkit._operators.pack import GGUF_MXFP4, GGUF_NVFP4, KERNELS, PackRecipe, PanelOperator
from mxkit._options.option import number, optional, whole
from mxkit._options.record import Settings, setting
from mxkit._wording import spell

_MOST_LOOKUPS = 1 << 24


def _lookup(value: object) -> tuple[int, ...] | int:
    """Row numbers, or how many to make up."""
    text = ",".join(map(str, np.ravel(np.asarray(value)))).lower()
    if (count := re.fullmatch(r"random-([0-9]{1,8})", text)) and 0 < int(count[1]) <= _MOST_LOOKUPS:
        return int(count[1])
    words = re.split(r"\s*[x,]\s*", text.strip())
    if all(re.fullmatch(r"[0-9]{1,10}", word) for word in words):
        return tuple(map(int, words))
    raise ValueError("row numbers such as 7,0,7, or a count such as random-40")


_LOOKUP = optional(
    "lookup",
    "unpack only the rows with these numbers, or with `random-N` so many, which the seed picks",
    _lookup,
    "ROW,...",
)
_K_PADDING = number(
    "k-padding", 0, whole(0, 31), "the zero codes that end a packed row; it follows from the shape"
)

_TILED: Options = {"scaling": "tiled", "dtype": "int8"}
_SCENARIOS: list[Options] = [
    {"shape": (70, 1111), "pattern": "random-bits"},
    *(
        scenario | {"pattern": "heavy-tailed"}
        for scenario in (
            {"shape": (133, 75), "scaling": "mx", "dtype": "e2m1", "lookup": "random-37"},
            {"shape": (35, 1120), "scaling": "mx", "dtype": "e2m1", "block-size": 96},
            {"shape": (5, 3100), "scaling": "mx", "dtype": "e3m2", "block-size": 1024},
            {"shape": (70, 992), "scaling": "nvfp4", "dtype": "e2m1", "lookup": "random-1"},
            {"shape": (70, 33), "scaling": "tensor", "dtype": "e4m3", "lookup": "random-64"},
            _TILED | {"shape": (70, 200), "tile": "16x48", "lookup": "random-33"},
            _TILED | {"shape": (70, 200), "tile": "8x32", "scale-dtype": "bf16"},
            _TILED | {"shape": (40, 9), "tile": "1x0", "scale-dtype": "fp16", "lookup": "random-5"},
            GGUF_MXFP4 | {"shape": (83, 224)},
            GGUF_NVFP4 | {"shape": (37, 320)},
            GGUF_MXFP4 | {"shape": (37, 3200), "lookup": "random-5"},
            GGUF_NVFP4 | {"shape": (70, 2240), "lookup": "random-35"},
        )
    ),
]
_EXTRA: list[Options] = [
    each | {"pattern": "heavy-tailed"}
    for each in (
        *in_pairs(
            [{"shape": (1, 64)}, {"shape": (64, 128), "lookup": "random-3"}],
            [KERNELS[4], GGUF_MXFP4, GGUF_NVFP4],
        ),
        *each_of("shape", (1, 1), (33, 31)),
        {"shape": (66001, 5), "pe": 3},
        {"shape": (66001, 32), "lookup": "random-300", "pe": 1},
        KERNELS[3] | {"shape": (3, 3), "lookup": "random-66001", "pe": 3},
        {"shape": (2, 132001), "pe": 3},
        GGUF_MXFP4 | {"shape": (2, 132000), "pe": 1},
        GGUF_MXFP4 | {"shape": (2, 132000), "lookup": "random-2", "pe": 3},
    )
]


@dataclass(frozen=True)
class UnpackRecipe(PackRecipe):
    """An axis says how a source is stored. A case's blocks run along its rows."""

    k_padding: int = setting(_K_PADDING)

    @property
    def is_dense(self) -> bool:
        return self.scaling.has_blocks

    def packed_shape(self, inputs: Specs) -> tuple[int, int]:
        """N and K."""
        n, length = inputs["data"].shape
        return n, Column.of_length(self.scheme, length, self.k_padding).k

    def unpacked(self, inputs: Tensors) -> Quantized:
        _, k = self.packed_shape(specs_of(inputs))
        return unpack(inputs["data"], self.scheme, k, inputs.get("scale"))


def _packed(weights: Quantized, rows: Array | None) -> Tensors:
    """A case's inputs."""
    inputs = {"data": pack(weights)}
    if weights.scheme.scaling.has_tiles:
        inputs["scale"] = scale_tensor(weights)
    return inputs if rows is None else inputs | {"lookup": Tensor.of(rows.astype("<u4"), "uint32")}


def _rows(request: Request, n: int) -> Array | None:
    """Made-up rows start with the last, and end with the first."""
    if (wanted := _LOOKUP.said(request.given)) is None:
        return None
    if isinstance(wanted, int):
        rows = seeded(request.seed, stream=1).randint(n, size=wanted)
        rows[-1], rows[0] = 0, n - 1
        return np.asarray(rows)
    if max(wanted) >= n:
        raise MxkitError(f"{spell(_LOOKUP.name)} names row {max(wanted)}, but the last is {n - 1}")
    return np.array(wanted)


def _with_weights_of_pack(request: Request) -> Request:
    """A case of `pack` stands for the weights that it packed."""
    source = request.given.get("from")
    if isinstance(source, Case) and type(source.recipe) is PackRecipe:
        return Request(request.given | {"from": source.recipe.weights(source.inputs)})
    return request


@dataclass(frozen=True)
class UnpackReference(ListedReference[UnpackRecipe]):
    def _held(self, output: str, place: int) -> tuple[str, list[int]]:
        """What this place in a row of the output holds, and the rows of a panel that have it."""
        scheme = self.recipe.scheme
        is_scale = Column(scheme, self.recipe.packed_shape(specs_of(self.inputs))[1]).scale_mask()
        holds_scale, ks = output == "scale", [place]
        if self.recipe.gguf:
            block, half = gguf_block_of(scheme), scheme.block_size // 2
            whole_blocks, byte = divmod(place, block.nbytes)
            holds_scale, place = byte < block.scales, whole_blocks * block.scales + byte
            run, within = divmod(byte - block.scales, half)
            low = whole_blocks * block.weights + run * scheme.block_size + within
            ks = [low, low + half]
        if holds_scale:
            return f"the scale of block {place}", [np.flatnonzero(is_scale)[place]]
        rows = np.flatnonzero(~is_scale)[np.array(ks) // (2 if scheme.dtype.bits == 4 else 1)]
        if self.recipe.gguf:
            return f"the codes of k {ks[0]} (low nibble) and {ks[1]}", list(rows)
        return f"the code of k {place}", list(rows)

    def steps(self, output: str, index: int) -> Steps:
        line, place = divmod(
            index, self.tensors[output].spec.size // len(self.tensors[output].bits)
        )
        is_lookup = "lookup" in self.inputs
        row = int(self.inputs["lookup"].bits[line]) if is_lookup else line
        if output == "scale" and self.recipe.scaling.has_tiles:
            tile = self.recipe.scheme.tile.within(self.recipe.packed_shape(specs_of(self.inputs)))
            down = row // tile.rows if is_lookup else line
            return [("holds", f"the scale of tile [{down}, {place}], from the input `scale`")]
        holds, rows = self._held(output, place)
        where = " and ".join(f"row {each}" for each in rows)
        return [
            ("holds", f"{holds} in row {row} of the weights"),
            ("comes from", f"panel {row // PANEL}, {where}, column {row % PANEL}"),
        ]


class Unpack(PanelOperator[UnpackRecipe]):
    name = "unpack"
    description = "turn packed weights, or some of their rows, back into codes and scales"
    recipe = UnpackRecipe
    reference_type = UnpackReference
    input_options = (GIVEN_NIBBLES, _LOOKUP)

    def settles(self, request: Request) -> Settings:
        return super().settles(_with_weights_of_pack(request))

    def load(self, request: Request) -> tuple[UnpackRecipe, Tensors]:
        recipe, weights = self.read(_with_weights_of_pack(request), UnpackRecipe)
        n, k = recipe.sizes(weights.shape)
        padding = Column(recipe.scheme, k).padded_k - k
        request.settled((_K_PADDING,), {_K_PADDING.name: padding}, f"K = {k}")
        return replace(recipe, axis=-1, k_padding=padding), _packed(weights, _rows(request, n))

    def outputs(self, recipe: UnpackRecipe, inputs: Tensors) -> Tensors:
        weights, lookup = recipe.unpacked(inputs), inputs.get("lookup")
        return recipe.tensors(look_up(weights, lookup.bits) if lookup else weights)

    def sizes(self, recipe: UnpackRecipe, inputs: Tensors) -> Shape:
        return recipe.packed_shape(specs_of(inputs))

    def grain(self, recipe: UnpackRecipe, sizes: Shape, axis: int) -> int:
        unit = Column(recipe.scheme, sizes[1]).unit if axis == 1 else 1
        return math.lcm(super().grain(recipe, sizes, axis), unit)

    def cut(self, recipe: UnpackRecipe, inputs: Tensors, axis: int, window: slice) -> Tensors:
        """K keeps its padding. A lookup keeps its rows that are left, or else gets the first."""
        weights = recipe.unpacked(inputs)
        rows = inputs["lookup"].bits if "lookup" in inputs else None
        first, end, _ = window.indices(weights.shape[axis])
        if axis == 1 and end < weights.shape[1]:
            end -= recipe.k_padding
        elif axis == 0 and rows is not None:
            left = rows[(first <= rows) & (rows < end)] - first
            rows = left if len(left) else np.array([0])
        return _packed(slice_of(weights, axis, slice(first, end)), rows)

    def arguments(self, recipe: UnpackRecipe, inputs: Specs) -> Settings:
        n, k = recipe.packed_shape(inputs)
        count = inputs["lookup"].size if "lookup" in inputs else None
        return {"rows": n, "columns": k, _LOOKUP.name: count}

    def work(self, recipe: UnpackRecipe, inputs: Specs) -> int:
        n, k = recipe.packed_shape(inputs)
        return k * (inputs["lookup"].size if "lookup" in inputs else n)

    def plan(self, row: Row) -> Plan:
        return Plan(KERNELS, _SCENARIOS, extra=_EXTRA, changes_with_vlen=True)

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterator[Options]:
        if suite is BenchSuite.STANDARD:
            for each in (plan.kernels[0], plan.kernels[0] | {"lookup": "random-8"}, GGUF_MXFP4):
                yield each | {"shape": (64, 1024), "pattern": "normal"}


UNPACK = Unpack()
