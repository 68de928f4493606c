"""Faults in scales, of the kinds that public bug reports describe, each with its diagnosis."""

import json
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import mxkit

RANDOM = np.random.default_rng(7)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32).astype(ml_dtypes.bfloat16).astype(np.float32)


def tiled(values, tile, maxima_of, scales_of=lambda maxima: maxima / np.float32(448)):
    """A case, and a dump whose scales come from `maxima_of` its [rows, tiles, columns]."""
    case = mxkit.quantize(values, op="fp8-tiled", tile=tile)
    scales = scales_of(maxima_of(values.reshape(len(values), case.outputs["scale"].shape[1], -1)))
    return case, mxkit.quantize(values, op="fp8-tiled", tile=tile, scales=scales).outputs


def magnitudes(tiles):
    return abs(tiles).max(-1)


def late_outlier():
    values = normal(16, 16384)
    values[:, 12000] = 9
    return tiled(values, "1x0", lambda tiles: magnitudes(tiles[..., :8192]))


def with_tiny_rows():
    return normal(16, 512) * np.float32([1, 1e-12] * 8)[:, None]


def large_with_a_tiny_corner():
    """It has too many blocks for all of them to be looked at."""
    values = np.tile(normal(32, 8192), (40, 1))
    values[-1, -512:] *= np.float32(2.0**-40)
    return values


def mx(values, change, **options):
    """A case, and a dump whose codes are right for the scale bytes that `change` gives."""
    case = mxkit.quantize(values, scale_layout="dense", **options)
    blocks = values.reshape(len(values), -1, 32)
    scales = change(case.outputs["scale"], blocks).astype(np.uint8)
    scaled = np.clip(blocks * 2.0 ** (127.0 - scales[..., None]), -448, 448)
    return case, {"data": scaled.astype(ml_dtypes.float8_e4m3fn), "scale": scales}


def ocp_scales(maxima):
    return np.floor(np.log2(maxima)) + 127 - 8


