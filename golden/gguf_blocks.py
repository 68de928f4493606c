"""GGUF's MXFP4 and NVFP4 blocks: a few scale bytes, and then the codes that lie under them."""

from dataclasses import dataclass, replace

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden import scalings
from mxkit._golden.conventions import split_nibbles
from mxkit._golden.formats import E2M1
from mxkit._golden.quantized import (
    Quantized,
    Scheme,
    codes_by_line,
    from_stored,
    in_standard_order,
    scales_by_line,
)
from mxkit._golden.tensor import Shape, Spec, Tensor


@dataclass(frozen=True)
class GgufBlock:
    scheme: Scheme
    scales: int
    """How many of the scheme's own blocks it holds."""

    @property
    def weights(self) -> int:
        return self.scales * self.scheme.block_size

    @property
    def nbytes(self) -> int:
        return self.scales + self.weights // 2

    def spec(self, shape: Shape) -> Spec:
        """That of the bytes of an [N, K] matrix."""
        n, k = shape
        if k % self.weights:
            raise MxkitError(f"K is {k}, but these GGUF blocks need a multiple of {self.weights}")
        return Spec("uint8", (n, k // self.weights * self.nbytes))

    def shape_in(self, stored: Shape) -> Shape:
        """The [N, K] that bytes of this shape hold."""
        n, width = stored
        if width % self.nbytes:
            raise MxkitError(f"a row of {width} bytes is not whole GGUF blocks of {self.nbytes}")
        return n, width // self.nbytes * self.weights

    def write(self, matrix: Quantized) -> Tensor:
        codes = codes_by_line(matrix)
        spec = self.spec(codes.shape)
        pairs = self.scheme.packing.pack(codes).reshape(-1, self.weights // 2)
        blocks = np.hstack([scales_by_line(matrix).reshape(-1, self.scales), pairs])
        return Tensor.of(blocks, spec.dtype, spec.shape)

    def read(self, stored: Tensor) -> Quantized:
        """With dense scales, and nibbles in the standard order."""
        shape, blocks = self.shape_in(stored.shape), stored.bits.reshape(-1, self.nbytes)
        spec = self.scheme.scale_spec(shape)
        scales = Tensor.of(blocks[:, : self.scales], spec.dtype, spec.shape)
        codes = Tensor.of(blocks[:, self.scales :], E2M1.name, shape)
        return in_standard_order(from_stored(self.scheme, codes, scales))


_MXFP4 = Scheme(scalings.MX, E2M1, nibbles=split_nibbles)
GGUF_BLOCKS = {
    "MXFP4": GgufBlock(_MXFP4, scales=1),
    "NVFP4": GgufBlock(replace(_MXFP4, scaling=scalings.NVFP4), scales=4),
}
"""By GGUF's name for the type."""


def gguf_block_of(scheme: Scheme) -> GgufBlock:
    def kind(of: Scheme) -> tuple[object, ...]:
        return of.scaling, of.dtype, of.block_size

    for block in GGUF_BLOCKS.values():
        if kind(block.scheme) == kind(scheme):
            return block
    raise MxkitError(f"GGUF has blocks for NVFP4 and for MX e2m1 in blocks of 32, not for {scheme}")
