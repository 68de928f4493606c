"""SiLU times a gate, then FP8 with a float scale for each 128 values, in Triton."""

import torch
import triton
import triton.language as tl


@triton.jit
def to_e4m3(x, FAULT: tl.constexpr):
    """Rounds in fp32 and builds the code, since the interpreter's own cast takes ties upward."""
    magnitude = tl.minimum(tl.abs(x), 448.0)
    exponent = tl.maximum(magnitude.to(tl.int32, bitcast=True) >> 23, 121)
    step = ((exponent - 3) << 23).to(tl.float32, bitcast=True)
    steps = tl.div_rn(magnitude, step)
    whole = (steps + 8388608.0).to(tl.int32, bitcast=True) & 0xFF
    if FAULT == "flush":
        whole = tl.where(whole < 8, 0, whole)
    sign = (x.to(tl.int32, bitcast=True) >> 24) & 0x80
    return (((exponent - 121) * 8 + whole) | sign).to(tl.uint8)


@triton.jit
def silu_fp8_kernel(values, gates, codes, scales, rows, tiles, FAULT: tl.constexpr):
    row, tile, lanes = tl.program_id(0), tl.program_id(1), tl.arange(0, 128)
    places = (row * tiles + tile) * 128 + lanes
    x, gate = tl.load(values + places).to(tl.float32), tl.load(gates + places).to(tl.float32)
    y = tl.div_rn(x, 1 + tl.exp(-x)) * gate
    amax = tl.max(tl.abs(y))
    if FAULT == "signed-max":
        amax = tl.maximum(tl.max(y), 0.0)
    if FAULT == "half-max":
        amax = tl.max(tl.where(lanes < 64, tl.abs(y), 0.0))
    if FAULT == "epsilon":
        amax = tl.maximum(amax, 1e-4)
    scale = tl.div_rn(amax, 448.0)
    scale = tl.where(scale == 0, 1.0, scale)
    tl.store(codes + places, to_e4m3(tl.div_rn(y, scale), FAULT))
    if FAULT == "reciprocal":
        scale = tl.div_rn(1.0, scale)
    if FAULT == "column-major":
        tl.store(scales + tile * rows + row, scale)
    else:
        tl.store(scales + row * tiles + tile, scale)


def silu_fp8(values, gate, fault=""):
    rows, tiles = values.shape[0], values.shape[1] // 128
    codes = torch.empty(values.shape, dtype=torch.uint8, device=values.device)
    scales = torch.empty((rows, tiles), device=values.device)
    silu_fp8_kernel[rows, tiles](values, gate, codes, scales, rows, tiles, fault)
    return codes.view(torch.float8_e4m3fn), scales
