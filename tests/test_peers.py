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
