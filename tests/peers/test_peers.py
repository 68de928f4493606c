"""Golden against torchao and Flax themselves. `make test-peers` installs them."""

import numpy as np
import pytest

import mxkit

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("dtype", ["e4m3", "e5m2", "e2m1"])
def test_torchao_agrees_on_ordinary_torch_tensors(dtype):
    import torch
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    values = torch.randn(64, 256, dtype=torch.bfloat16, generator=torch.Generator().manual_seed(0))
    element = getattr(torch, mxkit.type_name(dtype, "torch").removeprefix("torch."))
    scale, data = to_mx(values, element, 32)
    mxkit.assert_matches(
        mxkit.quantize(values.requires_grad_(), dtype=element, preset="torchao"),
        {"data": data, "scale": scale},
    )


def test_a_torch_int8_tensor_is_bits_of_the_type_that_is_named():
    import torch

    for dtype in ("e4m3", "int8"):
        case = mxkit.golden(shape=(4, 64), dtype=dtype, pattern="normal")
        codes, scales = torch.tensor(case.outputs["data"].view(np.int8)), case.outputs["scale"]
        found = mxkit.read_quantized(codes, scales, dtype=dtype)
        assert np.array_equal(mxkit.dequantize(found), mxkit.dequantize(case))


def as_torch(case):
    import torch

    values = torch.from_numpy(case.inputs["data"].copy())
    return values.view(torch.bfloat16) if case.recipe["in_dtype"] == "bf16" else values


@pytest.mark.parametrize("in_dtype", ["bf16", "fp32"])
@pytest.mark.parametrize("algo", ["ocp", "rceil", "ceil", "even"])
@pytest.mark.parametrize("dtype", ["e4m3", "e5m2", "e2m1"])
def test_torchao_0_18_agrees_on_the_corners(dtype, algo, in_dtype):
    import torch
    from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx

    element = getattr(torch, mxkit.type_name(dtype, "torch").removeprefix("torch."))
    mode = ScaleCalculationMode[{"ocp": "FLOOR"}.get(algo, algo.upper())]
    options = {"shape": (256, 512), "dtype": dtype, "algo": algo, "in_dtype": in_dtype}
    values = as_torch(mxkit.golden(**options))
    if dtype == "e2m1":
        # What it makes of a NaN depends on the payload, and spills into the other nibble.
        values = values.nan_to_num(0, np.inf, -np.inf)
    scale, data = to_mx(values, element, 32, mode)
    theirs = {"data": data.view(torch.uint8), "scale": scale}
    mxkit.assert_matches(mxkit.quantize(values, **options, preset="torchao-0.18"), theirs)
    found = mxkit.identify(mxkit.quantize(values, **options, preset="torchao"), theirs)
    assert {"arithmetic": "torchao-0.18"} in found


@pytest.mark.parametrize("in_dtype", ["bf16", "fp32"])
def test_torchao_agrees_on_nvfp4s_corners(in_dtype):
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

    case = mxkit.golden("nvfp4", shape=(128, 256), in_dtype=in_dtype, preset="torchao")
    amax = as_torch(case).abs().max().float()
    scale, data = nvfp4_quantize(as_torch(case), 16, per_tensor_amax_to_scale(amax))
    mxkit.assert_matches(case, {"data": data, "scale": scale, "amax": amax})


@pytest.mark.parametrize("in_dtype", ["bf16", "fp16", "fp32"])
@pytest.mark.parametrize("genre", ["ocp", "nanoo"])
def test_flax_agrees_on_the_corners_in_the_layers_type(genre, in_dtype):
    import jax.numpy as jnp
    from flax.linen import fp8_ops

    options = {"genre": genre, "in_dtype": in_dtype, "generate_state": True}
    case = mxkit.golden("fp8-cast", shape=(64, 256), preset="flax", **options)
    layer, element = (
        getattr(jnp, mxkit.type_name(name, "jax"))
        for name in (in_dtype, str(case.quantized.scheme.dtype))
    )
    values = jnp.asarray(case.inputs["data"].view(layer))
    state = (case.inputs[name] for name in ("scale", "history"))
    scale, history = fp8_ops.update_fp8_meta(values, element, *state)
    theirs = {"data": fp8_ops.quantize(values, element, scale, layer), "scale": scale}
    theirs = {name: np.asarray(each) for name, each in (theirs | {"history": history}).items()}
    mxkit.assert_matches(case, theirs)


@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize("genre", ["ocp", "nanoo"])
def test_flax_has_the_same_scales_histories_and_codes(genre, gradient):
    import jax.numpy as jnp
    from flax.linen import fp8_ops

    scale, history, state = jnp.ones(1), jnp.zeros(4), {}
    for step, size in enumerate([1, 30, 0.01, 0, 1e4, np.inf, 2, 0.3, 5, 1, 1, 7]):
        values = (np.random.default_rng(step).standard_normal((16, 48)) * size).astype(np.float32)
        case = mxkit.quantize(
            values, op="fp8-cast", genre=genre, gradient=gradient, history_length=4, **state
        )
        element = getattr(jnp, mxkit.type_name(case._case.golden["data"].dtype, "jax"))
        scale, history = fp8_ops.update_fp8_meta(values, element, scale, history)
        codes = fp8_ops.quantize(values, element, scale, jnp.float32)
        mxkit.assert_matches(
            case,
            {"data": np.asarray(codes), "scale": np.asarray(scale), "history": np.asarray(history)},
        )
        state = {"state": case}
