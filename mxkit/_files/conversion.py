"""Taking a tensor as it was found for the values, or the codes, that are wanted."""

from dataclasses import dataclass

import numpy as np

from mxkit._errors import MxkitError
from mxkit._golden.formats import ELEMENT_FORMATS, FORMATS, VALUE_FORMATS, Array, Format
from mxkit._golden.tensor import Dump, Shape, Spec, Tensor, shape_text
from mxkit._wording import listed, spell


@dataclass(frozen=True)
class Unnamed(Tensor):
    """Signed integers, which may be numbers, or bytes of no type, which is what `np.save` leaves of
    most 8-bit floats. They count as bits only once someone has named their type."""

    is_signed: bool

    def refusal(self, what: str, option: str | None = None) -> MxkitError:
        """`option` would name their type."""
        ways = [*([spell(option)] if option else []), "FILE,dtype=TYPE"]
        if not self.is_signed:
            return MxkitError(f"{what} holds bytes of no known type; name it with {listed(ways)}")
        return MxkitError(
            f"{what} holds signed integers. If they are numbers, convert them to floats. If they "
            f"are bits, make them unsigned, or name their type with {listed(ways)}"
        )


def named_as(tensor: Tensor, dtype: str, what: str) -> Tensor:
    """Bits as the type that someone says they are."""
    spec = Spec(dtype, tensor.shape)
    if not holds_integers(tensor) or tensor.spec.storage != spec.storage:
        raise MxkitError(f"{what} holds {tensor.dtype}, not the untyped bits of {dtype}")
    if dtype in ELEMENT_FORMATS:
        return as_codes(tensor, FORMATS[dtype], None, what)
    return Tensor.of(tensor.bits, dtype)


def holds_integers(tensor: Tensor) -> bool:
    """Integers are the bits of some other type."""
    return tensor.dtype in ("uint8", "uint16", "uint32")


def holds_codes(tensor: Tensor) -> bool:
    return tensor.dtype == "uint8" or tensor.dtype in ELEMENT_FORMATS


def unpack_sixes(packed: Array) -> Array:
    """Each three bytes are a little-endian word of four 6-bit codes, the first lowest."""
    a, b, c = packed.reshape(-1, 3).T
    return np.stack([a, a >> 6 | b << 2, b >> 4 | c << 4, c >> 2], axis=1).reshape(-1) & 0x3F


def one_code_a_byte(dump: Dump, spec: Spec) -> Dump:
    """6-bit codes that were packed are known by their size. Anything else stays as it is."""
    has_sixes = spec.dtype in FORMATS and FORMATS[spec.dtype].bits == 6
    if not has_sixes or 4 * len(dump.data) != 3 * spec.size:
        return dump
    unknown = None if dump.unknown is None else unpack_sixes(dump.unknown)
    return Dump(unpack_sixes(dump.data), unknown)


def as_values(tensor: Tensor, shape: Shape | None, fmt: Format | None, what: str) -> Tensor:
    """As bf16, fp16 or fp32. Bits take `fmt` as their type, and floats are rounded to it."""
    if shape is not None and Spec(tensor.dtype, shape).size != tensor.spec.size:
        raise MxkitError(
            f"{what} is {shape_text(tensor.shape)}, which cannot be read as {shape_text(shape)}"
        )
    # bf16 holds every element format exactly.
    dtype = fmt.name if fmt else tensor.dtype if tensor.dtype in VALUE_FORMATS else "bf16"
    if holds_integers(tensor):
        if tensor.spec.storage != FORMATS[dtype].storage:
            raise MxkitError(
                f"{what} holds {8 * tensor.bits.itemsize}-bit integers, which are not {dtype} "
                f"bits; see {spell('in-dtype')}"
            )
        tensor = Tensor.of(tensor.bits, dtype)
    elif tensor.dtype == "float64" and fmt is None:
        raise MxkitError(
            f"{what} holds float64; say what to round it to with {spell('in-dtype')}: "
            f"{listed(VALUE_FORMATS)}"
        )
    return Tensor.of(tensor.converted(dtype).bits, dtype, shape or tensor.shape)


def as_bits(tensor: Tensor, spec: Spec, what: str, any_size: bool = False) -> Tensor:
    """The tensor's bytes as `spec`. Nothing is converted."""
    is_other_format = tensor.dtype in ELEMENT_FORMATS and tensor.spec.storage == spec.storage
    if not (tensor.dtype == spec.dtype or holds_integers(tensor) or (any_size and is_other_format)):
        bits = "log2(scale) + 127" if spec.dtype == "e8m0" else "the bits"
        raise MxkitError(
            f"{what} holds {tensor.dtype}, not {spec.dtype}; save it in that type, or save {bits} "
            f"as {spec.storage}"
        )
    if (
        spec.packed
        and tensor.dtype == "uint8"
        and tensor.spec.size == spec.size != spec.nbytes
        and tensor.bits.max() < 16
    ):
        return Tensor.from_codes(tensor.bits.reshape(spec.shape), spec.dtype)
    if (found := one_code_a_byte(Dump(tensor.bytes), spec)).fits(spec):
        return Tensor.of(found.data, spec.dtype, spec.shape)
    if not any_size:
        raise MxkitError(f"{what} holds {tensor.spec.nbytes} bytes, but {spec} needs {spec.nbytes}")
    return tensor


def as_scales(tensor: Tensor, spec: Spec, what: str) -> Tensor:
    """Float scales may come in a wider type, if it loses nothing."""
    if isinstance(tensor, Unnamed) and tensor.is_signed:
        raise tensor.refusal(what)
    if spec.dtype in VALUE_FORMATS and tensor.dtype in (*VALUE_FORMATS, "float64"):
        own = tensor.converted(spec.dtype)
        exact = tensor.bits if tensor.dtype == "float64" else tensor.values()
        if not np.array_equal(own.values(), exact, equal_nan=True):
            raise MxkitError(f"{what} holds {tensor.dtype} values that are not {spec.dtype}")
        tensor = own
    found, needed = ([n for n in each if n != 1] for each in (tensor.shape, spec.shape))
    if spec.dtype in VALUE_FORMATS and len(found) > 1 and found != needed:
        raise MxkitError(f"{what} is {shape_text(tensor.shape)}, but the tiles need {spec}")
    return as_bits(tensor, spec, what)


def as_codes(tensor: Tensor, fmt: Format, shape: Shape | None, what: str) -> Tensor:
    """Without a shape, an integer holds two 4-bit codes. NumPy's own 4-bit types hold one."""
    if shape is None:
        one_each = isinstance(tensor, Unnamed) and not tensor.is_signed
        doubled = tensor.dtype == "uint8" and fmt.bits == 4 and not one_each
        shape = (*tensor.shape[:-1], tensor.shape[-1] * (2 if doubled else 1))
    codes, largest = as_bits(tensor, Spec(fmt.name, shape), what), 2 * fmt.sign_bit - 1
    if not codes.spec.packed and fmt.bits < 8 and codes.bits.max() > largest:
        raise MxkitError(
            f"{what} ({shape_text(shape)}) has bytes above {largest:#x}, which are not {fmt} codes"
        )
    return codes