def short_stride():
    values = normal(64, 384) * 2.0 ** RANDOM.integers(-9, 9, (64, 12)).repeat(32, 1)
    case = mxkit.quantize(values, in_dtype="bf16", scale_layout="shuffled")
    dense = mxkit.quantize(values, in_dtype="bf16", scale_layout="dense").outputs["scale"]
    row, block = np.indices(dense.shape)
    within = block // 8 * 256 + block % 4 * 64 + row % 16 * 4 + block % 8 // 4 * 2 + row % 32 // 16
    right, wrong = np.zeros((2, case.outputs["scale"].size), np.uint8)
    right[row // 32 * 32 * 16 + within], wrong[row // 32 * 32 * 12 + within] = dense, dense
    assert right.tobytes() == case.outputs["scale"].tobytes()
    return case, case.outputs | {"scale": wrong}


def product(side, change, op="mx-quant", **options):
    """A case of 8x48x128, and the result when one operand's dense scales are changed."""
    layout = {"scale_layout": "dense"} if op != "fp8-tiled" else {}
    operands = {
        name: normal(rows, 128) * np.float32(2.0 ** RANDOM.integers(-3, 4, (rows, 4))).repeat(32, 1)
        for name, rows in (("a", 8), ("b", 48))
    }
    made = {k: mxkit.quantize(v, op=op, **layout, **options).quantized for k, v in operands.items()}
    wrong = made | {side: replace(made[side], scales=change(made[side].scales).copy())}
    return mxkit.matmul(**made), mxkit.matmul(**wrong).outputs


def neighbours_tensor_scale():
    options = {"shape": (12, 24, 64), "scaling": "mx", "group_ends": [3, 7, 12]}
    case, wrong = (
        mxkit.golden("matmul", pattern="normal", scale_b=scales, **options)
        for scales in ([0.5, 0.013, 3.0], [0.5, 3.0, 3.0])
    )
    return case, wrong.outputs


def scale_bytes_read_as(dtype):
    case = mxkit.golden("dequantize", shape=(16, 64), amax="none", pattern="normal")
    codes = case.typed_inputs()["data"].astype(np.float32)
    scales = case.inputs["scale"][:16, :4].view(dtype).astype(np.float32).repeat(16, 1)
    return case, {"data": (codes * scales).astype(ml_dtypes.bfloat16)}


def inverted_scales():
    case = mxkit.quantize(normal(16, 512), op="fp8-tiled", tile="1x128")
    return case, case.outputs | {"scale": 1 / case.outputs["scale"]}


def with_option(change, **options):
    return mxkit.golden(**options), mxkit.golden(**options, **change).outputs


def unquantized():
    values = normal(8, 64)
    return mxkit.quantize(values), {"values": values * np.float32(1.01)}


GALLERY = [
    (
        "partial-max",
        lambda: tiled(normal(16, 512), "1x128", lambda tiles: tiles.max(-1)),
        "ignores negative values",
    ),
    ("partial-max", late_outlier, "only the first 8192 of 16384"),
    (
        "partial-max",
        lambda: tiled(normal(16, 512), "1x128", lambda tiles: magnitudes(tiles[..., 64:])),
        "only the last 64 of 128",
    ),
    (
        "partial-max",
        lambda: mx(normal(32, 1024), lambda _, blocks: ocp_scales(blocks.max(-1))),
        "ignores negative values",
    ),
    (
        "partial-max",
        lambda: mx(normal(32, 1024), lambda _, blocks: ocp_scales(magnitudes(blocks[..., :16]))),
        "only the first 16 of 32",
    ),
    (
        "scale-limit",
        lambda: mx(with_tiny_rows(), lambda own, _: np.maximum(own, 127 - 33), algo="rceil"),
        "none is below 0x5e (2^-33)",
    ),
    (
        "scale-limit",
        lambda: mx(1 / with_tiny_rows(), lambda own, _: np.minimum(own, 150)),
        "none is above 0x96 (2^23)",
    ),
    (
        "scale-limit",
        lambda: tiled(with_tiny_rows(), "1x128", lambda t: np.maximum(magnitudes(t), 1e-4)),
        "an amax of 0.0001",
    ),
    (
        "scale-limit",
        lambda: mx(large_with_a_tiny_corner(), lambda own, _: np.maximum(own, 94)),
        "none is below 0x5e (2^-33)",
    ),
    ("scale-order", short_stride, "padding"),
    (
        "scale-offset",
        lambda: tiled(normal(16, 512), "1x128", lambda tiles: 2 * magnitudes(tiles)),
        "off by +1",
    ),
    (
        "clipped",
        lambda: tiled(normal(16, 512), "1x128", magnitudes, lambda m: m / np.float32(57344)),
        "are clipped",
    ),
    ("reciprocal", inverted_scales, "reciprocals"),
    (
        "scale-index",
        lambda: product("b", lambda scales: scales[::16].repeat(16, 0)),
        "column 1 to 15 took column 0's, column 17 to 31 took column 16's",
    ),
    (
        "scale-index",
        lambda: product("a", lambda scales: scales[:, :1].repeat(4, 1)),
        "every block took that of the first",
    ),
    (
        "scale-index",
        lambda: product("a", lambda s: s.T.reshape(s.shape), "fp8-tiled", tile="1x32"),
        "transposed",
    ),
    (
        "scale-index",
        lambda: product("b", lambda s: np.roll(s, 1, 0), "nvfp4", outputs="rowwise"),
        "the one 1 before it",
    ),
    ("scale-index", neighbours_tensor_scale, "expert 1 took expert 2's"),
    ("scale-decode", lambda: scale_bytes_read_as(ml_dtypes.float8_e5m2), "were read as e5m2"),
    ("scale-decode", lambda: scale_bytes_read_as(ml_dtypes.float8_e8m0fnu), "were read as e8m0"),
    (
        "scale-decode",
        lambda: product("b", lambda scales: scales & 0xFF800000, "fp8-tiled", tile="1x32"),
        "without their mantissas",
    ),
    ("nan-code", lambda: with_option({"nan_code": 0x7E}, shape=(48, 96), dtype="e5m2"), "0x7e"),
    ("off-grid", unquantized, "no e4m3 code times"),
]


@pytest.mark.parametrize(("kind", "make", "phrase"), GALLERY, ids=[each[0] for each in GALLERY])
def test_a_fault_is_named(kind, make, phrase):
    RANDOM.bit_generator.state = np.random.default_rng(7).bit_generator.state
    report = mxkit.compare(*make())
    assert kind in json.loads(report.json())["kinds"] and phrase in report.text(), report.text()
    assert "ratio" not in report.kinds
    assert "scale-offset" not in report.kinds or kind in ("scale-offset", "clipped")
