"""NVFP4 quantisation and dequantisation."""

from dataclasses import dataclass

import numpy as np

from mxkit._golden.blocks import Blocking
from mxkit._golden.cast import Casting, cast, code_position
from mxkit._golden.formats import E2M1, E4M3, FLT_MAX, Array, decode
from mxkit._golden.mx import block_amax, scale_codes
from mxkit._golden.philox import random_bytes
from mxkit._golden.tensor import Tensor, chunks

BLOCK = 16
_RANGE = np.float32(2688)
_ONE = np.float32(1)

OUTPUT_NAMES = {"rowwise": ("data", "scale"), "columnwise": ("columnwise", "columnwise_scale")}


@dataclass(frozen=True)
class Nvfp4Recipe:
    scaling: str = "1d"
    outputs: str = "both"
    amax: str | float = "auto"
    round: str = "rint"
    seed: int = 0
    scale_layout: str = "padded"
    arithmetic: str = "transformer-engine"
    tensor_scale: str = "normal"
    zero_sign: str = "keep"
    nibble_order: str = "low-first"
    pad_byte: int = 0

    @property
    def directions(self) -> tuple[str, ...]:
        return tuple(OUTPUT_NAMES) if self.outputs == "both" else (self.outputs,)


def blocking_of(shape: tuple[int, ...]) -> Blocking:
    return Blocking.of(shape, -1, BLOCK)


def oriented(tensor: Tensor, direction: str) -> Array:
    """The input's bits as the matrix whose rows that output quantises."""
    rows = tensor.bits.reshape(-1, tensor.shape[-1])
    return rows.T if direction == "columnwise" else rows


def tensor_amax(tensor: Tensor, amax: str | float) -> float:
    """The amax that the recipe stands for. None counts as 0: both leave the tensor unscaled."""
    if amax != "auto":
        return 0.0 if amax == "none" else float(amax)
    flat = tensor.bits.reshape(1, 1, -1)
    found = max(
        block_amax(flat[:, :, part], tensor.dtype, True).max() for part in chunks(flat.size)
    )
    return float(found.view(np.float32))


def has_tensor_scale(amax: float) -> bool:
    return 0 < amax < np.inf


@np.errstate(all="ignore")
def encode_scale(amax: float) -> np.float32:
    return min(_RANGE / np.float32(amax), FLT_MAX) if has_tensor_scale(amax) else _ONE


def operand_scale(amax: float) -> float:
    """What `matmul` takes as the operand's scale."""
    return float(np.float32(amax) * (_ONE / _RANGE)) if has_tensor_scale(amax) else 1.0


@np.errstate(all="ignore")
def _tensor_factor(amax: float, recipe: Nvfp4Recipe) -> np.float32:
    """G, or torchao's P."""
    factor = encode_scale(amax)
    if recipe.arithmetic == "torchao" and has_tensor_scale(amax):
        factor = np.float32(amax) / _RANGE
    return _ONE / factor if recipe.tensor_scale == "inverted" else factor


@np.errstate(all="ignore")
def scale_bytes(maxima: Array, amax: float, recipe: Nvfp4Recipe) -> Array:
    factor = _tensor_factor(amax, recipe)
    if recipe.arithmetic == "torchao":
        return cast(np.clip(maxima / np.float32(6) / factor, 2.0**-6, 448), E4M3)
    return cast(maxima * (factor * (_ONE / np.float32(6))), E4M3)


@np.errstate(all="ignore")
def multipliers(amax: float, recipe: Nvfp4Recipe) -> Array:
    """What elements are multiplied by, for each scale byte."""
    factor = _tensor_factor(amax, recipe)
    if recipe.arithmetic == "torchao":
        return np.asarray((_ONE / factor) / E4M3.values)
    return np.asarray(np.minimum(_ONE / (E4M3.values * (_ONE / factor)), FLT_MAX))


@np.errstate(all="ignore")
def decode_factors(amax: float) -> Array:
    """What codes are multiplied by to dequantise them, for each scale byte."""
    reach = np.float32(amax) if has_tensor_scale(amax) else _RANGE
    if np.isinf(_RANGE / reach) or np.isinf(np.float32(448) * reach):
        return np.asarray(E4M3.values * (_ONE / encode_scale(amax)))
    return np.asarray((E4M3.values * reach) * (_ONE / _RANGE))


