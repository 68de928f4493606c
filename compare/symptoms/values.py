"""Errors that keep to one input code or to NaN, or that are golden's values times a constant."""

from collections.abc import Iterator

import numpy as np

from mxkit._compare.differences import slot_codes
from mxkit._compare.elements import code_text
from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import Kind, Symptom, background, commonest, observed, rate
from mxkit._golden.formats import FORMATS, Array, decode
from mxkit._wording import spell


def _only(text: str, dtype: str, wrong: Array, usual: Array) -> Iterator[Symptom]:
    code = commonest(wrong)
    # Some code had to be the commonest, so the first error is no evidence.
    chance = rate(usual == code) ** (1 - 1 / len(wrong))
    shown = code_text(np.array(code, wrong.dtype), dtype)
    yield from observed(Kind.ONE_CODE, f"{text} {shown}", wrong == code, chance)


def one_code(errors: Errors) -> Iterator[Symptom]:
    elements, usual = np.maximum(errors.elements, 0), background(errors.golden.spec.size)
    wrong, others = (errors.reference.sources(errors.name, each) for each in (elements, usual))
    if wrong and others:
        for symptom in _only("only one input code is wrong:", wrong[1], wrong[0], others[0]):
            yield symptom
            return
    if errors.golden.bits.itemsize == 1:
        spec = errors.golden.spec
        codes = slot_codes(errors.golden.bytes, spec, background(errors.slot_count))
        text = "the only wrong elements are those that should be"
        yield from _only(text, spec.dtype, errors.expected, codes)


def nan_code(errors: Errors) -> Iterator[Symptom]:
    fmt = FORMATS.get(errors.golden.dtype)
    if fmt is None or not fmt.has_nan or errors.name != "data":
        return
    both = np.isnan(decode(errors.expected, fmt.name)) & np.isnan(decode(errors.actual, fmt.name))
    code = commonest(errors.actual)
    text = f"only NaNs differ: each is written as {code:#x}, which {spell('nan-code')} declares"
    found = list(observed(Kind.NAN_CODE, text, both & (errors.actual == code), 1 / 64))
    yield from found or observed(
        Kind.NAN_CODE, "only the signs or payloads of NaNs differ", both, 1 / 32
    )


def ratio(errors: Errors) -> Iterator[Symptom]:
    fmt = FORMATS.get(errors.golden.dtype)
    if fmt is None or fmt.bits < 8:
        return
    ours, theirs = (
        decode(each, fmt.name).astype(np.float64) for each in (errors.expected, errors.actual)
    )
    normal = np.isfinite(ours * theirs) & (np.minimum(abs(ours), abs(theirs)) >= 2.0**fmt.emin)
    if not normal.any():
        return
    # Both were rounded, and an fp32 result more than once.
    step = max(2.0**-fmt.mantissa_bits, 1e-6)
    ratios = theirs[normal] / ours[normal]
    middle = np.quantile(ratios, 0.5, method="nearest")
    factor = float(ratios[abs(ratios / middle - 1) <= 2 * step].mean())
    if abs(factor - 1) > 2 * step:
        wanted = factor * ours
        slack = step * (1.5 * abs(wanted) + 2.0**fmt.emin * (1 + abs(factor)))
        beyond = (abs(wanted) > fmt.largest) & (abs(theirs) >= fmt.largest)
        text = f"the results are {factor:.{3 if fmt.bits < 32 else 6}g} times golden's"
        # Two zeros fit any factor.
        fits = (abs(theirs - wanted) <= slack) & ((ours != 0) | (theirs != 0))
        yield from observed(Kind.RATIO, text, fits | beyond, 1 / 4)
