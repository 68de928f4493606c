"""A quantised tensor. Quantisers and file readers give it; dequantize and matmul take it."""

from dataclasses import dataclass, replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden import nvfp4_arithmetic, scalings
from mxkit._golden.blocks import Blocking, ceil_div
from mxkit._golden.choices import ScaleSign
from mxkit._golden.formats import FP32, Array, Format
from mxkit._golden.layouts import LAYOUTS, Layout
from mxkit._golden.nibbles import NibbleOrder, Packing, low_first
from mxkit._golden.scalings import Scaling
from mxkit._golden.tensor import Shape, Spec, Tensor, shape_text
from mxkit._golden.tiles import WHOLE, Tile


@dataclass(frozen=True, repr=False)
class Scheme:
    """How codes and scales fit together. `str` of a field gives its usual name."""

    scaling: Scaling
    dtype: Format
    scale_layout: Layout = LAYOUTS["dense"]
    axis: int = -1
    block_size: int = 32
    """A scaling that has a block size of its own replaces this."""
    nibbles: NibbleOrder = low_first
    tile: Tile = WHOLE
    scale_dtype: Format = FP32
    """`tile` and `scale_dtype` are for tiled scaling, whose blocks are the rows of a tile."""

    def __post_init__(self) -> None:
        scaling = self.scaling
        if not (scaling.takes(self.dtype) and scaling.lays_out(self.scale_layout)):
            raise MxkitError(
                f"{scaling} scaling has no {self.dtype} with {self.scale_layout} scales"
            )
        object.__setattr__(self, "block_size", scaling.block_size or self.block_size)

    def __repr__(self) -> str:
        if self.scaling.has_tiles:
            return f"tiled {self.dtype}, {self.scale_dtype} scales for tiles of {self.tile}"
        blocks = f", blocks of {self.block_size} on axis {self.axis}, {self.scale_layout} scales"
        return f"{self.scaling} {self.dtype}{blocks * self.has_blocks}"

    @property
    def has_blocks(self) -> bool:
        return self.scaling.has_blocks

    @property
    def packing(self) -> Packing:
        return Packing(self.nibbles, max(self.block_size, 2))

    def blocking(self, shape: Shape) -> Blocking:
        block = self.tile.within(shape).columns if self.scaling.has_tiles else None
        return Blocking.of(shape, self.axis, block or self.block_size)

    def grain(self, shape: Shape, axis: int) -> int:
        """Along this axis, a slice that starts on a multiple of the result shares no scale."""
        along = axis % len(shape) == self.axis % len(shape)
        if along and self.has_blocks:
            return self.blocking(shape).block
        if not self.scaling.has_tiles or self.tile.rows == 1:
            return 1
        return self.tile.within(shape).rows if len(shape) == 2 else shape[axis]

    def row_grain(self, matrix: Shape) -> int:
        """Stripes of a matrix start on multiples of this. Tiles as tall as it serve each stripe."""
        is_banded = self.scaling.has_tiles and 0 < self.tile.rows < matrix[0]
        return self.tile.rows if is_banded else 1

    def code_spec(self, shape: Shape) -> Spec:
        return Spec(self.dtype.name, shape)

    def scale_spec(self, shape: Shape) -> Spec:
        if self.scaling.scale_byte is None:
            return Spec(self.scale_dtype.name, self.tile.counts(shape))
        return Spec(self.scaling.scale_byte, self.scale_layout.shape(self.blocking(shape)))


@dataclass(frozen=True, eq=False, repr=False)
class Quantized:
    """Codes, block scales, a tensor scale, and the scheme that joins them.

    An element is its code's value times its block's scale times `tensor_scale`. `codes` and
    `scales` are unsigned arrays as stored; `scales` is None under per-tensor scaling.
    """

    scheme: Scheme
    shape: Shape
    codes: Array
    scales: Array | None = None
    tensor_scale: float = 1.0
    amax: float = 0.0
    """If not 0, what NVFP4's tensor scale was made from. Dequantising then works from this."""
    tensor_divisor: float | None = None
    """The reciprocal of `tensor_scale`, if that is what was stored. Dequantising divides by it."""
    scale_max: int = nvfp4_arithmetic.SCALE_MAX
    """The block scale that `amax` stands for."""

    def __post_init__(self) -> None:
        scheme = self.scheme
        needed = {"codes": scheme.code_spec(self.shape)}
        needed |= {"scales": scheme.scale_spec(self.shape)} if scheme.has_blocks else {}
        for name, spec in needed.items():
            array = getattr(self, name)
            if not isinstance(array, np.ndarray) or array.shape != spec.stored_shape:
                raise MxkitError(f"`{name}` must be an array of {shape_text(spec.stored_shape)}")
        follows = self.tensor_scale == nvfp4_arithmetic.tensor_scale(self.amax, self.scale_max)
        if self.amax and not (scheme.scaling.has_amax and follows):
            raise MxkitError("`amax` is NVFP4's, and must be 0 unless it gives `tensor_scale`")
        if (divisor := self.tensor_divisor) is not None:
            both = [self.tensor_scale], [nvfp4_arithmetic.reciprocal(divisor)]
            if not np.array_equal(*both, equal_nan=True):
                raise MxkitError("`tensor_divisor` must be None unless it gives `tensor_scale`")

    def __repr__(self) -> str:
        return f"<Quantized {shape_text(self.shape)} {self.scheme}>"


