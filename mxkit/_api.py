"""The Python API. Keyword options are the command line's, with `_` for `-`."""

import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mxkit._cases.directory import file_name, load_case, save_case
from mxkit._cases.generate import generate
from mxkit._compare import identify as identification
from mxkit._compare.comparison import compare
from mxkit._compare.dumps import Dumps, read_dumps
from mxkit._errors import MxkitError
from mxkit._files.reader import Reader
from mxkit._golden.tensor import Tensor
from mxkit._operators.case import Case
from mxkit._operators.options import Option, choice, whole
from mxkit._run.build import PLATFORMS
from mxkit._run.execute import Machine, execute


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MxkitError(str(error)) from error


def _inside(case: object) -> Case:
    if not isinstance(case, Golden):
        raise MxkitError(f"expected a Golden, such as quantize gives, not {type(case).__name__}")
    return case._case


def _as_array(tensor: Tensor) -> NDArray[Any]:
    """Read-only, so that golden cannot be changed by accident."""
    array = tensor.bits.view(
        {"fp32": np.float32, "fp16": np.float16}.get(tensor.dtype, tensor.bits.dtype)
    )
    array.flags.writeable = False
    return array


class Golden:
    """An operator's inputs and expected outputs: a case in memory. Get one from the functions here.

    Outputs are arrays as stored: codes and scales as uint8, two 4-bit codes to a byte, bf16 as
    uint16 bits, and fp16 and fp32 as floats.
    """

    _case: Case

    def __init__(self) -> None:
        raise MxkitError("get a Golden from quantize, matmul, golden or Golden.load")

    @classmethod
    def _of(cls, case: Case) -> "Golden":
        made = object.__new__(cls)
        made._case = case
        return made

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> "Golden":
        with _file_errors():
            return cls._of(load_case(Path(directory)))

    def save(self, directory: str | os.PathLike[str]) -> None:
        with _file_errors():
            save_case(self._case, Path(directory), warnings.warn)

    @property
    def recipe(self) -> dict[str, Any]:
        """Every option, as keyword arguments."""
        return {"op": self._case.operator} | {
            name.replace("-", "_"): value for name, value in self._case.recipe.items()
        }

    @property
    def outputs(self) -> dict[str, NDArray[Any]]:
        """By name: `data`, `scale`, `amax`, `columnwise` and so on."""
        return {name: _as_array(tensor) for name, tensor in self._case.golden.items()}

    def __repr__(self) -> str:
        outputs = ", ".join(f"{name}: {tensor.spec}" for name, tensor in self._case.golden.items())
        return f"<Golden {self._case.operator} {outputs}>"


def golden(op: str = "mx-quant", **options: object) -> Golden:
    """What `mxkit gen` makes. An array may stand for a file, and a `Golden` for a directory."""
    given = {
        name.rstrip("_").replace("_", "-"): value._case if isinstance(value, Golden) else value
        for name, value in options.items()
    }
    with _file_errors():
        case = generate(given | {"op": op})
    # The inputs may be views of the caller's arrays, which can change under them.
    case.inputs.update(
        {name: Tensor(tensor.spec, tensor.bits.copy()) for name, tensor in case.inputs.items()}
    )
    return Golden._of(case)


def quantize(values: object, *, op: str = "mx-quant", **options: object) -> Golden:
    """Quantises a NumPy, ml_dtypes or CPU torch array. `op` may also be `nvfp4` or `fp8-cast`."""
    return golden(op, input=values, **options)


def dequantize(quantized: Golden, *, out_dtype: object = "fp32") -> NDArray[Any]:
    """The values that an MX or NVFP4 result stands for."""
    return golden("dequantize", from_=quantized, out_dtype=out_dtype).outputs["data"].copy()


def matmul(a: object, b: object, **options: object) -> Golden:
    """A [M, K] times B [N, K] transposed. Each is an array, or the result of `quantize`."""
    operands = {
        f"{side}_from" if isinstance(each, Golden) else side: each
        for side, each in (("a", a), ("b", b))
    }
    return golden("matmul", **operands, **options)


def run_kernel(
    case: Golden,
    *,
    pe: int = 1,
    vlen: int = 256,
    platform: str = "user",
    elf: str | os.PathLike[str] | None = None,
    launcher: str | None = None,
    timeout: float | None = None,
) -> dict[str, NDArray[Any]]:
    """The outputs of the built-in kernel, or of `elf`, under QEMU or `launcher`.

    Raises `MxkitError` if it cannot run, or if the runtime sees the kernel break its contract.
    """
    count, where = (
        Option("pe", 1, whole(1, 64), "").parse(pe),
        choice("platform", PLATFORMS, "").parse(platform),
    )
    machine = Machine(
        count,
        vlen,
        where,
        elf=None if elf is None else os.fspath(elf),
        launcher=launcher,
        timeout=timeout,
    )
    with tempfile.TemporaryDirectory(prefix="mxkit-") as scratch:
        save_case(_inside(case), Path(scratch), warnings.warn)
        if faults := execute(_inside(case), Path(scratch), machine, lambda _: None):
            raise MxkitError("\n".join(faults))
        outputs = {}
        for name, expected in case.outputs.items():
            found = np.fromfile(Path(scratch, file_name(name, "output")), np.uint8)
            outputs[name] = (
                found.view(expected.dtype).reshape(expected.shape)
                if found.nbytes == expected.nbytes
                else found
            )
    return outputs


def _dumps(case: Golden, actual: Mapping[str, object], required: list[str] | None = None) -> Dumps:
    if not isinstance(actual, Mapping):
        raise MxkitError(f"give the actual outputs by name: {', '.join(case.outputs)}")
    return read_dumps(_inside(case), None, actual, Reader(), required, any_layout=True)


def assert_matches(case: Golden, actual: Mapping[str, object]) -> None:
    """Raises AssertionError, with the comparator's report, unless every output's bytes are equal.

    `actual` holds an array or a file for each of `case.outputs`.
    """
    comparison = compare(_inside(case), _dumps(case, actual))
    if not comparison.match:
        raise AssertionError(comparison.text())


def identify(case: Golden, actual: Mapping[str, object]) -> list[dict[str, Any]]:
    """The changes of options that reproduce `actual` exactly, simplest first. May be empty."""
    found = identification.identify(
        _inside(case), _dumps(case, actual, identification.needed_outputs(_inside(case)))
    )
    return [
        {name.replace("-", "_"): value for name, value in match.items()} for match in found.matches
    ]
