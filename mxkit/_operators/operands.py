"""The two operands of a product: their shapes, and getting their codes."""

from mxkit._errors import MxkitError
from mxkit._files.reader import as_values
from mxkit._golden import nvfp4, patterns
from mxkit._golden.delayed import cast_scaled
from mxkit._golden.tensor import Spec, Tensor, shape_text
from mxkit._operators.case import Recipe, Specs, Tensors
from mxkit._operators.quantized import Quantized, Scheme, as_codes, holds_codes
from mxkit._operators.request import Request

OPERAND_NAMES = {"a": ("data", "a_scale"), "b": ("b", "b_scale")}
"""Each operand's inputs: its codes and its block scales."""


def scheme_of(recipe: Recipe, side: str) -> Scheme:
    axis = 0 if recipe[f"{side}-kernel"] == "nontail" else -1
    return Scheme(
        recipe["scaling"],
        recipe[f"{side}-dtype"],
        recipe[f"{side}-scale-layout"],
        axis,
        recipe["block-size"],
    )


def product_shape(recipe: Recipe, inputs: Specs) -> tuple[int, int, int]:
    """M, N and K."""
    shapes = []
    for side, (name, _) in OPERAND_NAMES.items():
        shape = inputs[name].shape
        if len(shape) != 2:
            raise MxkitError(
                f"{side.upper()} is {shape_text(shape)}; an operand has two dimensions"
            )
        shapes.append(shape[::-1] if recipe.get(f"{side}-kernel") == "nontail" else shape)
    (m, k), (n, b_k) = shapes
    if k != b_k:
        raise MxkitError(f"A is [M, K] = [{m}, {k}] and B is [N, K] = [{n}, {b_k}]: their K differ")
    return m, n, k


def operand_shape(request: Request, side: str, nontail: bool = False) -> tuple[int, ...] | None:
    """From `--shape MxNxK`. Two sizes mean that both operands have that shape."""
    shape = request.shape
    if shape is None:
        return None
    if len(shape) not in (2, 3):
        raise MxkitError(f"--shape of a product is MxNxK, not {shape_text(shape)}")
    lines = shape[0] if side == "a" else shape[-2]
    return (shape[-1], lines) if nontail else (lines, shape[-1])


def stored_operand(request: Request, side: str, dtype: str, nontail: bool = False) -> Tensor:
    """The operand's file, or generated values. A raw file holds `dtype` or `--in-dtype`."""
    shape = operand_shape(request, side, nontail)
    if side in request:
        return request.reader.stored(
            request.given[side],
            Spec(request.in_dtype or dtype, shape) if shape else None,
            f"--{side}",
        )
    if shape is None:
        raise MxkitError(f"give --{side} FILE, or --shape MxNxK for generated operands")
    target = patterns.target_for(request.in_dtype or "bf16", dtype, 32, binades=4)
    return request.generated(shape, 0 if nontail else -1, target, "normal", stream="ab".index(side))


def _from_codes(
    request: Request, recipe: Recipe, side: str, stored: Tensor
) -> tuple[Recipe, Tensors]:
    typed = stored.dtype != "uint8" and f"{side}-dtype" not in request
    settled = {f"{side}-dtype": stored.dtype} if typed else {}
    scheme = scheme_of(recipe | settled, side)
    codes = as_codes(
        stored, scheme.dtype, operand_shape(request, side, scheme.axis == 0), f"--{side}"
    )
    data_name, scale_name = OPERAND_NAMES[side]
    if scheme.scaling == "tensor":
        return settled, {data_name: codes}
    return settled, {
        data_name: codes,
        scale_name: Quantized.from_files(request, codes, f"{side}-scales", scheme).scales,
    }


def operand_values(request: Request, side: str, stored: Tensor, nontail: bool = False) -> Tensor:
    """All arithmetic is in fp32, so float64 is rounded to that first."""
    dtype = request.in_dtype or ("fp32" if stored.dtype == "float64" else None)
    return as_values(stored, operand_shape(request, side, nontail), dtype, f"--{side}")


def read_operand(
    request: Request, recipe: Recipe, side: str, taken: Quantized | None
) -> tuple[Recipe, Tensors]:
    """The options that the operand settles, and its inputs. `taken` came from a case."""
    data_name, scale_name = OPERAND_NAMES[side]
    scheme = scheme_of(recipe, side)
    if scheme.scaling == "tensor":
        request.forbid((f"{side}-scales",), "--scaling is tensor")
    if taken is None:
        stored = stored_operand(request, side, scheme.dtype, scheme.axis == 0)
        if holds_codes(stored):
            return _from_codes(request, recipe, side, stored)
        request.forbid((f"{side}-scales",), f"--{side} holds floats, which are quantised first")
        values = operand_values(request, side, stored, scheme.axis == 0)
        if scheme.scaling == "tensor":
            return {}, {data_name: cast_scaled(values, recipe[f"scale-{side}"], scheme.dtype)}
        taken = Quantized.from_values(values, scheme)
    settled = {}
    if scheme.scaling == "nvfp4":
        request.forbid((f"scale-{side}",), "it comes from the NVFP4 operand's amax")
        settled[f"scale-{side}"] = nvfp4.operand_scale(taken.amax)
    return settled, {data_name: taken.codes, scale_name: taken.scales}
