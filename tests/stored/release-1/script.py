"""A script of release 1. It works in the current directory."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np

import mxkit

CASES = Path(__file__).parent / "cases"

values = np.float32([[0.5, 6, -1, 2.5]] * 2)
case = mxkit.quantize(values, dtype="fp4", algo="OCP", block_size="32", scale_layout="dense")
assert case.outputs["data"].tolist() == [[0x71, 0x4A]] * 2
assert case.outputs["scale"].tolist() == [[0x7F]] * 2
assert json.loads(json.dumps(case.recipe)) == case.recipe
assert (case.recipe["op"], case.recipe["dtype"], case.recipe["axis"]) == ("mx-quant", "e2m1", -1)
assert mxkit.dequantize(quantized=case, out_dtype=np.float16).tolist() == [[0.5, 6, -1, 2]] * 2

case.save("case")
for same in (
    mxkit.Golden.load(directory="case"),
    mxkit.golden(input=values, **case.recipe),
    pickle.loads(pickle.dumps(case)),
    copy.deepcopy(case),
):
    assert isinstance(same, mxkit.Golden) and same.recipe == case.recipe
    mxkit.assert_matches(case=same, actual=case.outputs)
shutil.copytree("case", "copy")
mxkit.assert_matches(case, {"data": "copy/golden.bin", "scale": Path("copy/scale_golden.bin")})
mxkit.assert_matches(
    case, mxkit.run_kernel(case, pe=2, vlen=128, platform="user", elf=None, timeout=60)
)

theirs = mxkit.quantize(values=values, dtype="e2m1", round="away", scale_layout="dense").outputs
matches = mxkit.identify(case, theirs)
assert isinstance(matches, list) and json.loads(json.dumps(matches))[0] == {"round": "away"}
assert str(matches).startswith("[{'round': 'away'}")
assert mxkit.identify(case, theirs | {"data": np.zeros((2, 2), np.uint8)}) == []
try:
    mxkit.assert_matches(case, theirs)
except AssertionError as error:
    assert "MISMATCH" in str(error)
else:
    raise SystemExit("wrong bytes passed")

assert mxkit.matmul(case, case, out_dtype="fp32").outputs["data"].tolist() == [[41.25] * 2] * 2
product = mxkit.matmul(a=values, b=values, alpha=np.float32(2), bias=np.float32([1, 2]))
assert product.outputs["amax"].tolist() == [89]
assert mxkit.quantize(values, op="nvfp4", amax=None).recipe["amax"] == "none"
assert mxkit.golden("nvfp4", shape=[1, 16], amax=np.inf).recipe["amax"] == "inf"
step = mxkit.golden(op="fp8-cast", shape="2x8", state=CASES / "fp8-cast")
assert step.recipe["gradient"] is True and step.outputs["history"].shape == (4,)
back = mxkit.golden("dequantize", from_=CASES / "nvfp4", out_dtype="fp16")
mxkit.assert_matches(back, mxkit.Golden.load(CASES / "dequantize").outputs)

assert mxkit.type_name(dtype="fp8", library="torch") == "torch.float8_e4m3fn"
found = mxkit.probe(compiler_dir=None, qemu="/absent")
assert isinstance(found, dict) and json.loads(json.dumps(found)) == found
assert not found["tools"]["emulator"]["ok"] and found["types"]["NVFP4"]["golden"]["ok"]
try:
    mxkit.quantize(values, algo="nonesuch")
except mxkit.MxkitError:
    print(f"mxkit {mxkit.__version__} serves release 1")
