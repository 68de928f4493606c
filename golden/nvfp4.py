"""NVFP4 quantisation, of a tensor and of its transpose."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from mxkit._golden import hadamard, scalings
from mxkit._golden.blocks import all_maxima, block_maxima
from mxkit._golden.cast import NEAREST, Casting, cast, code_position, finish_codes
from mxkit._golden.choices import Choice, Round
from mxkit._golden.chunks import chunks
from mxkit._golden.conventions import (
    Conventions,
    adjust_maxima,
    adjust_scaled,
    adjust_scales,
    arithmetic_of,
    casting_of,
    nibble_order_of,
)
from mxkit._golden.formats import BF16, E2M1, E4M3, Array, Format, decode
from mxkit._golden.four_over_six import ScaleSearch, Search, SearchError
from mxkit._golden.layouts import Layout, PadByte, fill_of
from mxkit._golden.nvfp4_arithmetic import (
    BLOCK,
    ONE,
    SCALE_MAX,
    Arithmetic,
    Factor,
    range_of,
    reciprocal,
    scales_tensor,
    tensor_scale,
)
from mxkit._golden.philox import random_bytes
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    from_blocks,
    named_tensors,
    with_scale_max,
    with_tensor_scale,
)
from mxkit._golden.scalings import Scaling
from mxkit._golden.tensor import Shape, Tensor, Tensors


class BlockShape(Choice):
    ROW = "1d", "16 elements of a row"
    TILE = "2d", "a tile of 16 x 16"


class Outputs(Choice):
    BOTH = "both", "the tensor and its transpose"
    ROWWISE = "rowwise", "only the tensor as it is"
    COLUMNWISE = "columnwise", "only its transpose"


class Rotation(Choice):
    HADAMARD = "hadamard", "each 16 rows of a column are mixed, to spread outliers"


class AmaxFrom(Choice):
    AUTO = "auto", "measure it, and write it as an output"
    NONE = "none", "leave the tensor unscaled"


Amax: TypeAlias = AmaxFrom | float


@dataclass(frozen=True)
class Direction:
    """One of the two outputs, and the names of its tensors."""

    codes: str
    scales: str
    transposed: bool

    def shape(self, shape: Shape) -> Shape:
        return (shape[-1], math.prod(shape[:-1])) if self.transposed else shape

    def matrix(self, tensor: Tensor) -> Array:
        """The input's bits as the matrix whose rows this output quantises."""
        rows = tensor.bits.reshape(-1, tensor.shape[-1])
        return rows.T if self.transposed else rows


ROWWISE = Direction("data", "scale", transposed=False)
COLUMNWISE = Direction("columnwise", "columnwise_scale", transposed=True)
ROTATED_AMAX = "columnwise_amax"
_DIRECTIONS = {
    Outputs.BOTH: (ROWWISE, COLUMNWISE),
    Outputs.ROWWISE: (ROWWISE,),
    Outputs.COLUMNWISE: (COLUMNWISE,),
}


@dataclass(frozen=True)
class Recipe:
    in_dtype: Format = BF16
    block_shape: BlockShape = BlockShape.ROW
    outputs: Outputs = Outputs.BOTH
    amax: Amax = AmaxFrom.AUTO
    round: Round = Round.RINT
    seed: int = 0
    scale_layout: Layout = scalings.NVFP4.layouts[0]
    conventions: Conventions = ()
    pad_byte: PadByte = 0
    tensor_multiplier: float | None = None
    tensor_divisor: float | None = None
    rotate: Rotation | None = None
    scale_search: ScaleSearch = ScaleSearch.NONE
    search_error: SearchError = SearchError.MSE
    scale_max: int = SCALE_MAX
    scaling: Scaling = scalings.NVFP4
    """Any scaling that has e4m3 scales over e2m1 codes."""
    skips_nan: ClassVar[bool] = True
    """A block's maximum always passes over NaN."""

    @property
    def search(self) -> Search | None:
        is_on = self.scale_search is not ScaleSearch.NONE
        return Search(self.search_error, self.scale_max) if is_on else None

    @property
    def arithmetic(self) -> Arithmetic:
        return self.search.arithmetic if self.search else arithmetic_of(self.conventions)

    @property
    def directions(self) -> tuple[Direction, ...]:
        return _DIRECTIONS[self.outputs]

    @property
    def scheme(self) -> Scheme:
        nibbles = nibble_order_of(self.conventions)
        return Scheme(self.scaling, E2M1, self.scale_layout, nibbles=nibbles)


