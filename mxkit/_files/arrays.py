"""Lists and NumPy, ml_dtypes and torch arrays as tensors, without importing the last two."""

import sys
from typing import Any

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.conversion import Unnamed
from mxkit._files.limits import checked_shape
from mxkit._golden.cast import encode
from mxkit._golden.formats import FORMATS, NAN_SCALE, Array, decode
from mxkit._golden.tensor import Spec, Tensor
from mxkit._options.type_names import find_type, type_name


def from_numpy(array: np.ndarray[Any, Any], what: str) -> Tensor:
    """Integers and untyped bytes keep only their width: they are some other type's bits."""
    shape = checked_shape(array.shape, what)
    kind = array.dtype
    if not kind.isnative:
        array = array.astype(kind.newbyteorder("="))
    if kind.name == "float64":
        return Tensor.of(array, "float64", shape)
    if kind.name.startswith(("float", "bfloat")):
        codes = np.ascontiguousarray(array).view(f"u{kind.itemsize}").reshape(shape)
        return Tensor.from_codes(codes, type_name(kind.name))
    if kind.kind in "iuV" and kind.names is None and kind.itemsize in (1, 2, 4):
        found = Tensor.of(array, f"uint{8 * kind.itemsize}", shape)
        is_ambiguous = kind.kind == "i" or (kind.kind, kind.itemsize) == ("V", 1)
        return Unnamed(found.spec, found.bits, kind.kind == "i") if is_ambiguous else found
    raise MxkitError(
        f"{what} holds {kind}; save values as floats, and codes or bits as uint8, uint16 or uint32"
    )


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


def from_object(value: Any, what: str) -> Tensor:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return from_numpy(_as_array(value, what), what)
    if value.device.type != "cpu":
        raise MxkitError(f"{what} is on {value.device}; move it to the CPU first")
    value = value.detach().contiguous()
    dtype = find_type(value.dtype)
    # torch.int8 is an integer like any other, and not MXINT8's element.
    if dtype is None or dtype == "int8":
        return from_numpy(value.numpy(), what)
    shape = checked_shape(tuple(value.shape), what)
    if dtype == "e2m1":
        shape = (*shape[:-1], 2 * shape[-1])
    return Tensor.of(value.reshape(-1).view(torch.uint8).numpy(), dtype, shape)
