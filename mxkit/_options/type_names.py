"""Types by the names that other libraries give them."""

import difflib
import re

from mxkit._errors import MxkitError
from mxkit._golden.formats import FORMATS
from mxkit._wording import spell

LIBRARIES = ("torch", "cutlass", "ml_dtypes", "jax", "cuda", "onnx", "safetensors")

_COLUMNS = ("torch", "cutlass", "ml_dtypes", "cuda", "onnx", "safetensors")
_E8M0 = "float8_e8m0fnu Float8E8M0FNU float8_e8m0fnu CUDA_R_8F_UE8M0 FLOAT8E8M0 F8_E8M0"
_ROWS = {name: fmt.spellings for name, fmt in FORMATS.items()} | {"e8m0": _E8M0}
_SPELLINGS = {
    ours: {
        library: name for library, name in zip(_COLUMNS, row.split(), strict=True) if name != "-"
    }
    for ours, row in _ROWS.items()
}
_SHORT_NAMES = {"fp8": "e4m3", "fp4": "e2m1", "half": "fp16"}
_MX_SCHEMES = {"mxfp4": "e2m1", "mxfp6": "e3m2 or e2m3", "mxfp8": "e4m3 or e5m2", "mxint8": "int8"}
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


def written_name(dtype: object) -> str:
    for attribute in ("__name__", "name"):
        if isinstance(name := getattr(dtype, attribute, None), str):
            return name
    return str(dtype)


def find_type(dtype: object) -> str | None:
    return _BY_KEY.get(_key(written_name(dtype)))


def has_name(ours: str, library: str) -> bool:
    return library in _SPELLINGS.get(ours, ())


def type_name(dtype: object, library: str = "mxkit") -> str:
    """What `library` calls a type that is given in any library's spelling, or as its object.

    `library` is mxkit, torch, cutlass, ml_dtypes, jax, cuda, onnx or safetensors.
    """
    name = written_name(dtype)
    if _key(name) in _LOOK_ALIKES:
        raise MxkitError(f"{name} is a format that mxkit lacks: it {_LOOK_ALIKES[_key(name)]}")
    if instead := (_MX_SCHEMES | {"nvfp4": spell("op", "nvfp4")}).get(_key(name)):
        raise MxkitError(f"{name} names a whole scheme, not a type; use {instead}")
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