def cast_stochastically(scaled: Array, random: Array, zero_sign: str = "keep") -> Array:
    position = code_position(np.fmin(np.abs(scaled), E2M1.largest).astype(np.float64), E2M1)
    codes = (np.floor(256 * position).astype(np.uint16) + random) >> 8
    negative = np.signbit(scaled) & ((codes != 0) | (zero_sign == "keep"))
    return np.where(np.isnan(scaled), E2M1.nan_code, codes | negative * E2M1.sign_bit).astype(
        np.uint8
    )


@np.errstate(all="ignore")
def element_codes(scaled: Array, elements: Array, recipe: Nvfp4Recipe, direction: str) -> Array:
    """`elements` numbers them within their output, for stochastic rounding."""
    if recipe.round != "stochastic":
        return cast(scaled, E2M1, Casting(recipe.round, zero_sign=recipe.zero_sign))
    random = random_bytes(elements, recipe.seed, int(direction == "columnwise"))
    return cast_stochastically(scaled, random, recipe.zero_sign)


def block_maxima(matrix: Array, dtype: str, scaling: str) -> Array:
    blocking = blocking_of(matrix.shape)
    maxima = np.empty(blocking.dense_shape, np.uint32)
    for piece in blocking.pieces(together=BLOCK):
        found = block_amax(piece.take(matrix[:, :, None]), dtype, skip_nan=True)
        if scaling == "2d":
            tiles = np.maximum.reduceat(found, np.arange(0, len(found), BLOCK))
            found = tiles.repeat(BLOCK, axis=0)[: len(found)]
        maxima[piece.scales] = found
    return maxima.view(np.float32)


@np.errstate(all="ignore")
def quantize_elements(
    matrix: Array, dtype: str, factors: Array, recipe: Nvfp4Recipe, direction: str
) -> Array:
    """The unpacked codes of a matrix, given each block's multiplier."""
    blocking = blocking_of(matrix.shape)
    codes = np.empty(blocking.shape, np.uint8)
    for piece in blocking.pieces(together=BLOCK):
        scaled = decode(piece.take(matrix[:, :, None]), dtype) * factors[piece.scales][:, :, None]
        rows, columns, _ = piece.elements
        starts = np.arange(rows.start, rows.stop) * blocking.length + columns.start
        elements = (starts[:, None] + np.arange(scaled[0].size)).reshape(scaled.shape)
        piece.put(codes, element_codes(scaled, elements, recipe, direction))
    return codes[:, :, 0]


def quantize(tensor: Tensor, recipe: Nvfp4Recipe) -> dict[str, Tensor]:
    amax = tensor_amax(tensor, recipe.amax)
    outputs = {}
    for direction in recipe.directions:
        matrix = oriented(tensor, direction)
        scales = scale_bytes(block_maxima(matrix, tensor.dtype, recipe.scaling), amax, recipe)
        codes = quantize_elements(
            matrix, tensor.dtype, multipliers(amax, recipe)[scales], recipe, direction
        )
        shape = tensor.shape if direction == "rowwise" else matrix.shape
        stored = blocking_of(shape).lay_out(scales, recipe.scale_layout, recipe.pad_byte)
        data_name, scale_name = OUTPUT_NAMES[direction]
        outputs[data_name] = Tensor.from_codes(
            codes.reshape(shape), "e2m1", recipe.nibble_order, BLOCK
        )
        outputs[scale_name] = Tensor.of(stored, "e4m3")
        del codes
    if recipe.amax == "auto":
        outputs["amax"] = Tensor.of(np.array([amax], np.float32), "fp32")
    return outputs


def dequantize(codes: Tensor, scales: Tensor, layout: str, amax: float, out_dtype: str) -> Tensor:
    blocking = blocking_of(codes.shape)
    return scale_codes(
        codes, decode_factors(amax)[blocking.gather(scales.bits, layout)], blocking, out_dtype
    )