def from_stored(
    scheme: Scheme, codes: Tensor, scales: Tensor | None, amax: float = 0.0
) -> Quantized:
    """`scales` is None under per-tensor scaling, and the tensor scale is then 1."""
    if not scheme.has_blocks:
        return per_tensor(codes, scheme, 1.0)
    if scales is None or scales.spec != scheme.scale_spec(codes.shape):
        raise MxkitError("the scales do not fit the codes")
    tensor_scale = nvfp4_arithmetic.tensor_scale(amax)
    return Quantized(scheme, codes.shape, codes.bits, scales.bits, tensor_scale, amax)


def with_tensor_scale(
    quantized: Quantized, multiplier: float | None = None, divisor: float | None = None
) -> Quantized:
    """With a stored tensor scale in place of its own, if either is given."""
    if divisor is not None:
        multiplier = nvfp4_arithmetic.reciprocal(divisor)
    if multiplier is None:
        return quantized
    return replace(quantized, tensor_scale=multiplier, amax=0.0, tensor_divisor=divisor)


def with_scale_max(quantized: Quantized, scale_max: int) -> Quantized:
    """For NVFP4, before it has any stored tensor scale."""
    tensor_scale = nvfp4_arithmetic.tensor_scale(quantized.amax, scale_max)
    return replace(quantized, tensor_scale=tensor_scale, scale_max=scale_max)


def by_row(of_tiles: Array, scheme: Scheme, shape: Shape) -> Array:
    """Tiles' scales as [rows, blocks, 1]."""
    rows = np.arange(scheme.blocking(shape).pre) // scheme.tile.within(shape).rows
    return np.asarray(of_tiles[rows, :, None])


def from_blocks(
    scheme: Scheme, codes: Array, dense: Array, pad: int = 0, amax: float = 0.0
) -> Quantized:
    """Packs codes of the tensor's shape, and lays out their dense scales if the scheme has any."""
    packed = Tensor.from_codes(codes, scheme.dtype.name, scheme.packing)
    if not scheme.has_blocks:
        return per_tensor(packed, scheme, 1.0)
    spec = scheme.scale_spec(codes.shape)
    if scheme.scaling.has_tiles:
        scales = np.ascontiguousarray(dense[:: scheme.tile.within(codes.shape).rows, :, 0])
    else:
        scales = scheme.scale_layout.store(dense, scheme.blocking(codes.shape), pad)
    return from_stored(scheme, packed, Tensor(spec, scales), amax)


def per_tensor(codes: Tensor, scheme: Scheme, scale: float) -> Quantized:
    return Quantized(scheme, codes.shape, codes.bits, tensor_scale=scale)


def with_blocks(quantized: Quantized) -> Quantized:
    """Under per-tensor scaling, the whole tensor becomes one tile."""
    if quantized.scheme.has_blocks:
        return quantized
    scheme = Scheme(scalings.TILED, quantized.scheme.dtype)
    scale = Tensor.of(np.array([[quantized.tensor_scale]], np.float32), FP32.name)
    return from_stored(scheme, code_tensor(quantized), scale)


def code_tensor(quantized: Quantized) -> Tensor:
    return Tensor(quantized.scheme.code_spec(quantized.shape), quantized.codes)


def scale_tensor(quantized: Quantized) -> Tensor:
    assert quantized.scales is not None
    return Tensor(quantized.scheme.scale_spec(quantized.shape), quantized.scales)


def named_tensors(quantized: Quantized, codes: str, scales: str) -> dict[str, Tensor]:
    """What a case stores of it, under these names."""
    stored = {codes: code_tensor(quantized)}
    return stored | ({scales: scale_tensor(quantized)} if quantized.scheme.has_blocks else {})