def tensor_amax(tensor: Tensor, amax: Amax) -> float:
    """The amax that a recipe stands for. None counts as 0: both leave the tensor unscaled."""
    if amax is not AmaxFrom.AUTO:
        return given_amax(amax)
    flat = tensor.bits.reshape(1, 1, -1)
    parts = (block_maxima(flat[:, :, part], tensor.dtype, True) for part in chunks(flat.size))
    return max(float(each.max()) for each in parts)


def given_amax(amax: Amax) -> float:
    return 0.0 if isinstance(amax, AmaxFrom) else amax


@np.errstate(all="ignore")
def tensor_factor(amax: float, recipe: Recipe, divides: bool) -> float:
    """The tensor scale as it would be stored: as a divisor of the block scales, or a multiplier."""
    arithmetic = recipe.arithmetic
    own = ONE
    if scales_tensor(amax):
        own = arithmetic.tensor_factor(np.float32(amax), recipe.in_dtype)
    factor, is_divisor = float(own), arithmetic.factor_divides
    if stored := recipe.tensor_divisor or recipe.tensor_multiplier:
        factor, is_divisor = stored, recipe.tensor_divisor is not None
    return factor if is_divisor == divides else reciprocal(factor)


def stored_factor(amax: float, recipe: Recipe, divides: bool) -> float:
    """`tensor_factor`. Where the arithmetic forms no multiplier, it gives matmul's."""
    arithmetic, given = recipe.arithmetic, recipe.tensor_divisor or recipe.tensor_multiplier
    if arithmetic.multiplier and scales_tensor(amax) and not (divides or given):
        return float(arithmetic.multiplier(np.float32(amax)))
    if divides or given or arithmetic.as_stored or not arithmetic.factor_divides:
        return tensor_factor(amax, recipe, divides)
    return tensor_scale(amax, recipe.scale_max)


@np.errstate(all="ignore")
def applied_factor(amax: float, recipe: Recipe) -> np.float32:
    factor = np.float32(tensor_factor(amax, recipe, recipe.arithmetic.factor_divides))
    for each in recipe.conventions:
        factor = each.tensor_factor(factor) if each.tensor_factor else factor
    return factor


@np.errstate(all="ignore")
def _scales_under(maxima: Array, factor: Factor, recipe: Recipe) -> Array:
    conventions, rule = recipe.conventions, recipe.arithmetic.block_scales
    unrounded = rule(adjust_maxima(maxima, conventions), factor, recipe.in_dtype)
    return adjust_scales(cast(unrounded, E4M3), maxima, E2M1, conventions)


def scale_bytes(maxima: Array, amax: float, recipe: Recipe) -> Array:
    return _scales_under(maxima, applied_factor(amax, recipe), recipe)


@np.errstate(all="ignore")
def element_factors(amax: float, recipe: Recipe) -> Array:
    """For each scale byte, what its elements are multiplied or divided by."""
    return recipe.arithmetic.element_factors(E4M3.values, applied_factor(amax, recipe))


@np.errstate(all="ignore")
def scaled_by(values: Array, scales: Array, factor: Factor, recipe: Recipe) -> Array:
    """What is cast to codes, given its scale bytes and the tensor's `applied_factor`."""
    arithmetic = recipe.arithmetic
    factors = arithmetic.element_factors(E4M3.values[scales], factor)
    if arithmetic.quotients:
        return arithmetic.quotients(values, factors, factor, recipe.in_dtype)
    return np.asarray(values / factors if arithmetic.as_stored else values * factors)


