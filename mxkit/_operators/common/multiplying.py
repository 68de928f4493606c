"""What the operators that multiply two matrices share."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from mxkit._golden.product import Sizes
from mxkit._golden.tensor import Shape, Specs, Tensors, specs_of
from mxkit._operators.common.operator import Operator, Recipe, Unit
from mxkit._operators.common.plans import BenchSuite, Options, Plan
from mxkit._options.record import Settings

_ROWS = {BenchSuite.STANDARD: (128, 1), BenchSuite.SCALING: (128,)}
_N_AND_K = (128, 256)


class _HasSizes(Recipe, Protocol):
    def sizes(self, inputs: Specs) -> Sizes: ...


_R = TypeVar("_R", bound=_HasSizes)


class MultiplyingOperator(Operator[_R]):
    """Its axes are M, N and K."""

    unit = Unit.MULTIPLY_ADD
    simplified = ("data", "b")

    def sizes(self, recipe: _R, inputs: Tensors) -> Shape:
        sizes = recipe.sizes(specs_of(inputs))
        return sizes.m, sizes.n, sizes.k

    def arguments(self, recipe: _R, inputs: Specs) -> Settings:
        sizes = recipe.sizes(inputs)
        return {"m": sizes.m, "n": sizes.n, "k": sizes.k}

    def work(self, recipe: _R, inputs: Specs) -> int:
        sizes = recipe.sizes(inputs)
        return sizes.m * sizes.n * sizes.k

    def benchmarks(self, plan: Plan, suite: BenchSuite) -> Iterable[Options]:
        base = plan.kernels[0] | {"pattern": "normal"}
        return (base | {"shape": (m, *_N_AND_K)} for m in _ROWS.get(suite, ()))

    def twin_shape(self, options: Options) -> Shape:
        return (1, 16, 64) if options.get("shape") == (1, *_N_AND_K) else (16, 16, 32)
