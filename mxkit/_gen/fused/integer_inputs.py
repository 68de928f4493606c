"""Inputs of a plugin's operator that are whole numbers, such as indices or a product's sums."""

import os

import numpy as np
from numpy.random import RandomState

from mxkit._errors import MxkitError
from mxkit._files.arrays import whole_numbers
from mxkit._files.conversion import Unnamed, holds_integers
from mxkit._gen.fused.declaration import CheckedInput
from mxkit._gen.registry import users_code
from mxkit._golden.formats import Array
from mxkit._golden.tensor import Shape, Spec, Tensor
from mxkit._operators.common.request import Request
from mxkit._wording import spell


def _as_tensor(numbers: Array, dtype: str, what: str) -> Tensor:
    limits = np.iinfo(dtype)
    for number in (int(numbers.min()), int(numbers.max())):
        if not limits.min <= number <= limits.max:
            raise MxkitError(f"{what} has {number}, which {dtype} does not hold")
    return Tensor.of(numbers.astype(dtype), dtype)


def generated(own: CheckedInput, shape: Shape, main: Shape, random: RandomState) -> Tensor:
    """Uniform, and with both ends of the range if there is room."""
    assert own.dtype is not None
    limits = np.iinfo(own.dtype)
    with users_code(f"the range of {own.name}"):
        low, high = own.between(main) if own.between else (max(limits.min, -128), 127)
        numbers = random.randint(low, high + 1, shape, np.int64)
    if numbers.size > 2:
        numbers.flat[random.choice(numbers.size, 2, replace=False)] = low, high
    return _as_tensor(numbers, own.dtype, f"the range of {own.name}")


def given(request: Request, own: CheckedInput, shape: Shape | None) -> Tensor:
    assert own.dtype is not None
    source, what = request.given[own.option], spell(own.option)
    if not isinstance(source, str | os.PathLike | bytes | bytearray):
        return _as_tensor(whole_numbers(source, what), own.dtype, what)
    stored = request.reader.typed(source, Spec(own.dtype, shape) if shape else None, own.name)
    if stored.dtype == own.dtype and not isinstance(stored, Unnamed):
        return Tensor(stored.spec, stored.bits.copy())
    if not holds_integers(stored) and stored.dtype != "int64":
        raise MxkitError(f"{what} holds {stored.dtype}, and not integers")
    is_signed = isinstance(stored, Unnamed) and stored.is_signed
    numbers = stored.bits.view(f"i{stored.bits.itemsize}") if is_signed else stored.bits
    return _as_tensor(numbers, own.dtype, what)
