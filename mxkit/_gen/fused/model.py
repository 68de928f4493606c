"""The golden outputs of a plugin's operator."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from mxkit._compare.fused_step import FusedStep
from mxkit._compare.reference import Reference
from mxkit._errors import MxkitError
from mxkit._files.limits import checked_shape
from mxkit._gen.fused.declaration import Declaration, FusedRecipe
from mxkit._gen.fused.inputs import as_argument
from mxkit._gen.fused.marks import Nudges, extremes, nudged
from mxkit._gen.registry import users_code
from mxkit._golden.formats import FP32, Array
from mxkit._golden.tensor import Tensor, Tensors
from mxkit._wording import keyword_of, listed, spell


def _results(declared: Declaration, recipe: FusedRecipe, inputs: Tensors) -> dict[str, Array]:
    """The function's results by name, rounded to fp32."""
    names = [*(["data"] if declared.quantizer else []), *declared.outputs]
    wanted = [name for each in declared.all_inputs for name in each.tensor_names]
    beside = *declared.quantizer_inputs, *declared.inputs_of(recipe)
    if not set(wanted) <= inputs.keys() <= {*wanted, *beside}:
        raise MxkitError(f"{declared.name} takes {', '.join(wanted)}, not {', '.join(inputs)}")
    options = {keyword_of(name): value for name, value in recipe.own.items()}
    with np.errstate(all="ignore"), users_code(f"the reference of {declared.name}"):
        arguments = {each.name: as_argument(each, inputs) for each in declared.all_inputs}
        result = declared.function(arguments.pop("data"), **arguments, **options)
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


def refuse_hidden_results(declared: Declaration, recipe: FusedRecipe, inputs: Tensors) -> None:
    """One NaN hides its whole block from the check, and under MX so does an Inf."""
    finite = {name: each.made_finite() for name, each in inputs.items()}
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


def _quantizer_inputs(
    declared: Declaration, results: Mapping[str, Array], inputs: Tensors
) -> Tensors:
    """The function's result, and what the case has for the quantiser alone, such as a history."""
    own = {name for each in declared.all_inputs for name in each.tensor_names}
    beside = {name: each for name, each in inputs.items() if name not in own}
    return {"data": Tensor.of(results["data"], FP32.name)} | beside


def to_quantize(declared: Declaration, recipe: FusedRecipe, inputs: Tensors) -> Tensor:
    return Tensor.of(_results(declared, recipe, inputs)["data"], FP32.name)


def golden(declared: Declaration, recipe: FusedRecipe, inputs: Tensors) -> Tensors:
    results, made = _results(declared, recipe, inputs), {}
    if declared.quantizer:
        source = _quantizer_inputs(declared, results, inputs)
        made = declared.quantizer.outputs(recipe.quantizer, source)
    if taken := made.keys() & declared.outputs.keys():
        raise MxkitError(f"{declared.name}: its quantiser already has an output {listed(taken)}")
    return made | {
        name: Tensor.from_values(results[name], fmt.name) for name, fmt in declared.outputs.items()
    }


def reference(
    declared: Declaration, golden: Tensors, recipe: FusedRecipe, inputs: Tensors
) -> Reference:
    run = partial(_results, declared, recipe, inputs)
    with nudged(Nudges()) as counted:
        results = run()
    reference = Reference(golden)
    if declared.quantizer:
        source = _quantizer_inputs(declared, results, inputs)
        reference = declared.quantizer.reference(golden, recipe.quantizer, source)
    bounds = partial(extremes, run, results, counted.marks) if counted.marks else None
    return replace(reference, fused=FusedStep(results, bounds))
