"""A file or an array that has the expert as its first axis, as a source for each expert."""

from dataclasses import dataclass, field, replace

from mxkit._errors import MxkitError
from mxkit._files.reader import Reader
from mxkit._golden.grouped import member
from mxkit._golden.tensor import Spec, Tensor, shape_text
from mxkit._options.groups import GROUP_ENDS
from mxkit._wording import spell


def wrong_count(found: str, count: int) -> MxkitError:
    return MxkitError(
        f"{found}, but {spell(GROUP_ENDS.name)} has {count} group(s): its first axis must have one "
        "expert for each"
    )


@dataclass
class Stack:
    source: object
    count: int
    _tensor: Tensor | None = field(default=None, init=False)

    def read(self, reader: Reader, spec: Spec | None, what: str) -> Tensor:
        """`spec` is one expert's. The source is read once."""
        if self._tensor is None:
            whole = spec and replace(spec, shape=(self.count, *spec.shape))
            tensor = reader.stored(self.source, whole, what)
            if tensor.shape[0] != self.count or (tensor.spec.packed and len(tensor.shape) == 1):
                raise wrong_count(f"{what} is {shape_text(tensor.shape)}", self.count)
            self._tensor = tensor
        return self._tensor


@dataclass(frozen=True)
class Member:
    stack: Stack
    expert: int

    def read(self, reader: Reader, spec: Spec | None, what: str) -> Tensor:
        return member(self.stack.read(reader, spec, what), self.expert)
