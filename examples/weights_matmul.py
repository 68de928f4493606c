"""Takes a weight matrix through the quantise kernel and then the multiply kernel, under QEMU.

    python weights_matmul.py [model.safetensors [TENSOR]]

It needs the mxkit package, and safetensors to read a file. Without a file the weights are random.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import mxkit

FORMATS: dict[str, dict[str, Any]] = {
    "MXFP8": {"dtype": "e4m3"},
    "MXFP4": {"dtype": "e2m1"},
    "NVFP4": {"op": "nvfp4", "outputs": "rowwise"},
}


def load_weights(path: str | None = None, name: str = "h.0.attn.c_proj.weight") -> NDArray[Any]:
    """[N, K]. GPT-2 stores its layers the other way round."""
    if path is None:
        return np.random.default_rng(0).normal(0, 0.1, (96, 256)).astype(np.float32)
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        return np.ascontiguousarray(file.get_tensor(name).T, np.float32)


def checked_on_kernel(case: mxkit.Golden) -> dict[str, NDArray[Any]]:
    outputs = mxkit.run_kernel(case, pe=4)
    mxkit.assert_matches(case, outputs)
    return outputs


def quantized_by_kernel(values: NDArray[Any], recipe: dict[str, Any]) -> mxkit.Quantized:
    written = checked_on_kernel(mxkit.quantize(values, **recipe))
    if "amax" in written:
        return mxkit.read_quantized(written["data"], written["scale"], amax=written["amax"])
    return mxkit.read_quantized(written["data"], written["scale"], dtype=recipe["dtype"])


def multiply(a: NDArray[Any], b: NDArray[Any], recipe: dict[str, Any]) -> NDArray[Any]:
    """The multiply kernel gets the very bytes that the quantise kernel wrote."""
    of_a, of_b = (quantized_by_kernel(values, recipe) for values in (a, b))
    return checked_on_kernel(mxkit.matmul(of_a, of_b, out_dtype="fp32"))["data"]


def main() -> None:
    weights = load_weights(*sys.argv[1:])
    activations = np.random.default_rng(1).standard_normal((8, weights.shape[1]), np.float32)
    exact = activations @ weights.T
    for name, recipe in FORMATS.items():
        error = np.linalg.norm(multiply(activations, weights, recipe) - exact) / np.linalg.norm(
            exact
        )
        print(f"{name}: relative error against fp32 {error:.4f}")


if __name__ == "__main__":
    main()
