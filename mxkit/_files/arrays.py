"""Tensors from and to NumPy, ml_dtypes and torch arrays. The last two load only to make one."""

import importlib
import sys
from typing import Any

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.conversion import Unnamed
from mxkit._files.limits import checked_shape
from mxkit._golden.cast import encode
from mxkit._golden.formats import FORMATS, NAN_SCALE, VALUE_FORMATS, Array, decode
from mxkit._golden.tensor import Spec, Tensor
from mxkit._options.type_names import find_type, has_name, type_name, written_name


def wrong_type(what: object, dtype: object) -> MxkitError:
    return MxkitError(
        f"{what} holds {dtype}; save values as floats, and codes or bits as uint8, uint16 or uint32"
    )


def from_numpy(array: np.ndarray[Any, Any], what: str) -> Tensor:
    """Integers and untyped bytes keep only their width: they are some other type's bits."""
    shape = checked_shape(array.shape, what)
    kind = array.dtype
    if not kind.isnative:
        array = array.astype(kind.newbyteorder("="))
    if kind.name in ("float64", "int64"):
        return Tensor.of(array, kind.name, shape)
    if kind.name.startswith(("float", "bfloat")):
        codes = np.ascontiguousarray(array).view(f"u{kind.itemsize}").reshape(shape)
        return Tensor.from_codes(codes, type_name(kind.name))
    if kind.kind in "iuV" and kind.names is None and kind.itemsize in (1, 2, 4):
        found = Tensor.of(array, f"uint{8 * kind.itemsize}", shape)
        is_ambiguous = kind.kind == "i" or (kind.kind, kind.itemsize) == ("V", 1)
        return Unnamed(found.spec, found.bits, kind.kind == "i") if is_ambiguous else found
    raise wrong_type(what, kind)


def _as_array(value: object, what: str) -> np.ndarray[Any, Any]:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise MxkitError(f"{what} is not an array: {error}") from None


def _nearest_bits(values: Array, dtype: str) -> Array:
    if dtype in FORMATS:
        return encode(values, dtype)
    exponents = np.clip(np.frexp(values)[1] + 126, 0, NAN_SCALE - 1)
    return np.where(np.isnan(values), NAN_SCALE, exponents).astype(np.uint8)


def from_numbers(numbers: object, spec: Spec, what: str) -> Tensor:
    """An output given as Python numbers: integers are its bits, and floats its exact values."""
    array = _as_array(numbers, what).reshape(-1)
    if array.dtype == np.int64:
        width = 8 * spec.storage.itemsize
        if not -(1 << (width - 1)) <= array.min() <= array.max() < 1 << width:
            raise MxkitError(f"{what} holds integers that do not fit in {width} bits")
        array = array.astype(spec.storage)
    elif array.dtype == np.float64 and len(array):
        array, values = _nearest_bits(array, spec.dtype), array
        if (inexact := (decode(array, spec.dtype) != values) & ~np.isnan(values)).any():
            raise MxkitError(
                f"{what} holds {values[inexact][0]}, which is no {spec.dtype} value; rounding it "
                "could hide an error, so give an array of the output's own type"
            )
    return from_numpy(array, what)


def _torch_tensor_of(value: object) -> Any:
    torch = sys.modules.get("torch")
    return value.detach() if torch and isinstance(value, torch.Tensor) else None


def whole_numbers(value: object, what: str) -> Array:
    tensor = _torch_tensor_of(value)
    array = _as_array(value if tensor is None else tensor.cpu(), what)
    if array.dtype.kind not in "iu":
        raise MxkitError(f"{what} holds {array.dtype}, and not integers")
    return array.reshape(checked_shape(array.shape, what))


def from_object(value: object, what: str) -> Tensor:
    if (tensor := _torch_tensor_of(value)) is None:
        return from_numpy(_as_array(value, what), what)
    dtype = find_type(tensor.dtype)
    # torch.int8 is an integer like any other, and not MXINT8's element.
    if dtype is None or dtype == "int8":
        return from_numpy(_as_array(tensor.cpu(), what), what)
    shape = checked_shape(tuple(tensor.shape), what)
    if dtype == "e2m1":
        shape = (*shape[:-1], 2 * shape[-1])
    # A view of the same width takes any strides, and torch cannot copy all of its narrow types.
    bits = tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}"))
    return Tensor.of(bits.cpu().numpy(), dtype, shape)


def holds_wide_floats(value: object) -> bool:
    """Whether it is an array of floats that are too wide to be codes."""
    dtype = getattr(value, "dtype", None)
    return find_type(dtype) in VALUE_FORMATS or written_name(dtype).endswith("float64")


_FOR_NUMPY = {"fp32": np.float32, "fp16": np.float16, "int8": np.int8}


def as_numpy(tensor: Tensor) -> Array:
    """A copy in its real type, with one 4-bit code to an element; or as stored, if it has none."""
    if tensor.dtype in _FOR_NUMPY:
        return tensor.bits.view(_FOR_NUMPY[tensor.dtype]).copy()
    if not has_name(tensor.dtype, "ml_dtypes"):
        return tensor.bits.copy()
    import ml_dtypes

    return np.array(tensor.codes().view(getattr(ml_dtypes, type_name(tensor.dtype, "ml_dtypes"))))


def as_torch(tensor: Tensor, device: object) -> Any:
    """A copy in its real type, or as stored if it has none. Unsigned indices become signed."""
    try:
        torch = importlib.import_module("torch")
        torch.empty(0, device=device)
    except (ImportError, RuntimeError, TypeError, AssertionError) as error:
        raise MxkitError(f"there are no torch tensors on '{device}': {error}") from None
    if not has_name(tensor.dtype, "torch"):
        bits = tensor.bits.astype(np.int32) if tensor.dtype == "uint32" else tensor.bits.copy()
        return torch.from_numpy(bits).to(device)
    bits = torch.from_numpy(tensor.bits.view(f"i{tensor.bits.itemsize}").copy()).to(device)
    return bits.view(getattr(torch, type_name(tensor.dtype, "torch").removeprefix("torch.")))
