"""A case as Python sees it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mxkit._api.calls import file_errors, only
from mxkit._cases.access import writing
from mxkit._cases.directory import Contents, write_case
from mxkit._errors import MxkitError
from mxkit._files.reader import Reader
from mxkit._functions.calling import ARRAYS, Arrays
from mxkit._gen.storage import from_contents, load_case
from mxkit._golden.quantized import Quantized
from mxkit._golden.tensor import Tensor, Tensors
from mxkit._operators.common.case import Case
from mxkit._operators.common.quantized import quantized_result
from mxkit._wording import keyword_of, warn

_FLOATS = {"fp32": np.float32, "fp16": np.float16}


def as_array(tensor: Tensor) -> NDArray[Any]:
    return tensor.bits.view(_FLOATS.get(tensor.dtype, tensor.bits.dtype))


def _arrays(tensors: Tensors) -> dict[str, NDArray[Any]]:
    return {name: as_array(tensor) for name, tensor in tensors.items()}


class Golden:
    """An operator's inputs and expected outputs: a case in memory. Get one from the functions here.

    Arrays are read-only, and as stored: codes and scales as uint8, two 4-bit codes to a byte, bf16
    as uint16 bits, and fp16 and fp32 as floats.
    """

    _case: Case[Any]
    _name: str
    _homes: set[Path]
    """The directories that it was loaded from or saved to."""

    def __init__(self) -> None:
        raise MxkitError("get a Golden from quantize, matmul, golden or Golden.load")

    @classmethod
    def _of(cls, case: Case[Any], name: str = "") -> "Golden":
        for tensor in (*case.inputs.values(), *case.golden.values()):
            tensor.bits.flags.writeable = False
        made = object.__new__(cls)
        made._case, made._homes = case, {case.directory} if case.directory else set()
        made._name = name
        return made

    @classmethod
    def _restored(cls, contents: Contents, name: str = "") -> "Golden":
        return cls._of(from_contents(contents), name)

    def __reduce__(self) -> tuple[object, tuple[Contents, str]]:
        return type(self)._restored, (self._case.contents, self._name)

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> "Golden":
        with file_errors():
            return cls._of(load_case(Path(directory)))

    def save(
        self, directory: str | os.PathLike[str], *, hex: bool = False, word_bits: int | None = None
    ) -> None:
        """With `hex`, each file is also written as `$readmemh` text, in words of `word_bits`."""
        width = Reader.parse(only({"word_bits": word_bits}, Reader.options())).word_bits
        with file_errors(), writing(Path(directory), create=True):
            write_case(self._case.contents, Path(directory), warn, hex, width)
        self._homes.add(Path(directory).resolve())

    @property
    def recipe(self) -> dict[str, Any]:
        """Every option, as keyword arguments."""
        options = {"op": self._case.operator.name} | self._case.recipe.as_options()
        return {keyword_of(name): value for name, value in options.items()}

    @property
    def inputs(self) -> dict[str, NDArray[Any]]:
        """By name, as a kernel gets them: `data`, `b`, `a_scale` and so on."""
        return _arrays(self._case.inputs)

    def typed_inputs(self, arrays: str = "numpy", device: object = None) -> dict[str, Any]:
        """Copies in their real types, as `check` hands them over."""
        return Arrays(ARRAYS.parse(arrays), device).of(self._case.inputs)

    @property
    def outputs(self) -> dict[str, NDArray[Any]]:
        """By name: `data`, `scale`, `amax`, `columnwise` and so on."""
        return _arrays(self._case.golden)

    @property
    def quantized(self) -> Quantized:
        """A quantiser's result. Of NVFP4's two, the rowwise one if it is there."""
        return quantized_result(self._case, "`quantized`")

    def summary(self) -> str:
        """One line that names the operator, its main input and its outputs."""
        case = self._case
        outputs = ", ".join(f"{name} ({tensor.spec})" for name, tensor in case.golden.items())
        return f"{case.operator.name} of {case.inputs['data'].spec} gives {outputs}"

    def __str__(self) -> str:
        return self._name or repr(self)

    def __repr__(self) -> str:
        outputs = ", ".join(f"{name}: {tensor.spec}" for name, tensor in self._case.golden.items())
        return f"<Golden {self._case.operator.name} {outputs}>"


def inside(case: object) -> Case[Any]:
    if not isinstance(case, Golden):
        raise MxkitError(f"expected a Golden, such as quantize gives, not {type(case).__name__}")
    return case._case


def directory_of(case: object) -> Path | None:
    """Where a function takes a Golden or a case's directory."""
    return Path(case) if isinstance(case, str | os.PathLike) else None


def homes_of(case: object) -> list[Path]:
    """The directories that have the golden files of a Golden, or of a case's directory."""
    if directory := directory_of(case):
        return [directory]
    return sorted(case._homes) if isinstance(case, Golden) else []
