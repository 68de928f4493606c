"""One table of what other libraries call each type."""

import difflib
import re

from mxkit._errors import MxkitError

LIBRARIES = ("torch", "cutlass", "ml_dtypes", "jax", "cuda", "onnx", "safetensors")

_COLUMNS = ("torch", "cutlass", "ml_dtypes", "cuda", "onnx", "safetensors")
_TABLE = """
fp32     float32          Float32       float32         CUDA_R_32F      FLOAT          F32
fp16     float16          Float16       float16         CUDA_R_16F      FLOAT16        F16
bf16     bfloat16         BFloat16      bfloat16        CUDA_R_16BF     BFLOAT16       BF16
e4m3     float8_e4m3fn    Float8E4M3FN  float8_e4m3fn   CUDA_R_8F_E4M3  FLOAT8E4M3FN   F8_E4M3
e5m2     float8_e5m2      Float8E5M2    float8_e5m2     CUDA_R_8F_E5M2  FLOAT8E5M2     F8_E5M2
e4m3fnuz float8_e4m3fnuz  -             float8_e4m3fnuz -               FLOAT8E4M3FNUZ F8_E4M3FNUZ
e5m2fnuz float8_e5m2fnuz  -             float8_e5m2fnuz -               FLOAT8E5M2FNUZ F8_E5M2FNUZ
e3m2     -                Float6E3M2FN  float6_e3m2fn   CUDA_R_6F_E3M2  -              F6_E3M2
e2m3     -                Float6E2M3FN  float6_e2m3fn   CUDA_R_6F_E2M3  -              F6_E2M3
e2m1     float4_e2m1fn_x2 Float4E2M1FN  float4_e2m1fn   CUDA_R_4F_E2M1  FLOAT4E2M1     F4
e1m2     -                -             -               -               -              -
e8m0     float8_e8m0fnu   Float8E8M0FNU float8_e8m0fnu  CUDA_R_8F_UE8M0 FLOAT8E8M0     F8_E8M0
"""
_SPELLINGS = {
    ours: {library: name for library, name in zip(_COLUMNS, theirs, strict=True) if name != "-"}
    for ours, *theirs in map(str.split, _TABLE.strip().splitlines())
}
_SHORT_NAMES = {"fp8": "e4m3", "fp4": "e2m1", "half": "fp16"}
_SCHEMES = {
    "nvfp4": "--op nvfp4",
    "mxfp4": "e2m1",
    "mxfp6": "e3m2 or e2m3",
    "mxfp8": "e4m3 or e5m2",
}
_LOOK_ALIKES = {
    "float8e4m3": "has Inf and a largest value of 240; e4m3 here is float8_e4m3fn",
    "float8e4m3b11fnuz": "has bias 11; e4m3fnuz here has bias 8",
}


def _key(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.rsplit(".", 1)[-1]).lower()


_KNOWN = (
    {name: ours for ours, row in _SPELLINGS.items() for name in row.values()}
    | _SHORT_NAMES
    | {ours: ours for ours in _SPELLINGS}
)
_BY_KEY = {_key(name): ours for name, ours in _KNOWN.items()}


def _written_name(dtype: object) -> str:
    for attribute in ("__name__", "name"):
        if isinstance(name := getattr(dtype, attribute, None), str):
            return name
    return str(dtype)


def find_type(dtype: object) -> str | None:
    return _BY_KEY.get(_key(_written_name(dtype)))


def type_name(dtype: object, library: str = "mxkit") -> str:
    """What `library` calls a type that is given in any library's spelling, or as its object.

    `library` is mxkit, torch, cutlass, ml_dtypes, jax, cuda, onnx or safetensors.
    """
    name = _written_name(dtype)
    if _key(name) in _LOOK_ALIKES:
        raise MxkitError(f"{name} is a format that mxkit lacks: it {_LOOK_ALIKES[_key(name)]}")
    if _key(name) in _SCHEMES:
        raise MxkitError(f"{name} names a whole scheme, not a type; use {_SCHEMES[_key(name)]}")
    ours = find_type(name)
    if ours is None:
        spelled = {_key(known): known for known in reversed(_KNOWN)}
        near = [spelled[key] for key in difflib.get_close_matches(_key(name), spelled, 4, 0.5)]
        hint = f"near names: {', '.join(near)}" if near else f"types: {', '.join(_SPELLINGS)}"
        raise MxkitError(f"unknown type '{name}'; {hint}")
    if library == "mxkit":
        return ours
    if library not in LIBRARIES:
        raise MxkitError(f"unknown library '{library}'; choose mxkit, {', '.join(LIBRARIES)}")
    theirs = _SPELLINGS[ours].get("ml_dtypes" if library == "jax" else library)
    if theirs is None:
        raise MxkitError(f"{library} has no name for {ours}")
    return f"torch.{theirs}" if library == "torch" else theirs
