"""The golden outputs of a plugin's operator."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mxkit._compare.reference import Reference
from mxkit._errors import MxkitError
from mxkit._files.limits import checked_shape
from mxkit._gen.fused.declaration import Declaration, FusedRecipe
from mxkit._gen.registry import users_code
from mxkit._golden.formats import FP32, Array
from mxkit._golden.tensor import Tensor, Tensors
from mxkit._wording import keyword_of, listed, spell


def _results(declared: Declaration, recipe: FusedRecipe, inputs: Tensors) -> dict[str, Array]:
    """The function's results by name, rounded to fp32."""
    names = [*(["data"] if declared.quantizer else []), *declared.outputs]
    wanted = ["data", *(each.name for each in declared.inputs)]
    if inputs.keys() != set(wanted):
        raise MxkitError(f"{declared.name} takes {', '.join(wanted)}, not {', '.join(inputs)}")
    options = {keyword_of(name): value for name, value in recipe.own.items()}
    with np.errstate(all="ignore"), users_code(f"the reference of {declared.name}"):
        main, *further = (inputs[name].values().astype(np.float64) for name in wanted)
        result = declared.function(main, **dict(zip(wanted[1:], further, strict=True)), **options)
        if result is None or isinstance(result, tuple):
            raise MxkitError(f"it must return an array, or a dict with {', '.join(names)}")
        results = result if isinstance(result, Mapping) else {names[0]: result}
        if results.keys() != set(names):
            raise MxkitError(
                f"it must give a dict with {', '.join(names)}, not {', '.join(map(str, results))}"
            )
        arrays = {name: np.atleast_1d(results[name]) for name in names}
        for name, array in arrays.items():
            if array.dtype.kind != "f":
                raise MxkitError(f"its {name} must be an array of floats, not of {array.dtype}")
            checked_shape(array.shape, name)
        return {name: np.ascontiguousarray(each, np.float32) for name, each in arrays.items()}


def _made_finite(tensor: Tensor) -> Tensor:
    values = tensor.values()
    finite = np.isfinite(values)
    return tensor if finite.all() else Tensor.from_values(np.where(finite, values, 1), tensor.dtype)


def refuse_hidden_results(declared: Declaration, recipe: FusedRecipe, inputs: Tensors) -> None:
    """One NaN hides its whole block from the check, and under MX so does an Inf."""
    finite = {name: _made_finite(each) for name, each in inputs.items()}
    results = _results(declared, recipe, finite)
    remedy = f"give inputs that it is defined for, with {spell('input')} or {spell('pattern')}"
    for name, result in results.items():
        if count := np.count_nonzero(np.isnan(result)):
            raise MxkitError(
                f"the reference of {declared.name} turns finite inputs into NaN in {count} of the "
                f"{result.size} values of {name}, which a wrong kernel would match; {remedy}"
            )
    if declared.quantizer and np.isinf(results["data"]).any():
        restored = reference(declared, golden(declared, recipe, finite), recipe, finite).restored()
        if restored and np.isnan(restored[1]).all():
            raise MxkitError(
                f"the reference of {declared.name} turns finite inputs into Inf in every block, "
                f"which a wrong kernel would match; {remedy}"
            )


def golden(declared: Declaration, recipe: FusedRecipe, inputs: Tensors) -> Tensors:
    results, made = _results(declared, recipe, inputs), {}
    if declared.quantizer:
        source = {"data": Tensor.of(results["data"], FP32.name)}
        made = declared.quantizer.outputs(recipe.quantizer, source)
    if taken := made.keys() & declared.outputs.keys():
        raise MxkitError(f"{declared.name}: its quantiser already has an output {listed(taken)}")
    return made | {
        name: Tensor.from_values(results[name], fmt.name) for name, fmt in declared.outputs.items()
    }


def reference(
    declared: Declaration, golden: Tensors, recipe: FusedRecipe, inputs: Tensors
) -> Reference:
    results = _results(declared, recipe, inputs)
    reference = Reference(golden)
    if declared.quantizer:
        source = {"data": Tensor.of(results["data"], FP32.name)}
        reference = declared.quantizer.reference(golden, recipe.quantizer, source)
    return replace(reference, unrounded={name: results[name] for name in declared.outputs})