def _position(scaled: Array) -> Array:
    return code_position(np.fmin(np.abs(scaled), E2M1.largest).astype(np.float64), E2M1)


def cast_stochastically(scaled: Array, random: Array, casting: Casting = NEAREST) -> Array:
    rounded = (np.floor(256 * _position(scaled)).astype(np.uint16) + random) >> 8
    return finish_codes(rounded, scaled, E2M1, casting)


@np.errstate(all="ignore")
def neighbours(scaled: Array, scales: Array, recipe: Recipe) -> tuple[Array, Array]:
    """The two codes that stochastic rounding chooses between, the one nearer to zero first."""
    scaled = adjust_scaled(scaled, scales, recipe.conventions)
    position, casting = _position(scaled), casting_of(recipe.round, recipe.conventions)
    down, up = (
        finish_codes(whole(position).astype(np.uint16), scaled, E2M1, casting)
        for whole in (np.floor, np.ceil)
    )
    return down, up


@np.errstate(all="ignore")
def element_codes(
    scaled: Array, scales: Array, elements: Array, recipe: Recipe, direction: Direction
) -> Array:
    """`elements` numbers them within their output, for stochastic rounding."""
    scaled = adjust_scaled(scaled, scales, recipe.conventions)
    casting = casting_of(recipe.round, recipe.conventions)
    if recipe.round is not Round.STOCHASTIC:
        return cast(scaled, E2M1, casting)
    random = random_bytes(elements, recipe.seed, int(direction.transposed))
    return cast_stochastically(scaled, random, casting)


def scale_maxima(matrix: Array, dtype: str, recipe: Recipe) -> Array:
    """The largest magnitude under each block's scale."""
    maxima = all_maxima(matrix, dtype, recipe.scheme.blocking(matrix.shape), recipe.skips_nan)
    if recipe.block_shape is BlockShape.TILE:
        tiles = np.maximum.reduceat(maxima, np.arange(0, len(maxima), BLOCK))
        return tiles.repeat(BLOCK, axis=0)[: len(maxima)]
    return maxima


@np.errstate(all="ignore")
def all_codes(
    matrix: Array,
    dtype: str,
    scales: Array,
    factor: Factor,
    recipe: Recipe,
    direction: Direction,
    first_row: int = 0,
) -> Array:
    """Its unpacked codes, given its dense scale bytes, and a factor for it or each row."""
    blocking = recipe.scheme.blocking(matrix.shape)
    factors = np.broadcast_to(factor, blocking.pre)[:, None, None, None]
    codes = np.empty(blocking.shape, np.uint8)
    for piece in blocking.pieces(together=BLOCK):
        of_blocks = scales[piece.scales][:, :, None]
        values = decode(piece.take(matrix[:, :, None]), dtype)
        rows, columns, _ = piece.elements
        scaled = scaled_by(values, of_blocks, factors[rows], recipe)
        starts = (first_row + np.arange(rows.start, rows.stop)) * blocking.length + columns.start
        elements = (starts[:, None] + np.arange(scaled[0].size)).reshape(scaled.shape)
        piece.put(codes, element_codes(scaled, of_blocks, elements, recipe, direction))
    return codes[:, :, 0]


