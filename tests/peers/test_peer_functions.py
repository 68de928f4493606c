"""`mxkit.check` on real functions: torchao's quantisers, and a Triton kernel."""

import os
import re
import shutil
import sys
from functools import partial

import numpy as np
import pytest
from support import ROOT, run

import mxkit

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]
DEVICE = "cuda" if shutil.which("nvidia-smi") else "cpu"
# Triton reads this when it is first imported, which torchao does too.
os.environ["TRITON_INTERPRET"] = str(int(DEVICE == "cpu"))


def torchao_mx(values, dtype, mode):
    import torch
    from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx

    element = getattr(torch, mxkit.type_name(dtype, "torch").removeprefix("torch."))
    scale, data = to_mx(values, element, 32, ScaleCalculationMode[mode])
    return data, scale


@pytest.mark.parametrize("in_dtype", ["bf16", "fp32"])
@pytest.mark.parametrize("algo", ["ocp", "rceil", "ceil", "even"])
@pytest.mark.parametrize("dtype", ["e4m3", "e5m2", "e2m1"])
def test_torchaos_mx_quantizer(dtype, algo, in_dtype):
    function = partial(torchao_mx, dtype=dtype, mode={"ocp": "FLOOR"}.get(algo, algo.upper()))
    options = {"dtype": dtype, "algo": algo, "in_dtype": in_dtype, "preset": "torchao-0.18"}
    # In e2m1, what it makes of a NaN depends on the payload, and spills into the other nibble.
    limits = {"whole_blocks": True, "finite": dtype == "e2m1"}
    report = mxkit.check(function, arrays="torch", **options, **limits)
    assert report.match, report.text()


def test_torchaos_mx_quantizer_is_identified_under_our_defaults():
    function = partial(torchao_mx, dtype="e4m3", mode="FLOOR")
    report = mxkit.check(function, arrays="torch", whole_blocks=True)
    assert {"scale_layout": "dense", "arithmetic": "torchao-0.18"} in report.identified


def torchao_nvfp4(values):
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

    return NVFP4Tensor.to_nvfp4(
        values, per_tensor_scale=per_tensor_amax_to_scale(values.abs().max())
    )


def check_nvfp4(function, **options):
    """On a tensor so tiny that its scale has no reciprocal, torchao casts 0 * Inf to e2m1."""
    report = mxkit.check(
        function,
        "nvfp4",
        preset="torchao",
        arrays="torch",
        finite=True,
        serves=lambda shape: len(shape) == 2 and shape[1] % 16 == 0,
        **options,
    )
    assert report.failed == [name for name in report.ran if "tiny" in name], report.text()
    assert len(report.ran) - len(report.failed) > 40


@pytest.mark.parametrize("in_dtype", ["bf16", "fp32"])
def test_torchaos_nvfp4_quantizer(in_dtype):
    def function(values):
        made = torchao_nvfp4(values)
        return {"data": made.qdata, "scale": made.scale, "tensor_scale": made.per_tensor_scale}

    check_nvfp4(function, in_dtype=in_dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torchaos_decoded_values(dtype):
    import torch

    def function(values):
        return torchao_nvfp4(values).dequantize(getattr(torch, dtype))

    check_nvfp4(function)


def test_strided_torch_results_and_torchs_own_types():
    import torch

    def function(codes, scale):
        assert (codes.dtype, scale.dtype) == (torch.float8_e4m3fn, torch.float8_e8m0fnu)
        values = codes.float() * scale.float().repeat_interleave(32, -1)
        return values.transpose(0, -1).contiguous().transpose(0, -1)

    options = {"out_dtype": "fp32", "scale_layout": "dense", "whole_blocks": True, "finite": True}
    report = mxkit.check(
        function, "dequantize", arrays="torch", serves=lambda s: len(s) == 2, **options
    )
    assert report.match, report.text()

    def transposed(values):
        data, scale = torchao_mx(values, "e4m3", "FLOOR")
        return data.T.contiguous().T, scale

    limits = {"serves": lambda shape: len(shape) == 2, "whole_blocks": True}
    assert mxkit.check(transposed, arrays="torch", preset="torchao-0.18", **limits).match
    with pytest.raises(mxkit.MxkitError, match="no torch tensors on 'abacus'"):
        mxkit.check(transposed, arrays="torch", device="abacus")


@pytest.fixture
def check_triton():
    """On a GPU if there is one, and otherwise in Triton's interpreter."""
    from silu_fp8_triton import silu_fp8

    @mxkit.operator(
        "silu-fp8",
        inputs=[mxkit.Input("gate", "multiplies the activation")],
        quantizer="fp8-tiled",
        defaults={"tile": "1x128"},
    )
    def reference(x, gate):
        return x / (1 + np.exp(-x)) * gate

    return lambda fault: mxkit.check(
        partial(silu_fp8, fault=fault),
        reference,
        arrays="torch",
        device=DEVICE,
        serves=lambda shape: len(shape) == 2 and shape[1] % 128 == 0,
        input_ulps=16,
    )


def test_a_fused_triton_kernel(check_triton):
    report = check_triton("")
    assert report and not report.match, report.text()


@pytest.mark.parametrize(
    ("fault", "kind", "phrase"),
    [
        ("signed-max", "partial-max", "ignores negative values"),
        ("half-max", "partial-max", "only the first 64 of 128"),
        ("epsilon", "scale-limit", "an amax of 0.0001"),
        ("reciprocal", "reciprocal", "reciprocals"),
        ("column-major", "scale-order", "transposed"),
        ("flush", "subnormal-result", "subnormal results"),
    ],
)
def test_a_faulty_copy_of_it_fails_with_its_cause(check_triton, fault, kind, phrase):
    report = check_triton(fault)
    assert not report and kind in report.kinds and phrase in report.text(), report.text()
    assert report.case.inputs["data"].size <= 4 * 256


def test_the_manuals_pytorch_example_fails_as_shown_and_then_passes(tmp_path):
    page = (ROOT / "docs/your-function.md").read_text()
    program = re.search(r"```py\n(.*?)```", page, re.DOTALL)[1]
    shown = re.findall(r"```console\n(.*?)```", page, re.DOTALL)[1].splitlines()
    mended = program.replace("blocks.amax(-1, keepdim=True).abs()", "blocks.abs().amax(-1, True)")

    def pytest_on(name, text):
        (tmp_path / name).write_text(text)
        words = [sys.executable, "-m", "pytest", name]
        return run(words, cwd=tmp_path, env={"PYTHONPATH": str(ROOT / "packaging/import-root")})

    failed = pytest_on("test_mxfp8.py", program)
    assert failed.returncode == 1 and all(line in failed.stdout for line in shown), failed.stdout
    assert pytest_on("test_mended.py", mended).returncode == 0
