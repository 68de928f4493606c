"""The code that a device writes for NaN."""

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.cast import with_nan_code
from mxkit._golden.formats import FORMATS, Format, decode
from mxkit._golden.tensor import Tensor, Tensors
from mxkit._options.option import golden_only, optional, whole
from mxkit._wording import spell

NAN_CODE = golden_only(
    optional(
        "nan-code",
        "the code that stands for every NaN in the main output, such as 0x7e in e5m2",
        whole(0, 2**32 - 1),
    )
)


def check_nan_code(code: int | None, fmt: Format) -> None:
    """A number in place of a NaN is a fault, and no other spelling of it."""
    if code is None:
        return
    if not fmt.has_nan:
        raise MxkitError(f"{spell(NAN_CODE.name)} does not apply: {fmt} has no NaN")
    if code >> fmt.bits:
        raise MxkitError(f"{spell(NAN_CODE.name)} is {code:#x}, which is too wide for {fmt}")
    if not np.isnan(value := decode(np.array([code], fmt.storage), fmt.name)[0]):
        raise MxkitError(
            f"{spell(NAN_CODE.name)} is {code:#x}, which in {fmt} is {value:g} and not a NaN"
        )


def with_result_nan(outputs: Tensors, code: int | None) -> Tensors:
    data = outputs["data"]
    bits = with_nan_code(data.bits, FORMATS[data.dtype], code)
    return outputs | {"data": Tensor(data.spec, bits)}