@np.errstate(all="ignore")
def block_scales(
    matrix: Array, dtype: str, amax: float | Array, factor: Factor, recipe: Recipe
) -> Array:
    """Its dense scale bytes, given an amax and its `applied_factor`, for it or for each row."""
    maxima, blocking = scale_maxima(matrix, dtype, recipe), recipe.scheme.blocking(matrix.shape)
    factors = np.broadcast_to(factor, blocking.pre)[:, None, None]
    if (search := recipe.search) is None:
        return _scales_under(maxima, factors, recipe)
    amaxes = np.broadcast_to(np.asarray(amax, np.float32), blocking.pre)[:, None, None]
    is_stored = bool(recipe.tensor_multiplier or recipe.tensor_divisor)
    is_own = (amaxes > 0) & (amaxes < np.inf) & (not is_stored)
    amaxes = np.where(is_own, amaxes, range_of(recipe.scale_max) / factors)
    unrounded = search.arithmetic.block_scales(maxima, factors, recipe.in_dtype)
    scales = np.empty(blocking.dense_shape, np.uint8)
    for piece in blocking.pieces(together=BLOCK):
        values, rows = decode(piece.take(matrix[:, :, None]), dtype), piece.scales[0]
        beside = (
            each[:, :, None] for each in (unrounded[piece.scales], factors[rows], amaxes[rows])
        )
        scales[piece.scales] = search.scales(values, *beside)[:, :, 0]
    return scales


def as_decoded(quantized: Quantized, recipe: Recipe) -> Quantized:
    """One that has its amax, with the tensor scale that the recipe's producer would store."""
    quantized = with_scale_max(quantized, recipe.scale_max)
    if not recipe.arithmetic.as_stored:
        return with_tensor_scale(quantized, recipe.tensor_multiplier, recipe.tensor_divisor)
    divides = recipe.arithmetic.factor_divides and not recipe.arithmetic.multiplier
    factor = stored_factor(quantized.amax, recipe, divides)
    return with_tensor_scale(quantized, factor, factor if divides else None)


def quantize(
    tensor: Tensor, amax: float, recipe: Recipe, direction: Direction, first_row: int = 0
) -> Quantized:
    """`first_row` numbers the random bits, where `tensor` is some rows of a larger one."""
    matrix, factor = direction.matrix(tensor), applied_factor(amax, recipe)
    scales = block_scales(matrix, tensor.dtype, amax, factor, recipe)
    codes = all_codes(matrix, tensor.dtype, scales, factor, recipe, direction, first_row)
    shaped = codes.reshape(direction.shape(tensor.shape))
    stored = from_blocks(recipe.scheme, shaped, scales, fill_of(recipe.pad_byte), amax)
    return as_decoded(stored, recipe)


def quantize_rows(matrix: Tensor, amaxes: Array, factors: Array, recipe: Recipe) -> Quantized:
    """Rows of several tensors, each under its own amax and factor. It has no tensor scale."""
    scales = block_scales(matrix.bits, matrix.dtype, amaxes, factors, recipe)
    codes = all_codes(matrix.bits, matrix.dtype, scales, factors, recipe, ROWWISE)
    return from_blocks(recipe.scheme, codes, scales)


class Source(NamedTuple):
    """What one output is quantised from."""

    tensor: Tensor
    amax: Amax
    amax_output: str


def sources(tensor: Tensor, recipe: Recipe) -> dict[Direction, Source]:
    found = dict.fromkeys(recipe.directions, Source(tensor, recipe.amax, "amax"))
    if recipe.rotate:
        found[COLUMNWISE] = Source(hadamard.rotated(tensor), AmaxFrom.AUTO, ROTATED_AMAX)
    return found


def outputs(tensor: Tensor, recipe: Recipe) -> Tensors:
    made: Tensors = {}
    amaxes = {"amax": tensor_amax(tensor, recipe.amax)}
    for direction, source in sources(tensor, recipe).items():
        if source.amax_output not in amaxes:
            amaxes[source.amax_output] = tensor_amax(source.tensor, source.amax)
        quantized = quantize(source.tensor, amaxes[source.amax_output], recipe, direction)
        made |= named_tensors(quantized, direction.codes, direction.scales)
    if recipe.amax is not AmaxFrom.AUTO:
        del amaxes["amax"]
    return made | {name: Tensor.of(np.array([a], np.float32), "fp32") for name, a in amaxes.items()}
