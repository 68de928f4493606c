"""From `export` to a layer on four bare-metal harts, whose bytes are golden's."""

import numpy as np
import pytest
from models import E4M3, save_model, weights
from support import ROOT, run_ok

import mxkit
from mxkit._run.execute import command_for
from mxkit._run.machine import Machine

VOCABULARY, HIDDEN, INNER, EXPERTS = 150, 160, 288, 6
TOKENS = np.array([149, 3, 128, 127, 3, 0, 64, 77, 31], np.uint32)
EMBEDDING = weights(VOCABULARY, HIDDEN, dtype=np.float32)
MIXTURE = {
    "embed.weight": EMBEDDING,
    # The last expert's logit is 0, and never among the best two, so its group is empty.
    "router.weight": np.float32([[1], [-1], [1], [-1], [1], [0]])
    * weights(3, HIDDEN, seed=1, dtype=np.float32)[[0, 0, 1, 1, 2, 2]],
    "experts.up": weights(EXPERTS, INNER, HIDDEN, seed=2, dtype=np.float32),
    "experts.down": weights(EXPERTS, HIDDEN, INNER, seed=3, dtype=np.float32),
}
DENSE = {
    "embed.weight": EMBEDDING,
    "up.weight": weights(INNER, HIDDEN, seed=4, dtype=np.float32),
    "down.weight": weights(HIDDEN, INNER, seed=5, dtype=np.float32),
}


def in_fp8_tiles(tensors):
    """As DeepSeek stores them. Neighbouring tiles' scales are far apart."""
    stored = {}
    for name, values in tensors.items():
        down, across = (-(-size // 128) for size in values.shape)
        scales = np.float32(1e-3 * 1.7 ** np.arange(down * across)).reshape(down, across)
        spread = np.kron(scales, np.ones((128, 128), np.float32))[: len(values), : values.shape[1]]
        stored |= {name: (values / spread).astype(E4M3), f"{name}_scale_inv": scales}
    return stored


@pytest.fixture(scope="module")
def on_four_harts(tmp_path_factory):
    """Builds a layer for an export, and gives its output, which is the same at two VLENs."""
    built = tmp_path_factory.mktemp("layers")

    def output(layer, export):
        work, blob = export.blob.parent, export.blob.read_bytes()
        settings = [f"PROGRAMS={layer}", f"BUILD_DIR={built}", f"EXPORT_DIR={work}"]
        elf = run_ok(["make", "-s", "-C", ROOT / "tests/models/layers", *settings]).strip()
        (work / "blob_input.bin").write_bytes(blob + bytes(-len(blob) % 4))
        TOKENS.tofile(work / "tokens_input.bin")
        arguments, outputs = [f"tokens={len(TOKENS)}", "pe=4", "checks=on"], set()
        for vlen in (128, 1024):
            machine = Machine.parse({"platform": "baremetal", "pe": 4, "vlen": vlen})
            run_ok(command_for(machine, elf, work, arguments), cwd=work, input="")
            outputs.add((work / "output.bin").read_bytes())
            (work / "output.bin").unlink()
        assert len(outputs) == 1
        return np.frombuffer(outputs.pop(), np.float32).reshape(len(TOKENS), HIDDEN)

    return output


def product(x, weight, **quantizer):
    a, b = mxkit.quantize(x, **quantizer), mxkit.read_quantized(weight)
    return mxkit.matmul(a, b, out_dtype="fp32").outputs["data"]


def relative_error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def test_a_mixture_of_experts(on_four_harts, tmp_path):
    export = mxkit.export(save_model(tmp_path / "m", MIXTURE), tmp_path, op="nvfp4", jobs=1)

    def times(x, name):
        return product(x, f"{export.blob}:{name}", dtype="int8", algo="rceil")

    x = mxkit.dequantize(f"{export.blob}:embed.weight")[TOKENS]
    chosen = np.argsort(-times(x, "router.weight"), kind="stable")[:, :2]
    counts = np.bincount(chosen.reshape(-1), minlength=EXPERTS)
    assert counts.min() == 0 and len(set(counts)) > 2
    ups = [times(x, f"experts.up[{each}]") for each in range(EXPERTS)]
    downs = np.array([times(up.clip(0), f"experts.down[{at}]") for at, up in enumerate(ups)])
    exact = (EMBEDDING[TOKENS] @ MIXTURE["experts.up"].swapaxes(1, 2)).clip(0) @ MIXTURE[
        "experts.down"
    ].swapaxes(1, 2)

    def mixed(results):
        best, second = results[chosen.T, np.arange(len(TOKENS))]
        return np.float32(0.75) * best + np.float32(0.25) * second

    found = on_four_harts("mixture", export)
    routing = np.fromfile(tmp_path / "routing_output.bin", np.uint32)
    assert np.array_equal(routing[:EXPERTS], np.cumsum(counts))
    assert found.tobytes() == mixed(downs).tobytes()
    assert relative_error(found, mixed(exact)) < 0.25


def test_fp8_with_tile_scales(on_four_harts, tmp_path):
    section = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    model = save_model(tmp_path / "m", in_fp8_tiles(DENSE), quantization_config=section)

    def times(x, name):
        return product(x, f"{model}:{name}", op="fp8-tiled", tile="1x128")

    x = mxkit.dequantize(f"{model}:embed.weight")[TOKENS]
    found = on_four_harts("tiles", mxkit.export(model, tmp_path, jobs=1))
    assert found.tobytes() == times(times(x, "up.weight").clip(0), "down.weight").tobytes()
    exact = (EMBEDDING[TOKENS] @ DENSE["up.weight"].T).clip(0) @ DENSE["down.weight"].T
    assert relative_error(found, exact) < 0.1