def unpacked_codes(quantized: Quantized) -> Array:
    return code_tensor(quantized).codes(quantized.scheme.packing)


def dense_scales(quantized: Quantized) -> Array:
    """The scales' bits as [pre, blocks, post]."""
    scheme, bits = quantized.scheme, scale_tensor(quantized).bits
    if scheme.scaling.has_tiles:
        return by_row(bits, scheme, quantized.shape)
    return scheme.scale_layout.gather(bits, scheme.blocking(quantized.shape))


def pad_byte_of(quantized: Quantized) -> int:
    """What fills the padding of its scales, or 0 if they have none."""
    scheme = quantized.scheme
    if scheme.scaling.has_tiles:
        return 0
    is_padding = scheme.scale_layout.padding(scheme.blocking(quantized.shape))
    return int(scale_tensor(quantized).bytes[is_padding].max(initial=0))


def _by_line(array: Array) -> Array:
    return array.swapaxes(1, 2).reshape(-1, array.shape[1])


def codes_by_line(quantized: Quantized) -> Array:
    """As [lines, length], with the blocks along each line."""
    blocking = quantized.scheme.blocking(quantized.shape)
    return _by_line(unpacked_codes(quantized).reshape(blocking.shape))


def scales_by_line(quantized: Quantized) -> Array:
    """The scales' bits as [lines, blocks]."""
    return _by_line(dense_scales(quantized))


def in_standard_order(quantized: Quantized) -> Quantized:
    """With its nibbles as the kernels take them."""
    scheme = quantized.scheme
    if scheme.nibbles is low_first:
        return quantized
    codes = Tensor.from_codes(unpacked_codes(quantized), scheme.dtype.name)
    return replace(quantized, scheme=replace(scheme, nibbles=low_first), codes=codes.bits)


def slice_of(
    quantized: Quantized, axis: int, window: slice, shape: Shape | None = None
) -> Quantized:
    """`window` starts on the scheme's grain. `shape` joins some of the other axes first."""
    scheme, shape = quantized.scheme, shape or quantized.shape
    before = (slice(None),) * axis
    codes = unpacked_codes(quantized).reshape(shape)[(*before, window)]
    if quantized.scales is None:
        return per_tensor(
            Tensor.from_codes(codes, scheme.dtype.name), scheme, quantized.tensor_scale
        )
    along, (first, end, _) = scheme.axis % len(shape), window.indices(shape[axis])
    if axis == along:
        block = scheme.blocking(shape).block
        window = slice(first // block, ceil_div(end, block))
    dense = dense_scales(quantized).reshape(*shape[:along], -1, *shape[along + 1 :])
    dense = dense[(*before, window)].reshape(scheme.blocking(codes.shape).dense_shape)
    cut = from_blocks(scheme, codes, dense, pad_byte_of(quantized))
    return replace(quantized, shape=cut.shape, codes=cut.codes, scales=cut.scales)


def as_read(quantized: Quantized, sign: ScaleSign) -> Quantized:
    if sign is ScaleSign.KEEP or not quantized.scheme.scaling.has_fp8_scales:
        return quantized
    return replace(quantized, scales=scale_tensor(quantized).bits & 0x7F)


def with_padding_set(quantized: Quantized) -> Quantized:
    """With ones in all the bits that stand for nothing. Its nibbles are in the standard order."""
    scheme, codes, scales = quantized.scheme, quantized.codes, quantized.scales
    if scheme.dtype.bits == 4 and quantized.shape[-1] % 2:
        codes = codes.copy()
        codes[..., -1] |= 0xF0
    if scheme.scaling.scale_byte:
        scales = scheme.scale_layout.store(
            dense_scales(quantized), scheme.blocking(quantized.shape), 0xFF
        )
    return replace(quantized, codes=codes, scales=scales)


def every_pair(shape: Shape, scheme: Scheme, first_scale: int) -> Quantized:
    """Codes in turn, and the next scale byte whenever they have all been through."""
    blocking, count = scheme.blocking(shape), 1 << scheme.dtype.bits
    numbers = np.arange(np.prod(blocking.dense_shape)).reshape(blocking.dense_shape)
    codes = np.empty(blocking.shape, np.uint8)
    for piece in blocking.pieces():
        starts = numbers[piece.scales][:, :, None] * blocking.block
        piece.put(codes, (starts + np.arange(blocking.block)[:, None]) % count)
    scales = (numbers // ceil_div(count, blocking.block) + first_scale).astype(np.uint8)
    return from_blocks(scheme, codes.reshape(shape), scales)
